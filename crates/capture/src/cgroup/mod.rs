//! Finds cgroups by name, in the hierarchy that has the perf_event controller.

pub mod quota;
mod selector;

pub use selector::Selector;

use crate::host::{EventScope, Kernel};
use crate::open::diagnosis;
use oxperf_base::text::printable;
use oxperf_base::{Cpu, Error, Machine, Result};
use rustix::io::Errno;
use std::fs::{DirEntry, File};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

/// One cgroup, as it was when it was looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cgroup {
    /// Its path below the mount, without a leading slash; `/` for the root.
    pub name: String,
    /// The kernel's id, which is the inode number of its folder.
    pub id: u64,
    /// 0 for the root of the mount.
    pub level: u32,
}

impl Cgroup {
    /// The same however its name was written; empty for the root.
    pub(crate) fn path(&self) -> &Path {
        self.name.trim_matches('/').as_ref()
    }

    /// As `/proc` writes it.
    pub fn absolute_name(&self) -> String {
        format!("/{}", self.name.trim_start_matches('/'))
    }
}

/// A mounted tree of cgroups.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    /// The folder of its root.
    pub mount: PathBuf,
    /// Whether the controller has a tree of its own.
    pub is_version_1: bool,
}

fn subfolders(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
}

impl Hierarchy {
    /// The one that perf events know cgroups by.
    pub fn find(machine: &Machine) -> Result<Self> {
        Self::of_controller(machine, "perf_event").ok_or_else(|| {
            Error::new("no cgroup hierarchy with the perf_event controller is mounted")
                .help("`sudo mount -t cgroup2 none /sys/fs/cgroup`")
        })
    }

    fn of_controller(machine: &Machine, controller: &str) -> Option<Self> {
        let mounts = std::fs::read(machine.proc.join("mounts")).unwrap_or_default();
        let mounts = String::from_utf8_lossy(&mounts);
        let found = mounts.lines().filter_map(|line| Self::parse_mount(line, controller));
        // A controller that a version 1 hierarchy has is missing from the unified one.
        found.min_by_key(|hierarchy| !hierarchy.is_version_1)
    }

    fn parse_mount(line: &str, controller: &str) -> Option<Self> {
        let [_device, mount, kind, options, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let is_version_1 = kind == "cgroup" && options.split(',').any(|option| option == controller);
        (is_version_1 || kind == "cgroup2").then(|| Self { mount: mount.replace("\\040", " ").into(), is_version_1 })
    }

    fn folder_of(&self, name: &str) -> PathBuf {
        self.mount.join(name.trim_start_matches('/'))
    }

    /// The descriptor that the kernel takes for a cgroup.
    pub fn open(&self, cgroup: &Cgroup) -> Result<OwnedFd> {
        let folder = File::open(self.folder_of(&cgroup.name))
            .map_err(|error| Error::io(format_args!("cannot open the cgroup {}", cgroup.name), error))?;
        Ok(folder.into())
    }

    /// The name is kept as it was given.
    pub fn named(&self, name: &str) -> Result<Cgroup> {
        let Some(folder) = self.folder_of(name).metadata().ok().filter(|folder| folder.is_dir()) else {
            let all = self.all();
            let cure = format!("names are paths below {}", self.mount.display());
            let error = Error::new(format!("there is no cgroup `{}`", printable(name)));
            return Err(error.suggest(name, all.iter().map(|cgroup| &*cgroup.name), &cure));
        };
        let level = name.split('/').filter(|part| !part.is_empty() && *part != ".").count() as u32;
        Ok(Cgroup { name: if name.is_empty() { "/" } else { name }.to_owned(), id: folder.ino(), level })
    }

    /// Parents before their children, and siblings by name.
    pub fn all(&self) -> Vec<Cgroup> {
        self.walk(|_| {})
    }

    /// Refuses a hierarchy in whose cgroups perf events do not see their tasks. All but the root have the controller,
    /// or none has.
    pub fn check_controller(&self, kernel: &Kernel, cpu: Cpu) -> Result<()> {
        let Some(child) = subfolders(&self.mount).next() else { return Ok(()) };
        let Ok(folder) = File::open(child.path()) else { return Ok(()) };
        if kernel.try_on_cpu(EventScope::Cgroup(folder.as_fd()), cpu) == Err(Errno::NOENT) && child.path().exists() {
            let name = printable(&child.file_name().to_string_lossy()).into_owned();
            let error = Error::from(diagnosis::no_controller());
            return Err(error.prefixed(format_args!("cannot tell the tasks in `{name}` from others:")));
        }
        Ok(())
    }

    /// Like [`Self::all`], and calls `visit` with each folder before it is listed.
    pub(crate) fn walk(&self, mut visit: impl FnMut(&Path)) -> Vec<Cgroup> {
        let Ok(root) = self.mount.metadata() else { return Vec::new() };
        let mut all = Vec::new();
        let mut pending = vec![Cgroup { name: "/".to_owned(), id: root.ino(), level: 0 }];
        while let Some(parent) = pending.pop() {
            let folder = self.folder_of(&parent.name);
            visit(&folder);
            let first_child = pending.len();
            for entry in subfolders(&folder) {
                let name = format!("{}/{}", parent.name, entry.file_name().to_string_lossy());
                let name = name.trim_start_matches('/').to_owned();
                pending.push(Cgroup { name, id: entry.ino(), level: parent.level + 1 });
            }
            pending[first_child..].sort_by(|first, second| second.name.cmp(&first.name));
            all.push(parent);
        }
        all
    }
}
