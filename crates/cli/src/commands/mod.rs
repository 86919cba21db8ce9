//! The commands, and the way from a command line to one of them.

mod annotate;
mod archive;
mod bench;
mod buildid_cache;
mod buildid_list;
mod config;
mod data;
mod diff;
mod doctor;
mod evlist;
mod export;
mod flame;
mod ftrace;
mod help;
mod inject;
mod kvm;
mod list;
mod lock;
mod probe;
mod profile;
mod record;
mod report;
mod sched;
mod script;
mod stat;
mod top;
mod trace;

use crate::flags::{self, Line};
use crate::invocation::Invocation;
use crate::perfconfig::{self, PerfConfig};
use clap::{ArgMatches, Parser};
use oxperf_base::{Error, Result};
use oxperf_symbols::cache::Cache;
use std::ffi::OsString;

pub trait Run: Parser {
    /// perf's flags for this command that we do not have, like `a|all-cpus kcore`.
    const REFUSED: &'static str = "";

    /// Gives the exit status.
    fn run(self, invocation: &Invocation) -> Result<u8>;
}

pub struct Entry {
    /// One word, or several for a subcommand.
    pub name: &'static str,
    pub refused: &'static str,
    define: fn() -> clap::Command,
    run: fn(&ArgMatches, &Invocation) -> Result<u8>,
}

impl Entry {
    const fn new<T: Run>(name: &'static str) -> Self {
        let run = |matches: &ArgMatches, invocation: &Invocation| {
            T::from_arg_matches(matches).map_err(|error| Error::new(error.to_string()))?.run(invocation)
        };
        Self { name, refused: T::REFUSED, define: T::command, run }
    }

    pub fn command(&self) -> clap::Command {
        flags::prepare((self.define)(), self.name)
    }
}

pub const COMMANDS: &[Entry] = &[
    Entry::new::<profile::Flags>("profile"),
    Entry::new::<record::Flags>("record"),
    Entry::new::<report::Flags>("report"),
    Entry::new::<script::Flags>("script"),
    Entry::new::<flame::Flags>("flame"),
    Entry::new::<annotate::Flags>("annotate"),
    Entry::new::<diff::Flags>("diff"),
    Entry::new::<top::Flags>("top"),
    Entry::new::<export::Flags>("export"),
    Entry::new::<stat::Flags>("stat"),
    Entry::new::<stat::RecordFlags>("stat record"),
    Entry::new::<stat::ReportFlags>("stat report"),
    Entry::new::<trace::Flags>("trace"),
    Entry::new::<sched::RecordFlags>("sched record"),
    Entry::new::<sched::LatencyFlags>("sched latency"),
    Entry::new::<sched::HistoryFlags>("sched timehist"),
    Entry::new::<lock::RecordFlags>("lock record"),
    Entry::new::<lock::ContentionFlags>("lock contention"),
    Entry::new::<lock::HoldFlags>("lock hold"),
    Entry::new::<ftrace::LatencyFlags>("ftrace latency"),
    Entry::new::<kvm::RecordFlags>("kvm stat record"),
    Entry::new::<kvm::ReportFlags>("kvm stat report"),
    Entry::new::<kvm::LiveFlags>("kvm stat live"),
    Entry::new::<probe::Flags>("probe"),
    Entry::new::<bench::Flags>("bench"),
    Entry::new::<bench::PipeFlags>("bench sched pipe"),
    Entry::new::<bench::MessagingFlags>("bench sched messaging"),
    Entry::new::<bench::SyscallFlags>("bench syscall basic"),
    Entry::new::<bench::CopyFlags>("bench mem memcpy"),
    Entry::new::<bench::FillFlags>("bench mem memset"),
    Entry::new::<bench::MapFlags>("bench mem mmap"),
    Entry::new::<bench::HashFlags>("bench futex hash"),
    Entry::new::<bench::WakeFlags>("bench futex wake"),
    Entry::new::<list::Flags>("list"),
    Entry::new::<evlist::Flags>("evlist"),
    Entry::new::<archive::Flags>("archive"),
    Entry::new::<inject::Flags>("inject"),
    Entry::new::<data::Flags>("data convert"),
    Entry::new::<buildid_list::Flags>("buildid-list"),
    Entry::new::<buildid_cache::Flags>("buildid-cache"),
    Entry::new::<doctor::Flags>("doctor"),
    Entry::new::<config::Flags>("config"),
    Entry::new::<help::Flags>("help"),
    Entry::new::<help::VersionFlags>("version"),
];

/// perf's commands that we do not have.
pub const MISSING: &[&str] =
    &["c2c", "check", "daemon", "iostat", "kallsyms", "kmem", "kwork", "mem", "test", "timechart"];

/// The command that some words start with. As in perf, three letters are enough for a subcommand.
pub fn find(words: &[OsString]) -> Result<&'static Entry> {
    let word = |index: usize| words.get(index).map(|word| word.to_string_lossy()).unwrap_or_default();
    let is_meant = |entry: &&Entry| {
        entry.name.split(' ').enumerate().all(|(index, own)| {
            own == word(index) || (index > 0 && word(index).len() > 2 && own.starts_with(&*word(index)))
        })
    };
    COMMANDS.iter().filter(is_meant).max_by_key(|entry| entry.name.len()).ok_or_else(|| {
        let first = word(0);
        let forms: Vec<&str> =
            COMMANDS.iter().map(|entry| entry.name).filter(|name| name.split(' ').next() == Some(&first)).collect();
        flags::usage(match () {
            _ if !forms.is_empty() => Error::new(format!("`{first}` needs a subcommand that oxperf has"))
                .help(format!("use `{}`", forms.join("`, `"))),
            _ if MISSING.contains(&&*first) => {
                Error::new(format!("oxperf does not have perf's `{first}`")).help("`oxperf help` lists the commands")
            }
            _ => Error::new(format!("unknown command `{first}`")).suggest(
                &first,
                COMMANDS.iter().map(|entry| entry.name),
                "`oxperf help` lists the commands",
            ),
        })
    })
}

fn cache_in(directory: Option<OsString>) -> Result<Option<Cache>> {
    let limit = std::env::var("OXPERF_CACHE_LIMIT")
        .map_or(Ok(oxperf_symbols::cache::DEFAULT_LIMIT), |text| crate::shared::values::size(&text))?;
    let directory = directory.map(Into::into).or_else(Cache::default_directory);
    Ok(directory
        .filter(|directory| *directory != std::path::Path::new("/dev/null"))
        .map(|directory| Cache { directory, limit }))
}

/// perf takes the flags that these commands share before the subcommand.
fn move_flags_after_subcommand(words: &mut Vec<OsString>) {
    let depth = match words[0].to_str() {
        Some("sched" | "lock") => 1,
        Some("kvm") => 2,
        Some("bench") => return bench::move_common_flags(words),
        _ => return,
    };
    let mut place = 1;
    while let Some(flag) = words.get(place).and_then(|word| word.to_str()).filter(|word| word.starts_with('-')) {
        place += 1 + usize::from(["-i", "--input", "-o", "--output"].contains(&flag));
    }
    words.get_mut(1..place + depth).into_iter().for_each(|words| words.rotate_right(depth));
}

pub fn dispatch(words: Vec<OsString>) -> Result<u8> {
    // Whoever has broken their settings may need help to mend them.
    let is_about_us = words
        .first()
        .is_none_or(|word| ["help", "-h", "--help", "version", "-v", "--version"].iter().any(|own| word == own));
    let config = PerfConfig::read(
        perfconfig::system_file().into_iter().chain(perfconfig::user_file()).filter(|_| !is_about_us),
    )?;
    let (mut words, mut cache_directory) = ([config.flags_for("")?, words].concat(), None);
    while let Some(flag) =
        words.first().map(|word| word.to_string_lossy().into_owned()).filter(|word| word.starts_with('-'))
    {
        words.remove(0);
        match (&*flag, flag.strip_prefix("--buildid-dir=")) {
            (_, Some(directory)) => cache_directory = Some(directory.into()),
            ("--buildid-dir", _) if !words.is_empty() => cache_directory = Some(words.remove(0)),
            // We never page.
            ("--no-pager", _) => {}
            ("-h" | "--help", _) => words.insert(0, "help".into()),
            ("-v" | "-vv" | "--version", _) => words.insert(0, "version".into()),
            _ => {
                return Err(flags::usage(
                    Error::new(format!("oxperf does not support `{flag}` before a command"))
                        .help("those that it does are --buildid-dir DIR, --no-pager, --version and --help"),
                ));
            }
        }
    }
    if words.is_empty() {
        words.push("help".into());
    }
    move_flags_after_subcommand(&mut words);
    let entry = find(&words)?;
    let mut command = entry.command();
    let line = Line::read(
        &command,
        entry.refused,
        [config.flags_for(entry.name)?, words.split_off(entry.name.split(' ').count())].concat(),
    )?;
    match line.matches(&mut command)? {
        Some(matches) => {
            crate::logging::install(line.flags.iter().any(|(flag, _)| flag == "--verbose"));
            (entry.run)(&matches, &Invocation { line, cache: cache_in(cache_directory)?, janitors: Default::default() })
        }
        None => Ok(0),
    }
}
