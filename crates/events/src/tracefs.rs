//! The kernel's tracing file system: tracepoints, their formats, and probes.

use crate::spec::Tracepoint;
use oxperf_base::machine::{list_folder, read_text};
use oxperf_base::{Error, Machine, Pattern, Result};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

/// A mount of tracefs that this user can read.
#[derive(Debug)]
pub struct Tracefs {
    /// The folder with `events` in it.
    pub root: PathBuf,
    /// Holds our private mount, which is attached nowhere and goes away with us.
    _mount: Option<OwnedFd>,
}

impl Tracefs {
    /// Takes the usual mount, or else makes a private one. An error says what to try.
    pub fn open(machine: &Machine) -> Result<Self> {
        let mut denied = None;
        for root in ["kernel/tracing", "kernel/debug/tracing"].map(|path| machine.sys.join(path)) {
            match std::fs::read_dir(root.join("events")) {
                Ok(_) => return Ok(Self { root, _mount: None }),
                Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => denied = denied.or(Some(root)),
                Err(_) => {}
            }
        }
        let mount = || {
            let context = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
            fsconfig_create(&context)?;
            fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())
        };
        let mounted = if machine.sys == std::path::Path::new("/sys") { mount() } else { Err(rustix::io::Errno::NOENT) };
        match (mounted, denied) {
            (Ok(mount), _) => {
                Ok(Self { root: format!("/proc/self/fd/{}", mount.as_raw_fd()).into(), _mount: Some(mount) })
            }
            (Err(rustix::io::Errno::NODEV), _) => {
                Err(Error::new("this kernel has no tracepoints")
                    .help("it needs CONFIG_FTRACE and CONFIG_EVENT_TRACING"))
            }
            (Err(_), Some(root)) => {
                Err(Error::new(format!("tracepoints are listed in {}, which this user may not read", root.display()))
                    .help(format!("run as root, or `sudo mount -o remount,mode=755 {}`", root.display())))
            }
            (Err(_), None) => Err(Error::new("tracepoints need tracefs, which is not mounted")
                .help("run as root, or `sudo mount -t tracefs -o mode=755 tracefs /sys/kernel/tracing`")),
        }
    }

    fn file(&self, tracepoint: &Tracepoint, name: &str) -> PathBuf {
        self.root.join("events").join(&tracepoint.system).join(&tracepoint.name).join(name)
    }

    /// What an attribute's config names a tracepoint by.
    pub fn id(&self, tracepoint: &Tracepoint) -> Option<u64> {
        read_text(self.file(tracepoint, "id"))?.parse().ok()
    }

    /// The text that describes a tracepoint's records.
    pub fn format(&self, tracepoint: &Tracepoint) -> Result<Vec<u8>> {
        let path = self.file(tracepoint, "format");
        std::fs::read(&path).map_err(|error| Error::io(format_args!("cannot read {}", path.display()), error))
    }

    /// The tracepoints whose system and name match two patterns. An invalid pattern matches none.
    pub fn matching(&self, system: &str, name: &str) -> Vec<Tracepoint> {
        let events = self.root.join("events");
        let names = FolderNames::new(name);
        let mut found = Vec::new();
        for system in FolderNames::new(system).within(&events) {
            for name in names.within(&events.join(&system)) {
                found.push(Tracepoint { system: system.clone(), name });
            }
        }
        found
    }
}

/// One name, or a pattern of names. Listing a folder of tracefs is slow, so only a pattern does that.
enum FolderNames<'a> {
    One(&'a str),
    Matching(Option<Pattern>),
}

impl<'a> FolderNames<'a> {
    fn new(text: &'a str) -> Self {
        if text.contains(['*', '?', '[']) { Self::Matching(Pattern::ignoring_case(text).ok()) } else { Self::One(text) }
    }

    fn within(&self, parent: &std::path::Path) -> Vec<String> {
        let mut names = match self {
            Self::One(name) => vec![(*name).to_owned()],
            Self::Matching(Some(pattern)) => {
                list_folder(parent).into_iter().filter(|name| pattern.matches(name)).collect()
            }
            Self::Matching(None) => Vec::new(),
        };
        names.retain(|name| !name.starts_with('.') && !name.is_empty() && parent.join(name).is_dir());
        names
    }
}
