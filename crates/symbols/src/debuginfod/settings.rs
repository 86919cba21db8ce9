//! The environment variables of debuginfod-client-config(7).

use crate::cache::FileKind;
use oxperf_base::Diagnostic;
use oxperf_base::text::printable;
use percent_encoding::percent_decode_str;
use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use ureq::http::{HeaderName, HeaderValue};

const DEFAULT_TIMEOUT_SECONDS: u64 = 90;
const DEFAULT_RETRIES: u64 = 2;
const DEFAULT_MISS_SECONDS: u64 = 600;

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// What servers and elfutils' cache call a kind of file, if they hold it.
pub fn resource_name(kind: FileKind) -> Option<&'static str> {
    match kind {
        FileKind::Debug => Some("debuginfo"),
        FileKind::Binary => Some("executable"),
        FileKind::Vdso | FileKind::Kallsyms => None,
    }
}

/// Where elfutils' client keeps what it has fetched, for gdb and others.
pub fn client_cache(variable: Variables) -> Option<PathBuf> {
    let path_in = |name| variable(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let old = || Some(path_in("HOME")?.join(".debuginfod_client_cache")).filter(|folder| folder.is_dir());
    let caches = || path_in("XDG_CACHE_HOME").or_else(|| Some(path_in("HOME")?.join(".cache")));
    path_in("DEBUGINFOD_CACHE_PATH").or_else(old).or_else(|| Some(caches()?.join("debuginfod_client")))
}

/// One word of `DEBUGINFOD_URLS`. It is shown without its password.
#[derive(Debug)]
pub struct Location {
    pub url: String,
    /// Whether it comes after `ima:enforcing`.
    pub needs_signatures: bool,
}

impl Location {
    pub fn parse_all(urls: &str) -> Vec<Self> {
        let mut locations = Vec::new();
        let mut needs_signatures = false;
        for word in urls.split_whitespace() {
            if let Some(policy) = word.strip_prefix("ima:") {
                needs_signatures = policy == "enforcing";
                continue;
            }
            let scheme = if word.contains("://") { "" } else { "http://" };
            locations
                .push(Self { url: format!("{scheme}{}", word.strip_suffix('/').unwrap_or(word)), needs_signatures });
        }
        locations
    }

    /// That of a `file://` URL.
    pub fn folder(&self) -> Option<PathBuf> {
        let path = self.url.strip_prefix("file://")?;
        let path = path.strip_prefix("localhost").unwrap_or(path);
        Some(Path::new("/").join(OsString::from_vec(percent_decode_str(path).collect())))
    }

    pub fn is_remote(&self) -> bool {
        self.folder().is_none()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::http::without_password(&self.url))
    }
}

/// A limit of `None` is none.
#[derive(Debug)]
pub struct Settings {
    /// For the start of a file, and for each silence after it.
    pub timeout: Option<Duration>,
    /// For a whole file.
    pub longest_download: Option<Duration>,
    pub largest_file: Option<u64>,
    pub retries: u64,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// How long it is remembered that a server lacks a file.
    pub miss_time: Duration,
    /// What could not be understood. It is said only once a server is needed.
    pub problems: Vec<Diagnostic>,
}

impl Settings {
    pub fn read(variable: Variables) -> Self {
        let mut problems = Vec::new();
        let mut limit = |name: &str, default: u64| {
            let number = match variable(name).filter(|text| !text.is_empty()) {
                None => default,
                Some(text) => match text.to_string_lossy().trim().parse::<i64>() {
                    Ok(number) => number.max(0).cast_unsigned(),
                    Err(_) => {
                        let cause = format!("{name} is ignored, since it is not a whole number");
                        problems.push(Diagnostic::new(cause, "give it digits alone, or 0 for none"));
                        default
                    }
                },
            };
            Some(number).filter(|number| *number > 0)
        };
        // Deadlines are reckoned from these, and must not overflow.
        let seconds = |count: u64| Duration::from_secs(count.min(u32::MAX.into()));
        Self {
            timeout: limit("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS).map(seconds),
            longest_download: limit("DEBUGINFOD_MAXTIME", 0).map(seconds),
            largest_file: limit("DEBUGINFOD_MAXSIZE", 0),
            retries: limit("DEBUGINFOD_RETRY_LIMIT", DEFAULT_RETRIES).unwrap_or(0),
            headers: read_headers(variable, &mut problems),
            miss_time: seconds(read_miss_seconds(variable).unwrap_or(DEFAULT_MISS_SECONDS)),
            problems,
        }
    }
}

fn read_miss_seconds(variable: Variables) -> Option<u64> {
    std::fs::read_to_string(client_cache(variable)?.join("cache_miss_s")).ok()?.trim().parse().ok()
}

fn read_headers(variable: Variables, problems: &mut Vec<Diagnostic>) -> Vec<(HeaderName, HeaderValue)> {
    let Some(path) = variable("DEBUGINFOD_HEADERS_FILE").filter(|path| !path.is_empty()) else { return Vec::new() };
    let name = printable(&path.to_string_lossy()).into_owned();
    let cure = "DEBUGINFOD_HEADERS_FILE must name a file with lines of `Name: value`";
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| {
        problems.push(Diagnostic::new(format!("cannot read {name}: {error}"), cure));
        String::new()
    });
    let mut headers = Vec::new();
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        match parse_header(line) {
            Some(header) => headers.push(header),
            // The line may hold a secret.
            None => problems.push(Diagnostic::new(format!("line {} of {name} is no header", index + 1), cure)),
        }
    }
    headers
}

fn parse_header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    let mut value: HeaderValue = value.trim().parse().ok()?;
    value.set_sensitive(true);
    Some((name.trim().parse().ok()?, value))
}
