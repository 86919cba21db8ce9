//! The programs that different kernels and events get.

use super::{
    A_MUTEX, REGISTERS, SAMPLE_MEMBERS, TASK, compile, cycles, keeps, keeps_in, kernel, kernel_with, parse, parse_for,
    sample, subject, tracepoint,
};
use crate::filter::Compiler;
use crate::kernel::Kernel;
use crate::simulation::{Moment, Structure};
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};

/// It runs a filter before it has filled in most of the sample.
fn linux_5_10() -> Kernel {
    kernel_with(SAMPLE_MEMBERS.len() - 2, &[], "")
}

#[test]
fn a_constant_keeps_its_high_bits_and_gains_no_sign() {
    for constant in [0x7fff_ffff, 0x8000_0000, 0xffff_ffff, 0x1_0000_0000, u64::MAX - 1] {
        let text = format!("period >= {constant}");
        let verdicts = [constant - 1, constant, constant + 1].map(|period| keeps(&text, sample(&[("period", period)])));
        assert_eq!(verdicts, [false, true, true], "{text}");
    }
}

#[test]
fn what_the_pmu_has_not_filled_in_is_zero() {
    let with_flags = |flags: SampleType| sample(&[("addr", 9), ("sample_flags", flags.bits())]);
    assert!(keeps("addr == 9", with_flags(SampleType::ADDR)));
    assert!(keeps("addr == 0", with_flags(!SampleType::ADDR)));
    // A kernel without those flags clears the members itself.
    assert!(keeps_in(linux_5_10(), subject(&cycles(), None), "addr == 9", with_flags(SampleType::empty())));
}

#[test]
fn before_the_sample_is_prepared_terms_come_from_the_task() {
    let mut moment = Moment { pid: 3, tid: 4, time: 5, ..sample(&[("ip", 1), ("tid_entry", 1), ("time", 1)]) };
    moment.write(REGISTERS + 128, 8, 0x400);
    let monotonic = Attr { flags: AttrFlags::USE_CLOCKID, clockid: 1, ..cycles() };
    assert!(keeps_in(linux_5_10(), subject(&monotonic, None), "ip == 0x400, pid == 3, tid == 4, time == 5", moment));

    for (text, help) in [("time > 5", "add `-k monotonic`"), ("uid == 0, code_pgsz > 1", "it takes Linux 6.3")] {
        let message = compile(&parse(text).unwrap(), subject(&cycles(), None), linux_5_10()).unwrap_err().to_string();
        assert!(message.contains(help) && message.contains(text), "{message}");
    }
}

#[test]
fn a_tracepoint_has_no_sample_to_read() {
    let moment = Moment { pid: 3, tid: 4, time: 5, ..sample(&[("tid_entry", 1), ("time", 1)]) };
    let format = tracepoint("sched");
    assert!(keeps_in(kernel(), subject(&cycles(), Some(&format)), "pid == 3, tid == 4, time == 5", moment));
}

#[test]
fn a_mutex_is_held_by_the_task_that_its_owner_field_names() {
    const HAS_WAITERS: u64 = 1;
    const BEING_HANDED_OVER: u64 = 4;
    let verdicts = [TASK, TASK | HAS_WAITERS, TASK | BEING_HANDED_OVER, TASK + 0x100, 0].map(|owner| {
        let mut moment = sample(&[("period", 1)]);
        moment.write(A_MUTEX, 8, owner);
        keeps("period == 1, lock_held(a_mutex)", moment)
    });
    assert_eq!(verdicts, [true, true, false, false, false]);
}

#[test]
fn the_read_sections_that_the_kernel_opens_to_call_the_filter_do_not_count() {
    const FAULTABLE: Structure = ("tracepoint_ext", &[("faultable", 0, "")]);
    const FAULTABLE_CALLS: &str = "trace_call_bpf_faultable";
    const PAGE_FAULTS: u64 = 2;
    let page_faults = Attr::new(pmu_type::SOFTWARE, PAGE_FAULTS);
    let clock = Attr::new(pmu_type::SOFTWARE, software::CPU_CLOCK);
    let traced = Attr::new(pmu_type::TRACEPOINT, 1);
    for (attr, system, types, functions, expected) in [
        (cycles(), None, &[][..], "", [1, 0]),
        (clock, None, &[], "", [1, 0]),
        (page_faults, None, &[], "", [2, 0]),
        (traced, Some("sched"), &[FAULTABLE], FAULTABLE_CALLS, [1, 0]),
        (traced, Some("syscalls"), &[], "", [1, 0]),
        (traced, Some("syscalls"), &[FAULTABLE], "", [1, 1]),
        (traced, Some("syscalls"), &[FAULTABLE], FAULTABLE_CALLS, [1, 2]),
        (traced, Some("raw_syscalls"), &[FAULTABLE], FAULTABLE_CALLS, [1, 1]),
    ] {
        let format = system.map(tracepoint);
        let deepest_unheld = [("lock_held(rcu:R)", 16), ("lock_held(rcu_trace)", 20)].map(|(text, counter)| {
            let is_unheld = |depth: &u64| {
                let mut moment = sample(&[]);
                moment.write(TASK + counter, 4, *depth);
                let kernel = kernel_with(SAMPLE_MEMBERS.len(), types, functions);
                !keeps_in(kernel, subject(&attr, format.as_ref()), text, moment)
            };
            (0..5).rfind(is_unheld).unwrap()
        });
        assert_eq!(deepest_unheld, expected, "{system:?} with {functions}");
    }
}

#[test]
fn a_clock_cannot_see_a_lock_that_is_held_with_interrupts_off() {
    let clock = Attr::new(pmu_type::SOFTWARE, software::CPU_CLOCK);
    for (attr, text, is_blind) in [
        (clock, "lock_held(siglock)", true),
        (clock, "uid == 0, lock_held(siglock)", true),
        (cycles(), "lock_held(siglock)", false),
        (clock, "!lock_held(siglock)", false),
        (clock, "lock_held(siglock) || uid == 0", false),
        (clock, "lock_held(a_mutex)", false),
    ] {
        let mut compiler = Compiler::new(kernel_with(SAMPLE_MEMBERS.len(), &[], "_raw_spin_lock"));
        let filter = parse_for(text, subject(&attr, None)).unwrap();
        let resolved = compiler.resolve(&filter, subject(&attr, None)).unwrap();
        assert_eq!(compiler.is_blind(&resolved), is_blind, "{text}");
    }
}
