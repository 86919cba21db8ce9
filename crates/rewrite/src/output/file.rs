//! The file that a recording goes to. An older recording is set aside only once the new one has started.

use super::contents::is_recording_folder;
use super::draft::Draft;
use super::place::{Place, cannot_create, is_same_file, kind_of};
use oxperf_base::text::printable_path;
use oxperf_base::{Error, Result};
use oxperf_format::write::Destination;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

/// Stands for standard output.
const STANDARD_OUTPUT: &str = "-";
/// The ending of a recording that has been set aside.
const OLD: &str = "old";

/// The name of a recording that is being written. Dropping it before it is published deletes what was written.
pub struct OutputFile {
    /// `None` for standard output.
    place: Option<Place>,
    /// Where a regular file is until it is published.
    draft: Option<Draft>,
}

fn standard_output() -> Result<Destination> {
    if io::stdout().is_terminal() {
        return Err(Error::new("a recording is not text, and standard output is a terminal")
            .help("pipe it into `oxperf report -i -`, or name a file"));
    }
    Ok(Destination::Pipe(Box::new(File::from(io::stdout().as_fd().try_clone_to_owned()?))))
}

/// A file that the shell has opened for us is replaced under its own name, since the command may write to it too.
fn find_place(path: &Path) -> Result<Place> {
    let place = Place::find(path)?;
    if place.is_descriptor() && place.existing.is_some_and(|file| kind_of(&file) == FileType::RegularFile) {
        return Place::find(&std::fs::read_link(&place.path).map_err(|error| cannot_create(path, error))?);
    }
    Ok(place)
}

/// Opens a device or a FIFO, which is written to where it is. `None` for what is replaced: a regular file, or a
/// recording that is a folder.
fn open_in_place(place: &Place) -> Result<Option<Destination>> {
    Ok(match place.existing.as_ref().map(kind_of) {
        None | Some(FileType::RegularFile) => None,
        Some(FileType::Directory) if is_recording_folder(place.folder(), &place.name) => None,
        Some(FileType::Directory) => return Err(cannot_create(&place.path, rustix::io::Errno::ISDIR)),
        Some(FileType::BlockDevice) => Some(Destination::File(place.open_in_place(OFlags::empty())?)),
        Some(_) => Some(Destination::Pipe(Box::new(place.open_in_place(OFlags::empty())?))),
    })
}

/// Opens a recording that we have published, to add to it.
pub(crate) fn reopen(path: &Path) -> Result<File> {
    find_place(path)?.open_in_place(OFlags::empty())
}

/// Whether publishing at `place` will set aside what is there.
fn sets_aside(place: &Place) -> bool {
    rustix::fs::statat(place.folder(), &place.name, AtFlags::SYMLINK_NOFOLLOW)
        .is_ok_and(|existing| existing.st_size > 0 || kind_of(&existing) == FileType::Directory)
}

impl OutputFile {
    /// Opens where the recording will be written. `-` is standard output.
    pub fn create(path: &Path) -> Result<(Self, Destination)> {
        Self::create_with(path, Draft::named)
    }

    /// The same for a copy of `original`. A part of that is worth nothing, so an interruption leaves none.
    pub(crate) fn create_for_copy(path: &Path, original: &Path) -> Result<(Self, Destination)> {
        let (output, destination) = Self::create_with(path, Draft::unnamed)?;
        if let (Some(place), Some(_)) = (&output.place, &output.draft)
            && sets_aside(place)
            && let Ok(original) = rustix::fs::stat(original)
            && let old = Path::new(&place.name).with_added_extension(OLD)
            && let Ok(old) = rustix::fs::statat(place.folder(), old, AtFlags::SYMLINK_NOFOLLOW)
            && is_same_file(&old, &original)
        {
            let name = printable_path(&place.path);
            return Err(Error::new(format!("{name} would be kept as {name}.{OLD}, which would destroy the input"))
                .help("name another file with `-o FILE`"));
        }
        Ok((output, destination))
    }

    fn create_with(path: &Path, create_draft: fn(&Place, Mode) -> io::Result<Draft>) -> Result<(Self, Destination)> {
        if path == Path::new(STANDARD_OUTPUT) {
            return Ok((Self { place: None, draft: None }, standard_output()?));
        }
        let place = find_place(path)?;
        if let Some(destination) = open_in_place(&place)? {
            return Ok((Self { place: Some(place), draft: None }, destination));
        }
        if place.is_stuck() {
            let cause = "it is another user's, in a folder where only its owner may replace it";
            return Err(Error::new(format!("cannot create {}: {cause}", printable_path(path)))
                .help("name another file with `-o FILE`"));
        }
        let failed = |error| cannot_create(path, error);
        let draft = create_draft(&place, Mode::RUSR | Mode::WUSR).map_err(failed)?;
        let file = draft.file().try_clone().map_err(failed)?;
        Ok((Self { place: Some(place), draft: Some(draft) }, Destination::File(file)))
    }

    /// The name that it has once it is published.
    pub fn path(&self) -> &Path {
        self.place.as_ref().map_or(Path::new(STANDARD_OUTPUT), |place| &place.path)
    }

    /// Where a regular file is until it is published, if it has a name there.
    pub fn draft(&self) -> Option<PathBuf> {
        Some(self.path().with_file_name(self.draft.as_ref()?.name()?))
    }

    /// A regular file, until it is published.
    pub(crate) fn draft_file(&self) -> Option<&File> {
        self.draft.as_ref().map(Draft::file)
    }

    /// Gives the file its name. What had that name is kept, with `.old` after it.
    pub fn publish(&mut self) -> Result<()> {
        let (Some(place), Some(draft)) = (&self.place, &mut self.draft) else { return Ok(()) };
        let failed = |error| cannot_create(&place.path, error);
        draft.link(place).map_err(failed)?;
        if sets_aside(place) {
            let old = Path::new(&place.name).with_added_extension(OLD);
            rustix::fs::renameat(place.folder(), &place.name, place.folder(), old).map_err(|error| {
                Error::io(
                    format_args!("cannot keep the last recording as {}.{OLD}", printable_path(&place.path)),
                    error,
                )
                .help("move it away, or name another file with `-o FILE`")
            })?;
        }
        draft.publish(place).map_err(failed)?;
        self.draft = None;
        Ok(())
    }

    /// Leaves what has been written under the draft's name, for when it cannot be published. Gives that name.
    pub fn keep_draft(&mut self) -> Option<PathBuf> {
        let path = self.draft();
        self.draft.take()?.keep();
        path
    }

    /// Gives a published file the last name of `path`, in the folder that it is in.
    pub fn rename(&mut self, path: PathBuf) -> Result<()> {
        let (Some(place), Some(name)) = (&mut self.place, path.file_name()) else {
            return Err(cannot_create(&path, io::ErrorKind::InvalidFilename));
        };
        rustix::fs::renameat(place.folder(), &place.name, place.folder(), name)
            .map_err(|error| cannot_create(&path, error))?;
        place.name = name.to_owned();
        place.path = path;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_base::machine::list_folder;
    use std::io::Write;

    fn draft_with(contents: &str, path: &Path) -> OutputFile {
        let (output, Destination::File(mut file)) = OutputFile::create(path).unwrap() else { panic!("not a file") };
        file.write_all(contents.as_bytes()).unwrap();
        output
    }

    #[test]
    fn the_last_recording_is_untouched_until_the_next_is_published_and_then_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("perf.data");
        std::fs::write(&path, "first").unwrap();
        drop(draft_with("abandoned", &path));
        assert_eq!(list_folder(folder.path()), ["perf.data"]);

        let mut second = draft_with("second", &path);
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "first");
        second.publish().unwrap();
        second.publish().unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "second");
        assert_eq!(std::fs::read_to_string(folder.path().join("perf.data.old")).unwrap(), "first");
        assert_eq!(list_folder(folder.path()).len(), 2);
    }

    #[test]
    fn a_link_stays_and_its_target_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let [link, target] = ["link", "target"].map(|name| folder.path().join(name));
        std::fs::write(&target, "").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();
        draft_with("new", &link).publish().unwrap();
        assert!(link.is_symlink());
        assert_eq!(std::fs::read_to_string(&target).unwrap(), "new");
    }

    #[test]
    fn the_name_of_a_folder_is_refused_at_once() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["absent/", "absent/.", "absent/.."] {
            let error = OutputFile::create(&folder.path().join(name)).err().unwrap();
            assert!(error.to_string().contains("help: name a file"), "{error}");
        }
        assert_eq!(list_folder(folder.path()).len(), 0);
    }

    #[test]
    fn a_missing_folder_is_an_error_with_its_number() {
        let error = OutputFile::create(Path::new("/absent/perf.data")).err().unwrap();
        assert_eq!(error.errno(), Some(2));
        assert!(error.to_string().starts_with("cannot create /absent/perf.data"), "{error}");
    }
}
