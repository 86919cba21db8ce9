//! The parts of Perfetto's `TracePacket` that the export writes. An `iid` is a number that a sequence of packets
//! has given to something, and counts from 1.

use oxperf_fleet::message;
use prost::Message;
use std::io::{self, Write};

/// Values of [`TrackEvent::kind`].
pub const SLICE_BEGIN: u32 = 1;
pub const SLICE_END: u32 = 2;

/// Values of [`PerfSample::cpu_mode`].
pub const MODE_KERNEL: u32 = 1;
pub const MODE_USER: u32 = 2;

/// Values of [`Packet::sequence_flags`].
const CLEARS_STATE: u32 = 1;
const NEEDS_STATE: u32 = 2;

message!(Process { pid: i32 = (int32, required, tag = "1"), name: String = (string, tag = "6") });
message!(Thread {
    pid: i32 = (int32, required, tag = "1"),
    tid: i32 = (int32, required, tag = "2"),
    name: String = (string, tag = "5"),
});
message!(TrackDescriptor {
    uuid: u64 = (uint64, tag = "1"),
    name: String = (string, tag = "2"),
    process: Option<Process> = (message, optional, tag = "3"),
    thread: Option<Thread> = (message, optional, tag = "4"),
    parent: u64 = (uint64, tag = "5"),
});
message!(TrackEvent {
    kind: u32 = (uint32, tag = "9"),
    name_iid: u32 = (uint32, tag = "10"),
    track: u64 = (uint64, tag = "11"),
    source_iid: u32 = (uint32, tag = "34"),
});
message!(PerfSample {
    cpu: u32 = (uint32, required, tag = "1"),
    pid: u32 = (uint32, required, tag = "2"),
    tid: u32 = (uint32, required, tag = "3"),
    callstack_iid: u32 = (uint32, tag = "4"),
    cpu_mode: u32 = (uint32, tag = "5"),
    count: u64 = (uint64, tag = "6"),
});
message!(Text { iid: u32 = (uint32, tag = "1"), text: String = (string, required, tag = "2") });
message!(Source { iid: u32 = (uint32, tag = "1"), file: String = (string, tag = "2") });
message!(Mapping {
    iid: u32 = (uint32, tag = "1"),
    build_id_iid: u32 = (uint32, tag = "2"),
    path_iids: Vec<u32> = (uint32, repeated, packed = "false", tag = "7"),
});
message!(Frame {
    iid: u32 = (uint32, tag = "1"),
    name_iid: u32 = (uint32, tag = "2"),
    mapping_iid: u32 = (uint32, tag = "3"),
    address: u32 = (uint32, tag = "4"),
});
message!(Callstack {
    iid: u32 = (uint32, tag = "1"),
    frame_iids: Vec<u32> = (uint32, repeated, packed = "false", tag = "2"),
});
message!(Interned {
    event_names: Vec<Text> = (message, repeated, tag = "2"),
    sources: Vec<Source> = (message, repeated, tag = "4"),
    function_names: Vec<Text> = (message, repeated, tag = "5"),
    frames: Vec<Frame> = (message, repeated, tag = "6"),
    callstacks: Vec<Callstack> = (message, repeated, tag = "7"),
    build_ids: Vec<Text> = (message, repeated, tag = "16"),
    paths: Vec<Text> = (message, repeated, tag = "17"),
    mappings: Vec<Mapping> = (message, repeated, tag = "19"),
});
message!(Timebase { name: String = (string, tag = "10") });
message!(SampleDefaults { timebase: Option<Timebase> = (message, optional, tag = "1") });
message!(Defaults { samples: Option<SampleDefaults> = (message, optional, tag = "12") });
message!(Packet {
    time: Option<u64> = (uint64, optional, tag = "8"),
    sequence: u32 = (uint32, tag = "10"),
    event: Option<TrackEvent> = (message, optional, tag = "11"),
    interned: Option<Box<Interned>> = (message, optional, boxed, tag = "12"),
    sequence_flags: u32 = (uint32, tag = "13"),
    defaults: Option<Defaults> = (message, optional, tag = "59"),
    track: Option<Box<TrackDescriptor>> = (message, optional, boxed, tag = "60"),
    sample: Option<PerfSample> = (message, optional, tag = "66"),
});

/// Writes packets that share what was interned. A trace is nothing but its packets, one after the other.
pub struct Sequence<'a> {
    id: u32,
    /// What Perfetto's clock shows when the recording's shows 0.
    shift: i128,
    buffer: Vec<u8>,
    out: &'a mut dyn Write,
}

impl<'a> Sequence<'a> {
    /// `earliest` is the first moment of the trace. Times stay those of the recording, unless that is before 0.
    pub fn start(id: u32, earliest: i128, defaults: Option<Defaults>, out: &'a mut dyn Write) -> io::Result<Self> {
        let mut sequence = Self { id, shift: (-earliest).max(0), buffer: Vec::new(), out };
        sequence.write(Packet { sequence_flags: CLEARS_STATE, defaults, ..Packet::default() })?;
        Ok(sequence)
    }

    /// Writes a packet that has no time.
    pub fn write(&mut self, packet: Packet) -> io::Result<()> {
        /// Field 1 of `Trace`, which has a length.
        const KEY: u8 = 1 << 3 | 2;
        self.buffer.clear();
        self.buffer.push(KEY);
        Packet { sequence: self.id, ..packet }.encode_length_delimited(&mut self.buffer).map_err(io::Error::other)?;
        self.out.write_all(&self.buffer)
    }

    /// Gives numbers to things, for the packets that follow.
    pub fn intern(&mut self, interned: Interned) -> io::Result<()> {
        self.write(Packet { interned: Some(interned.into()), sequence_flags: NEEDS_STATE, ..Packet::default() })
    }

    /// Writes a packet that may refer to what was interned.
    pub fn write_at(&mut self, moment: i128, packet: Packet) -> io::Result<()> {
        let time = (moment + self.shift).clamp(0, i64::MAX.into()) as u64;
        self.write(Packet { time: Some(time), sequence_flags: NEEDS_STATE, ..packet })
    }
}
