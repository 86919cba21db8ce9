//! An access in perf's words.

use super::fields::{BLOCK, HIT, HOPS, LEVEL, LEVEL_NUMBER, LOCK, MISS, MORE_SNOOP, OPERATION, REMOTE, SNOOP, TLB};

const NOT_AVAILABLE: &str = "N/A";

/// One of the things that the processor says about an access to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    /// Whether it was a load, a store, a prefetch or the fetch of an instruction.
    Operation,
    /// The cache or memory that served it.
    Level,
    /// What the caches of other cores answered.
    Snoop,
    /// Where its address was translated.
    Tlb,
    /// Whether it was part of a locked instruction.
    Lock,
    /// Why a load could not take its value from an earlier store.
    Block,
}

impl Aspect {
    /// This aspect of a `data_src`, in perf's words.
    pub fn describe(self, source: u64) -> String {
        match self {
            Self::Operation => join(&names_of(OPERATION.of(source), &["", "LOAD", "STORE", "PFETCH", "EXEC"]), "|"),
            Self::Level => describe_level(source),
            Self::Snoop => {
                let mut answers = names_of(SNOOP.of(source), &["", "None", "Hit", "Miss", "HitM"]);
                answers.extend(names_of(MORE_SNOOP.of(source), &["Fwd", "Peer"]));
                join(&answers, " or ")
            }
            Self::Tlb => places_and_outcome(TLB.of(source), &["", "", "", "L1", "L2", "Walker", "Fault"]),
            Self::Lock => ["No", NOT_AVAILABLE, "Yes", NOT_AVAILABLE][LOCK.of(source) as usize].to_owned(),
            Self::Block => format!(" {}", join(&names_of(BLOCK.of(source), &["", "Data", "Addr"]), " ")),
        }
    }

    /// All aspects, as `script` shows them.
    pub fn describe_all(source: u64) -> String {
        let aspects = [
            ("OP", Self::Operation),
            ("LVL", Self::Level),
            ("SNP", Self::Snoop),
            ("TLB", Self::Tlb),
            ("LCK", Self::Lock),
            ("BLK", Self::Block),
        ];
        aspects.iter().map(|(label, aspect)| format!("|{label} {}", aspect.describe(source))).collect()
    }
}

/// Such as `4K`, as perf shows the size of a page.
pub fn describe_page_size(size: u64) -> String {
    let unit = [(30, 'G'), (20, 'M'), (10, 'K')].into_iter().find(|(shift, _)| size >> shift != 0);
    unit.map_or(NOT_AVAILABLE.to_owned(), |(shift, unit)| format!("{}{unit}", size >> shift))
}

/// Newer kernels give the level by number, older ones by a bit.
fn describe_level(source: u64) -> String {
    #[rustfmt::skip]
    const BY_NUMBER: [&str; 16] = [
        "", "L1", "L2", "L3", "L4", "L2 MHB", "Memory-side Cache", "L0", "Uncached", "CXL", "I/O", "Any cache",
        "LFB/MAB", "RAM", "PMEM", "",
    ];
    #[rustfmt::skip]
    const BY_BIT: [&str; 14] = [
        "", "", "", "L1", "LFB/MAB", "L2", "L3", "Local RAM", "Remote RAM (1 hop)", "Remote RAM (2 hops)",
        "Remote Cache (1 hop)", "Remote Cache (2 hops)", "I/O", "Uncached",
    ];
    const DISTANCES: [&str; 5] = ["", "core, same node ", "node, same socket ", "socket, same board ", "board "];

    let bits = LEVEL.of(source);
    let name = BY_NUMBER[LEVEL_NUMBER.of(source) as usize];
    if name.is_empty() {
        return places_and_outcome(bits, &BY_BIT);
    }
    let remote = if REMOTE.is_set_in(source) { "Remote " } else { "" };
    let distance = DISTANCES.get(HOPS.of(source) as usize).unwrap_or(&"");
    let outcome = if bits & MISS != 0 { "miss" } else { "hit" };
    format!("{remote}{distance}{name} {outcome}")
}

/// Such as `L1 or L2 hit`.
fn places_and_outcome(bits: u64, names: &[&'static str]) -> String {
    let places = names_of(bits, names);
    if places.is_empty() {
        return NOT_AVAILABLE.to_owned();
    }
    let hit = if bits & HIT != 0 { " hit" } else { "" };
    let miss = if bits & MISS != 0 { " miss" } else { "" };
    format!("{}{hit}{miss}", places.join(" or "))
}

/// The names of the bits that are set, leaving out those whose name is empty.
fn names_of(bits: u64, names: &[&'static str]) -> Vec<&'static str> {
    let mut found = Vec::new();
    for (bit, name) in names.iter().enumerate() {
        if bits & (1 << bit) != 0 && !name.is_empty() {
            found.push(*name);
        }
    }
    found
}

fn join(names: &[&str], separator: &str) -> String {
    if names.is_empty() { NOT_AVAILABLE.to_owned() } else { names.join(separator) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_aspect_is_read_from_its_own_bits() {
        assert_eq!(Aspect::describe_all(0), "|OP N/A|LVL N/A|SNP N/A|TLB N/A|LCK No|BLK  N/A");
        assert_eq!(
            Aspect::describe_all(0x2 | 0xa << 5 | 0x10 << 19 | 2 << 24 | 0x1c << 26 | 2 << 38 | 4 << 40),
            "|OP LOAD|LVL L1 hit|SNP HitM or Peer|TLB L1 or L2 miss|LCK Yes|BLK  Addr"
        );
        assert_eq!(Aspect::Level.describe(4 << 5 | 13 << 33 | 1 << 37 | 2 << 43), "Remote node, same socket RAM miss");
    }
}
