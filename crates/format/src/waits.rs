//! The events of waits and of their wakers, and their samples' raw data, which is little-endian in every file.

use oxperf_base::{Nanos, Tid};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The name of the event for time spent blocked, which is also perf's.
pub const BLOCKED_EVENT: &str = "offcpu-time";
/// The name of the event for time spent waiting for a CPU.
pub const PREEMPTED_EVENT: &str = "preempted-time";
/// The name of the event whose samples say who ended a wait. They measure nothing.
pub const WAKER_EVENT: &str = "waker";

/// What a thread waited for. The numbers are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    /// Nothing tells.
    #[default]
    Unknown = 0,
    /// A mutex, a condition or anything else that is built on a futex, or a lock of the kernel or on a file.
    Lock = 1,
    /// A pipe.
    Pipe = 2,
    /// A socket.
    Socket = 3,
    /// A file's pages, or a disk.
    File = 4,
    /// A time.
    Timer = 5,
    /// A child process.
    Child = 6,
    /// A CPU, which others had.
    Cpu = 7,
    /// A CPU, of which its cgroup had used up its quota.
    Quota = 8,
    /// Any of several descriptors.
    Poll = 9,
    /// A terminal.
    Terminal = 10,
    /// A signal, also the one that lets a stopped process go on.
    Signal = 11,
}

impl Reason {
    /// In the order of their numbers.
    pub const ALL: [Self; 12] = [
        Self::Unknown,
        Self::Lock,
        Self::Pipe,
        Self::Socket,
        Self::File,
        Self::Timer,
        Self::Child,
        Self::Cpu,
        Self::Quota,
        Self::Poll,
        Self::Terminal,
        Self::Signal,
    ];

    /// The word for it, in flags and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Lock => "lock",
            Self::Pipe => "pipe",
            Self::Socket => "socket",
            Self::File => "file",
            Self::Timer => "timer",
            Self::Child => "child",
            Self::Cpu => "cpu",
            Self::Quota => "quota",
            Self::Poll => "poll",
            Self::Terminal => "terminal",
            Self::Signal => "signal",
        }
    }

    /// A number from a later release is unknown.
    pub fn from_number(number: u8) -> Self {
        Self::ALL.get(usize::from(number)).copied().unwrap_or_default()
    }
}

/// With the word for its size, raw data must fill whole words.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Raw {
    kind: u8,
    flags: u8,
    reserved: [u8; 2],
    numbers: [U32; 2],
}

impl Raw {
    fn parse(raw: &[u8]) -> Option<Self> {
        Self::read_from_prefix(raw).ok().map(|(raw, _)| raw)
    }

    fn bytes(kind: u8, flags: u8, numbers: [u32; 2]) -> [u8; size_of::<Self>()] {
        zerocopy::transmute!(Self { kind, flags, reserved: [0; 2], numbers: numbers.map(U32::new) })
    }
}

/// What is known of a wait besides its time and its stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WaitDetails {
    /// Known to the recorder only where it has read the stack itself. Otherwise the kernel's frames tell.
    pub reason: Reason,
    /// Whether the thread was waiting already at the sample's start.
    pub began_earlier: bool,
    /// Whether it still was at its end.
    pub is_unfinished: bool,
    /// Whether records were lost meanwhile, among which may be some that say that the thread ran.
    pub is_uncertain: bool,
    /// How many short waits the sample is the sum of; 0 if it is one wait.
    pub summed: u32,
}

const BEGAN_EARLIER: u8 = 1;
const UNFINISHED: u8 = 2;
const UNCERTAIN: u8 = 4;

impl WaitDetails {
    /// A sample without any is one whole wait.
    pub fn parse(raw: &[u8]) -> Self {
        let Some(Raw { kind, flags, numbers: [summed, _], .. }) = Raw::parse(raw) else { return Self::default() };
        Self {
            reason: Reason::from_number(kind),
            began_earlier: flags & BEGAN_EARLIER != 0,
            is_unfinished: flags & UNFINISHED != 0,
            is_uncertain: flags & UNCERTAIN != 0,
            summed: summed.get(),
        }
    }

    /// The counterpart of [`Self::parse`].
    pub fn to_raw(self) -> impl AsRef<[u8]> {
        let flags = u8::from(self.began_earlier) * BEGAN_EARLIER
            + u8::from(self.is_unfinished) * UNFINISHED
            + u8::from(self.is_uncertain) * UNCERTAIN;
        Raw::bytes(self.reason as u8, flags, [self.summed, 0])
    }
}

/// What a sample of a waker says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waking {
    /// The sample's thread has woken this one.
    ByThread(Tid),
    /// A soft interrupt has. The kernel's frames tell whether it was work that the sample's thread had caused.
    BySoftInterrupt(Tid),
    /// A hard interrupt has. The sample has the woken thread's ids, and only the kernel's frames.
    ByInterrupt(Tid),
    /// The sample's thread had the CPU that this one waited for.
    ByHolderOfCpu(Tid),
    /// The quota of the sample's process has been renewed.
    ByQuota {
        /// How long ago that was, at most.
        within: Nanos,
        /// How long its cgroup had been held up, summed over the CPUs.
        throttled: Nanos,
    },
}

impl Waking {
    /// `None` for a kind from a later release.
    pub fn parse(raw: &[u8]) -> Option<Self> {
        let Raw { kind, numbers, .. } = Raw::parse(raw)?;
        let woken = Tid(numbers[0].get());
        let [within, throttled] = numbers.map(|microseconds| Nanos(u64::from(microseconds.get()) * 1000));
        match kind {
            0 => Some(Self::ByThread(woken)),
            1 => Some(Self::BySoftInterrupt(woken)),
            2 => Some(Self::ByInterrupt(woken)),
            3 => Some(Self::ByHolderOfCpu(woken)),
            4 => Some(Self::ByQuota { within, throttled }),
            _ => None,
        }
    }

    /// The counterpart of [`Self::parse`].
    pub fn to_raw(self) -> impl AsRef<[u8]> {
        let microseconds = |time: Nanos| u32::try_from(time.0.div_ceil(1000)).unwrap_or(u32::MAX);
        let (kind, numbers) = match self {
            Self::ByThread(woken) => (0, [woken.0, 0]),
            Self::BySoftInterrupt(woken) => (1, [woken.0, 0]),
            Self::ByInterrupt(woken) => (2, [woken.0, 0]),
            Self::ByHolderOfCpu(woken) => (3, [woken.0, 0]),
            Self::ByQuota { within, throttled } => (4, [within, throttled].map(microseconds)),
        };
        Raw::bytes(kind, 0, numbers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_bytes_stay_as_they_are() {
        let details = WaitDetails {
            reason: Reason::Pipe,
            began_earlier: false,
            is_unfinished: true,
            is_uncertain: true,
            summed: 258,
        };
        let bytes = [2, 6, 0, 0, 2, 1, 0, 0, 0, 0, 0, 0];
        assert_eq!((details.to_raw().as_ref(), WaitDetails::parse(&bytes)), (&bytes[..], details));
        let quota = Waking::ByQuota { within: Nanos(5000), throttled: Nanos(256_000) };
        let bytes = [4, 0, 0, 0, 5, 0, 0, 0, 0, 1, 0, 0];
        assert_eq!((quota.to_raw().as_ref(), Waking::parse(&bytes)), (&bytes[..], Some(quota)));
        assert!(Reason::ALL.iter().enumerate().all(|(number, reason)| *reason as usize == number));
    }

    #[test]
    fn what_is_missing_or_newer_is_unknown() {
        assert_eq!(WaitDetails::parse(&[]), WaitDetails::default());
        assert_eq!(WaitDetails::parse(&[200; 12]).reason, Reason::Unknown);
        assert_eq!([Waking::parse(&[0; 4]), Waking::parse(&[200; 12])], [None, None]);
    }
}
