//! What programs are specialised for: a kernel's types, its symbols and its memory.

use crate::btf::Btf;
use crate::builder::Helper;
use crate::object::{Hook, Map, Program};
use oxperf_base::proc::KernelSymbol;
use oxperf_base::{Error, Result};
use std::cell::OnceCell;
use std::path::{Path, PathBuf};

/// Where a chain of pointers starts.
#[derive(Clone, Copy)]
pub enum Start {
    Address(u64),
    /// Whichever task is running on a CPU.
    TaskOn(u32),
    /// The thread that asks.
    Caller,
}

/// The numbers of a machine's CPUs, in order.
#[derive(Clone)]
pub struct Cpus {
    pub online: Vec<u32>,
    /// Also those that may come up later.
    pub possible: Vec<u32>,
}

pub trait Memory {
    /// Reads a pointer at each offset in turn. `None` if one of them is null.
    fn follow(&self, start: Start, offsets: &[u32]) -> Option<u64>;
}

/// Reads the running kernel's memory with a program.
struct Peek {
    program: Program,
    result: Map,
}

impl Peek {
    const LONGEST_CHAIN: usize = 8;

    fn new() -> Result<Self> {
        let result = Map::array(1, 1)?;
        let program = Program::load(Hook::Request, |code| {
            let (pointer, length) = (code.load(code.context, 0), code.load(code.context, 1));
            code.when(pointer.is(0), |code| {
                let task = code.call(Helper::Task, &[]);
                code.set(pointer, task);
            });
            for step in 0..Self::LONGEST_CHAIN {
                code.when(length.exceeds(step as u64), |code| {
                    let offset = code.load(code.context, 2 + step);
                    let address = code.compute(pointer, crate::builder::Operation::Add, offset);
                    let next = code.read(address, 0, 8);
                    code.set(pointer, next);
                });
            }
            code.with_entry(&result, 0.into(), |code, result| code.store(result, 0, pointer));
        })?;
        Ok(Self { program, result })
    }
}

impl Memory for Peek {
    fn follow(&self, start: Start, offsets: &[u32]) -> Option<u64> {
        let (address, cpu) = match start {
            Start::Address(address) => (Some(address).filter(|address| *address != 0)?, None),
            Start::TaskOn(cpu) => (0, Some(cpu)),
            Start::Caller => (0, None),
        };
        let mut arguments: Vec<u64> = [address, offsets.len() as u64]
            .into_iter()
            .chain(offsets.iter().map(|offset| u64::from(*offset)))
            .collect();
        arguments.resize(2 + Self::LONGEST_CHAIN, 0);
        self.program.run(cpu, &arguments).ok()?;
        self.result.get(&[0]).first().copied().filter(|pointer| *pointer != 0)
    }
}

pub struct Kernel {
    pub btf: Btf,
    pub cpus: Cpus,
    pub(crate) memory: Box<dyn Memory>,
    kallsyms_path: PathBuf,
    kallsyms: OnceCell<Vec<u8>>,
    hooks_functions: OnceCell<Result<()>>,
}

impl Kernel {
    /// `sys` and `proc` are where those file systems are.
    pub fn running(sys: &Path, proc: &Path, cpus: Cpus) -> Result<Self> {
        let memory = Box::new(Peek::new()?);
        Ok(Self {
            btf: Btf::of_kernel(sys)?,
            cpus,
            memory,
            kallsyms_path: proc.join("kallsyms"),
            kallsyms: OnceCell::new(),
            hooks_functions: OnceCell::new(),
        })
    }

    #[cfg(test)]
    pub(crate) fn described(btf: Btf, kallsyms: &str, memory: impl Memory + 'static) -> Self {
        Self {
            btf,
            cpus: Cpus { online: vec![0, 1], possible: vec![0, 1] },
            memory: Box::new(memory),
            kallsyms_path: PathBuf::new(),
            kallsyms: kallsyms.as_bytes().to_vec().into(),
            hooks_functions: Ok(()).into(),
        }
    }

    /// The length of an array that is indexed by CPU.
    pub(crate) fn cpu_slots(&self) -> usize {
        self.cpus.possible.last().map_or(1, |last| *last as usize + 1)
    }

    /// Finds out whether programs can hook functions, by hooking one that only the kernel's self-test calls.
    pub fn check_function_hooks(&self) -> Result<()> {
        const UNUSED_FUNCTION: &str = "bpf_fentry_test1";
        let attempt = || {
            if self.btf.function(UNUSED_FUNCTION).is_none() {
                // Then the first real hook will tell.
                return Ok(());
            }
            Program::load(Hook::Entry(&self.btf, UNUSED_FUNCTION), |_| {}).map(drop)
        };
        self.hooks_functions.get_or_init(attempt).clone()
    }

    /// Refuses a name that is none of its functions'.
    pub fn check_function(&self, name: &str) -> Result<()> {
        if self.btf.function(name).is_some() || self.functions().any(|line| line.name == name.as_bytes()) {
            return Ok(());
        }
        let error = Error::new(format!("this kernel has no function `{}`", oxperf_base::text::printable(name)));
        let names = self.functions().filter_map(|line| str::from_utf8(line.name).ok());
        Err(error.suggest(name, names, "/proc/kallsyms lists them; one that was inlined is not there"))
    }

    pub(crate) fn has_tracepoint(&self, name: &str) -> bool {
        self.btf.size_of(&format!("trace_event_raw_{name}")).is_some()
    }

    /// Whether it has PREEMPT_RT, under which most spinlocks sleep, and every sleeping lock is built on an rt-mutex.
    pub fn is_real_time(&self) -> bool {
        self.btf.member("spinlock.lock.owner").is_some()
    }

    pub(crate) fn symbols(&self) -> impl Iterator<Item = KernelSymbol<'_>> {
        self.kallsyms().split(|byte| *byte == b'\n').filter_map(KernelSymbol::parse)
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = KernelSymbol<'_>> {
        self.symbols().filter(|line| b"tTwW".contains(&line.kind))
    }

    fn kallsyms(&self) -> &[u8] {
        self.kallsyms.get_or_init(|| std::fs::read(&self.kallsyms_path).unwrap_or_default())
    }

    /// The first of that name.
    pub(crate) fn symbol(&self, name: &str) -> Option<KernelSymbol<'_>> {
        self.symbols().find(|line| line.name == name.as_bytes())
    }

    pub(crate) fn address_of(&self, name: &str) -> Option<u64> {
        self.symbol(name).map(|line| line.address.0).filter(|address| *address != 0)
    }

    pub(crate) fn offset(&self, path: &str) -> Option<u32> {
        self.btf.member(path).map(|member| member.offset)
    }

    pub(crate) fn offsets(&self, paths: &[&str]) -> Result<Vec<u32>> {
        paths.iter().map(|path| Ok(self.btf.require(&[path])?.offset)).collect()
    }

    /// The pointers from a task to its state in one controller of cgroups.
    pub(crate) fn way_to_controller(&self, controller: &str) -> Result<Vec<u32>> {
        let missing = || {
            Error::new(format!("this kernel has no {controller} controller for cgroups"))
                .help("it needs CONFIG_CGROUP_PERF")
        };
        let index = self.btf.enumerator("cgroup_subsys_id", &format!("{controller}_cgrp_id")).ok_or_else(missing)?;
        let mut way = self.offsets(&["task_struct.cgroups", "css_set.subsys"])?;
        way[1] += 8 * index;
        Ok(way)
    }

    /// The pointers from a task to the cgroup in which perf events see it, under either version of cgroups.
    pub(crate) fn way_to_cgroup(&self) -> Result<Vec<u32>> {
        Ok([self.way_to_controller("perf_event")?, self.offsets(&["cgroup_subsys_state.cgroup"])?].concat())
    }

    pub(crate) fn way_to_cgroup_id(&self) -> Result<Vec<u32>> {
        self.offsets(&["cgroup.kn", "kernfs_node.id"])
    }
}
