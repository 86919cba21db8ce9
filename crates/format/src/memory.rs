//! A sample's `data_src`: where in the memory hierarchy an access was served.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    Operation,
    Level,
    Snoop,
    Tlb,
    Lock,
    Block,
}

/// The names of the bits that are set, leaving out those whose name is empty.
fn names(bits: u64, names: &[&'static str]) -> Vec<&'static str> {
    names
        .iter()
        .enumerate()
        .filter(|(bit, name)| bits >> bit & 1 == 1 && !name.is_empty())
        .map(|(_, name)| *name)
        .collect()
}

/// Joins places with "or", and adds whether bit 1 says hit or bit 2 says miss.
fn with_outcome(places: Vec<&str>, bits: u64) -> String {
    if places.is_empty() {
        "N/A".to_owned()
    } else {
        [places.join(" or ")]
            .into_iter()
            .chain(names(bits, &["", "hit", "miss"]).into_iter().map(str::to_owned))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn level(source: u64) -> String {
    const NUMBERED: [&str; 15] = [
        "",
        "L1",
        "L2",
        "L3",
        "L4",
        "L2 MHB",
        "Memory-side Cache",
        "L0",
        "Uncached",
        "CXL",
        "I/O",
        "Any cache",
        "LFB/MAB",
        "RAM",
        "PMEM",
    ];
    const HOPS: [&str; 5] = ["", "core, same node ", "node, same socket ", "socket, same board ", "board "];
    #[rustfmt::skip]
    const BITS: [&str; 14] = [
        "", "", "", "L1", "LFB/MAB", "L2", "L3", "Local RAM", "Remote RAM (1 hop)", "Remote RAM (2 hops)", "Remote Cache (1 hop)",
        "Remote Cache (2 hops)", "I/O", "Uncached",
    ];
    let bits = source >> 5 & 0x3fff;
    match NUMBERED.get((source >> 33 & 15) as usize).filter(|name| !name.is_empty()) {
        Some(name) => {
            let remote = if source >> 37 & 1 == 1 { "Remote " } else { "" };
            let outcome = if bits & 4 != 0 { "miss" } else { "hit" };
            format!("{remote}{}{name} {outcome}", HOPS.get((source >> 43 & 7) as usize).unwrap_or(&""))
        }
        None => with_outcome(names(bits, &BITS), bits),
    }
}

impl Aspect {
    pub fn describe(self, source: u64) -> String {
        let or_unknown =
            |names: Vec<&str>, separator| if names.is_empty() { "N/A".to_owned() } else { names.join(separator) };
        match self {
            Self::Operation => or_unknown(names(source, &["", "LOAD", "STORE", "PFETCH", "EXEC"]), "|"),
            Self::Level => level(source),
            Self::Snoop => or_unknown(
                names(source >> 19 & 31 | (source >> 38 & 3) << 5, &["", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"]),
                " or ",
            ),
            Self::Tlb => with_outcome(names(source >> 26, &["", "", "", "L1", "L2", "Walker", "Fault"]), source >> 26),
            Self::Lock => ["No", "N/A", "Yes", "N/A"][(source >> 24 & 3) as usize].to_owned(),
            Self::Block => format!(" {}", or_unknown(names(source >> 40, &["", "Data", "Addr"]), " ")),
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
