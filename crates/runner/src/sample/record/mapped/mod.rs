//! What will be needed to name a recording's addresses later: the files that its processes map.
//!
//! They are opened as their records are drained, while the process can still show them to us. They are read and copied
//! only when the recording is finished.

mod binaries;
mod copies;
mod identities;
mod jit;

use super::settings::RecordSettings;
use binaries::Binaries;
use copies::Copier;
use jit::JitFiles;
use oxperf_base::proc::paths_to_mapped_file;
use oxperf_base::{Diagnostic, Loss, Machine, Nanos, Result};
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{Record, kind, misc};
use oxperf_format::sideband::{Lineage, PROT_EXEC, Sideband};
use oxperf_rewrite::RecordingWriter;

/// The mapped files of one recording.
pub struct MappedFiles {
    metadata: Metadata,
    machine: Machine,
    binaries: Binaries,
    jit_files: JitFiles,
}

fn is_whole_process(task: &Lineage) -> bool {
    task.tid == task.pid.main_thread()
}

impl MappedFiles {
    pub fn new(metadata: &Metadata, machine: &Machine) -> Self {
        Self {
            metadata: metadata.clone(),
            machine: machine.clone(),
            binaries: Binaries::default(),
            jit_files: JitFiles::new(machine),
        }
    }

    /// Looks at records as they come from the kernel.
    pub fn follow(&mut self, records: &[u8]) {
        for record in Record::split(records) {
            if record.kind == kind::SAMPLE {
                if let Some((_, origin)) = self.metadata.identify(record) {
                    self.binaries.note_sample(origin.pid);
                }
                continue;
            }
            let time = || self.metadata.identify(record).map_or(Nanos::ZERO, |(_, origin)| origin.time);
            match Sideband::parse(record) {
                Some(Sideband::Mmap(mmap)) if mmap.protection & PROT_EXEC != 0 && record.mode() != misc::KERNEL => {
                    let addresses = mmap.start..mmap.start.plus(mmap.length);
                    let live_paths = || paths_to_mapped_file(&self.machine.proc, mmap.pid, &addresses, mmap.path);
                    self.binaries.add(&mmap, live_paths, &self.machine);
                    self.jit_files.add(&mmap, time(), live_paths);
                }
                Some(Sideband::Fork(child)) if is_whole_process(&child) => {
                    self.binaries.note_fork(child.parent_pid, child.pid);
                    self.jit_files.note_start(&child, time());
                }
                Some(Sideband::Exit(task)) => {
                    self.jit_files.note_exit(&task, time());
                    if is_whole_process(&task) {
                        self.binaries.note_exit(task.pid);
                    }
                }
                _ => {}
            }
        }
        self.jit_files.watch_users();
    }

    /// Adds what identifies the files to a header, and fills the cache. Gives a warning if that fails.
    pub fn store(self, writer: &mut RecordingWriter, settings: &RecordSettings) -> Result<Option<Diagnostic>> {
        writer.ledger.enter(Loss::FileNotKept, self.binaries.passed_over());
        let mut copier = Copier::new(settings.cache.as_ref().filter(|_| settings.keeps_copies));
        let identities = self.binaries.identify(&self.machine, settings.keeps_all_files, &mut copier);
        if !settings.omits_build_ids {
            for entry in &identities.build_ids {
                writer.features().add_build_id(entry);
            }
        }
        identities.store_noted(writer.features()).map_err(|error| writer.failure(error))?;
        self.jit_files.store(writer).map_err(|error| writer.failure(error))?;
        Ok(copier.finish())
    }
}
