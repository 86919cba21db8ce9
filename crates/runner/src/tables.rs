//! Tables of events that the user has not named: those that were fetched from their vendor, and perf's.

use oxperf_base::text::{decode_text, printable, printable_path};
use oxperf_base::{Error, Result};
use oxperf_capture::{Notice, Notify};
use oxperf_events::tables::LARGEST_FILE;
use oxperf_events::tables::published::{self, Published};
use oxperf_events::{Catalog, FurtherTables};
use oxperf_symbols::cache::Cache;
use oxperf_symbols::http;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

/// Below the user's cache.
const FOLDER: &str = "event-tables";
/// Keeps us from asking perf. It is set for the perf that we ask, which may be an oxperf under that name.
const NO_PERF: &str = "OXPERF_NO_PERF_EVENTS";
const LONGEST_WAIT_FOR_PERF: Duration = Duration::from_secs(10);
const OTHER_WAYS: &str = "`--url` names a mirror, and `--events-file` reads a table that you have";

/// Where a command looks for a name that it does not find otherwise.
pub fn further() -> FurtherTables {
    FurtherTables { cache: Cache::default_directory().map(|cache| cache.join(FOLDER)), ask_perf: Some(ask_perf) }
}

/// Its JSON, which came with 6.2, has metrics too.
fn ask_perf() -> Option<String> {
    if std::env::var_os(NO_PERF).is_some() {
        return None;
    }
    output_of_perf(&["list", "--json", "pmu", "metric"]).or_else(|| output_of_perf(&["list", "--details", "pmu"]))
}

fn output_of_perf(arguments: &[&str]) -> Option<String> {
    log::debug!("asking `perf {}`", arguments.join(" "));
    let mut command = Command::new("perf");
    command.args(arguments).env(NO_PERF, "1").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().ok()?;
    let mut pipe = child.stdout.take()?.take(LARGEST_FILE);
    let (sender, receiver) = std::sync::mpsc::channel();
    let reader = crate::threads::spawn("perf-list", move || {
        let mut bytes = Vec::new();
        _ = sender.send(pipe.read_to_end(&mut bytes).map(|_| bytes));
    });
    let bytes = reader.ok().and_then(|_| receiver.recv_timeout(LONGEST_WAIT_FOR_PERF).ok()?.ok());
    if bytes.is_none() {
        _ = child.kill();
    }
    let has_succeeded = child.wait().ok()?.success();
    bytes.filter(|_| has_succeeded).map(|bytes| decode_text(&bytes))
}

/// Downloads the tables for a machine's processor into the cache, unless they are there. They appear whole or not at
/// all.
///
/// A `mirror` has the vendors' files in the folders `intel`, `arm` and `amd`.
pub fn fetch(catalog: &Catalog, mirror: Option<&str>, notify: Notify) -> Result<()> {
    let no_cache = || Error::new("there is no cache to keep tables in").help("set HOME or XDG_CACHE_HOME");
    let folder = catalog.fetched_folder().ok_or_else(no_cache)?;
    let name = printable_path(&folder);
    if folder.is_dir() {
        notify(Notice::Status(format!(
            "The tables for {} are in {name}; remove that to fetch them again",
            catalog.processor()
        )));
        return Ok(());
    }
    let cannot_write =
        |error| Error::io(format_args!("cannot write {name}"), error).help("XDG_CACHE_HOME moves the cache");
    let parent = folder.parent().ok_or_else(no_cache)?;
    std::fs::create_dir_all(parent).map_err(cannot_write)?;
    let draft = tempfile::Builder::new().prefix(".draft").tempdir_in(parent).map_err(cannot_write)?;
    for (path, bytes) in download_all(catalog, mirror, notify)? {
        let path = draft.path().join(path);
        let written =
            std::fs::create_dir_all(path.parent().unwrap_or(draft.path())).and_then(|()| std::fs::write(&path, bytes));
        written.map_err(cannot_write)?;
    }
    let (events, metrics) = count_definitions(catalog, draft.path())?;
    match std::fs::rename(draft.path(), &folder) {
        // Unless another oxperf has just done the same.
        Err(error) if !folder.is_dir() => return Err(cannot_write(error)),
        _ => notify(Notice::Status(format!(
            "Fetched {events} events and {metrics} metrics for {} into {name}",
            catalog.processor()
        ))),
    }
    Ok(())
}

/// Each file's path and contents.
fn download_all(catalog: &Catalog, mirror: Option<&str>, notify: Notify) -> Result<Vec<(String, Vec<u8>)>> {
    let mut pending = published::first_files(catalog.processor());
    let mut seen = pending.clone();
    let mut files = Vec::new();
    while let Some(file) = pending.pop() {
        let Published { vendor, path, url } = &file;
        let url =
            mirror.map_or_else(|| url.clone(), |mirror| format!("{}/{vendor}/{path}", mirror.trim_end_matches('/')));
        let shown = http::without_password(&url);
        notify(Notice::Status(format!("Downloading {shown}")));
        let outcome = http::download(&url, LARGEST_FILE);
        match outcome
            .map_err(|cause| Error::new(format!("cannot download {shown}: {}", printable(&cause))).help(OTHER_WAYS))?
        {
            Some(bytes) => {
                for named in file.named_in(&decode_text(&bytes), catalog.processor()) {
                    if !seen.contains(&named) {
                        seen.push(named.clone());
                        pending.push(named);
                    }
                }
                files.push((path.clone(), bytes));
            }
            None if files.is_empty() && pending.is_empty() => {
                return Err(Error::new(format!("{shown} is not there")).help(OTHER_WAYS));
            }
            None => notify(Notice::warning(format!("{shown} is not there"))),
        }
    }
    Ok(files)
}

/// Fails unless they can all be read, and define something.
fn count_definitions(catalog: &Catalog, folder: &Path) -> Result<(usize, usize)> {
    let read = Catalog::with_files(catalog.machine.clone(), &[folder.to_owned()]);
    match read
        .map_err(|error| {
            Error::new(format!("what was downloaded is no table: {}", error.diagnostic().cause)).help(OTHER_WAYS)
        })?
        .given_counts()
    {
        (0, 0) => {
            Err(Error::new(format!("oxperf knows of no published tables for this processor, {}", catalog.processor()))
                .help("an installed perf may have its events, and `--events-file` reads a table that you have"))
        }
        counts => Ok(counts),
    }
}
