//! The file that a recording goes to. An older recording is set aside only once the new one has started.

use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use oxperf_format::write::Destination;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub struct OutputFile {
    path: PathBuf,
    /// Where it is until it is published.
    draft: Option<PathBuf>,
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    [path.as_os_str(), suffix.as_ref()].join(".".as_ref()).into()
}

impl OutputFile {
    /// `-` is standard output.
    pub fn create(path: &Path) -> Result<(Self, Destination)> {
        let failed = |error| {
            Error::io(format_args!("cannot create {}", printable(&path.to_string_lossy())), error)
                .help("name a file in a folder that you may write to, with `-o FILE`")
        };
        let in_place = Self { path: path.to_owned(), draft: None };
        if path == Path::new("-") {
            if std::io::IsTerminal::is_terminal(&std::io::stdout()) {
                return Err(Error::new("a recording is not text, and standard output is a terminal")
                    .help("pipe it into `oxperf report -i -`, or name a file"));
            }
            return Ok((
                in_place,
                Destination::Pipe(Box::new(File::from(
                    std::io::stdout().as_fd().try_clone_to_owned().map_err(failed)?,
                ))),
            ));
        }
        if let Some(kind) = path
            .metadata()
            .ok()
            .map(|existing| existing.file_type())
            .filter(|kind| !kind.is_file() && !path.join("data").is_file())
        {
            let file = File::options().write(true).open(path).map_err(failed)?;
            return Ok((
                in_place,
                if kind.is_block_device() { Destination::File(file) } else { Destination::Pipe(Box::new(file)) },
            ));
        }
        // A link stays, and its target is replaced.
        let path = path.canonicalize().ok().filter(|_| path.is_symlink()).unwrap_or_else(|| path.to_owned());
        let draft = with_suffix(&path, &format!("{}.new", std::process::id()));
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&draft).map_err(failed)?;
        Ok((Self { path, draft: Some(draft) }, Destination::File(file)))
    }

    /// Where a regular file is until it is published.
    pub fn draft(&self) -> Option<&Path> {
        self.draft.as_deref()
    }

    /// Gives the file its name. What had that name is kept with `.old` after it.
    pub fn publish(&mut self) -> Result<()> {
        let Some(draft) = &self.draft else { return Ok(()) };
        let old = with_suffix(&self.path, "old");
        if self.path.metadata().is_ok_and(|existing| existing.len() > 0) {
            let cure = "move it away, or name another file with `-o FILE`";
            std::fs::rename(&self.path, &old).map_err(|error| {
                Error::io(format_args!("cannot keep the last recording as {}", old.display()), error).help(cure)
            })?;
        }
        std::fs::rename(draft, &self.path)
            .map_err(|error| Error::io(format_args!("cannot create {}", self.path.display()), error))?;
        self.draft = None;
        Ok(())
    }

    /// Adds the time to the name of the finished file, down to hundredths of a second, and gives the new name.
    pub fn stamp(&self) -> Result<PathBuf> {
        let name_at = |time: std::time::SystemTime| {
            let hundredths = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().subsec_millis() / 10;
            with_suffix(&self.path, &format!("{}{hundredths:02}", crate::local_time(time, c"%Y%m%d%H%M%S")))
        };
        let mut time = std::time::SystemTime::now();
        while name_at(time).exists() {
            time += std::time::Duration::from_millis(10);
        }
        let stamped = name_at(time);
        std::fs::rename(&self.path, &stamped)
            .map_err(|error| Error::io(format_args!("cannot create {}", stamped.display()), error))?;
        Ok(stamped)
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        self.draft.iter().for_each(|draft| _ = std::fs::remove_file(draft));
    }
}
