//! The share of a job that only one thread at a time can do, by a profile of oxperf on one thread.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::rig::Rig;

/// The end of a source file's path, and a part of a function's name.
type Function = (&'static str, &'static str);

/// What runs under this is divided among the threads.
const DIVIDED: Function = ("analysis/src/parallel.rs", "on_each");
/// But for these, which the threads do in turn.
const FEEDING: Function = ("analysis/src/feed/mod.rs", "step");
const WRITING: Function = ("analysis/src/engine/turns.rs", "take");

fn is_under(sample: &Value, (file, function): Function) -> bool {
    let text = |frame: &'_ Value, key: &str| frame[key].as_str().unwrap_or_default().to_owned();
    let mut frames = sample["stack"].as_array().into_iter().flatten();
    frames.any(|frame| text(frame, "file").ends_with(file) && text(frame, "function").contains(function))
}

/// Of the CPU time, start and exit included.
pub fn share(rig: &Rig, job: &str) -> Result<f64> {
    let runs = format!("for turn in $(seq 10); do oxperf {job} --jobs 1; done >/dev/null 2>&1");
    let record = format!("oxperf record -q -F 1000 --call-graph auto -o own.data -- sh -c '{runs}'");
    let lines = rig.shell(&format!("{record}; oxperf export --format jsonl --comms oxperf -i own.data 2>/dev/null"))?;
    let (mut divided, mut feeding, mut all) = (0, 0, 0);
    for line in lines.lines() {
        let sample: Value = serde_json::from_str(line).with_context(|| format!("no sample: {line}"))?;
        let is_feeding = is_under(&sample, FEEDING);
        divided += u32::from(is_under(&sample, DIVIDED) && !is_feeding && !is_under(&sample, WRITING));
        feeding += u32::from(is_feeding);
        all += 1;
    }
    ensure!(divided > 0 && feeding > 0, "the profile of `{job}` lacks {DIVIDED:?} or {FEEDING:?}: are they renamed?");
    Ok(1.0 - f64::from(divided) / f64::from(all))
}
