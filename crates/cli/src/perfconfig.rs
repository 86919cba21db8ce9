//! `~/.perfconfig`. Each setting that we support stands for flags that go before the user's own.

use oxperf_base::text::decode_text;
use oxperf_base::{Error, Result};
use std::ffi::OsString;
use std::path::PathBuf;

/// A key, the command that it is for, and its flag. A flag that ends in `=` takes the value; others are switches.
pub const SETTINGS: &[(&str, &str, &str)] = &[
    ("buildid.dir", "", "--buildid-dir="),
    ("call-graph.record-mode", "record", "--default-call-graph="),
    ("call-graph.dump-size", "record", "--default-dump-size="),
    ("call-graph.print-type", "report", "--call-graph="),
    ("call-graph.order", "report", "--call-graph="),
    ("call-graph.threshold", "report", "--call-graph="),
    ("call-graph.sort-key", "report", "--call-graph="),
    ("report.children", "report", "--children"),
    ("report.group", "report", "--default-group"),
    ("report.percent-limit", "report", "--percent-limit="),
    ("report.sort_order", "report", "--sort="),
    ("stat.big-num", "stat", "--big-num"),
    ("stat.no-csv-summary", "stat", "--no-csv-summary"),
    ("top.children", "top", "--children"),
];

pub struct Config {
    /// Keys with their sections, such as `report.children`, in the order of the files.
    pub entries: Vec<(String, String)>,
}

pub fn user_file() -> Option<PathBuf> {
    std::env::var_os("PERF_CONFIG")
        .map(PathBuf::from)
        .or_else(|| Some(PathBuf::from(std::env::var_os("HOME")?).join(".perfconfig")))
}

pub fn system_file() -> Option<PathBuf> {
    std::env::var_os("PERF_CONFIG").is_none().then(|| "/etc/perfconfig".into())
}

pub fn read_lines(path: &PathBuf) -> Vec<String> {
    let bytes = Some(path).filter(|path| path.is_file()).and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    decode_text(&bytes).replace("\r\n", "\n").split_terminator(['\n', '\r']).map(str::to_owned).collect()
}

/// What a line holds.
pub enum Item {
    Nothing,
    Section(String),
    Setting(String, String),
}

pub fn parse_line(line: &str) -> Option<Item> {
    let mut is_quoted = false;
    let uncommented = line.chars().take_while(|c| {
        is_quoted ^= *c == '"';
        is_quoted || !matches!(c, '#' | ';')
    });
    let text: String = uncommented.filter(|c| *c != '"').collect();
    let text = text.trim();
    if let Some(rest) = text.strip_prefix('[') {
        return Some(Item::Section(rest.strip_suffix(']')?.trim().to_lowercase()));
    }
    let (key, value) = text.split_once('=').unwrap_or((text, "true"));
    let is_key = key.trim().chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    is_key.then(|| {
        if text.is_empty() { Item::Nothing } else { Item::Setting(key.trim().to_lowercase(), value.trim().to_owned()) }
    })
}

impl Config {
    pub fn read(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let mut entries = Vec::new();
        for path in paths {
            let mut section = String::new();
            for (number, line) in (1..).zip(read_lines(&path)) {
                match parse_line(&line) {
                    Some(Item::Nothing) => {}
                    Some(Item::Section(name)) => section = name,
                    Some(Item::Setting(key, value)) => entries.push((format!("{section}.{key}"), value)),
                    None => {
                        let cause = format!("{}, line {number}: neither a section nor a setting", path.display());
                        return Err(Error::at(cause, &line, 0..line.len())
                            .help("write `[section]` or `key = value`, and `#` before a comment"));
                    }
                }
            }
        }
        Ok(Self { entries })
    }

    pub fn flags_for(&self, command: &str) -> Result<Vec<OsString>> {
        let mut flags = Vec::new();
        for (key, value) in &self.entries {
            let Some((.., flag)) = SETTINGS.iter().find(|(own, owner, _)| own == key && *owner == command) else {
                continue;
            };
            flags.push(match (flag.ends_with('='), &*value.to_lowercase()) {
                (true, _) => format!("{flag}{value}"),
                (false, "true" | "yes" | "on" | "1") => (*flag).to_owned(),
                (false, "false" | "no" | "off" | "0") => flag.replacen("--", "--no-", 1).replace("no-no-", ""),
                (false, _) => {
                    return Err(Error::new(format!("the setting {key} is `{value}`"))
                        .help(format!("make it true or false: `oxperf config {key}=true`")));
                }
            });
        }
        Ok(flags.into_iter().map(OsString::from).collect())
    }
}
