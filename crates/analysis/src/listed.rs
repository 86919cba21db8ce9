//! A table of named stacks as the source of a profile. Its frames become sites that have their names already.

use crate::code::{Detail, Module, ModuleId, ModuleKind, ModuleOffset, ModuleSymbol, NameSources, Naming};
use crate::stacks::{SiteId, Sites};
use crate::sums::{ContextId, ContextOf, Dimension, ProfileRequest, SumOf, SumsOf, Value, Weight};
use foldhash::HashMap;
use oxperf_base::{Error, Pid, Result, Tid};
use oxperf_fleet::input::Input;
use oxperf_fleet::table::{self, Frame, Id, Kind, Origin, Table, Text, Unit};
use oxperf_fleet::{Contents, labels};
use oxperf_format::attr::{Attr, SampleType, pmu_type, software};
use oxperf_format::metadata::{Event, EventIndex, MAX_EVENTS, Metadata, TableContents};
use oxperf_symbols::{Inline, SourceLine, Wanted};
use std::collections::hash_map::Entry;
use std::sync::Arc;

/// The header of a recording that has what a table has.
pub(crate) fn describe(Contents { table, keys, has_lines, .. }: &Contents) -> Result<Metadata> {
    if table.events.iter().len() > MAX_EVENTS {
        return Err(
            Error::new(format!("a table can have at most {MAX_EVENTS} events")).help("add `--where event=NAME`")
        );
    }
    let mut metadata = Metadata::default();
    for table::Event { name, unit } in table.events.iter() {
        let is_time = *unit == Some(Unit::Nanoseconds);
        let attr =
            if is_time { Attr::new(pmu_type::SOFTWARE, software::CPU_CLOCK) } else { Attr::new(pmu_type::RAW, 0) };
        let attr = Attr { sample_type: SampleType::CALLCHAIN | SampleType::PERIOD, ..attr };
        metadata.add_event(Event { name: name.clone(), attr, ids: Vec::new() });
    }
    let code = || table.frames.iter().filter(|frame| frame.kind != Some(Kind::Marker));
    metadata.table = Some(TableContents {
        has_samples: !table.lacks_samples,
        has_libraries: code().any(|frame| frame.library.is_some()),
        has_lines: *has_lines,
        has_kinds: code().any(|frame| frame.kind.is_some() || frame.library.is_some()),
        labels: keys.iter().filter(|key| *key != "event").cloned().collect(),
        units: table.events.iter().map(|event| event.unit.map(Unit::name)).collect(),
    });
    Ok(metadata)
}

/// A table that has been read.
pub(crate) struct ListedStacks {
    pub input: Input,
    pub sources: Arc<NameSources>,
}

/// A stack among those of the sums. All rows that have it share it.
#[derive(Clone, Copy)]
struct StoredStack {
    leaf: SiteId,
    start: u32,
    length: u16,
}

/// Makes a site for each function with those that were inlined into it.
struct SiteMaker<'a> {
    table: &'a Table,
    /// By id.
    texts: &'a [Arc<str>],
    sources: &'a Arc<NameSources>,
    sites: &'a Sites,
    detail: Detail,
    modules: HashMap<(Option<Text>, Option<Text>, Kind), Arc<Module>>,
    /// The number of each function, which its offsets have.
    functions: HashMap<(ModuleId, Text), usize>,
    by_call: HashMap<&'a [Id<Frame>], SiteId>,
}

impl<'a> SiteMaker<'a> {
    fn module(&mut self, frame: &Frame) -> Arc<Module> {
        let kind = frame.kind.filter(|kind| *kind != Kind::Inlined).unwrap_or(Kind::Native);
        let id = ModuleId::at(Module::FIRST_ID.index() + self.modules.len());
        let create = || {
            let path = frame.library.map_or("", |path| self.table.text(path));
            let name = path.rsplit('/').next().unwrap_or(path);
            let build_id = frame.build_id.and_then(|id| hex::decode(self.table.text(id)).ok());
            let wanted = Wanted { build_id, ..Wanted::default() };
            Arc::new(Module::new(id, path.into(), name.into(), ModuleKind::Listed(kind), wanted, self.sources.clone()))
        };
        self.modules.entry((frame.library, frame.build_id, kind)).or_insert_with(create).clone()
    }

    fn line_of(&self, frame: &Frame) -> Option<SourceLine> {
        let file = frame.file.filter(|_| self.detail.lines)?;
        Some(SourceLine { path: self.texts[file.index()].clone(), line: frame.line.unwrap_or(0) })
    }

    fn site(&mut self, call: &'a [Id<Frame>]) -> SiteId {
        let call = if self.detail.inlines || self.detail.lines { call } else { &call[..1] };
        if let Some(known) = self.by_call.get(call) {
            return *known;
        }
        let frames: Vec<&Frame> = call.iter().map(|frame| &self.table.frames[*frame]).collect();
        let module = self.module(frames[0]);
        let next = self.functions.len();
        let function = *self.functions.entry((module.id, frames[0].function)).or_insert(next);
        let start = ModuleOffset::in_jit_function(function, 0);
        let name = self.table.text(frames[0].function).to_owned();
        let inline = |pair: &[&Frame]| Inline {
            name: self.texts[pair[1].function.index()].clone(),
            signature: None,
            site: self.line_of(pair[0]),
        };
        let naming = Naming {
            symbol: Some(ModuleSymbol { name, signature: None, start, end: start.plus(u32::MAX.into()) }),
            inlines: frames.windows(2).rev().filter(|_| self.detail.inlines).map(inline).collect(),
            line: self.line_of(frames[frames.len() - 1]),
            ..Naming::default()
        };
        let site = self.sites.add_named(&module, start.plus(self.by_call.len() as u64), naming);
        *self.by_call.entry(call).or_insert(site)
    }

    /// Appends the sites of some frames to `stacks`, unless only the leaf is wanted.
    fn store(&mut self, frames: &'a [Id<Frame>], has_stacks: bool, stacks: &mut Vec<SiteId>) -> Result<StoredStack> {
        let start = stacks.len().try_into().map_err(|_| {
            Error::new("the table's stacks have more than four billion frames").help("have a query sum it by `stack`")
        })?;
        let depth = if has_stacks { usize::MAX } else { 1 };
        let sites: Vec<SiteId> = self.table.calls(frames).rev().take(depth).map(|call| self.site(call)).collect();
        let kept = if has_stacks { &sites[..] } else { &[] };
        stacks.extend_from_slice(kept);
        Ok(StoredStack { leaf: sites[0], start, length: kept.len() as u16 })
    }
}

fn context_of(origin: &Origin, table: &Table, texts: &[Arc<str>], dimensions: &[Dimension]) -> ContextOf<SiteId> {
    let text = |key: &str| table.label(origin, key).map(|text| texts[text.index()].clone()).unwrap_or_default();
    let span = origin.span.unwrap_or_default();
    let value = |dimension: &Dimension| match dimension {
        Dimension::Time => Value::Number(span.start.cast_unsigned()),
        Dimension::Duration => Value::Number(span.duration.cast_unsigned()),
        Dimension::Label(key) => Value::Text(text(key)),
        _ => Value::Text(Arc::default()),
    };
    ContextOf {
        pid: text(labels::PID).parse().map_or(Pid::UNKNOWN, Pid),
        tid: text(labels::TID).parse().map_or(Pid::UNKNOWN.main_thread(), Tid),
        comm: text(labels::THREAD),
        comm_serial: 0,
        values: dimensions.iter().map(value).collect(),
    }
}

impl ListedStacks {
    /// A sum for each row.
    pub fn sums(&self, request: &ProfileRequest, sites: &Sites) -> Result<SumsOf<SiteId>> {
        let table = &self.input.contents.table;
        let texts = &Vec::from_iter(table.texts().map(Arc::from));
        let (modules, functions, by_call) = Default::default();
        let (sources, detail) = (&self.sources, request.detail);
        let mut maker = SiteMaker { table, texts, sources, sites, detail, modules, functions, by_call };
        let contexts = table.origins.iter().map(|origin| context_of(origin, table, texts, &request.dimensions));
        let mut sums = SumsOf { contexts: contexts.collect(), ..SumsOf::default() };
        // By the table's stack, and how much of it is kept.
        let mut stored = HashMap::default();
        for (key, amount) in table.rows() {
            let mut frames = &table.stacks[key.stack][..];
            // Views end the stacks of waits with their marker themselves.
            if let [callers @ .., last] = frames
                && let Some(marker) = table.events[key.event].marker()
                && table.text(table.frames[*last].function) == marker
                && !callers.is_empty()
            {
                frames = callers;
            }
            let stack = match stored.entry((key.stack.index(), frames.len())) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(place) => *place.insert(maker.store(frames, request.stacks, &mut sums.stacks)?),
            };
            sums.sums.push(SumOf {
                weight: Weight { samples: amount.samples.max(1), period: amount.weight.whole() },
                context: ContextId::at(key.origin.index()),
                leaf: stack.leaf,
                stack_start: stack.start,
                stack_length: stack.length,
                event: EventIndex::at(key.event.index()),
            });
        }
        Ok(sums)
    }
}
