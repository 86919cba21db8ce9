//! What an agent keeps, and where it goes.

use super::delivery::Destinations;
use oxperf_analysis::code::Detail;
use oxperf_fleet::health::Health;
use oxperf_symbols::cache::Cache;
use std::time::Duration;

/// What an agent keeps, and where it goes.
pub struct AgentSettings {
    /// How long each table sums samples for.
    pub interval: Duration,
    /// What every row has. `host` replaces the machine's name.
    pub labels: Vec<(String, String)>,
    /// Where each interval goes.
    pub destinations: Destinations,
    /// Where its health is served, and what makes the text of that.
    pub prometheus: Option<(String, HealthView)>,
    /// How much is found out about each frame.
    pub detail: Detail,
    /// Whether stacks keep the native frames of an interpreter.
    pub keeps_plumbing: bool,
    /// Whether a cut stack may be completed from an earlier one.
    pub joins_stacks: bool,
    /// Where debug files may be. Nothing is copied there.
    pub cache: Option<Cache>,
}

/// Gives the body of a scrape.
pub type HealthView = fn(&Health) -> String;
