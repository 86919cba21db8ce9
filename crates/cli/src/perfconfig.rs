//! `~/.perfconfig`. Each setting that we support stands for flags that go before the user's own.

use oxperf_base::text::{decode_text, printable};
use oxperf_base::{Error, Result};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// A setting that we support.
pub struct Setting {
    /// With its section, such as `report.children`.
    pub name: &'static str,
    /// The command that it is for; empty for the flags before any command.
    pub command: &'static str,
    /// One that ends in `=` takes the value; others are switches.
    flag: &'static str,
}

const fn setting(name: &'static str, command: &'static str, flag: &'static str) -> Setting {
    Setting { name, command, flag }
}

const SETTINGS: &[Setting] = &[
    setting("buildid.dir", "", "--buildid-dir="),
    setting("call-graph.record-mode", "record", "--default-call-graph="),
    setting("call-graph.dump-size", "record", "--default-dump-size="),
    setting("call-graph.print-type", "report", "--call-graph="),
    setting("call-graph.order", "report", "--call-graph="),
    setting("call-graph.threshold", "report", "--call-graph="),
    setting("call-graph.sort-key", "report", "--call-graph="),
    setting("report.children", "report", "--children"),
    setting("report.group", "report", "--default-group"),
    setting("report.percent-limit", "report", "--percent-limit="),
    setting("report.sort_order", "report", "--sort="),
    setting("stat.big-num", "stat", "--big-num"),
    setting("stat.no-csv-summary", "stat", "--no-csv-summary"),
    setting("top.children", "top", "--children"),
];

impl Setting {
    /// Fails with a suggestion if we do not support it.
    pub fn named(name: &str) -> Result<&'static Self> {
        SETTINGS.iter().find(|setting| setting.name == name).ok_or_else(|| {
            let names: Vec<&str> = SETTINGS.iter().map(|setting| setting.name).collect();
            let cure = format!("it has {}", names.join(", "));
            Error::new(format!("oxperf has no setting `{name}`")).suggest(name, names, &cure)
        })
    }

    /// The flag that a value stands for.
    pub fn flag(&self, value: &str) -> Result<OsString> {
        let Self { name, flag, .. } = *self;
        let flag = match &*value.to_lowercase() {
            _ if flag.ends_with('=') => format!("{flag}{value}"),
            "true" | "yes" | "on" | "1" => flag.to_owned(),
            "false" | "no" | "off" | "0" => match flag.strip_prefix("--no-") {
                Some(opposite) => format!("--{opposite}"),
                None => flag.replacen("--", "--no-", 1),
            },
            _ => {
                return Err(Error::new(format!("the setting {name} is `{value}`"))
                    .help(format!("make it true or false: `oxperf config {name}=true`")));
            }
        };
        Ok(flag.into())
    }

    /// Gives it a value among a file's lines, and leaves the others and their comments as they are.
    pub fn set_in(&self, lines: &mut Vec<String>, value: &str) {
        let (section, key) = self.name.split_once('.').unwrap_or_default();
        let mut is_inside = false;
        // Its last line, or else the gap after its section's heading.
        let mut place = None;
        for (index, line) in lines.iter().enumerate() {
            match parse_line(line) {
                Some(Item::Section(name)) => {
                    is_inside = name == section;
                    if is_inside && place.is_none() {
                        place = Some(index + 1..index + 1);
                    }
                }
                Some(Item::Setting { key: found, .. }) if is_inside && found == key => place = Some(index..index + 1),
                _ => {}
            }
        }
        let quote = if value.contains(COMMENT_MARKS) { "\"" } else { "" };
        let line = format!("\t{key} = {quote}{}{quote}", printable(value));
        match place {
            Some(place) => _ = lines.splice(place, [line]),
            None => lines.extend([format!("[{section}]"), line]),
        }
    }
}

/// The user's own settings.
pub fn user_file() -> Option<PathBuf> {
    std::env::var_os("PERF_CONFIG")
        .map(PathBuf::from)
        .or_else(|| Some(PathBuf::from(std::env::var_os("HOME")?).join(".perfconfig")))
}

/// Those of all users, unless `PERF_CONFIG` names the one file to read.
pub fn system_file() -> Option<PathBuf> {
    std::env::var_os("PERF_CONFIG").is_none().then(|| "/etc/perfconfig".into())
}

/// A file that cannot be read has none.
pub fn read_lines(path: &Path) -> Vec<String> {
    let bytes = if path.is_file() { std::fs::read(path).unwrap_or_default() } else { Vec::new() };
    decode_text(&bytes).replace("\r\n", "\n").split_terminator(['\n', '\r']).map(str::to_owned).collect()
}

const COMMENT_MARKS: [char; 2] = ['#', ';'];

/// What a line holds.
enum Item {
    Nothing,
    Section(String),
    Setting { key: String, value: String },
}

fn without_comment_and_quotes(line: &str) -> String {
    let mut text = String::new();
    let mut is_quoted = false;
    for character in line.chars() {
        match character {
            '"' => is_quoted = !is_quoted,
            _ if !is_quoted && COMMENT_MARKS.contains(&character) => break,
            _ => text.push(character),
        }
    }
    text
}

fn parse_line(line: &str) -> Option<Item> {
    let text = without_comment_and_quotes(line);
    let text = text.trim();
    if text.is_empty() {
        return Some(Item::Nothing);
    }
    if let Some(rest) = text.strip_prefix('[') {
        return Some(Item::Section(rest.strip_suffix(']')?.trim().to_lowercase()));
    }
    let (key, value) = text.split_once('=').unwrap_or((text, "true"));
    let is_key = key.trim().chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character));
    is_key.then(|| Item::Setting { key: key.trim().to_lowercase(), value: value.trim().to_owned() })
}

/// All settings of some files, also those that only perf knows.
pub struct PerfConfig {
    /// Names and values, in the order of the files.
    pub entries: Vec<(String, String)>,
}

impl PerfConfig {
    /// Fails on a line that means nothing.
    pub fn read(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let mut entries = Vec::new();
        for path in paths {
            let mut section = String::new();
            for (number, line) in (1..).zip(read_lines(&path)) {
                match parse_line(&line) {
                    Some(Item::Nothing) => {}
                    Some(Item::Section(name)) => section = name,
                    Some(Item::Setting { key, value }) => entries.push((format!("{section}.{key}"), value)),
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

    /// The flags that its settings for one command stand for.
    pub fn flags_for(&self, command: &str) -> Result<Vec<OsString>> {
        let mut flags = Vec::new();
        for (name, value) in &self.entries {
            if let Some(setting) = SETTINGS.iter().find(|setting| setting.name == name && setting.command == command) {
                flags.push(setting.flag(value)?);
            }
        }
        Ok(flags)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_that_is_off_becomes_its_opposite() {
        let flag = |name, value| Setting::named(name).unwrap().flag(value).ok();
        assert_eq!(flag("report.children", "Off"), Some("--no-children".into()));
        assert_eq!(flag("stat.no-csv-summary", "0"), Some("--csv-summary".into()));
        assert_eq!(flag("report.sort_order", "no"), Some("--sort=no".into()));
        assert_eq!(flag("report.children", "perhaps"), None);
    }

    #[test]
    fn a_value_goes_into_its_own_section() {
        let mut lines = ["[top]", "children = 1", "[Report] # mine", "group"].map(String::from).to_vec();
        for (name, value) in [("report.children", "no"), ("report.group", "no"), ("buildid.dir", "a#b")] {
            Setting::named(name).unwrap().set_in(&mut lines, value);
        }
        let expected = "[top]|children = 1|[Report] # mine|\tchildren = no|\tgroup = no|[buildid]|\tdir = \"a#b\"";
        assert_eq!(lines.join("|"), expected);
    }
}
