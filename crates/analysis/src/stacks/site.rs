//! Sites: the distinct places in code that samples touch. Each is named once, however often it is hit.

use crate::code::{Detail, Module, ModuleId, ModuleOffset, Naming};
use crate::index::index_type;
use crate::parallel::lock;
use foldhash::{HashMap, HashSet};
use oxperf_base::Address;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

index_type! {
    /// A site of one analysis. They are dense, but in an order that differs from run to run.
    #[derive(zerocopy::IntoBytes, zerocopy::Immutable)]
    #[repr(transparent)]
    SiteId
}

/// An address of a stack, and its site.
#[derive(Clone, Copy, Debug)]
pub struct StackEntry {
    /// In the sampled process.
    pub address: Address,
    /// What is there.
    pub site: SiteId,
}

/// What tells one site from another. It is the same in every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteKey {
    pub(super) module: ModuleId,
    pub(super) offset: ModuleOffset,
    pub(super) is_return: bool,
}

/// What a site means for a chain of frame pointers that goes through it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    /// Its function keeps a frame pointer.
    Sound,
    /// No table describes it.
    Unknown,
    /// Its function keeps none.
    Weak,
    /// The same, in a function without a name, which may be where a thread starts.
    WeakAndUnnamed,
    /// It is in `main`, whose callers nobody misses.
    Main,
    /// It is where a thread starts, and keeps no frame pointer.
    Start,
    /// It is no return address.
    NotCode,
}

/// A place in code that a sample or its stack has.
pub struct Site {
    /// What stacks have in its place.
    pub id: SiteId,
    /// What it is in.
    pub module: Arc<Module>,
    /// Where it is in that.
    pub offset: ModuleOffset,
    /// A return address belongs to the call before it, which may be in another function or line.
    pub is_return: bool,
    naming: OnceLock<Naming>,
    pub(super) link: OnceLock<Link>,
}

impl Site {
    /// The offset that it is named by.
    pub fn lookup_offset(&self) -> ModuleOffset {
        self.offset.minus(self.is_return.into())
    }

    /// Its names. The first call decides the detail: one analysis asks for one.
    pub fn naming(&self, detail: Detail) -> &Naming {
        self.naming.get_or_init(|| {
            if self.is_return {
                self.module.name_caller(self.offset, detail)
            } else {
                self.module.name_offset(self.offset, detail)
            }
        })
    }

    /// The full name of its symbol, and how many bytes into that it is.
    pub fn place_in_symbol(&self, detail: Detail) -> Option<(&str, u64)> {
        let symbol = self.naming(detail).symbol.as_ref()?;
        Some((symbol.full_name(), self.offset.bytes_from(symbol.start)))
    }

    /// Whether it has been looked up, and no symbol was found.
    pub fn is_unnamed(&self) -> bool {
        self.naming.get().is_some_and(|naming| naming.symbol.is_none())
    }

    /// What sites are sorted by.
    pub fn key(&self) -> SiteKey {
        SiteKey { module: self.module.id, offset: self.offset, is_return: self.is_return }
    }
}

/// The sites of one analysis, shared by its workers.
#[derive(Default)]
pub struct Sites {
    known: Mutex<KnownSites>,
    /// How many workers are opening a module.
    openers: AtomicUsize,
}

#[derive(Default)]
struct KnownSites {
    ids: HashMap<SiteKey, SiteId>,
    sites: Vec<Arc<Site>>,
    /// Kept because kallsyms is read only as far as it is needed.
    highest_offsets: HashMap<ModuleId, ModuleOffset>,
    /// The sites with those offsets that are not named yet.
    new_highest: BTreeMap<ModuleId, Arc<Site>>,
    being_opened: Vec<ModuleId>,
}

impl Sites {
    pub(super) fn intern(&self, module: &Arc<Module>, offset: ModuleOffset, is_return: bool) -> SiteId {
        let KnownSites { ids, sites, highest_offsets, new_highest, .. } = &mut *lock(&self.known);
        *ids.entry(SiteKey { module: module.id, offset, is_return }).or_insert_with(|| {
            let id = SiteId::at(sites.len());
            let (naming, link) = Default::default();
            let site = Arc::new(Site { id, module: module.clone(), offset, is_return, naming, link });
            if highest_offsets.get(&module.id).is_none_or(|highest| *highest < offset) {
                highest_offsets.insert(module.id, offset);
                new_highest.insert(module.id, site.clone());
            }
            sites.push(site);
            id
        })
    }

    /// Adds one whose names are known already.
    pub(crate) fn add_named(&self, module: &Arc<Module>, offset: ModuleOffset, naming: Naming) -> SiteId {
        let id = self.intern(module, offset, false);
        _ = self.get(id).naming.set(naming);
        id
    }

    /// Names those from the one at `first` on. Gives the number of all.
    pub(crate) fn name_from(&self, first: usize, detail: Detail) -> usize {
        let new = lock(&self.known).sites[first..].to_vec();
        for site in &new {
            site.naming(detail);
        }
        first + new.len()
    }

    /// The site with this id. It takes a lock, so it is not for every frame of every sample.
    pub fn get(&self, id: SiteId) -> Arc<Site> {
        lock(&self.known).sites[id.index()].clone()
    }

    /// Names a site of each new module that no other worker is at. Reading a module's symbols is one long job, which
    /// at the end would leave the other workers idle.
    pub fn open_modules(&self, detail: Detail) {
        while let Some(site) = self.begin_opening() {
            self.openers.fetch_add(1, Ordering::Relaxed);
            site.naming(detail);
            self.openers.fetch_sub(1, Ordering::Relaxed);
            lock(&self.known).being_opened.retain(|module| *module != site.module.id);
        }
    }

    fn begin_opening(&self) -> Option<Arc<Site>> {
        let KnownSites { new_highest, being_opened, .. } = &mut *lock(&self.known);
        let module = *new_highest.keys().find(|module| !being_opened.contains(module))?;
        being_opened.push(module);
        new_highest.remove(&module)
    }

    /// Whether naming a site may have to wait for another worker.
    pub(crate) fn is_opening(&self) -> bool {
        self.openers.load(Ordering::Relaxed) > 0
    }

    /// Names some, from one end or the other. Workers that each named their frames as they came to them would all wait
    /// for the same part of a file to be read, one part after another.
    pub fn name_ahead(&self, ids: impl Iterator<Item = SiteId>, is_backwards: bool, detail: Detail) {
        let ids: HashSet<SiteId> = ids.collect();
        let known = lock(&self.known);
        let mut sites: Vec<_> = ids.into_iter().map(|id| known.sites[id.index()].clone()).collect();
        drop(known);
        sites.sort_by_cached_key(|site| site.key());
        if is_backwards {
            sites.reverse();
        }
        for site in sites {
            site.naming(detail);
        }
    }

    /// All of them so far, by id.
    pub fn all(&self) -> Vec<Arc<Site>> {
        lock(&self.known).sites.clone()
    }
}
