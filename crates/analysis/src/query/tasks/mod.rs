//! The threads of a recording as a tree, and what their processes had mapped.

mod maps;
#[cfg(test)]
mod tests;

pub use maps::{RecordedMap, RecordedMaps};

use crate::Analysis;
use foldhash::HashMap;
use oxperf_base::text::printable_bytes;
use oxperf_base::{Pid, Result, Tid};
use oxperf_format::record::{Record, misc};
use oxperf_format::sideband::{FileIdentity, Lineage, Sideband};
use std::collections::BTreeMap;

/// A thread, as the recording last saw it.
pub struct RecordedTask {
    /// Its process.
    pub pid: Pid,
    /// The thread.
    pub tid: Tid,
    /// The thread that started it, if the recording says.
    pub parent: Option<Tid>,
    /// Safe to print.
    pub comm: String,
    /// How many of its ancestors are in the recording.
    pub depth: usize,
    /// Those of its process.
    pub maps: RecordedMaps,
}

#[derive(Default)]
struct Family {
    tasks: BTreeMap<Tid, RecordedTask>,
    maps: HashMap<Pid, RecordedMaps>,
}

impl Family {
    fn task(&mut self, pid: Pid, tid: Tid) -> &mut RecordedTask {
        let new = || RecordedTask {
            pid,
            tid,
            parent: None,
            comm: format!(":{tid}"),
            depth: 0,
            maps: RecordedMaps::default(),
        };
        self.tasks.entry(tid).or_insert_with(new)
    }

    fn follow(&mut self, record: Record) {
        let Some(sideband) = Sideband::parse(record) else { return };
        match sideband {
            Sideband::Comm { pid, tid, name, is_exec } => {
                self.task(pid, tid).comm = printable_bytes(name);
                if is_exec {
                    self.maps.remove(&pid);
                }
            }
            Sideband::Fork(Lineage { pid, tid, parent_pid, parent_tid }) => {
                let comm = self.tasks.get(&parent_tid).map(|parent| parent.comm.clone());
                let task = self.task(pid, tid);
                (task.pid, task.parent) = (pid, Some(parent_tid));
                task.comm = comm.unwrap_or_else(|| task.comm.clone());
                if pid != parent_pid && tid == pid.main_thread() {
                    // A recorder makes up forks for the processes that it finds running, and lists their own maps.
                    let is_real = record.misc & misc::FORK_EXEC == 0;
                    let inherited = self.maps.get(&parent_pid).filter(|_| is_real).cloned();
                    self.maps.insert(pid, inherited.unwrap_or_default());
                }
            }
            Sideband::Mmap(mmap) => {
                let identity = match mmap.identity {
                    FileIdentity::BuildId(id) => hex::encode(id),
                    FileIdentity::Inode { inode: inode @ 1.., .. } => inode.to_string(),
                    _ => String::new(),
                };
                let (length, protection, flags, offset) = (mmap.length, mmap.protection, mmap.flags, mmap.offset.0);
                let map = RecordedMap { length, protection, flags, offset, identity, path: printable_bytes(mmap.path) };
                self.maps.entry(mmap.pid).or_default().insert(mmap.start, map);
            }
            _ => {}
        }
    }

    /// Each thread comes after the one that started it. Ids that were used twice can make a circle, which starts
    /// anywhere.
    fn into_tree(mut self) -> Vec<RecordedTask> {
        let mut children = HashMap::<Tid, Vec<Tid>>::default();
        let mut roots = Vec::new();
        for task in self.tasks.values() {
            match task.parent.filter(|parent| self.tasks.contains_key(parent)) {
                Some(parent) => children.entry(parent).or_default().push(task.tid),
                None => roots.push(task.tid),
            }
        }
        let mut waiting: Vec<(Tid, usize)> = roots.into_iter().rev().map(|tid| (tid, 0)).collect();
        let mut tree = Vec::new();
        while let Some((tid, depth)) = waiting.pop().or_else(|| Some((*self.tasks.keys().next()?, 0))) {
            let Some(task) = self.tasks.remove(&tid) else { continue };
            tree.push(RecordedTask { depth, maps: self.maps.get(&task.pid).cloned().unwrap_or_default(), ..task });
            waiting.extend(children.remove(&tid).into_iter().flatten().rev().map(|child| (child, depth + 1)));
        }
        tree
    }
}

/// Reads the whole recording.
pub fn read_tasks(analysis: &Analysis) -> Result<Vec<RecordedTask>> {
    let mut family = Family::default();
    analysis.keep_all_records();
    analysis.run_sequentially(|_, batch| {
        for item in batch.items.iter().filter(|item| !item.is_sample) {
            family.follow(batch.record(item));
        }
        Ok(())
    })?;
    Ok(family.into_tree())
}
