//! What a row refers to.

use super::pool::Id;
use oxperf_base::Language;

/// A text of one table. It is safe to print.
pub type Text = Id<Box<str>>;

/// Frames, from the root.
pub type Stack = Box<[Id<Frame>]>;

/// What a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// A function of a program or a library.
    Native,
    /// One that was inlined into the frame before it.
    Inlined,
    /// A function of the kernel.
    Kernel,
    /// Code that was compiled while the program ran.
    Jit,
    /// A function that an interpreter ran.
    Interpreted,
    /// No code, but a word such as `[blocked]`.
    Marker,
}

impl Kind {
    pub(crate) const ALL: [Self; 6] =
        [Self::Native, Self::Inlined, Self::Kernel, Self::Jit, Self::Interpreted, Self::Marker];

    /// As files store it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Inlined => "inlined",
            Self::Kernel => "kernel",
            Self::Jit => "jit",
            Self::Interpreted => "interpreted",
            Self::Marker => "marker",
        }
    }

    /// `None` for one that a later release may have added.
    pub fn called(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// A function, and as much of the place in it as is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Its name.
    pub function: Text,
    /// The path of its source.
    pub file: Option<Text>,
    /// In that file.
    pub line: Option<u32>,
    /// The path of the program or library.
    pub library: Option<Text>,
    /// That of the library, in hexadecimal. Parquet does not keep it.
    pub build_id: Option<Text>,
    /// What it is.
    pub kind: Option<Kind>,
    /// For a frame that was read from a runtime. Parquet does not keep it.
    pub language: Option<Language>,
}

impl Frame {
    /// Stands for a stack that is empty, or was missed.
    pub const NO_STACK: &str = "[no stack]";

    /// Of which only the name is known.
    pub fn of(function: Text) -> Self {
        Self { function, file: None, line: None, library: None, build_id: None, kind: None, language: None }
    }
}

/// A stretch of the time of day, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    /// Since 1970 began in UTC.
    pub start: i64,
    /// 0 if it is not known.
    pub duration: i64,
}

impl Span {
    /// The first moment after it.
    pub fn end(self) -> i64 {
        self.start.saturating_add(self.duration)
    }
}

/// When and where some samples were taken.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The interval that they were summed over.
    pub span: Option<Span>,
    /// Keys with values, which are never empty. They are in the order of the keys' texts.
    pub(super) labels: Box<[(Text, Text)]>,
}

/// What weights count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// Time.
    Nanoseconds,
    /// Memory.
    Bytes,
    /// Events.
    Count,
}

impl Unit {
    /// As files store it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nanoseconds => "nanoseconds",
            Self::Bytes => "bytes",
            Self::Count => "count",
        }
    }

    /// `None` for any other.
    pub fn called(name: &str) -> Option<Self> {
        [Self::Nanoseconds, Self::Bytes, Self::Count].into_iter().find(|unit| unit.name() == name)
    }
}

/// What was sampled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// Such as `cpu-clock`. It is safe to print.
    pub name: String,
    /// `None` if that is not known.
    pub unit: Option<Unit>,
}

impl Event {
    /// The name where a table does not say what was sampled.
    pub const UNNAMED: &str = "weight";
    /// The usual name of CPU time.
    pub const CPU_TIME: &str = "cpu-clock";
    /// The events of waiting, each with the state of its threads and the marker that ends its stacks.
    pub const WAITS: [(&str, &str, &str); 2] =
        [("offcpu-time", "blocked", "[blocked]"), ("preempted-time", "preempted", "[preempted]")];

    /// One whose unit is known if its name is one of ours.
    pub fn called(name: &str) -> Self {
        let unit = match name.split(':').next().unwrap_or_default() {
            Self::CPU_TIME | "task-clock" | "offcpu-time" | "preempted-time" => Some(Unit::Nanoseconds),
            "allocated-bytes" | "peak-bytes" | "leaked-bytes" => Some(Unit::Bytes),
            _ => None,
        };
        Self { name: name.to_owned(), unit }
    }

    /// What its stacks end with, if it measures waiting.
    pub fn marker(&self) -> Option<&'static str> {
        Self::WAITS.iter().find(|(name, ..)| *name == self.name).map(|(.., marker)| *marker)
    }

    /// The type and the unit that pprof's and OpenTelemetry's readers know it by.
    pub(crate) fn value_type(&self) -> (&str, &'static str) {
        let name = match &*self.name {
            Self::CPU_TIME | "task-clock" => "cpu",
            "offcpu-time" => "off_cpu",
            "allocated-bytes" => "alloc_space",
            "allocations" => "alloc_objects",
            "peak-bytes" => "peak_space",
            "leaked-bytes" => "inuse_space",
            other => other,
        };
        (name, self.unit.unwrap_or(Unit::Count).name())
    }
}
