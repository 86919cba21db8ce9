//! Writes each file so that it appears whole, or not at all.

use super::courier::{Destination, Failure, Parcel, Retry};
use super::retention::{Limits, Retention};
use oxperf_base::text::printable_path;
use oxperf_base::{Diagnostic, Error, Result};
use oxperf_rewrite::{Document, Existing};
use rustix::fs::Access;
use rustix::io::Errno;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::SystemTime;

pub struct Store {
    folder: PathBuf,
    retention: Retention,
}

fn is_full(errno: Option<i32>) -> bool {
    errno.is_some_and(|errno| [Errno::NOSPC, Errno::DQUOT].contains(&Errno::from_raw_os_error(errno)))
}

impl Store {
    /// Makes the folder. That the disk is full is no reason not to start.
    pub fn open(folder: &Path, host: &str, limits: Limits, deleted: Arc<AtomicU64>) -> Result<Self> {
        const LONGEST_NAME: usize = 255;
        if oxperf_fleet::layout::folder_of_host(host).len() > LONGEST_NAME {
            return Err(Error::new("the host's name is too long for that of a folder")
                .help("give a shorter one with `--label host=NAME`"));
        }
        let made = std::fs::create_dir_all(folder)
            .and_then(|()| Ok(rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK)?));
        if let Some(error) = made.err().filter(|error| !is_full(error.raw_os_error())) {
            return Err(Error::io(format_args!("cannot write into {}", printable_path(folder)), error)
                .help("name a folder that you may write to with `--dir`"));
        }
        Ok(Self { folder: folder.to_owned(), retention: Retention::new(folder, host, limits, deleted) })
    }

    fn write(path: &Path, contents: &[u8]) -> Result<()> {
        let failed = |error: io::Error| Error::io("cannot write it", error);
        // At any time somebody may have taken the older files away, with their folders.
        std::fs::create_dir_all(path.parent().unwrap_or(path)).map_err(failed)?;
        let (mut document, mut file) = Document::create(path, Existing::Replaced, &[])?;
        // After a power cut the name must not be there without the contents.
        file.write_all(contents).and_then(|()| file.sync_data()).map_err(failed)?;
        document.publish()
    }
}

impl Destination for Store {
    fn describe(&self, parcels: u64) -> String {
        format!("{} for {}", if parcels == 1 { "file" } else { "files" }, printable_path(&self.folder))
    }

    fn deliver(&mut self, Parcel { address, body }: &Parcel) -> Result<(), Failure> {
        let path = self.folder.join(address);
        self.retention.make_room(body.len() as u64, SystemTime::now());
        let Err(error) = Self::write(&path, body) else {
            self.retention.note(path, body.len() as u64);
            return Ok(());
        };
        // Without the file's name, it is the same for each, and is said once.
        let cause = error
            .errno()
            .map_or_else(|| error.diagnostic().cause.clone(), |errno| io::Error::from_raw_os_error(errno).to_string());
        let cure =
            if is_full(error.errno()) { "make room, or bound the folder with `--keep`" } else { "check the folder" };
        Err(Failure { why: Diagnostic::new(cause, cure), retry: Retry::UntilDropped })
    }
}
