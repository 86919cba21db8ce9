//! What a recording is of: `evlist` and `buildid-list`.

use oxperf_analysis::query::build_ids::Build;
use oxperf_format::metadata::Metadata;
use oxperf_format::naming::{Listing, list_events};
use std::io::{self, Write};

/// One line for each event, or for each group.
pub fn print_events(metadata: &Metadata, listing: Listing, shows_fields: bool, out: &mut dyn Write) -> io::Result<()> {
    for (line, format) in list_events(metadata, listing).lines().zip(metadata.tracepoint_formats()) {
        match format {
            _ if !shows_fields => writeln!(out, "{line}")?,
            Some(format) => {
                let names: Vec<_> =
                    format.fields.iter().filter(|field| !field.is_common()).map(|field| &*field.name).collect();
                writeln!(out, "{line}: trace_fields: {}", names.join(","))?;
            }
            None => writeln!(out, "{line} (not a tracepoint)")?,
        }
    }
    Ok(())
}

/// One line for each build, with its id and its path.
pub fn print_builds(builds: &[Build], out: &mut dyn Write) -> io::Result<()> {
    for Build { id, path } in builds {
        writeln!(out, "{:<40} {path}", hex::encode(id))?;
    }
    Ok(())
}
