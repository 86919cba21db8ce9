//! The memory of recorded processes, for completing stacks that are deeper than their snapshots.

use oxperf_base::proc::Region;
use oxperf_base::{Address, Machine, Tid};
use oxperf_capture::tasks;
use oxperf_rewrite::ProcessMemory;

/// The kernel allows it for whatever we may trace.
pub struct LiveMemory(pub Machine);

impl ProcessMemory for LiveMemory {
    fn end_of_mapping(&self, tid: Tid, address: Address) -> Option<Address> {
        let maps = std::fs::read(self.0.proc.join(format!("{tid}/maps"))).ok()?;
        let region = Region::parse_all(&maps).find(|region| (region.start..region.end).contains(&address))?;
        Some(region.end)
    }

    fn read(&self, tid: Tid, address: Address, out: &mut [u8]) -> std::io::Result<()> {
        Ok(tasks::read_memory(tid, &[address], out)?)
    }

    fn blocks_signals(&self, tid: Tid) -> bool {
        tasks::status_field(&self.0, tid, "SigBlk").is_some_and(|mask| mask.bytes().any(|digit| digit != b'0'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_reads_its_own_stack() {
        let on_stack = std::hint::black_box(*b"on the stack");
        let address = Address(on_stack.as_ptr() as u64);
        let memory = LiveMemory(Machine::running());
        let tid = oxperf_capture::tasks::calling_thread();
        let mut copy = [0; 12];
        memory.read(tid, address, &mut copy).unwrap();
        assert_eq!(copy, on_stack);
        assert!(memory.end_of_mapping(tid, address).unwrap() > address);
        assert_eq!(memory.end_of_mapping(tid, Address(0)), None);
    }
}
