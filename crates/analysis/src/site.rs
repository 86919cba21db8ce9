//! Sites: the distinct places in code that samples touch. Each is named once, however often it is hit.

use crate::module::{Detail, Module, Naming};
use crate::parallel::{self, lock};
use foldhash::HashMap;
use oxperf_base::Address;
use std::sync::{Arc, Mutex, OnceLock};

pub struct Site {
    /// Dense, but in an order that differs from run to run.
    pub id: u32,
    pub module: Arc<Module>,
    pub offset: u64,
    /// A return address belongs to the call before it, which may be in another function or line.
    pub is_return: bool,
    naming: OnceLock<Naming>,
}

impl Site {
    pub fn lookup_offset(&self) -> u64 {
        self.offset.wrapping_sub(self.is_return.into())
    }

    /// The first call decides the detail: one analysis asks for one.
    pub fn naming(&self, detail: Detail) -> &Naming {
        self.naming.get_or_init(|| {
            let naming = self.module.name_offset(self.lookup_offset(), detail);
            // A label after a call, as in the dynamic linker, is where the caller goes on. In the kernel, the start of a
            // function is where an interrupt came.
            let is_at_end =
                self.is_return && naming.symbol.as_ref().is_some_and(|symbol| symbol.end == Address(self.offset));
            let is_label = || {
                self.module
                    .binary_at(self.offset)
                    .is_some_and(|(binary, address)| binary.symbols().is_label(Address(address)))
            };
            if is_at_end && (self.module.is_kernel() || is_label()) {
                self.module.name_offset(self.offset, detail)
            } else {
                naming
            }
        })
    }

    pub fn known_naming(&self) -> Option<&Naming> {
        self.naming.get()
    }

    /// The same in every run.
    pub fn key(&self) -> SiteKey {
        (self.module.id, self.offset, self.is_return)
    }
}

pub type SiteKey = (u32, u64, bool);

/// The sites of one analysis, shared by its workers.
#[derive(Default)]
pub struct Sites {
    table: Mutex<Table>,
    /// Held by the one worker that is opening modules.
    opening: Mutex<()>,
}

#[derive(Default)]
struct Table {
    ids: HashMap<SiteKey, u32>,
    sites: Vec<Arc<Site>>,
    /// By module: the highest offset so far, since kallsyms is read only as far as it is needed.
    reach: HashMap<u32, u64>,
    /// Sites that have extended it, and are not named yet.
    openers: HashMap<u32, Arc<Site>>,
}

impl Sites {
    pub(crate) fn intern(&self, module: &Arc<Module>, offset: u64, is_return: bool) -> u32 {
        let Table { ids, sites, reach, openers } = &mut *lock(&self.table);
        *ids.entry((module.id, offset, is_return)).or_insert_with(|| {
            let id = sites.len() as u32;
            sites.push(Arc::new(Site { id, module: module.clone(), offset, is_return, naming: OnceLock::new() }));
            if reach.get(&module.id).is_none_or(|highest| *highest < offset) {
                reach.insert(module.id, offset);
                openers.insert(module.id, sites[id as usize].clone());
            }
            id
        })
    }

    pub fn get(&self, id: u32) -> Arc<Site> {
        lock(&self.table).sites[id as usize].clone()
    }

    /// Names a site of each new module, unless another worker is at it. Reading a module's symbols is one long job, which
    /// at the end would leave the other workers idle.
    pub(crate) fn open_modules(&self, detail: Detail) {
        if let Ok(_alone) = self.opening.try_lock() {
            let openers = std::mem::take(&mut lock(&self.table).openers);
            openers.values().for_each(|site| _ = site.naming(detail));
        }
    }

    /// By id.
    pub fn all(&self) -> Vec<Arc<Site>> {
        lock(&self.table).sites.clone()
    }
}

/// Names sites that are sorted by [`Site::key`].
pub fn name_all(options: &crate::Options, sites: &[Arc<Site>], detail: Detail) {
    const PIECE: usize = 64;
    // Neighbours need the same file and the same unit, so threads that took them would only wait for each other.
    // The first site of each module goes first, and then pieces from far apart.
    let firsts = sites.chunk_by(|a, b| a.module.id == b.module.id).map(|module| &module[module.len() - 1..]);
    let pieces: Vec<&[Arc<Site>]> = sites.chunks(PIECE).collect();
    let stride = pieces.len().div_ceil(options.threads.max(1)).max(1);
    let spread = (0..stride).flat_map(|first| pieces.iter().skip(first).step_by(stride).copied());
    let jobs: Vec<&[Arc<Site>]> = firsts.chain(spread).collect();
    parallel::map(options.threads, jobs.iter().enumerate(), |(number, job)| {
        options.progress.iter().for_each(|report| report("naming", number as f64 / jobs.len() as f64));
        job.iter().for_each(|site| _ = site.naming(detail));
    });
}
