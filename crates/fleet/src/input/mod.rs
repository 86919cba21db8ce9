//! Reads whatever holds a table: a Parquet file, a folder of them, pprof or folded text.

mod alike;
mod folder;
#[cfg(all(test, feature = "parquet"))]
mod tests;

pub use alike::make_alike;
pub use folder::would_be_read;

use crate::scope::{Conditions, Scope};
use crate::{Contents, folded, gzip, layout, parquet, pprof};
use folder::Listing;
use oxperf_base::text::{decode_text, nearest, printable_path};
use oxperf_base::{Diagnostic, Error, Result};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;

/// A file is held in memory while it is read.
const LARGEST_FILE: u64 = 2 << 30;
/// Enough to tell its format by.
pub const BYTES_TO_RECOGNISE: usize = 64 << 10;
const PARQUET_MAGIC: &[u8] = b"PAR1";

/// A table that has been read, and what its reader should be told.
#[derive(Debug, Default)]
pub struct Input {
    /// Its weights may have fractions.
    pub contents: Contents,
    /// What they are to be multiplied by in any case, since those of another input are.
    pub least_factor: u64,
    /// What was skipped, each time with the file's name and the reason.
    pub damage: Vec<String>,
    /// What else makes the result less than it might seem.
    pub warnings: Vec<Diagnostic>,
}

/// How a folder is read.
pub struct Workers<'a> {
    /// No result depends on it.
    pub threads: usize,
    /// Is told the share of the files that is done.
    pub progress: &'a dyn Fn(f64),
}

/// Whether a file that starts with these bytes can hold a table.
pub fn may_start_table(start: &[u8]) -> bool {
    // The first field of pprof is as a rule its types, its first function or mapping, its strings or its time.
    let may_be_pprof = start.first().is_some_and(|tag| [0x0a, 0x12, 0x1a, 0x22, 0x2a, 0x32, 0x48].contains(tag));
    start.starts_with(PARQUET_MAGIC)
        || start.starts_with(gzip::MAGIC)
        || may_be_pprof && start.iter().any(|byte| *byte < b'\t')
        || folded::is_folded(&decode_text(start))
}

/// The same, for a message about a file that will not be read.
pub fn is_start_of_table(start: &[u8]) -> bool {
    let mut inflated = Vec::new();
    _ = gzip::inflating(start).take(BYTES_TO_RECOGNISE as u64).read_to_end(&mut inflated);
    may_start_table(if start.starts_with(gzip::MAGIC) { &inflated } else { start })
}

/// Whether there are Parquet files in a folder or below it.
pub fn has_tables(folder: &Path) -> bool {
    Listing::of(folder, &Conditions::default()).is_ok_and(|listing| listing.is_of_fleet())
}

fn read_all(input: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map_err(|error| match error.raw_os_error() {
        Some(_) => Error::io("it cannot be read", error),
        None => Error::new(format!("it is cut or damaged: {error}")).help("fetch a whole copy"),
    })?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(Error::new(format!("it holds more than {} GiB", LARGEST_FILE >> 30))
            .help("have a query sum it by `stack`, or split it into a folder of files"));
    }
    Ok(bytes)
}

/// Decoded pprof can take 36 times its bytes, so a small file must not unpack to any size.
fn inflate(packed: &[u8]) -> Result<Vec<u8>> {
    const ALWAYS_ALLOWED: u64 = 16 << 20;
    const MOST_GROWTH: u64 = 256;
    let most = ALWAYS_ALLOWED + MOST_GROWTH * packed.len() as u64;
    let bytes = read_all(gzip::inflating(packed).take(most + 1))?;
    if bytes.len() as u64 > most {
        return Err(Error::new(format!("it unpacks to more than {MOST_GROWTH} times its size"))
            .help("if you trust it, unpack it with `gunzip`"));
    }
    Ok(bytes)
}

impl Input {
    /// Reads a file or a pipe. `path` is what messages call it, and its folders may give labels.
    pub fn of_file(file: impl Read, path: &Path, scope: &Scope) -> Result<Self> {
        let name = printable_path(path);
        let input = Self::decode(file, path, scope).map_err(|error| error.prefixed(format_args!("{name}:")))?;
        input.checked(&name, scope)
    }

    fn decode(file: impl Read, path: &Path, scope: &Scope) -> Result<Self> {
        let mut bytes = read_all(file)?;
        if bytes.starts_with(gzip::MAGIC) {
            bytes = inflate(&bytes)?;
        }
        let mut damage = Vec::new();
        let contents = if bytes.starts_with(PARQUET_MAGIC) {
            parquet::read(bytes, &layout::partitions(path.parent().unwrap_or(path)), scope)?
        } else if let Some(document) = pprof::decode(&bytes) {
            pprof::read(&document, scope)?
        } else if let Some(text) = Some(decode_text(&bytes)).filter(|text| folded::is_folded(text)) {
            let (contents, skipped) = folded::read(&text)?;
            damage.extend(skipped.map(|skipped| format!("{}: {skipped}", printable_path(path))));
            contents
        } else if bytes.starts_with(b"PERFILE2") {
            return Err(
                Error::new("it is a recording that has been compressed with gzip").help("unpack it with `gunzip`")
            );
        } else {
            return Err(Error::new("it is not a perf.data recording, nor whole Parquet, pprof or folded stacks")
                .help("name one of those"));
        };
        Ok(Self { contents, damage, ..Self::default() })
    }

    /// Reads every Parquet file in a folder and below it that can match. `None` if it has none at all.
    pub fn of_folder(folder: &Path, scope: &Scope, workers: &Workers) -> Result<Option<Self>> {
        let name = printable_path(folder);
        let listing = Listing::of(folder, &scope.conditions)
            .map_err(|error| Error::io(format_args!("cannot list {name}"), error).help("check its permissions"))?;
        if !listing.is_of_fleet() && listing.unreadable.is_empty() {
            return Ok(None);
        }
        parquet::check_support()?;
        log::debug!("{name}: {} files can match", listing.files.len());
        let mut input = Self::default();
        for (path, error) in listing.unreadable {
            input.note_skipped(&path, &Error::io("it cannot be listed", error));
        }
        input.add_files(&listing.files, scope, workers)?;
        // Of what was not opened, it is not known which labels it has.
        if listing.files.is_empty() {
            return Ok(Some(input));
        }
        let is_whole = listing.keys_passed_over.is_empty() && !listing.has_passed_over_times;
        input.contents.keys.extend(listing.keys_passed_over);
        let what = if is_whole { name } else { format!("the selected part of {name}") };
        input.checked(&what, scope).map(Some)
    }

    fn note_skipped(&mut self, path: &Path, error: &Error) {
        log::debug!("{}: {error}", printable_path(path));
        self.damage.push(format!("{} cannot be used: {}", printable_path(path), error.diagnostic().cause));
    }

    /// Each file is read into a table of its own, so that damage adds nothing, and those are added in order.
    fn add_files(&mut self, paths: &[PathBuf], scope: &Scope, workers: &Workers) -> Result<()> {
        let read = |path: &Path| match std::fs::File::open(path) {
            Ok(file) => parquet::read(read_all(file)?, &layout::partitions(path.parent().unwrap_or(path)), scope),
            // An agent deletes its oldest files at any time.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Contents::default()),
            Err(error) => Err(Error::io("it cannot be opened", error)),
        };
        std::thread::scope(|threads| {
            let mut results = Vec::new();
            for first in 0..workers.threads.min(paths.len()) {
                let (sender, receiver) = sync_channel(1);
                let own = paths.iter().skip(first).step_by(workers.threads);
                let work = move || {
                    for path in own {
                        if sender.send(read(path)).is_err() {
                            break;
                        }
                    }
                };
                let started = std::thread::Builder::new().spawn_scoped(threads, work);
                started.map_err(|error| Error::io("cannot start a thread", error))?;
                results.push(receiver);
            }
            for (index, (path, result)) in paths.iter().zip(results.iter().cycle()).enumerate() {
                (workers.progress)(index as f64 / paths.len() as f64);
                match result.recv().map_err(|_| Error::new("a thread that was reading has ended"))? {
                    Ok(contents) => self.contents.merge(contents),
                    Err(error) => self.note_skipped(path, &error),
                }
            }
            Ok(())
        })
    }

    /// A condition on something that no row can have is a slip, and not a search that finds nothing.
    fn checked(self, name: &str, scope: &Scope) -> Result<Self> {
        let Contents { table, keys, has_times, .. } = &self.contents;
        let has_read_nothing = keys.is_empty() && table.rows().len() == 0 && !self.damage.is_empty();
        if let Some(key) = scope.conditions.keys().find(|key| !keys.contains(*key) && !has_read_nothing) {
            let known: Vec<&str> = keys.iter().map(String::as_str).collect();
            let cure = match nearest(key, known.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if known.is_empty() => "it has none; leave out `--where`".to_owned(),
                None => format!("it has {}", known.join(", ")),
            };
            return Err(Error::new(format!("{name} has no label `{key}`")).help(cure));
        }
        if scope.conditions.is_of_times() && !*has_times && !has_read_nothing {
            return Err(Error::new(format!("{name} has no times to select by"))
                .help("leave out `--since` and `--until`, or have the query keep `time`"));
        }
        Ok(self)
    }

    /// Readies the weights to be rounded. If their fractions matter, they are multiplied.
    pub fn with_whole_weights(mut self, name: &str) -> Result<Self> {
        let own_factor = self.contents.table.factor_for_whole_weights();
        let factor = own_factor.max(self.least_factor);
        self.contents.table.scale(factor).map_err(|error| error.prefixed(format_args!("{name}:")))?;
        if own_factor > 1 {
            let whose = if self.least_factor > 0 { "those of each input" } else { "they" };
            self.warnings.push(Diagnostic::new(
                format!("the weights of {name} have fractions, so {whose} are all multiplied by {factor}"),
                "shares are not affected; whole numbers stay as they are",
            ));
        }
        Ok(self)
    }
}
