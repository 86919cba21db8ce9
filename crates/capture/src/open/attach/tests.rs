use super::*;
use crate::open::simulated::Simulation;
use oxperf_base::Pid;
use oxperf_format::bytes::Put;

fn add_thread(simulation: &Simulation, tid: u32) {
    simulation.describe(&format!("proc/7/task/{tid}/comm"), "worker");
}

#[test]
fn each_thread_of_a_quiet_process_is_opened_once_and_one_that_exited_is_left_out() {
    let simulation = Simulation::new(|_| None);
    for tid in [7, 8, 9] {
        add_thread(&simulation, tid);
    }
    let opened = to_processes(&simulation.host(), &vec![Pid(7)].into(), |tid| Ok((tid != Tid(8)).then_some(tid)));
    assert_eq!(opened.unwrap(), [Tid(7), Tid(9)]);
}

#[test]
fn a_thread_that_starts_meanwhile_and_inherits_nothing_is_opened_too() {
    let simulation = Simulation::new(|_| None);
    add_thread(&simulation, 7);
    let mut births = [8, 9].into_iter();
    let opened = to_processes(&simulation.host(), &vec![Pid(7)].into(), |tid| {
        if let Some(child) = births.next() {
            add_thread(&simulation, child);
        }
        Ok(Some(tid))
    });
    assert_eq!(opened.unwrap(), [Tid(7), Tid(8), Tid(9)]);
}

/// Above any id that a kernel gives out, so that no descendant is taken for the test itself.
const MASTER: u32 = 1 << 23;
const WORKER: u32 = MASTER + 1;
const HELPER: u32 = MASTER + 2;

fn add_process(simulation: &Simulation, pid: u32, parent: u32) {
    simulation.describe(&format!("proc/{pid}/status"), &format!("State:\tS\nTgid:\t{pid}\nPPid:\t{parent}\n"));
    simulation.describe(&format!("proc/{pid}/comm"), "server\n");
    simulation.describe(&format!("proc/{pid}/task/{pid}/comm"), "server\n");
}

fn master_and_worker(refuse: fn(&OpenRequest) -> Option<Errno>) -> Arc<Simulation> {
    let simulation = Simulation::new(refuse);
    add_process(&simulation, MASTER, 1);
    add_process(&simulation, WORKER, MASTER);
    simulation
}

fn family() -> Processes {
    Processes::with_descendants(vec![Pid(MASTER)])
}

#[test]
fn descendants_are_opened_only_if_they_are_meant() {
    let host = master_and_worker(|_| None).host();
    let open = |processes| to_processes(&host, &processes, |tid| Ok(Some(tid.0))).unwrap();
    assert_eq!(open(family()), [MASTER, WORKER]);
    assert_eq!(open(vec![Pid(MASTER)].into()), [MASTER]);
}

#[test]
fn a_child_that_is_forked_meanwhile_is_opened_even_if_its_parent_then_exits() {
    let simulation = master_and_worker(|_| None);
    let mut parents = [WORKER, WORKER, 1].into_iter();
    let opened = to_processes(&simulation.host(), &family(), |tid| {
        if let Some(parent) = parents.next() {
            add_process(&simulation, HELPER, parent);
        }
        Ok(Some(tid.0))
    });
    assert_eq!(opened.unwrap(), [MASTER, WORKER, HELPER]);
}

#[test]
fn a_child_that_has_inherited_the_events_is_not_opened_again() {
    let simulation = Simulation::new(|_| None);
    add_process(&simulation, MASTER, 1);
    let mut openings = 0;
    let opened = to_processes(&simulation.host(), &family(), |tid| {
        openings += 1;
        // The first birth brings the markers. The second comes when the master has both of them.
        if openings == 1 {
            add_process(&simulation, WORKER, MASTER);
        } else if tid == Tid(WORKER) {
            add_process(&simulation, HELPER, MASTER);
            let mut events = simulation.events();
            let workers_first = events.last(|_| true).id;
            let masters_second = events.last(|event| event.id < workers_first).id;
            let masters_first = events.last(|event| event.id < masters_second);
            let mut switch = Vec::new();
            switch.put_u32(kind::SWITCH).put(&[0; 2]).put(&24u16.to_ne_bytes());
            masters_first.write(switch.put_u32(HELPER).put_u32(HELPER).put_u64(masters_second));
        }
        Ok(Some(tid.0))
    });
    assert_eq!(opened.unwrap(), [MASTER, WORKER]);
}

#[test]
fn a_refusal_is_a_warning_for_a_descendant_and_an_error_for_a_named_process() {
    let simulation =
        master_and_worker(|request| matches!(request.scope, EventScope::Thread(Tid(WORKER))).then_some(Errno::ACCESS));
    let host = simulation.host();
    let open = |tid: Tid| {
        // So that the markers are refused too.
        add_process(&simulation, HELPER, WORKER);
        if tid == Tid(WORKER) { Err(Error::io("cannot count", Errno::ACCESS)) } else { Ok(Some(tid.0)) }
    };
    let family = family();
    let mut roster = Roster::new(host.machine(), &family);
    assert_eq!(to_each_once(&host, &mut roster, open).unwrap(), [MASTER, HELPER]);
    assert!(roster.warning().unwrap().cause.ends_with(&format!("observe them: {WORKER} (server)")));
    assert!(to_processes(&host, &Processes::with_descendants(vec![Pid(MASTER), Pid(WORKER)]), open).is_err());
}
