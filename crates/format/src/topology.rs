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
        for (number, cpus) in self.cpus_of_nodes() {
            for place in places.get_mut(cpus).unwrap_or_default() {
                place.node = number;
            }
        }
        Some(places)
    }

    /// Each NUMA node's number, with each range of its CPUs.
    pub fn cpus_of_nodes(&self) -> Vec<(u32, RangeInclusive<usize>)> {
        let nodes = self.get(feature::NUMA_TOPOLOGY).and_then(|mut input| input.list(Node::parse));
        let mut ranges = Vec::new();
        for node in nodes.unwrap_or_default() {
            ranges.extend(node.cpus.split(',').filter_map(parse_range).map(|cpus| (node.number, cpus)));
        }
        ranges
    }

    /// Stores which node has each block of physical memory.
    pub fn set_memory_nodes(&mut self, MemoryNodes { block_size, nodes }: &MemoryNodes) {
        let out =
            self.replace(feature::MEM_TOPOLOGY).put_words(&[MemoryNodes::VERSION, *block_size, nodes.len() as u64]);
        for (node, blocks) in nodes {
            let bits = 64 * blocks.len() as u64;
            out.put_words(&[*node, bits, bits]).put_words(blocks);
        }
    }

    /// Which node has each block of physical memory.
    pub fn memory_nodes(&self) -> Option<MemoryNodes> {
        let mut input = self.get(feature::MEM_TOPOLOGY)?;
        input.u64().filter(|version| *version == MemoryNodes::VERSION)?;
        let mut memory = MemoryNodes { block_size: input.u64()?, nodes: BTreeMap::new() };
        for _ in 0..input.u64()? {
            let (node, _, bits) = (input.u64()?, input.u64()?, input.u64()?);
            memory.nodes.insert(node, (0..bits.div_ceil(64)).map(|_| input.u64()).collect::<Option<_>>()?);
        }
        Some(memory)
    }
}

/// The NUMA nodes of physical memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryNodes {
    /// In bytes.
    block_size: u64,
    /// By node: a bit for each block that it has.
    nodes: BTreeMap<u64, Vec<u64>>,
}

impl MemoryNodes {
    const VERSION: u64 = 1;

    /// From each block's node and number.
    pub fn new(block_size: u64, blocks: impl IntoIterator<Item = (u64, u32)>) -> Self {
        let mut nodes = BTreeMap::<u64, Vec<u64>>::new();
        for (node, block) in blocks {
            let (words, word) = (nodes.entry(node).or_default(), block as usize / 64);
            words.resize(words.len().max(word + 1), 0);
            words[word] |= 1 << (block % 64);
        }
        Self { block_size, nodes }
    }

    /// The node of a physical address.
    pub fn node_of(&self, address: u64) -> Option<u64> {
        let block = address.checked_div(self.block_size)?;
        let has_it = |words: &[u64]| words.get((block / 64) as usize).is_some_and(|word| word >> (block % 64) & 1 != 0);
        self.nodes.iter().find(|(_, words)| has_it(words)).map(|(node, _)| *node)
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
