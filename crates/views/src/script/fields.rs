//! Which fields `script` prints for each event.

use oxperf_base::{Error, Result};
use oxperf_format::attr::{Attr, SampleType, pmu_type, software};
use oxperf_format::metadata::Event;

bitflags::bitflags! {
    /// What is printed of a sample. `-F` knows each by its name in lower case.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct FieldSet: u64 {
        const COMM = 1 << 0;
        const PID = 1 << 1;
        const TID = 1 << 2;
        const CPU = 1 << 3;
        const MISC = 1 << 4;
        const TIME = 1 << 5;
        const PERIOD = 1 << 6;
        const EVENT = 1 << 7;
        const TRACE = 1 << 8;
        const ADDR = 1 << 9;
        const DATA_SRC = 1 << 10;
        const WEIGHT = 1 << 11;
        const INS_LAT = 1 << 12;
        const RETIRE_LAT = 1 << 13;
        const CGROUP = 1 << 14;
        const IP = 1 << 15;
        const SYM = 1 << 16;
        const SYMOFF = 1 << 17;
        const DSO = 1 << 18;
        const DSOFF = 1 << 19;
        const SRCLINE = 1 << 20;
        const IREGS = 1 << 21;
        const UREGS = 1 << 22;
        const BRSTACK = 1 << 23;
        const BRSTACKSYM = 1 << 24;
        const PHYS_ADDR = 1 << 25;
        const DATA_PAGE_SIZE = 1 << 26;
        const CODE_PAGE_SIZE = 1 << 27;
        const TOD = 1 << 28;
        const FLAGS = 1 << 29;
        const BRSTACKOFF = 1 << 30;
        const INSN = 1 << 31;
        const INSNLEN = 1 << 32;
        const DISASM = 1 << 33;
        const SRCCODE = 1 << 34;
        const BPF_OUTPUT = 1 << 35;
        /// As in perf, this and the rest print nothing for a sample that is not from a processor trace or a guest.
        const IPC = 1 << 36;
        const CALLINDENT = 1 << 37;
        const SYNTH = 1 << 38;
        const MACHINE_PID = 1 << 39;
        const VCPU = 1 << 40;
    }
}

impl FieldSet {
    /// Those for which a file has to be read.
    pub(super) const NAMES: Self = Self::SYM.union(Self::SRCLINE);
    const CODE: Self = Self::IP.union(Self::SYM).union(Self::SYMOFF).union(Self::DSO);
    /// Those that are printed of each frame.
    pub const OF_FRAMES: Self = Self::SYM.union(Self::SYMOFF).union(Self::DSO).union(Self::DSOFF).union(Self::SRCLINE);
    const ACCESS: Self =
        Self::ADDR.union(Self::DATA_SRC).union(Self::WEIGHT).union(Self::INS_LAT).union(Self::RETIRE_LAT);
    const PAGES: Self = Self::PHYS_ADDR.union(Self::DATA_PAGE_SIZE).union(Self::CODE_PAGE_SIZE);
    /// The rarer ones that come before the stack.
    pub const BEFORE_STACK: Self = Self::ACCESS.union(Self::CGROUP);
    /// Those that come after it.
    pub const AFTER_STACK: Self =
        Self::IREGS.union(Self::UREGS).union(Self::BRANCHES).union(Self::BPF_OUTPUT).union(Self::PAGES);
    pub const BRANCHES: Self = Self::BRSTACK.union(Self::BRSTACKSYM).union(Self::BRSTACKOFF);
    /// Those that need the sampled instruction's bytes.
    pub const INSTRUCTION: Self = Self::INSN.union(Self::INSNLEN).union(Self::DISASM);

    /// For one field: the parts of a sample of which it needs one, and the option that records them.
    fn needs(self) -> Option<(SampleType, Option<&'static str>)> {
        Some(match self {
            Self::PID | Self::TID => (SampleType::TID, None),
            Self::TIME | Self::TOD => (SampleType::TIME, None),
            Self::IP => (SampleType::IP, None),
            Self::IREGS => (SampleType::REGS_INTR, Some("-I")),
            Self::CPU => (SampleType::CPU, Some("--sample-cpu")),
            Self::ADDR => (SampleType::ADDR, Some("-d")),
            Self::DATA_SRC => (SampleType::DATA_SRC, Some("-d")),
            Self::WEIGHT => (SampleType::WEIGHT | SampleType::WEIGHT_STRUCT, Some("-W")),
            Self::INS_LAT | Self::RETIRE_LAT => (SampleType::WEIGHT_STRUCT, Some("-W")),
            Self::CGROUP => (SampleType::CGROUP, Some("--all-cgroups")),
            Self::UREGS => (SampleType::REGS_USER, Some("--user-regs")),
            Self::BRSTACK | Self::BRSTACKSYM | Self::BRSTACKOFF => (SampleType::BRANCH_STACK, Some("-b")),
            Self::PHYS_ADDR => (SampleType::PHYS_ADDR, Some("--phys-data")),
            Self::DATA_PAGE_SIZE => (SampleType::DATA_PAGE_SIZE, Some("--data-page-size")),
            Self::CODE_PAGE_SIZE => (SampleType::CODE_PAGE_SIZE, Some("--code-page-size")),
            _ => return None,
        })
    }

    fn named() -> impl Iterator<Item = (String, Self)> {
        Self::all().iter_names().map(|(name, field)| (name.to_lowercase().replace("bpf_", "bpf-"), field))
    }
}

/// perf's other fields.
const UNSUPPORTED: &[&str] = &["brstackinsn", "brstackinsnlen", "brstackdisasm", "brcntr", "metric"];

/// The type of the events that perf makes of a processor trace, which no event has here.
const OF_PROCESSOR_TRACES: u32 = 1 << 31;

/// One `-F`.
#[derive(Clone, Debug)]
struct Change {
    /// The types of event that it is for, or none for all.
    pmu_types: &'static [u32],
    replaces: bool,
    added: FieldSet,
    removed: FieldSet,
}

/// What the user has changed about the default fields.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    changes: Vec<Change>,
}

impl Fields {
    /// Takes in a list such as `comm,tid`, `+cpu,-period` or `trace:time,event`.
    pub fn change(&mut self, text: &str) -> Result<()> {
        let (pmu_types, list): (&[u32], _) = match text.split_once(':') {
            None => (&[], text),
            Some(("hw", list)) => (&[pmu_type::HARDWARE, pmu_type::HW_CACHE], list),
            Some(("sw", list)) => (&[pmu_type::SOFTWARE], list),
            Some(("trace", list)) => (&[pmu_type::TRACEPOINT], list),
            Some(("raw", list)) => (&[pmu_type::RAW], list),
            Some(("synth", list)) => (&[OF_PROCESSOR_TRACES], list),
            Some(("break", list)) => (&[pmu_type::BREAKPOINT], list),
            Some((kind, _)) => {
                return Err(Error::at("unknown type of event", text, 0..kind.len())
                    .help("the types are hw, sw, trace, raw and break"));
            }
        };
        let replaces = !list.starts_with(['+', '-']);
        let mut change = Change { pmu_types, replaces, added: FieldSet::empty(), removed: FieldSet::empty() };
        for word in list.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            let name = word.trim_start_matches(['+', '-']);
            let error = |cause| Error::at(cause, text, crate::text::span_of(word, text));
            if replaces != (name == word) {
                return Err(error("a list of fields either changes the default ones or replaces them")
                    .help("put `+` or `-` before every field, or before none"));
            }
            let Some((_, field)) = FieldSet::named().find(|(known, _)| known == name) else {
                let cause =
                    if UNSUPPORTED.contains(&name) { "oxperf does not support this field" } else { "unknown field" };
                let names: Vec<String> = FieldSet::named().map(|(name, _)| name).collect();
                let cure = format!("the fields are {}", names.join(", "));
                return Err(error(cause).suggest(name, names.iter().map(String::as_str), &cure));
            };
            if word.starts_with('-') {
                change.removed |= field;
            } else {
                change.added |= field;
            }
        }
        self.changes.push(change);
        Ok(())
    }

    /// Whether the user has asked for a field by name.
    pub(super) fn mention(&self, field: FieldSet) -> bool {
        self.changes.iter().any(|change| change.added.contains(field))
    }

    /// The fields for an event. Those that its samples lack are left out.
    pub(super) fn of(&self, attr: &Attr, shows_stack: bool) -> FieldSet {
        let mut fields = FieldSet::COMM | FieldSet::TID | FieldSet::CPU | FieldSet::TIME | FieldSet::EVENT;
        fields |= match attr.pmu_type {
            pmu_type::TRACEPOINT if shows_stack => FieldSet::TRACE | FieldSet::CODE,
            pmu_type::TRACEPOINT => FieldSet::TRACE,
            pmu_type::RAW => FieldSet::PERIOD | FieldSet::CODE | FieldSet::ACCESS | FieldSet::PAGES,
            _ if attr.is_software(software::BPF_OUTPUT) => FieldSet::PERIOD | FieldSet::CODE | FieldSet::BPF_OUTPUT,
            _ => FieldSet::PERIOD | FieldSet::CODE,
        };
        for change in &self.changes {
            if change.pmu_types.is_empty() || change.pmu_types.contains(&attr.pmu_type) {
                fields = if change.replaces { change.added } else { (fields - change.removed) | change.added };
            }
        }
        if fields.contains(FieldSet::DSOFF) {
            fields |= FieldSet::DSO;
        }
        fields.iter().filter(|field| field.needs().is_none_or(|(parts, _)| attr.samples(parts))).collect()
    }

    /// Refuses a field that was asked for by name, and that no event's samples have.
    pub(super) fn check(&self, events: &[Event]) -> Result<()> {
        for (name, field) in FieldSet::named().filter(|(_, field)| self.mention(*field)) {
            if let Some((parts, option)) = field.needs()
                && !events.iter().any(|event| event.attr.samples(parts))
            {
                let cure = match option {
                    Some(option) => format!("record with `{option}`, or leave it out of `-F`"),
                    None => "leave it out of `-F`".to_owned(),
                };
                let event = events.first().map_or("", |event| &event.name);
                // Tools such as perf2bolt go by this sentence.
                let cause = format!(
                    "Samples for '{event}' event do not have {} attribute set. Cannot print '{name}' field.",
                    name.to_uppercase()
                );
                // Others ask for branches whatever they have recorded, and perf lets them.
                if !FieldSet::BRANCHES.contains(field) {
                    return Err(Error::new(cause).help(cure));
                }
                log::warn!("the samples have no branches for the field `{name}`\nhelp: {cure}");
            }
        }
        Ok(())
    }
}
