//! Sort keys: what tells one row of a report from another.

use crate::profile::{Context, Dimension, Profile, Value};
use foldhash::HashMap;
use oxperf_format::sample::UNKNOWN;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CodeKey {
    Dso,
    Symbol,
    SourceLine,
    SourceFile,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Comm,
    Thread,
    Process,
    /// Of the sampled instruction, or of a frame on its stack.
    Code(CodeKey),
    Dimension(Dimension),
    /// Of the code that a dimension points at, such as the target of a branch.
    CodeOf(Dimension, CodeKey),
}

/// A row's value for one key. Cells order as reports list rows of equal weight.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell {
    pub number: u64,
    pub text: Arc<str>,
    /// `[.] ` or `[k] `, for a symbol.
    pub prefix: &'static str,
    /// Tells apart functions that have the same name.
    function: u32,
}

impl Cell {
    fn text(text: impl Into<Arc<str>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl std::fmt::Display for Cell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.prefix, self.text)
    }
}

impl Key {
    pub fn dimension(&self) -> Option<&Dimension> {
        match self {
            Self::Dimension(dimension) | Self::CodeOf(dimension, _) => Some(dimension),
            _ => None,
        }
    }

    pub fn needs_lines(&self) -> bool {
        matches!(self, Self::Code(key) | Self::CodeOf(_, key) if matches!(key, CodeKey::SourceLine | CodeKey::SourceFile))
    }
}

pub struct Cells<'a> {
    profile: &'a Profile,
    full_paths: bool,
    /// Each thread's last name.
    last_names: HashMap<u32, &'a Context>,
}

impl<'a> Cells<'a> {
    pub fn new(profile: &'a Profile, full_paths: bool) -> Self {
        let mut last_names: HashMap<u32, &Context> = HashMap::default();
        for context in &profile.contexts {
            let last = last_names.entry(context.tid).or_insert(context);
            *last = std::cmp::max_by_key(*last, context, |context| context.comm_serial);
        }
        Self { profile, full_paths, last_names }
    }

    /// For every key but [`Key::Code`].
    pub fn of_context(&self, key: &Key, index: u32) -> Cell {
        let context = &self.profile.contexts[index as usize];
        let task = |id: u32| {
            let name = self.last_names.get(&id).map_or("", |last| &last.comm);
            Cell { number: id.into(), ..Cell::text(format!("{:>7}:{name}", id as i32)) }
        };
        match (key, key.dimension().and_then(|dimension| self.profile.value(index, dimension))) {
            (Key::Comm, _) => Cell::text(context.comm.clone()),
            (Key::Thread, _) => task(context.tid),
            (Key::Process, _) => task(context.pid),
            (Key::CodeOf(_, code), Some(Value::Code(frame))) => self.of_frame(code, *frame),
            (Key::Dimension(Dimension::Cpu), Some(Value::Number(cpu))) => Cell {
                number: *cpu,
                ..Cell::text(if *cpu == u64::from(UNKNOWN) { "-001".to_owned() } else { format!("{cpu:03}") })
            },
            (_, Some(Value::Number(number))) => Cell { number: *number, ..Cell::text(number.to_string()) },
            (_, Some(Value::Text(text))) => Cell::text(text.clone()),
            _ => Cell::text("N/A"),
        }
    }

    pub fn of_frame(&self, key: &CodeKey, index: u32) -> Cell {
        let (frame, function) = (&self.profile.frames[index as usize], self.profile.function(index));
        let (site, naming) = (&frame.site, frame.site.naming(self.profile.detail));
        // A row for a sampled instruction shows its own line, even where that is in an inlined function.
        let line = if function.is_inlined { frame.line.as_ref() } else { naming.line.as_ref() };
        let path = line
            .map(|line| if self.full_paths { &line.path } else { line.path.rsplit('/').next().unwrap_or_default() });
        match key {
            CodeKey::Dso => Cell::text(site.module.name.as_str()),
            CodeKey::Symbol => {
                let (number, text) = match &function.name {
                    Some(name) if function.is_inlined => (0, format!("{name} (inlined)").into()),
                    Some(name) => (0, name.clone()),
                    None if site.offset == 0 => (1, "0000000000000000".into()),
                    None => (1, format!("{:#018x}", site.offset).into()),
                };
                Cell {
                    number,
                    text,
                    prefix: if site.module.is_kernel() { "[k] " } else { "[.] " },
                    function: frame.function,
                }
            }
            CodeKey::SourceFile => Cell::text(path.unwrap_or_default()),
            CodeKey::SourceLine => Cell::text(match (path.zip(line), &naming.symbol) {
                (Some((path, line)), _) => format!("{path}:{}", line.line),
                (None, Some(symbol)) => format!("{}+{}", symbol.name, site.offset.wrapping_sub(symbol.start.0)),
                (None, None) => format!("{}[{:x}]", site.module.name, site.offset),
            }),
        }
    }
}
