//! Which events can be on a PMU at once, and how they take turns.

use crate::model::{Pmu, generic};

/// What an event asks of its PMU.
#[derive(Clone, Copy)]
pub struct Demand {
    /// A bit for each counter that will do.
    counters: u64,
    /// With how many there are of it, and the value that it must hold.
    register: Option<(u32, usize, u64)>,
}

impl Demand {
    pub fn new(pmu: &Pmu, config: u64, config1: u64, precision: u8) -> Self {
        let register = (pmu.extra_register)(config).map(|(register, copies)| (register, copies, config1));
        Self { counters: (pmu.counters)(config, precision), register }
    }

    pub fn of_watchdog(pmu: &Pmu) -> Option<Self> {
        let (_, cycles) = pmu.generic.iter().find(|(event, _)| event.count == generic::CYCLES.count)?;
        Some(Self::new(pmu, *cycles, 0, 0))
    }
}

/// Gives an event a counter, moving others where that makes room.
fn place(event: usize, demands: &[Demand], owners: &mut [Option<usize>; 64], tried: &mut u64) -> bool {
    for counter in 0..64 {
        if demands[event].counters & !*tried & 1 << counter == 0 {
            continue;
        }
        *tried |= 1 << counter;
        if owners[counter].is_none_or(|owner| place(owner, demands, owners, tried)) {
            owners[counter] = Some(event);
            return true;
        }
    }
    false
}

pub fn fit(demands: &[Demand]) -> bool {
    let mut registers: Vec<_> = demands.iter().filter_map(|demand| demand.register).collect();
    registers.sort_unstable();
    registers.dedup();
    let has_registers = registers.chunk_by(|a, b| a.0 == b.0).all(|values| values.len() <= values[0].1);
    let mut owners = [None; 64];
    has_registers && (0..demands.len()).all(|event| place(event, demands, &mut owners, &mut 0))
}

/// In how many of its turns a group is on the PMU, where each group goes first in one. The kernel takes groups in
/// their order, and stops at the first that does not fit.
pub fn turns_of(group: usize, groups: &[Vec<Demand>], pinned: Option<Demand>) -> usize {
    let is_on = |first: &usize| {
        let mut demands = Vec::from_iter(pinned);
        for index in (*first..groups.len()).chain(0..*first) {
            demands.extend(&groups[index]);
            if !fit(&demands) {
                return false;
            }
            if index == group {
                break;
            }
        }
        true
    };
    (0..groups.len()).filter(is_on).count()
}
