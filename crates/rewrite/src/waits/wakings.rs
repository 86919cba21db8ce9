//! Reads the records of `sched:sched_waking`.

use super::events::Helper;
use oxperf_format::metadata::Metadata;
use oxperf_format::tracepoint::Field;

/// What the CPU was doing when it woke a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Context {
    Thread,
    SoftInterrupt,
    Interrupt,
}

/// Where the running kernel has them. Their ids are those of the outermost pid namespace.
pub struct WakingFields {
    flags: Field,
    current: Field,
    woken: Field,
}

impl WakingFields {
    /// `None` if wakings are not sampled.
    pub fn new(metadata: &Metadata) -> Option<Self> {
        let event = metadata.events().iter().position(|event| Helper::of(event) == Some(Helper::Wakings))?;
        let format = metadata.tracepoint_formats().swap_remove(event)?;
        let field = |name| format.field(name).cloned();
        Some(Self { flags: field("common_flags")?, current: field("common_pid")?, woken: field("pid")? })
    }

    /// The thread that is woken.
    pub fn woken(&self, raw: &[u8]) -> u32 {
        self.woken.number(raw) as u32
    }

    /// The thread that is on the CPU, in the record of any tracepoint.
    pub(super) fn current(&self, raw: &[u8]) -> u32 {
        self.current.number(raw) as u32
    }

    pub(super) fn context(&self, raw: &[u8]) -> Context {
        const HARD_INTERRUPT: u64 = 0x08;
        const SOFT_INTERRUPT: u64 = 0x10;
        const NMI: u64 = 0x40;
        match self.flags.number(raw) {
            flags if flags & (HARD_INTERRUPT | NMI) != 0 => Context::Interrupt,
            flags if flags & SOFT_INTERRUPT != 0 => Context::SoftInterrupt,
            _ => Context::Thread,
        }
    }
}
