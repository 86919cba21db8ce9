//! `evlist`

use super::{Invocation, Run};
use crate::shared::input::InputFlags;
use crate::terminal;
use clap::Parser;
use oxperf_base::Result;
use oxperf_format::naming::{Listing, list_events};
use std::io::Write;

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
        let metadata = self.input.open(invocation)?.analysis.metadata();
        let choices =
            [(self.verbose, Listing::Attributes), (self.freq, Listing::Frequencies), (self.group, Listing::Groups)];
        let listing =
            choices.into_iter().find(|(is_chosen, _)| *is_chosen).map_or(Listing::Names, |(_, listing)| listing);
        terminal::print(|out| {
            for (line, format) in list_events(&metadata, listing).lines().zip(metadata.tracepoint_formats()) {
                let names = format.as_ref().map(|format| {
                    format
                        .fields
                        .iter()
                        .filter(|field| !field.is_common())
                        .map(|field| &*field.name)
                        .collect::<Vec<_>>()
                });
                let fields = names.map_or_else(
                    || " (not a tracepoint)".to_owned(),
                    |names| format!(": trace_fields: {}", names.join(",")),
                );
                writeln!(out, "{line}{}", if self.trace_fields { &fields } else { "" })?;
            }
            Ok(())
        })
    }
}
