//! Tables of events and metrics: the vendors' own, and perf's.
//!
//! ```text
//! folder -> map -> file -> intel, arm, amd, perf_json or perf_list -> fit -> Definitions
//! ```

mod amd;
mod arm;
mod encoding;
mod entry;
mod file;
mod fit;
mod intel;
mod map;
mod perf_json;
mod perf_list;
pub mod published;
mod reader;
mod table;

pub use file::LARGEST_FILE;
pub(crate) use reader::Definitions;
pub(crate) use table::VendorEvent;
