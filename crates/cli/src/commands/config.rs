//! `config`

use super::{Invocation, Run};
use crate::perfconfig::{self, Config, Item, SETTINGS};
use crate::terminal;
use clap::Parser;
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use oxperf_views::report::{Column, GraphStyle};
use std::io::Write;
use std::path::PathBuf;

/// Show or change the settings in ~/.perfconfig
#[derive(Parser, Debug)]
pub struct Flags {
    /// Show a setting, or change it, as in report.children=false
    #[arg(value_name = "KEY[=VALUE]")]
    settings: Vec<String>,
    /// Show every setting, which is the default
    #[arg(short, long, conflicts_with = "settings")]
    list: bool,
    /// Use only ~/.perfconfig
    #[arg(long, conflicts_with = "system")]
    user: bool,
    /// Use only /etc/perfconfig
    #[arg(long)]
    system: bool,
}

/// Changes one line, and leaves the others and their comments as they are.
fn set(path: &PathBuf, name: &str, value: &str) -> Result<()> {
    let unsupported = || {
        Error::new(format!("oxperf has no setting `{name}`")).suggest(
            name,
            SETTINGS.iter().map(|(key, ..)| *key),
            &format!("it has {}", SETTINGS.iter().map(|(key, ..)| *key).collect::<Vec<_>>().join(", ")),
        )
    };
    let ((_, command, _), (section, key)) =
        SETTINGS.iter().find(|(own, ..)| *own == name).zip(name.split_once('.')).ok_or_else(unsupported)?;
    let flags = Config { entries: vec![(name.to_owned(), value.to_owned())] }.flags_for(command)?;
    if let Ok(mut command) = super::find(&[command.into()]).map(super::Entry::command) {
        crate::flags::Line::read(&command, "", flags)?.matches(&mut command)?;
    }
    match name {
        "report.sort_order" => _ = Column::parse_list(value, &[])?,
        "call-graph.record-mode" => _ = oxperf_events::CallGraph::parse(value)?,
        _ if name.starts_with("call-graph.") && *command == "report" => _ = GraphStyle::default().changed_by(value)?,
        _ => {}
    }
    let (mut lines, mut is_inside, mut place) = (perfconfig::read_lines(path), false, None);
    for (index, line) in lines.iter().enumerate() {
        match perfconfig::parse_line(line) {
            Some(Item::Section(own)) => {
                is_inside = own == section;
                place = place.or(is_inside.then_some(index + 1..index + 1));
            }
            Some(Item::Setting(own, _)) if is_inside && own == key => place = Some(index..index + 1),
            _ => {}
        }
    }
    let line = if value.contains(['#', ';']) {
        format!("\t{key} = \"{}\"", printable(value))
    } else {
        format!("\t{key} = {}", printable(value))
    };
    match place {
        Some(place) => _ = lines.splice(place, [line]),
        None => lines.extend([format!("[{section}]"), line]),
    }
    terminal::write_to(Some(path), |out| Ok(lines.iter().try_for_each(|line| writeln!(out, "{line}"))?)).map(drop)
}

impl Run for Flags {
    fn run(self, _: &Invocation) -> Result<u8> {
        let files: Vec<PathBuf> = perfconfig::system_file()
            .filter(|_| !self.user)
            .into_iter()
            .chain(perfconfig::user_file().filter(|_| !self.system))
            .collect();
        for (name, value) in self.settings.iter().filter_map(|setting| setting.split_once('=')) {
            set(
                files
                    .last()
                    .ok_or_else(|| Error::new("there is no file for settings").help("set HOME or PERF_CONFIG"))?,
                name,
                value,
            )?;
        }
        let entries: std::collections::BTreeMap<String, String> = Config::read(files)?.entries.into_iter().collect();
        let mut shown = entries.iter().filter(|(key, _)| self.settings.is_empty() || self.settings.contains(key));
        terminal::print(|out| Ok(shown.try_for_each(|(key, value)| writeln!(out, "{key}={}", printable(value)))?))
    }
}
