//! Recordings of tracepoints, with formats that the tests make up.

use super::{APP, Recording, SampleSpec, sample_at};
use oxperf_format::attr::{SampleType, pmu_type};
use oxperf_format::bytes::{Put, u64_at};
use oxperf_format::features::feature;
use oxperf_format::metadata::Event;
use oxperf_format::sideband::Sideband;
use oxperf_format::tracepoint::tracing_data;

/// The fields that every tracepoint starts with, which no test reads.
const COMMON: [u8; 8] = [0; 8];

/// A tracepoint to be recorded.
#[derive(Clone, Copy)]
pub struct TracepointSpec {
    /// Such as `sched:sched_switch`.
    pub name: &'static str,
    /// The declaration and the size of each. There is no padding between them.
    pub fields: &'static [(&'static str, usize)],
    pub print: &'static str,
}

impl TracepointSpec {
    /// One without a `print fmt`.
    pub const fn new(name: &'static str, fields: &'static [(&'static str, usize)]) -> Self {
        Self { name, fields, print: "" }
    }

    /// Its system, and the text of its format.
    fn format(&self, id: u64) -> (String, Vec<u8>) {
        let (system, name) = self.name.split_once(':').unwrap();
        let mut text = format!("name: {name}\nID: {id}\nformat:\n");
        let mut offset = COMMON.len();
        for (declaration, size) in self.fields {
            let signed = u8::from(!declaration.starts_with("unsigned"));
            text += &format!("\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n");
            offset += size;
        }
        text += &format!("\nprint fmt: {}\n", self.print);
        (system.to_owned(), text.into_bytes())
    }
}

/// A sample of one of the program's threads, on the first CPU.
pub fn by_thread(tid: u32, time: u64) -> SampleSpec {
    SampleSpec { tid, ..sample_at(time) }
}

impl Recording {
    /// The program, with these tracepoints after the usual events.
    pub fn of_tracepoints(tracepoints: &[TracepointSpec]) -> Self {
        let mut recording = Self::of_program("app");
        let mut formats = Vec::new();
        for (id, tracepoint) in (500..).zip(tracepoints) {
            recording.add_raw_event(tracepoint.name, pmu_type::TRACEPOINT, id);
            formats.push(tracepoint.format(id));
        }
        *recording.metadata.features.replace(feature::TRACING_DATA) = tracing_data::encode(formats, b"", b"", 4096);
        recording
    }

    /// Adds an event whose samples have raw data.
    pub fn add_raw_event(&mut self, name: &str, pmu_type: u32, config: u64) {
        let mut attr = *self.attr();
        attr.pmu_type = pmu_type;
        attr.config = config;
        attr.sample_type |= SampleType::RAW;
        let id = self.metadata.events().len() as u64 + 1;
        self.metadata.add_event(Event { name: name.to_owned(), attr, ids: vec![id] });
    }

    /// Adds a sample of the named event, with raw data before the sample's own tail.
    pub fn add_raw(&mut self, name: &str, sample: SampleSpec, raw: &[u8]) -> &mut Self {
        let event = self.metadata.events().iter().position(|event| event.name == name).unwrap();
        // With its length, the data fills whole words.
        let length = (raw.len() + 4).next_multiple_of(8) - 4;
        let mut bytes = Vec::new();
        bytes.put_u32(length as u32).put_padded(raw, length).put_words(&sample.tail);
        let tail = bytes.chunks(8).map(|word| u64_at(word, 0).unwrap()).collect();
        self.add(SampleSpec { event, tail, ..sample })
    }

    /// Adds a sample of a tracepoint, with the bytes of its fields.
    pub fn fire(&mut self, tracepoint: &TracepointSpec, sample: SampleSpec, fields: &[u8]) -> &mut Self {
        self.add_raw(tracepoint.name, sample, &[&COMMON, fields].concat())
    }

    /// Says that a ring had no room for some records.
    pub fn lose(&mut self, time: u64, count: u64) -> &mut Self {
        self.note_by(APP, 0, time, Sideband::Lost { id: 1, count })
    }
}
