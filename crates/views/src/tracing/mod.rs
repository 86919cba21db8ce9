//! The tables of `sched`, `lock`, `ftrace`, `trace` and `kvm`, laid out as perf's.

mod arguments;
pub mod kvm;
pub mod latency;
pub mod locks;
pub mod sched;
pub mod syscalls;

use std::io::{self, Write};

/// Totals must not pass for whole when they are not.
pub fn print_losses(lost: u64, out: &mut dyn Write) -> io::Result<()> {
    if lost == 0 { Ok(()) } else { writeln!(out, "# {lost} events were lost, so these totals are incomplete.") }
}
