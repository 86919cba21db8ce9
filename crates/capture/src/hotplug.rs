//! Notices CPUs that go offline and come online.
//!
//! The kernel ends a CPU's events for good when it goes offline, so one that has been away needs new ones, however
//! briefly it was. Its `topology` folder in sysfs is made anew each time that it comes up, and so tells.

use crate::{Notice, Notify};
use oxperf_base::{Machine, Result};
use rustix::net::netlink::{KOBJECT_UEVENT, SocketAddrNetlink};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    WentOffline(u32),
    CameOnline(u32),
}

pub struct Watcher {
    machine: Machine,
    watched: Vec<u32>,
    /// Those that the user is told of.
    chosen: Vec<u32>,
    /// For each watched CPU that is online: a number that changes each time that it comes up.
    lives: BTreeMap<u32, u64>,
}

impl Watcher {
    pub fn new(machine: &Machine, watched: &[u32], chosen: &[u32]) -> Self {
        let mut watcher = Self {
            machine: machine.clone(),
            watched: watched.to_vec(),
            chosen: chosen.to_vec(),
            lives: BTreeMap::new(),
        };
        watcher.changes();
        watcher
    }

    /// Calls `open` for each CPU that has come up, and tells the user. `verb` is "counted" or "sampled".
    pub fn follow(&mut self, verb: &str, open: &mut dyn FnMut(u32) -> Result<()>, notify: Notify) {
        for change in self.changes() {
            let (Change::WentOffline(cpu) | Change::CameOnline(cpu)) = change;
            let mut note = |text| {
                if self.chosen.contains(&cpu) {
                    notify(Notice::Note(text));
                }
            };
            match change {
                Change::WentOffline(_) => note(format!("CPU {cpu} went offline; what was {verb} there is kept")),
                Change::CameOnline(_) => match open(cpu) {
                    Ok(()) => note(format!("CPU {cpu} came online, and is {verb} from now on")),
                    // It is listed a moment before it takes events, so the next look tries again.
                    Err(error) if error.errno() == Some(libc::ENODEV) => _ = self.lives.remove(&cpu),
                    Err(error) => notify(Notice::Warning(format!("CPU {cpu} came online, but is not {verb}: {error}"))),
                },
            }
        }
    }

    /// What has happened since the last call.
    fn changes(&mut self) -> Vec<Change> {
        let mut lives = BTreeMap::new();
        for cpu in self.machine.online_cpus().into_iter().filter(|cpu| self.watched.binary_search(cpu).is_ok()) {
            let folder = self.machine.sys.join(format!("devices/system/cpu/cpu{cpu}/topology"));
            lives.insert(cpu, folder.metadata().map_or(0, |folder| folder.ino()));
        }
        let ended = self.lives.iter().filter(|(cpu, life)| lives.get(cpu) != Some(life));
        let begun = lives.iter().filter(|(cpu, life)| self.lives.get(cpu) != Some(life));
        let changes = ended
            .map(|(cpu, _)| Change::WentOffline(*cpu))
            .chain(begun.map(|(cpu, _)| Change::CameOnline(*cpu)))
            .collect();
        self.lives = lives;
        changes
    }
}

/// A socket that becomes ready when any of the kernel's devices changes.
pub fn device_messages() -> rustix::io::Result<OwnedFd> {
    const FROM_KERNEL: u32 = 1;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, Some(KOBJECT_UEVENT))?;
    rustix::net::bind(&socket, &SocketAddrNetlink::new(0, FROM_KERNEL))?;
    Ok(socket)
}

/// Empties that socket, and says whether a CPU may have changed.
pub fn tells_of_cpus(socket: &OwnedFd) -> bool {
    let (mut start, mut is_about_cpus) = ([0; 64], false);
    loop {
        match rustix::io::read(socket, &mut start) {
            Ok(length) => is_about_cpus |= String::from_utf8_lossy(&start[..length]).contains("@/devices/system/cpu/"),
            // Some messages did not fit.
            Err(rustix::io::Errno::NOBUFS) => is_about_cpus = true,
            Err(_) => return is_about_cpus,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cpu_that_was_away_between_two_looks_has_gone_and_come() {
        let root = tempfile::tempdir().unwrap();
        let cpus = root.path().join("devices/system/cpu");
        let bring_up = |cpu: u32, online: &str| {
            let folder = cpus.join(format!("cpu{cpu}/topology"));
            // Kept, so that the new folder cannot get its number.
            _ = std::fs::rename(&folder, folder.with_file_name("old"));
            std::fs::create_dir_all(folder).unwrap();
            std::fs::write(cpus.join("online"), online).unwrap();
        };
        bring_up(0, "0");
        bring_up(1, "0-1");
        let mut watcher =
            Watcher::new(&Machine { sys: root.path().into(), proc: root.path().into() }, &[0, 1, 2], &[1]);
        assert_eq!(watcher.changes(), []);
        bring_up(1, "0-1");
        assert_eq!(watcher.changes(), [Change::WentOffline(1), Change::CameOnline(1)]);
        bring_up(3, "0,3");
        bring_up(2, "0,2-3");
        assert_eq!(watcher.changes(), [Change::WentOffline(1), Change::CameOnline(2)]);
        bring_up(1, "0-3");
        let (mut attempts, mut said) = (0, Vec::new());
        let mut open = |_| {
            attempts += 1;
            if attempts == 1 { Err(oxperf_base::Error::io("not yet", rustix::io::Errno::NODEV)) } else { Ok(()) }
        };
        for _ in 0..3 {
            watcher.follow("counted", &mut open, &mut |notice| said.push(notice));
        }
        assert_eq!(
            (attempts, said),
            (2, vec![Notice::Note("CPU 1 came online, and is counted from now on".to_owned())])
        );
    }
}
