//! The text of a source file that a recorded program names.

use crate::code::Module;
use oxperf_base::text::{decode_text, printable};
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

const LONGEST_SOURCE: u64 = 64 << 20;

/// A source file as it is now.
pub(crate) struct SourceText {
    pub lines: Vec<String>,
    pub changed: Option<SystemTime>,
}

impl SourceText {
    /// Looks where the module's own files are, and then at the path itself.
    pub fn read(module: &Module, path: &str) -> Option<Self> {
        let candidates = [module.rooted(Path::new(path)), path.into()];
        let file = candidates.iter().find_map(|path| oxperf_symbols::mapped::open_regular(path).ok())?;
        let changed = file.metadata().and_then(|status| status.modified()).ok();
        let mut bytes = Vec::new();
        _ = file.take(LONGEST_SOURCE).read_to_end(&mut bytes);
        let text = decode_text(&bytes);
        let lines = text.lines().map(|line| printable(&line.replace('\t', "    ")).into_owned());
        Some(Self { lines: lines.collect(), changed })
    }
}
