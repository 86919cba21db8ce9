//! Messages, progress and output.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use oxperf_base::{Error, Result};
use oxperf_capture::Notice;
use oxperf_views::events::list_events;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};

/// Where a command's results go: a file, or a copy of a standard stream.
pub type Output = BufWriter<File>;

pub fn status(line: &str) {
    _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Keeps the breaks between lines, and escapes whatever else could move the cursor.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(oxperf_base::text::printable).collect::<Vec<_>>().join("\n")
}

/// A message such as a warning. Whatever it quotes stays text.
pub fn say(level: &str, message: &str) {
    status(&format!("{level}: {}", printable_lines(message)));
}

/// Prints what a run has to tell.
pub fn print_notice(notice: Notice) {
    match notice {
        Notice::Status(line) => status(&line),
        Notice::Note(note) | Notice::Unsupported(note) => say("note", &note.to_string()),
        Notice::Warning(warning) => say("warning", &warning.to_string()),
        Notice::EventList(metadata, listing) => status(&list_events(&metadata, listing).join("\n")),
    }
}

/// The same, unless the user has asked for silence with `-q`.
pub fn notice_printer(is_quiet: bool) -> impl FnMut(Notice) {
    move |notice| {
        if !is_quiet {
            print_notice(notice);
        }
    }
}

/// What empties the screen, if standard output is one.
pub fn clear_screen() -> Option<&'static str> {
    io::stdout().is_terminal().then_some("\x1b[H\x1b[2J")
}

pub fn buffered(file: impl Into<File>) -> Output {
    BufWriter::with_capacity(64 << 10, file.into())
}

pub fn standard_output() -> Result<Output> {
    Ok(buffered(io::stdout().as_fd().try_clone_to_owned()?))
}

/// A file, or for `-` and for none, standard output.
pub fn create(path: Option<&Path>) -> Result<Output> {
    let Some(path) = path.filter(|path| *path != Path::new("-")) else { return standard_output() };
    let mut magic = [0; 8];
    if path.is_file()
        && File::open(path).and_then(|mut file| io::Read::read_exact(&mut file, &mut magic)).is_ok()
        && magic == *b"PERFILE2"
    {
        return Err(Error::new(format!("{} is a recording, which this would destroy", path.display()))
            .help("name another file"));
    }
    File::create(path).map(buffered).map_err(|error| cannot_create(path, error))
}

pub fn file_or_standard_error(path: Option<&Path>) -> Result<Output> {
    if path.is_some() { create(path) } else { Ok(buffered(io::stderr().as_fd().try_clone_to_owned()?)) }
}

pub fn cannot_create(path: &Path, error: io::Error) -> Error {
    Error::io(format_args!("cannot create {}", path.display()), error)
        .help("name a file in a folder that you may write to")
}

/// Writes to a file or to standard output, and sees that it has arrived. Gives the exit status of success.
pub fn write_to(path: Option<&Path>, write: impl FnOnce(&mut Output) -> Result<()>) -> Result<u8> {
    let mut out = create(path)?;
    write(&mut out)?;
    Ok(out.flush().map(|()| 0)?)
}

pub fn print(write: impl FnOnce(&mut Output) -> Result<()>) -> Result<u8> {
    write_to(None, write)
}

/// A bar on standard error, which appears only when work takes long.
#[derive(Clone)]
pub struct Progress {
    bar: ProgressBar,
    started: Instant,
}

impl Progress {
    const STEPS: u64 = 1000;

    pub fn on_terminal() -> Option<Self> {
        let style = || ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%").ok();
        let bar = ProgressBar::hidden()
            .with_style(io::stderr().is_terminal().then(style)??)
            .with_finish(indicatif::ProgressFinish::AndClear);
        bar.set_length(Self::STEPS);
        Some(Self { bar, started: Instant::now() })
    }

    pub fn show(&self, activity: &'static str, share: f64) {
        if self.started.elapsed() > Duration::from_millis(300) {
            if self.bar.is_hidden() {
                self.bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            if self.bar.message() != activity {
                self.bar.set_message(activity);
            }
            self.bar.set_position((share * Self::STEPS as f64) as u64);
        }
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
