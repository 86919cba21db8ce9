//! `record --heap` and `profile --heap`, on programs whose heaps are known.

mod ends;
mod figures;
mod languages;
mod unseen;

use std::sync::OnceLock;

use crate::lab_with;
use crate::support::Lab;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/heap");

/// With `known`, and with `tools`.
fn lab_of_heaps(tools: &str) -> Option<Lab> {
    static FOLDER: OnceLock<String> = OnceLock::new();
    let lab = lab_with(tools)?;
    let folder = FOLDER.get_or_init(|| {
        let folder = format!("{}/heap", env!("CARGO_TARGET_TMPDIR"));
        lab.succeed(&format!("mkdir -p '{folder}'; gcc -O2 -g -pthread '{SOURCES}/known.c' -o '{folder}/known'"));
        folder
    });
    Some(lab.searching_first(folder))
}
