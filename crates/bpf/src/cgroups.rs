//! How a program finds a task's cgroup, and those around it.

use crate::builder::{Builder, Label};
use crate::kernel::Kernel;
use crate::kernel::Start;
use crate::value::{Helper, Value};
use oxperf_base::{Error, Result};
use std::os::fd::{AsRawFd, BorrowedFd};

/// A cgroup as the kernel knows it.
#[derive(Clone, Copy, Debug)]
pub struct CgroupPlace {
    /// As samples and programs have it.
    pub id: u64,
    /// Counted from the true root, which may be above the root of our mount.
    pub level: u32,
}

/// Offsets in this kernel's structures.
pub(crate) struct CgroupLayout {
    task_to_cgroup: Vec<u32>,
    cgroup_to_id: Vec<u32>,
    level: u32,
    /// An array with an entry for each level.
    ancestors: u32,
    /// Older kernels list the ids themselves, and newer ones the cgroups.
    ancestor_to_id: Vec<u32>,
}

impl CgroupLayout {
    /// Fails if this kernel has no cgroups for perf events.
    pub fn new(kernel: &Kernel) -> Result<Self> {
        let cgroup_to_id = kernel.offsets_to_cgroup_id()?;
        let (ancestors, ancestor_to_id) = match kernel.offset("cgroup.ancestor_ids") {
            Some(ids) => (ids, vec![0]),
            None => (kernel.btf.require(&["cgroup.ancestors"])?.offset, [&[0], &cgroup_to_id[..]].concat()),
        };
        let level = kernel.btf.require(&["cgroup.level"])?.offset;
        Ok(Self { task_to_cgroup: kernel.offsets_to_cgroup()?, cgroup_to_id, level, ancestors, ancestor_to_id })
    }

    /// The cgroup of a task.
    pub fn write_cgroup(&self, code: &mut Builder, task: Value) -> Value {
        code.follow(task, &self.task_to_cgroup)
    }

    /// The id of a cgroup.
    pub fn write_id(&self, code: &mut Builder, cgroup: Value) -> Value {
        code.follow(cgroup, &self.cgroup_to_id)
    }

    /// The id of the running task's cgroup.
    pub fn write_current_id(&self, code: &mut Builder) -> Value {
        let task = code.call(Helper::Task, &[]);
        code.follow(task, &[&self.task_to_cgroup[..], &self.cgroup_to_id].concat())
    }

    /// How far below the true root a cgroup is.
    pub fn write_level(&self, code: &mut Builder, cgroup: Value) -> Value {
        code.read(cgroup, self.level, 4)
    }

    /// `level` must not be deeper than the cgroup.
    pub fn write_ancestor_id(&self, code: &mut Builder, cgroup: Value, level: Value) -> Value {
        let ancestors = code.offset(cgroup, self.ancestors);
        let entry = code.element(ancestors, level, 1);
        code.follow(entry, &self.ancestor_to_id)
    }

    /// Jumps to `inside` if the running task is in one of these cgroups, at any depth.
    pub fn write_is_within(&self, code: &mut Builder, places: &[CgroupPlace], inside: Label) {
        let task = code.call(Helper::Task, &[]);
        let cgroup = self.write_cgroup(code, task);
        let level_of_task = self.write_level(code, cgroup);
        for place in places {
            code.block(|code, next| {
                let level = Value::from(u64::from(place.level));
                code.jump_if(level.exceeds(level_of_task), next);
                let id = self.write_ancestor_id(code, cgroup, level);
                code.jump_if(id.is(place.id), inside);
            });
        }
    }
}

impl Kernel {
    /// How far below the true root a cgroup is. No path tells that under a bind mount or in a cgroup namespace.
    pub fn level_of_cgroup(&self, folder: BorrowedFd) -> Result<u32> {
        let to_table = self.offsets(&["task_struct.files", "files_struct.fdt", "fdtable.fd"])?;
        let to_cgroup = self.offsets(&["file.f_inode", "inode.i_private", "kernfs_node.priv"])?;
        let offsets = [&to_table[..], &[8 * folder.as_raw_fd() as u32], &to_cgroup].concat();
        let cgroup = self.memory.follow(Start::Caller, &offsets).ok_or_else(|| {
            Error::new("cannot find the mount's cgroup in the kernel's memory")
                .help("`oxperf doctor` shows what works here")
        })?;
        let level = self.btf.require(&["cgroup.level"])?.offset;
        Ok(self.memory.read(Start::Address(cgroup), &[level]).unwrap_or(0) as u32)
    }
}
