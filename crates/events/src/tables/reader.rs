//! Gathers the tables of files and folders, as far as they are for one processor.

use super::file::{self};
use super::fit::{Fit, Verdict};
use super::map::{self, MAP_NAME};
use super::table::{Origin, Table, VendorEvent};
use crate::definitions::Metric;
use crate::owner::Owner;
use crate::processor::Processor;
use oxperf_base::machine::list_folder;
use oxperf_base::text::printable_path;
use oxperf_base::{Diagnostic, Error, Result};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The vendors' trees have their tables up to four folders down.
const DEEPEST_FOLDER: usize = 5;
/// A hundred times the folders of any vendor's tree.
const MOST_FOLDERS: usize = 10_000;
const FETCH: &str = "`oxperf list --fetch` downloads those for this one";

/// All that some tables define.
#[derive(Default)]
pub struct Definitions {
    pub events: Vec<VendorEvent>,
    pub metrics: Vec<Metric>,
    /// About tables that are not for this processor, or may not be.
    pub doubts: Vec<Diagnostic>,
    /// The indices of the events, by name.
    index: HashMap<String, Vec<usize>>,
    read_files: HashSet<PathBuf>,
}

/// A file that has been read, and is not taken yet.
struct Candidate {
    /// As the user would know it.
    path: PathBuf,
    table: Table,
    fit: Fit,
}

impl Candidate {
    fn is_foreign(&self) -> bool {
        matches!(self.fit.verdict, Verdict::Foreign(_))
    }
}

/// What a folder has for a processor.
#[derive(Default)]
struct Findings {
    files: Vec<PathBuf>,
    has_map: bool,
    folders: usize,
}

impl Findings {
    fn search(&mut self, folder: &Path, depth: usize, processor: &Processor) -> Result<()> {
        self.folders += 1;
        if self.folders > MOST_FOLDERS {
            let cause = format!("the search for tables has passed the limit of {MOST_FOLDERS} folders");
            return Err(Error::new(cause).help("name the folder that holds them"));
        }
        if folder.join(MAP_NAME).is_file() {
            self.has_map = true;
            let rows = map::parse(&file::read_text(&folder.join(MAP_NAME))?);
            if rows.is_empty() {
                return Err(Error::new(format!("{} names no table", printable_path(&folder.join(MAP_NAME))))
                    .help("its columns are the processor, a version, a path and a kind such as `core`"));
            }
            for row in map::rows_for(&rows, processor) {
                match folder.join(&row.path) {
                    path if path.is_dir() => self.files.extend(tables_in(&path)),
                    path if path.is_file() => self.files.push(path),
                    path => log::debug!("{} is in the map, but not there", printable_path(&path)),
                }
            }
            return Ok(());
        }
        let tables = tables_in(folder);
        if tables.is_empty() && depth < DEEPEST_FOLDER {
            for name in list_folder(folder).iter().filter(|name| !name.starts_with('.') && folder.join(name).is_dir()) {
                self.search(&folder.join(name), depth + 1, processor)?;
            }
        }
        self.files.extend(tables);
        Ok(())
    }
}

fn tables_in(folder: &Path) -> Vec<PathBuf> {
    list_folder(folder).iter().filter(|name| file::is_table(name)).map(|name| folder.join(name)).collect()
}

/// Of the tables for several revisions of one Arm core, keeps the latest that is not newer than the core.
fn keep_best_revisions(candidates: &mut Vec<Candidate>, processor: &Processor) {
    let design =
        |candidate: &Candidate| if let Origin::Arm(_, midr) = candidate.table.origin { Some(midr) } else { None };
    for core in processor.midrs() {
        let revisions = candidates.iter().filter_map(design).filter(|midr| midr.design() == core.design());
        let best = revisions.max_by_key(|midr| (core.is_at_least(*midr), midr.revision()));
        candidates.retain(|candidate| {
            design(candidate).is_none_or(|midr| midr.design() != core.design() || Some(midr) == best)
        });
    }
}

impl Definitions {
    /// Reads a file, whatever processor it is for, or those of a folder that are for this one.
    pub fn read(&mut self, path: &Path, processor: &Processor) -> Result<()> {
        if !path.is_dir() {
            return self.candidate(path, processor)?.map_or(Ok(()), |candidate| self.take(candidate, processor));
        }
        let mut findings = Findings::default();
        findings.search(path, 0, processor)?;
        let mut candidates = Vec::new();
        for path in &findings.files {
            candidates.extend(self.candidate(path, processor)?);
        }
        // A folder for one other processor is taken like a file for it.
        let is_of_one =
            !findings.has_map && candidates.windows(2).all(|pair| pair[0].fit.verdict == pair[1].fit.verdict);
        let has_tables = findings.has_map || !candidates.is_empty();
        candidates.retain(|candidate| is_of_one || !candidate.is_foreign());
        keep_best_revisions(&mut candidates, processor);
        if candidates.is_empty() && has_tables {
            let cause = format!("{} has no tables for this processor, {processor}", printable_path(path));
            self.doubts.push(Diagnostic::new(cause, format!("name one of its files to use that anyway; {FETCH}")));
        }
        for candidate in candidates {
            self.take(candidate, processor)?;
        }
        Ok(())
    }

    /// `None` for a file that has been taken already.
    fn candidate(&self, path: &Path, processor: &Processor) -> Result<Option<Candidate>> {
        let canonical = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.read_files.contains(&canonical) {
            return Ok(None);
        }
        let table = file::read(path)?;
        let fit = Fit::of(&canonical, &table.origin, processor)?;
        Ok(Some(Candidate { path: path.to_owned(), table, fit }))
    }

    fn take(&mut self, Candidate { path, mut table, fit }: Candidate, processor: &Processor) -> Result<()> {
        if !self.read_files.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
            return Ok(());
        }
        let name = printable_path(&path);
        log::debug!("{name} has {} events and {} metrics", table.events.len(), table.metrics.len());
        let mut caveat: Option<Arc<str>> = None;
        match &fit.verdict {
            Verdict::Fits => {}
            Verdict::Foreign(other) => {
                let cause = format!("{name} is for {other}, not for this processor, {processor}");
                caveat = Some(cause.as_str().into());
                self.doubts.push(Diagnostic::new(cause, FETCH));
            }
            Verdict::Unmapped => self.doubts.push(Diagnostic::new(
                format!("nothing says whether {name} is for this processor, {processor}"),
                format!("keep Intel's {MAP_NAME} in its folder, or in one above"),
            )),
        }
        let has_metrics = !table.metrics.is_empty();
        let settle = |owner: &mut Owner| match (&*owner, &fit.cores) {
            (Owner::ArmCores(_), _) | (_, Some(Owner::ArmCores(_)))
                if caveat.is_some() && !matches!(owner, Owner::Unit(_)) =>
            {
                *owner = Owner::Cores
            }
            (Owner::Cores | Owner::SomeCore, Some(cores)) => *owner = cores.clone(),
            _ => {}
        };
        for event in &mut table.events {
            settle(&mut event.owner);
            event.alias.caveat.clone_from(&caveat);
        }
        for metric in &mut table.metrics {
            settle(&mut metric.owner);
            metric.caveat.clone_from(&caveat);
        }
        self.add(table);
        for path in fit.event_files.iter().filter(|path| has_metrics && path.is_file()) {
            self.read(path, processor)?;
        }
        Ok(())
    }

    /// The first event of a name counts, and the last metric.
    fn add(&mut self, table: Table) {
        for event in table.events {
            self.index.entry(event.alias.name.clone()).or_default().push(self.events.len());
            self.events.push(event);
        }
        for metric in table.metrics {
            self.metrics.retain(|known| known.owner != metric.owner || !known.name.eq_ignore_ascii_case(&metric.name));
            self.metrics.push(metric);
        }
    }

    /// From what `perf list` has printed on this machine.
    pub fn of_listing(text: &str) -> Result<Self, String> {
        let mut definitions = Self::default();
        definitions.add(file::parse(text, None)?);
        Ok(definitions)
    }

    /// For whichever PMU.
    pub fn events_named(&self, name: &str) -> impl Iterator<Item = &VendorEvent> {
        self.index.get(&name.to_lowercase()).into_iter().flatten().map(|index| &self.events[*index])
    }
}
