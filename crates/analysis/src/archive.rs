//! The names of a recording's sampled addresses, kept in the recording so that it needs no other files.

use crate::module::{Detail, Kind, Module, Naming};
use crate::site::Site;
use foldhash::HashMap;
use oxperf_base::Address;
use oxperf_format::bytes::{Cursor, Put};
use oxperf_format::extension::Pairs;
use oxperf_symbols::{Inline, SourceLine, Symbol};
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

/// All that an archive keeps about an address.
pub const FULL_DETAIL: Detail = Detail { inlines: true, lines: true };

struct Table {
    encoded: Vec<u8>,
    decoded: OnceLock<HashMap<u64, Naming>>,
}

pub(crate) struct ArchivedNames {
    by_module: HashMap<Vec<u8>, Table>,
    swapped: bool,
}

fn key(module: &Module) -> Vec<u8> {
    let wanted = &module.wanted;
    let id = wanted.build_id.as_deref().or(wanted.fingerprint.as_deref()).map(hex::encode);
    format!("{}\0{}", module.path, id.or(wanted.inode.map(|inode| inode.to_string())).unwrap_or_default()).into_bytes()
}

impl ArchivedNames {
    pub fn new(pairs: Pairs, swapped: bool) -> Self {
        let tables = pairs.into_iter().map(|(key, encoded)| (key, Table { encoded, decoded: OnceLock::new() }));
        Self { by_module: tables.collect(), swapped }
    }

    pub fn find(&self, module: &Module, offset: u64, detail: Detail) -> Option<Naming> {
        if self.by_module.is_empty() {
            return None;
        }
        let table = self.by_module.get(&key(module))?;
        let decoded = table
            .decoded
            .get_or_init(|| decode(&mut Cursor::with_order(&table.encoded, self.swapped)).unwrap_or_default());
        let naming = decoded.get(&offset)?;
        Some(Naming {
            symbol: naming.symbol.clone(),
            inlines: if detail.inlines { naming.inlines.clone() } else { Vec::new() },
            line: naming.line.clone().filter(|_| detail.lines),
        })
    }
}

const NONE: u32 = u32::MAX;

fn decode(input: &mut Cursor) -> Option<HashMap<u64, Naming>> {
    let strings: Vec<Arc<str>> = input.list(|input| Some(String::from_utf8_lossy(input.blob()?).into()))?;
    let string = |input: &mut Cursor| Some(strings.get(input.u32()? as usize).cloned());
    let line = |input: &mut Cursor| {
        let (path, line) = (string(input)?, input.u32()?);
        Some(path.map(|path| SourceLine { path, line }))
    };
    let entries = input.list(|input| {
        let (offset, name, start, end) = (input.u64()?, string(input)?, input.u64()?, input.u64()?);
        let symbol = name.map(|name| Symbol { name: name.to_string(), start: Address(start), end: Address(end) });
        let own_line = line(input)?;
        let inlines = input.list(|input| Some(Inline { name: string(input)??, site: line(input)? }))?;
        Some((offset, Naming { symbol, inlines, line: own_line }))
    })?;
    Some(entries.into_iter().collect())
}

pub fn encode(sites: &[Arc<Site>]) -> Pairs {
    let mut by_module: BTreeMap<Vec<u8>, BTreeMap<u64, &Naming>> = BTreeMap::new();
    for site in sites {
        // JIT code is named from the compiler's own files, which the recording holds whole.
        let has_names =
            matches!(site.module.kind, Kind::File | Kind::Vdso | Kind::Kernel { .. } | Kind::KernelModule { .. });
        let naming = site.naming(FULL_DETAIL);
        if has_names && (naming.symbol.is_some() || site.module.missing().is_none()) {
            by_module.entry(key(&site.module)).or_default().insert(site.lookup_offset(), naming);
        }
    }
    by_module.into_iter().map(|(key, namings)| (key, encode_table(&namings))).collect()
}

fn encode_table(namings: &BTreeMap<u64, &Naming>) -> Vec<u8> {
    #[derive(Default)]
    struct Encoder<'a> {
        indices: HashMap<&'a str, u32>,
        strings: Vec<u8>,
        entries: Vec<u8>,
    }
    impl<'a> Encoder<'a> {
        fn string(&mut self, text: Option<&'a str>) -> &mut Vec<u8> {
            let next = self.indices.len() as u32;
            let index = text.map_or(NONE, |text| *self.indices.entry(text).or_insert(next));
            text.filter(|_| index == next).inspect(|text| _ = self.strings.put_blob(text.as_bytes()));
            self.entries.put_u32(index)
        }

        fn line(&mut self, line: Option<&'a SourceLine>) -> &mut Vec<u8> {
            self.string(line.map(|line| &*line.path)).put_u32(line.map_or(0, |line| line.line))
        }
    }
    let mut encoder = Encoder::default();
    for (offset, Naming { symbol, inlines, line }) in namings {
        encoder.entries.put_u64(*offset);
        let bounds = symbol.as_ref().map_or([0; 2], |symbol| [symbol.start.0, symbol.end.0]);
        encoder.string(symbol.as_ref().map(|symbol| &*symbol.name)).put_words(&bounds);
        encoder.line(line.as_ref()).put_u32(inlines.len() as u32);
        for Inline { name, site } in inlines {
            encoder.string(Some(name));
            encoder.line(site.as_ref());
        }
    }
    let mut out = Vec::new();
    out.put_u32(encoder.indices.len() as u32).put(&encoder.strings).put_u32(namings.len() as u32).put(&encoder.entries);
    out
}
