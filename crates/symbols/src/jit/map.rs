//! Reads a perf map file, `/tmp/perf-PID.map`.

use super::{JitCode, JitFunction};
use oxperf_base::{Address, Nanos};

impl JitCode {
    /// Reads lines of `START SIZE name`, in hexadecimal. A line that is not one costs only itself.
    pub fn from_map(text: &str) -> Self {
        let mut code = Self::default();
        for line in text.split(['\n', '\r']).map(str::trim) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            match parse_line(line) {
                Some(function) => code.add(function),
                None => code.is_damaged = true,
            }
        }
        code
    }
}

pub(super) fn parse_line(line: &str) -> Option<JitFunction> {
    let (start, rest) = line.split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    Some(JitFunction {
        name: name.trim_start().into(),
        start: Address(parse_hex(start)?),
        size: parse_hex(size)?,
        time: Nanos::ZERO,
        code: None,
        lines: Default::default(),
        call_frames: None,
    })
}

fn parse_hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.trim_start_matches("0x").trim_start_matches("0X"), 16).ok()
}
