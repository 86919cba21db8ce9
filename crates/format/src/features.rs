//! Header features: numbered sections that describe the machine and the run.

use crate::bytes::{Cursor, Put, until_nul};
use crate::record::{self, Header, misc};
use crate::sideband::MAX_BUILD_ID;
use std::collections::BTreeMap;

/// One moment on two clocks, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct ClockData {
    /// Since 1970.
    pub time_of_day: u64,
    /// On the recording's clock.
    pub time_on_clock: u64,
}

/// Feature numbers.
pub mod feature {
    /// The formats of the tracepoints: see [`crate::tracepoint::tracing_data`].
    pub const TRACING_DATA: u8 = 1;
    /// A [`BuildIdEntry`](super::BuildIdEntry) for each binary.
    pub const BUILD_ID: u8 = 2;
    /// The machine's name.
    pub const HOSTNAME: u8 = 3;
    /// The kernel's release.
    pub const OSRELEASE: u8 = 4;
    /// The recorder's version.
    pub const VERSION: u8 = 5;
    /// The architecture, as `uname -m` gives it.
    pub const ARCH: u8 = 6;
    /// How many CPUs are possible, and how many are online.
    pub const NRCPUS: u8 = 7;
    /// The processor's model name.
    pub const CPUDESC: u8 = 8;
    /// The processor's vendor, family, model and stepping.
    pub const CPUID: u8 = 9;
    /// The machine's memory, in KiB.
    pub const TOTAL_MEM: u8 = 10;
    /// The recorder's command line.
    pub const CMDLINE: u8 = 11;
    /// Each event's attribute, name and ids.
    pub const EVENT_DESC: u8 = 12;
    /// Each CPU's socket, die and core.
    pub const CPU_TOPOLOGY: u8 = 13;
    /// Each node's memory and CPUs.
    pub const NUMA_TOPOLOGY: u8 = 14;
    /// Empty. Says that samples carry branch stacks.
    pub const BRANCH_STACK: u8 = 15;
    /// The name of each PMU type.
    pub const PMU_MAPPINGS: u8 = 16;
    /// Which events were scheduled together.
    pub const GROUP_DESC: u8 = 17;
    /// An index of the hardware traces in the file.
    pub const AUXTRACE: u8 = 18;
    /// Empty. Says that the file holds counts rather than samples.
    pub const STAT: u8 = 19;
    /// The times of the first and the last sample.
    pub const SAMPLE_TIME: u8 = 21;
    /// The NUMA node of each block of physical memory.
    pub const MEM_TOPOLOGY: u8 = 22;
    /// The resolution of the clock.
    pub const CLOCKID: u8 = 23;
    /// Says that more records are in files beside this one.
    pub const DIR_FORMAT: u8 = 24;
    /// How the records are compressed.
    pub const COMPRESSED: u8 = 27;
    /// One moment, by the time of day and by the samples' clock.
    pub const CLOCK_DATA: u8 = 29;
    /// The identities of mapped files. This and the rest are ours, numbered far from perf's, which skips them: see
    /// [`crate::extension`].
    pub const FINGERPRINTS: u8 = 240;
    /// Copies of the maps and dumps that JIT compilers wrote.
    pub const JIT_FILES: u8 = 241;
    /// The names of the sampled addresses, so that a reader needs no binaries.
    pub const NAMES_OF_ADDRESSES: u8 = 242;
    /// How the stacks that were unwound while recording turned out.
    pub const UNWINDING: u8 = 243;
    /// What the recorder lost, by cause.
    pub const LOSSES: u8 = 244;
    /// Why the stacks that were unwound while recording are not whole.
    pub const STACK_FLAWS: u8 = 245;
    /// What the recorded tasks did meanwhile, by the kernel's own accounts.
    pub const ACTIVITY: u8 = 246;
    /// Which samples in a runtime lack the frames of its language.
    pub const LANGUAGE_GAPS: u8 = 247;
    /// What is known of a heap only at the end.
    pub const HEAP_CLOSING: u8 = 248;

    /// perf's names of its features, by number.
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
    /// By [`feature`] number.
    pub sections: BTreeMap<u8, Vec<u8>>,
    /// Whether they are in the other byte order.
    pub swapped: bool,
}

/// Says which build of a binary was at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildIdEntry {
    /// Whether it is the kernel or one of its modules.
    pub is_kernel: bool,
    /// At most [`MAX_BUILD_ID`] bytes.
    pub id: Vec<u8>,
    /// As the binary's mappings give it.
    pub path: Vec<u8>,
}

impl Features {
    /// Whether a section is present, even if empty.
    pub fn has(&self, feature: u8) -> bool {
        self.sections.contains_key(&feature)
    }

    /// A section, to be read in its own byte order.
    pub fn get(&self, feature: u8) -> Option<Cursor<'_>> {
        Some(Cursor::with_order(self.sections.get(&feature)?, self.swapped))
    }

    /// Empties a section, for the caller to fill.
    pub fn replace(&mut self, feature: u8) -> &mut Vec<u8> {
        let section = self.sections.entry(feature).or_default();
        section.clear();
        section
    }

    /// A section that is one string, such as [`feature::HOSTNAME`].
    pub fn string(&self, feature: u8) -> Option<String> {
        self.get(feature)?.string()
    }

    /// The words that the recorder was run with.
    pub fn command_line(&self) -> Option<Vec<String>> {
        self.get(feature::CMDLINE)?.list(Cursor::string)
    }

    /// The counterpart of [`Self::command_line`].
    pub fn set_command_line(&mut self, words: &[String]) {
        let section = self.replace(feature::CMDLINE).put_u32(words.len() as u32);
        for word in words {
            section.put_string(word);
        }
    }

    /// `None` unless the recording ties its clock to the time of day.
    pub fn clock_data(&self) -> Option<ClockData> {
        let mut input = self.get(feature::CLOCK_DATA)?;
        let _version_and_clock = input.u64()?;
        Some(ClockData { time_of_day: input.u64()?, time_on_clock: input.u64()? })
    }

    /// How long after 1970 a time on the recording's clock was, if the recording ties the two together.
    pub fn time_of_day(&self, time: oxperf_base::Nanos) -> Option<std::time::Duration> {
        let ClockData { time_of_day, time_on_clock } = self.clock_data()?;
        Some(std::time::Duration::from_nanos(time_of_day.wrapping_add(time.0.wrapping_sub(time_on_clock))))
    }

    /// The times of the first and the last sample.
    pub fn sample_times(&self) -> Option<(u64, u64)> {
        let mut input = self.get(feature::SAMPLE_TIME)?;
        let first = input.u64()?;
        let last = input.u64()?;
        (last != 0).then_some((first, last))
    }

    /// The entries before any damage.
    pub fn build_ids(&self) -> Vec<BuildIdEntry> {
        let Some(mut input) = self.get(feature::BUILD_ID) else { return Vec::new() };
        std::iter::from_fn(|| BuildIdEntry::parse(&mut input)).collect()
    }

    /// Adds an entry after those that are there.
    pub fn add_build_id(&mut self, entry: &BuildIdEntry) {
        entry.append(0, self.sections.entry(feature::BUILD_ID).or_default());
    }
}

impl BuildIdEntry {
    /// Reads an entry of the feature, which is also the layout of a build-id record.
    pub fn parse(input: &mut Cursor) -> Option<Self> {
        let header = Header::parse(*input)?;
        let mut entry = input.section(header.size as u64)?;
        entry.take(record::HEADER_SIZE as u64)?;
        let _pid = entry.u32()?;
        let stored = entry.take(MAX_BUILD_ID as u64)?;
        let stored_size = entry.section(4)?.u8()?;
        let size = if header.misc & misc::BUILD_ID_SIZE != 0 { stored_size.into() } else { MAX_BUILD_ID };
        Some(Self {
            is_kernel: header.misc & misc::MODE_MASK == misc::KERNEL,
            id: stored[..size.min(MAX_BUILD_ID)].to_vec(),
            path: until_nul(entry.rest()).to_vec(),
        })
    }

    /// Appends it as a record of type `kind`, which is 0 inside the feature.
    pub fn append(&self, kind: u32, out: &mut Vec<u8>) {
        let mode = if self.is_kernel { misc::KERNEL } else { misc::USER };
        record::append(out, kind, mode | misc::BUILD_ID_SIZE, |out| {
            const HOST: u32 = u32::MAX;
            out.put_u32(HOST).put_padded(&self.id, MAX_BUILD_ID);
            out.put_padded(&[self.id.len().min(MAX_BUILD_ID) as u8], 4).put_c_string(&self.path);
        });
    }
}
