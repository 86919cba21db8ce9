//! Notices CPUs that go offline and come online.
//!
//! The kernel ends a CPU's events for good when it goes offline, so one that has been away needs new ones, however
//! briefly it was. Its `topology` folder in sysfs is made anew each time that it comes up, and so tells.

use crate::{Notice, Notify};
use oxperf_base::{Cpu, Machine, Result};
use rustix::net::netlink::{KOBJECT_UEVENT, SocketAddrNetlink};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    WentOffline(Cpu),
    CameOnline(Cpu),
}

/// Remembers which CPUs were online, to tell what has changed.
pub struct CpuWatcher {
    machine: Machine,
    watched: Vec<Cpu>,
    /// Those that the user is told of.
    chosen: Vec<Cpu>,
    /// For each watched CPU that is online: a number that changes each time that it comes up.
    generations: BTreeMap<Cpu, u64>,
}

impl CpuWatcher {
    /// `watched` is sorted.
    pub fn new(machine: &Machine, watched: &[Cpu], chosen: &[Cpu]) -> Self {
        let mut watcher = Self {
            machine: machine.clone(),
            watched: watched.to_vec(),
            chosen: chosen.to_vec(),
            generations: BTreeMap::new(),
        };
        watcher.changes();
        watcher
    }

    /// Calls `open` for each CPU that has come up, and tells the user. `verb` is "counted" or "sampled".
    pub fn follow(&mut self, verb: &str, open: &mut dyn FnMut(Cpu) -> Result<()>, notify: Notify) {
        for change in self.changes() {
            let (Change::WentOffline(cpu) | Change::CameOnline(cpu)) = change;
            let mut note = |text| {
                if self.chosen.contains(&cpu) {
                    notify(Notice::note(text));
                }
            };
            match change {
                Change::WentOffline(_) => note(format!("CPU {cpu} went offline; what was {verb} there is kept")),
                Change::CameOnline(_) => match open(cpu) {
                    Ok(()) => note(format!("CPU {cpu} came online, and is {verb} from now on")),
                    // It is listed a moment before it takes events, so the next look tries again.
                    Err(error) if error.errno() == Some(libc::ENODEV) => _ = self.generations.remove(&cpu),
                    Err(error) => {
                        let error = error.prefixed(format_args!("CPU {cpu} came online, but is not {verb}:"));
                        notify(Notice::Warning(error.diagnostic().clone()));
                    }
                },
            }
        }
    }

    /// What has happened since the last call.
    fn changes(&mut self) -> Vec<Change> {
        let mut generations = BTreeMap::new();
        for cpu in self.machine.online_cpus().into_iter().filter(|cpu| self.watched.binary_search(cpu).is_ok()) {
            let folder = self.machine.sys.join(format!("devices/system/cpu/cpu{cpu}/topology"));
            generations.insert(cpu, folder.metadata().map_or(0, |folder| folder.ino()));
        }
        let ended = self.generations.iter().filter(|(cpu, generation)| generations.get(cpu) != Some(generation));
        let begun = generations.iter().filter(|(cpu, generation)| self.generations.get(cpu) != Some(generation));
        let changes = ended
            .map(|(cpu, _)| Change::WentOffline(*cpu))
            .chain(begun.map(|(cpu, _)| Change::CameOnline(*cpu)))
            .collect();
        self.generations = generations;
        changes
    }
}

/// A socket that becomes ready when any of the kernel's devices changes.
pub(crate) fn device_messages() -> rustix::io::Result<OwnedFd> {
    const FROM_KERNEL: u32 = 1;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, Some(KOBJECT_UEVENT))?;
    rustix::net::bind(&socket, &SocketAddrNetlink::new(0, FROM_KERNEL))?;
    Ok(socket)
}

/// Empties that socket, and says whether a CPU may have changed.
pub(crate) fn tells_of_cpus(socket: &OwnedFd) -> bool {
    let mut start = [0; 64];
    let mut is_about_cpus = false;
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
        let mut watcher = CpuWatcher::new(
            &Machine { sys: root.path().into(), proc: root.path().into() },
            &[0, 1, 2].map(Cpu),
            &[Cpu(1)],
        );
        assert_eq!(watcher.changes(), []);
        bring_up(1, "0-1");
        assert_eq!(watcher.changes(), [Change::WentOffline(Cpu(1)), Change::CameOnline(Cpu(1))]);
        bring_up(3, "0,3");
        bring_up(2, "0,2-3");
        assert_eq!(watcher.changes(), [Change::WentOffline(Cpu(1)), Change::CameOnline(Cpu(2))]);
        bring_up(1, "0-3");
        let mut attempts = 0;
        let mut said = Vec::new();
        let mut open = |_| {
            attempts += 1;
            if attempts == 1 { Err(oxperf_base::Error::io("not yet", rustix::io::Errno::NODEV)) } else { Ok(()) }
        };
        for _ in 0..3 {
            watcher.follow("counted", &mut open, &mut |notice| said.push(notice));
        }
        assert_eq!(attempts, 2);
        assert!(
            matches!(&said[..], [Notice::Note(note)] if note.cause == "CPU 1 came online, and is counted from now on")
        );
    }
}
