//! Header features: numbered sections that describe the machine and the run.

use crate::bytes::{Cursor, Put, until_nul};
use crate::record::{self, Header, misc};
use crate::sideband::MAX_BUILD_ID;
use std::collections::BTreeMap;

/// Feature numbers.
pub mod feature {
    pub const TRACING_DATA: u8 = 1;
    pub const BUILD_ID: u8 = 2;
    pub const HOSTNAME: u8 = 3;
    pub const OSRELEASE: u8 = 4;
    pub const VERSION: u8 = 5;
    pub const ARCH: u8 = 6;
    pub const NRCPUS: u8 = 7;
    pub const CPUDESC: u8 = 8;
    pub const CPUID: u8 = 9;
    pub const TOTAL_MEM: u8 = 10;
    pub const CMDLINE: u8 = 11;
    pub const EVENT_DESC: u8 = 12;
    pub const CPU_TOPOLOGY: u8 = 13;
    pub const NUMA_TOPOLOGY: u8 = 14;
    pub const BRANCH_STACK: u8 = 15;
    pub const PMU_MAPPINGS: u8 = 16;
    pub const GROUP_DESC: u8 = 17;
    pub const AUXTRACE: u8 = 18;
    pub const STAT: u8 = 19;
    pub const SAMPLE_TIME: u8 = 21;
    pub const CLOCKID: u8 = 23;
    pub const DIR_FORMAT: u8 = 24;
    pub const COMPRESSED: u8 = 27;
    pub const CLOCK_DATA: u8 = 29;
    /// Ours, numbered far from perf's, which skips them: see [`crate::extension`].
    pub const FINGERPRINTS: u8 = 240;
    pub const JIT_FILES: u8 = 241;
    pub const NAMES_OF_ADDRESSES: u8 = 242;
    pub const UNWINDING: u8 = 243;
    pub const LOSSES: u8 = 244;

    /// By number.
    #[rustfmt::skip]
    pub const NAMES: &[&str] = &[
        "", "TRACING_DATA", "BUILD_ID", "HOSTNAME", "OSRELEASE", "VERSION", "ARCH", "NRCPUS", "CPUDESC", "CPUID",
        "TOTAL_MEM", "CMDLINE", "EVENT_DESC", "CPU_TOPOLOGY", "NUMA_TOPOLOGY", "BRANCH_STACK", "PMU_MAPPINGS",
        "GROUP_DESC", "AUXTRACE", "STAT", "CACHE", "SAMPLE_TIME", "MEM_TOPOLOGY", "CLOCKID", "DIR_FORMAT",
        "BPF_PROG_INFO", "BPF_BTF", "COMPRESSED", "CPU_PMU_CAPS", "CLOCK_DATA", "HYBRID_TOPOLOGY", "PMU_CAPS",
        "CPU_DOMAIN_INFO", "E_MACHINE", "CLN_SIZE", "MEMORY_RANGES",
    ];
}

/// The sections as stored, so that those we do not interpret survive a rewrite.
#[derive(Clone, Debug, Default)]
pub struct Features {
    pub sections: BTreeMap<u8, Vec<u8>>,
    /// Whether they are in the other byte order.
    pub swapped: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildIdEntry {
    pub is_kernel: bool,
    pub id: Vec<u8>,
    pub path: Vec<u8>,
}

impl Features {
    pub fn has(&self, feature: u8) -> bool {
        self.sections.contains_key(&feature)
    }

    pub fn get(&self, feature: u8) -> Option<Cursor<'_>> {
        Some(Cursor::with_order(self.sections.get(&feature)?, self.swapped))
    }

    /// Empties a section, for the caller to fill.
    pub fn replace(&mut self, feature: u8) -> &mut Vec<u8> {
        let section = self.sections.entry(feature).or_default();
        section.clear();
        section
    }

    pub fn string(&self, feature: u8) -> Option<String> {
        self.get(feature)?.string()
    }

    pub fn command_line(&self) -> Option<Vec<String>> {
        self.get(feature::CMDLINE)?.list(Cursor::string)
    }

    pub fn set_command_line(&mut self, words: &[String]) {
        let section = self.replace(feature::CMDLINE).put_u32(words.len() as u32);
        words.iter().for_each(|word| _ = section.put_string(word));
    }

    /// The times of the first and the last sample.
    pub fn sample_times(&self) -> Option<(u64, u64)> {
        let mut input = self.get(feature::SAMPLE_TIME)?;
        Some((input.u64()?, input.u64()?)).filter(|(_, last)| *last != 0)
    }

    pub fn build_ids(&self) -> Vec<BuildIdEntry> {
        let Some(mut input) = self.get(feature::BUILD_ID) else { return Vec::new() };
        std::iter::from_fn(|| BuildIdEntry::parse(&mut input)).collect()
    }

    pub fn add_build_id(&mut self, entry: &BuildIdEntry) {
        entry.append(0, self.sections.entry(feature::BUILD_ID).or_default());
    }
}

impl BuildIdEntry {
    /// Reads an entry of the feature, which is also the layout of a build-id record.
    pub fn parse(input: &mut Cursor) -> Option<Self> {
        let header = Header::parse(*input)?;
        let mut entry = input.section(header.size as u64)?;
        entry.take(record::HEADER_SIZE as u64 + 4)?;
        let stored = entry.take(24)?;
        let size = if header.misc & misc::BUILD_ID_SIZE != 0 { stored[MAX_BUILD_ID].into() } else { MAX_BUILD_ID };
        Some(Self {
            is_kernel: header.misc & misc::MODE_MASK == misc::KERNEL,
            id: stored[..size.min(MAX_BUILD_ID)].to_vec(),
            path: until_nul(entry.rest()).to_vec(),
        })
    }

    pub fn append(&self, kind: u32, out: &mut Vec<u8>) {
        let mode = if self.is_kernel { misc::KERNEL } else { misc::USER };
        record::append(out, kind, mode | misc::BUILD_ID_SIZE, |out| {
            const HOST: u32 = u32::MAX;
            out.put_u32(HOST).put_padded(&self.id, MAX_BUILD_ID);
            out.put_padded(&[self.id.len().min(MAX_BUILD_ID) as u8], 4).put_c_string(&self.path);
        });
    }
}
