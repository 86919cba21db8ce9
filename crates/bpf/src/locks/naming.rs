//! From the name of a lock to where and what it is, and back. Filters and `lock contention` both go by this.

use super::family::{Family, Hold};
use super::hooks::RCU_ADDRESS;
use super::{addresses, state};
use crate::btf::kind;
use crate::kernel::Kernel;
use oxperf_base::{Address, Error, Result};

/// In which way a lock is held or waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// In any.
    #[default]
    Either,
    /// As a reader.
    Shared,
    /// As a writer, or as the only holder that there can be.
    Exclusive,
}

/// Which addresses a name stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// Every lock of its families.
    Anywhere,
    /// These, which are the same for every task.
    Among(Vec<Address>),
    /// At an offset in what a pointer of the running task leads to.
    OfTask {
        /// Where the pointer is in `task_struct`.
        pointer: u32,
        /// Where the lock is in what that points to.
        offset: u32,
    },
    /// Inside any object of a slab cache.
    InCache(Address),
    /// The task's count of nested `rcu_read_lock_trace` calls.
    RcuTrace,
}

/// What a name means in one kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Lock {
    /// Where it is.
    pub place: Place,
    /// What it may be. More than one where the name does not tell.
    pub families: Vec<Family>,
}

/// A way to hold a lock that this kernel cannot follow, and why.
pub(super) struct Unfollowed {
    pub hold: Hold,
    pub error: Error,
}

/// Semaphores are left out: most signal rather than lock, and are released by another task.
const ANY_FAMILY: [Family; 7] = [
    Family::Spinlock,
    Family::Rwlock,
    Family::Mutex,
    Family::RtMutex,
    Family::Rwsem,
    Family::PercpuRwsem,
    Family::Srcu,
];
const WELL_KNOWN: [&str; 9] = [
    "mmap_lock",
    "mmap_sem",
    "siglock",
    "rq_lock",
    "zone_lock",
    "rcu_read_lock",
    "rcu-trace",
    "rcu_trace",
    "rcu_read_lock_trace",
];

impl Lock {
    /// By a well-known name, a type, `&CACHE`, an address or a symbol.
    pub fn named(name: &str, kernel: &Kernel) -> Result<Self> {
        let of = |family, place| Ok(Self { place, families: vec![family] });
        let of_task = |pointer: &str, members: &[&str]| {
            Ok::<_, Error>(Place::OfTask {
                pointer: kernel.btf.require(&[pointer])?.offset,
                offset: kernel.btf.require(members)?.offset,
            })
        };
        let of_any = |families: &[Family], place| {
            Ok(Self { place, families: families.iter().flat_map(|family| family.in_kernel(kernel)).collect() })
        };
        let spinlock_t = if kernel.is_real_time() { Family::RtSpinlock } else { Family::Spinlock };
        match name {
            "mmap_lock" | "mmap_sem" => {
                return of(Family::Rwsem, of_task("task_struct.mm", &["mm_struct.mmap_lock", "mm_struct.mmap_sem"])?);
            }
            "siglock" => return of(spinlock_t, of_task("task_struct.sighand", &["sighand_struct.siglock"])?),
            "rq_lock" => return of(Family::Spinlock, Place::Among(addresses::run_queue_locks(kernel)?)),
            "zone_lock" => return of(spinlock_t, Place::Among(addresses::zone_locks(kernel)?)),
            "rcu_read_lock" => return of(Family::Rcu, Place::Anywhere),
            "rcu-trace" | "rcu_trace" | "rcu_read_lock_trace" => return of(Family::Rcu, Place::RcuTrace),
            _ => {}
        }
        if let Some((_, family)) = Family::NAMED.iter().find(|(family_name, _)| *family_name == name) {
            return of_any(&[*family], Place::Anywhere);
        }
        let place = match (name.strip_prefix('&'), u64::from_str_radix(name.trim_start_matches("0x"), 16)) {
            (Some(cache), _) => in_cache(cache, kernel)?,
            (None, Ok(0)) => {
                return Err(Error::new("no lock has the address 0").help("`oxperf lock contention -l` shows addresses"));
            }
            (None, Ok(address)) => Place::Among(vec![Address(address)]),
            (None, Err(_)) => return of_any(&classify(name, kernel), Place::Among(vec![data_symbol(name, kernel)?])),
        };
        of_any(&ANY_FAMILY, place)
    }

    /// The ways in which it can be held in a mode.
    pub(super) fn holds(&self, mode: Mode) -> Vec<Hold> {
        let mut holds = Vec::new();
        for family in &self.families {
            if mode != Mode::Shared {
                holds.push(Hold::exclusive(*family));
            }
            if mode != Mode::Exclusive && (family.has_readers() || *family == Family::PercpuRwsem) {
                holds.push(Hold::shared(*family));
            }
        }
        holds
    }

    /// Decides what becomes of the ways to hold it that this kernel cannot follow. They are a refusal, unless the lock
    /// may well be of another type that can be followed; then they are a warning.
    pub(super) fn warn_or_refuse(
        &self,
        name: &str,
        failures: Vec<Unfollowed>,
        follows_others: bool,
        kernel: &Kernel,
    ) -> Result<Option<String>> {
        let unseen: Vec<String> = failures.iter().map(|failure| failure.hold.name()).collect();
        let is_only_readers = failures.iter().all(|failure| failure.hold.is_shared);
        let Some(Unfollowed { error, .. }) = failures.into_iter().next() else { return Ok(None) };
        let is_type_known = self.families.len() == 1 || self.place == Place::Anywhere;
        if is_type_known || !follows_others {
            return Err(error);
        }
        let doubt = format!("the type of `{name}` is not known");
        match &self.place {
            Place::Among(addresses) if !state::may_be_mutex_or_rwsem(kernel, addresses[0]) => {
                let error = error.prefixed(format_args!("{doubt}, and"));
                Err(if is_only_readers { error.help(format!("`{name}:W` can be followed")) } else { error })
            }
            _ => Ok(Some(format!("{doubt}, and this kernel cannot follow it as {}", unseen.join(" or ")))),
        }
    }
}

/// What `-L` names: one lock, or the few that go by one name.
pub struct OneLock {
    /// As [`Names`] gives it, or an address.
    pub name: String,
    /// What followed the name.
    pub mode: Mode,
}

impl OneLock {
    /// Reads `NAME`, `NAME:R` or `NAME:W`.
    pub fn parse(text: &str) -> Result<Self> {
        let (name, mode) = match text.split_once(':') {
            None => (text, Mode::Either),
            Some((name, "R")) => (name, Mode::Shared),
            Some((name, "W")) => (name, Mode::Exclusive),
            Some((name, _)) => {
                let error = Error::at("unknown mode", text, name.len()..text.len());
                return Err(error.help("write `:R` or `:W`, in upper case"));
            }
        };
        Ok(Self { name: if name == "mmap_sem" { "mmap_lock" } else { name }.to_owned(), mode })
    }

    /// Refuses a name that no sum could have.
    pub fn find(&self, kernel: &Kernel) -> Result<Lock> {
        let located = |error: Error| error.located(&self.name, 0..self.name.len());
        let lock = Lock::named(&self.name, kernel).map_err(located)?;
        if !matches!(lock.place, Place::Among(_) | Place::OfTask { .. }) && self.name != "rcu" {
            return Err(located(Error::new("this is not one lock").help("types are chosen with `-Y`")));
        }
        if lock.holds(self.mode).is_empty() {
            let error = Error::new(format!("{} has no shared mode", lock.families[0].with_article()));
            return Err(located(error.help("leave out the mode")));
        }
        Ok(lock)
    }
}

fn in_cache(name: &str, kernel: &Kernel) -> Result<Place> {
    if kernel.btf.function("bpf_get_kmem_cache").is_none() {
        return Err(Error::new("this kernel cannot tell which slab cache a lock is in")
            .help("that takes Linux 6.13; a symbol is written without `&`"));
    }
    let caches = addresses::slab_caches(kernel)?;
    caches.iter().find(|cache| cache.name == name).map(|cache| Place::InCache(cache.address)).ok_or_else(|| {
        let help = "/proc/slabinfo lists them, and a symbol is written without `&`";
        Error::new("unknown slab cache").suggest(name, caches.iter().map(|cache| &*cache.name), help)
    })
}

fn data_symbol(name: &str, kernel: &Kernel) -> Result<Address> {
    let Some(symbol) = kernel.symbol(name) else {
        let data = kernel
            .symbols()
            .filter(|symbol| b"bdBD".contains(&symbol.kind))
            .filter_map(|symbol| str::from_utf8(symbol.name).ok());
        let types = Family::NAMED.map(|(name, _)| name);
        let help = format!(
            "name mmap_lock, siglock, rq_lock, zone_lock, a type ({}), `&CACHE`, an address, \
             or a variable in /proc/kallsyms (CONFIG_KALLSYMS_ALL)",
            types.join(", ")
        );
        return Err(Error::new("unknown lock").suggest(name, WELL_KNOWN.into_iter().chain(types).chain(data), &help));
    };
    // Clang's link-time optimisation gives data the letter of code.
    let is_between = |start, end| {
        kernel
            .address_of(start)
            .zip(kernel.address_of(end))
            .is_some_and(|(start, end)| (start..end).contains(&symbol.address))
    };
    match symbol.kind.to_ascii_lowercase() {
        _ if symbol.address.0 == 0 => Err(Error::new("/proc/kallsyms hides the lock's address")
            .help("`sudo sysctl kernel.kptr_restrict=1`, and run as root")),
        b't' | b'w' if is_between("_sdata", "_edata") || is_between("__bss_start", "__bss_stop") => Ok(symbol.address),
        b't' | b'w' => {
            Err(Error::new("this is a function, not a lock")
                .help("name the lock's variable, or its type, such as `mutex`"))
        }
        b'a' | b'u' => Err(Error::new("this symbol is not a variable").help("name the lock's variable")),
        _ => Ok(symbol.address),
    }
}

/// Names mislead, so they are the last resort.
fn classify(name: &str, kernel: &Kernel) -> Vec<Family> {
    #[rustfmt::skip]
    const TYPES: [(&str, Family); 9] = [
        ("mutex", Family::Mutex), ("rt_mutex", Family::RtMutex), ("rw_semaphore", Family::Rwsem),
        ("spinlock", Family::Spinlock), ("raw_spinlock", Family::Spinlock), ("rwlock_t", Family::Rwlock),
        ("semaphore", Family::Semaphore), ("percpu_rw_semaphore", Family::PercpuRwsem), ("srcu_struct", Family::Srcu),
    ];
    #[rustfmt::skip]
    const ENDINGS: [(&str, &[Family]); 10] = [
        ("percpu_rwsem", &[Family::PercpuRwsem]), ("pcpu_rwsem", &[Family::PercpuRwsem]),
        ("rt_mutex", &[Family::RtMutex]), ("rtmutex", &[Family::RtMutex]), ("mutex", &[Family::Mutex]),
        ("rwsem", &[Family::Rwsem]), ("spinlock", &[Family::Spinlock]), ("rwlock", &[Family::Rwlock]),
        ("sem", &[Family::Rwsem, Family::Semaphore]), ("srcu", &[Family::Srcu]),
    ];
    let counter = format!("__percpu_rwsem_rc_{name}");
    if kernel.btf.find(kind::VARIABLE, &counter).is_some() || kernel.symbol(&counter).is_some() {
        return vec![Family::PercpuRwsem];
    }
    let type_names =
        kernel.btf.find(kind::VARIABLE, name).map(|variable| kernel.btf.names(variable)).unwrap_or_default();
    let by_type = TYPES.iter().find(|(type_name, _)| type_names.contains(type_name)).map(|(_, family)| vec![*family]);
    by_type.unwrap_or_else(|| {
        ENDINGS
            .iter()
            .find(|(ending, _)| name.ends_with(ending))
            .map_or(&ANY_FAMILY[..], |(_, families)| families)
            .into()
    })
}

/// The names of the locks that have the same address for every task.
pub struct Names(foldhash::HashMap<Address, String>);

impl Names {
    /// From the kernel's symbols, run queues and zones.
    pub fn new(kernel: &Kernel) -> Self {
        let data = kernel.symbols().filter(|symbol| b"bdBD".contains(&symbol.kind) && !symbol.name.starts_with(b"__"));
        let mut names: foldhash::HashMap<Address, String> =
            data.map(|symbol| (symbol.address, oxperf_base::text::printable_bytes(symbol.name))).collect();
        names.insert(RCU_ADDRESS, "rcu".to_owned());
        for name in ["rq_lock", "zone_lock"] {
            if let Ok(Lock { place: Place::Among(addresses), .. }) = Lock::named(name, kernel) {
                names.extend(addresses.into_iter().map(|address| (address, name.to_owned())));
            }
        }
        Self(names)
    }

    /// The name of the lock at an address.
    pub fn get(&self, address: u64) -> Option<&str> {
        self.0.get(&Address(address)).map(String::as_str)
    }
}
