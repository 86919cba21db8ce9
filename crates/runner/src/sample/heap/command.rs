//! Prepares a command to load the library, and says before it starts if that will show nothing.

use oxperf_analysis::engine::heap_warning;
use oxperf_base::text::printable;
use oxperf_base::{Diagnostic, Result};
use oxperf_capture::heap::{Door, library};
use oxperf_capture::wait::workload::Command;
use oxperf_format::heap::{Blindness, SamplingInterval};
use oxperf_rewrite::heap::{HeapSettings, blindness_of};
use oxperf_symbols::cache::Cache;
use oxperf_symbols::elf::Elf;
use rustix::fs::{Mode, StatVfsMountFlags};
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// All that is needed before the command is forked.
pub struct Preloading {
    pub door: Door,
    pub settings: HeapSettings,
    /// If the command's own file shows that its allocations will be missing.
    pub warning: Option<Diagnostic>,
}

/// Root's programs often become another user, who cannot read its home. Anyone else's is the safer place.
fn places_for_library() -> Vec<PathBuf> {
    let mut places = vec![std::env::temp_dir(), "/var/tmp".into()];
    if let Some(cache) = Cache::default_directory() {
        places.insert(if rustix::process::geteuid().is_root() { places.len() } else { 0 }, cache);
    }
    places
}

/// As the kernel will name it in its records.
fn find_program(word: &Path) -> Option<PathBuf> {
    if word.as_os_str().as_bytes().contains(&b'/') {
        return word.canonicalize().ok();
    }
    let is_executable = |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(word))
        .find(is_executable)?
        .canonicalize()
        .ok()
}

fn gains_privileges(program: &Path) -> Option<bool> {
    let file = program.metadata().ok()?;
    let mode = Mode::from_raw_mode(file.mode());
    let user = rustix::process::getuid();
    let changes_user = mode.contains(Mode::SUID) && file.uid() != user.as_raw();
    let changes_group = mode.contains(Mode::SGID | Mode::XGRP) && file.gid() != rustix::process::getgid().as_raw();
    let has_capabilities =
        !user.is_root() && rustix::fs::getxattr(program, "security.capability", &mut [0; 64]).is_ok();
    let is_honoured = !rustix::fs::statvfs(program).ok()?.f_flag.contains(StatVfsMountFlags::NOSUID)
        && !rustix::thread::no_new_privs().ok()?;
    Some(is_honoured && (changes_user || changes_group || has_capabilities))
}

fn judge(program: &Path) -> Option<Blindness> {
    if gains_privileges(program) == Some(true) {
        Some(Blindness::Privileged)
    } else {
        blindness_of(&Elf::open(program).ok()?)
    }
}

impl Preloading {
    pub fn prepare(interval: SamplingInterval, command: &mut Command) -> Result<Self> {
        let library = library::install(&places_for_library())?;
        log::debug!("loading {} into the command", printable(&library.to_string_lossy()));
        let door = Door::open(interval)?;
        let unseen = find_program(Path::new(&command.words[0])).and_then(|program| Some((judge(&program)?, program)));
        let warning = unseen.as_ref().map(|(blindness, program)| {
            heap_warning(*blindness, &BTreeSet::from([printable(&program.to_string_lossy()).into_owned()]))
        });
        // The kernel ends our event with such an exec, so no record will name the program.
        let untold = unseen.filter(|(blindness, _)| *blindness == Blindness::Privileged);
        let settings = HeapSettings {
            interval,
            page_size: rustix::param::page_size() as u64,
            library: library.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            unseen_command: untold.map(|(blindness, program)| (blindness, program.as_os_str().as_bytes().to_vec())),
            end: Default::default(),
        };
        command.environment.extend([library::variable(library), door.variable()]);
        Ok(Self { door, settings, warning })
    }
}
