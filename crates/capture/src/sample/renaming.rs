//! Gives the events of a CPU that has come online the ids that the recording's header already lists.

use foldhash::HashMap;
use oxperf_format::attr::{Attr, ReadFormat, SampleType};
use oxperf_format::metadata::{EventIndex, Metadata};
use oxperf_format::record::{HEADER_SIZE, kind};
use oxperf_format::sample::Sample;

/// An event that stands in for the one that the header knows.
#[derive(Clone, Copy)]
pub struct Alias {
    pub event: EventIndex,
    pub id: u64,
    /// What was counted under that id before. Readers take differences, so a count must not start again.
    pub counted: u64,
}

/// By the kernel's id.
#[derive(Default)]
pub struct Aliases(HashMap<u64, Alias>);

/// A record's body, as words.
struct Body<'a>(&'a mut [[u8; 8]]);

impl Body<'_> {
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

    fn rename(&self, body: &mut Body, index: usize) -> Option<Alias> {
        let alias = self.get(body.get(index)?)?;
        body.set(index, alias.id);
        Some(alias)
    }

    /// Changes a record in place. One on whole CPUs always has [`SampleType::IDENTIFIER`], since it has a tracking
    /// event.
    pub fn apply(&self, record_kind: u32, record: &mut [u8], metadata: &Metadata) {
        let mut body = Body(record[HEADER_SIZE..].as_chunks_mut().0);
        if record_kind == kind::SAMPLE {
            if let Some(alias) = self.rename(&mut body, 0) {
                self.rename_readings(&mut body, &metadata.event(alias.event).attr);
            }
            return;
        }
        let last = body.0.len().saturating_sub(1);
        // A loss has its id first, and a throttle has two after its time.
        let in_body: &[usize] = match record_kind {
            kind::LOST => &[0],
            kind::THROTTLE | kind::UNTHROTTLE => &[1, 2],
            _ => &[],
        };
        for index in in_body.iter().chain([&last]) {
            self.rename(&mut body, *index);
        }
    }

    fn rename_readings(&self, body: &mut Body, attr: &Attr) {
        if !attr.samples(SampleType::READ) {
            return;
        }
        let start = Sample::words_before_period(attr) + attr.sample_type.count_of(SampleType::PERIOD);
        // A group's values follow their number.
        let (first, count) = if attr.read_format.contains(ReadFormat::GROUP) {
            (start + 1, body.get(start).unwrap_or(0) as usize)
        } else {
            (start, 1)
        };
        // Each value is followed by its id, and perhaps by its losses.
        let stride = 1 + attr.read_format.count_of(ReadFormat::ID | ReadFormat::LOST);
        for value in (first..body.0.len()).step_by(stride).take(count) {
            if let (Some(alias), Some(counted)) = (self.rename(body, value + 1), body.get(value)) {
                body.set(value, counted + alias.counted);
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
        let mut metadata = Metadata::default();
        let mut aliases = Aliases::default();
        for (event, id) in [(0, 1), (1, 2)] {
            metadata.add_event(Event { name: String::new(), attr, ids: vec![id] });
            aliases.add(70 + id, Alias { event: EventIndex(event), id, counted: 1000 * id });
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
