//! Any output that is not a recording: a table, an export, a flame graph.

use super::contents;
use super::draft::Draft;
use super::place::{Place, cannot_create, is_same_file, kind_of};
use oxperf_base::text::printable_path;
use oxperf_base::{Error, Result};
use rustix::fs::{Access, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use std::fs::{File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// What becomes of a file that has the output's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    /// It stays as it is until the new one is published.
    Replaced,
    /// It is emptied and written, so that whoever has it open sees the output.
    Overwritten,
    /// The output goes to its end.
    Extended,
}

/// The name of an output that is being written. Dropping it before it is published leaves an older file as it was.
pub struct Document {
    place: Place,
    /// `None` for what is written in place, and once it is published.
    draft: Option<Draft>,
    /// What it was created with, to find its place again.
    path: PathBuf,
    inputs: Vec<PathBuf>,
}

fn would_destroy(place: &Place, what: &str) -> Error {
    Error::new(format!("{} is {what}, which this would destroy", printable_path(&place.path))).help("name another file")
}

fn check_contents(place: &Place) -> Result<()> {
    if contents::is_recording(place.folder(), &place.name) {
        return Err(would_destroy(place, "a recording"));
    }
    // The programs that a recording names are inputs too.
    if contents::is_binary(place.folder(), &place.name) {
        return Err(would_destroy(place, "a program or a library"));
    }
    Ok(())
}

/// A file that is written anew keeps its mode and, as far as we may give it away, its owner.
fn take_over_rights(file: &File, older: &Stat) {
    _ = std::os::unix::fs::fchown(file, None, Some(older.st_gid));
    _ = file.set_permissions(Permissions::from_mode(older.st_mode & 0o777));
    _ = std::os::unix::fs::fchown(file, Some(older.st_uid), None);
}

/// The draft that will replace a regular file. `None` if that can be written, but not replaced.
fn draft_to_replace(place: &Place, older: &Stat) -> io::Result<Option<Draft>> {
    rustix::fs::accessat(place.folder(), &place.name, Access::WRITE_OK, AtFlags::empty())?;
    if place.is_mounted() || place.is_stuck() || place.has_trusted_hard_links() {
        return Ok(None);
    }
    let draft = match Draft::unnamed(place, Mode::RUSR | Mode::WUSR) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::ACCESS) => return Ok(None),
        draft => draft?,
    };
    take_over_rights(draft.file(), older);
    Ok(Some(draft))
}

/// For a draft whose folder has been removed. The path may lead to a new one.
fn publish_copy(mut written: &File, path: &Path, inputs: &[PathBuf]) -> Result<()> {
    let (mut copy, mut file) = Document::create(path, Existing::Replaced, inputs)?;
    written.rewind().and_then(|()| io::copy(&mut written, &mut file)).map_err(|error| copy.failure(error))?;
    match &mut copy.draft {
        Some(draft) => draft.publish(&copy.place).map_err(|error| cannot_create(path, error)),
        None => Ok(()),
    }
}

impl Document {
    /// Opens where the output will be written. It refuses to change a recording, a binary, or one of `inputs`.
    pub fn create(path: &Path, existing: Existing, inputs: &[PathBuf]) -> Result<(Self, File)> {
        let place = Place::find(path)?;
        let failed = |error| cannot_create(path, error);
        let older = place.existing.filter(|older| kind_of(older) == FileType::RegularFile);
        if let Some(older) = &older {
            check_contents(&place)?;
            if inputs.iter().any(|input| rustix::fs::stat(input).is_ok_and(|input| is_same_file(&input, older))) {
                return Err(would_destroy(&place, "an input of this command"));
            }
            // Its owner would own the new file too.
            place.refuse_planted()?;
        }
        // The shell has already emptied the file behind a descriptor, unless it was told to add to it.
        let extends = existing == Existing::Extended || place.is_descriptor();
        let draft = match &older {
            _ if extends => None,
            // An empty file has nothing to lose, and may be a temporary one that the caller has open.
            Some(older) if (existing == Existing::Overwritten || older.st_size == 0) && older.st_nlink == 1 => None,
            Some(older) => draft_to_replace(&place, older).map_err(failed)?,
            None if place.existing.is_some() => None,
            None => Some(Draft::unnamed(&place, Mode::from_raw_mode(0o666)).map_err(failed)?),
        };
        let file = match &draft {
            Some(draft) => draft.file().try_clone().map_err(failed)?,
            None if extends => place.open_in_place(OFlags::APPEND)?,
            None => place.open_in_place(OFlags::empty())?,
        };
        if draft.is_none() && older.is_some() && !extends {
            file.set_len(0).map_err(failed)?;
        }
        Ok((Self { place, draft, path: path.to_owned(), inputs: inputs.to_vec() }, file))
    }

    /// Gives the file its name. It can still be written to afterwards, unless its folder has been removed since it was
    /// created: then a copy goes to where its path leads now.
    pub fn publish(&mut self) -> Result<()> {
        let Some(draft) = &mut self.draft else { return Ok(()) };
        // A command that has run meanwhile may have put a recording there.
        check_contents(&self.place)?;
        match draft.publish(&self.place) {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                publish_copy(draft.file(), &self.path, &self.inputs)?;
            }
            Err(error) => return Err(cannot_create(&self.place.path, error)),
        }
        self.draft = None;
        Ok(())
    }

    /// The error for a write to it that has failed.
    pub fn failure(&self, error: io::Error) -> Error {
        let is_older_kept = self.draft.is_some() && self.place.existing.is_some();
        let kept = if is_older_kept { "the earlier file is as it was; " } else { "" };
        Error::io(format_args!("cannot write to {}", printable_path(&self.place.path)), error)
            .help(format!("{kept}make room, or name another file"))
    }
}
