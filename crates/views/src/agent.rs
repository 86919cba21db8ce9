//! An agent's health in Prometheus's text format.

use oxperf_fleet::health::{Deliveries, Health};
use std::fmt::{Display, Write};

#[derive(Default)]
struct Families(String);

impl Families {
    /// Each series has its labels, in braces, or none. One without any series is left out.
    fn add<T: Display>(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (String, T)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        for (index, (labels, value)) in series.into_iter().enumerate() {
            if index == 0 {
                _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
            }
            _ = writeln!(self.0, "{name}{labels} {value}");
        }
    }

    fn add_one(&mut self, name: &str, help: &str, value: impl Display) {
        self.add(name, help, [(String::new(), value)]);
    }

    /// `what` is `file` or `upload`.
    fn add_deliveries(&mut self, what: &str, all: &[(String, &Deliveries)]) {
        let mut add = |name: String, help: &str, figure: fn(&Deliveries) -> u64| {
            let series = all.iter().map(|(labels, deliveries)| (labels.clone(), figure(deliveries)));
            self.add(&format!("oxperf_agent_{name}"), help, series);
        };
        add(format!("{what}s_total"), "Those that have arrived.", |all| all.done);
        add(format!("{what}_bytes_total"), "The size of those that have arrived.", |all| all.bytes);
        add(format!("{what}_failures_total"), "Attempts that have failed, whether a later one worked or not.", |all| {
            all.failures
        });
        add(format!("{what}s_dropped_total"), "Those that were given up.", |all| all.dropped);
        add(format!("{what}s_waiting"), "Those that are held in memory.", |all| all.waiting);
    }
}

/// The body of a scrape.
pub fn health_for_prometheus(health: &Health) -> String {
    let mut out = Families::default();
    out.add_one("oxperf_agent_samples_total", "Samples that have been summed.", health.samples);
    let losses = [("kernel", health.lost_by_kernel), ("backlog", health.lost_to_backlog)];
    let losses = losses.map(|(cause, count)| (format!("{{cause=\"{cause}\"}}"), count));
    out.add("oxperf_agent_lost_total", "Samples and other records that were lost.", losses);
    out.add_one(
        "oxperf_agent_incomplete_stacks_total",
        "Samples whose stack lacks its outer frames.",
        health.incomplete_stacks,
    );
    out.add_one("oxperf_agent_intervals_total", "Intervals that have ended.", health.intervals);
    let last_end = health.last_interval_end.as_secs_f64();
    out.add_one("oxperf_agent_last_interval_timestamp_seconds", "When the last one did; 0 before that.", last_end);
    if let Some(files) = &health.files {
        out.add_deliveries("file", &[(String::new(), files)]);
        out.add_one("oxperf_agent_files_deleted_total", "Those that --keep has deleted.", health.deleted_files);
    }
    let uploads = health.uploads.iter().map(|(protocol, sent)| (format!("{{protocol=\"{protocol}\"}}"), sent));
    out.add_deliveries("upload", &Vec::from_iter(uploads));
    out.add_one("process_cpu_seconds_total", "The agent's own CPU time.", health.cpu_time.as_secs_f64());
    out.add_one(
        "process_resident_memory_bytes",
        "Its memory, with its rings and the files that it has read.",
        health.resident_memory,
    );
    out.add_one("process_open_fds", "Its open descriptors.", health.descriptors);
    out.0
}
