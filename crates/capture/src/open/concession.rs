//! What can be given up when the kernel refuses an event.

use oxperf_events::EventSpec;
use oxperf_format::attr::{AttrFlags, ReadFormat, SampleType, pmu_type};
use rustix::io::Errno;
use std::fmt;

/// Something that an event can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Concession {
    KernelCallchains,
    Kernel,
    LostCount,
    BuildIds,
    WeightParts,
    /// This level, for the one below it.
    Precision(u8),
    Children,
}

impl Concession {
    /// The least missed of those that may have caused an error.
    pub fn after(error: Errno, spec: &EventSpec) -> Option<Self> {
        let attr = &spec.attr;
        // These happen only in the kernel, so without it they would count nothing, and say nothing about why.
        let needs_kernel = attr.pmu_type == pmu_type::TRACEPOINT && attr.samples(SampleType::RAW);
        let has_kernel_callchains =
            attr.samples(SampleType::CALLCHAIN) && !attr.has(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL);
        Some(match error {
            Errno::ACCESS if attr.has(AttrFlags::EXCLUDE_KERNEL) && has_kernel_callchains => Self::KernelCallchains,
            Errno::ACCESS if !spec.has_levels && !attr.has(AttrFlags::EXCLUDE_KERNEL) && !needs_kernel => Self::Kernel,
            Errno::INVAL if attr.read_format.contains(ReadFormat::LOST) => Self::LostCount,
            Errno::INVAL if attr.has(AttrFlags::BUILD_ID) => Self::BuildIds,
            Errno::INVAL if attr.samples(SampleType::WEIGHT_STRUCT) => Self::WeightParts,
            // AMD's driver says ENOENT for an event that IBS cannot stand in for.
            Errno::INVAL | Errno::OPNOTSUPP | Errno::NOENT if spec.wants_precision && attr.precise_ip() > 0 => {
                Self::Precision(attr.precise_ip())
            }
            Errno::INVAL if attr.has(AttrFlags::INHERIT) && attr.samples(SampleType::READ) => Self::Children,
            _ => return None,
        })
    }

    fn apply(self, spec: &mut EventSpec) {
        let attr = &mut spec.attr;
        match self {
            Self::KernelCallchains => attr.set(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL, true),
            Self::Kernel => {
                attr.set(AttrFlags::USER_ONLY, true);
                spec.add_to_name("u");
            }
            Self::LostCount => attr.read_format.remove(ReadFormat::LOST),
            Self::BuildIds => attr.set(AttrFlags::BUILD_ID, false),
            Self::WeightParts => attr.sample_type = (attr.sample_type - SampleType::WEIGHT_STRUCT) | SampleType::WEIGHT,
            Self::Precision(level) => attr.set_precise_ip(attr.precise_ip().min(level - 1)),
            Self::Children => attr.set(AttrFlags::INHERIT, false),
        }
    }

    /// Whether its errno has no other cause.
    pub fn is_certain(self) -> bool {
        matches!(self, Self::Kernel | Self::KernelCallchains)
    }
}

impl fmt::Display for Concession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::KernelCallchains => "the kernel's part of callchains (exclude_callchain_kernel)",
            Self::Kernel => "the kernel and the hypervisor (exclude_kernel, exclude_hv)",
            Self::LostCount => "the count of lost samples (read_format LOST)",
            Self::BuildIds => "build ids in the records of mappings (build_id)",
            Self::WeightParts => "the parts of a weight (sample_type WEIGHT_STRUCT)",
            Self::Precision(level) => return write!(f, "precision of level {level} (precise_ip)"),
            Self::Children => "following children (inherit)",
        })
    }
}

pub(super) fn without(wanted: &EventSpec, concessions: &[Concession]) -> EventSpec {
    let mut spec = wanted.clone();
    for concession in concessions {
        concession.apply(&mut spec);
    }
    spec
}
