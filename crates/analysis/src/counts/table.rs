//! Counts, summed over the places that the user does not want told apart.

use oxperf_base::Cpu;
use oxperf_base::machine::CpuPlace;
use oxperf_format::stat::{Aggregation, Count, Place, Slot};

/// Places that are shown as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregate {
    /// Such as `CPU3`, `S0-D0-C1` or `bash-4711`; empty for the whole.
    pub label: String,
    /// Indices of places.
    pub places: Vec<usize>,
    /// What they have in common, and are ordered by.
    key: [u32; 3],
}

impl Aggregate {
    /// The one that a place belongs to, as yet without places.
    fn around(place: &Place, aggregation: Aggregation, place_of: impl Fn(Cpu) -> CpuPlace) -> Self {
        let (key, label) = match (place, aggregation) {
            (_, Aggregation::Global) => ([0; 3], String::new()),
            (Place::Thread { tid, name }, _) => ([0, 0, tid.0], format!("{name}-{tid}")),
            (Place::Cpu(cpu), Aggregation::Cpu | Aggregation::Thread) => ([1, 0, cpu.0], format!("CPU{cpu}")),
            (Place::Cpu(cpu), _) => match (place_of(*cpu), aggregation) {
                (CpuPlace { node, .. }, Aggregation::Node) => ([node, 0, 0], format!("N{node}")),
                (CpuPlace { socket, .. }, Aggregation::Socket) => ([socket, 0, 0], format!("S{socket}")),
                (CpuPlace { socket, die, .. }, Aggregation::Die) => ([socket, die, 0], format!("S{socket}-D{die}")),
                (CpuPlace { socket, die, shared, .. }, Aggregation::Cluster | Aggregation::Cache) => {
                    // As in perf, -1 stands for what is not known.
                    let (level, id) = shared.map_or((-1, -1), |unit| (i64::from(unit.level), i64::from(unit.id)));
                    let unit =
                        if aggregation == Aggregation::Cache { format!("L{level}-ID{id}") } else { format!("CLS{id}") };
                    ([socket, die, id as u32], format!("S{socket}-D{die}-{unit}"))
                }
                (CpuPlace { socket, die, core, .. }, _) => ([socket, die, core], format!("S{socket}-D{die}-C{core}")),
            },
        };
        Self { label, places: Vec::new(), key }
    }
}

/// One flat array by aggregate, cgroup and event. Each count is scaled before it is added.
#[derive(Clone, Debug)]
pub struct CountTable {
    /// Which places are summed.
    pub aggregation: Aggregation,
    /// In the order in which they are shown.
    pub aggregates: Vec<Aggregate>,
    aggregate_of_place: Vec<usize>,
    events: usize,
    /// The cgroup varies slowest, so that more can be added.
    cells: Vec<Count>,
    scales: bool,
}

impl CountTable {
    /// All zero. With `scales`, a count is scaled up for the time that it had no counter.
    pub fn new(
        places: &[Place],
        events: usize,
        aggregation: Aggregation,
        scales: bool,
        place_of: impl Fn(Cpu) -> CpuPlace,
    ) -> Self {
        let mut table = Self {
            aggregation,
            aggregates: Vec::new(),
            aggregate_of_place: Vec::new(),
            events,
            cells: Vec::new(),
            scales,
        };
        table.add_new_places(places, place_of);
        table
    }

    /// Takes in the places at the end of the list that it does not have yet, such as a CPU that has come online.
    pub fn add_new_places(&mut self, places: &[Place], place_of: impl Fn(Cpu) -> CpuPlace) {
        for (index, place) in places.iter().enumerate().skip(self.aggregate_of_place.len()) {
            let position = self.position_of(Aggregate::around(place, self.aggregation, &place_of));
            self.aggregates[position].places.push(index);
            self.aggregate_of_place.push(position);
        }
    }

    /// Where an aggregate with the same key is. One that is new is put in its order, with counts of 0.
    fn position_of(&mut self, aggregate: Aggregate) -> usize {
        let position = match self.aggregates.binary_search_by_key(&aggregate.key, |known| known.key) {
            Ok(position) => return position,
            Err(position) => position,
        };
        let cgroups = self.cells.len().checked_div(self.aggregates.len() * self.events).unwrap_or(0);
        for cgroup in (0..cgroups).rev() {
            let start = self.index(position, cgroup, 0);
            self.cells.splice(start..start, vec![Count::default(); self.events]);
        }
        if position < self.aggregates.len() {
            for later in self.aggregate_of_place.iter_mut().filter(|index| **index >= position) {
                *later += 1;
            }
        }
        self.aggregates.insert(position, aggregate);
        position
    }

    /// Gives the tables of several runs the same aggregates, although they may have had other CPUs. The places of all
    /// become the last one's. An aggregate that it lacks is given its first place, whose events stand for the missing
    /// ones.
    pub fn align(tables: &mut [Self]) {
        let Some((last, earlier)) = tables.split_last_mut() else { return };
        for aggregate in earlier.iter().flat_map(|table| &table.aggregates) {
            last.position_of(Aggregate { places: vec![0], ..aggregate.clone() });
        }
        for table in earlier {
            for aggregate in &last.aggregates {
                table.position_of(aggregate.clone());
            }
            table.aggregates.clone_from(&last.aggregates);
        }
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

    /// Adds a count to the aggregate of its place.
    pub fn add(&mut self, slot: Slot, count: Count) {
        let Some(aggregate) = self.aggregate_of_place.get(slot.place) else { return };
        let index = self.index(*aggregate, slot.cgroup, slot.event);
        if index >= self.cells.len() {
            self.reserve(slot.cgroup + 1);
        }
        self.cells[index] =
            self.cells[index].plus(Count { value: if self.scales { count.scaled() } else { count.value }, ..count });
    }

    /// The sum for one aggregate, cgroup and event.
    pub fn get(&self, aggregate: usize, cgroup: usize, event: usize) -> Count {
        self.cells.get(self.index(aggregate, cgroup, event)).copied().unwrap_or_default()
    }

    /// The count of an event that is measured once for the whole run.
    pub fn of_whole_run(&self, event: usize) -> Count {
        self.get(self.aggregate_of_place.first().copied().unwrap_or(0), 0, event)
    }

    /// Sets every count to zero, for the next interval.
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
        let places = [0, 1, 2].map(|cpu| Place::Cpu(Cpu(cpu)));
        let mut table = CountTable::new(&places, 1, Aggregation::Socket, true, |cpu| CpuPlace {
            socket: cpu.0 % 2,
            ..CpuPlace::default()
        });
        for (place, value, running) in [(0, 10, 10), (1, 7, 100), (2, 10, 100)] {
            table.add(Slot { place, cgroup: 0, event: 0 }, Count { value, enabled: 100, running });
        }
        assert_eq!(table.aggregates.iter().map(|aggregate| &*aggregate.label).collect::<Vec<_>>(), ["S0", "S1"]);
        assert_eq!([0, 1].map(|socket| table.get(socket, 0, 0).value), [110, 7]);
    }

    #[test]
    fn a_cpu_that_comes_later_takes_its_place_in_the_order() {
        let new = |cpus: &[Place]| CountTable::new(cpus, 2, Aggregation::Cpu, true, |_| CpuPlace::default());
        let add = |table: &mut CountTable, place, cgroup, value| {
            table.add(Slot { place, cgroup, event: 1 }, Count { value, enabled: 1, running: 1 })
        };
        let values = |table: &CountTable, cgroup| [0, 1, 2].map(|aggregate| table.get(aggregate, cgroup, 1).value);
        let places = [0, 2, 1].map(|cpu| Place::Cpu(Cpu(cpu)));
        let mut table = new(&places[..2]);
        add(&mut table, 1, 0, 20);
        add(&mut table, 1, 1, 21);
        table.add_new_places(&places, |_| CpuPlace::default());
        add(&mut table, 2, 1, 11);
        add(&mut table, 1, 1, 100);
        assert_eq!([values(&table, 0), values(&table, 1)], [[0, 0, 20], [0, 11, 121]]);

        let mut tables = [table, new(&places[..2])];
        add(&mut tables[1], 1, 1, 7);
        CountTable::align(&mut tables);
        assert_eq!([values(&tables[0], 1), values(&tables[1], 1)], [[0, 11, 121], [0, 0, 7]]);
    }
}
