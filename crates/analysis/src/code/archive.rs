//! The names of a recording's sampled addresses, kept in the recording so that it needs no other files.
//!
//! Each module has one table: a list of strings, and then a list of offsets with their names as indices into it.
//! An appendix follows, which the first release neither wrote nor reads: `docs/file-format.md` has the layout.

use super::naming::{Detail, ModuleSymbol, Naming};
use super::offset::ModuleOffset;
use foldhash::{HashMap, HashSet};
use oxperf_format::bytes::{Cursor, Put};
use oxperf_format::extension::Pairs;
use oxperf_symbols::{Inline, SourceLine};
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

/// The index of a string that is not there.
const NO_STRING: u32 = u32::MAX;

/// The flag of a file that had only the names that it exports.
const STRIPPED: u32 = 1;

/// The tables of all modules, by key.
pub(crate) struct ArchivedNames(HashMap<Vec<u8>, Arc<ArchivedTable>>);

impl ArchivedNames {
    pub(super) fn new(pairs: Pairs, is_swapped: bool) -> Self {
        let table = |encoded| Arc::new(ArchivedTable { encoded, is_swapped, decoded: OnceLock::new() });
        Self(pairs.into_iter().map(|(key, encoded)| (key, table(encoded))).collect())
    }

    /// Most recordings have no archive, and then need no key.
    pub(super) fn table(&self, key: impl FnOnce() -> Vec<u8>) -> Option<Arc<ArchivedTable>> {
        if self.0.is_empty() {
            return None;
        }
        let key = key();
        let table = self.0.get(&key)?;
        let path = oxperf_format::bytes::until_nul(&key);
        log::debug!("{}: names from the archive in the recording", String::from_utf8_lossy(path));
        Some(table.clone())
    }
}

/// One module's names, which are decoded when the first is asked for.
pub(super) struct ArchivedTable {
    encoded: Vec<u8>,
    is_swapped: bool,
    decoded: OnceLock<Table>,
}

#[derive(Default)]
struct Table {
    entries: HashMap<ModuleOffset, Entry>,
    /// That of the appendix, if there is one.
    flags: Option<u32>,
}

/// The names of one offset. They are shared, since a table may give one long name to any number of offsets.
struct Entry {
    function: Option<Arc<str>>,
    signature: Option<Arc<str>>,
    start: ModuleOffset,
    end: ModuleOffset,
    inlines: Vec<Inline>,
    line: Option<SourceLine>,
}

impl ArchivedTable {
    fn table(&self) -> &Table {
        let decode = || decode_table(&mut Cursor::with_order(&self.encoded, self.is_swapped)).unwrap_or_default();
        self.decoded.get_or_init(decode)
    }

    pub fn has(&self, offset: ModuleOffset) -> bool {
        self.table().entries.contains_key(&offset)
    }

    pub fn is_of_stripped_file(&self) -> bool {
        self.table().flags.is_some_and(|flags| flags & STRIPPED != 0)
    }

    pub fn find(&self, offset: ModuleOffset, detail: Detail) -> Option<Naming> {
        let Entry { function, signature, start, end, inlines, line } = self.table().entries.get(&offset)?;
        let (start, end) = (*start, *end);
        let signature = signature.as_deref().map(str::to_owned);
        Some(Naming {
            symbol: function.as_ref().map(|name| ModuleSymbol { name: name.to_string(), signature, start, end }),
            bounds: (function.is_none() && start < end).then_some(start..end),
            inlines: if detail.inlines { inlines.clone() } else { Vec::new() },
            line: line.clone().filter(|_| detail.lines),
            tier: None,
        })
    }
}

/// A string or an offset that comes twice is damage. That ties their number to the table's compressed size.
fn decode_table(input: &mut Cursor) -> Option<Table> {
    let mut seen = HashSet::default();
    let strings: Vec<Arc<str>> = input.list(|input| {
        let bytes = input.blob()?;
        seen.insert(bytes).then(|| String::from_utf8_lossy(bytes).into())
    })?;
    let read_string = |input: &mut Cursor| Some(strings.get(input.u32()? as usize).cloned());
    let read_offset = |input: &mut Cursor| input.u64().map(ModuleOffset::from_number);
    let read_line = |input: &mut Cursor| {
        let path = read_string(input)?;
        let line = input.u32()?;
        Some(path.map(|path| SourceLine { path, line }))
    };
    let mut order = Vec::new();
    let mut entries = HashMap::default();
    for _ in 0..input.u32()? {
        let offset = read_offset(input)?;
        let function = read_string(input)?;
        let (start, end) = (read_offset(input)?, read_offset(input)?);
        let line = read_line(input)?;
        let inlines = input
            .list(|input| Some(Inline { name: read_string(input)??, signature: None, site: read_line(input)? }))?;
        if entries.insert(offset, Entry { function, signature: None, start, end, inlines, line }).is_some() {
            return None;
        }
        order.push(offset);
    }
    let flags = input.u32();
    for offset in order.iter().filter(|_| flags.is_some()) {
        let entry = entries.get_mut(offset)?;
        if entry.function.is_some() {
            entry.signature = read_string(input)?;
        }
        for inline in &mut entry.inlines {
            inline.signature = read_string(input)?;
        }
    }
    Some(Table { entries, flags })
}

#[derive(Default)]
struct Encoder<'a> {
    indices: HashMap<&'a str, u32>,
    strings: Vec<u8>,
    entries: Vec<u8>,
}

impl<'a> Encoder<'a> {
    fn put_string(&mut self, text: Option<&'a str>) {
        let mut index = NO_STRING;
        if let Some(text) = text {
            let next = self.indices.len() as u32;
            index = *self.indices.entry(text).or_insert(next);
            if index == next {
                self.strings.put_blob(text.as_bytes());
            }
        }
        self.entries.put_u32(index);
    }

    fn put_line(&mut self, line: Option<&'a SourceLine>) {
        self.put_string(line.map(|line| &*line.path));
        self.entries.put_u32(line.map_or(0, |line| line.line));
    }

    fn put_entry(&mut self, offset: ModuleOffset, naming: &'a Naming) {
        let Naming { symbol, inlines, line, .. } = naming;
        self.entries.put_u64(offset.number());
        self.put_string(symbol.as_ref().map(|symbol| &*symbol.name));
        self.entries
            .put_words(&naming.function().map_or([0; 2], |function| [function.start.number(), function.end.number()]));
        self.put_line(line.as_ref());
        self.entries.put_u32(inlines.len() as u32);
        for Inline { name, site, .. } in inlines {
            self.put_string(Some(name));
            self.put_line(site.as_ref());
        }
    }

    fn put_signatures(&mut self, naming: &'a Naming) {
        if let Some(symbol) = &naming.symbol {
            self.put_string(symbol.signature.as_deref());
        }
        for inline in &naming.inlines {
            self.put_string(inline.signature.as_deref());
        }
    }
}

pub(crate) fn encode_table(namings: &BTreeMap<ModuleOffset, &Naming>, is_stripped: bool) -> Vec<u8> {
    let mut encoder = Encoder::default();
    for (offset, naming) in namings {
        encoder.put_entry(*offset, naming);
    }
    encoder.entries.put_u32(if is_stripped { STRIPPED } else { 0 });
    for naming in namings.values() {
        encoder.put_signatures(naming);
    }
    let mut out = Vec::new();
    out.put_u32(encoder.indices.len() as u32).put(&encoder.strings);
    out.put_u32(namings.len() as u32).put(&encoder.entries);
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::FULL_DETAIL;

    const NAMED: ModuleOffset = ModuleOffset::START;

    fn namings() -> [(ModuleOffset, Naming); 2] {
        let (name, signature) = ("work".to_owned(), Some("work(int)".to_owned()));
        let named = Naming {
            symbol: Some(ModuleSymbol { name, signature, start: NAMED, end: NAMED.plus(8) }),
            inlines: vec![Inline { name: "step".into(), signature: Some("step(char)".into()), site: None }],
            ..Naming::default()
        };
        [(NAMED, named), (NAMED.plus(20), Naming { bounds: Some(NAMED.plus(16)..NAMED.plus(32)), ..Naming::default() })]
    }

    fn encoded() -> Vec<u8> {
        encode_table(&namings().iter().map(|(offset, naming)| (*offset, naming)).collect(), true)
    }

    fn table(encoded: Vec<u8>) -> ArchivedTable {
        ArchivedTable { encoded, is_swapped: false, decoded: OnceLock::new() }
    }

    #[test]
    fn signatures_and_the_bounds_of_unnamed_functions_read_back() {
        let table = table(encoded());
        assert!(table.is_of_stripped_file());
        for (offset, naming) in namings() {
            assert_eq!(table.find(offset, FULL_DETAIL), Some(naming));
        }
    }

    #[test]
    fn a_table_without_the_appendix_has_plain_names() {
        let mut encoded = encoded();
        // The flags and two signatures.
        encoded.truncate(encoded.len() - 12);
        let table = table(encoded);
        assert_eq!(table.find(NAMED, FULL_DETAIL).unwrap().symbol.unwrap().full_name(), "work");
        assert!(!table.is_of_stripped_file());
    }
}
