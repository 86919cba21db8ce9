//! Sites: the distinct places in code that samples touch. Each is named once, however often it is hit.

use crate::code::{Detail, Module, ModuleId, ModuleOffset, Naming};
use crate::index::index_type;
use crate::parallel::lock;
use foldhash::HashMap;
use oxperf_base::Address;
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
    /// Held by the one worker that is opening modules.
    opening: Mutex<()>,
}

#[derive(Default)]
struct KnownSites {
    ids: HashMap<SiteKey, SiteId>,
    sites: Vec<Arc<Site>>,
    /// Kept because kallsyms is read only as far as it is needed.
    highest_offsets: HashMap<ModuleId, ModuleOffset>,
    /// The sites with those offsets that are not named yet.
    new_highest: HashMap<ModuleId, Arc<Site>>,
}

impl Sites {
    pub(super) fn intern(&self, module: &Arc<Module>, offset: ModuleOffset, is_return: bool) -> SiteId {
        let KnownSites { ids, sites, highest_offsets, new_highest } = &mut *lock(&self.known);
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

    /// Names a site of each new module, unless another worker is at it. Reading a module's symbols is one long job, which
    /// at the end would leave the other workers idle.
    pub(crate) fn open_modules(&self, detail: Detail) {
        let Ok(_alone) = self.opening.try_lock() else { return };
        let sites = std::mem::take(&mut lock(&self.known).new_highest);
        for site in sites.values() {
            site.naming(detail);
        }
    }

    /// All of them so far, by id.
    pub fn all(&self) -> Vec<Arc<Site>> {
        lock(&self.known).sites.clone()
    }
}
