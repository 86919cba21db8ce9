//! The identity that every kernel record carries: inside a sample, and at the end of the others.

use crate::attr::{Attr, AttrFlags, SampleType};
use crate::bytes::{Cursor, Put};
use oxperf_base::{Cpu, Nanos, Pid, Tid};

/// Who, when and where: the part that all kernel records share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The process that was running, or [`Pid::UNKNOWN`].
    pub pid: Pid,
    /// Its thread, or [`Tid::UNKNOWN`].
    pub tid: Tid,
    /// By the event's clock, or zero.
    pub time: Nanos,
    /// The kernel's id of the event's descriptor, or zero.
    pub id: u64,
    /// Where it was running, or [`Cpu::UNKNOWN`].
    pub cpu: Cpu,
}

impl Default for Origin {
    fn default() -> Self {
        Self { pid: Pid::UNKNOWN, tid: Tid::UNKNOWN, time: Nanos(0), id: 0, cpu: Cpu::UNKNOWN }
    }
}

/// The next word if the event has that field, and else zero.
#[inline]
pub(super) fn word_if(attr: &Attr, wanted: SampleType, input: &mut Cursor) -> Option<u64> {
    if attr.samples(wanted) { input.u64() } else { Some(0) }
}

impl Origin {
    /// The bytes that an origin takes at the end of the event's records, other than samples.
    pub fn trailer_size(attr: &Attr) -> usize {
        let fields = SampleType::TID
            | SampleType::TIME
            | SampleType::ID
            | SampleType::STREAM_ID
            | SampleType::CPU
            | SampleType::IDENTIFIER;
        if attr.has(AttrFlags::SAMPLE_ID_ALL) { 8 * attr.sample_type.count_of(fields) } else { 0 }
    }

    /// Reads the trailer of a kernel record other than a sample.
    pub fn from_trailer(attr: &Attr, body: &[u8]) -> Option<Self> {
        let mut origin = Self::default();
        if attr.has(AttrFlags::SAMPLE_ID_ALL) {
            let input = &mut Cursor::new(body.get(body.len().checked_sub(Self::trailer_size(attr))?..)?);
            origin.read_task_and_time(attr, input)?;
            origin.read_id_and_cpu(attr, input)?;
            origin.id = origin.id.max(word_if(attr, SampleType::IDENTIFIER, input)?);
        }
        Some(origin)
    }

    /// The counterpart of [`Self::from_trailer`].
    pub fn append_trailer(&self, attr: &Attr, out: &mut Vec<u8>) {
        if attr.has(AttrFlags::SAMPLE_ID_ALL) {
            self.append_task_and_time(attr, out);
            self.append_id_and_cpu(attr, out);
            if attr.samples(SampleType::IDENTIFIER) {
                out.put_u64(self.id);
            }
        }
    }

    #[inline]
    pub(super) fn read_task_and_time(&mut self, attr: &Attr, input: &mut Cursor) -> Option<()> {
        if attr.samples(SampleType::TID) {
            self.pid = Pid(input.u32()?);
            self.tid = Tid(input.u32()?);
        }
        self.time = Nanos(word_if(attr, SampleType::TIME, input)?);
        Some(())
    }

    #[inline]
    pub(super) fn read_id_and_cpu(&mut self, attr: &Attr, input: &mut Cursor) -> Option<()> {
        self.id = self.id.max(word_if(attr, SampleType::ID, input)?);
        word_if(attr, SampleType::STREAM_ID, input)?;
        if attr.samples(SampleType::CPU) {
            self.cpu = Cpu(input.section(8)?.u32()?);
        }
        Some(())
    }

    pub(super) fn append_task_and_time(&self, attr: &Attr, out: &mut Vec<u8>) {
        if attr.samples(SampleType::TID) {
            out.put_u32(self.pid.0).put_u32(self.tid.0);
        }
        if attr.samples(SampleType::TIME) {
            out.put_u64(self.time.0);
        }
    }

    pub(super) fn append_id_and_cpu(&self, attr: &Attr, out: &mut Vec<u8>) {
        for _ in 0..attr.sample_type.count_of(SampleType::ID | SampleType::STREAM_ID) {
            out.put_u64(self.id);
        }
        if attr.samples(SampleType::CPU) {
            out.put_u32(self.cpu.0).put_u32(0);
        }
    }

    /// Reads only who and when from a sample, which is all that ordering needs.
    #[inline]
    pub fn from_sample(attr: &Attr, body: &[u8]) -> Option<Self> {
        let input = &mut Cursor::new(body);
        input.words(attr.sample_type.count_of(SampleType::IDENTIFIER | SampleType::IP) as u64)?;
        let mut origin = Self::default();
        origin.read_task_and_time(attr, input)?;
        Some(origin)
    }
}
