//! Which fields `script` prints for each event.

use oxperf_base::{Error, Result};
use oxperf_format::attr::{Attr, SampleType, pmu_type};
use oxperf_format::metadata::Event;

macro_rules! fields {
    ($($constant:ident $name:literal $needs:expr;)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Position { $($constant),* }
        $(pub const $constant: u32 = 1 << Position::$constant as u32;)*
        /// Each field's bit and name, and the parts of a sample of which it needs one.
        const FIELDS: &[(u32, &str, SampleType)] = &[$(($constant, $name, $needs)),*];
    };
}

fields! {
    COMM "comm" SampleType::empty(); PID "pid" SampleType::TID; TID "tid" SampleType::TID; CPU "cpu" SampleType::CPU; MISC "misc" SampleType::empty(); TIME "time" SampleType::TIME;
    PERIOD "period" SampleType::empty(); EVENT "event" SampleType::empty(); TRACE "trace" SampleType::empty(); ADDR "addr" SampleType::ADDR; DATA_SRC "data_src" SampleType::DATA_SRC;
    WEIGHT "weight" SampleType::WEIGHT.union(SampleType::WEIGHT_STRUCT); INS_LAT "ins_lat" SampleType::WEIGHT_STRUCT; RETIRE_LAT "retire_lat" SampleType::WEIGHT_STRUCT;
    CGROUP "cgroup" SampleType::CGROUP; IP "ip" SampleType::IP; SYM "sym" SampleType::empty(); SYMOFF "symoff" SampleType::empty(); DSO "dso" SampleType::empty(); DSOFF "dsoff" SampleType::empty(); SRCLINE "srcline" SampleType::empty();
    IREGS "iregs" SampleType::REGS_INTR; UREGS "uregs" SampleType::REGS_USER; BRSTACK "brstack" SampleType::BRANCH_STACK;
    BRSTACKSYM "brstacksym" SampleType::BRANCH_STACK; PHYS_ADDR "phys_addr" SampleType::PHYS_ADDR;
    DATA_PAGE_SIZE "data_page_size" SampleType::DATA_PAGE_SIZE; CODE_PAGE_SIZE "code_page_size" SampleType::CODE_PAGE_SIZE;
}

/// perf's other fields.
#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "flags", "bpf-output", "brstackinsn", "brstackinsnlen", "brstackdisasm", "brstackoff", "callindent", "insn", "disasm", "insnlen", "synth",
    "metric", "srccode", "ipc", "tod", "machine_pid", "vcpu", "brcntr",
];

const CODE: u32 = IP | SYM | SYMOFF | DSO;

/// One `-F`.
#[derive(Clone, Debug)]
struct Change {
    /// The types of event that it is for, or none for all.
    pmu_types: &'static [u32],
    replaces: bool,
    added: u32,
    removed: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Fields(Vec<Change>);

impl Fields {
    /// Takes in a list such as `comm,tid`, `+cpu,-period` or `trace:time,event`.
    pub fn change(&mut self, text: &str) -> Result<()> {
        let (pmu_types, list): (&[u32], _) = match text.split_once(':') {
            None => (&[], text),
            Some(("hw", list)) => (&[pmu_type::HARDWARE, pmu_type::HW_CACHE], list),
            Some(("sw", list)) => (&[pmu_type::SOFTWARE], list),
            Some(("trace", list)) => (&[pmu_type::TRACEPOINT], list),
            Some(("raw", list)) => (&[pmu_type::RAW], list),
            Some(("break", list)) => (&[pmu_type::BREAKPOINT], list),
            Some((kind, _)) => {
                return Err(Error::at("unknown type of event", text, 0..kind.len())
                    .help("the types are hw, sw, trace, raw and break"));
            }
        };
        let mut change = Change { pmu_types, replaces: !list.starts_with(['+', '-']), added: 0, removed: 0 };
        for word in list.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            let (name, start) = (word.trim_start_matches(['+', '-']), word.as_ptr() as usize - text.as_ptr() as usize);
            let error = |cause| Error::at(cause, text, start..start + word.len());
            if change.replaces != (name == word) {
                return Err(error("a list of fields either changes the default ones or replaces them")
                    .help("put `+` or `-` before every field, or before none"));
            }
            let names = FIELDS.iter().map(|(_, name, _)| *name);
            let Some((bit, ..)) = FIELDS.iter().find(|(_, own, _)| *own == name) else {
                let cause =
                    if UNSUPPORTED.contains(&name) { "oxperf does not support this field" } else { "unknown field" };
                return Err(error(cause).suggest(
                    name,
                    names.clone(),
                    &format!("the fields are {}", names.collect::<Vec<_>>().join(", ")),
                ));
            };
            *(if word.starts_with('-') { &mut change.removed } else { &mut change.added }) |= bit;
        }
        self.0.push(change);
        Ok(())
    }

    pub fn mention(&self, fields: u32) -> bool {
        self.0.iter().any(|change| change.added & fields != 0)
    }

    /// The fields for an event. Those that its samples lack are left out.
    pub fn of(&self, attr: &Attr, shows_stack: bool) -> u32 {
        let usual = COMM
            | TID
            | CPU
            | TIME
            | EVENT
            | match attr.pmu_type {
                pmu_type::TRACEPOINT => TRACE | if shows_stack { CODE } else { 0 },
                pmu_type::RAW => {
                    PERIOD
                        | CODE
                        | ADDR
                        | DATA_SRC
                        | WEIGHT
                        | INS_LAT
                        | RETIRE_LAT
                        | PHYS_ADDR
                        | DATA_PAGE_SIZE
                        | CODE_PAGE_SIZE
                }
                _ => PERIOD | CODE,
            };
        let changes =
            self.0.iter().filter(|change| change.pmu_types.is_empty() || change.pmu_types.contains(&attr.pmu_type));
        let chosen = changes
            .fold(usual, |fields, change| if change.replaces { 0 } else { fields } & !change.removed | change.added);
        let lacking: u32 =
            FIELDS.iter().filter(|(_, _, needs)| !needs.is_empty() && !attr.samples(*needs)).map(|(bit, ..)| bit).sum();
        (chosen | if chosen & DSOFF != 0 { DSO } else { 0 }) & !lacking
    }

    /// Refuses a field that was asked for by name, and that no event's samples have.
    pub fn check(&self, events: &[Event]) -> Result<()> {
        let is_lacking = |(bit, _, needs): &&(u32, &str, SampleType)| {
            self.mention(*bit) && !needs.is_empty() && !events.iter().any(|event| event.attr.samples(*needs))
        };
        let Some((bit, name, _)) = FIELDS.iter().find(is_lacking) else { return Ok(()) };
        let option = match *bit {
            CPU => "--sample-cpu",
            ADDR | DATA_SRC => "-d",
            WEIGHT | INS_LAT | RETIRE_LAT => "-W",
            BRSTACK | BRSTACKSYM => "-b",
            CGROUP => "--all-cgroups",
            UREGS => "--call-graph dwarf",
            PHYS_ADDR => "--phys-data",
            DATA_PAGE_SIZE => "--data-page-size",
            CODE_PAGE_SIZE => "--code-page-size",
            _ => {
                return Err(
                    Error::new(format!("the samples do not have the field `{name}`")).help("leave it out of `-F`")
                );
            }
        };
        Err(Error::new(format!("the samples do not have the field `{name}`"))
            .help(format!("record with `{option}`, or leave it out of `-F`")))
    }
}
