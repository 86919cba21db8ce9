//! Reads what the programs have summed.

use crate::map::Map;
use oxperf_base::Cpu;
use oxperf_format::stat::Count;

/// Is given a CPU, a cgroup's number, an event, and what was counted in that cgroup but in no monitored one inside it.
pub type Deliver<'a> = &'a mut dyn FnMut(Cpu, usize, usize, Count);

/// Turns the kernel's growing sums into differences.
pub(super) struct Collector {
    /// In the order of a per-CPU map's values.
    possible_cpus: Vec<Cpu>,
    event_count: usize,
    /// What each sum was when it was last read: by cgroup, CPU and event.
    last_sums: Vec<Count>,
    buffer: Vec<u64>,
}

impl Collector {
    pub fn new(possible_cpus: Vec<Cpu>, event_count: usize) -> Self {
        Self { possible_cpus, event_count, last_sums: Vec::new(), buffer: Vec::new() }
    }

    fn sums_of_a_cgroup(&self) -> usize {
        self.possible_cpus.len() * self.event_count
    }

    pub fn make_room(&mut self, cgroups: usize) {
        let length = cgroups * self.sums_of_a_cgroup();
        self.last_sums.reserve_exact(length - self.last_sums.len());
        self.last_sums.resize(length, Count::default());
    }

    pub fn start_anew(&mut self) {
        self.last_sums.fill(Count::default());
    }

    pub fn collect(&mut self, sums: &Map, deliver: Deliver) {
        for number in 0..self.last_sums.len() / self.sums_of_a_cgroup().max(1) {
            if sums.get_into(&[number as u64], &mut self.buffer) {
                self.deliver_buffer(number, deliver);
            }
        }
    }

    fn deliver_buffer(&mut self, number: usize, deliver: Deliver) {
        let length = self.sums_of_a_cgroup();
        let lasts = &mut self.last_sums[number * length..][..length];
        for (index, (last, &[value, enabled, running])) in lasts.iter_mut().zip(self.buffer.as_chunks().0).enumerate() {
            let count = Count { value, enabled, running };
            if count != *last {
                let cpu = self.possible_cpus[index / self.event_count];
                let event = index % self.event_count;
                deliver(cpu, number, event, count.since(*last));
                *last = count;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_packed_over_holes_in_the_possible_cpus() {
        let mut collector = Collector::new([0, 4, 5].map(Cpu).to_vec(), 1);
        let mut delivered = Vec::new();
        collector.make_room(1);
        for words in [[10, 1, 1, 0, 0, 0, 30, 1, 1], [10, 1, 1, 20, 1, 1, 37, 2, 2]] {
            collector.buffer = words.to_vec();
            collector.deliver_buffer(0, &mut |cpu, _, _, count| delivered.push((cpu.0, count.value)));
        }
        assert_eq!(delivered, [(0, 10), (5, 30), (4, 20), (5, 7)]);
    }
}
