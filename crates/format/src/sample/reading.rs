//! The counts of an event or a group, as the kernel lays them out.

use crate::attr::ReadFormat;
use crate::bytes::{Cursor, Words};

/// The values that a `read` returns, which samples can carry too.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading<'a> {
    /// The nanoseconds for which the event was meant to count.
    pub enabled: u64,
    /// Those for which it had a place on the PMU.
    pub running: u64,
    format: ReadFormat,
    words: Words<'a>,
}

/// One counter of a [`Reading`]. What the format does not ask for is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadValue {
    /// The count since the event was opened.
    pub value: u64,
    /// The kernel's id of the event's descriptor.
    pub id: u64,
    /// How many of its records did not fit into the ring.
    pub lost: u64,
}

impl<'a> Reading<'a> {
    /// Reads what the kernel lays out for `format`.
    pub fn parse(format: ReadFormat, input: &mut Cursor<'a>) -> Option<Self> {
        let mut start = *input;
        // The number of members for a group, and else the value.
        let first = input.u64()?;
        let mut time = |bit| if format.contains(bit) { input.u64() } else { Some(0) };
        let enabled = time(ReadFormat::TOTAL_TIME_ENABLED)?;
        let running = time(ReadFormat::TOTAL_TIME_RUNNING)?;
        let extras = format.count_of(ReadFormat::ID | ReadFormat::LOST) as u64;
        let words = if format.contains(ReadFormat::GROUP) {
            input.words(first.checked_mul(1 + extras)?)?
        } else {
            input.words(extras)?;
            start.words((start.rest().len() - input.rest().len()) as u64 / 8)?
        };
        Some(Self { enabled, running, format, words })
    }

    /// One value per member of the group, the leader's first.
    pub fn values(&self) -> impl Iterator<Item = ReadValue> + use<'a> {
        let Self { format, words, .. } = *self;
        let has_id = format.contains(ReadFormat::ID);
        let has_lost = format.contains(ReadFormat::LOST);
        let extras = usize::from(has_id) + usize::from(has_lost);
        // Without a group the times sit between the value and its id, so count from the end of each entry.
        let stride = if format.contains(ReadFormat::GROUP) { 1 + extras } else { words.len().max(1) };
        let word = move |present: bool, index: usize| words.get(index).filter(|_| present).unwrap_or(0);
        (0..words.len()).step_by(stride).map(move |start| ReadValue {
            value: word(true, start),
            id: word(has_id, start + stride - extras),
            lost: word(has_lost, start + stride - 1),
        })
    }
}
