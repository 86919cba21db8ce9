//! Where each CPU sits, as the header features store it.

use crate::bytes::{Cursor, Put};
use crate::features::{Features, feature};
use oxperf_base::machine::CpuPlace;

/// The CPUs that agree in `key`, as lists like `0,2`.
fn sibling_lists<K: Ord>(places: &[CpuPlace], key: impl Fn(&CpuPlace) -> K) -> Vec<(K, String)> {
    let mut lists = std::collections::BTreeMap::<K, Vec<String>>::new();
    places.iter().enumerate().for_each(|(cpu, place)| lists.entry(key(place)).or_default().push(cpu.to_string()));
    lists.into_iter().map(|(key, cpus)| (key, cpus.join(","))).collect()
}

fn put_lists<K>(out: &mut Vec<u8>, lists: Vec<(K, String)>) {
    out.put_u32(lists.len() as u32);
    lists.iter().for_each(|(_, list)| _ = out.put_string(list));
}

impl Features {
    /// `places` has an entry for every possible CPU.
    pub fn set_topology(&mut self, places: &[CpuPlace]) {
        let out = self.replace(feature::CPU_TOPOLOGY);
        put_lists(out, sibling_lists(places, |place| place.socket));
        put_lists(out, sibling_lists(places, |place| (place.socket, place.die, place.core)));
        places.iter().for_each(|place| _ = out.put_u32(place.core).put_u32(place.socket));
        put_lists(out, sibling_lists(places, |place| (place.socket, place.die)));
        places.iter().for_each(|place| _ = out.put_u32(place.die));

        let nodes = sibling_lists(places, |place| place.node);
        let out = self.replace(feature::NUMA_TOPOLOGY).put_u32(nodes.len() as u32);
        nodes.iter().for_each(|(node, cpus)| _ = out.put_u32(*node).put_words(&[0, 0]).put_string(cpus));
    }

    /// By CPU number.
    pub fn topology(&self) -> Option<Vec<CpuPlace>> {
        let (count, mut input) = (self.get(feature::NRCPUS)?.u32()?, self.get(feature::CPU_TOPOLOGY)?);
        input.list(Cursor::blob).and(input.list(Cursor::blob))?;
        let place = |_| Some(CpuPlace { core: input.u32()?, socket: input.u32()?, ..CpuPlace::default() });
        let mut places: Vec<CpuPlace> = (0..count).map(place).collect::<Option<_>>()?;
        if input.list(Cursor::blob).is_some() {
            places.iter_mut().for_each(|place| place.die = input.u32().unwrap_or(0));
        }
        let node = |input: &mut Cursor| Some((input.u32()?, input.take(16).and(input.string())?));
        for (node, cpus) in self.get(feature::NUMA_TOPOLOGY).and_then(|mut input| input.list(node)).unwrap_or_default()
        {
            for range in cpus.split(',') {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let cpus = first
                    .parse()
                    .ok()
                    .zip(last.parse().ok())
                    .and_then(|(first, last): (usize, usize)| places.get_mut(first..=last));
                cpus.into_iter().flatten().for_each(|place| place.node = node);
            }
        }
        Some(places)
    }
}
