//! The ways in which files and pipes store events and their names.

use super::{Event, EventIndex, Metadata, update};
use crate::attr::names::name_from_attr;
use crate::attr::{Attr, FILE_ATTR_SIZE, FIRST_ATTR_SIZE};
use crate::bytes::{Cursor, Put, until_nul};
use crate::features::feature;
use crate::record::{HEADER_SIZE, kind};
use oxperf_base::text::printable_bytes;

impl Metadata {
    /// Adds an event under a name that is made from its attribute, until the recording gives its own.
    pub(crate) fn add_unnamed_event(&mut self, attr: Attr, mut ids: Cursor) {
        let ids = std::iter::from_fn(|| ids.u64()).collect();
        self.add_event(Event { name: name_from_attr(&attr), attr, ids });
    }

    /// The contents of [`feature::EVENT_DESC`].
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
        let count = input.u32()?;
        let attr_size = input.u32()?;
        for position in 0..count as usize {
            input.take(attr_size.into())?;
            let id_count = input.u32()?;
            let name = input.string()?;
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
                if let Some(format) = format {
                    event.name = format!("{}:{}", format.system, format.name);
                }
            }
        }
    }

    /// Names events after an entry of the table that perf kept before it had event descriptions.
    pub(crate) fn apply_event_type(&mut self, mut input: Cursor) -> Option<()> {
        let config = input.u64()?;
        let name = until_nul(input.rest());
        let event = self.by_tracepoint.get(&config)?;
        self.events[event.index()].name = printable_bytes(name);
        Some(())
    }

    /// Whether records of this type stand for parts of a file's header, as they do in a pipe.
    pub(crate) fn absorbs(kind: u32) -> bool {
        matches!(kind, kind::ATTR | kind::EVENT_TYPE | kind::FEATURE | kind::EVENT_UPDATE | kind::BUILD_ID)
    }

    /// Takes in such a record, which is still in the file's byte order.
    pub(crate) fn absorb(&mut self, kind: u32, bytes: &[u8]) -> Option<()> {
        let mut input = Cursor::with_order(bytes.get(HEADER_SIZE..)?, self.features.swapped);
        match kind {
            kind::ATTR => {
                let mut ahead = input;
                let _pmu_type = ahead.u32()?;
                let size = ahead.u32()?;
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
            kind::BUILD_ID => self.features.sections.entry(feature::BUILD_ID).or_default().extend_from_slice(bytes),
            _ => {}
        }
        Some(())
    }
}
