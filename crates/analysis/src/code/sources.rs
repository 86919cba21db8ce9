//! What all modules of a recording share when they look for their names.

use super::archive::ArchivedNames;
use super::clock::{EndEvidence, parse_time, sampled_by};
use super::ticks::TickClock;
use crate::parallel::lock;
use foldhash::HashMap;
use oxperf_base::Machine;
use oxperf_format::attr::AttrFlags;
use oxperf_format::features::feature;
use oxperf_format::read::Reader;
use oxperf_format::sideband::{Mmap, VDSO32_NAME};
use oxperf_symbols::cache::FileKind;
use oxperf_symbols::elf::Elf;
use oxperf_symbols::jit::{END_KEY, TICKS_KEY};
use oxperf_symbols::kernel::{self, Kallsyms};
use oxperf_symbols::{Binary, Finder, Missing};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

/// A build with debug information and one without differ only in their size.
#[derive(PartialEq, Eq, Hash)]
struct Build {
    path: PathBuf,
    id: Vec<u8>,
    size: usize,
}

pub(crate) struct NameSources {
    pub finder: Arc<Finder>,
    /// Whether the recorded processes may still be running.
    pub is_live: bool,
    pub is_64_bit: bool,
    /// The recording was over by then.
    pub recorded_by: Option<SystemTime>,
    /// Unless the recording names another machine.
    pub is_this_host: bool,
    pub release: String,
    pub has_monotonic_clock: bool,
    pub fingerprints: HashMap<Vec<u8>, Vec<u8>>,
    pub jit_files: BTreeMap<Vec<u8>, Vec<u8>>,
    /// From the header, or else from a record before the first sample.
    pub tick_clock: OnceLock<TickClock>,
    pub(super) archive: ArchivedNames,
    kernel_build_id: OnceLock<Option<Vec<u8>>>,
    live_vdso32: OnceLock<Vec<u8>>,
    kallsyms: OnceLock<Result<Kallsyms, Missing>>,
    kcore: OnceLock<Option<Elf>>,
    binaries: Mutex<HashMap<Build, Arc<Binary>>>,
}

impl NameSources {
    pub fn new(reader: &mut Reader, finder: Arc<Finder>, is_live: bool) -> Self {
        const CLOCK_MONOTONIC: i32 = 1;
        let metadata = reader.metadata().clone();
        let features = &metadata.features;
        let file_created = reader.file_status().and_then(|status| status.created().ok());
        let file_modified = reader.file_status().and_then(|status| status.modified().ok());
        let mut pairs = |feature, what: &str| match features.pairs(feature) {
            Some(Ok(pairs)) => pairs,
            Some(Err(why)) => {
                reader.damage.note(format!("the section with {what} {why}"));
                Vec::new()
            }
            None => Vec::new(),
        };
        let first_attr = metadata.events().first().map(|event| &event.attr);
        let jit_files: BTreeMap<_, _> = pairs(feature::JIT_FILES, "the names of JIT code").into_iter().collect();
        let is_this_host = features.string(feature::HOSTNAME).is_none_or(|name| {
            std::fs::read_to_string("/proc/sys/kernel/hostname").is_ok_and(|ours| ours.trim() == name)
        });
        let stored = jit_files.get(END_KEY).and_then(|text| parse_time(text));
        let evidence =
            EndEvidence { stored, sampled_by: sampled_by(features, is_this_host), file_created, file_modified };
        Self {
            fingerprints: pairs(feature::FINGERPRINTS, "the identities of files").into_iter().collect(),
            tick_clock: jit_files
                .get(TICKS_KEY)
                .and_then(|text| TickClock::from_moments(text))
                .map(OnceLock::from)
                .unwrap_or_default(),
            jit_files,
            archive: ArchivedNames::new(pairs(feature::NAMES_OF_ADDRESSES, "archived names"), features.swapped),
            binaries: Mutex::default(),
            finder,
            is_live,
            is_64_bit: features.string(feature::ARCH).is_none_or(|arch| arch.contains("64")),
            recorded_by: evidence.end(),
            is_this_host,
            release: features.string(feature::OSRELEASE).unwrap_or_default(),
            has_monotonic_clock: first_attr
                .is_some_and(|attr| attr.has(AttrFlags::USE_CLOCKID) && attr.clockid == CLOCK_MONOTONIC),
            kernel_build_id: OnceLock::new(),
            live_vdso32: OnceLock::new(),
            kallsyms: OnceLock::new(),
            kcore: OnceLock::new(),
        }
    }

    /// The copy of the kernel's code that came with the recording.
    pub fn kcore(&self) -> Option<&Elf> {
        self.kcore.get_or_init(|| Elf::open(self.finder.kcore.as_ref()?).ok()).as_ref()
    }

    /// One file is two modules if `/proc` tells of it by its inode and the kernel by its build id. It is read only
    /// once.
    pub fn binary_of(&self, elf: Elf) -> Arc<Binary> {
        let build =
            elf.build_id().map(|id| Build { path: elf.path.clone(), id: id.to_vec(), size: elf.contents().len() });
        let binary = Arc::new(Binary::new(elf, self.finder.clone()));
        match build {
            Some(build) => lock(&self.binaries).entry(build).or_insert(binary).clone(),
            None => binary,
        }
    }

    /// Only a 32-bit process has that vdso, so it is read from the first one that is still running.
    pub fn take_live_vdso32(&self, mmap: &Mmap) {
        if self.is_live
            && self.live_vdso32.get().is_none()
            && let memory = Machine::running().proc.join(format!("{}/mem", mmap.pid))
            && let Some(vdso) = kernel::read_vdso(&memory, mmap.start..mmap.start.end_of(mmap.length))
        {
            _ = self.live_vdso32.set(vdso.contents().to_vec());
        }
    }

    pub fn vdso32(&self, build_id: Option<&[u8]>) -> Result<Elf, Missing> {
        match self.live_vdso32.get() {
            Some(image) => Elf::parse(image.clone().into(), Path::new(VDSO32_NAME)).map_err(|_| Missing::Absent),
            // Without a build id our own would be taken for it.
            None => self.finder.vdso(Some(build_id.ok_or(Missing::Absent)?), false),
        }
    }

    pub fn set_kernel_build_id(&self, id: Option<&[u8]>) {
        _ = self.kernel_build_id.set(id.map(<[u8]>::to_vec));
    }

    /// Whether the recording was made on the kernel that is running now.
    pub fn is_running_kernel(&self) -> bool {
        match self.kernel_build_id().zip(running_build_id()) {
            Some((recorded, running)) => recorded.iter().zip(running).all(|(a, b)| *a == b),
            None => std::fs::read_to_string("/proc/sys/kernel/osrelease")
                .is_ok_and(|release| release.trim() == self.release),
        }
    }

    fn kernel_build_id(&self) -> Option<&[u8]> {
        self.kernel_build_id.get()?.as_deref()
    }

    pub fn kallsyms(&self) -> Result<&Kallsyms, Missing> {
        self.kallsyms.get_or_init(|| self.find_kallsyms()).as_ref().map_err(Missing::clone)
    }

    fn find_kallsyms(&self) -> Result<Kallsyms, Missing> {
        let unreadable = |why: &str| Missing::Unreadable(why.to_owned());
        if let Some(path) = &self.finder.kallsyms {
            return open_kallsyms(path).ok_or_else(|| unreadable(&format!("{} lists no addresses", path.display())));
        }
        let cached =
            || self.finder.cached(self.kernel_build_id()?, FileKind::Kallsyms).find_map(|path| open_kallsyms(&path));
        if !self.is_running_kernel() {
            log::debug!("the kernel: {} was recorded, which is not the one that is running", self.release);
            return cached().ok_or_else(|| unreadable("another kernel is running here"));
        }
        let Some(mut running) = open_kallsyms(Path::new("/proc/kallsyms")) else {
            return cached().ok_or_else(|| unreadable("/proc/kallsyms hides its addresses from this user"));
        };
        if let Some(build_id) = running_build_id() {
            self.finder.cached(&build_id, FileKind::Kallsyms).find_map(|copy| running.use_copy(&copy));
        }
        Ok(running)
    }
}

fn running_build_id() -> Option<Vec<u8>> {
    kernel::build_id_in_notes(Path::new("/sys/kernel/notes"))
}

fn open_kallsyms(path: &Path) -> Option<Kallsyms> {
    let symbols = Kallsyms::open(path);
    log::debug!("the kernel: {} lists {} addresses", path.display(), if symbols.is_some() { "its" } else { "no" });
    symbols
}
