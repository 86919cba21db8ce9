//! Counts, summed over the places that the user does not want told apart.

use oxperf_format::stat::{Aggregation, Count, Place, Slot};
use oxperf_format::topology::CpuPlace;
use std::collections::BTreeMap;

/// Places that are shown as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregate {
    /// Such as `CPU3`, `S0-D0-C1` or `bash-4711`; empty for the whole.
    pub label: String,
    /// Indices of places.
    pub places: Vec<usize>,
}

/// One flat array by aggregate, cgroup and event. Each count is scaled before it is added.
#[derive(Clone, Debug)]
pub struct Table {
    pub aggregation: Aggregation,
    pub aggregates: Vec<Aggregate>,
    aggregate_of_place: Vec<usize>,
    events: usize,
    /// The cgroup varies slowest, so that more can be added.
    cells: Vec<Count>,
    scales: bool,
}

impl Table {
    pub fn new(
        places: &[Place],
        events: usize,
        aggregation: Aggregation,
        scales: bool,
        place_of: impl Fn(u32) -> CpuPlace,
    ) -> Self {
        let mut by_key: BTreeMap<[u32; 3], Aggregate> = BTreeMap::new();
        for (index, place) in places.iter().enumerate() {
            let (key, label) = match (place, aggregation) {
                (_, Aggregation::Global) => ([0; 3], String::new()),
                (Place::Thread { tid, name }, _) => ([0, 0, *tid], format!("{name}-{tid}")),
                (Place::Cpu(cpu), Aggregation::Cpu | Aggregation::Thread) => ([1, 0, *cpu], format!("CPU{cpu}")),
                (Place::Cpu(cpu), _) => match (place_of(*cpu), aggregation) {
                    (CpuPlace { node, .. }, Aggregation::Node) => ([node, 0, 0], format!("N{node}")),
                    (CpuPlace { socket, .. }, Aggregation::Socket) => ([socket, 0, 0], format!("S{socket}")),
                    (CpuPlace { socket, die, .. }, Aggregation::Die) => ([socket, die, 0], format!("S{socket}-D{die}")),
                    (CpuPlace { socket, die, core, .. }, _) => {
                        ([socket, die, core], format!("S{socket}-D{die}-C{core}"))
                    }
                },
            };
            by_key.entry(key).or_insert(Aggregate { label, places: Vec::new() }).places.push(index);
        }
        let (aggregates, mut aggregate_of_place): (Vec<Aggregate>, _) =
            (by_key.into_values().collect(), vec![0; places.len()]);
        for (index, aggregate) in aggregates.iter().enumerate() {
            aggregate.places.iter().for_each(|place| aggregate_of_place[*place] = index);
        }
        Self { aggregation, aggregates, aggregate_of_place, events, cells: Vec::new(), scales }
    }

    fn index(&self, aggregate: usize, cgroup: usize, event: usize) -> usize {
        (cgroup * self.aggregates.len() + aggregate) * self.events + event
    }

    /// Makes room for this many cgroups at once, rather than as they come.
    pub fn reserve(&mut self, cgroups: usize) {
        let length = self.index(0, cgroups, 0).max(self.cells.len());
        self.cells.reserve_exact(length - self.cells.len());
        self.cells.resize(length, Count::default());
    }

    pub fn add(&mut self, slot: Slot, count: Count) {
        let Some(aggregate) = self.aggregate_of_place.get(slot.place) else { return };
        let index = self.index(*aggregate, slot.cgroup, slot.event);
        if index >= self.cells.len() {
            self.reserve(slot.cgroup + 1);
        }
        self.cells[index] =
            self.cells[index].plus(Count { value: if self.scales { count.scaled() } else { count.value }, ..count });
    }

    pub fn get(&self, aggregate: usize, cgroup: usize, event: usize) -> Count {
        self.cells.get(self.index(aggregate, cgroup, event)).copied().unwrap_or_default()
    }

    /// The count of an event that is measured once for the whole run.
    pub fn of_whole_run(&self, event: usize) -> Count {
        self.get(self.aggregate_of_place.first().copied().unwrap_or(0), 0, event)
    }

    pub fn clear(&mut self) {
        self.cells.fill(Count::default());
    }
}

/// The mean of some runs, and its standard error.
pub fn mean_and_error(values: impl ExactSizeIterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.len().max(1) as f64;
    let mean = values.clone().sum::<f64>() / count;
    let variance = values.map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0).max(1.0);
    (mean, (variance / count).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cpu_is_scaled_before_sockets_are_summed() {
        let places = [0, 1, 2].map(Place::Cpu);
        let mut table = Table::new(&places, 1, Aggregation::Socket, true, |cpu| CpuPlace {
            socket: cpu % 2,
            ..CpuPlace::default()
        });
        for (place, value, running) in [(0, 10, 10), (1, 7, 100), (2, 10, 100)] {
            table.add(Slot { place, cgroup: 0, event: 0 }, Count { value, enabled: 100, running });
        }
        assert_eq!(table.aggregates.iter().map(|aggregate| &*aggregate.label).collect::<Vec<_>>(), ["S0", "S1"]);
        assert_eq!([0, 1].map(|socket| table.get(socket, 0, 0).value), [110, 7]);
    }
}
