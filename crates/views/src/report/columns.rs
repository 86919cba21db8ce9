//! The columns of a report, and their names in `--sort` and `--fields`.

use oxperf_analysis::query::histogram::{CodeKey, Key, RowWeights};
use oxperf_analysis::sums::Dimension;
use oxperf_base::{Error, Result};
use oxperf_format::memory::Aspect;
use oxperf_format::tracepoint::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    Overhead,
    Children,
    Latency,
    LatencyChildren,
    Kernel,
    User,
    Samples,
    Period,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    Figure(Figure),
    Key(Key),
}

/// What percentages are shares of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Whole {
    pub period: f64,
    pub latency: f64,
}

/// Name, heading and meaning, in the order in which a prefix is tried.
fn known() -> Vec<(&'static str, &'static str, Column)> {
    use CodeKey::{Dso, SourceFile, SourceLine, Symbol};
    use Dimension::{BranchSource, BranchTarget, DataAddress, Memory};
    let (key, figure) = (Column::Key, Column::Figure);
    let dimension = |dimension| key(Key::Dimension(dimension));
    vec![
        ("pid", "    Pid:Command", key(Key::Thread)),
        ("comm", "Command", key(Key::Comm)),
        ("dso", "Shared Object", key(Key::Code(Dso))),
        ("symbol", "Symbol", key(Key::Code(Symbol))),
        ("cpu", "CPU", dimension(Dimension::Cpu)),
        ("srcline", "Source:Line", key(Key::Code(SourceLine))),
        ("srcfile", "Source File", key(Key::Code(SourceFile))),
        ("tid", "    Pid:Command", key(Key::Thread)),
        ("tgid", "   Tgid:Command", key(Key::Process)),
        ("trace", "Trace output", dimension(Dimension::Trace)),
        ("cgroup", "Cgroup", dimension(Dimension::Cgroup)),
        ("parallelism", "Parallelism", dimension(Dimension::Parallelism)),
        ("local_weight", "Local Weight", dimension(Dimension::Weight)),
        ("local_ins_lat", "Local INSTR Latency", dimension(Dimension::InstructionLatency)),
        ("overhead", "Overhead", figure(Figure::Overhead)),
        ("overhead_children", "Children", figure(Figure::Children)),
        ("overhead_sys", "sys", figure(Figure::Kernel)),
        ("overhead_us", "usr", figure(Figure::User)),
        ("latency", "Latency", figure(Figure::Latency)),
        ("latency_children", "Children", figure(Figure::LatencyChildren)),
        ("sample", "Samples", figure(Figure::Samples)),
        ("period", "Period", figure(Figure::Period)),
        ("dso_from", "Source Shared Object", key(Key::CodeOf(BranchSource, Dso))),
        ("dso_to", "Target Shared Object", key(Key::CodeOf(BranchTarget, Dso))),
        ("symbol_from", "Source Symbol", key(Key::CodeOf(BranchSource, Symbol))),
        ("symbol_to", "Target Symbol", key(Key::CodeOf(BranchTarget, Symbol))),
        ("srcline_from", "From Source:Line", key(Key::CodeOf(BranchSource, SourceLine))),
        ("srcline_to", "To Source:Line", key(Key::CodeOf(BranchTarget, SourceLine))),
        ("mispredict", "Branch Mispredicted", dimension(Dimension::Mispredicted)),
        ("cycles", "Basic Block Cycles", dimension(Dimension::BranchCycles)),
        ("symbol_daddr", "Data Symbol", key(Key::CodeOf(DataAddress, Symbol))),
        ("dso_daddr", "Data Object", key(Key::CodeOf(DataAddress, Dso))),
        ("mem", "Memory access", dimension(Memory(Aspect::Level))),
        ("snoop", "Snoop", dimension(Memory(Aspect::Snoop))),
        ("tlb", "TLB access", dimension(Memory(Aspect::Tlb))),
        ("locked", "Locked", dimension(Memory(Aspect::Lock))),
        ("blocked", "Blocked", dimension(Memory(Aspect::Block))),
    ]
}

/// perf's other keys.
#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "parent", "socket", "weight", "transaction", "symbol_size", "dso_size", "cgroup_id", "ipc_null", "time", "code_page_size", "ins_lat",
    "addr", "simd", "type", "typeoff", "symoff", "typecln", "abort", "in_tx", "dcacheline", "phys_daddr", "data_page_size", "symbol_iaddr",
    "comm_nodigit", "overhead_guest_sys", "overhead_guest_us", "p_stage_cyc", "local_p_stage_cyc", "retire_lat", "op", "cache", "memory", "dtlb",
];

impl Column {
    /// Parses a list of names, each of which may be shortened, or be a field of one of the recorded tracepoints.
    pub fn parse_list(list: &str, formats: &[Option<Format>]) -> Result<Vec<Self>> {
        let (known, mut columns) = (known(), Vec::new());
        let fields = || formats.iter().flatten().flat_map(|format| &format.fields).map(|field| &*field.name);
        for word in list.split([',', ' ']).filter(|word| !word.is_empty()) {
            let (name, field) = (word.to_lowercase(), word.rsplit('.').next().unwrap_or(word).trim_end_matches("/raw"));
            let exact = known.iter().find(|(own, ..)| *own == name).map(|(.., column)| column.clone());
            let column = exact
                .or_else(|| {
                    fields()
                        .any(|own| own == field)
                        .then(|| Self::Key(Key::Dimension(Dimension::Field(field.to_owned()))))
                })
                .or_else(|| {
                    known
                        .iter()
                        .find(|(own, ..)| own.starts_with(&name) && !UNSUPPORTED.contains(&&*name))
                        .map(|(.., column)| column.clone())
                });
            let Some(column) = column else {
                let start = word.as_ptr() as usize - list.as_ptr() as usize;
                let cause = if UNSUPPORTED.contains(&&*name) {
                    "oxperf does not support this sort key"
                } else {
                    "unknown sort key"
                };
                let names: Vec<&str> = known.iter().map(|(name, ..)| *name).collect();
                let cure = format!("the keys are {}, and the fields of tracepoints", names.join(", "));
                return Err(Error::at(cause, list, start..start + word.len()).suggest(
                    word,
                    names.iter().copied().chain(fields()),
                    &cure,
                ));
            };
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
        Ok(columns)
    }

    /// Parses a list for a command that groups only by the thread and the code.
    pub fn parse_keys(list: &str) -> Result<Vec<Key>> {
        let key = |column: Self| match column {
            Self::Key(key) if key.dimension().is_none() => Ok(key),
            other => Err(Error::new(format!("this command cannot sort by {}", other.heading(false)))
                .help("use comm, pid, tgid, dso, symbol, srcline or srcfile")),
        };
        Self::parse_list(list, &[])?.into_iter().map(key).collect()
    }

    pub fn heading(&self, has_children: bool) -> String {
        match self {
            Self::Figure(Figure::Overhead) if has_children => "Self".to_owned(),
            Self::Key(Key::Dimension(Dimension::Field(name))) => name.clone(),
            _ => known().into_iter().find(|(.., own)| own == self).map_or("", |(_, heading, _)| heading).to_owned(),
        }
    }
}

impl Figure {
    pub fn width(self) -> usize {
        if matches!(self, Self::Samples | Self::Period) { 12 } else { 8 }
    }

    pub fn value(self, measures: &RowWeights, whole: Whole) -> f64 {
        let percent = |part: f64, whole: f64| if whole > 0.0 { 100.0 * part / whole } else { 0.0 };
        match self {
            Self::Overhead => percent(measures.own.period as f64, whole.period),
            Self::Children => percent(measures.total.period as f64, whole.period),
            Self::Latency => percent(measures.own_latency, whole.latency),
            Self::LatencyChildren => percent(measures.total_latency, whole.latency),
            Self::Kernel => percent(measures.kernel_period as f64, whole.period),
            Self::User => percent((measures.own.period - measures.kernel_period) as f64, whole.period),
            Self::Samples => measures.own.samples as f64,
            Self::Period => measures.own.period as f64,
        }
    }

    pub fn text(self, measures: &RowWeights, whole: Whole) -> String {
        match self {
            Self::Samples => measures.own.samples.to_string(),
            Self::Period => measures.own.period.to_string(),
            _ => format!("{:.2}%", self.value(measures, whole)),
        }
    }
}
