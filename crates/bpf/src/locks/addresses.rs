//! Finds locks that have no symbol of their own. Pointers from a running task come first, since they are there in
//! kernels whose kallsyms lists no data.

use crate::kernel::{Kernel, Start};
use oxperf_base::{Address, Cpu, Error, Result};

const MOST_NODES: u32 = 1024;
const NEEDS_SYMBOLS: &str =
    "the kernel needs CONFIG_KALLSYMS_ALL, and kernel.kptr_restrict must let this user see addresses";

/// The lock of each CPU's run queue.
pub fn run_queue_locks(kernel: &Kernel) -> Result<Vec<Address>> {
    let lock = kernel.btf.require(&["rq.__lock", "rq.lock"])?.offset;
    let task_to_queue = kernel.offsets(&["task_struct.se.cfs_rq", "cfs_rq.rq"]).ok();
    let by_running_task = |cpu: Cpu| kernel.memory.follow(Start::TaskOn(cpu), task_to_queue.as_ref()?);
    // Looking through the symbols takes long, so it is done once, and only if it is needed.
    let symbols =
        std::cell::LazyCell::new(|| kernel.address_of("__per_cpu_offset").zip(kernel.address_of("runqueues")));
    let by_symbol = |cpu: Cpu| {
        let (per_cpu_offsets, queues) = (*symbols)?;
        Some(queues.plus(kernel.memory.read(Start::Address(per_cpu_offsets), &[8 * cpu.0])?))
    };
    let mut locks = Vec::new();
    for &cpu in &kernel.cpus.possible {
        match by_running_task(cpu).or_else(|| by_symbol(cpu)) {
            Some(queue) => locks.push(queue.plus(lock.into())),
            None if kernel.cpus.online.contains(&cpu) => {
                return Err(Error::new("cannot find the run queues").help(NEEDS_SYMBOLS));
            }
            // Without symbols, no task leads to the queue of a CPU that is offline.
            None => {}
        }
    }
    Ok(locks)
}

fn any_node(kernel: &Kernel) -> Option<Address> {
    let by_memory_cgroup = || {
        let mut offsets = kernel.offsets_to_controller("memory").ok()?;
        offsets.push(kernel.offset("mem_cgroup.nodeinfo")?.checked_sub(kernel.offset("mem_cgroup.css")?)?);
        offsets.push(kernel.offset("mem_cgroup_per_node.lruvec.pgdat")?);
        kernel.memory.follow(Start::Caller, &offsets)
    };
    let by_table = || {
        let table = Start::Address(kernel.address_of("node_data")?);
        (0..MOST_NODES).find_map(|node| kernel.memory.follow(table, &[8 * node]))
    };
    by_memory_cgroup().or_else(|| kernel.address_of("contig_page_data")).or_else(by_table)
}

/// The lock of each memory zone. Every node lists the zones of all nodes, as the places to fall back on.
pub fn zone_locks(kernel: &Kernel) -> Result<Vec<Address>> {
    let lock = kernel.required_offset("zone.lock")?;
    let first: u32 =
        kernel.offsets(&["pglist_data.node_zonelists", "zonelist._zonerefs", "zoneref.zone"])?.iter().sum();
    let stride = kernel.btf.size_of("zoneref").unwrap_or(16);
    let node = Start::Address(any_node(kernel).unwrap_or_default());
    let zones = (0..8 * MOST_NODES).map_while(|index| kernel.memory.follow(node, &[first + index * stride]));
    let locks: Vec<Address> = zones.map(|zone| zone.plus(lock.into())).collect();
    if locks.is_empty() { Err(Error::new("cannot find the memory zones").help(NEEDS_SYMBOLS)) } else { Ok(locks) }
}

/// A `struct kmem_cache`.
pub struct SlabCache {
    pub name: String,
    pub address: Address,
}

/// Walks the kernel's list of them.
pub fn slab_caches(kernel: &Kernel) -> Result<Vec<SlabCache>> {
    const MOST_CACHES: usize = 1 << 14;
    let list = kernel.required_offset("kmem_cache.list")?;
    let name = kernel.required_offset("kmem_cache.name")?;
    let head = kernel
        .address_of("slab_caches")
        .ok_or_else(|| Error::new("cannot find the slab caches").help(NEEDS_SYMBOLS))?;
    let next = |link: &Address| kernel.memory.follow(Start::Address(*link), &[0]);
    let mut caches = Vec::new();
    for link in std::iter::successors(next(&head), next).take_while(|link| *link != head).take(MOST_CACHES) {
        let address = link.minus(list.into());
        if let Some(text) = kernel.memory.follow(Start::Address(address), &[name]) {
            caches.push(SlabCache { name: read_name(kernel, text), address });
        }
    }
    Ok(caches)
}

fn read_name(kernel: &Kernel, text: Address) -> String {
    const MOST_WORDS: u32 = 16;
    let words = (0..MOST_WORDS).map_while(|index| kernel.memory.read(Start::Address(text), &[8 * index]));
    let bytes: Vec<u8> = words.flat_map(u64::to_ne_bytes).take_while(|byte| *byte != 0).collect();
    oxperf_base::text::printable_bytes(&bytes)
}
