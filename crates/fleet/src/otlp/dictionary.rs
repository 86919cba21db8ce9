//! What all profiles of a message share.

use super::fields::{append_field, tag};
use super::messages::{AnyValue, Attribute, Dictionary, Function, Line, Link, Location, Mapping, Stack, ValueType};
use crate::table::{self, Event, Frame, Id, Kind, Pool, Rows, Table, Text};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use oxperf_base::Language;
use prost::Message;
use std::hash::{BuildHasher, Hash};

pub fn text_value(text: &str) -> Option<AnyValue> {
    Some(AnyValue { text: Some(text.to_owned()), number: None })
}

/// A value of `profile.frame.type`, where one is known to apply.
fn frame_type(frame: &Frame) -> Option<&'static str> {
    match (frame.language, frame.kind?) {
        (Some(Language::Python), _) => Some("cpython"),
        (Some(Language::Ruby), _) => Some("ruby"),
        (Some(Language::Java), _) => Some("jvm"),
        (Some(Language::JavaScript), _) => Some("v8js"),
        (None, Kind::Kernel) => Some("kernel"),
        (None, Kind::Native | Kind::Inlined) => Some("native"),
        (None, Kind::Jit | Kind::Interpreted | Kind::Marker) => None,
    }
}

fn with_empty_entry<T: Default + Hash + Eq>() -> Pool<T> {
    let mut pool = Pool::default();
    pool.add(T::default());
    pool
}

fn index_in<T: Hash + Eq>(pool: &mut Pool<T>, entry: T) -> u32 {
    pool.add(entry).index() as u32
}

/// The dictionary's field of stacks, with each once.
#[derive(Default)]
struct EncodedStacks {
    bytes: Vec<u8>,
    /// Where each starts.
    starts: Vec<usize>,
    indices: HashTable<u32>,
    hasher: RandomState,
}

impl EncodedStacks {
    fn index_of(&mut self, stack: &Stack) -> u32 {
        let Self { bytes, starts, indices, hasher } = self;
        let new = starts.len() as u32;
        starts.push(bytes.len());
        append_field(tag::STACKS, &stack.encode_to_vec(), bytes);
        let bytes_of =
            |index: u32| &bytes[starts[index as usize]..*starts.get(index as usize + 1).unwrap_or(&bytes.len())];
        let hash_of = |index: &u32| hasher.hash_one(bytes_of(*index));
        let entry = indices.entry(hash_of(&new), |known| bytes_of(*known) == bytes_of(new), hash_of);
        let index = *entry.or_insert(new).get();
        if index != new {
            bytes.truncate(starts[new as usize]);
            starts.pop();
        }
        index
    }
}

/// Has each entry once, and none that is not asked for.
pub struct DictionaryBuilder<'a, R> {
    source: &'a R,
    strings: Pool<&'a str>,
    attributes: Pool<Attribute>,
    mappings: Pool<Mapping>,
    functions: Pool<Function>,
    locations: Pool<Location>,
    stacks: EncodedStacks,
    by_call: HashMap<Box<[Id<Frame>]>, u32>,
}

impl<'a, R: Rows> DictionaryBuilder<'a, R> {
    pub fn new(source: &'a R) -> Self {
        let mut stacks = EncodedStacks::default();
        stacks.index_of(&Stack::default());
        Self {
            source,
            strings: with_empty_entry(),
            attributes: with_empty_entry(),
            mappings: with_empty_entry(),
            functions: with_empty_entry(),
            locations: with_empty_entry(),
            stacks,
            by_call: HashMap::default(),
        }
    }

    pub fn table(&self) -> &'a Table {
        self.source.parts()
    }

    fn text(&mut self, text: Option<Text>) -> u32 {
        let text = text.map_or("", |text| self.table().text(text));
        index_in(&mut self.strings, text)
    }

    pub fn attribute(&mut self, key: &'a str, value: &str) -> u32 {
        let attribute = Attribute { key: index_in(&mut self.strings, key), value: text_value(value) };
        index_in(&mut self.attributes, attribute)
    }

    pub fn value_type(&mut self, event: &'a Event) -> ValueType {
        let (name, unit) = event.value_type();
        ValueType { name: index_in(&mut self.strings, name), unit: index_in(&mut self.strings, unit) }
    }

    /// For a function with those that were inlined into it.
    fn location(&mut self, call: &[Id<Frame>]) -> u32 {
        if let Some(known) = self.by_call.get(call) {
            return *known;
        }
        let table = self.table();
        let mut lines = Vec::new();
        for frame in call.iter().rev().map(|frame| table.frames[*frame]) {
            let function = Function { name: self.text(Some(frame.function)), file: self.text(frame.file) };
            lines.push(Line { function: index_in(&mut self.functions, function), line: frame.line.unwrap_or(0) });
        }
        let host = &table.frames[call[0]];
        let build_id = host.build_id.map(|id| self.attribute("process.executable.build_id.gnu", table.text(id)));
        let mapping = Mapping { file: self.text(host.library), attributes: Vec::from_iter(build_id) };
        let attributes = Vec::from_iter(frame_type(host).map(|name| self.attribute("profile.frame.type", name)));
        let location = Location { mapping: index_in(&mut self.mappings, mapping), lines, attributes };
        *self.by_call.entry(call.into()).or_insert(index_in(&mut self.locations, location))
    }

    pub fn stack(&mut self, stack: Id<table::Stack>) -> u32 {
        let frames: Vec<_> = self.source.frames_of(stack).collect();
        let locations = self.table().calls(&frames).rev().map(|call| self.location(call)).collect();
        self.stacks.index_of(&Stack { locations })
    }

    /// Gives the encoded stacks apart.
    pub fn finish(self) -> (Dictionary, Vec<u8>) {
        let dictionary = Dictionary {
            mappings: self.mappings.into_vec(),
            locations: self.locations.into_vec(),
            functions: self.functions.into_vec(),
            links: vec![Link {}],
            strings: self.strings.iter().map(|text| (*text).to_owned()).collect(),
            attributes: self.attributes.into_vec(),
            stacks: Vec::new(),
        };
        (dictionary, self.stacks.bytes)
    }
}
