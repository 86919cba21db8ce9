//! What a recording says about itself: its events and its header features.

mod stored;

use crate::attr::{Attr, SampleType, pmu_type};
use crate::bytes::{Cursor, Put, u64_at};
use crate::features::{Features, feature};
use crate::record::{self, Record, kind};
use crate::sample::{Origin, Sample};
use crate::tracepoint::{Format, tracing_data};
use foldhash::HashMap;

/// Far above the few thousand tracepoints of a kernel.
pub const MAX_EVENTS: usize = 65_535;

/// How many ids [`Metadata::unused_id`] has room for.
pub const UNUSED_IDS: u64 = 16;

/// Gives the most bytes to keep of a sample's stack snapshot.
pub type SnapshotLimit<'a> = &'a dyn Fn(&Sample) -> usize;

/// The types of [`kind::EVENT_UPDATE`].
pub mod update {
    /// The unit of an event's counts.
    pub const UNIT: u64 = 0;
    /// What its counts are multiplied by.
    pub const SCALE: u64 = 1;
    /// Its name.
    pub const NAME: u64 = 2;
}

/// An event's place in a recording's header. The kernel knows it by other numbers, its ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventIndex(pub u16);

impl EventIndex {
    /// The event that readers assume for a record without an id.
    pub const FIRST: Self = Self(0);

    /// For a place in a table by event. There are at most [`MAX_EVENTS`].
    #[inline]
    pub fn at(index: usize) -> Self {
        Self(index as u16)
    }

    /// Its place in a table by event.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// One of the things that a recording counts or samples.
#[derive(Clone, Debug)]
pub struct Event {
    /// Such as `cycles:u`.
    pub name: String,
    /// What the kernel was asked for, which also says how the event's records are laid out.
    pub attr: Attr,
    /// The kernel's id for each descriptor that was opened.
    pub ids: Vec<u64>,
}

/// Consecutive events that were scheduled together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// `{anon_group}` unless the user named it.
    pub name: String,
    /// Their places among the events, the leader's first.
    pub members: std::ops::Range<usize>,
}

/// What a table of summed stacks has besides names and weights. Such a table can stand in for a recording.
#[derive(Clone, Debug, Default)]
pub struct TableContents {
    /// Whether it tells how many samples each weight is of. If not, each row passes for one.
    pub has_samples: bool,
    /// Whether it tells which program or library a frame is in.
    pub has_libraries: bool,
    /// Whether it has frames' files and lines.
    pub has_lines: bool,
    /// Whether it tells the kernel's frames from others.
    pub has_kinds: bool,
    /// The keys of its labels.
    pub labels: Vec<String>,
    /// By event: what its weights count, if that is known.
    pub units: Vec<Option<&'static str>>,
}

impl TableContents {
    /// Whether rows can have a label.
    pub fn has_label(&self, key: &str) -> bool {
        self.labels.iter().any(|known| known == key)
    }
}

/// All that is needed to make sense of a recording's records.
#[derive(Clone, Debug, Default)]
pub struct Metadata {
    events: Vec<Event>,
    by_id: HashMap<u64, EventIndex>,
    /// The first event of each tracepoint, by the config that it was added with.
    by_tracepoint: HashMap<u64, EventIndex>,
    /// The sections that describe the machine and the run.
    pub features: Features,
    /// `None` for a recording. With this, the events are made up, and there are no records.
    pub table: Option<TableContents>,
}

impl Metadata {
    /// Whether numbers of samples mean anything.
    pub fn counts_samples(&self) -> bool {
        self.table.as_ref().is_none_or(|table| table.has_samples)
    }

    /// In the order of the header.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The event at an index that this header has given.
    #[inline]
    pub fn event(&self, event: EventIndex) -> &Event {
        &self.events[event.index()]
    }

    /// Every event, with its index.
    pub fn indexed_events(&self) -> impl Iterator<Item = (EventIndex, &Event)> {
        self.events.iter().enumerate().map(|(index, event)| (EventIndex::at(index), event))
    }

    /// For changing names and attributes. Their ids must stay as they are.
    pub fn events_mut(&mut self) -> &mut [Event] {
        &mut self.events
    }

    /// Adds an event after the others, unless there are [`MAX_EVENTS`] already.
    pub fn add_event(&mut self, event: Event) {
        if self.events.len() < MAX_EVENTS {
            let index = EventIndex::at(self.events.len());
            self.by_id.extend(event.ids.iter().map(|id| (*id, index)));
            if event.attr.pmu_type == pmu_type::TRACEPOINT {
                self.by_tracepoint.entry(event.attr.config).or_insert(index);
            }
            self.events.push(event);
        }
    }

    /// The first of [`UNUSED_IDS`] ids in a row that no event has. They are above all others, if there is room.
    pub fn unused_id(&self) -> u64 {
        let mut ids = Vec::from_iter(self.by_id.keys().copied().chain([0, u64::MAX]));
        ids.sort_unstable();
        ids.windows(2).rfind(|pair| pair[1] - pair[0] > UNUSED_IDS).map_or(1, |pair| pair[0] + 1)
    }

    /// Leaves none. The features stay as they are.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.by_id.clear();
        self.by_tracepoint.clear();
        std::mem::take(&mut self.events)
    }

    /// The event that the kernel knows by `id`.
    pub fn event_by_id(&self, id: u64) -> Option<EventIndex> {
        self.by_id.get(&id).copied()
    }

    /// Where a kernel record's event id is. All events agree on that, or no reader could tell them apart.
    #[inline]
    pub(crate) fn id_offset(&self, kind: u32, body_size: usize) -> Option<usize> {
        let attr = &self.events.first()?.attr;
        let size_of_fields = |fields: SampleType| 8 * attr.sample_type.count_of(fields);
        if self.events.len() == 1 || !attr.samples(SampleType::IDENTIFIER | SampleType::ID) {
            return None;
        }
        // An identifier is the first word of a sample, and the last of any other record.
        let has_identifier = attr.samples(SampleType::IDENTIFIER);
        if kind == kind::SAMPLE {
            let before = SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::ADDR;
            return Some(if has_identifier { 0 } else { size_of_fields(before) });
        }
        if Origin::trailer_size(attr) == 0 {
            return None;
        }
        let after = if has_identifier { 0 } else { size_of_fields(SampleType::STREAM_ID | SampleType::CPU) };
        body_size.checked_sub(size_of::<u64>() + after)
    }

    /// The event that a kernel record belongs to, and its origin. A sample's origin has only its task and time.
    #[inline]
    pub fn identify(&self, record: Record) -> Option<(EventIndex, Origin)> {
        let body = record.body();
        let id = match self.id_offset(record.kind, body.len()) {
            Some(offset) => u64_at(body, offset)?,
            None => 0,
        };
        // Records that the recorder made up have no id.
        let event = if id == 0 {
            EventIndex::FIRST
        } else if record.kind == kind::SAMPLE {
            self.event_by_id(id)?
        } else {
            self.event_by_id(id).unwrap_or(EventIndex::FIRST)
        };
        let attr = &self.events.get(event.index())?.attr;
        let origin = if record.kind == kind::SAMPLE {
            Origin::from_sample(attr, body)
        } else {
            Origin::from_trailer(attr, body)
        };
        Some((event, origin?))
    }

    /// Appends a record, with a shorter stack snapshot if it is a sample.
    pub fn append_trimmed(&self, record: Record, most: SnapshotLimit, out: &mut Vec<u8>) {
        if record.kind == kind::SAMPLE
            && let Some((event, _)) = self.identify(record)
            && let Some(sample) = Sample::parse(&self.event(event).attr, record.body())
        {
            record::append(out, record.kind, record.misc, |out| {
                sample.append_trimmed(record.body(), most(&sample), out)
            });
        } else {
            out.put(record.bytes);
        }
    }

    /// The groups, without those that name events which are not there.
    pub fn groups(&self) -> Vec<Group> {
        let parse = |input: &mut Cursor| {
            let name = input.string()?;
            let first = input.u32()? as usize;
            let count = input.u32()? as usize;
            Some(Group { name, members: first..first + count })
        };
        let mut groups =
            self.features.get(feature::GROUP_DESC).and_then(|mut input| input.list(parse)).unwrap_or_default();
        groups.retain(|group| !group.members.is_empty() && group.members.end <= self.events.len());
        groups
    }

    /// The counterpart of [`Self::groups`]. An empty list changes nothing.
    pub fn set_groups(&mut self, groups: &[Group]) {
        if !groups.is_empty() {
            let out = self.features.replace(feature::GROUP_DESC).put_u32(groups.len() as u32);
            for Group { name, members } in groups {
                out.put_string(name).put_u32(members.start as u32).put_u32(members.len() as u32);
            }
        }
    }

    /// By event: its format, if it is a tracepoint and the recording holds that.
    pub fn tracepoint_formats(&self) -> Vec<Option<Format>> {
        let mut by_id = HashMap::default();
        if let Some(data) = self.features.sections.get(&feature::TRACING_DATA) {
            for format in tracing_data::decode(data) {
                by_id.insert(format.id, format);
            }
        }
        let format_of = |event: &Event| match event.attr.pmu_type {
            pmu_type::TRACEPOINT => by_id.get(&event.attr.config).cloned(),
            _ => None,
        };
        self.events.iter().map(format_of).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unused_beside(ids: &[u64]) -> u64 {
        let mut metadata = Metadata::default();
        metadata.add_event(Event { name: String::new(), attr: Attr::new(pmu_type::SOFTWARE, 0), ids: ids.to_vec() });
        metadata.unused_id()
    }

    #[test]
    fn unused_ids_follow_the_highest_that_has_room_after_it() {
        assert_eq!([unused_beside(&[]), unused_beside(&[900, 7])], [1, 901]);
        assert_eq!([unused_beside(&[u64::MAX]), unused_beside(&[7, u64::MAX - 2])], [1, 8]);
    }
}
