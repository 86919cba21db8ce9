//! `evlist`

use crate::command::{Invocation, Run};
use crate::shared::input::InputFlags;
use crate::terminal;
use clap::Parser;
use oxperf_base::Result;
use oxperf_format::naming::Listing;
use oxperf_views::events::print_events;

/// List the events of a recording
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    input: InputFlags,
    /// Show each event's attribute
    #[arg(short, long, conflicts_with = "group")]
    verbose: bool,
    /// Show each event's frequency or period
    #[arg(short = 'F', long, conflicts_with = "group")]
    freq: bool,
    /// Show groups
    #[arg(short, long)]
    group: bool,
    /// Show the fields of tracepoints
    #[arg(long, conflicts_with = "group")]
    trace_fields: bool,
}

impl Run for Flags {
    fn run(self, invocation: &Invocation) -> Result<u8> {
        let opened = self.input.open(invocation)?;
        let metadata = opened.analysis.metadata();
        self.input.check_damage(&opened)?;
        let listing = if self.verbose {
            Listing::Attributes
        } else if self.freq {
            Listing::Frequencies
        } else if self.group {
            Listing::Groups
        } else {
            Listing::Names
        };
        terminal::print(|out| Ok(print_events(&metadata, listing, self.trace_fields, out)?))
    }
}
