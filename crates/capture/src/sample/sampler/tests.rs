use super::*;
use crate::Notice;
use crate::host::OpenRequest;
use crate::open::diagnosis;
use crate::open::simulated::{RING_PAGES, SimulatedEvent, Simulation};
use crate::sample::SampleConfig;
use crate::target::Target;
use oxperf_base::{Ledger, Pid, Tid};
use oxperf_format::attr::{ReadFormat, software};
use oxperf_format::features::Features;
use oxperf_format::record::Record;
use oxperf_format::sample::Origin;
use oxperf_format::sideband::{Lineage, Sideband};
use rustix::io::Errno;
use std::sync::Arc;

const WORKLOAD: Pid = Pid(70);

struct Rig {
    simulation: Arc<Simulation>,
    sampler: Sampler,
    notices: Vec<String>,
}

fn is_clock(event: &SimulatedEvent) -> bool {
    event.attr.is_clock() && event.cpu == Some(Cpu(0))
}

impl Rig {
    fn start(events: &str, is_controlled: bool, refuse: fn(&OpenRequest) -> Option<Errno>) -> Self {
        let simulation = Simulation::new(refuse);
        let host = simulation.host();
        let usual = SampleConfig::new(host.catalog.parse(events).unwrap(), Target::Workload);
        let config = SampleConfig { ring_pages: Some(RING_PAGES), is_controlled, ..usual };
        let mut notices = Vec::new();
        let mut notify = |notice| match notice {
            Notice::Note(note) | Notice::Warning(note) => notices.push(note.cause),
            other => panic!("{other:?}"),
        };
        let mut sampler = Sampler::open(&config, &host, Some(WORKLOAD), &mut notify).unwrap();
        sampler.start(true, Some(WORKLOAD), &mut Vec::new());
        Self { simulation, sampler, notices }
    }

    fn plain() -> Self {
        Self::start("cpu-clock", false, |_| None)
    }

    fn kernel_writes(&self, record: Sideband) {
        let mut events = self.simulation.events();
        let event = events.last(is_clock);
        let mut bytes = Vec::new();
        record.append(0, &event.attr, Origin::default(), &mut bytes);
        event.write(&bytes);
    }

    fn kernel_loses(&self, count: u64) {
        self.simulation.events().last(is_clock).lost += count;
    }

    fn kernel_reports(&self, count: u64) {
        self.kernel_writes(Sideband::Lost { id: 1, count });
    }

    /// What a reader of the file would find lost.
    fn end_file(&mut self) -> u64 {
        let mut records = Vec::new();
        self.sampler.drain(true, &|_| usize::MAX, &mut records);
        let mut ledger: Ledger = self.sampler.account_for_losses(&mut records);
        for record in Record::split(&records).filter_map(Sideband::parse) {
            if let Some((cause, count)) = Features::default().loss_in(&record) {
                ledger.enter(cause, count);
            }
        }
        ledger.lost()
    }

    /// The paths of the mappings that the next file would start with.
    fn described_paths(&mut self) -> Vec<String> {
        self.end_file();
        let mut records = Vec::new();
        self.sampler.describe_existing(&mut records);
        let path = |record| match Sideband::parse(record)? {
            Sideband::Mmap(mmap) => Some(String::from_utf8_lossy(mmap.path).into_owned()),
            _ => None,
        };
        Record::split(&records).filter_map(path).collect()
    }

    fn describe_workload(&self, main_state: &str) {
        self.simulation.describe("proc/70/status", &format!("State:\t{main_state}\n"));
        self.simulation.describe("proc/70/task/70/maps", "");
        self.simulation.describe("proc/70/task/71/maps", "1000-2000 r-xp 00000000 08:01 5 /bin/app\n");
    }

    fn main_thread_exits(&self) {
        let lineage = Lineage { pid: WORKLOAD, parent_pid: Pid(1), tid: WORKLOAD.main_thread(), parent_tid: Tid(1) };
        self.kernel_writes(Sideband::Exit(lineage));
    }
}

#[test]
fn each_file_holds_only_its_own_losses() {
    let mut rig = Rig::plain();
    rig.kernel_loses(100);
    rig.kernel_reports(100);
    assert_eq!(rig.end_file(), 100);
    assert_eq!(rig.end_file(), 0);
    rig.kernel_loses(7);
    assert_eq!(rig.end_file(), 7);
}

#[test]
fn a_loss_that_its_ring_reports_in_the_next_file_counts_once() {
    let mut rig = Rig::plain();
    rig.kernel_loses(100);
    assert_eq!(rig.end_file(), 100);
    rig.kernel_reports(60);
    assert_eq!(rig.end_file(), 0);
    rig.kernel_loses(5);
    rig.kernel_reports(45);
    assert_eq!(rig.end_file(), 5);
}

#[test]
fn a_kernel_that_counts_no_losses_still_reports_them() {
    let old_kernel =
        |request: &OpenRequest| request.attr.read_format.contains(ReadFormat::LOST).then_some(Errno::INVAL);
    let mut rig = Rig::start("cpu-clock", false, old_kernel);
    rig.kernel_reports(30);
    assert_eq!(rig.end_file(), 30);
    rig.kernel_reports(4);
    assert_eq!(rig.end_file(), 4);
}

#[test]
fn a_process_whose_main_thread_has_exited_is_described_in_later_files() {
    let mut rig = Rig::plain();
    rig.describe_workload("Z (zombie)");
    rig.main_thread_exits();
    assert_eq!(rig.described_paths(), ["/bin/app"]);
    assert_eq!(rig.described_paths(), ["/bin/app"]);
}

#[test]
fn a_stranger_with_the_number_of_a_process_that_has_gone_is_not() {
    let mut rig = Rig::plain();
    rig.describe_workload("S (sleeping)");
    rig.main_thread_exits();
    assert_eq!(rig.described_paths(), [""; 0]);
}

#[test]
fn a_clock_stands_in_for_cycles_where_there_is_no_pmu() {
    let rig = Rig::start("cycles:P", false, |request| diagnosis::is_hardware(&request.attr).then_some(Errno::NOENT));
    assert_eq!(rig.sampler.events()[0].name, "cpu-clock");
    assert_eq!(rig.notices, ["sampling `cpu-clock` instead of `cycles`: this machine has no hardware counters"]);
}

#[test]
fn the_members_of_a_weak_group_that_does_not_fit_start_with_the_workload() {
    let rig = Rig::start("{cpu-clock,task-clock}:W", false, |request| request.leader.map(|_| Errno::INVAL));
    assert_eq!(rig.sampler.groups().len(), 2);
    assert!(rig.sampler.events().iter().all(|event| event.attr.has(AttrFlags::ENABLE_ON_EXEC)));
    assert_eq!(rig.notices, ["the group of `cpu-clock` does not fit, so its events are sampled apart"]);
}

#[test]
fn a_controller_cannot_turn_off_the_tracking_of_processes() {
    let mut rig = Rig::start("cpu-clock", true, |_| None);
    let is_tracker = |event: &SimulatedEvent| event.attr.is_software(software::DUMMY);
    rig.simulation.events().last(is_tracker).is_enabled = true;
    assert!(rig.sampler.switch(true, Some("cpu-clock")));
    assert!(rig.simulation.events().last(is_clock).is_enabled);
    assert!(rig.sampler.switch(false, None));
    assert!(!rig.simulation.events().last(is_clock).is_enabled);
    assert!(rig.simulation.events().last(is_tracker).is_enabled);
    assert!(!rig.sampler.switch(false, Some("dummy:u")));
}
