//! The messages of `opentelemetry.proto.profiles.v1development` that we write, with the fields that we set.
//!
//! Numbers without a unit are indices into the dictionary, whose tables each start with an empty entry.

use crate::message;

// One of the two is set.
message!(AnyValue {
    text: Option<String> = (string, optional, tag = "1"),
    number: Option<i64> = (int64, optional, tag = "3")
});
message!(KeyValue { key: String = (string, tag = "1"), value: Option<AnyValue> = (message, optional, tag = "2") });
message!(Resource { attributes: Vec<KeyValue> = (message, repeated, tag = "1") });
message!(Scope { name: String = (string, tag = "1"), version: String = (string, tag = "2") });
message!(Attribute { key: u32 = (uint32, tag = "1"), value: Option<AnyValue> = (message, optional, tag = "2") });
message!(ValueType { name: u32 = (uint32, tag = "1"), unit: u32 = (uint32, tag = "2") });
message!(Mapping { file: u32 = (uint32, tag = "4"), attributes: Vec<u32> = (uint32, repeated, tag = "5") });
message!(Function { name: u32 = (uint32, tag = "1"), file: u32 = (uint32, tag = "3") });
message!(Line { function: u32 = (uint32, tag = "1"), line: u32 = (uint32, tag = "2") });
message!(Location {
    mapping: u32 = (uint32, tag = "1"),
    lines: Vec<Line> = (message, repeated, tag = "3"),
    attributes: Vec<u32> = (uint32, repeated, tag = "4"),
});
message!(Stack { locations: Vec<u32> = (uint32, repeated, tag = "1") });
message!(Link {});
message!(Dictionary {
    mappings: Vec<Mapping> = (message, repeated, tag = "1"),
    locations: Vec<Location> = (message, repeated, tag = "2"),
    functions: Vec<Function> = (message, repeated, tag = "3"),
    links: Vec<Link> = (message, repeated, tag = "4"),
    strings: Vec<String> = (string, repeated, tag = "5"),
    attributes: Vec<Attribute> = (message, repeated, tag = "6"),
    stacks: Vec<Stack> = (message, repeated, tag = "7"),
});
message!(Sample {
    stack: u32 = (uint32, tag = "1"),
    attributes: Vec<u32> = (uint32, repeated, tag = "2"),
    values: Vec<i64> = (int64, repeated, tag = "4"),
});
message!(Profile {
    sample_type: Option<ValueType> = (message, optional, tag = "1"),
    samples: Vec<Sample> = (message, repeated, tag = "2"),
    start_nanoseconds: u64 = (fixed64, tag = "3"),
    duration_nanoseconds: u64 = (uint64, tag = "4"),
    period_type: Option<ValueType> = (message, optional, tag = "5"),
    period: u64 = (uint64, tag = "6"),
});
message!(ScopeProfiles {
    scope: Option<Scope> = (message, optional, tag = "1"),
    profiles: Vec<Profile> = (message, repeated, tag = "2"),
});
message!(ResourceProfiles {
    resource: Option<Resource> = (message, optional, tag = "1"),
    scopes: Vec<ScopeProfiles> = (message, repeated, tag = "2"),
});
// An `ExportProfilesServiceRequest` has the same fields.
#[cfg(test)]
message!(ProfilesData {
    resources: Vec<ResourceProfiles> = (message, repeated, tag = "1"),
    dictionary: Option<Dictionary> = (message, optional, tag = "2"),
});
message!(PartialSuccess { rejected_profiles: i64 = (int64, tag = "1"), message: String = (string, tag = "2") });
message!(ExportResponse { partial_success: Option<PartialSuccess> = (message, optional, tag = "1") });
// The `google.rpc.Status` with which a server refuses.
message!(Status { message: String = (string, tag = "2") });
