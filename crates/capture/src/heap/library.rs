//! Puts the library that the binary carries where a loader finds it.
//!
//! It is a real file, which stays: a program that outlives its recorder still has it in `LD_PRELOAD`, and the loader
//! would complain on that program's output.

use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use rustix::fs::StatVfsMountFlags;
use std::ffi::OsString;
use std::fs::{DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Empty for an architecture that it has not been written for.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
const VARIABLE: &str = "LD_PRELOAD";
/// A program may become another user before it starts the next.
const READABLE_BY_ALL: u32 = 0o755;

fn file_name() -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(LIBRARY);
    format!("liboxperf-heap-{:016x}.so", hasher.finish())
}

/// Makes a folder in `parent` that nobody else can change.
fn own_folder(parent: &Path) -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let folder = std::path::absolute(parent)?.join(format!("oxperf-{user}"));
    if folder.as_os_str().as_bytes().iter().any(|byte| b": \t\n$".contains(byte)) {
        return Err(io::Error::other("`LD_PRELOAD` cannot name a path with a space, a colon or a dollar sign"));
    }
    DirBuilder::new().recursive(true).mode(READABLE_BY_ALL).create(&folder)?;
    let found = folder.symlink_metadata()?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o022 != 0 {
        return Err(io::Error::other(format!("another user could change oxperf-{user} there")));
    }
    if rustix::fs::statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted with `noexec`"));
    }
    // The umask has had its say.
    std::fs::set_permissions(&folder, Permissions::from_mode(READABLE_BY_ALL))?;
    Ok(folder)
}

fn install_in(parent: &Path) -> io::Result<PathBuf> {
    let folder = own_folder(parent)?;
    let path = folder.join(file_name());
    if !std::fs::read(&path).is_ok_and(|found| found == LIBRARY) {
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(LIBRARY)?;
        draft.as_file().set_permissions(Permissions::from_mode(READABLE_BY_ALL))?;
        draft.persist(&path)?;
    }
    Ok(path)
}

/// Writes it below the first of `places` that will do, unless it is there already. Gives its path.
pub fn install(places: &[PathBuf]) -> Result<PathBuf> {
    if LIBRARY.is_empty() {
        return Err(Error::new(format!("`--heap` works on x86-64 and arm64, and this is {}", std::env::consts::ARCH))
            .help("`-e page-faults -g` shows what touches new memory"));
    }
    let mut failures = Vec::new();
    for place in places {
        match install_in(place) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{}: {error}", printable(&place.to_string_lossy()))),
        }
    }
    Err(Error::new(format!("cannot store the library that `--heap` loads ({})", failures.join("; ")))
        .help("set TMPDIR to a folder that you may write to and run programs from"))
}

/// What has a command load it before all else, and then what the user has asked for.
pub fn variable(library: PathBuf) -> (OsString, OsString) {
    let mut list = library.into_os_string();
    if let Some(others) = std::env::var_os(VARIABLE).filter(|others| !others.is_empty()) {
        list.push(":");
        list.push(others);
    }
    (VARIABLE.into(), list)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_goes_to_the_first_place_that_is_safe_and_can_be_named_and_is_mended_there() {
        let root = tempfile::tempdir().unwrap();
        let places = ["with space", "open", "sound"].map(|name| root.path().join(name));
        std::fs::set_permissions(own_folder(&places[1]).unwrap(), Permissions::from_mode(0o777)).unwrap();
        let refusal = install(&places[..2]).unwrap_err().to_string();
        assert!(refusal.contains("with a space") && refusal.contains("another user could change"), "{refusal}");

        let path = install(&places).unwrap();
        assert!(path.starts_with(&places[2]));
        std::fs::write(&path, "cut").unwrap();
        assert!(std::fs::read(install(&places).unwrap()).unwrap() == LIBRARY);
    }
}
