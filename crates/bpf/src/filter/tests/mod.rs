//! The filter compiler from text to verdict, with no kernel: its programs run in an interpreter.

mod compile;
mod laws;
mod parse;
mod route;
mod satisfy;
mod terms;

use super::{Compiler, Filter, Subject};
use crate::builder::Builder;
use crate::instruction::Instruction;
use crate::kernel::Kernel;
use crate::simulation::{Moment, Structure, Words, btf};
use oxperf_base::{Error, Result};
use oxperf_format::attr::{Attr, SampleType, pmu_type};
use oxperf_format::tracepoint::Format;

/// The id of the one cgroup that there is, `/known`.
const KNOWN_CGROUP: u64 = 7;

fn cgroup_id(path: &str) -> Result<u64> {
    if path == "/known" { Ok(KNOWN_CGROUP) } else { Err(Error::new("there is no such cgroup").help("name another")) }
}

/// `cycles`, with every field in its samples.
fn cycles() -> Attr {
    Attr { sample_type: SampleType::all(), ..Attr::new(pmu_type::HARDWARE, 0) }
}

fn subject<'a>(attr: &'a Attr, format: Option<&'a Format>) -> Subject<'a> {
    Subject { attr, format, cgroup_id: &cgroup_id }
}

fn parse_for(text: &str, subject: Subject) -> Result<Filter> {
    Filter::parse(&[text.to_owned()], subject)
}

fn parse(text: &str) -> Result<Filter> {
    parse_for(text, subject(&cycles(), None))
}

/// With the fields `pid` and `comm`.
fn tracepoint(system: &str) -> Format {
    let text = "name: wakeup\nID: 1\nfield:int pid; offset:8; size:4; signed:1;\nfield:char comm[16]; offset:12; \
        size:16; signed:0;";
    Format::parse(system, text.as_bytes(), false).unwrap()
}

// Where things are in the simulated kernel's memory.
const CONTEXT: u64 = 0x1000;
const REGISTERS: u64 = 0x2000;
const SAMPLE: u64 = 0x3000;
const EVENT: u64 = 0x4000;
const TASK: u64 = 0x5000;
const A_MUTEX: u64 = 0x6000;

const SAMPLE_MEMBERS: [(&str, u32, &str); 13] = [
    ("period", 0, ""),
    ("ip", 8, ""),
    ("tid_entry", 16, "tid_entry"),
    ("time", 24, ""),
    ("addr", 32, ""),
    ("weight", 40, ""),
    ("data_src", 48, ""),
    ("txn", 56, ""),
    ("phys_addr", 64, ""),
    ("code_page_size", 72, ""),
    ("data_page_size", 80, ""),
    // Linux 6.1 has added the first, and 6.3 the second.
    ("sample_flags", 88, ""),
    ("dyn_size", 96, ""),
];

const OTHER_TYPES: [Structure; 6] = [
    ("tid_entry", &[("pid", 0, "u32"), ("tid", 4, "u32")]),
    ("pt_regs", &[("ip", 128, "")]),
    ("perf_event", &[("parent", 8, ""), ("id", 16, "")]),
    ("task_struct", &[("sighand", 8, ""), ("rcu_read_lock_nesting", 16, "u32"), ("trc_reader_nesting", 20, "u32")]),
    ("sighand_struct", &[("siglock", 0, "")]),
    ("mutex", &[("owner", 0, "")]),
];

/// A kernel with the mutex `a_mutex`, and with the first so many of [`SAMPLE_MEMBERS`].
fn kernel_with(sample_members: usize, more_types: &[Structure], functions: &str) -> Kernel {
    let types = [&[("perf_sample_data", &SAMPLE_MEMBERS[..sample_members])], &OTHER_TYPES[..], more_types].concat();
    Kernel::described(btf(&types, functions), &format!("{A_MUTEX:x} d a_mutex"), Words(&[]))
}

fn kernel() -> Kernel {
    kernel_with(SAMPLE_MEMBERS.len(), &[], "")
}

/// A sample whose members are 0, but for `members` and the flags that say that all are filled in.
fn sample(members: &[(&str, u64)]) -> Moment {
    let mut moment = Moment { task: TASK, ..Moment::default() };
    for (index, pointer) in (0..).zip([REGISTERS, SAMPLE, EVENT]) {
        moment.write(CONTEXT + 8 * index, 8, pointer);
    }
    for (name, value) in [("sample_flags", u64::MAX)].iter().chain(members) {
        let (_, offset, _) = SAMPLE_MEMBERS.iter().find(|(member, ..)| member == name).unwrap();
        moment.write(SAMPLE + u64::from(*offset), 8, *value);
    }
    moment
}

/// A program that gives 1 for a sample that passes.
fn compile(filter: &Filter, subject: Subject, kernel: Kernel) -> Result<Vec<Instruction>> {
    let mut compiler = Compiler::new(kernel);
    let resolved = compiler.resolve(filter, subject)?;
    let mut code = Builder::new();
    code.block(|code, drop| {
        code.block(|code, keep| compiler.write_tests(code, &resolved, keep, drop));
        code.exit(1);
    });
    code.finish()
}

fn keeps_in(kernel: Kernel, subject: Subject, text: &str, mut moment: Moment) -> bool {
    moment.run(&compile(&parse_for(text, subject).unwrap(), subject, kernel).unwrap(), CONTEXT) == 1
}

fn keeps(text: &str, moment: Moment) -> bool {
    keeps_in(kernel(), subject(&cycles(), None), text, moment)
}
