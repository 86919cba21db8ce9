//! `help` and `version`

use super::{COMMANDS, Entry, Invocation, MISSING, Run};
use crate::flags::names;
use crate::terminal;
use clap::Parser;
use oxperf_base::Result;
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

const ABOUT: &str = "Linux perf, written anew in Rust";

/// List the commands, or describe one
#[derive(Parser, Debug)]
pub struct Flags {
    #[arg(value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Print completions for a shell
    #[arg(long, value_name = "SHELL")]
    completions: Option<clap_complete::Shell>,
    /// Write manual pages into a folder
    #[arg(long, value_name = "DIR")]
    man_pages: Option<PathBuf>,
    /// Print, as Markdown, which flags each command takes and which of perf's it refuses
    #[arg(long)]
    compatibility: bool,
}

/// The commands below some words, as a tree.
fn subcommands(prefix: &str) -> Vec<clap::Command> {
    let mut words: Vec<&'static str> =
        COMMANDS.iter().filter_map(|entry| entry.name.strip_prefix(prefix)?.split(' ').next()).collect();
    words.dedup();
    let command = |word: &'static str| {
        let named = COMMANDS.iter().find(|entry| entry.name == format!("{prefix}{word}")).map(Entry::command);
        named
            .unwrap_or_default()
            .name(word)
            .disable_help_subcommand(true)
            .subcommands(subcommands(&format!("{prefix}{word} ")))
    };
    words.into_iter().map(command).collect()
}

fn whole_program() -> clap::Command {
    clap::Command::new("oxperf")
        .about(ABOUT)
        .version(env!("CARGO_PKG_VERSION"))
        .disable_help_subcommand(true)
        .subcommands(subcommands(""))
}

/// Such as `` `-i --input` ``.
fn spell(short: Option<char>, long: Option<&str>) -> String {
    let spellings = [short.map(|short| format!("-{short}")), long.map(|long| format!("--{long}"))];
    format!("`{}`", spellings.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

fn print_compatibility(out: &mut dyn Write) -> std::io::Result<()> {
    writeln!(out, "oxperf does not have these commands: `{}`.", MISSING.join("`, `"))?;
    for entry in COMMANDS {
        let command = entry.command();
        let is_listed = |flag: &&clap::Arg| !flag.is_positional() && !flag.is_hide_set() && flag.get_id() != "help";
        let working: Vec<String> =
            command.get_arguments().filter(is_listed).map(|flag| spell(flag.get_short(), flag.get_long())).collect();
        let refused: Vec<String> = names(entry.refused).map(|(short, long)| spell(short, Some(long))).collect();
        writeln!(out, "\n### {}\n", entry.name)?;
        for (label, flags) in [("Work", working), ("Refused", refused)] {
            writeln!(out, "- {label}: {}", if flags.is_empty() { "none".to_owned() } else { flags.join(", ") })?;
        }
    }
    Ok(())
}

fn print_commands(out: &mut dyn Write) -> std::io::Result<()> {
    writeln!(out, "{ABOUT}\n\nUsage: oxperf [--buildid-dir DIR] COMMAND [FLAGS]\n")?;
    for entry in COMMANDS {
        writeln!(out, "  {:<21} {}", entry.name, entry.command().get_about().unwrap_or_default())?;
    }
    writeln!(out, "\n`oxperf COMMAND -h` lists a command's flags. To start: oxperf profile -- ./your-program")
}

impl Run for Flags {
    const REFUSED: &'static str = "a|all i|info m|man w|web";

    fn run(self, _: &Invocation) -> Result<u8> {
        if let Some(folder) = &self.man_pages {
            return clap_mangen::generate_to(whole_program(), folder)
                .map(|()| 0)
                .map_err(|error| terminal::cannot_create(folder, error));
        }
        terminal::print(|out| {
            if let Some(shell) = self.completions {
                let mut text = Vec::new();
                clap_complete::generate(shell, &mut whole_program(), "oxperf", &mut text);
                out.write_all(&text)?;
            } else if self.compatibility {
                print_compatibility(out)?;
            } else if self.command.is_empty() {
                print_commands(out)?;
            } else {
                write!(out, "{}", super::find(&self.command)?.command().render_help())?;
            }
            Ok(())
        })
    }
}

/// Show the version
#[derive(Parser, Debug)]
pub struct VersionFlags {}

impl Run for VersionFlags {
    const REFUSED: &'static str = "build-options";

    fn run(self, _: &Invocation) -> Result<u8> {
        terminal::print(|out| Ok(writeln!(out, "oxperf version {}", env!("CARGO_PKG_VERSION"))?))
    }
}
