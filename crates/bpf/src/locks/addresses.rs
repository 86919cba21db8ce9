//! Finds locks that have no symbol of their own. Pointers from a running task come first, since they are there in
//! kernels whose kallsyms lists no data.

use crate::kernel::{Kernel, Start};
use oxperf_base::{Error, Result};

const MOST_NODES: u32 = 1024;
const NEEDS_SYMBOLS: &str =
    "the kernel needs CONFIG_KALLSYMS_ALL, and kernel.kptr_restrict must let this user see addresses";

pub fn run_queue_locks(kernel: &Kernel) -> Result<Vec<u64>> {
    let lock = u64::from(kernel.btf.require(&["rq.__lock", "rq.lock"])?.offset);
    let way = kernel.offsets(&["task_struct.se.cfs_rq", "cfs_rq.rq"]).ok();
    // Looking through the symbols takes long, so it is done once, and only if it is needed.
    let symbols =
        std::cell::LazyCell::new(|| kernel.address_of("__per_cpu_offset").zip(kernel.address_of("runqueues")));
    let by_symbol = |cpu: u32| {
        let (offsets, queues) = (*symbols)?;
        Some(queues.wrapping_add(kernel.memory.follow(Start::Address(offsets), &[8 * cpu])?))
    };
    let queue = |cpu: &u32| {
        way.as_ref().and_then(|way| kernel.memory.follow(Start::TaskOn(*cpu), way)).or_else(|| by_symbol(*cpu))
    };
    let mut locks = Vec::new();
    for cpu in &kernel.cpus.possible {
        match queue(cpu) {
            Some(queue) => locks.push(queue + lock),
            None if kernel.cpus.online.contains(cpu) => {
                return Err(Error::new("cannot find the run queues").help(NEEDS_SYMBOLS));
            }
            // Without symbols, no task leads to the queue of a CPU that is offline.
            None => {}
        }
    }
    Ok(locks)
}

fn any_node(kernel: &Kernel) -> Option<u64> {
    let by_memory_cgroup = || {
        let way = kernel.way_to_controller("memory").ok()?;
        let nodes = kernel.offset("mem_cgroup.nodeinfo")?.checked_sub(kernel.offset("mem_cgroup.css")?)?;
        let node = kernel.offset("mem_cgroup_per_node.lruvec.pgdat")?;
        kernel.memory.follow(Start::Caller, &[&way[..], &[nodes, node]].concat())
    };
    let by_table = || {
        let table = Start::Address(kernel.address_of("node_data")?);
        (0..MOST_NODES).find_map(|node| kernel.memory.follow(table, &[8 * node]))
    };
    by_memory_cgroup().or_else(|| kernel.address_of("contig_page_data")).or_else(by_table)
}

/// Every node lists the zones of all nodes, as the places to fall back on.
pub fn zone_locks(kernel: &Kernel) -> Result<Vec<u64>> {
    let offsets = kernel.offsets(&["zone.lock", "pglist_data.node_zonelists", "zonelist._zonerefs", "zoneref.zone"])?;
    let (first, stride) = (offsets[1..].iter().sum::<u32>(), kernel.btf.size_of("zoneref").unwrap_or(16));
    let node = Start::Address(any_node(kernel).unwrap_or(0));
    let zones = (0..8 * MOST_NODES).map_while(|index| kernel.memory.follow(node, &[first + index * stride]));
    let locks: Vec<u64> = zones.map(|zone| zone + u64::from(offsets[0])).collect();
    if locks.is_empty() { Err(Error::new("cannot find the memory zones").help(NEEDS_SYMBOLS)) } else { Ok(locks) }
}

/// Each slab cache's name and address.
pub fn slab_caches(kernel: &Kernel) -> Result<Vec<(String, u64)>> {
    const MOST_CACHES: usize = 1 << 14;
    const LONGEST_NAME_IN_WORDS: u32 = 16;
    let offsets = kernel.offsets(&["kmem_cache.list", "kmem_cache.name"])?;
    let head = kernel
        .address_of("slab_caches")
        .ok_or_else(|| Error::new("cannot find the slab caches").help(NEEDS_SYMBOLS))?;
    let word = |address, offset| kernel.memory.follow(Start::Address(address), &[offset]);
    let links =
        std::iter::successors(word(head, 0), |link| word(*link, 0)).take_while(|link| *link != head).take(MOST_CACHES);
    let named = |cache: u64| {
        let text = word(cache, offsets[1])?;
        let bytes = (0..LONGEST_NAME_IN_WORDS).map_while(|index| word(text, 8 * index)).flat_map(u64::to_ne_bytes);
        Some((oxperf_base::text::printable_bytes(&bytes.take_while(|byte| *byte != 0).collect::<Vec<u8>>()), cache))
    };
    Ok(links.filter_map(|link| named(link.wrapping_sub(offsets[0].into()))).collect())
}
