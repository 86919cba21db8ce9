//! What comes before the records, in a file and in a pipe.

use crate::attr::FILE_ATTR_SIZE;
use crate::bytes::Put;
use crate::features::{Features, feature};
use crate::file::{Extent, HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE, PREAMBLE_MAGIC};
use crate::metadata::{Event, update};
use crate::record::{self, kind};
use std::io;

/// The ids that fit into one record with their attribute.
const MOST_IDS: usize = (record::MAX_SIZE - record::HEADER_SIZE - FILE_ATTR_SIZE) / size_of::<u64>();
/// The section that fits into one record with its number.
const LARGEST_FEATURE: usize = record::MAX_SIZE - record::HEADER_SIZE - size_of::<u64>();

/// The header, the ids, the attributes and a copy of the features. The header says that there is no data yet.
pub fn of_file(events: &[Event], features: &Features) -> Vec<u8> {
    let mut out = vec![0; HEADER_SIZE as usize];
    let mut attrs = Vec::new();
    for event in events {
        attrs.put(&event.attr.to_bytes(FILE_ATTR_SIZE));
        Extent { offset: out.len() as u64, size: size_of_val(&*event.ids) as u64 }.append(&mut attrs);
        out.put_words(&event.ids);
    }
    let attrs_extent = Extent { offset: out.len() as u64, size: attrs.len() as u64 };
    out.put(&attrs).put(PREAMBLE_MAGIC);
    for (number, section) in &features.sections {
        out.put_u64((*number).into()).put_u64(section.len() as u64);
        out.put_padded(section, section.len().next_multiple_of(8));
    }

    let mut header = Vec::new();
    header.put_u64(MAGIC).put_u64(HEADER_SIZE).put_u64(FILE_ATTR_SIZE as u64 + Extent::STORED_SIZE);
    attrs_extent.append(&mut header);
    Extent { offset: out.len() as u64, size: 0 }.append(&mut header);
    out[..header.len()].copy_from_slice(&header);
    out
}

/// The short header, and then records for the attributes, the features and the events' names.
pub fn of_pipe(events: &[Event], features: &Features) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    out.put_u64(MAGIC).put_u64(PIPE_HEADER_SIZE);
    for event in events {
        // The records of a single event need no ids to be told apart.
        if event.ids.len() > MOST_IDS && events.len() > 1 {
            return Err(io::Error::other(format!(
                "a pipe can describe {MOST_IDS} descriptors an event; write to a file"
            )));
        }
        record::append(&mut out, kind::ATTR, 0, |out| {
            out.put(&event.attr.to_bytes(FILE_ATTR_SIZE)).put_words(&event.ids);
        });
    }
    append_features(features, &mut out);
    for event in events {
        if let Some(id) = event.ids.first() {
            record::append(&mut out, kind::EVENT_UPDATE, 0, |out| {
                out.put_u64(update::NAME).put_u64(*id).put_c_string(event.name.as_bytes());
            });
        }
    }
    Ok(out)
}

/// Leaves out our own features, and those that no record can hold.
fn append_features(features: &Features, out: &mut Vec<u8>) {
    for (&number, section) in &features.sections {
        if number == feature::TRACING_DATA {
            let size = section.len().next_multiple_of(8);
            record::append(out, kind::TRACING_DATA, 0, |out| {
                out.put_u32(size as u32);
            });
            out.put_padded(section, size);
        } else if number == feature::BUILD_ID {
            for entry in features.build_ids() {
                entry.append(kind::BUILD_ID, out);
            }
        } else if usize::from(number) < feature::NAMES.len() && section.len() <= LARGEST_FEATURE {
            record::append(out, kind::FEATURE, 0, |out| {
                out.put_u64(number.into()).put(section);
            });
        }
    }
}
