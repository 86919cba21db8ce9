//! The signals that a run takes, and what each asks of it.

use crate::sys::{self, BlockedSignals};
use rustix::io::Errno;
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// SIGXFSZ is among them since passing the file size limit should fail the write, not end us.
const WANTED: [i32; 6] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR2, libc::SIGWINCH, libc::SIGXFSZ];

/// Signals that are read from a descriptor, for as long as this lives. Those that were ignored stay so.
///
/// The exception is a SIGINT that is sent with `kill` while SIGQUIT is ignored too. A shell ignores the two for all
/// that a script starts with `&`, only to shield it from the terminal, and `kill -INT $!` is how scripts end such a
/// run.
pub(super) struct TakenSignals {
    pub descriptor: Arc<OwnedFd>,
    is_shielded_from_terminal: bool,
    _blocked: BlockedSignals,
}

struct Delivery {
    signal: i32,
    /// Rather than by the terminal.
    is_sent_by_process: bool,
}

impl TakenSignals {
    pub fn new() -> Result<Self, Errno> {
        let is_shielded_from_terminal = sys::is_ignored(libc::SIGINT) && sys::is_ignored(libc::SIGQUIT);
        let mut taken = WANTED.to_vec();
        taken.retain(|signal| !sys::is_ignored(*signal) || (*signal == libc::SIGINT && is_shielded_from_terminal));
        let (blocked, descriptor) = BlockedSignals::new(&taken)?;
        Ok(Self { descriptor: Arc::new(descriptor), is_shielded_from_terminal, _blocked: blocked })
    }

    fn read(&self) -> Option<Delivery> {
        use libc::signalfd_siginfo as Information;
        let mut bytes = [0; size_of::<Information>()];
        rustix::io::read(&self.descriptor, &mut bytes).ok()?;
        let field = |offset: usize| bytes[offset..].first_chunk().copied().map(i32::from_ne_bytes);
        Some(Delivery {
            signal: field(std::mem::offset_of!(Information, ssi_signo))?,
            is_sent_by_process: field(std::mem::offset_of!(Information, ssi_code))? <= libc::SI_USER,
        })
    }

    /// Takes one that is pending, and gives it if it is to be acted on.
    pub fn next(&self) -> Option<i32> {
        let Delivery { signal, is_sent_by_process } = self.read()?;
        (signal != libc::SIGINT || !self.is_shielded_from_terminal || is_sent_by_process).then_some(signal)
    }
}

impl Drop for TakenSignals {
    /// A signal that is still pending would end us the moment it is unblocked, before the results are out.
    fn drop(&mut self) {
        while self.read().is_some() {}
    }
}
