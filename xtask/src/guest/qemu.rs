//! Boots a guest under emulation, with no network.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Arch, Series};
use crate::process::{Run, command};

#[derive(Clone, Copy)]
pub struct Guest {
    pub arch: Arch,
    pub kernel: Series,
    /// Two are given a NUMA node each.
    pub cpus: u32,
    /// Whether the guest's clock counts its instructions, one a nanosecond.
    pub counts_instructions: bool,
    /// Which of how many parts of the tests it runs.
    pub shard: usize,
    pub shards: usize,
}

impl Guest {
    pub fn new(arch: Arch, kernel: Series) -> Self {
        Self { arch, kernel, cpus: 2, counts_instructions: arch == Arch::Arm64, shard: 0, shards: 1 }
    }

    /// Gives what the job printed, and fails if the job did.
    pub fn boot(&self, initrd: &Path) -> Result<String> {
        const LONGEST_SECONDS: u32 = 3600;
        /// Reads as zeros, each time after 200 ms.
        const DISK: &str = "-blockdev null-co,node-name=disk,read-zeroes=on,latency-ns=200000000 \
                            -device nvme,serial=slow,drive=disk";
        let (machine, port, console) = match self.arch {
            // QEMU 7.2 can garble the flags around `cmpxchg16b`, which then crashes the kernel's allocator.
            Arch::Amd64 => ("qemu-system-x86_64 -M pc -cpu max,cx16=off", "-serial chardev:out", "ttyS0"),
            Arch::Arm64 => {
                ("qemu-system-aarch64 -M virt -cpu max,pauth-impdef=on", "-device pci-serial,chardev=out", "ttyAMA0")
            }
        };
        let node =
            |node| format!(" -object memory-backend-ram,id=m{node},size=1G -numa node,memdev=m{node},cpus={node}");
        let nodes: String = (0..2).filter(|_| self.cpus == 2 && self.arch == Arch::Amd64).map(node).collect();
        let clock = if self.counts_instructions { "-icount shift=0,sleep=off" } else { "" };
        let Self { cpus, shard, shards, .. } = *self;
        let name = self.kernel.name();
        let log = format!("{}.{shard}", self.kernel.name());
        let megabytes = 2048.max(24 * cpus);
        let mut settings = format!(
            "console={console} quiet oops=panic panic=-1 mitigations=off cryptomgr.notests \
             oxperf_guest={name} oxperf_shard={shard} oxperf_shards={shards}"
        );
        if cpus > 2 {
            // While the kernel boots, every CPU ticks, and many would leave no time for anything else. So the job
            // brings them up. The calibration of each is skipped, and nothing watches for the stalls that emulation
            // causes.
            settings += " maxcpus=1 lpj=2600000 tsc=reliable nowatchdog rcupdate.rcu_cpu_stall_suppress=1";
        }
        // If QEMU does not start, an earlier run's output must not be taken for this one's.
        std::fs::write(initrd.with_file_name(format!("{log}.out")), "")?;
        // One host thread for each guest: many emulated CPUs on few real ones would stall each other.
        let ran = command(&format!(
            "timeout {LONGEST_SECONDS} {machine} -accel tcg,thread=single {clock} -smp {cpus} -m {megabytes} {nodes} -nodefaults -nic none \
             -display none -no-reboot -chardev file,id=out,path={log}.out -serial file:{log}.console {port} {DISK}"
        ))
        .args(["-append", &settings])
        .arg("-kernel")
        .arg(self.kernel.image(self.arch)?)
        .arg("-initrd")
        .arg(initrd)
        .current_dir(initrd.parent().context("the initramfs is in no folder")?)
        .run();
        let read = |kind| std::fs::read(initrd.with_file_name(format!("{log}.{kind}"))).unwrap_or_default();
        let [output, console] = ["out", "console"].map(|kind| String::from_utf8_lossy(&read(kind)).into_owned());
        let printed = output.strip_suffix("exit status 0\n");
        ensure!(printed.is_some(), "the {name} guest failed ({ran:?}):\n{output}\nIts console:\n{console}");
        Ok(printed.unwrap_or_default().to_owned())
    }
}
