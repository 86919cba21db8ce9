//! Confines programs that see the whole machine to the threads that a run observes.

use oxperf_format::{Error, Result};

use crate::Kernel;
use crate::builder::{Builder, Helper, Operation, Value};
use crate::object::{Hook, Map, Program};

const MOST_THREADS: usize = 1 << 16;

#[derive(Default)]
pub struct Audience {
    /// By thread id: whether it has started its program. `None` for everyone.
    threads: Option<Map>,
    /// By CPU: whether it is observed. `None` for all.
    cpus: Option<Map>,
    _hooks: Vec<Program>,
}

fn thread_id(code: &mut Builder) -> Value {
    let ids = code.call(Helper::ProcessAndThread, &[]);
    code.compute(ids, Operation::And, u64::from(u32::MAX))
}

fn admit(code: &mut Builder, threads: &Map, tid: Value) {
    let (key, value) = (code.buffer(&[tid]), code.buffer(&[1.into()]));
    code.call(Helper::Update, &[threads.into(), key, value, 0.into()]);
}

impl Audience {
    pub fn of_cpus(cpus: &[u32]) -> Result<Self> {
        let map = Map::array(1, cpus.iter().max().map_or(1, |last| *last as usize + 1))?;
        cpus.iter().try_for_each(|cpu| map.set(&[(*cpu).into()], &[1]))?;
        Ok(Self { cpus: Some(map), ..Self::default() })
    }

    /// `list` is called once children are being followed. A thread that is held before its `exec` counts from there.
    pub fn of_threads(kernel: &Kernel, list: impl FnOnce() -> Vec<u32>, is_held: bool, inherits: bool) -> Result<Self> {
        const FIRST_PID_NAMESPACE: &str = "pid:[4026531836]";
        if std::fs::read_link("/proc/self/ns/pid").is_ok_and(|own| own.as_os_str() != FIRST_PID_NAMESPACE) {
            return Err(Error::new("inside a pid namespace, BPF cannot tell which threads are ours")
                .help("add `-a`, or run outside the container"));
        }
        let (threads, tid) = (Map::hash(1, 1, MOST_THREADS)?, kernel.btf.require(&["task_struct.pid"])?);
        let mut hooks = vec![
            // An id is not given out again before its task is freed, and until then the task may still take locks.
            Program::load(Hook::Tracepoint(c"sched_process_free"), |code| {
                let task = code.load(code.context, 0);
                let tid = code.member(task, tid);
                code.delete(&threads, tid);
            })?,
            Program::load(Hook::Tracepoint(c"sched_process_exec"), |code| {
                let (old, new) = (code.load(code.context, 1), thread_id(code));
                code.with_entry(&threads, old, |code, _| admit(code, &threads, new));
            })?,
        ];
        if inherits {
            hooks.push(Program::load(Hook::Tracepoint(c"sched_process_fork"), |code| {
                let (parent, child) = (thread_id(code), code.load(code.context, 1));
                let child = code.member(child, tid);
                code.with_entry(&threads, parent, |code, _| admit(code, &threads, child));
            })?);
        }
        list().into_iter().try_for_each(|tid| threads.set(&[tid.into()], &[(!is_held).into()]))?;
        Ok(Self { threads: Some(threads), cpus: None, _hooks: hooks })
    }

    /// Leaves the program with `result` unless the running task is observed.
    pub(crate) fn write_check(&self, code: &mut Builder, result: u64) {
        let Some(map) = self.threads.as_ref().or(self.cpus.as_ref()) else { return };
        code.block(|code, observed| {
            let key = if self.threads.is_some() { thread_id(code) } else { code.call(Helper::Cpu, &[]) };
            code.with_entry(map, key, |code, entry| {
                let is_observed = code.load(entry, 0);
                code.jump_if(is_observed.is_not(0), observed);
            });
            code.exit(result);
        });
    }
}
