//! From the samples of waits and wakers to who made whom wait.

use super::reason::{is_own_delivery, reason_of_waking};
use super::*;
use crate::profile::Waiting;

use crate::selection::{Selection, Times};
use crate::testing::{APP, BLOCKED, PREEMPTED, Recording, SampleSpec, fold, sample, wait};
use oxperf_base::{Nanos, Pid, Tid};
use oxperf_format::attr::{Attr, SampleType};
use oxperf_format::metadata::Event;
use oxperf_format::sideband::{Lineage, Sideband};
use oxperf_format::waits::{Reason, WAKER_EVENT, WaitDetails, Waking};

const WAKER: usize = 4;
const MILLISECOND: u64 = 1_000_000;

fn with_raw(sample: SampleSpec, raw: impl AsRef<[u8]>) -> SampleSpec {
    let bytes = [&12u32.to_ne_bytes(), raw.as_ref()].concat();
    SampleSpec { tail: bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect(), ..sample }
}

fn waits_with(details: WaitDetails, tid: u32, stack: &str, start: u64, end: u64) -> SampleSpec {
    with_raw(SampleSpec { tid, ..wait(stack, start * MILLISECOND, end * MILLISECOND) }, details.to_raw())
}

/// Times are milliseconds.
fn waits(tid: u32, stack: &str, start: u64, end: u64) -> SampleSpec {
    waits_with(WaitDetails { reason: Reason::Lock, ..WaitDetails::default() }, tid, stack, start, end)
}

fn wants_cpu(tid: u32, start: u64, end: u64) -> SampleSpec {
    SampleSpec { event: PREEMPTED, ..waits(tid, "work", start, end) }
}

fn runs(tid: u32, stack: &str, start: u64, end: u64) -> SampleSpec {
    SampleSpec { tid, time: end * MILLISECOND, ..sample(stack, (end - start) * MILLISECOND) }
}

fn wakes(tid: u32, stack: &str, time: u64, waking: Waking) -> SampleSpec {
    with_raw(SampleSpec { event: WAKER, tid, time: time * MILLISECOND, ..sample(stack, 1) }, waking.to_raw())
}

fn timelines(samples: impl IntoIterator<Item = SampleSpec>) -> Timelines {
    read(Recording::of_wall_clock(samples))
}

fn read(mut recording: Recording) -> Timelines {
    for event in [BLOCKED, PREEMPTED] {
        recording.metadata.events_mut()[event].attr.sample_type |= SampleType::RAW;
    }
    let attr = Attr { sample_period: 1, ..recording.metadata.events()[BLOCKED].attr };
    recording.metadata.add_event(Event { name: WAKER_EVENT.to_owned(), attr, ids: vec![WAKER as u64 + 1] });
    Timelines::read(&recording.analysis(1)).unwrap()
}

fn describe(timelines: &Timelines, wait: &Wait) -> String {
    let party = |sum| {
        format!(
            "{} {}",
            timelines.profile.context(timelines.sum(sum)).tid,
            fold(&timelines.profile, timelines.stack(sum))
        )
    };
    let waker = wait.waker.map_or(String::new(), |waker| format!(" by {}", party(waker.sum)));
    format!("{} {} {}{waker}", party(wait.sum), wait.length.0 / MILLISECOND, wait.reason.name())
}

fn listed(timelines: &Timelines, selection: &Selection) -> Vec<String> {
    timelines.waits(selection).iter().map(|wait| describe(timelines, wait)).collect()
}

fn chain() -> Timelines {
    timelines([
        runs(3, "main;parse", 0, 150),
        runs(3, "main;leaf", 150, 200),
        wakes(3, "main;work", 200, Waking::ByThread(Tid(2))),
        waits(2, "main;parse", 10, 200),
        runs(2, "main", 200, 220),
        wakes(2, "main;leaf", 220, Waking::ByThread(Tid(1))),
        waits(1, "main;work", 50, 220),
    ])
}

#[test]
fn a_chain_is_followed_through_the_wakers_own_wait_within_the_time_of_the_first() {
    let timelines = chain();
    let all = ["2 main;parse 190 lock by 3 main;work", "1 main;work 170 lock by 2 main;leaf"];
    assert_eq!(listed(&timelines, &Selection::default()), all);
    let meanwhile = timelines.meanwhile(&timelines.waits(&Selection::default())[1]).unwrap();
    assert_eq!([None, Some(Waiting::Blocked)].map(|state| meanwhile.total(state)), [20, 150].map(Nanos::from_millis));
    let waited = meanwhile.waited.unwrap();
    assert_eq!(describe(&timelines, &waited), "2 main;parse 150 lock by 3 main;work");
    let last = timelines.meanwhile(&waited).unwrap();
    let name = |pastime: &Pastime| timelines.profile.functions[pastime.function.unwrap().index()].label().into_owned();
    let pastimes = Vec::from_iter(last.pastimes.iter().map(|pastime| (name(pastime), pastime.length.0 / MILLISECOND)));
    assert_eq!((pastimes, last.waited), (vec![("parse".to_owned(), 100), ("leaf".to_owned(), 50)], None));
}

#[test]
fn a_long_history_is_added_up_exactly_wherever_a_wait_starts() {
    for start in [0, 5, 161, 165] {
        let turn = |turn: u64| {
            [runs(2, "main;parse", 10 * turn, 10 * turn + 4), waits(2, "main", 10 * turn + 4, 10 * turn + 10)]
        };
        let ending = [
            waits(2, "main;leaf", 11_000, 13_000),
            wakes(2, "main", 13_001, Waking::ByThread(Tid(1))),
            waits(1, "main;work", start, 13_001),
        ];
        let timelines = timelines((0..1100).flat_map(turn).chain(ending));
        let meanwhile = timelines.meanwhile(&timelines.waits(&Selection::default())[0]).unwrap();
        let running = (start..11_000).filter(|time| time % 10 < 4).count() as u64;
        let totals = [None, Some(Waiting::Blocked)].map(|state| meanwhile.total(state));
        assert_eq!(totals, [running, 13_000 - start - running].map(Nanos::from_millis));
        assert_eq!(describe(&timelines, &meanwhile.waited.unwrap()), "2 main;leaf 2000 lock");
    }
}

#[test]
fn a_selection_clips_waits_and_chooses_waiters_but_not_wakers() {
    let times = Times::new([Nanos::from_millis(100)..Nanos::from_millis(130)]);
    let selection = Selection { times, tids: vec![Tid(1)], ..Selection::default() };
    assert_eq!(listed(&chain(), &selection), ["1 main;work 30 lock by 2 main;leaf"]);
    let details = chain().waits(&selection)[0].details;
    assert!(details.began_earlier && details.is_unfinished);
    let in_caller =
        |name: &str| listed(&chain(), &Selection { symbols: vec![name.to_owned()], ..Selection::default() });
    assert_eq!(["main", "parse", "leaf"].map(|name| in_caller(name).len()), [2, 1, 0]);
}

#[test]
fn a_waker_belongs_only_to_the_wait_that_it_has_ended() {
    let timelines = timelines([
        wakes(9, "leaf", 5, Waking::ByThread(Tid(1))),
        waits(1, "work", 10, 50),
        wakes(9, "leaf", 61, Waking::ByThread(Tid(1))),
        wants_cpu(1, 60, 90),
        wakes(9, "parse", 120, Waking::ByHolderOfCpu(Tid(1))),
        wants_cpu(1, 100, 120),
    ]);
    assert_eq!(
        listed(&timelines, &Selection::default()),
        ["1 work 40 lock", "1 work 30 cpu", "1 work 20 cpu by 9 parse"]
    );
}

#[test]
fn a_wait_for_a_child_is_put_down_to_the_one_exit_at_its_end() {
    let listed_with = |reason, exits: &[(u32, u64)]| {
        let children = exits.iter().map(|(pid, time)| runs(*pid, "leaf", 0, *time));
        let parent = waits_with(WaitDetails { reason, ..WaitDetails::default() }, 1, "work", 0, 50);
        let mut recording = Recording::of_wall_clock(children.chain([parent]));
        for (pid, time) in exits {
            let lineage = Lineage { pid: Pid(*pid), tid: Tid(*pid), parent_pid: Pid(APP), parent_tid: Tid(APP) };
            recording.note(time * MILLISECOND, Sideband::Exit(lineage));
        }
        listed(&read(recording), &Selection::default()).remove(0)
    };
    assert_eq!(listed_with(Reason::Child, &[(7, 20), (8, 46)]), "1 work 50 child by 8 leaf");
    assert_eq!(listed_with(Reason::Child, &[(7, 44)]), "1 work 50 child");
    assert_eq!(listed_with(Reason::Child, &[(7, 47), (8, 48)]), "1 work 50 child");
    assert_eq!(listed_with(Reason::Lock, &[(8, 50)]), "1 work 50 lock");
}

#[test]
fn the_parts_of_a_wait_are_one_unless_a_pause_lies_between() {
    let part = |began_earlier, start, end| {
        waits_with(WaitDetails { began_earlier, is_unfinished: true, ..WaitDetails::default() }, 1, "work", start, end)
    };
    let timelines = timelines([part(false, 0, 20), part(true, 20, 50), part(true, 60, 70)]);
    assert_eq!(listed(&timelines, &Selection::default()), ["1 work 50 unknown", "1 work 10 unknown"]);
    assert!(!timelines.waits(&Selection::default())[0].details.began_earlier);
}

#[test]
fn a_wait_for_a_cpu_is_for_the_quota_if_that_was_renewed_then_after_most_of_its_length() {
    let renewal = |time, throttled| {
        let throttled = Nanos::from_millis(throttled);
        wakes(1, "main", time, Waking::ByQuota { within: Nanos::from_millis(10), throttled })
    };
    let timelines = timelines([
        wants_cpu(1, 20, 100),
        renewal(105, 79),
        wants_cpu(1, 130, 200),
        renewal(205, 30),
        wants_cpu(1, 230, 290),
        renewal(331, 60),
    ]);
    assert_eq!(listed(&timelines, &Selection::default()), ["1 work 80 quota", "1 work 70 cpu", "1 work 60 cpu"]);
}

#[test]
fn sums_are_by_waiter_and_waker_and_count_the_waits_that_were_summed() {
    let summed = WaitDetails { reason: Reason::Lock, summed: 50, ..WaitDetails::default() };
    let timelines = timelines([
        waits(1, "main;work", 0, 10),
        waits_with(summed, 1, "work", 10, 40),
        wakes(2, "leaf", 60, Waking::ByThread(Tid(1))),
        waits(1, "work", 40, 60),
    ]);
    let pairings = summarize(&timelines, timelines.waits(&Selection::default()));
    let figures = Vec::from_iter(pairings.iter().map(|sum| (sum.count, sum.total, sum.longest())));
    let milliseconds = Nanos::from_millis;
    assert_eq!(
        figures,
        [(51, milliseconds(40), Some(milliseconds(10))), (1, milliseconds(20), Some(milliseconds(20)))]
    );
}

#[test]
fn many_idle_threads_are_left_out_of_a_listing_unless_nothing_else_waits() {
    let shown = |idle_threads: u32, stall: u64| {
        let in_poll = WaitDetails { reason: Reason::Poll, ..WaitDetails::default() };
        let idle = (0..idle_threads).map(|tid| waits_with(in_poll, 10 + tid, "main", 0, 1000));
        let timelines = timelines([waits(1, "work", 0, stall)].into_iter().chain(idle));
        let waits = timelines.waits(&Selection::default());
        let listing = Listing::new(&timelines, waits, Nanos::from_millis(1000), false);
        (listing.entries.len(), listing.idle.len())
    };
    assert_eq!([shown(4, 200), shown(3, 200), shown(4, 0)], [(1, 4), (4, 0), (4, 0)]);
}

#[test]
fn the_innermost_function_that_tells_is_the_reason() {
    let reason = |stack: &'static str| reason_of_wait(stack.split(' '));
    assert_eq!(reason("schedule futex_do_wait __futex_wait do_futex"), Reason::Lock);
    assert_eq!(reason("schedule io_schedule folio_wait_bit_common do_user_addr_fault futex_wait"), Reason::File);
    assert_eq!(reason("schedule_timeout wait_woken sk_wait_data tcp_recvmsg"), Reason::Socket);
    assert_eq!(reason("schedule_hrtimeout_range_clock ep_poll"), Reason::Poll);
    assert_eq!(reason("schedule_timeout some_driver"), Reason::Unknown);
    assert_eq!(reason_of_waking("try_to_wake_up ep_poll_callback sock_def_readable".split(' ')), Reason::Socket);
}

#[test]
fn a_packet_is_its_senders_work_only_if_no_interrupt_lies_between() {
    let is_own = |stack: &str| is_own_delivery(stack.split(' '));
    let sending = "__dev_queue_xmit tcp_sendmsg";
    assert_eq!(is_own(&format!("tcp_v4_rcv process_backlog handle_softirqs {sending}")), Some(true));
    assert_eq!(is_own(&format!("process_backlog handle_softirqs asm_common_interrupt {sending}")), Some(false));
    assert_eq!(is_own(&format!("tcp_v4_rcv virtnet_poll handle_softirqs {sending}")), Some(false));
    assert_eq!(is_own("hrtimer_run_softirq handle_softirqs.isra.0 run_timersd"), Some(false));
    assert_eq!([is_own("tcp_v4_rcv"), is_own("tcp_v4_rcv process_backlog handle_softirqs")], [None, None]);
}
