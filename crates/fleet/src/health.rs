//! How an agent is doing.

use std::time::Duration;

/// What has become of the files, or of the requests to one server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deliveries {
    /// Those that have arrived.
    pub done: u64,
    /// Their size.
    pub bytes: u64,
    /// The attempts that have failed, whether a later one worked or not.
    pub failures: u64,
    /// Those that were given up.
    pub dropped: u64,
    /// Those that wait for an attempt.
    pub waiting: u64,
}

/// Counts since the agent started, and what it takes now.
#[derive(Clone, Debug, Default)]
pub struct Health {
    /// Those that have been summed.
    pub samples: u64,
    /// Samples and other records that did not fit into a ring.
    pub lost_by_kernel: u64,
    /// Samples that were dropped because the agent was behind.
    pub lost_to_backlog: u64,
    /// Samples whose stack could not be followed to its end.
    pub incomplete_stacks: u64,
    /// Those that have ended.
    pub intervals: u64,
    /// When the last did, as the time since 1970.
    pub last_interval_end: Duration,
    /// `None` without a folder.
    pub files: Option<Deliveries>,
    /// Those that were deleted to keep within the limit.
    pub deleted_files: u64,
    /// For each kind of server that is sent to.
    pub uploads: Vec<(&'static str, Deliveries)>,
    /// What the agent's own threads have used.
    pub cpu_time: Duration,
    /// In bytes.
    pub resident_memory: u64,
    /// Those that are open.
    pub descriptors: u64,
}
