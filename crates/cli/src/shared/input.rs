//! The recording to read, and where to find its names.

use super::opened::OpenRecording;
use super::tables::{Found, name_of};
use crate::command::Invocation;
use crate::terminal::{self, Progress};
use clap::Args;
use oxperf_analysis::query::damage::look_for_damage;
use oxperf_analysis::{Analysis, Options};
use oxperf_base::{Error, Result};
use oxperf_format::read::Reader;
use oxperf_symbols::kernel::kcore;
use oxperf_symbols::{Finder, Preferences};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Args, Clone, Debug, Default)]
pub struct ReadingFlags {
    /// Read a file that belongs to another user, as root
    #[arg(short, long)]
    pub force: bool,
    /// Fail on a damaged recording, instead of skipping the damage
    #[arg(long)]
    pub strict: bool,
    /// Look for the recorded machine's files below this folder
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
    /// Take the kernel's symbols from this copy of /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,
    /// Take the kernel's symbols and lines from this image
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// Keep at most this many frames of each stack, from the innermost
    #[arg(long, value_name = "N")]
    pub max_stack: Option<usize>,
    /// Show an interpreter's own native frames too, beside those of its language
    #[arg(long)]
    pub native: bool,
    /// Use this many threads; the output is the same [env: OXPERF_THREADS]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,
    /// From the flags that only some commands have.
    #[arg(skip)]
    pub preferences: Preferences,
    #[arg(skip)]
    kcore: Option<PathBuf>,
}

#[derive(Args, Clone, Debug, Default)]
pub struct InputFlags {
    /// The recording; `-` is standard input [default: perf.data]
    #[arg(short, long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    #[command(flatten)]
    pub reading: ReadingFlags,
}

/// `-v`, for the commands in which it changes nothing but what is logged: see [`crate::logging`].
#[derive(Args, Clone, Debug, Default)]
pub struct VerboseFlag {
    /// Say what was decided, such as which files were tried for names, and all that was lost
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

impl InputFlags {
    /// For a command that has none of the other flags.
    pub fn bare(input: Option<PathBuf>, force: bool) -> Self {
        Self { input, reading: ReadingFlags { force, ..ReadingFlags::default() } }
    }

    /// For a recording that this command has made.
    pub fn of(path: &Path) -> Self {
        Self { input: Some(path.to_owned()), ..Self::default() }
    }

    /// For another recording that is to be read in the same way.
    pub fn with_path(&self, path: &Path) -> Self {
        Self { input: Some(path.to_owned()), reading: self.reading.clone() }
    }

    /// As in perf, a pipe on standard input is read if no file is named.
    pub fn path(&self) -> &Path {
        let on_delay = || {
            terminal::say(
                "note",
                "waiting for a recording on standard input, which is a pipe; `-i FILE` reads a file instead",
            )
        };
        self.input
            .as_deref()
            .unwrap_or_else(|| Path::new(if crate::environment::is_input_piped(on_delay) { "-" } else { "perf.data" }))
    }

    /// Reads its header, and has a progress bar ready for the rest.
    pub fn open(&self, invocation: &Invocation) -> Result<OpenRecording> {
        self.reading.open(self.path(), invocation, true)
    }

    /// For a command that shows no samples, and so has no use for the other warnings: tells of the damage in what has
    /// been read. With `--strict`, it reads the rest too, and fails on any.
    pub fn check_damage(&self, opened: &OpenRecording) -> Result<()> {
        let read = if self.reading.strict { look_for_damage(&opened.analysis) } else { Ok(()) };
        opened.clear_progress();
        read?;
        let quality = opened.analysis.quality();
        if self.reading.strict {
            quality.check_strictly()?;
        }
        for damage in &quality.damage {
            log::warn!("{damage}");
        }
        Ok(())
    }
}

/// The reader's cures name `-i FILE`. This is for a recording that is named in another way, which `usage` shows.
pub fn without_input_flag(error: Error, usage: &str) -> Error {
    match &error.diagnostic().cures[..] {
        [cure] if cure.contains("`-i FILE`") => {
            let cure = cure.replace("`-i FILE`", &format!("`{usage}`"));
            error.help(cure)
        }
        _ => error,
    }
}

impl ReadingFlags {
    /// Those that another command needs too, to get the same result.
    pub const DECISIVE: [&str; 6] = ["--force", "--symfs", "--kallsyms", "--vmlinux", "--max-stack", "--native"];

    /// For a run on this machine, which has only these of the flags.
    pub fn of_kernel(kallsyms: Option<PathBuf>, vmlinux: Option<PathBuf>, preferences: Preferences) -> Self {
        Self { kallsyms, vmlinux, preferences, ..Self::default() }
    }

    /// Where to look for names. Fails on a path that leads nowhere.
    pub fn finder(&self, invocation: &Invocation) -> Result<Finder> {
        check_paths(&[&self.symfs, &self.kallsyms, &self.vmlinux])?;
        Ok(Finder {
            kcore: self.kcore.clone(),
            preferences: self.preferences.clone(),
            symfs: self.symfs.clone(),
            kallsyms: self.kallsyms.clone(),
            vmlinux: self.vmlinux.clone(),
            cache: invocation.cache.clone(),
            ..Finder::from_environment()
        })
    }

    /// For a folder that `record --kcore` has made: the same, with the kernel's names and code from there.
    fn with_kernel_in(&self, recording: &Path) -> Self {
        let copy = |name| Some(recording.join(kcore::FOLDER).join(name)).filter(|path| path.is_file());
        let kallsyms = self.kallsyms.clone().or_else(|| copy("kallsyms").filter(|_| self.vmlinux.is_none()));
        Self { kallsyms, kcore: copy("kcore"), ..self.clone() }
    }

    /// How to read any recording.
    pub fn options(&self, invocation: &Invocation) -> Result<Options> {
        let finder = self.finder(invocation)?;
        let defaults = Options::default();
        let threads = self
            .jobs
            .or_else(|| std::env::var("OXPERF_THREADS").ok()?.parse().ok())
            .map_or(defaults.threads, |jobs| jobs.clamp(1, 256).into());
        let max_stack = self.max_stack.unwrap_or(usize::MAX);
        Ok(Options { threads, finder: Arc::new(finder), max_stack, keeps_plumbing: self.native, ..defaults })
    }

    /// Reads a recording's header. As root, it refuses that of another user.
    pub fn open(&self, path: &Path, invocation: &Invocation, shows_progress: bool) -> Result<OpenRecording> {
        let found = Found::at(path)?;
        found.refuse_table(path)?;
        self.open_recording(found, path, invocation, shows_progress)
    }

    pub(super) fn open_recording(
        &self,
        found: Found,
        path: &Path,
        invocation: &Invocation,
        shows_progress: bool,
    ) -> Result<OpenRecording> {
        let owner = path.metadata().map_or(0, |file| file.uid());
        if owner != 0 && crate::environment::is_root() && !self.force {
            return Err(Error::new(format!(
                "{} belongs to user {owner}, and a recording tells its reader which files to open",
                path.display()
            ))
            .help("add `-f` if you trust it"));
        }
        let reader = match found {
            Found::Piped(reader) => *reader,
            Found::Table { start, rest } => Reader::from_file_after(&start, rest, &name_of(path))?,
            Found::Other | Found::Foreign | Found::Folder => Reader::open(path)?,
        };
        let opened = self.with_kernel_in(path).read(reader, invocation, shows_progress)?;
        Ok(OpenRecording { path: path.is_file().then(|| path.to_owned()), ..opened })
    }

    /// For a recording whose header has been read.
    pub fn read(&self, reader: Reader, invocation: &Invocation, shows_progress: bool) -> Result<OpenRecording> {
        let mut options = self.options(invocation)?;
        let progress = if shows_progress { Progress::on_terminal() } else { None };
        if let Some(bar) = progress.clone() {
            options.progress = Some(Arc::new(move |activity, share| bar.show(activity, share)));
        }
        Ok(OpenRecording { analysis: Analysis::new(reader, options), progress, is_strict: self.strict, path: None })
    }
}

/// Fails on a path that is given and leads nowhere.
pub fn check_paths(paths: &[&Option<PathBuf>]) -> Result<()> {
    for path in paths.iter().copied().flatten() {
        let unusable = |error| Error::io(format_args!("cannot use {}", path.display()), error).help("check the path");
        path.metadata().map_err(unusable)?;
    }
    Ok(())
}
