//! Which function owns an array of bytecode, when the closure that would tell has been collected or moved.
//!
//! Each isolate has a list of its scripts, and each script one of its functions. To go through them all is slow, so
//! that is done only on demand, and the less often the longer it takes.

use super::heap::{ARRAY_DATA, FUNCTION_DATA, Heap, Tagged};
use crate::Fields;
use foldhash::HashMap;
use oxperf_base::{Address, Nanos};

/// The bytes after the root register that the table of roots lies within.
const ROOTS_SIZE: usize = 0x3000;
/// Where a `WeakArrayList` has its length and its elements.
const LIST_LENGTH: usize = 16;
const LIST_DATA: usize = 24;
const SCRIPT_FUNCTIONS: usize = 88;
const MOST_ISOLATES: usize = 256;
/// The most scripts, and the most functions, that one search looks at.
const MOST_OBJECTS: usize = 1 << 18;
const OBJECTS_PER_READ: usize = 512;
/// The pause after a search, for each object in it. It takes about a tenth of that.
const PAUSE_PER_OBJECT: Nanos = Nanos(8_000);
const SHORTEST_PAUSE: Nanos = Nanos::from_millis(10);

#[derive(Default)]
struct Isolate {
    /// The root that points to its scripts.
    scripts: Option<Address>,
    next_search: Nanos,
    /// From what may be bytecode to what may be its `SharedFunctionInfo`.
    owners: HashMap<Tagged, Tagged>,
}

/// By the value of their root register.
#[derive(Default)]
pub struct Owners(HashMap<Address, Isolate>);

impl Owners {
    /// What owned it at the last search. That may no longer hold.
    pub fn last_known(&self, root: Address, bytecode: Tagged) -> Option<Tagged> {
        self.0.get(&root)?.owners.get(&bytecode).copied()
    }

    /// Searches again, if that is due.
    pub fn search(&mut self, heap: &Heap, root: Address, bytecode: Tagged) -> Option<Tagged> {
        if self.0.len() == MOST_ISOLATES {
            self.0.clear();
        }
        let isolate = self.0.entry(root).or_default();
        if heap.time < isolate.next_search {
            return None;
        }
        let mut scripts = isolate.scripts.and_then(|slot| scripts_at(heap, Tagged(heap.memory.word(slot)?)));
        let mut objects = 0;
        if scripts.is_none() {
            (isolate.scripts, scripts) = find_scripts(heap, root).unzip();
            objects += ROOTS_SIZE / 8;
        }
        let scripts = scripts.unwrap_or_default();
        let functions = functions_of(heap, &scripts);
        objects += 4 * scripts.len() + functions.len();
        isolate.next_search = heap.time + SHORTEST_PAUSE.max(Nanos(PAUSE_PER_OBJECT.0 * objects as u64));
        isolate.owners = owners_among(heap, &functions);
        isolate.owners.get(&bytecode).copied()
    }

    /// About the bytes that it takes.
    pub fn size(&self) -> usize {
        self.0.values().map(|isolate| 2 * size_of::<Tagged>() * isolate.owners.capacity()).sum()
    }
}

/// No constant says which of the roots it is, but no other is a list of scripts.
fn find_scripts(heap: &Heap, root: Address) -> Option<(Address, Vec<Tagged>)> {
    let roots = heap.memory.bytes(root, ROOTS_SIZE)?;
    let mut slots = (0..ROOTS_SIZE).step_by(8);
    slots.find_map(|slot| Some((root.plus(slot as u64), scripts_at(heap, Tagged(roots.word_at(slot)?))?)))
}

fn scripts_at(heap: &Heap, list: Tagged) -> Option<Vec<Tagged>> {
    let length = heap.object(list, heap.layout.types.weak_list, LIST_DATA)?.field(LIST_LENGTH)?.count()?;
    let scripts = living(heap, list, LIST_DATA, length)?;
    (heap.type_of(*scripts.first()?)? == heap.layout.types.script).then_some(scripts)
}

/// The elements of a weak array that still point to something.
fn living(heap: &Heap, array: Tagged, data: usize, length: usize) -> Option<Vec<Tagged>> {
    let bytes = heap.memory.bytes(array.address()?.plus(data as u64), 8 * length.min(MOST_OBJECTS))?;
    let elements = bytes.as_chunks().0.iter().map(|word| Tagged(u64::from_le_bytes(*word)));
    Some(elements.filter(|element| element.is_weak() && element.address().is_some()).map(Tagged::strong).collect())
}

fn functions_of(heap: &Heap, scripts: &[Tagged]) -> Vec<Tagged> {
    let (mut functions, mut room) = (Vec::new(), MOST_OBJECTS);
    for (_, array) in fields_of(heap, scripts, SCRIPT_FUNCTIONS) {
        let length = heap.length(array).unwrap_or(0).min(room);
        room -= length;
        functions.extend(living(heap, array, ARRAY_DATA, length).unwrap_or_default());
    }
    functions
}

/// No types are checked, since that would double the reads, and whoever asks does so for the one that it wants.
fn owners_among(heap: &Heap, functions: &[Tagged]) -> HashMap<Tagged, Tagged> {
    let data = fields_of(heap, functions, FUNCTION_DATA);
    let mut owners = HashMap::from_iter(data.into_iter().map(|(shared, data)| (data, shared)));
    // A function that has baseline code points to that instead.
    let maybe_code = Vec::from_iter(owners.keys().copied());
    for (code, bytecode) in fields_of(heap, &maybe_code, heap.layout.code.origin) {
        let shared = owners[&code];
        owners.entry(bytecode).or_insert(shared);
    }
    owners
}

/// Each object with one of its fields, if that is a pointer.
fn fields_of(heap: &Heap, objects: &[Tagged], offset: usize) -> Vec<(Tagged, Tagged)> {
    let mut fields = Vec::new();
    for objects in objects.chunks(OBJECTS_PER_READ) {
        let addresses = Vec::from_iter(objects.iter().map(|object| Address(object.0 - 1).plus(offset as u64)));
        let Some(bytes) = heap.memory.read_each(&addresses, 8) else { continue };
        let words = bytes.as_chunks().0.iter().map(|word| Tagged(u64::from_le_bytes(*word)));
        fields.extend(objects.iter().copied().zip(words).filter(|(_, field)| field.address().is_some()));
    }
    fields
}
