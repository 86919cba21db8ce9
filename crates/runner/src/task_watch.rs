//! Ends a run that has no command when the tasks that it observes have ended.

use oxperf_base::{Machine, Result};
use oxperf_capture::target::Target;
use oxperf_capture::tasks;
use oxperf_capture::wait::{Driver, TimerId, Wakeup};
use std::time::Duration;

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

pub(crate) struct TaskWatch<'a> {
    machine: &'a Machine,
    target: &'a Target,
    /// Threads cannot be waited for, nor can a process that has just ended. So they are looked for.
    timer: Option<TimerId>,
}

impl<'a> TaskWatch<'a> {
    pub fn new(machine: &'a Machine, target: &'a Target, driver: &mut Driver) -> Result<Self> {
        let mut timer = None;
        if target.is_running_tasks() && driver.workload().is_none() {
            let can_wait = driver.watch_processes(&target.named_processes(machine))?;
            if !can_wait || matches!(target, Target::Threads(_)) {
                timer = Some(driver.every(BETWEEN_LOOKS)?);
            }
        }
        Ok(Self { machine, target, timer })
    }

    /// To be shown every wake-up.
    pub fn handle(&self, wakeup: &Wakeup, driver: &mut Driver) {
        if matches!(wakeup, Wakeup::Timer(timer) if Some(*timer) == self.timer) && !self.is_any_left() {
            driver.stop();
        }
    }

    fn is_any_left(&self) -> bool {
        match self.target {
            Target::Threads(tids) => tids.iter().any(|tid| tasks::is_alive(self.machine, *tid)),
            // A process outlives its main thread.
            processes => !processes.named_processes(self.machine).is_empty(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_capture::wait::Signals;

    #[test]
    fn a_run_ends_with_its_last_thread_and_no_sooner() {
        let (tell_id, id) = std::sync::mpsc::channel();
        let (keep_alive, released) = std::sync::mpsc::channel::<()>();
        std::thread::spawn(move || {
            tell_id.send(tasks::calling_thread()).unwrap();
            _ = released.recv();
        });
        let machine = Machine::running();
        let target = Target::Threads(vec![id.recv().unwrap()]);
        let mut driver = Driver::new(None, Signals::Left).unwrap();
        let watch = TaskWatch::new(&machine, &target, &mut driver).unwrap();
        for _ in 0..2 {
            watch.handle(&driver.wait().unwrap().unwrap(), &mut driver);
        }
        drop(keep_alive);
        while let Some(wakeup) = driver.wait().unwrap() {
            watch.handle(&wakeup, &mut driver);
        }
    }
}
