//! Tells the waits for a cgroup's quota from those for a busy CPU, which the kernel's records do not.

use foldhash::HashMap;
use oxperf_base::{Machine, Nanos, Pid};
use oxperf_capture::cgroup::quota::Quotas;
use oxperf_rewrite::waits::Note;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// How often the cgroups' accounts are read.
pub(super) const BETWEEN_READINGS: Nanos = Nanos::from_millis(10);
/// A process may be moved, or given a quota.
const BETWEEN_LOOKUPS: Nanos = Nanos::from_millis(200);
/// A process is followed for so long after it was last held up.
const FOLLOWED_FOR: Nanos = Nanos::from_millis(5000);
/// Bounds the cost on a whole machine.
const MOST_CGROUPS: usize = 64;

struct Process {
    looked_up_at: Nanos,
    cgroups: Vec<PathBuf>,
}

pub(super) struct Throttling {
    quotas: Option<Quotas>,
    processes: HashMap<Pid, Process>,
    /// What each cgroup's account stood at.
    accounts: BTreeMap<PathBuf, Nanos>,
    /// Under their quota we are held up ourselves, and so cannot begin to read them in time.
    our_cgroups: Vec<PathBuf>,
    read_at: Nanos,
}

impl Throttling {
    pub fn new(machine: &Machine, now: Nanos) -> Self {
        let quotas = Quotas::find(machine);
        let our_cgroups = quotas.as_ref().map(|quotas| quotas.of_process(Pid::current())).unwrap_or_default();
        let mut throttling =
            Self { quotas, processes: HashMap::default(), accounts: BTreeMap::new(), our_cgroups, read_at: now };
        throttling.open_accounts(&throttling.our_cgroups.clone());
        throttling
    }

    pub fn has_accounts(&self) -> bool {
        !self.accounts.is_empty()
    }

    fn open_accounts(&mut self, cgroups: &[PathBuf]) {
        for cgroup in cgroups {
            if self.accounts.len() < MOST_CGROUPS
                && !self.accounts.contains_key(cgroup)
                && let Some(time) = self.quotas.as_ref().and_then(|quotas| quotas.throttled_time(cgroup))
            {
                self.accounts.insert(cgroup.clone(), time);
            }
        }
    }

    /// For a process with a thread that is waiting for a CPU.
    pub fn follow(&mut self, pid: Pid, now: Nanos) {
        let is_known = self.processes.get(&pid).is_some_and(|known| now - known.looked_up_at < BETWEEN_LOOKUPS);
        if let Some(quotas) = self.quotas.as_ref().filter(|_| !is_known) {
            let cgroups = quotas.of_process(pid);
            if !self.has_accounts() {
                self.read_at = now;
            }
            self.open_accounts(&cgroups);
            self.processes.insert(pid, Process { looked_up_at: now, cgroups });
        }
    }

    /// A note for each process whose cgroup has been let go since the last reading.
    pub fn read(&mut self, now: Nanos) -> Vec<(Pid, Note)> {
        let within = now - self.read_at;
        let Some(quotas) = self.quotas.as_ref().filter(|_| within >= BETWEEN_READINGS) else { return Vec::new() };
        self.read_at = now;
        self.processes.retain(|_, process| now - process.looked_up_at < FOLLOWED_FOR);
        let mut notes = Vec::new();
        self.accounts.retain(|cgroup, account| {
            let Some(time) = quotas.throttled_time(cgroup) else { return false };
            let throttled = time - std::mem::replace(account, time);
            let mut is_wanted = self.our_cgroups.contains(cgroup);
            for (pid, _) in self.processes.iter().filter(|(_, process)| process.cgroups.contains(cgroup)) {
                is_wanted = true;
                notes.extend((throttled > Nanos::ZERO).then_some((*pid, Note::Throttled { within, throttled })));
            }
            is_wanted
        });
        notes
    }
}
