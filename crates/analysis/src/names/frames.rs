//! Makes frames and functions of named sites, and puts them in the place of the sites in sums.

use crate::code::{Detail, ModuleId, ModuleOffset};
use crate::profile::{Frame, FrameId, Function, FunctionId};
use crate::stacks::{Site, SiteId};
use crate::sums::{ContextOf, SumOf, SumsOf, Value};
use foldhash::HashMap;
use oxperf_symbols::SourceLine;
use oxperf_symbols::jit::JitName;
use std::sync::Arc;

#[derive(PartialEq, Eq, Hash)]
enum FunctionKey {
    Symbol {
        module: ModuleId,
        start: ModuleOffset,
    },
    Inlined {
        module: ModuleId,
        name: Arc<str>,
    },
    /// All the forms in which a JIT compiler has made it.
    Compiled {
        module: ModuleId,
        name: String,
        source: Option<SourceLine>,
    },
    Unnamed {
        module: ModuleId,
        start: ModuleOffset,
    },
}

#[derive(Default)]
pub(super) struct FrameTable {
    pub frames: Vec<Frame>,
    pub functions: Vec<Function>,
    function_ids: HashMap<FunctionKey, FunctionId>,
    /// By site: the frame of the function that has a symbol, which is the site's last.
    outermost: Vec<FrameId>,
    /// By frame: the first one of its site.
    innermost: Vec<FrameId>,
}

impl FrameTable {
    /// `sites` are all that there are, in an order that is the same in every run.
    pub fn new(sites: &[Arc<Site>], detail: Detail) -> Self {
        let mut table = Self { outermost: vec![FrameId::default(); sites.len()], ..Self::default() };
        for site in sites {
            let first = FrameId::at(table.frames.len());
            table.add_frames(site, detail);
            table.innermost.resize(table.frames.len(), first);
            table.outermost[site.id.index()] = FrameId::at(table.frames.len() - 1);
        }
        table
    }

    fn function(&mut self, key: FunctionKey, create: impl FnOnce() -> Function) -> FunctionId {
        *self.function_ids.entry(key).or_insert_with(|| {
            self.functions.push(create());
            FunctionId::at(self.functions.len() - 1)
        })
    }

    fn add_frames(&mut self, site: &Arc<Site>, detail: Detail) {
        let module = site.module.id;
        let naming = site.naming(detail);
        let start = naming.function().map_or(site.offset, |function| function.start);
        let mut line = &naming.line;
        for inline in &naming.inlines {
            let key = FunctionKey::Inlined { module, name: inline.full_name().clone() };
            let function = self.function(key, || Function {
                site: site.clone(),
                start,
                name: Some(inline.name.clone()),
                signature: inline.signature.clone(),
                is_inlined: true,
            });
            self.frames.push(Frame { function, site: site.clone(), line: line.clone() });
            // The next function out is at the line of this one's call.
            line = &inline.site;
        }
        let symbol = naming.symbol.as_ref();
        let mut name = symbol.map(|symbol| symbol.name.as_str());
        let mut signature = symbol.and_then(|symbol| symbol.signature.as_deref());
        let compiled = name.filter(|_| site.module.is_jit()).map(JitName::parse);
        let key = match &compiled {
            Some(parts) => {
                name = Some(&parts.name);
                signature = parts.signature.as_deref().or(signature);
                FunctionKey::Compiled {
                    module,
                    name: signature.unwrap_or(&parts.name).to_owned(),
                    source: parts.source.clone(),
                }
            }
            None if symbol.is_some() => FunctionKey::Symbol { module, start },
            None => FunctionKey::Unnamed { module, start },
        };
        let function = self.function(key, || Function {
            site: site.clone(),
            start,
            name: name.map(Arc::from),
            signature: signature.map(Arc::from),
            is_inlined: false,
        });
        self.frames.push(Frame { function, site: site.clone(), line: line.clone() });
    }

    /// Each `collect` here reuses the memory that it reads: for a million distinct stacks, fresh pages cost more than
    /// the work.
    pub fn replace_sites(&self, SumsOf { contexts, sums, stacks }: SumsOf<SiteId>) -> SumsOf<FrameId> {
        let frame_of = |site: SiteId| self.outermost[site.index()];
        let replace_in_sum = |SumOf { weight, context, leaf, stack_start, stack_length, event }| SumOf {
            weight,
            context,
            leaf: frame_of(leaf),
            stack_start,
            stack_length,
            event,
        };
        let replace_in_value = |value| match value {
            Value::Number(number) => Value::Number(number),
            Value::Text(text) => Value::Text(text),
            Value::Distinct(number, text) => Value::Distinct(number, text),
            Value::Access(access) => Value::Access(access),
            Value::Code(site) => Value::Code(frame_of(site)),
        };
        let replace_in_context = |ContextOf { pid, tid, comm, comm_serial, values }| {
            let values = Vec::from(values).into_iter().map(replace_in_value).collect();
            ContextOf { pid, tid, comm, comm_serial, values }
        };
        let mut named = SumsOf {
            contexts: contexts.into_iter().map(replace_in_context).collect(),
            sums: sums.into_iter().map(replace_in_sum).collect(),
            stacks: stacks.into_iter().map(frame_of).collect(),
        };
        if self.frames.len() > self.outermost.len() {
            self.add_inlined_frames(&mut named);
        }
        named
    }

    /// A stack that grows moves to the end.
    fn add_inlined_frames(&self, SumsOf { sums, stacks, .. }: &mut SumsOf<FrameId>) {
        for sum in sums {
            if stacks[sum.stack_range()].iter().all(|frame| self.innermost[frame.index()] == *frame) {
                continue;
            }
            let start = stacks.len();
            for position in sum.stack_range() {
                let outermost = stacks[position].index();
                stacks.extend((self.innermost[outermost].index()..outermost + 1).map(FrameId::at));
            }
            stacks.truncate(start + usize::from(u16::MAX));
            sum.stack_start = start as u32;
            sum.stack_length = (stacks.len() - start) as u16;
        }
    }
}
