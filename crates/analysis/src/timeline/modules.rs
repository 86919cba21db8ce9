//! Makes one [`Module`] for each distinct thing that a recording maps.

use crate::code::{Module, ModuleId, ModuleKind, NameSources};
use foldhash::HashMap;
use oxperf_base::Machine;
use oxperf_base::proc::paths_to_mapped_file;
use oxperf_base::text::printable_bytes;
use oxperf_base::{Address, Language, LanguageFunction, Nanos, Pid};
use oxperf_format::bytes::Put;
use oxperf_format::extension::{NOTED_BUILD_ID, NOTED_FINGERPRINT};
use oxperf_format::features::feature;
use oxperf_format::metadata::Metadata;
use oxperf_format::sideband::{FileIdentity, KERNEL_NAME, MAP_SHARED, Mmap, PROT_EXEC, VDSO32_NAME};
use oxperf_symbols::Wanted;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

/// Whether a mapping's path stands for memory that no file holds.
pub fn is_anonymous(path: &[u8]) -> bool {
    let prefixes: [&[u8]; 7] = [b"//anon", b"/dev/zero", b"/anon_hugepage", b"[heap]", b"[stack", b"[anon", b"/SYSV"];
    path.is_empty() || prefixes.iter().any(|prefix| path.starts_with(prefix))
}

/// Whether a mapping is of memory for a JIT compiler's code: anonymous, or a nameless file that is written through
/// another mapping. A program that is loaded from such a file is mapped privately.
pub fn is_generated_code(mmap: &Mmap) -> bool {
    let is_nameless = mmap.path.starts_with(b"/memfd:") || mmap.path.ends_with(b" (deleted)");
    mmap.protection & PROT_EXEC != 0 && (is_anonymous(mmap.path) || is_nameless && mmap.flags & MAP_SHARED != 0)
}

/// Whether a mapping's path is that of a JIT compiler's jitdump file.
pub fn is_jitdump(path: &[u8]) -> bool {
    path.ends_with(b".dump") && base_name(path).starts_with(b"jit-")
}

fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)
}

fn size_of_build_ids(metadata: &Metadata) -> usize {
    metadata.features.sections.get(&feature::BUILD_ID).map_or(0, Vec::len)
}

/// The build ids in the header, whose section grows in a pipe.
#[derive(Default)]
struct ListedBuildIds {
    section_size: usize,
    /// `None` for a path with two builds, since the header does not say which a mapping is of.
    by_path: HashMap<Vec<u8>, Option<Vec<u8>>>,
}

impl ListedBuildIds {
    fn read(metadata: &Metadata) -> Self {
        let mut by_path = HashMap::default();
        for entry in metadata.features.build_ids() {
            if entry.id.iter().all(|byte| *byte == 0) {
                continue;
            }
            let known = by_path.entry(entry.path).or_insert_with(|| Some(entry.id.clone()));
            if known.as_ref() != Some(&entry.id) {
                *known = None;
            }
        }
        Self { section_size: size_of_build_ids(metadata), by_path }
    }
}

pub(super) struct Modules {
    pub sources: Arc<NameSources>,
    /// By path, followed by a NUL and whatever identifies the file.
    files: HashMap<Vec<u8>, Arc<Module>>,
    listed_ids: ListedBuildIds,
    /// The files by what their records say, which is far quicker to write down. Each process maps the same few.
    mapped: HashMap<Vec<u8>, Arc<Module>>,
    source_files: HashMap<(Language, String), Arc<Module>>,
    scratch: Vec<u8>,
    next_id: ModuleId,
}

impl Modules {
    pub fn new(sources: Arc<NameSources>) -> Self {
        Self {
            sources,
            files: HashMap::default(),
            listed_ids: ListedBuildIds::default(),
            mapped: HashMap::default(),
            source_files: HashMap::default(),
            scratch: Vec::new(),
            next_id: Module::FIRST_ID,
        }
    }

    pub fn all(&self) -> Vec<Arc<Module>> {
        let mut all: Vec<_> = self.files.values().cloned().collect();
        all.sort_by_key(|module| module.id);
        all
    }

    fn create(&mut self, path: String, name: String, kind: ModuleKind, wanted: Wanted) -> Arc<Module> {
        let id = self.next_id;
        self.next_id = ModuleId::at(id.index() + 1);
        Arc::new(Module::new(id, path, name, kind, wanted, self.sources.clone()))
    }

    fn build_id(&mut self, mmap: &Mmap, path: &[u8], metadata: &Metadata) -> Option<Vec<u8>> {
        if let FileIdentity::BuildId(id) = mmap.identity {
            return Some(id.to_vec()).filter(|id| !id.is_empty());
        }
        if size_of_build_ids(metadata) != self.listed_ids.section_size {
            self.listed_ids = ListedBuildIds::read(metadata);
        }
        self.listed_ids.by_path.get(path).cloned().flatten()
    }

    /// The module with this key, which is made if there is none yet.
    fn shared(&mut self, key: Vec<u8>, create: impl FnOnce(&mut Self) -> Arc<Module>) -> Arc<Module> {
        if let Some(module) = self.files.get(&key) {
            return module.clone();
        }
        let module = create(self);
        self.files.insert(key, module.clone());
        module
    }

    pub fn file(&mut self, mmap: &Mmap, metadata: &Metadata) -> Arc<Module> {
        // A 32-bit process has a vdso of its own.
        let is_vdso32 = mmap.is_low_vdso() && self.sources.is_64_bit;
        if is_vdso32 {
            self.sources.take_live_vdso32(mmap);
        }
        self.scratch.clear();
        let key = self.scratch.put_words(&[size_of_build_ids(metadata) as u64, is_vdso32.into()]).put(mmap.path);
        match mmap.identity {
            FileIdentity::Inode { major, minor, inode, generation } => {
                key.put(b"\0i").put_u32(major).put_u32(minor).put_words(&[inode, generation])
            }
            FileIdentity::BuildId(id) => key.put(b"\0b").put(id),
            FileIdentity::None => key,
        };
        if let Some(module) = self.mapped.get(&self.scratch) {
            return module.clone();
        }
        let module = self.identify(mmap, is_vdso32, metadata);
        self.mapped.insert(self.scratch.clone(), module.clone());
        module
    }

    fn identify(&mut self, mmap: &Mmap, is_vdso32: bool, metadata: &Metadata) -> Arc<Module> {
        let noted = self.sources.fingerprints.get(&mmap.file_key()).cloned().unwrap_or_default();
        let noted = |tag| noted.strip_prefix(&[tag]).map(<[u8]>::to_vec);
        let build_id = noted(NOTED_BUILD_ID)
            .or_else(|| self.build_id(mmap, if is_vdso32 { VDSO32_NAME.as_bytes() } else { mmap.path }, metadata));
        let key = match &build_id {
            Some(id) => [mmap.path, b"\0", id].concat(),
            None => [&mmap.file_key()[..], &[is_vdso32.into()]].concat(),
        };
        self.shared(key, |modules| {
            let kind = match mmap.path {
                b"[vdso]" => ModuleKind::Vdso,
                path if path.starts_with(b"/") && !is_anonymous(path) => ModuleKind::File,
                _ => ModuleKind::Nameless,
            };
            let path = if is_vdso32 { VDSO32_NAME.as_bytes() } else { mmap.path };
            let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
            let wanted = Wanted {
                path: PathBuf::from(OsStr::from_bytes(path)),
                build_id,
                fingerprint: noted(NOTED_FINGERPRINT),
                inode: if let FileIdentity::Inode { inode: inode @ 1.., .. } = mmap.identity {
                    Some(inode)
                } else {
                    None
                },
                recorded_by: modules.sources.recorded_by,
                held_as: if modules.sources.is_live { mmap.file_key() } else { Vec::new() },
                live_paths: if modules.sources.is_live {
                    let addresses = mmap.start..mmap.start.plus(mmap.length);
                    paths_to_mapped_file(&Machine::running().proc, mmap.pid, &addresses, mmap.path)
                } else {
                    Vec::new()
                },
            };
            modules.create(printable_bytes(mmap.path), printable_bytes(base_name(mmap.path)), kind, wanted)
        })
    }

    pub fn jit(&mut self, pid: Pid, started: Nanos) -> Arc<Module> {
        let path = format!("/tmp/perf-{pid}.map");
        let wanted = Wanted { path: PathBuf::from(&path), ..Wanted::default() };
        let module = self.create(path, format!("[JIT] tid {pid}"), ModuleKind::Jit { pid }, wanted);
        module.jit_history.note_start(started);
        module
    }

    pub fn source_file(&mut self, LanguageFunction { language, file, .. }: &LanguageFunction) -> Arc<Module> {
        let key = (*language, file.clone());
        if let Some(module) = self.source_files.get(&key) {
            return module.clone();
        }
        let path = if file.is_empty() { format!("[{}]", language.name()) } else { file.clone() };
        let [path, name] = [path.as_bytes(), base_name(path.as_bytes())].map(printable_bytes);
        let module = self.create(path, name, ModuleKind::Source(*language), Wanted::default());
        self.source_files.insert(key, module.clone());
        module
    }

    pub fn kernel_image(&mut self, mmap: &Mmap, metadata: &Metadata) -> Arc<Module> {
        let build_id = self.build_id(mmap, KERNEL_NAME.as_bytes(), metadata).or_else(|| {
            let is_image = |path: &[u8]| base_name(path).starts_with(b"vmlinux");
            metadata
                .features
                .build_ids()
                .into_iter()
                .find(|entry| entry.is_kernel && is_image(&entry.path))
                .map(|entry| entry.id)
        });
        let anchor = printable_bytes(mmap.path.get(KERNEL_NAME.len()..).unwrap_or_default());
        self.sources.set_kernel_build_id(build_id.as_deref());
        let wanted = Wanted { build_id, ..Wanted::default() };
        let kind = ModuleKind::Kernel { anchor, anchor_address: Address(mmap.offset.0) };
        self.shared(KERNEL_NAME.into(), |modules| {
            modules.create(KERNEL_NAME.to_owned(), KERNEL_NAME.to_owned(), kind, wanted)
        })
    }

    pub fn kernel_module(&mut self, mmap: &Mmap, metadata: &Metadata) -> Arc<Module> {
        let path = printable_bytes(mmap.path);
        let base = printable_bytes(base_name(mmap.path));
        let name =
            base.split_once(".ko").map_or_else(|| base.clone(), |(stem, _)| format!("[{}]", stem.replace('-', "_")));
        let wanted = Wanted { build_id: self.build_id(mmap, mmap.path, metadata), ..Wanted::default() };
        let kind = ModuleKind::KernelModule { address: mmap.start };
        // As in perf, only a file whose build id is known goes by its path.
        let path = if wanted.build_id.is_some() { path } else { name.clone() };
        self.shared([mmap.path, &mmap.start.0.to_ne_bytes()].concat(), |modules| {
            modules.create(path, name, kind, wanted)
        })
    }

    pub fn kernel_function(&mut self, name: &[u8], size: u64) -> Arc<Module> {
        let name = printable_bytes(name);
        self.create(name.clone(), name, ModuleKind::KernelFunction { size }, Wanted::default())
    }
}
