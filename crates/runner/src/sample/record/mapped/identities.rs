//! Notes which build each file of a recording was, and has it copied.

use super::copies::Copier;
use crate::sample::held_file::HeldFile;
use oxperf_base::Machine;
use oxperf_base::proc::LoadedModule;
use oxperf_format::extension::{NOTED_BUILD_ID, NOTED_FINGERPRINT, Pairs};
use oxperf_format::features::{BuildIdEntry, Features, feature};
use oxperf_format::sideband::KERNEL_NAME;
use oxperf_symbols::cache::FileKind;
use oxperf_symbols::elf::Elf;
use oxperf_symbols::kernel;
use std::path::Path;

/// What tells a recording's files from other builds of them.
#[derive(Default)]
pub struct Identities {
    /// For perf's table.
    pub build_ids: Vec<BuildIdEntry>,
    /// For the files that the kernel gave no build id for: by their key, a tag and a build id or a fingerprint.
    noted: Pairs,
}

impl Identities {
    pub fn add_kernel(&mut self, machine: &Machine) {
        self.add_kernel_code(KERNEL_NAME, &machine.sys.join("kernel/notes"));
        for LoadedModule { name, .. } in LoadedModule::read_all(&machine.proc.join("modules")) {
            let notes = machine.sys.join(format!("module/{name}/notes/.note.gnu.build-id"));
            self.add_kernel_code(&format!("[{name}]"), &notes);
        }
    }

    fn add_kernel_code(&mut self, name: &str, notes: &Path) {
        if let Some(id) = kernel::build_id_in_notes(notes) {
            self.build_ids.push(BuildIdEntry { is_kernel: true, id, path: name.into() });
        }
    }

    pub fn add_vdso(&mut self, name: &str, vdso: Option<Elf>, copier: &mut Copier) {
        if let Some(vdso) = vdso
            && let Some(id) = vdso.build_id()
        {
            copier.copy(id, FileKind::Vdso, &vdso, None);
            self.build_ids.push(BuildIdEntry { is_kernel: false, id: id.to_vec(), path: name.into() });
        }
    }

    /// `key` is the mapping's `file_key`, and `build_id` is what the kernel gave.
    pub fn add_binary(
        &mut self,
        key: Vec<u8>,
        path: Vec<u8>,
        mut build_id: Option<Vec<u8>>,
        held: Option<HeldFile>,
        copier: &mut Copier,
    ) {
        // No file has this fingerprint, so nothing that is at the path later is taken for one that we could not read.
        let mut noted = vec![NOTED_FINGERPRINT, 0];
        let needs_note = build_id.is_none();
        if let Some(held) = held
            && let Some(elf) = held.read_unchanged(&path)
        {
            build_id = elf.build_id().map(<[u8]>::to_vec);
            let tag = if build_id.is_some() { NOTED_BUILD_ID } else { NOTED_FINGERPRINT };
            let id = build_id.clone().unwrap_or_else(|| elf.fingerprint());
            copier.copy(&id, FileKind::Binary, &elf, Some(&held.file));
            if let Some(debug_file) = &held.debug_file {
                copier.copy(&id, FileKind::Debug, debug_file, None);
            }
            noted = [&[tag], &id[..]].concat();
        }
        if needs_note {
            self.noted.push((key, noted));
        }
        if let Some(id) = build_id {
            self.build_ids.push(BuildIdEntry { is_kernel: false, id, path });
        }
    }

    /// Stores what perf's table has no place for.
    pub fn store_noted(&self, features: &mut Features) -> std::io::Result<()> {
        features.set_pairs(feature::FINGERPRINTS, &self.noted)
    }
}
