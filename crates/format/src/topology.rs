//! Where each CPU sits, as the header features store it.

use crate::bytes::{Cursor, Put};
use crate::features::{Features, feature};
use oxperf_base::machine::CpuPlace;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

impl Features {
    /// Stores where each CPU is. `places` has an entry for every possible CPU.
    pub fn set_topology(&mut self, places: &[CpuPlace]) {
        let out = self.replace(feature::CPU_TOPOLOGY);
        put_lists(out, sibling_lists(places, |place| place.socket));
        put_lists(out, sibling_lists(places, |place| (place.socket, place.die, place.core)));
        for place in places {
            out.put_u32(place.core).put_u32(place.socket);
        }
        put_lists(out, sibling_lists(places, |place| (place.socket, place.die)));
        for place in places {
            out.put_u32(place.die);
        }

        let nodes = sibling_lists(places, |place| place.node);
        let out = self.replace(feature::NUMA_TOPOLOGY).put_u32(nodes.len() as u32);
        for (node, cpus) in &nodes {
            // The zeros are the node's total and free memory.
            out.put_u32(*node).put_words(&[0, 0]).put_string(cpus);
        }
    }

    /// Where each CPU is, by its number.
    pub fn topology(&self) -> Option<Vec<CpuPlace>> {
        let cpu_count = self.get(feature::NRCPUS)?.u32()?;
        let mut input = self.get(feature::CPU_TOPOLOGY)?;
        let _sockets = input.list(Cursor::blob)?;
        let _cores = input.list(Cursor::blob)?;
        let mut places = Vec::new();
        for _ in 0..cpu_count {
            places.push(CpuPlace { core: input.u32()?, socket: input.u32()?, ..CpuPlace::default() });
        }
        // Older recordings end before the dies.
        if input.list(Cursor::blob).is_some() {
            for place in &mut places {
                place.die = input.u32().unwrap_or(0);
            }
        }
        let nodes = self.get(feature::NUMA_TOPOLOGY).and_then(|mut input| input.list(Node::parse));
        for node in nodes.unwrap_or_default() {
            for cpus in node.cpus.split(',').filter_map(parse_range) {
                for place in places.get_mut(cpus).unwrap_or_default() {
                    place.node = node.number;
                }
            }
        }
        Some(places)
    }
}

/// An entry of [`feature::NUMA_TOPOLOGY`].
struct Node {
    number: u32,
    /// Such as `0-3,8`.
    cpus: String,
}

impl Node {
    fn parse(input: &mut Cursor) -> Option<Self> {
        let number = input.u32()?;
        let _total_and_free_memory = input.words(2)?;
        Some(Self { number, cpus: input.string()? })
    }
}

fn parse_range(text: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?)
}

/// The CPUs that agree in `key`, as lists like `0,2`.
fn sibling_lists<K: Ord>(places: &[CpuPlace], key: impl Fn(&CpuPlace) -> K) -> BTreeMap<K, String> {
    let mut lists = BTreeMap::<K, Vec<String>>::new();
    for (cpu, place) in places.iter().enumerate() {
        lists.entry(key(place)).or_default().push(cpu.to_string());
    }
    lists.into_iter().map(|(key, cpus)| (key, cpus.join(","))).collect()
}

fn put_lists<K>(out: &mut Vec<u8>, lists: BTreeMap<K, String>) {
    out.put_u32(lists.len() as u32);
    for list in lists.values() {
        out.put_string(list);
    }
}
