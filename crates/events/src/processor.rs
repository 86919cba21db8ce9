//! Which processor a machine has, in the terms of its vendor's tables.

use crate::pmu::Pmu;
use oxperf_base::machine::read_text;
use oxperf_base::text::{parse_number, printable};
use oxperf_base::{Cpu, Machine};
use std::fmt;

/// The register in which an Arm core says what it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Midr(pub u64);

impl Midr {
    /// The first revision of a core.
    pub fn of_design(implementer: u64, part: u64) -> Self {
        Self(implementer << 24 | 0xf << 16 | part << 4)
    }

    /// Its implementer and its part number.
    pub fn design(self) -> (u64, u64) {
        (self.0 >> 24 & 0xff, self.0 >> 4 & 0xfff)
    }

    /// `(1, 2)` for what Arm calls r1p2.
    pub fn revision(self) -> (u64, u64) {
        (self.0 >> 20 & 0xf, self.0 & 0xf)
    }

    /// Whether it is that core, in that revision or a later one.
    pub fn is_at_least(self, other: Self) -> bool {
        self.design() == other.design() && self.revision() >= other.revision()
    }
}

/// What tells one processor from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Processor {
    /// As `CPUID` gives it.
    X86 {
        /// Such as `GenuineIntel`.
        vendor: String,
        /// With its extension.
        family: u32,
        /// With its extension.
        model: u32,
        /// Its revision.
        stepping: u32,
    },
    /// The first CPU of each kind of core.
    Arm(Vec<(Cpu, Midr)>),
    /// Of another architecture, or hidden.
    Unknown,
}

impl Processor {
    /// As in perf, `PERF_CPUID` replaces what the machine says.
    pub(crate) fn of(machine: &Machine, pmus: &[Pmu]) -> Self {
        let chosen = std::env::var("PERF_CPUID").ok().and_then(|text| Self::parse(&text));
        chosen.or_else(|| Self::of_arm(machine, pmus)).or_else(|| Self::of_x86(machine)).unwrap_or(Self::Unknown)
    }

    /// Reads what it displays.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if let Some(midr) = parse_number(text) {
            return Some(Self::Arm(vec![(Cpu(0), Midr(midr))]));
        }
        let mut parts = text.split('-');
        Some(Self::X86 {
            vendor: parts.next()?.to_owned(),
            family: parts.next()?.parse().ok()?,
            model: u32::from_str_radix(parts.next()?, 16).ok()?,
            stepping: parts.next().map_or(Some(0), |stepping| u32::from_str_radix(stepping, 16).ok())?,
        })
    }

    fn of_x86(machine: &Machine) -> Option<Self> {
        let field = |name| machine.proc_field("cpuinfo", name);
        let number = |name| field(name)?.parse().ok();
        Some(Self::X86 {
            vendor: field("vendor_id")?,
            family: number("cpu family")?,
            model: number("model")?,
            stepping: number("stepping").unwrap_or(0),
        })
    }

    fn of_arm(machine: &Machine, pmus: &[Pmu]) -> Option<Self> {
        let midr_of = |cpu: Cpu| {
            let path = machine.sys.join(format!("devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"));
            Some((cpu, Midr(parse_number(&read_text(path)?)?)))
        };
        let first_cpus = pmus.iter().filter(|pmu| pmu.is_core).filter_map(|pmu| pmu.cpus.as_ref()?.first().copied());
        let cores: Vec<_> = first_cpus.filter_map(midr_of).collect();
        Some(Self::Arm(if cores.is_empty() { vec![midr_of(Cpu(0))?] } else { cores }))
    }

    /// Of each kind of core; none on x86.
    pub fn midrs(&self) -> impl Iterator<Item = Midr> {
        let cores = if let Self::Arm(cores) = self { &cores[..] } else { &[] };
        cores.iter().map(|(_, midr)| *midr)
    }

    /// Of the cores that a PMU is on.
    pub(crate) fn midr_of(&self, pmu: &Pmu) -> Option<Midr> {
        let Self::Arm(cores) = self else { return None };
        let is_covered = |cpu: &Cpu| pmu.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu));
        cores.iter().find(|(cpu, _)| pmu.is_core && is_covered(cpu)).map(|(_, midr)| *midr)
    }

    /// Whether it is by this vendor, as `CPUID` names them.
    pub fn is_by(&self, name: &str) -> bool {
        matches!(self, Self::X86 { vendor, .. } if vendor == name)
    }

    /// Whether a table's key stands for it: a `MIDR`, or a regular expression such as `GenuineIntel-6-55-[01234]`.
    pub(crate) fn matches(&self, key: &str) -> bool {
        let Self::X86 { vendor, family, model, stepping } = self else {
            return parse_number(key).is_some_and(|wanted| self.midrs().any(|midr| midr.is_at_least(Midr(wanted))));
        };
        let Ok(pattern) = regex_lite::Regex::new(&format!("^(?:{key})$")) else { return false };
        let models = [format!("{vendor}-{family}-{model:X}"), format!("{vendor}-{family}-{model:02X}")];
        models.iter().any(|model| pattern.is_match(model) || pattern.is_match(&format!("{model}-{stepping:X}")))
    }
}

/// As the tables' maps write it.
impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::X86 { vendor, family, model, stepping } => {
                write!(f, "{}-{family}-{model:X}-{stepping:X}", printable(vendor))
            }
            Self::Arm(_) => {
                let kinds: Vec<String> = self.midrs().map(|Midr(register)| format!("{register:#010x}")).collect();
                f.write_str(&kinds.join("+"))
            }
            Self::Unknown => f.write_str("unknown"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_matches_a_whole_model_with_or_without_its_stepping() {
        let matches = |name, key| Processor::parse(name).unwrap().matches(key);
        assert!(matches("GenuineIntel-6-55-4", "GenuineIntel-6-55-[01234]"));
        assert!(!matches("GenuineIntel-6-55-7", "GenuineIntel-6-55-[01234]"));
        assert!(matches("GenuineIntel-6-9A-3", "GenuineIntel-6-(97|9A)"));
        assert!(matches("GenuineIntel-19-1-0", "GenuineIntel-19-01"));
        assert!(!matches("GenuineIntel-6-5E-3", "GenuineIntel-6-5"));
        assert!(!matches("GenuineIntel-6-5E-3", "("));
    }

    #[test]
    fn a_midr_matches_its_own_revision_and_later_ones() {
        let core = Processor::parse("0x410fd492").unwrap();
        let keys = ["0x00000000410fd490", "0x410fd492", "0x410fd493", "0x410fd4f0"];
        assert_eq!(keys.map(|key| core.matches(key)), [true, true, false, false]);
    }
}
