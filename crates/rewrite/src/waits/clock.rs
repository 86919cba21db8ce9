//! How the waits of one file are timed.

use super::sums::Thresholds;
use super::threads::OpenWaits;
use foldhash::HashMap;
use oxperf_base::{Cpu, Nanos};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, OnceLock};

/// What is the same for all files of a run.
#[derive(Clone, Debug, Default)]
pub struct WallClockSettings {
    /// Whether a filter, a cgroup or a list of CPUs chooses among the switches. Their records tell of all, so only
    /// those with a sample are then waits.
    pub is_selective: bool,
    /// Whether the samples of the first event stand for all time on a CPU.
    pub samples_running: bool,
    /// Whether interrupts, and threads that are not recorded, are kept as wakers.
    pub keeps_all_wakers: bool,
    /// Which waits are summed.
    pub thresholds: Thresholds,
    /// By the id of each descriptor. Samples carry their CPU only if the user has asked for that.
    pub cpus: Arc<HashMap<u64, Cpu>>,
}

/// How the waits of one file are timed, and how those that outlast it get to the next.
#[derive(Default)]
pub struct WallClock {
    /// Those of the run.
    pub settings: WallClockSettings,
    /// When the file ends. To be set before the last record is handed over.
    pub end: Arc<OnceLock<Nanos>>,
    /// For a later file of a run: where the waits that outlast the file before it arrive.
    pub from_earlier_file: Option<Receiver<OpenWaits>>,
    /// Where those that outlast this one go.
    pub to_next_file: Option<Sender<OpenWaits>>,
}
