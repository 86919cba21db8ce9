//! pprof's `profile.proto`. Strings are indices into the document's table, and ids count from 1.

mod read;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use read::{decode, read};
pub(crate) use write::encode;

use crate::message;

message!(ValueType { name: u32 = (uint32, tag = "1"), unit: u32 = (uint32, tag = "2") });
message!(Label { key: u32 = (uint32, tag = "1"), text: u32 = (uint32, tag = "2"), number: i64 = (int64, tag = "3") });
message!(Line { function: u64 = (uint64, tag = "1"), line: u32 = (uint32, tag = "2") });
message!(Function { id: u64 = (uint64, tag = "1"), name: u32 = (uint32, tag = "2"), file: u32 = (uint32, tag = "4") });
message!(Sample {
    locations: Vec<u64> = (uint64, repeated, tag = "1"),
    values: Vec<u64> = (uint64, repeated, tag = "2"),
    labels: Vec<Label> = (message, repeated, tag = "3"),
});
message!(Mapping {
    id: u64 = (uint64, tag = "1"),
    limit: u64 = (uint64, tag = "3"),
    file: u32 = (uint32, tag = "5"),
    build_id: u32 = (uint32, tag = "6"),
    has_functions: bool = (bool, tag = "7"),
    has_files: bool = (bool, tag = "8"),
    has_lines: bool = (bool, tag = "9"),
    has_inlined_frames: bool = (bool, tag = "10"),
});
message!(Location {
    id: u64 = (uint64, tag = "1"),
    mapping: u64 = (uint64, tag = "2"),
    address: u64 = (uint64, tag = "3"),
    lines: Vec<Line> = (message, repeated, tag = "4"),
});
message!(Document {
    sample_types: Vec<ValueType> = (message, repeated, tag = "1"),
    samples: Vec<Sample> = (message, repeated, tag = "2"),
    mappings: Vec<Mapping> = (message, repeated, tag = "3"),
    locations: Vec<Location> = (message, repeated, tag = "4"),
    functions: Vec<Function> = (message, repeated, tag = "5"),
    strings: Vec<Vec<u8>> = (bytes = "vec", repeated, tag = "6"),
    time: u64 = (uint64, tag = "9"),
    duration: u64 = (uint64, tag = "10"),
    period_type: Option<ValueType> = (message, optional, tag = "11"),
    period: u64 = (uint64, tag = "12"),
    default_sample_type: u32 = (uint32, tag = "14"),
});
