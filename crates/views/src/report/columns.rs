//! The columns of a report, and their names in `--sort` and `--fields`.

use crate::amounts;
use crate::text::span_of;
use foldhash::HashSet;
use oxperf_analysis::query::histogram::{CodeKey, Key, RowWeights};
use oxperf_analysis::sums::Dimension;
use oxperf_base::text::nearest;
use oxperf_base::{Error, Result};
use oxperf_format::heap::HeapEvent;
use oxperf_format::memory::{Aspect, Breakdown};
use oxperf_format::tracepoint::Format;

/// A number that each row has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    /// The share of its own samples.
    Overhead,
    /// The share of the samples with it anywhere on their stack.
    Children,
    /// The share of the elapsed time that its own samples stand for.
    Latency,
    /// The same with all that it calls.
    LatencyChildren,
    /// The part of its overhead that was in the kernel.
    Kernel,
    /// The rest of its overhead.
    User,
    /// How many samples are its own.
    Samples,
    /// The sum of their periods.
    Period,
    /// The same for a heap, in its unit.
    Amount,
    /// That with all that it calls.
    ChildrenAmount,
}

/// What a column shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    /// A number.
    Figure(Figure),
    /// Something that tells rows apart.
    Key(Key),
    /// The mean of a dimension's numbers over a row's samples.
    Mean(Dimension),
    /// A row's overhead, divided by how its data was found.
    Breakdown(Breakdown),
}

/// What percentages are shares of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Whole {
    /// For the figures that come from periods.
    pub period: f64,
    /// For those of latency.
    pub latency: f64,
    /// What the periods are of a heap, if anything.
    pub heap: Option<HeapEvent>,
}

struct KnownColumn {
    name: &'static str,
    heading: &'static str,
    column: Column,
}

/// In the order in which a prefix is tried.
fn known_columns() -> Vec<KnownColumn> {
    use CodeKey::{Dso, SourceFile, SourceLine, Symbol, SymbolOffset};
    use Dimension::{BranchSource, BranchTarget, Memory};
    let (key, figure) = (Column::Key, Column::Figure);
    let dimension = |dimension| key(Key::Dimension(dimension));
    let known = [
        ("pid", "    Pid:Command", key(Key::Thread)),
        ("comm", "Command", key(Key::Comm)),
        ("dso", "Shared Object", key(Key::Code(Dso))),
        ("symbol", "Symbol", key(Key::Code(Symbol))),
        ("parent", "Parent symbol", dimension(Dimension::Parent)),
        ("cpu", "CPU", dimension(Dimension::Cpu)),
        ("srcline", "Source:Line", key(Key::Code(SourceLine))),
        ("srcfile", "Source File", key(Key::Code(SourceFile))),
        ("tier", "Tier", key(Key::Code(CodeKey::Tier))),
        ("tid", "    Pid:Command", key(Key::Thread)),
        ("tgid", "   Tgid:Command", key(Key::Process)),
        ("trace", "Trace output", dimension(Dimension::Trace)),
        ("time", "Time", dimension(Dimension::Quantum)),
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
        ("symbol_daddr", "Data Symbol", dimension(Dimension::DataSymbol)),
        ("dso_daddr", "Data Object", dimension(Dimension::DataObject)),
        ("mem", "Memory access", dimension(Memory(Aspect::Level))),
        ("snoop", "Snoop", dimension(Memory(Aspect::Snoop))),
        ("tlb", "TLB access", dimension(Memory(Aspect::Tlb))),
        ("locked", "Locked", dimension(Memory(Aspect::Lock))),
        ("blocked", "Blocked", dimension(Memory(Aspect::Block))),
        ("dcacheline", "Data Cacheline", dimension(Dimension::DataCacheLine)),
        ("symbol_iaddr", "Code Symbol", dimension(Dimension::CodeSymbol)),
        ("phys_daddr", "Data Physical Address", dimension(Dimension::PhysicalAddress)),
        ("data_page_size", "Data Page Size", dimension(Dimension::DataPageSize)),
        ("code_page_size", "Code Page Size", dimension(Dimension::CodePageSize)),
        ("addr", "Address", dimension(Dimension::CodeAddress)),
        ("weight", "Weight", key(Key::Summed(Dimension::Weight))),
        ("ins_lat", "INSTR Latency", key(Key::Summed(Dimension::InstructionLatency))),
        ("local_p_stage_cyc", "Local Retire Latency", dimension(Dimension::RetireLatency)),
        ("local_retire_lat", "Local Retire Latency", dimension(Dimension::RetireLatency)),
        ("p_stage_cyc", "Retire Latency", key(Key::Summed(Dimension::RetireLatency))),
        ("retire_lat", "Retire Latency", key(Key::Summed(Dimension::RetireLatency))),
        ("socket", "Socket", dimension(Dimension::Socket)),
        ("comm_nodigit", "CommandNoDigit", key(Key::CommWithoutDigits)),
        ("symbol_size", "Symbol size", key(Key::Code(CodeKey::SymbolSize))),
        ("symoff", "Symbol Offset", key(Key::Code(SymbolOffset))),
        ("dso_size", "DSO size", dimension(Dimension::MappingSize)),
        ("cgroup_id", "cgroup id (dev/inode)", dimension(Dimension::CgroupNamespace)),
        ("transaction", "Transaction", dimension(Dimension::Transaction)),
        ("abort", "Transaction abort", dimension(Dimension::BranchAbort)),
        ("in_tx", "Branch in transaction", dimension(Dimension::BranchInTransaction)),
        ("addr_from", "Source Address", key(Key::CodeOf(BranchSource, SymbolOffset))),
        ("addr_to", "Target Address", key(Key::CodeOf(BranchTarget, SymbolOffset))),
        ("weight1", "Weight1", Column::Mean(Dimension::Weight)),
        ("weight2", "Weight2", Column::Mean(Dimension::InstructionLatency)),
        ("weight3", "Weight3", Column::Mean(Dimension::RetireLatency)),
        ("op", "Mem Op", Column::Breakdown(Breakdown::Operation)),
        ("cache", "Cache", Column::Breakdown(Breakdown::Cache)),
        ("memory", "Memory", Column::Breakdown(Breakdown::Memory)),
        ("dtlb", "D-TLB", Column::Breakdown(Breakdown::Tlb)),
    ];
    known.into_iter().map(|(name, heading, column)| KnownColumn { name, heading, column }).collect()
}

/// perf's other keys.
#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "ipc_null", "ipc_lbr", "simd", "type", "typeoff", "typecln", "overhead_guest_sys", "overhead_guest_us",
    "callchain_branch_predicted", "callchain_branch_abort", "callchain_branch_cycles",
];

/// The names that a recording's columns can have.
struct Vocabulary<'a> {
    known: Vec<KnownColumn>,
    /// Those of its tracepoints.
    fields: Vec<&'a str>,
    /// The keys of a table's labels.
    labels: &'a [String],
}

fn is_unsupported(word: &str) -> bool {
    UNSUPPORTED.contains(&&*word.to_lowercase())
}

impl<'a> Vocabulary<'a> {
    fn new(formats: &'a [Option<Format>], labels: &'a [String]) -> Self {
        // Any number of events may be of one tracepoint.
        let mut seen = HashSet::default();
        let distinct = formats.iter().flatten().filter(|format| seen.insert(format.id));
        let fields = distinct.flat_map(|format| format.fields.iter()).map(|field| &*field.name).collect();
        Self { known: known_columns(), fields, labels }
    }

    /// A label comes before a whole name, that before a tracepoint's field, and that before a shortened name.
    fn find(&self, word: &str) -> Option<Column> {
        let name = word.to_lowercase();
        if self.labels.contains(&name) {
            return Some(Column::Key(Key::Dimension(Dimension::Label(name))));
        }
        if let Some(known) = self.known.iter().find(|known| known.name == name) {
            return Some(known.column.clone());
        }
        // perf also takes `EVENT.FIELD` and `FIELD/raw`.
        let field = word.rsplit('.').next().unwrap_or(word).trim_end_matches("/raw");
        if self.fields.contains(&field) {
            return Some(Column::Key(Key::Dimension(Dimension::Field(field.to_owned()))));
        }
        if is_unsupported(word) {
            return None;
        }
        // Up to `par`, a prefix of both `parent` and `parallelism` means the latter.
        let is_meant =
            |known: &&KnownColumn| known.name.starts_with(&name) && (known.name != "parent" || name.len() > 3);
        self.known.iter().find(is_meant).map(|known| known.column.clone())
    }

    fn key_names(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(String::as_str).chain(self.known.iter().map(|known| known.name))
    }

    fn refuse(&self, word: &str, list: &str) -> Error {
        let cause = if is_unsupported(word) { "oxperf does not support this sort key" } else { "unknown sort key" };
        let cure =
            format!("the keys are {}, and the fields of tracepoints", Vec::from_iter(self.key_names()).join(", "));
        let names = self.key_names().chain(self.fields.iter().copied());
        Error::at(cause, list, span_of(word, list)).suggest(word, names, &cure)
    }

    /// `refuse` gives the error for a word that names no column.
    fn parse(&self, list: &str, refuse: impl Fn(&str) -> Error) -> Result<Vec<Column>> {
        let mut columns = Vec::new();
        for word in list.split([',', ' ']).filter(|word| !word.is_empty()) {
            let column = self.find(word).ok_or_else(|| refuse(word))?;
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
        Ok(columns)
    }
}

impl Column {
    /// Parses a list of names, each of which may be shortened, or be a field of one of the recorded tracepoints.
    pub fn parse_list(list: &str, formats: &[Option<Format>]) -> Result<Vec<Self>> {
        Self::parse_with_labels(list, formats, &[])
    }

    /// The same, where a name may also be the key of one of a table's labels.
    pub(super) fn parse_with_labels(list: &str, formats: &[Option<Format>], labels: &[String]) -> Result<Vec<Self>> {
        let vocabulary = Vocabulary::new(formats, labels);
        vocabulary.parse(list, |word| vocabulary.refuse(word, list))
    }

    pub(crate) fn figure(&self) -> Option<Figure> {
        if let Self::Figure(figure) = self { Some(*figure) } else { None }
    }

    pub(crate) fn key(&self) -> Option<&Key> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    pub(super) fn averaged(&self) -> Option<&Dimension> {
        if let Self::Mean(dimension) = self { Some(dimension) } else { None }
    }

    pub(crate) fn breakdown(&self) -> Option<Breakdown> {
        if let Self::Breakdown(breakdown) = self { Some(*breakdown) } else { None }
    }

    /// Among the fields of `mem report`, two keys stand for breakdowns.
    pub(super) fn into_memory_field(self) -> Self {
        match self {
            Self::Key(Key::Dimension(Dimension::Memory(Aspect::Level))) => Self::Breakdown(Breakdown::Memory),
            Self::Key(Key::Dimension(Dimension::Memory(Aspect::Snoop))) => Self::Breakdown(Breakdown::Snoop),
            other => other,
        }
    }

    /// perf gives these a fixed width.
    pub(super) fn least_width(&self) -> usize {
        match self.key().and_then(Key::dimension) {
            Some(Dimension::Memory(Aspect::Level)) => 39,
            Some(Dimension::Memory(Aspect::Tlb) | Dimension::DataPageSize) => 22,
            Some(Dimension::Memory(Aspect::Snoop) | Dimension::Weight | Dimension::Quantum) => 12,
            Some(Dimension::Memory(Aspect::Block)) => 10,
            _ => 0,
        }
    }

    pub(super) fn is_latency(&self) -> bool {
        matches!(self, Self::Figure(Figure::Latency | Figure::LatencyChildren))
    }

    /// Parses a list for a command that groups only by the thread and the code.
    pub fn parse_keys(list: &str) -> Result<Vec<Key>> {
        const CURE: &str = "use comm, pid, tgid, dso, symbol, srcline or srcfile";
        let key = |column: Self| match column {
            Self::Key(key) if key.dimension().is_none() => Ok(key),
            other => Err(Error::new(format!("this command cannot sort by {}", other.heading(false))).help(CURE)),
        };
        let vocabulary = Vocabulary::new(&[], &[]);
        let refuse = |word: &str| {
            let error = vocabulary.refuse(word, list);
            let is_misspelt = nearest(word, vocabulary.key_names()).is_some();
            // Its keys are fewer than those that the usual cure lists.
            if is_misspelt { error } else { error.help(format!("{CURE}; only `report` sorts by labels and fields")) }
        };
        vocabulary.parse(list, refuse)?.into_iter().map(key).collect()
    }

    /// What stands above it. Beside a column of children, the overhead is called `Self`.
    pub fn heading(&self, has_children: bool) -> String {
        match self {
            Self::Figure(Figure::Overhead) if has_children => "Self".to_owned(),
            Self::Key(Key::Dimension(Dimension::Field(name) | Dimension::Label(name))) => name.clone(),
            Self::Breakdown(Breakdown::Snoop) => "Snoop".to_owned(),
            _ => {
                known_columns().iter().find(|known| known.column == *self).map_or("", |known| known.heading).to_owned()
            }
        }
    }
}

impl Figure {
    pub(super) fn width(self) -> usize {
        match self {
            Self::Samples | Self::Period => 12,
            Self::Amount | Self::ChildrenAmount => amounts::WIDTH,
            _ => 8,
        }
    }

    /// The one that stands beside this share in a report of a heap.
    pub(crate) fn amount(self) -> Option<Self> {
        match self {
            Self::Overhead => Some(Self::Amount),
            Self::Children => Some(Self::ChildrenAmount),
            _ => None,
        }
    }

    pub(crate) fn value(self, weights: &RowWeights, whole: Whole) -> f64 {
        let percent = |part: f64, whole: f64| if whole > 0.0 { 100.0 * part / whole } else { 0.0 };
        match self {
            Self::Overhead => percent(weights.own.period as f64, whole.period),
            Self::Children => percent(weights.total.period as f64, whole.period),
            Self::Latency => percent(weights.own_latency, whole.latency),
            Self::LatencyChildren => percent(weights.total_latency, whole.latency),
            Self::Kernel => percent(weights.kernel_period as f64, whole.period),
            Self::User => percent((weights.own.period - weights.kernel_period) as f64, whole.period),
            Self::Samples => weights.own.samples as f64,
            Self::Period | Self::Amount => weights.own.period as f64,
            Self::ChildrenAmount => weights.total.period as f64,
        }
    }

    pub(super) fn text(self, weights: &RowWeights, whole: Whole) -> String {
        let amount = |period: u64| whole.heap.map_or_else(|| period.to_string(), |heap| amounts::amount(heap, period));
        match self {
            Self::Amount => amount(weights.own.period),
            Self::ChildrenAmount => amount(weights.total.period),
            Self::Samples => weights.own.samples.to_string(),
            Self::Period => weights.own.period.to_string(),
            _ => format!("{:.2}%", self.value(weights, whole)),
        }
    }
}
