//! What a recording says about itself: its events and its header features.

use crate::attr::{Attr, FILE_ATTR_SIZE, FIRST_ATTR_SIZE, SampleType};
use crate::bytes::{Cursor, Put, u64_at, until_nul};
use crate::features::{Features, feature};
use crate::naming::name_from_attr;
use crate::record::{self, Record, kind};
use crate::sample::{Origin, Sample};
use foldhash::HashMap;
use oxperf_base::text::printable_bytes;

/// Far above the few thousand tracepoints of a kernel.
pub const MAX_EVENTS: usize = 65_535;

/// Gives the most bytes to keep of a sample's stack snapshot.
pub type SnapshotLimit<'a> = &'a dyn Fn(&Sample) -> usize;

/// The types of [`kind::EVENT_UPDATE`].
pub mod update {
    pub const UNIT: u64 = 0;
    pub const SCALE: u64 = 1;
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

#[derive(Clone, Debug)]
pub struct Event {
    pub name: String,
    pub attr: Attr,
    /// The kernel's id for each descriptor that was opened.
    pub ids: Vec<u64>,
}

/// Consecutive events that were scheduled together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub name: String,
    pub members: std::ops::Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Metadata {
    events: Vec<Event>,
    by_id: HashMap<u64, EventIndex>,
    pub features: Features,
}

impl Metadata {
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

    /// Their ids must stay as they are.
    pub fn events_mut(&mut self) -> &mut [Event] {
        &mut self.events
    }

    pub fn add_event(&mut self, event: Event) {
        if self.events.len() < MAX_EVENTS {
            self.by_id.extend(event.ids.iter().map(|id| (*id, EventIndex::at(self.events.len()))));
            self.events.push(event);
        }
    }

    pub(crate) fn add_unnamed_event(&mut self, attr: Attr, mut ids: Cursor) {
        let ids = std::iter::from_fn(|| ids.u64()).collect();
        self.add_event(Event { name: name_from_attr(&attr), attr, ids });
    }

    pub fn event_by_id(&self, id: u64) -> Option<EventIndex> {
        self.by_id.get(&id).copied()
    }

    /// Where a kernel record's event id is. All events agree on that, or no reader could tell them apart.
    #[inline]
    pub(crate) fn id_offset(&self, kind: u32, body_size: usize) -> Option<usize> {
        let attr = &self.events.first()?.attr;
        let words = |fields: SampleType| 8 * attr.sample_type.count_of(fields);
        let is_fixed = attr.samples(SampleType::IDENTIFIER);
        if self.events.len() == 1 || !attr.samples(SampleType::IDENTIFIER | SampleType::ID) {
            None
        } else if kind == kind::SAMPLE {
            Some(if is_fixed {
                0
            } else {
                words(SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::ADDR)
            })
        } else if Origin::trailer_size(attr) == 0 {
            None
        } else {
            body_size.checked_sub(8 + if is_fixed { 0 } else { words(SampleType::STREAM_ID | SampleType::CPU) })
        }
    }

    /// The event that a kernel record belongs to, and its origin. A sample's origin has only its task and time.
    #[inline]
    pub fn identify(&self, record: Record) -> Option<(EventIndex, Origin)> {
        let body = record.body();
        let event = match self.id_offset(record.kind, body.len()).map(|offset| u64_at(body, offset)) {
            // Records that the recorder made up have no id.
            None | Some(Some(0)) => EventIndex::FIRST,
            Some(id) => self.event_by_id(id?).or((record.kind != kind::SAMPLE).then_some(EventIndex::FIRST))?,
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
        let event = (record.kind == kind::SAMPLE).then(|| self.identify(record)).flatten();
        match event.and_then(|(event, _)| Sample::parse(&self.events[event.index()].attr, record.body())) {
            Some(sample) => record::append(out, record.kind, record.misc, |out| {
                sample.append_trimmed(record.body(), most(&sample), out)
            }),
            None => _ = out.put(record.bytes),
        }
    }

    pub fn groups(&self) -> Vec<Group> {
        let parse = |input: &mut Cursor| {
            let (name, first, count) = (input.string()?, input.u32()? as usize, input.u32()? as usize);
            Some(Group { name, members: first..first + count })
        };
        let mut groups =
            self.features.get(feature::GROUP_DESC).and_then(|mut input| input.list(parse)).unwrap_or_default();
        groups.retain(|group| !group.members.is_empty() && group.members.end <= self.events.len());
        groups
    }

    pub fn set_groups(&mut self, groups: &[Group]) {
        if !groups.is_empty() {
            let out = self.features.replace(feature::GROUP_DESC).put_u32(groups.len() as u32);
            for Group { name, members } in groups {
                out.put_string(name).put_u32(members.start as u32).put_u32(members.len() as u32);
            }
        }
    }

    pub(crate) fn event_descriptions(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_u32(self.events.len() as u32).put_u32(FILE_ATTR_SIZE as u32);
        for Event { name, attr, ids } in &self.events {
            out.put(&attr.to_bytes(FILE_ATTR_SIZE)).put_u32(ids.len() as u32).put_string(name).put_words(ids);
        }
        out
    }

    /// Names the events after the feature that describes them.
    pub(crate) fn apply_event_descriptions(&mut self) -> Option<()> {
        let mut input = self.features.get(feature::EVENT_DESC)?;
        let (count, attr_size) = (input.u32()?, input.u32()?);
        for position in 0..count as usize {
            input.take(attr_size.into())?;
            let (id_count, name) = (input.u32()?, input.string()?);
            let first_id = input.section(u64::from(id_count) * 8)?.u64();
            let event = first_id.and_then(|id| self.event_by_id(id)).map_or(position, EventIndex::index);
            if !name.is_empty() {
                self.events.get_mut(event)?.name = name;
            }
        }
        Some(())
    }

    /// Names tracepoints after their formats, for a recording that does not describe its events.
    pub(crate) fn name_tracepoints(&mut self) {
        if !self.features.has(feature::EVENT_DESC) {
            let formats = self.tracepoint_formats();
            for (event, format) in self.events.iter_mut().zip(formats) {
                format.inspect(|format| event.name = format!("{}:{}", format.system, format.name));
            }
        }
    }

    /// Names events after an entry of the table that perf kept before it had event descriptions.
    pub(crate) fn apply_event_type(&mut self, mut input: Cursor) -> Option<()> {
        let (config, name) = (input.u64()?, until_nul(input.rest()));
        let is_match = |attr: &Attr| attr.pmu_type == crate::attr::pmu_type::TRACEPOINT && attr.config == config;
        self.events.iter_mut().find(|event| is_match(&event.attr))?.name = printable_bytes(name);
        Some(())
    }

    /// Whether records of this type stand for parts of a file's header, as they do in a pipe.
    pub(crate) fn absorbs(kind: u32) -> bool {
        matches!(kind, kind::ATTR | kind::EVENT_TYPE | kind::FEATURE | kind::EVENT_UPDATE | kind::BUILD_ID)
    }

    /// Takes in such a record, which is still in the file's byte order.
    pub(crate) fn absorb(&mut self, kind: u32, bytes: &[u8]) -> Option<()> {
        let mut input = Cursor::with_order(bytes.get(8..)?, self.features.swapped);
        match kind {
            kind::ATTR => {
                let size = { input }.section(8).and_then(|mut start| start.u32().and(start.u32()))?;
                let attr = Attr::parse(input.section(u64::from(size).max(FIRST_ATTR_SIZE as u64))?)?;
                self.add_unnamed_event(attr, input);
            }
            kind::EVENT_TYPE => self.apply_event_type(input)?,
            kind::FEATURE => {
                let number = u8::try_from(input.u64()?).ok()?;
                // The list ends with an empty feature, numbered one past the last that the writer knew.
                if !input.rest().is_empty() || matches!(number, feature::BRANCH_STACK | feature::STAT) {
                    self.features.replace(number).put(input.rest());
                }
                if number == feature::EVENT_DESC {
                    self.apply_event_descriptions();
                }
            }
            kind::EVENT_UPDATE if input.u64()? == update::NAME => {
                let event = self.event_by_id(input.u64()?)?;
                self.events[event.index()].name = printable_bytes(until_nul(input.rest()));
            }
            kind::BUILD_ID => _ = self.features.sections.entry(feature::BUILD_ID).or_default().put(bytes),
            _ => {}
        }
        Some(())
    }
}
