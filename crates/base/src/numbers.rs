//! A type for each kind of number, so that one cannot be passed for another.
//!
//! The numbers come from files, which may be damaged, so their arithmetic saturates or wraps and never panics.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty), $($style:ident),*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $inner);

        $(impl fmt::$style for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$style::fmt(&self.0, f)
            }
        })*
    };
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        number!($(#[$doc])* $name(u32), Display);

        impl $name {
            /// What the kernel writes as -1: the record does not say, or the event is not tied to one.
            pub const UNKNOWN: Self = Self(u32::MAX);

            /// `None` for [`Self::UNKNOWN`].
            pub fn known(self) -> Option<Self> {
                (self != Self::UNKNOWN).then_some(self)
            }

            /// As system calls take it and perf prints it, with -1 for [`Self::UNKNOWN`].
            pub fn signed(self) -> i32 {
                self.0.cast_signed()
            }
        }

        impl std::str::FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

id! {
    /// A process, which the kernel calls a thread group.
    Pid
}

id! {
    /// A thread, which the kernel calls a task.
    Tid
}

id! {
    /// A logical CPU.
    Cpu
}

impl Pid {
    /// The process of every CPU's idle task.
    pub const IDLE: Self = Self(0);

    /// The process that this code runs in.
    pub fn current() -> Self {
        Self(std::process::id())
    }

    /// The thread that the process began with, which has the same number.
    pub fn main_thread(self) -> Tid {
        Tid(self.0)
    }
}

impl Tid {
    /// Every CPU's idle task.
    pub const IDLE: Self = Self(0);
}

impl Cpu {
    /// Its place in a table by CPU.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

number! {
    /// A time on a recording's clock, or the span between two, in nanoseconds.
    Nanos(u64), Display
}

impl Nanos {
    /// No time at all. A record that carries no time has it too.
    pub const ZERO: Self = Self(0);
    /// Later than every time.
    pub const MAX: Self = Self(u64::MAX);

    /// A span of whole milliseconds.
    pub const fn from_millis(milliseconds: u64) -> Self {
        Self(milliseconds.saturating_mul(1_000_000))
    }
}

impl From<Duration> for Nanos {
    fn from(span: Duration) -> Self {
        u64::try_from(span.as_nanos()).map_or(Self::MAX, Self)
    }
}

impl From<Nanos> for Duration {
    fn from(span: Nanos) -> Self {
        Self::from_nanos(span.0)
    }
}

impl Add for Nanos {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Nanos {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Zero if `other` is the later.
impl Sub for Nanos {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl std::iter::Sum for Nanos {
    fn sum<I: Iterator<Item = Self>>(spans: I) -> Self {
        spans.fold(Self::ZERO, Add::add)
    }
}

number! {
    /// A place in the memory of a process or of the kernel, or the one that a file's headers give to its code.
    Address(u64), LowerHex
}

number! {
    /// A distance in bytes from the start of a file.
    FileOffset(u64), LowerHex
}

macro_rules! position {
    ($name:ident) => {
        impl $name {
            /// So many bytes further on.
            #[inline]
            #[must_use]
            pub fn plus(self, bytes: u64) -> Self {
                Self(self.0.wrapping_add(bytes))
            }

            /// So many bytes further back.
            #[inline]
            #[must_use]
            pub fn minus(self, bytes: u64) -> Self {
                Self(self.0.wrapping_sub(bytes))
            }

            /// The end of `length` bytes from here, which is never before here.
            #[inline]
            #[must_use]
            pub fn end_of(self, length: u64) -> Self {
                Self(self.0.saturating_add(length))
            }

            /// The bytes from `start`, which should not be after this, up to here.
            #[inline]
            pub fn bytes_from(self, start: Self) -> u64 {
                self.0.wrapping_sub(start.0)
            }
        }
    };
}

position!(Address);
position!(FileOffset);
