//! Opens the inputs of the commands that read both recordings and tables of stacks.

use super::input::{InputFlags, ReadingFlags, without_input_flag};
use super::opened::OpenRecording;
use super::tables::{Found, TableFlags, name_of};
use crate::command::Invocation;
use crate::terminal::Progress;
use oxperf_analysis::query::table_requirements::needs_recording;
use oxperf_analysis::{Analysis, table};
use oxperf_base::{Error, Result};
use oxperf_fleet::input::{Input, Workers, make_alike};
use oxperf_fleet::scope::{Kept, Scope};
use std::path::Path;

enum Source {
    /// Only its header has been read.
    Recording(Box<OpenRecording>),
    Table(Box<Input>),
}

/// How one command reads all its inputs.
pub struct Sources<'a> {
    reading: &'a ReadingFlags,
    scope: Scope,
    invocation: &'a Invocation,
}

impl<'a> Sources<'a> {
    /// `kept` is what the command needs of a table.
    pub fn new(reading: &'a ReadingFlags, tables: &TableFlags, kept: Kept, invocation: &'a Invocation) -> Result<Self> {
        Ok(Self { reading, scope: Scope { conditions: tables.conditions()?, kept }, invocation })
    }

    fn read_table(&self, found: &Found, path: &Path) -> Result<Option<Input>> {
        let bar = Progress::on_terminal();
        let progress = &|share| {
            if let Some(bar) = &bar {
                bar.show("reading", share);
            }
        };
        let threads = self.reading.options(self.invocation)?.threads;
        let input = found.read_table(path, &self.scope, &Workers { threads, progress })?;
        if input.is_some() && self.reading.max_stack.is_some() {
            return Err(needs_recording("`--max-stack`", "samples").help("a query can cut `stack`"));
        }
        Ok(input)
    }

    /// A table names no file to be opened, so it may be anybody's.
    fn find(&self, path: &Path) -> Result<Source> {
        let found = Found::at(path)?;
        if let Some(input) = self.read_table(&found, path)? {
            return Ok(Source::Table(input.into()));
        }
        found.refuse_unknown(path)?;
        let opened = self.reading.open_recording(found, path, self.invocation, true)?;
        if !self.scope.conditions.is_all() {
            return Err(Error::new(format!("{} is a recording, and has neither labels nor dates", name_of(path)))
                .help(
                    "select with `--comms`, `--pid` and `--time`; `--where`, \
                    `--since` and `--until` are for Parquet and pprof",
                ));
        }
        Ok(Source::Recording(opened.into()))
    }

    fn open_table(&self, input: Input, path: &Path) -> Result<OpenRecording> {
        let is_empty = input.contents.table.rows().len() == 0;
        let analysis = Analysis::of_table(input, &name_of(path), self.reading.options(self.invocation)?)?;
        let opened = OpenRecording::of_table(analysis, self.reading.strict);
        // It lacks every label and part too, which would be the wrong thing to complain of.
        if is_empty { Err(opened.no_samples()) } else { Ok(opened) }
    }

    fn finish_opening(&self, source: Source, path: &Path) -> Result<OpenRecording> {
        match source {
            Source::Recording(opened) => Ok(*opened),
            Source::Table(input) => self.open_table(*input, path),
        }
    }

    pub fn open(&self, path: &Path) -> Result<OpenRecording> {
        self.finish_opening(self.find(path)?, path)
    }

    fn as_table(&self, source: Source) -> Result<Input> {
        match source {
            Source::Table(input) => Ok(*input),
            Source::Recording(opened) => {
                let input = table::input_of(&opened.analysis, self.scope.kept.lines);
                opened.clear_progress();
                let input = input?;
                if input.contents.table.rows().len() == 0 { Err(opened.no_samples()) } else { Ok(input) }
            }
        }
    }

    /// If any is a table, all become tables that tell as much as each other.
    fn compared(&self, sources: Vec<Source>, paths: &[&Path]) -> Result<Vec<OpenRecording>> {
        if sources.iter().all(|source| matches!(source, Source::Recording(_))) {
            return sources.into_iter().zip(paths).map(|(source, path)| self.finish_opening(source, path)).collect();
        }
        let mut inputs = sources.into_iter().map(|source| self.as_table(source)).collect::<Result<Vec<_>>>()?;
        make_alike(&mut inputs);
        inputs.into_iter().zip(paths).map(|(input, path)| self.open_table(input, path)).collect()
    }

    /// For inputs that are to be compared.
    pub fn open_all(&self, paths: &[&Path]) -> Result<Vec<OpenRecording>> {
        self.compared(paths.iter().map(|path| self.find(path)).collect::<Result<_>>()?, paths)
    }

    /// That of `-i`, and that of any `--diff`.
    pub fn open_with_base(
        &self,
        input: &InputFlags,
        base: Option<&Path>,
    ) -> Result<(OpenRecording, Option<OpenRecording>)> {
        let path = input.path();
        let Some(base) = base else { return Ok((self.open(path)?, None)) };
        let sources =
            vec![self.find(path)?, self.find(base).map_err(|error| without_input_flag(error, "--diff FILE"))?];
        let mut both = self.compared(sources, &[path, base])?;
        Ok((both.remove(0), both.pop()))
    }
}
