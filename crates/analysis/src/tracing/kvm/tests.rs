use super::*;
use crate::testing::tracepoints::{TracepointSpec, by_thread};
use crate::testing::{APP, Recording, SampleSpec};
use oxperf_format::bytes::Put;

const EXIT: TracepointSpec = TracepointSpec {
    name: "kvm:kvm_exit",
    fields: &[("unsigned int exit_reason", 4), ("unsigned int isa", 4)],
    print: r#""reason %s rip 0x0", REC->isa == 1 ? __print_symbolic(REC->exit_reason, { 12, "HLT" }, { 30, "IO" })
        : __print_symbolic(REC->exit_reason, { 12, "read_cr12" })"#,
};
const ENTRY: TracepointSpec = TracepointSpec::new("kvm:kvm_entry", &[("unsigned int vcpu_id", 4)]);

const HALT: u32 = 12;
const IO: u32 = 30;
const INTEL: u32 = 1;
const AMD: u32 = 2;

fn recording() -> Recording {
    Recording::of_tracepoints(&[EXIT, ENTRY])
}

impl Recording {
    fn leave_guest(&mut self, vcpu: u32, time: u64, reason: u32) -> &mut Self {
        self.fire(&EXIT, by_thread(APP + vcpu, time), Vec::new().put_u32(reason).put_u32(INTEL))
    }

    fn enter_guest(&mut self, vcpu: u32, time: u64) -> &mut Self {
        self.fire(&ENTRY, by_thread(APP + vcpu, time), &vcpu.to_ne_bytes())
    }
}

fn selected(recording: &Recording, pids: &[Pid], vcpu: Option<u64>) -> Vec<String> {
    let analysis = recording.analysis(1);
    let mut exits = Exits::new(&analysis).unwrap();
    exits.select(pids.to_vec(), vcpu).unwrap();
    exits.add_recording(&analysis).unwrap();
    exits.by_reason.iter().map(|(reason, times)| format!("{reason}: {} in {}", times.count, times.total.0)).collect()
}

fn rows(recording: &Recording) -> Vec<String> {
    selected(recording, &[], None)
}

fn two_vcpus() -> Recording {
    let mut recording = recording();
    recording.leave_guest(0, 10, HALT).leave_guest(1, 20, IO).enter_guest(0, 110).enter_guest(1, 123);
    recording.leave_guest(0, 200, IO).enter_guest(0, 204);
    recording
}

#[test]
fn an_exit_ends_at_the_next_entry_of_its_own_virtual_cpu() {
    assert_eq!(rows(&two_vcpus()), ["HLT: 1 in 100", "IO: 2 in 107"]);
}

#[test]
fn an_entry_without_an_exit_counts_for_nothing() {
    let mut recording = recording();
    recording.enter_guest(0, 5).leave_guest(0, 10, IO).enter_guest(0, 13).lose(20, 1).enter_guest(0, 90);
    assert_eq!(rows(&recording), ["IO: 1 in 3"]);
}

#[test]
fn an_exit_without_an_entry_counts_for_nothing() {
    let mut recording = recording();
    recording.leave_guest(0, 10, HALT).lose(20, 1).leave_guest(0, 50, IO).enter_guest(0, 53).leave_guest(0, 60, HALT);
    assert_eq!(rows(&recording), ["IO: 1 in 3"]);
}

#[test]
fn one_virtual_cpu_or_one_machine_can_be_chosen() {
    assert_eq!(selected(&two_vcpus(), &[], Some(1)), ["IO: 1 in 103"]);

    let other = |time| SampleSpec { pid: 200, ..by_thread(201, time) };
    let mut recording = two_vcpus();
    recording.fire(&EXIT, other(300), Vec::new().put_u32(HALT).put_u32(INTEL)).fire(&ENTRY, other(307), &[0; 4]);
    assert_eq!(selected(&recording, &[Pid(200)], None), ["HLT: 1 in 7"]);
}

#[test]
fn no_virtual_cpu_can_be_chosen_where_entries_do_not_name_it() {
    let analysis = Recording::of_tracepoints(&[EXIT, TracepointSpec { fields: &[], ..ENTRY }]).analysis(1);
    let mut exits = Exits::new(&analysis).unwrap();
    assert!(exits.select(Vec::new(), None).is_ok());
    assert!(exits.select(Vec::new(), Some(0)).is_err());
}

/// The rows for one exit of a nanosecond with each pair of fields.
fn reasons(exit: TracepointSpec, fields: &[[u32; 2]]) -> Vec<String> {
    let mut recording = Recording::of_tracepoints(&[exit, ENTRY]);
    for (time, [first, second]) in (10..).step_by(10).zip(fields) {
        recording.fire(&exit, by_thread(APP, time), Vec::new().put_u32(*first).put_u32(*second));
        recording.enter_guest(0, time + 1);
    }
    rows(&recording)
}

#[test]
fn on_x86_a_reasons_name_depends_on_the_vendor() {
    assert_eq!(reasons(EXIT, &[[12, INTEL], [12, AMD]]), ["HLT: 1 in 1", "read_cr12: 1 in 1"]);
}

#[test]
fn on_arm64_a_trap_goes_by_its_class_and_other_exits_by_their_kind() {
    let exit = TracepointSpec {
        fields: &[("int ret", 4), ("unsigned int esr_ec", 4)],
        print: r#""%s: HSR_EC: 0x%04x (%s), PC: 0x0", __print_symbolic(REC->ret, { 0, "IRQ" }, { 2, "TRAP" }),
            REC->esr_ec, __print_symbolic(REC->esr_ec, { 1, "WFx" }, { 22, "HVC64" })"#,
        ..EXIT
    };
    assert_eq!(reasons(exit, &[[2, 1], [2, 22], [0, 1], [0, 22]]), ["HVC64: 1 in 1", "IRQ: 2 in 2", "WFx: 1 in 1"]);
}

#[test]
fn a_reason_that_the_format_does_not_name_goes_by_its_number() {
    let exit = TracepointSpec { print: r#""left""#, ..EXIT };
    assert_eq!(reasons(exit, &[[IO, INTEL]]), ["0x1e: 1 in 1"]);
}
