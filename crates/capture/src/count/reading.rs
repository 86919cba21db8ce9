//! One counter, and the reading of a group of them.

use super::layout::CounterLayout;
use crate::host::Kernel;
use oxperf_format::attr::ReadFormat;
use oxperf_format::bytes::Cursor;
use oxperf_format::sample::Reading;
use oxperf_format::stat::Count;
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};

/// The kernel refuses a group whose read would be longer.
const LONGEST_READ: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Counter {
    /// `None` where its event does not count.
    pub descriptor: Option<OwnedFd>,
    /// Known only for members of groups.
    pub id: u64,
    pub last: Count,
}

// The table of counts keeps another 24 bytes for each at most.
const _: () = assert!(size_of::<Counter>() <= 40);

pub(super) struct GroupReader {
    kernel: Kernel,
    buffer: Box<[u8]>,
}

impl GroupReader {
    pub fn new(kernel: &Kernel) -> Self {
        Self { kernel: kernel.clone(), buffer: vec![0; LONGEST_READ].into() }
    }

    /// Reads a group through its leader, and passes on each event's count since the last read. When a CPU goes offline
    /// the kernel dissolves its groups, and then the members are read one by one.
    pub fn read(
        &mut self,
        layout: &CounterLayout,
        group: &[usize],
        row: &mut [Counter],
        mut each: impl FnMut(usize, Count),
    ) -> Result<(), Errno> {
        for (position, event) in group.iter().enumerate() {
            let Some(descriptor) = &row[*event].descriptor else { continue };
            let length = read_patiently(|| self.kernel.read(descriptor.as_fd(), &mut self.buffer))?;
            let format = layout.events[*event].attr.read_format;
            let values = distribute(&self.buffer[..length], format, group, row, &mut each);
            if position == 0 && (values == 0 || values == group.len()) {
                break;
            }
        }
        Ok(())
    }
}

/// A child that is forking or exiting has, for a moment, only a part of the group, and the kernel says ECHILD.
fn read_patiently(mut read: impl FnMut() -> Result<usize, Errno>) -> Result<usize, Errno> {
    const MOST_TRIES: u64 = 200;
    for tries in 1..MOST_TRIES {
        match read() {
            Err(Errno::CHILD | Errno::INTR) => std::thread::sleep(std::time::Duration::from_micros(10 * tries)),
            outcome => return outcome,
        }
    }
    read()
}

/// Hands out a group's values by id, as differences from the last read. Gives how many there were.
fn distribute(
    bytes: &[u8],
    format: ReadFormat,
    group: &[usize],
    row: &mut [Counter],
    mut each: impl FnMut(usize, Count),
) -> usize {
    // A pinned event that found no place on the PMU reads as nothing.
    let Some(reading) = Reading::parse(format, &mut Cursor::new(bytes)) else { return 0 };
    for value in reading.values() {
        if let Some(event) = group.iter().copied().find(|event| row[*event].id == value.id) {
            let count = Count { value: value.value, enabled: reading.enabled, running: reading.running };
            each(event, count.since(std::mem::replace(&mut row[event].last, count)));
        }
    }
    reading.values().count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_format::bytes::Put;

    #[test]
    fn a_multiplexed_group_is_handed_out_by_id_and_scaled_by_interval() {
        let format =
            ReadFormat::GROUP | ReadFormat::ID | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        let mut row = [7, 9].map(|id| Counter { id, ..Counter::default() });
        let mut read = |words: &[u64]| {
            let mut scaled = [None; 2];
            distribute(Vec::new().put_words(words), format, &[0, 1], &mut row, |event, count| {
                scaled[event] = Some(count.scaled())
            });
            scaled
        };
        assert_eq!(read(&[2, 100, 100, 50, 9, 10, 7]), [Some(10), Some(50)]);
        assert_eq!(read(&[2, 200, 125, 60, 9, 13, 7]), [Some(12), Some(40)]);
        assert_eq!(read(&[2, 300, 125, 60, 9, 13, 7]), [Some(0), Some(0)]);
        assert_eq!(read(&[]), [None, None]);
    }

    #[test]
    fn echild_is_retried_but_not_for_ever() {
        let mut outcomes = [Err(Errno::CHILD), Err(Errno::CHILD), Ok(8)].into_iter();
        assert_eq!(read_patiently(|| outcomes.next().unwrap()), Ok(8));
        assert_eq!(read_patiently(|| Err(Errno::CHILD)), Err(Errno::CHILD));
    }
}
