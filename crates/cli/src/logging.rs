//! Prints what the other crates log: notes and warnings always, and under `-v` what they decided.

use crate::terminal;
use log::{Level, LevelFilter, Log, Metadata, Record};

struct StandardError;

impl Log for StandardError {
    /// The crates that we depend on log too, for their own developers.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("oxperf")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let text = record.args().to_string();
        match record.level() {
            Level::Error | Level::Warn => terminal::say("warning", &text),
            Level::Info => terminal::say("note", &text),
            Level::Debug | Level::Trace => terminal::status(&terminal::printable_lines(&text)),
        }
    }

    fn flush(&self) {}
}

/// To be called once, before anything is logged.
pub fn install(is_verbose: bool) {
    _ = log::set_logger(&StandardError);
    log::set_max_level(if is_verbose { LevelFilter::Debug } else { LevelFilter::Info });
}
