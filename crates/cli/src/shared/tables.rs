//! Tables of summed stacks, which some commands read in the place of a recording.

use super::values;
use clap::Args;
use oxperf_base::text::printable_path;
use oxperf_base::{Error, Result};
use oxperf_fleet::input::{BYTES_TO_RECOGNISE, Input, Workers, may_start_table};
use oxperf_fleet::scope::{Conditions, Scope, parse_time};
use oxperf_format::read::{Reader, starts_recording};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(Args, Clone, Debug, Default)]
pub struct TableFlags {
    /// Of Parquet or pprof, read only the rows with this label; several values of one key are alternatives
    #[arg(long = "where", value_name = "KEY=VALUE")]
    conditions: Vec<String>,
    /// Only intervals that start at this time or later: 2027-01-02, 2027-01-02T12:00 in UTC, or an age such as 2h
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only intervals that start before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

fn time(text: &str) -> Result<i64> {
    let by_age = || {
        let age = values::duration(text)?;
        SystemTime::UNIX_EPOCH.elapsed().ok()?.saturating_sub(age).as_nanos().try_into().ok()
    };
    parse_time(text).or_else(by_age).ok_or_else(|| {
        Error::at("invalid time", text, 0..text.len()).help(
            "write a day such as `2027-01-02`, a time such as `2027-01-02T12:00` or `2027-01-02T13:00+01:00`, \
             or an age such as `2h`",
        )
    })
}

impl TableFlags {
    /// Their names.
    pub const ALL: [&str; 3] = ["--where", "--since", "--until"];

    pub fn conditions(&self) -> Result<Conditions> {
        let mut conditions = Conditions::default();
        for text in &self.conditions {
            conditions.require(text)?;
        }
        conditions.since = self.since.as_deref().map(time).transpose()?;
        conditions.until = self.until.as_deref().map(time).transpose()?;
        if conditions.since.zip(conditions.until).is_some_and(|(since, until)| since >= until) {
            return Err(Error::new("`--until` is not later than `--since`").help("an age counts back from now"));
        }
        Ok(conditions)
    }
}

/// What a path has turned out to hold.
pub enum Found {
    /// A recording, or nothing that can be read, of which the reader of recordings has more to say.
    Other,
    /// A file that is neither a recording nor a table.
    Foreign,
    /// Either of those in a pipe, which cannot be opened again.
    Piped(Box<Reader>),
    /// A table, whose first bytes have been taken.
    Table { start: Vec<u8>, rest: File },
    /// It may hold tables.
    Folder,
}

/// What messages call an input.
pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { printable_path(path) }
}

fn read_up_to(mut file: &File, length: usize, start: &mut Vec<u8>) -> io::Result<()> {
    file.by_ref().take((length - start.len()) as u64).read_to_end(start).map(drop)
}

impl Found {
    /// Goes by the contents, and never by the name.
    pub fn at(path: &Path) -> Result<Self> {
        let is_standard_input = path == Path::new("-");
        if !is_standard_input && path.is_dir() {
            return Ok(if path.join("data").is_file() { Self::Other } else { Self::Folder });
        }
        let opened =
            if is_standard_input { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(path) };
        let Ok(file) = opened else { return Ok(Self::Other) };
        let cannot_read = |error| Error::io(format_args!("cannot read {}", name_of(path)), error);
        let mut start = Vec::new();
        // A recording in a pipe may be slow to bring more.
        read_up_to(&file, size_of::<u64>(), &mut start).map_err(cannot_read)?;
        let is_recording = start[..].try_into().is_ok_and(starts_recording);
        if !is_recording {
            read_up_to(&file, BYTES_TO_RECOGNISE, &mut start).map_err(cannot_read)?;
            if may_start_table(&start) {
                return Ok(Self::Table { start, rest: file });
            }
        }
        if !is_standard_input && path.is_file() {
            return Ok(if is_recording || start.len() < size_of::<u64>() { Self::Other } else { Self::Foreign });
        }
        Ok(Self::Piped(Reader::from_file_after(&start, file, &name_of(path))?.into()))
    }

    /// `None` unless it is a table, or a folder with some.
    pub fn read_table(&self, path: &Path, scope: &Scope, workers: &Workers) -> Result<Option<Input>> {
        match self {
            Self::Table { start, rest } => {
                let name = if path == Path::new("-") { PathBuf::from(name_of(path)) } else { path.to_owned() };
                Input::of_file(start.chain(rest), &name, scope).map(Some)
            }
            Self::Folder => Input::of_folder(path, scope, workers),
            Self::Other | Self::Foreign | Self::Piped(_) => Ok(None),
        }
    }

    /// For one that holds no table: fails where the reader of recordings would speak only of those.
    pub fn refuse_unknown(&self, path: &Path) -> Result<()> {
        let name = name_of(path);
        match self {
            Self::Foreign => {
                Err(Error::new(format!("{name} is not a perf.data recording, nor Parquet, pprof or folded stacks"))
                    .help("make one with `oxperf record`, or name another with `-i FILE`"))
            }
            Self::Folder => Err(Error::new(format!(
                "the folder {name} has no Parquet files, nor the `data` of a recording"
            ))
            .help(
                "an agent writes its first file after one interval; for any other format, name one file with `-i FILE`",
            )),
            Self::Other if name.contains('*') && !path.exists() => Err(Error::new(format!("there is no file {name}"))
                .help("name the folder, and every Parquet file below it is read")),
            _ => Ok(()),
        }
    }

    /// For a command that reads only recordings.
    pub fn refuse_table(&self, path: &Path) -> Result<()> {
        let is_table = match self {
            Self::Table { start, .. } => oxperf_fleet::input::is_start_of_table(start),
            Self::Folder => oxperf_fleet::input::has_tables(path),
            Self::Other | Self::Foreign | Self::Piped(_) => false,
        };
        if !is_table {
            return Ok(());
        }
        Err(Error::new(format!(
            "{} holds summed stacks, and this command needs a perf.data recording, \
             with single samples and their addresses",
            name_of(path)
        ))
        .help("`report`, `flame`, `diff`, `export` and `view` read it"))
    }
}
