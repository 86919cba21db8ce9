//! The text of a source file that a recorded program names.

use crate::code::Module;
use foldhash::HashMap;
use oxperf_base::text::{decode_text, printable};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

const LONGEST_SOURCE: u64 = 64 << 20;
/// Rust, Go and Ruby count only line feeds. In C, Python, Java and JavaScript a lone carriage return ends a line too.
const ONLY_LINE_FEEDS_COUNT: [&str; 3] = [".rs", ".go", ".rb"];

/// A source file as it is now.
pub struct SourceText {
    /// Safe to print.
    pub lines: Vec<String>,
    /// When it was last written.
    pub changed: Option<SystemTime>,
}

impl SourceText {
    /// Looks where the module's own files are, and then at the path itself.
    pub fn read(module: &Module, path: &str) -> Option<Self> {
        Self::read_first([module.source_file(Path::new(path)), path.into()], path)
    }

    /// The first of some places that has the file which the program knows by `path`.
    pub fn read_first(places: impl IntoIterator<Item = PathBuf>, path: &str) -> Option<Self> {
        let file = places.into_iter().find_map(|place| oxperf_symbols::mapped::open_regular(&place).ok())?;
        let changed = file.metadata().and_then(|status| status.modified()).ok();
        let mut bytes = Vec::new();
        _ = file.take(LONGEST_SOURCE).read_to_end(&mut bytes);
        Some(Self { lines: split_lines(path, &decode_text(&bytes)), changed })
    }
}

/// The source files of one recording that have been asked for. Each is read once.
#[derive(Default)]
pub struct SourceFiles {
    by_path: HashMap<Arc<str>, Option<Arc<SourceText>>>,
}

impl SourceFiles {
    /// As [`SourceText::read`].
    pub fn read(&mut self, module: &Module, path: &Arc<str>) -> Option<Arc<SourceText>> {
        self.by_path.entry(path.clone()).or_insert_with(|| SourceText::read(module, path).map(Arc::new)).clone()
    }
}

/// As the compiler of that file numbers them.
fn split_lines(path: &str, text: &str) -> Vec<String> {
    let mut text = text.replace("\r\n", "\n");
    if !ONLY_LINE_FEEDS_COUNT.iter().any(|extension| path.ends_with(extension)) {
        text = text.replace('\r', "\n");
    }
    text.lines().map(|line| printable(&line.replace('\t', "    ")).into_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_as_the_files_compiler_does() {
        for text in ["a\n\nb\n", "a\r\n\r\nb\r\n", "a\r\rb\r", "a\r\r\nb"] {
            assert_eq!(split_lines("main.c", text), ["a", "", "b"], "{text:?}");
        }
        assert_eq!(split_lines("main.rs", "// a\rb\r\nc")[1..], ["c"]);
    }
}
