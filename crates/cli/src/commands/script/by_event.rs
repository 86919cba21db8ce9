//! `script --per-event-dump`

use crate::output::Output;
use crate::shared::opened::OpenRecording;
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use oxperf_format::metadata::{EventIndex, Metadata};
use oxperf_rewrite::Existing;
use oxperf_views::script::{EventSplitter, Script};
use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

struct Dump {
    out: Output,
    bytes: usize,
    samples: usize,
}

/// Events of one name share a file.
fn paths(recording: &Path, metadata: &Metadata) -> Vec<PathBuf> {
    let path = |name: &str| recording.with_added_extension(format!("{}.dump", name.replace('/', "_")));
    metadata.events().iter().map(|event| path(&event.name)).collect()
}

pub fn write_files(opened: &OpenRecording, script: &Script, recording: &Path) -> Result<()> {
    if recording == Path::new("-") {
        return Err(Error::new("`--per-event-dump` names its files after the recording, and a pipe has no name")
            .help("save the recording, and give it with `-i FILE`"));
    }
    let paths = paths(recording, &opened.analysis.metadata());
    let mut dumps = BTreeMap::new();
    for path in &paths {
        if dumps.contains_key(path) {
            continue;
        }
        let out = Output::file(path, Existing::Replaced, &[recording.to_owned()])?;
        dumps.insert(path, Dump { out, bytes: 0, samples: 0 });
    }
    let write = |event: EventIndex, is_sample: bool, text: &[u8]| {
        let dump = paths.get(event.index()).and_then(|path| dumps.get_mut(path));
        let dump = dump.ok_or_else(|| std::io::Error::other("an event is described only after the first sample"))?;
        (dump.bytes, dump.samples) = (dump.bytes + text.len(), dump.samples + usize::from(is_sample));
        dump.out.write_all(text)
    };
    opened.analysis.write_text(script, &mut EventSplitter(write))?;
    opened.clear_progress();
    let mut statuses = Output::standard_output()?;
    for (path, Dump { mut out, bytes, samples }) in dumps {
        out.publish()?;
        let (megabytes, name) = (bytes as f64 / f64::from(1 << 20), path.to_string_lossy());
        let status = format!("[ perf script: Wrote {megabytes:.3} MB {} ({samples} samples) ]", printable(&name));
        statuses.send(|out| Ok(writeln!(out, "{status}")?))?;
    }
    Ok(())
}
