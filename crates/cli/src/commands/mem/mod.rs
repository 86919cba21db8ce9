//! `mem record` and `mem report`

mod record;
mod report;

pub use record::{RecordFlags, record_accesses};
pub use report::ReportFlags;

use clap::Args;
use oxperf_format::memory::Operation;

#[derive(Args, Debug)]
struct TypeFlag {
    /// The accesses: load, store or both [default: load,store]
    #[arg(short = 't', long = "type", value_name = "TYPE,...", value_delimiter = ',', value_parser = ["load", "store"])]
    types: Vec<String>,
}

impl TypeFlag {
    /// Empty for all accesses.
    fn operations(&self) -> Vec<Operation> {
        let has = |name: &str| self.types.iter().any(|given| given == name);
        match (has("load"), has("store")) {
            (true, false) => vec![Operation::Load],
            (false, true) => vec![Operation::Store],
            _ => Vec::new(),
        }
    }
}
