//! Which functions can be running just below a call: the one that it names, and those to which that hands over by a
//! jump.

use super::arch::Arch;
use super::instructions::{Flow, Target, decode, sweep};
use super::rules::Evidence;
use crate::elf::{InstructionSet, Pointers};
use oxperf_base::Address;

/// Bounds the work for one call.
const MOST_FUNCTIONS: usize = 32;

/// The functions that can return to one place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Callees {
    /// Where those of the same file start.
    pub functions: Vec<Address>,
    /// The names of those that the dynamic linker finds.
    pub imports: Vec<String>,
    /// Whether any other can too, since a pointer decides.
    pub is_open: bool,
}

impl Callees {
    /// Those of the call that left a return address.
    pub(crate) fn before(file: &impl Evidence, return_address: Address) -> Self {
        // On x86, a direct call and one through the table of imports.
        let lengths: &[u64] = if file.elf().instruction_set == InstructionSet::Arm64 { &[4] } else { &[5, 6] };
        let target = lengths.iter().find_map(|length| {
            let call = decode(file.elf(), return_address.minus(*length), None)?;
            let Flow::Call(target) = call.flow else { return None };
            entry_of(file, target).filter(|_| call.next == return_address)
        });
        target.map_or(Self { is_open: true, ..Self::default() }, |entry| Self::from_entry(file, entry))
    }

    /// Those of a call to an address.
    pub(crate) fn from_entry(file: &impl Evidence, entry: Address) -> Self {
        let mut callees = Self::default();
        let mut pending = vec![entry];
        while let Some(entry) = pending.pop() {
            if file.elf().plt_sections().any(|plt| plt.addresses().contains(&entry)) {
                let name = file.symbol(entry).and_then(|stub| Some(stub.name.strip_suffix("@plt")?.to_owned()));
                callees.is_open |= name.is_none();
                callees.imports.extend(name.filter(|name| !callees.imports.contains(name)));
                continue;
            }
            let Some(function) = file.code_around(entry).filter(|_| callees.functions.len() < MOST_FUNCTIONS) else {
                callees.is_open = true;
                continue;
            };
            if callees.functions.contains(&function.start) {
                continue;
            }
            callees.functions.push(function.start);
            let mut swept_to = function.start;
            for instruction in sweep(file.elf(), function.clone()) {
                swept_to = instruction.next;
                let target = match instruction.flow {
                    Flow::Branch(target) => Some(target),
                    Flow::Jump(target) => entry_of(file, target),
                    _ => continue,
                };
                match target {
                    Some(target) if function.contains(&target) => {}
                    Some(target) => pending.push(target),
                    // With a frame on the stack, it is a switch.
                    None => callees.is_open |= !has_frame(file, instruction.address),
                }
            }
            callees.is_open |= swept_to < function.end;
        }
        callees
    }

    pub(crate) fn union(mut self, other: Self) -> Self {
        self.functions.extend(other.functions);
        self.imports.extend(other.imports);
        Self { is_open: self.is_open || other.is_open, ..self }
    }
}

/// The return addresses of the calls in the function around an address.
pub(crate) fn calls_around(file: &impl Evidence, address: Address) -> Vec<Address> {
    let instructions = file.code_around(address).into_iter().flat_map(|function| sweep(file.elf(), function));
    instructions.filter(|instruction| matches!(instruction.flow, Flow::Call(_))).map(|call| call.next).collect()
}

/// `None` unless the file itself decides on it.
fn entry_of(file: &impl Evidence, target: Target) -> Option<Address> {
    let elf = file.elf();
    let entry = match target {
        Target::Direct(entry) => entry,
        // The program can change a pointer that is anywhere else.
        Target::Slot(slot) if elf.section(".got")?.addresses().contains(&slot) => Pointers::of(elf).at(slot)?,
        Target::Slot(_) | Target::Computed => return None,
    };
    (entry != Address(0) && !elf.is_data(entry)).then_some(entry)
}

fn has_frame(file: &impl Evidence, address: Address) -> bool {
    let rule = file.rule_from_tables(address);
    rule.zip(Arch::of(file.elf().instruction_set)).is_some_and(|(rule, arch)| rule.has_frame(arch))
}
