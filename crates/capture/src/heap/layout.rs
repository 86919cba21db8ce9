//! The shared memory, as `preload/channel.h` has it and explains it.

use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use zerocopy::FromBytes;

pub const LANE_COUNT: usize = 16;
pub const LANE_SIZE: u64 = 256 << 10;
const LARGEST_MESSAGE: u64 = 64 << 10;
pub const SECRET_SIZE: usize = 16;
pub const MOST_CPUS: usize = 256;

pub mod question {
    pub const TO_ANY: u32 = 1;
    pub const TO_NEIGHBOUR: u32 = 2;
    pub const ANSWERED: u32 = 3;
    pub const NO_INTERPRETER: u32 = 4;
}

/// On a cache line of its own.
#[derive(FromBytes)]
#[repr(C, align(64))]
pub struct Apart<T>(pub T);

#[derive(FromBytes)]
#[repr(C)]
pub struct Lane {
    pub owner: AtomicU32,
    pub question: AtomicU32,
    pub written: AtomicU64,
    pub cpu: AtomicU32,
    pub taken: Apart<AtomicU64>,
}

#[derive(FromBytes)]
#[repr(C, align(4096))]
pub struct Messages(pub [AtomicU64; (LANE_SIZE + LARGEST_MESSAGE) as usize / size_of::<u64>()]);

#[derive(FromBytes)]
#[repr(C)]
pub struct Layout {
    pub proof: [AtomicU8; SECRET_SIZE],
    pub interval: AtomicU64,
    pub event_id: AtomicU64,
    pub recorder: AtomicU32,
    pub has_given_up: AtomicU32,
    pub drains: AtomicU32,
    pub interpreter_epoch: AtomicU32,
    pub last_time: Apart<AtomicU64>,
    pub doorbell: Apart<AtomicU32>,
    pub lanes: [Lane; LANE_COUNT],
    pub neighbours_doorbells: [AtomicU32; MOST_CPUS],
    pub messages: [Messages; LANE_COUNT],
}

const _: () = assert!(std::mem::offset_of!(Layout, lanes) == 192 && std::mem::offset_of!(Layout, messages) == 4096);
