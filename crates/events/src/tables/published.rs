//! Where the vendors publish the tables for a processor.

use super::amd;
use super::map::{self, MAP_NAME};
use crate::processor::{Midr, Processor};

const INTEL: &str = "https://raw.githubusercontent.com/intel/perfmon/main";
const ARM: &str = "https://gitlab.arm.com/telemetry-solution/telemetry-solution/-/raw/main/data/pmu/cpu/neoverse";
const AMD: &str = "https://raw.githubusercontent.com/intel/PerfSpect/main/cmd/metrics/resources/legacy";

/// One file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Published {
    /// The folder that a mirror and the cache have for its vendor.
    pub vendor: &'static str,
    /// Below that folder.
    pub path: String,
    /// Where its vendor has it.
    pub url: String,
}

impl Published {
    /// The further files that this one names, if it is a map.
    pub fn named_in(&self, contents: &str, processor: &Processor) -> Vec<Self> {
        let rows = if self.path == MAP_NAME { map::rows_for(&map::parse(contents), processor) } else { Vec::new() };
        rows.iter().filter_map(|row| row.path.to_str()).map(of_intel).collect()
    }
}

fn of_intel(path: &str) -> Published {
    Published { vendor: "intel", path: path.to_owned(), url: format!("{INTEL}/{path}") }
}

fn of_arm(midr: Midr) -> Option<Published> {
    let core = match midr.design() {
        (0x41, 0xd0c) => "n1",
        (0x41, 0xd40) => "v1",
        (0x41, 0xd49) if midr.revision() >= (0, 3) => "n2-r0p3",
        (0x41, 0xd49) => "n2",
        (0x41, 0xd4f) => "v2",
        (0x41, 0xd8e) => "n3",
        (0x41, 0xd84) => "v3",
        _ => return None,
    };
    let path = format!("neoverse-{core}.json");
    Some(Published { vendor: "arm", url: format!("{ARM}/{path}"), path })
}

/// The files to start from. Empty for a processor whose tables we do not know of.
pub fn first_files(processor: &Processor) -> Vec<Published> {
    if processor.is_by("GenuineIntel") {
        return vec![of_intel(MAP_NAME)];
    }
    let Some((name, _)) = amd::PROCESSORS.iter().find(|(_, key)| processor.matches(key)) else {
        return processor.midrs().filter_map(of_arm).collect();
    };
    let of_amd = |(kind, ending)| Published {
        vendor: "amd",
        path: format!("{name}-{kind}.{ending}"),
        url: format!("{AMD}/{kind}/x86_64/AuthenticAMD/{name}.{ending}"),
    };
    [("events", "txt"), ("metrics", "json")].map(of_amd).into()
}
