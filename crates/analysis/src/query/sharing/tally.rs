//! How some accesses were served.

use crate::sums::Access;
use oxperf_base::Address;
use oxperf_format::memory::{DataSource, Level, Operation};

/// Of loads that another core's cache served, by where that was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByDistance {
    /// On the same node.
    pub local: u64,
    /// On another, or on AMD in another complex of cores.
    pub remote: u64,
}

impl ByDistance {
    /// Of both.
    pub fn total(self) -> u64 {
        self.local + self.remote
    }

    fn of(&mut self, source: DataSource) -> &mut u64 {
        if source.is_remote() { &mut self.remote } else { &mut self.local }
    }
}

/// Numbers of samples, unless they are called cycles. Each load is counted at one level at most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// All.
    pub records: u64,
    /// Neither loads nor stores.
    pub others: u64,
    /// Parts of locked instructions.
    pub locked: u64,
    /// At an address that the recording has no mapping for.
    pub unmapped: u64,
    /// All loads.
    pub loads: u64,
    /// Loads whose address the processor did not give.
    pub loads_without_address: u64,
    /// Loads from memory that is never cached.
    pub uncached_loads: u64,
    /// Loads from a device.
    pub io_loads: u64,
    /// Loads of which it is known only where they were not found.
    pub missed_loads: u64,
    /// Loads from a line that was on its way.
    pub fill_buffer_hits: u64,
    /// Loads from the first cache.
    pub l1_hits: u64,
    /// Loads from the second.
    pub l2_hits: u64,
    /// Loads from a further cache, of a line that was not modified there.
    pub far_hits: ByDistance,
    /// Loads of a line that another core had modified.
    pub hitm: ByDistance,
    /// Those among the hits that came from another core.
    pub peer: ByDistance,
    /// Loads from memory.
    pub dram: ByDistance,
    /// Those among them of a line that another core had too.
    pub shared_dram: u64,
    /// Loads that waited for the data of a store.
    pub blocked_by_data: u64,
    /// Loads that waited for the address of one.
    pub blocked_by_address: u64,
    /// All stores.
    pub stores: u64,
    /// Stores whose address the processor did not give.
    pub stores_without_address: u64,
    /// Stores to memory that is never cached.
    pub uncached_stores: u64,
    /// Stores to a line in the first cache.
    pub store_hits: u64,
    /// Stores to a line that was not there.
    pub store_misses: u64,
    /// Stores of which the processor does not say.
    pub unknown_stores: u64,
    /// Of the loads in `hitm`.
    pub hitm_cycles: ByDistance,
    /// Of those in `peer`.
    pub peer_cycles: ByDistance,
    /// Of the other loads.
    pub load_cycles: u64,
}

impl Tally {
    /// Takes in so many samples of an access.
    pub fn add(&mut self, access: &Access, samples: u64) {
        let source = access.source;
        let has_address = access.address != Address(0);
        self.records += samples;
        self.locked += samples * u64::from(source.is_locked());
        match (source.is(Operation::Load), source.is(Operation::Store)) {
            (true, _) => self.loads += samples,
            (_, true) => self.stores += samples,
            _ => return self.others += samples,
        }
        self.unmapped += samples * u64::from(has_address && !access.is_mapped);
        match (source.is(Operation::Load), has_address) {
            (true, true) => self.add_load(source, samples, access.cycles.saturating_mul(samples)),
            (true, false) => self.loads_without_address += samples,
            (false, true) => self.add_store(source, samples),
            (false, false) => self.stores_without_address += samples,
        }
    }

    fn add_load(&mut self, source: DataSource, samples: u64, cycles: u64) {
        self.blocked_by_data += samples * u64::from(source.was_blocked_by_data());
        self.blocked_by_address += samples * u64::from(source.was_blocked_by_address());
        let level = source.level().filter(|_| !source.is_miss());
        let is_from_other_core = matches!(level, Some(Level::L2 | Level::FarCache));
        let is_hitm = is_from_other_core && source.was_modified_elsewhere();
        let mut uncounted = 0;
        *match level {
            _ if is_hitm => self.hitm.of(source),
            Some(Level::L1) => &mut self.l1_hits,
            Some(Level::FillBuffer) => &mut self.fill_buffer_hits,
            Some(Level::L2) if !source.is_remote() => &mut self.l2_hits,
            Some(Level::L2 | Level::FarCache) => self.far_hits.of(source),
            Some(Level::Memory) => self.dram.of(source),
            Some(Level::Io) => &mut self.io_loads,
            Some(Level::Uncached) => &mut self.uncached_loads,
            None if source.is_miss() => &mut self.missed_loads,
            None => &mut uncounted,
        } += samples;
        self.shared_dram += samples * u64::from(level == Some(Level::Memory) && source.was_shared());
        let total_cycles = if is_hitm {
            self.hitm_cycles.of(source)
        } else if is_from_other_core && source.is_from_peer() {
            *self.peer.of(source) += samples;
            self.peer_cycles.of(source)
        } else {
            &mut self.load_cycles
        };
        *total_cycles = total_cycles.saturating_add(cycles);
    }

    fn add_store(&mut self, source: DataSource, samples: u64) {
        match source.level() {
            Some(Level::L1) if !source.is_miss() => self.store_hits += samples,
            Some(Level::Uncached | Level::Io) => self.uncached_stores += samples,
            Some(_) => self.store_misses += samples,
            None => self.unknown_stores += samples,
        }
    }

    /// The loads that `load_cycles` is of.
    pub fn plain_loads(&self) -> u64 {
        self.loads - self.loads_without_address - self.hitm.total() - self.peer.total()
    }

    /// The loads that the last cache of their own node did not serve.
    pub fn last_cache_misses(&self) -> u64 {
        self.dram.total() + self.far_hits.remote + self.hitm.remote
    }
}
