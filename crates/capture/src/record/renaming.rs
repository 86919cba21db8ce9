//! Gives the events of a CPU that has come online the ids that the recording's header already lists.

use foldhash::HashMap;
use oxperf_format::attr::{Attr, ReadFormat, SampleType};
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{HEADER_SIZE, kind};

/// An event that stands in for the one that the header knows.
#[derive(Clone, Copy)]
pub struct Alias {
    pub event: usize,
    pub id: u64,
    /// What was counted under that id before. Readers take differences, so a count must not start again.
    pub counted: u64,
}

/// By the kernel's id.
#[derive(Default)]
pub struct Aliases(HashMap<u64, Alias>);

/// A record's body as words.
struct Words<'a>(&'a mut [[u8; 8]]);

impl Words<'_> {
    fn get(&self, index: usize) -> Option<u64> {
        self.0.get(index).copied().map(u64::from_ne_bytes)
    }

    fn set(&mut self, index: usize, value: u64) {
        self.0[index] = value.to_ne_bytes();
    }
}

impl Aliases {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, kernel_id: u64, alias: Alias) {
        self.0.insert(kernel_id, alias);
    }

    pub fn get(&self, kernel_id: u64) -> Option<Alias> {
        self.0.get(&kernel_id).copied()
    }

    fn rename(&self, words: &mut Words, index: usize) -> Option<Alias> {
        let alias = self.get(words.get(index)?)?;
        words.set(index, alias.id);
        Some(alias)
    }

    /// Changes a record in place. One on whole CPUs always has [`SampleType::IDENTIFIER`], since it has a tracking event.
    pub fn apply(&self, record_kind: u32, record: &mut [u8], metadata: &Metadata) {
        let mut words = Words(record[HEADER_SIZE..].as_chunks_mut().0);
        if record_kind == kind::SAMPLE {
            if let Some(alias) = self.rename(&mut words, 0) {
                self.rename_readings(&mut words, &metadata.events()[alias.event].attr);
            }
            return;
        }
        let last = words.0.len().saturating_sub(1);
        let in_body: &[usize] = match record_kind {
            kind::LOST => &[0],
            kind::THROTTLE | kind::UNTHROTTLE => &[1, 2],
            _ => &[],
        };
        for index in in_body.iter().chain([&last]) {
            self.rename(&mut words, *index);
        }
    }

    fn rename_readings(&self, words: &mut Words, attr: &Attr) {
        const BEFORE: SampleType = SampleType::IDENTIFIER
            .union(SampleType::IP)
            .union(SampleType::TID)
            .union(SampleType::TIME)
            .union(SampleType::ADDR)
            .union(SampleType::CPU)
            .union(SampleType::PERIOD);
        if !attr.samples(SampleType::READ) {
            return;
        }
        let start = attr.sample_type.count_of(BEFORE);
        let (first, count) = match attr.read_format.contains(ReadFormat::GROUP) {
            false => (start, 1),
            _ => (start + 1, words.get(start).unwrap_or(0) as usize),
        };
        let stride = if !attr.read_format.contains(ReadFormat::LOST) { 2 } else { 3 };
        for value in (first..words.0.len()).step_by(stride).take(count) {
            if let (Some(alias), Some(counted)) = (self.rename(words, value + 1), words.get(value)) {
                words.set(value, counted + alias.counted);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use oxperf_format::bytes::Put;
    use oxperf_format::metadata::Event;

    use super::*;

    #[test]
    fn ids_are_the_headers_and_counts_go_on() {
        let attr = Attr {
            sample_type: SampleType::IDENTIFIER | SampleType::IP | SampleType::READ,
            read_format: ReadFormat::GROUP | ReadFormat::ID,
            ..Attr::default()
        };
        let (mut metadata, mut aliases) = (Metadata::default(), Aliases::default());
        for (event, id) in [(0, 1), (1, 2)] {
            metadata.add_event(Event { name: String::new(), attr, ids: vec![id] });
            aliases.add(70 + id, Alias { event, id, counted: 1000 * id });
        }
        let apply = |kind, body: &[u64]| {
            let mut record = vec![0; HEADER_SIZE];
            record.put_words(body);
            aliases.apply(kind, &mut record, &metadata);
            record[HEADER_SIZE..].as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect::<Vec<_>>()
        };
        assert_eq!(apply(kind::SAMPLE, &[71, 72, 2, 5, 71, 72, 72]), [1, 72, 2, 1005, 1, 2072, 2]);
        assert_eq!(apply(kind::LOST, &[72, 71, 71]), [2, 71, 1]);
        assert_eq!(apply(kind::SAMPLE, &[9, 72, 0]), [9, 72, 0]);
    }
}
