//! What programs are specialised for: a kernel's types, its symbols and its memory.

use crate::btf::Btf;
use crate::map::Map;
use crate::program::{Hook, Program};
use crate::value::{Helper, Operation};
use oxperf_base::proc::KernelSymbol;
use oxperf_base::{Address, Cpu, Error, Result};
use std::cell::OnceCell;
use std::path::{Path, PathBuf};

/// Where a chain of pointers starts.
#[derive(Clone, Copy)]
pub enum Start {
    Address(Address),
    /// Whichever task is running on a CPU.
    TaskOn(Cpu),
    /// The thread that asks.
    Caller,
}

/// The numbers of a machine's CPUs, in order.
#[derive(Clone)]
pub struct Cpus {
    /// Those that run tasks now.
    pub online: Vec<Cpu>,
    /// Also those that may come up later.
    pub possible: Vec<Cpu>,
}

/// A kernel's memory, as far as we have to look into it before any program is written.
pub trait Memory {
    /// Reads a pointer at each offset in turn, and gives the word that the last offset leads to. `None` if any is 0.
    fn read(&self, start: Start, offsets: &[u32]) -> Option<u64>;

    /// Likewise, where that word is a pointer too.
    fn follow(&self, start: Start, offsets: &[u32]) -> Option<Address> {
        self.read(start, offsets).map(Address)
    }
}

/// Reads the running kernel's memory with a program.
struct LiveMemory {
    program: Program,
    result: Map,
}

impl LiveMemory {
    const LONGEST_CHAIN: usize = 8;

    fn new() -> Result<Self> {
        let result = Map::array(1, 1)?;
        let program = Program::load(Hook::Request, |code| {
            let pointer = code.load(code.context, 0);
            let length = code.load(code.context, 1);
            code.when(pointer.is(0), |code| {
                let task = code.call(Helper::Task, &[]);
                code.set(pointer, task);
            });
            for step in 0..Self::LONGEST_CHAIN {
                code.when(length.exceeds(step as u64), |code| {
                    let offset = code.load(code.context, 2 + step);
                    let address = code.compute(pointer, Operation::Add, offset);
                    let next = code.read(address, 0, 8);
                    code.set(pointer, next);
                });
            }
            code.with_entry(&result, 0.into(), |code, result| code.store(result, 0, pointer));
        })?;
        Ok(Self { program, result })
    }
}

impl Memory for LiveMemory {
    fn read(&self, start: Start, offsets: &[u32]) -> Option<u64> {
        /// In place of an address, this makes the program start from the task that it runs in.
        const RUNNING_TASK: u64 = 0;
        let (first, cpu) = match start {
            Start::Address(Address(0)) => return None,
            Start::Address(address) => (address.0, None),
            Start::TaskOn(cpu) => (RUNNING_TASK, Some(cpu)),
            Start::Caller => (RUNNING_TASK, None),
        };
        let mut arguments = vec![first, offsets.len() as u64];
        arguments.extend(offsets.iter().map(|offset| u64::from(*offset)));
        arguments.resize(2 + Self::LONGEST_CHAIN, 0);
        self.program.run(cpu, &arguments).ok()?;
        self.result.get(&[0]).first().copied().filter(|pointer| *pointer != 0)
    }
}

/// The running kernel, or one that a test describes.
pub struct Kernel {
    /// Its types.
    pub btf: Btf,
    /// Its CPUs.
    pub cpus: Cpus,
    pub(crate) memory: Box<dyn Memory>,
    kallsyms_path: PathBuf,
    kallsyms: OnceCell<Vec<u8>>,
    hooks_functions: OnceCell<Result<()>>,
}

impl Kernel {
    /// `sys` and `proc` are where those file systems are.
    pub fn running(sys: &Path, proc: &Path, cpus: Cpus) -> Result<Self> {
        let memory = Box::new(LiveMemory::new()?);
        Ok(Self {
            btf: Btf::of_kernel(sys)?,
            cpus,
            memory,
            kallsyms_path: proc.join("kallsyms"),
            kallsyms: OnceCell::new(),
            hooks_functions: OnceCell::new(),
        })
    }

    /// A kernel with two CPUs, whose functions can be hooked.
    #[cfg(test)]
    pub(crate) fn described(btf: Btf, kallsyms: &str, memory: impl Memory + 'static) -> Self {
        Self {
            btf,
            cpus: Cpus { online: vec![Cpu(0), Cpu(1)], possible: vec![Cpu(0), Cpu(1)] },
            memory: Box::new(memory),
            kallsyms_path: PathBuf::new(),
            kallsyms: kallsyms.as_bytes().to_vec().into(),
            hooks_functions: Ok(()).into(),
        }
    }

    /// The length of an array that is indexed by CPU.
    pub(crate) fn cpu_slots(&self) -> usize {
        self.cpus.possible.last().map_or(1, |last| last.index() + 1)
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
        if self.btf.function(name).is_some() || self.functions().any(|symbol| symbol.name == name.as_bytes()) {
            return Ok(());
        }
        let error = Error::new(format!("this kernel has no function `{}`", oxperf_base::text::printable(name)));
        let names = self.functions().filter_map(|symbol| str::from_utf8(symbol.name).ok());
        Err(error.suggest(name, names, "/proc/kallsyms lists them; one that was inlined is not there"))
    }

    /// By its name without the system.
    pub(crate) fn has_tracepoint(&self, name: &str) -> bool {
        self.btf.size_of(&format!("trace_event_raw_{name}")).is_some()
    }

    /// Whether it has PREEMPT_RT, under which most spinlocks sleep, and every sleeping lock is built on an rt-mutex.
    pub fn is_real_time(&self) -> bool {
        self.btf.member("spinlock.lock.owner").is_some()
    }

    /// Every line of `/proc/kallsyms`.
    pub(crate) fn symbols(&self) -> impl Iterator<Item = KernelSymbol<'_>> {
        self.kallsyms().split(|byte| *byte == b'\n').filter_map(KernelSymbol::parse)
    }

    /// The symbols that are code.
    pub(crate) fn functions(&self) -> impl Iterator<Item = KernelSymbol<'_>> {
        self.symbols().filter(|symbol| b"tTwW".contains(&symbol.kind))
    }

    fn kallsyms(&self) -> &[u8] {
        self.kallsyms.get_or_init(|| std::fs::read(&self.kallsyms_path).unwrap_or_default())
    }

    /// The first of that name.
    pub(crate) fn symbol(&self, name: &str) -> Option<KernelSymbol<'_>> {
        self.symbols().find(|symbol| symbol.name == name.as_bytes())
    }

    /// `None` also where addresses are hidden.
    pub(crate) fn address_of(&self, name: &str) -> Option<Address> {
        self.symbol(name).map(|symbol| symbol.address).filter(|address| address.0 != 0)
    }

    /// Of a member that not every kernel has.
    pub(crate) fn offset(&self, path: &str) -> Option<u32> {
        self.btf.member(path).map(|member| member.offset)
    }

    /// The offset of a member without which we cannot go on.
    pub(crate) fn required_offset(&self, path: &str) -> Result<u32> {
        Ok(self.btf.require(&[path])?.offset)
    }

    /// Likewise for several.
    pub(crate) fn offsets(&self, paths: &[&str]) -> Result<Vec<u32>> {
        paths.iter().map(|path| self.required_offset(path)).collect()
    }

    /// The pointers from a task to its state in one controller of cgroups.
    pub(crate) fn offsets_to_controller(&self, controller: &str) -> Result<Vec<u32>> {
        let missing = || {
            Error::new(format!("this kernel has no {controller} controller for cgroups"))
                .help("it needs CONFIG_CGROUP_PERF")
        };
        let index = self.btf.enumerator("cgroup_subsys_id", &format!("{controller}_cgrp_id")).ok_or_else(missing)?;
        Ok(vec![self.required_offset("task_struct.cgroups")?, self.required_offset("css_set.subsys")? + 8 * index])
    }

    /// The pointers from a task to the cgroup in which perf events see it, under either version of cgroups.
    pub(crate) fn offsets_to_cgroup(&self) -> Result<Vec<u32>> {
        Ok([self.offsets_to_controller("perf_event")?, self.offsets(&["cgroup_subsys_state.cgroup"])?].concat())
    }

    /// The pointers from a cgroup to its id.
    pub(crate) fn offsets_to_cgroup_id(&self) -> Result<Vec<u32>> {
        self.offsets(&["cgroup.kn", "kernfs_node.id"])
    }
}
