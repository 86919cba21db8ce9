//! Writes the peak and the leaks of a process, at its end.
//!
//! Readers name a sample by the maps and the threads of its time. So a library that has been replaced since a lot was
//! allocated is mapped again first, and a thread that has ended, or started another program, is given its name back.

use super::process::Label;
use super::slice::{Estimate, Kinship, origin_in};
use foldhash::HashMap;
use oxperf_analysis::code::ModuleId;
use oxperf_analysis::heap::ClosedLot;
use oxperf_analysis::timeline::{Mapping, Space};
use oxperf_base::{Address, Nanos, Pid, Tid};
use oxperf_format::heap::{HeapEvent, HeapEvents, HeapSample};
use oxperf_format::record::{Record, misc};
use oxperf_format::sample::Origin;
use oxperf_format::sideband::{Mmap, Sideband};
use std::sync::Arc;

/// Sums in the order in which they were begun, each with what it held at the peak and at the end.
#[derive(Default)]
struct Sums {
    places: HashMap<Kinship, usize>,
    sums: Vec<(Kinship, [Estimate; 2])>,
}

pub struct Closing<'a> {
    pub pid: Pid,
    pub time: Nanos,
    /// As it is at the end.
    pub space: &'a Space,
    /// The number of its last program.
    pub program: u32,
    /// The process of each thread that readers know at that time.
    pub living: &'a HashMap<Tid, Pid>,
    /// A record that has mapped each file.
    pub mapping_records: &'a HashMap<ModuleId, Vec<u8>>,
    pub events: &'a HeapEvents,
    pub out: &'a mut Vec<u8>,
}

fn is_same_code(one: &Mapping, other: &Mapping, address: Address) -> bool {
    one.module.id == other.module.id && one.offset_of(address) == other.offset_of(address)
}

impl Closing<'_> {
    pub fn write(mut self, lots: Vec<ClosedLot<Label>>) {
        let mut sums = Sums::default();
        let mut restored = Vec::new();
        let mut given_names = HashMap::default();
        for ClosedLot { mut label, held_at_peak, held_at_end } in lots {
            self.restore_code(&label, &mut restored, &mut sums);
            if self.living.get(&label.kinship.tid).is_some_and(|pid| *pid != self.pid) {
                // Its id is another process's by now.
                label.kinship.tid = self.pid.main_thread();
            }
            self.restore_name(&label, &mut given_names, &mut sums);
            let place = *sums.places.entry(label.kinship.clone()).or_insert(sums.sums.len());
            if place == sums.sums.len() {
                sums.sums.push((label.kinship, Default::default()));
            }
            for (sum, bytes) in sums.sums[place].1.iter_mut().zip([held_at_peak, held_at_end]) {
                sum.add(Estimate { bytes, blocks: bytes as f64 / label.size as f64 });
            }
        }
        self.write_sums(sums);
    }

    fn append(&mut self, sideband: Sideband) {
        sideband.append(misc::USER, &self.events.attr, origin_in(self.pid, self.time), self.out);
    }

    /// `given` has the names that threads have been given back so far. The `sums` before a change are written first.
    fn restore_name(&mut self, label: &Label, given: &mut HashMap<Tid, Arc<str>>, sums: &mut Sums) {
        let (tid, name) = (label.kinship.tid, &label.thread_name);
        let is_right = match given.get(&tid) {
            Some(current) => current == name,
            None => self.living.contains_key(&tid) && label.program == self.program,
        };
        if is_right {
            return;
        }
        if given.insert(tid, name.clone()).is_some() {
            self.write_sums(std::mem::take(sums));
        }
        self.append(Sideband::Comm { pid: self.pid, tid, name: name.as_bytes(), is_exec: false });
    }

    /// `restored` is what has been mapped again so far, the latest last. The `sums` before a change are written first.
    fn restore_code(&mut self, label: &Label, restored: &mut Vec<Mapping>, sums: &mut Sums) {
        if restored.is_empty() && label.space.version == self.space.version {
            return;
        }
        // A reader may or may not keep the maps from before an exec.
        let current = Some(self.space).filter(|_| label.program == self.program);
        for address in label.kinship.stack.0.iter().map(|entry| Address(*entry)) {
            let Some(then) = label.space.find(address) else { continue };
            let again = restored.iter().rfind(|mapping| (mapping.start..mapping.end).contains(&address));
            if again.or_else(|| current?.find(address)).is_some_and(|now| is_same_code(now, then, address)) {
                continue;
            }
            let record = self.mapping_records.get(&then.module.id).and_then(|bytes| Record::first(bytes));
            let Some(Sideband::Mmap(original)) = record.and_then(Sideband::parse) else { continue };
            self.write_sums(std::mem::take(sums));
            self.append(Sideband::Mmap(Mmap {
                pid: self.pid,
                tid: self.pid.main_thread(),
                start: then.start,
                length: then.end.bytes_from(then.start),
                offset: then.offset.file_offset(),
                ..original
            }));
            restored.retain(|earlier| earlier.start < then.start || earlier.end > then.end);
            restored.push(then.clone());
        }
    }

    fn write_sums(&mut self, sums: Sums) {
        for (kinship, held) in sums.sums {
            let origin = Origin { tid: kinship.tid, ..origin_in(self.pid, self.time) };
            for (event, sum) in [HeapEvent::PeakBytes, HeapEvent::LeakedBytes].into_iter().zip(held) {
                let sample =
                    HeapSample { origin, period: sum.bytes, size: sum.mean_size(), callchain: &kinship.stack.0 };
                self.events.append(event, sample, self.out);
            }
        }
    }
}
