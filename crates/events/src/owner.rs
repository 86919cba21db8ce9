//! Which PMUs an event or a metric of a table is for.

use crate::pmu::Pmu;
use crate::processor::{Midr, Processor};

/// The PMUs that a table means.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    /// Every kind of core.
    #[default]
    Cores,
    /// One kind of core, but nothing says which. Where there are several, the user must.
    SomeCore,
    /// Those with this name, or of this family.
    Unit(String),
    /// The cores of this design.
    ArmCores(Midr),
}

/// The tables' names of units, where the kernel has another.
#[rustfmt::skip]
const KERNEL_NAMES: [(&str, &str); 10] = [
    ("cbo", "cbox"), ("hac_cbo", "hac_cbox"), ("sbo", "sbox"), ("qpi ll", "qpi"), ("upi ll", "upi"), ("imph-u", "arb"),
    ("l3pmc", "amd_l3"), ("dfpmc", "amd_df"), ("umcpmc", "amd_umc"), ("mchbm", "hbm"),
];

impl Owner {
    /// For the `Unit` of a table.
    pub(crate) fn of_unit(unit: &str) -> Self {
        let unit = unit.to_lowercase();
        match KERNEL_NAMES.iter().find(|(name, _)| *name == unit) {
            Some((_, kernels)) => Self::Unit((*kernels).to_owned()),
            None if unit == "cpu" || unit == "default_core" => Self::Cores,
            None => Self::Unit(unit),
        }
    }

    pub(crate) fn includes(&self, pmu: &Pmu, processor: &Processor) -> bool {
        match self {
            Self::Cores | Self::SomeCore => pmu.is_core,
            Self::ArmCores(design) => processor.midr_of(pmu).is_some_and(|midr| midr.design() == design.design()),
            // A hybrid processor with one kind of core turned off has one PMU, and only big cores count slots.
            Self::Unit(unit) if pmu.name == "cpu" => {
                unit == if pmu.has_event("slots") { "cpu_core" } else { "cpu_atom" }
            }
            // The clock of a client's uncore has been in units of three names.
            Self::Unit(unit) if unit == "ncu" => {
                pmu.family_names().any(|name| ["ncu", "clock", "cncu"].contains(&name))
            }
            // `hisi_sccl,ddrc` means `hisi_sccl1_ddrc0` and its kin.
            Self::Unit(unit) if unit.contains(',') => unit.split(',').all(|part| pmu.name.contains(part)),
            Self::Unit(unit) => pmu.family_names().any(|name| name.eq_ignore_ascii_case(unit)),
        }
    }

    /// What `list` calls it on a machine without it.
    pub(crate) fn name(&self) -> &str {
        if let Self::Unit(unit) = self { unit } else { "cpu" }
    }
}
