//! Holds on to each mapped file while its process can still show it to us, and at the end notes what it was.

use super::Settings;
use foldhash::HashMap;
use oxperf_analysis::timeline::{is_anonymous, is_jitdump};
use oxperf_format::extension::{NOTED_BUILD_ID, NOTED_FINGERPRINT, Pairs};
use oxperf_format::features::{BuildIdEntry, Features, feature};
use oxperf_format::sideband::{FileIdentity, KERNEL_NAME, Mmap};
use oxperf_symbols::elf::Elf;
use oxperf_symbols::mapped::open_regular;
use oxperf_symbols::{cache, kernel};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// Past this many files the recording has only what the kernel says about them.
const MOST_FILES: usize = 8192;
/// Copying a compiler's libraries would cost more than the rest of its recording, so larger files are linked if they can be.
const LARGEST_PLAIN_COPY: usize = 64 << 20;
/// Rings are drained one after another, so a process's records can come after its exit.
const EXITED_PROCESSES_KEPT: usize = 1024;

struct Mapped {
    key: Vec<u8>,
    path: Vec<u8>,
    build_id: Option<Vec<u8>>,
    /// With the time of its last change.
    file: Option<(File, Option<SystemTime>)>,
    is_sampled: bool,
}

#[derive(Clone, Default)]
struct Process {
    files: Arc<Vec<usize>>,
    is_sampled: bool,
}

#[derive(Default)]
pub struct Keeper {
    files: Vec<Mapped>,
    indices: HashMap<Vec<u8>, usize>,
    processes: HashMap<u32, Process>,
    exited: std::collections::VecDeque<u32>,
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
}

/// Tries the process's own view, and then ours, where a file at the same path may be quite another.
fn open_mapped(mmap: &Mmap) -> Option<File> {
    let is_mapped_one = |file: &File| match mmap.identity {
        FileIdentity::BuildId(id) => Elf::from_file(file, Path::new("")).is_ok_and(|elf| elf.has_build_id(id)),
        FileIdentity::Inode { inode, .. } => file.metadata().is_ok_and(|status| status.ino() == inode),
        FileIdentity::None => false,
    };
    let paths = mmap.live_paths().into_iter().chain([PathBuf::from(as_path(mmap.path))]);
    paths.filter_map(|path| open_regular(&path).ok()).find(is_mapped_one)
}

impl Keeper {
    pub fn add(&mut self, mmap: &Mmap) {
        if !mmap.path.starts_with(b"/")
            || is_anonymous(mmap.path)
            || is_jitdump(mmap.path)
            || self.files.len() == MOST_FILES
        {
            return;
        }
        let index = *self.indices.entry(mmap.file_key()).or_insert_with_key(|key| {
            let build_id = if let FileIdentity::BuildId(id) = mmap.identity { Some(id.to_vec()) } else { None };
            self.files.push(Mapped {
                key: key.clone(),
                path: mmap.path.to_vec(),
                build_id,
                file: None,
                is_sampled: false,
            });
            self.files.len() - 1
        });
        let (mapped, process) = (&mut self.files[index], self.processes.entry(mmap.pid.0).or_default());
        if mapped.file.is_none() {
            mapped.file = open_mapped(mmap).map(|file| (last_change(&file), file)).map(|(time, file)| (file, time));
        }
        mapped.is_sampled |= process.is_sampled;
        if !process.files.contains(&index) {
            Arc::make_mut(&mut process.files).push(index);
        }
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        let inherited = self.processes.get(&parent).map(|parent| parent.files.clone()).unwrap_or_default();
        let process = self.processes.entry(child).or_default();
        // Its own records may have come first, from another ring.
        if process.files.is_empty() {
            *process = Process { files: inherited, is_sampled: false };
        }
    }

    pub fn exit(&mut self, pid: u32) {
        self.exited.push_back(pid);
        if self.exited.len() > EXITED_PROCESSES_KEPT {
            self.exited.pop_front().map(|oldest| self.processes.remove(&oldest));
        }
    }

    #[inline]
    pub fn sample(&mut self, pid: u32) {
        let process = self.processes.entry(pid).or_default();
        if !std::mem::replace(&mut process.is_sampled, true) {
            process.files.iter().for_each(|index| self.files[*index].is_sampled = true);
        }
    }

    pub fn store(self, features: &mut Features, settings: &Settings) -> std::io::Result<Vec<String>> {
        let (mut identities, mut entries, mut has_copied, mut failure) = (Pairs::new(), Vec::new(), false, None);
        let mut copy = |id: &[u8], path: &Path, name: cache::FileKind, mut contents: &[u8], file: Option<&File>| {
            if let Some(cache) = settings
                .cache
                .as_ref()
                .filter(|cache| contents.len() as u64 <= cache.limit && cache.find(id, name).is_none())
            {
                has_copied = true;
                let large = file.filter(|_| contents.len() > LARGEST_PLAIN_COPY);
                if large.is_none_or(|file| cache.add_link(id, path, name, file).is_err()) {
                    failure = cache.add(id, path, name, &mut contents).err().or(failure.take());
                }
            }
        };
        entries.extend(kernel::build_id_in_notes(Path::new("/sys/kernel/notes")).map(|id| BuildIdEntry {
            is_kernel: true,
            id,
            path: KERNEL_NAME.into(),
        }));
        for module in oxperf_base::proc::LoadedModule::read_all(Path::new("/proc/modules")) {
            let id =
                kernel::build_id_in_notes(Path::new(&format!("/sys/module/{}/notes/.note.gnu.build-id", module.name)));
            entries.extend(id.map(|id| BuildIdEntry {
                is_kernel: true,
                id,
                path: format!("[{}]", module.name).into(),
            }));
        }
        if let Some(vdso) = kernel::running_vdso()
            && let Some(id) = vdso.build_id()
        {
            copy(id, &vdso.path, cache::FileKind::Vdso, vdso.contents(), None);
            entries.push(BuildIdEntry { is_kernel: false, id: id.to_vec(), path: b"[vdso]".into() });
        }
        for Mapped { key, path, mut build_id, file, .. } in
            self.files.into_iter().filter(|mapped| mapped.is_sampled || settings.keeps_all_files)
        {
            let unchanged = file.filter(|(file, time)| last_change(file) == *time);
            if let Some((file, _)) = unchanged
                && let Ok(elf) = Elf::from_file(&file, as_path(&path))
            {
                let (tag, id) = elf
                    .build_id()
                    .map_or_else(|| (NOTED_FINGERPRINT, elf.fingerprint()), |id| (NOTED_BUILD_ID, id.to_vec()));
                copy(&id, &elf.path, cache::FileKind::Binary, elf.contents(), Some(&file));
                identities.extend(build_id.is_none().then(|| (key, [&[tag], &id[..]].concat())));
                build_id = elf.build_id().map(<[u8]>::to_vec);
            } else if build_id.is_none() {
                // No file has this fingerprint, so nothing that is at the path later is taken for it.
                identities.push((key, vec![NOTED_FINGERPRINT, 0]));
            }
            entries.extend(build_id.map(|id| BuildIdEntry { is_kernel: false, id, path }));
        }
        entries.iter().filter(|_| !settings.omits_build_ids).for_each(|entry| features.add_build_id(entry));
        features.set_pairs(feature::FINGERPRINTS, &identities)?;
        let Some(cache) = settings.cache.as_ref().filter(|_| has_copied) else { return Ok(Vec::new()) };
        let warning = |error| {
            format!(
                "cannot keep copies of the sampled files in {}: {error}\nhelp: the recording is whole, but loses their names if they change; `-N` skips this",
                cache.directory.display()
            )
        };
        Ok(failure.or(cache.prune().err()).map(warning).into_iter().collect())
    }
}

fn last_change(file: &File) -> Option<SystemTime> {
    file.metadata().ok()?.modified().ok()
}
