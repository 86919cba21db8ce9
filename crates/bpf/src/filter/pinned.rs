//! Filters for users without privilege: root pins one program that works from tables, and users fill in the tables.
//!
//! Anyone can write to the tables, so the program only ever compares what it finds there, and never takes it for an
//! address.

use super::model::{Comparison, Filter, Next, Test};
use super::reader::TermReader;
use super::terms::{Quantity, TERMS};
use crate::builder::Builder;
use crate::kernel::Kernel;
use crate::map::Map;
use crate::program::{Hook, Program};
use crate::sys;
use crate::value::{Operation, Relation, Value};
use oxperf_base::{Error, Pid, Result};
use oxperf_format::attr::Attr;
use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const MOST_FILTERS: usize = 64;
const MOST_TESTS: usize = 64;
const MOST_DESCRIPTORS: usize = 1 << 16;
/// Room for every [`Quantity`], rounded up so that a mask can bound an index.
const QUANTITIES: usize = 32;
/// The names change with the layout of the tables.
const NAMES: [&str; 4] = ["program-1", "tables-1", "events-1", "sources-1"];

/// The words of a test in a table, which starts with the number of dropped samples.
mod test {
    pub const QUANTITY: usize = 0;
    pub const SHIFT: usize = 1;
    pub const MASK: usize = 2;
    pub const CONSTANT: usize = 3;
    /// The outcomes of the comparison that make the test true.
    pub const OUTCOMES: usize = 4;
    pub const IF_TRUE: usize = 5;
    pub const IF_FALSE: usize = 6;
    pub const WORDS: usize = 7;
}

const TABLE_WORDS: usize = 1 + MOST_TESTS * test::WORDS;
const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const SHARES_BITS: u64 = 8;
const KEEP: u64 = MOST_TESTS as u64;

fn folder(sys: &Path) -> PathBuf {
    sys.join("fs/bpf/oxperf_filter")
}

fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_encoded_bytes()).unwrap_or_default()
}

fn write_test(code: &mut Builder, test: Value, words: Value, next: Value) {
    let [quantity, shift, mask, constant, outcomes] =
        [test::QUANTITY, test::SHIFT, test::MASK, test::CONSTANT, test::OUTCOMES].map(|word| code.load(test, word));
    code.change(quantity, Operation::And, QUANTITIES as u64 - 1);
    code.change(shift, Operation::And, 63);
    let value = code.element(words, quantity, 1);
    code.scope(|code| {
        let word = code.load(value, 0);
        code.set(value, word);
    });
    code.change(value, Operation::ShiftRight, shift);
    code.change(value, Operation::And, mask);
    code.block(|code, end| {
        let follow = |code: &mut Builder, word| {
            let step = code.load(test, word);
            code.set(next, step);
        };
        follow(code, test::IF_TRUE);
        for (condition, outcome) in [
            (constant.exceeds(value), LESS),
            (value.is(constant), EQUAL),
            (value.exceeds(constant), GREATER),
            (value.has(constant), SHARES_BITS),
        ] {
            code.when(outcomes.has(outcome), |code| code.jump_if(condition, end));
        }
        follow(code, test::IF_FALSE);
    });
}

/// Loads the shared program and its tables, and leaves them open to every user. `sys` is where sysfs is.
pub fn pin(kernel: &Kernel, sys: &Path) -> Result<()> {
    let tables = Map::hash(1, TABLE_WORDS, MOST_FILTERS)?;
    let events = Map::hash(1, 1, MOST_DESCRIPTORS)?;
    let sources = Map::array(1, 1)?;
    let reader = |quantity| TermReader::new(quantity, Some(&Attr::default()), kernel);
    let mut readers = Vec::new();
    for term in &TERMS {
        if let Ok(reader) = reader(term.quantity) {
            readers.push((term.quantity, reader));
        }
    }
    readers.sort_by_key(|(quantity, _)| *quantity as usize);
    readers.dedup_by_key(|(quantity, _)| *quantity);
    sources.set(&[0], &[readers.iter().map(|(quantity, _)| 1 << *quantity as u32).sum()])?;
    let id = reader(Quantity::Id)?;
    let program = Program::load(Hook::Sample, |code| {
        let table = code.variable(0);
        code.scope(|code| {
            let id = id.write(code);
            code.with_entry(&events, id, |code, key| {
                let key = code.load(key, 0);
                let found = code.lookup(&tables, &[key]);
                code.set(table, found);
            });
        });
        code.exit_if(table.is(0), 0);
        let words = code.buffer(&[0.into(); QUANTITIES]);
        let next = code.variable(0);
        for (quantity, reader) in &readers {
            code.scope(|code| {
                let word = reader.write(code);
                code.store(words, *quantity as usize, word);
            });
        }
        for step in 0..MOST_TESTS {
            code.when(next.is(step as u64), |code| {
                let test = code.offset(table, 8 * (1 + step * test::WORDS) as u32);
                write_test(code, test, words, next);
            });
        }
        code.exit_if(next.is(KEEP), 1);
        code.add_atomically(table, 0, 1);
    })?;
    unpin(sys)?;
    let folder = folder(sys);
    let failed = |error| {
        Error::io(format_args!("cannot pin the filter in {}", folder.display()), error)
            .help("`sudo mount -t bpf bpf /sys/fs/bpf`")
    };
    let allow = |path: &Path, mode| std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).map_err(failed);
    std::fs::create_dir(&folder).map_err(failed)?;
    for (name, object) in NAMES.iter().zip([program.as_fd(), tables.as_fd(), events.as_fd(), sources.as_fd()]) {
        sys::pin(object, &c_path(&folder.join(name))).map_err(|error| failed(error.into()))?;
        allow(&folder.join(name), 0o666)?;
    }
    let root = folder.with_file_name("");
    allow(&folder, 0o755)?;
    allow(&root, root.metadata().map_err(failed)?.permissions().mode() | 0o055)
}

/// Undoes [`pin`]. Recordings that are going on keep their filters.
pub fn unpin(sys: &Path) -> Result<()> {
    match std::fs::remove_dir_all(folder(sys)) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(Error::io("cannot unpin the filter", error).help("run as root"))
        }
        _ => Ok(()),
    }
}

/// One of the shared tables, which is ours until it is dropped.
pub struct Table {
    program: OwnedFd,
    tables: Map,
    events: Map,
    /// Our process in the high half, and the event in the low.
    key: u64,
}

/// Whether the kernel lets this process open pinned objects, as any process may from Linux 5.19. One that does not
/// says EPERM before it looks at the path.
pub fn can_be_opened() -> bool {
    sys::open_pinned(c"").err() != Some(rustix::io::Errno::PERM)
}

/// Recorders of every release share the pinned maps, so this layout stays.
fn table_key(owner: Pid, event: usize) -> u64 {
    u64::from(owner.0) << u32::BITS | event as u64
}

fn owner_of(table_key: u64) -> Pid {
    Pid((table_key >> u32::BITS) as u32)
}

impl Table {
    /// `None` if nothing is pinned.
    pub fn take(filter: &Filter, event: usize, sys: &Path) -> Result<Option<Self>> {
        let [program, maps @ ..] = NAMES.map(|name| sys::open_pinned(&c_path(&folder(sys).join(name))));
        let Ok(program) = program else { return Ok(None) };
        let [Some(tables), Some(events), Some(sources)] = maps.map(|map| Map::from_descriptor(map.ok()?)) else {
            return Ok(None);
        };
        let table = Self { program, tables, events, key: table_key(Pid::current(), event) };
        let words = encode(filter, sources.total(0))?;
        // What a killed recorder left behind.
        table.release(|key| !Path::new(&format!("/proc/{}", owner_of(key))).exists());
        let full = |_| {
            Error::new(format!("all {MOST_FILTERS} shared filters are in use"))
                .help("wait for another recording to end, or run as root")
        };
        table.tables.set(&[table.key], &words).map_err(full)?;
        Ok(Some(table))
    }

    /// What the event is given.
    pub fn program(&self) -> BorrowedFd<'_> {
        self.program.as_fd()
    }

    /// Makes this table the one for the event with this id of the kernel's.
    pub fn add_event(&self, id: u64) -> Result<()> {
        self.events.set(&[id], &[self.key])
    }

    /// The samples that have not passed so far.
    pub fn dropped(&self) -> u64 {
        self.tables.get(&[self.key]).first().copied().unwrap_or(0)
    }

    fn release(&self, is_chosen: impl Fn(u64) -> bool) {
        let chosen: Vec<Vec<u64>> = self.tables.keys().into_iter().filter(|key| is_chosen(key[0])).collect();
        if chosen.is_empty() {
            return;
        }
        for id in self.events.keys() {
            if chosen.contains(&self.events.get(&id)) {
                self.events.remove(&id);
            }
        }
        for key in &chosen {
            self.tables.remove(key);
        }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        self.release(|key| key == self.key);
    }
}

/// `sources` has a bit for each quantity that the pinned program can read.
fn encode(filter: &Filter, sources: u64) -> Result<Vec<u64>> {
    let mut words = vec![0];
    for (index, step) in filter.steps.iter().enumerate() {
        let refuse = |cause: &str| step.locate(Error::new(cause)).help("run as root, or with CAP_BPF and CAP_PERFMON");
        let Test::Compare(Comparison { term, relation, constant }) = step.test else {
            return Err(refuse("a filter on locks needs privilege"));
        };
        if index == MOST_TESTS {
            return Err(refuse(&format!("without privilege a filter has up to {MOST_TESTS} tests")));
        }
        if sources >> term.quantity as u32 & 1 == 0 {
            return Err(refuse("the pinned filter cannot read this term in this kernel"));
        }
        let outcomes = match relation {
            Relation::Equal => EQUAL,
            Relation::Unequal => LESS | GREATER,
            Relation::Less => LESS,
            Relation::AtMost => LESS | EQUAL,
            Relation::Greater => GREATER,
            Relation::AtLeast => GREATER | EQUAL,
            Relation::SharesBits => SHARES_BITS,
        };
        let [if_true, if_false] = [step.if_true, step.if_false].map(|next| match next {
            Next::Step(step) => step as u64,
            Next::Keep => KEEP,
            Next::Drop => KEEP + 1,
        });
        words.extend([term.quantity as u64, term.shift, term.largest(), constant, outcomes, if_true, if_false]);
    }
    words.resize(TABLE_WORDS, 0);
    Ok(words)
}
