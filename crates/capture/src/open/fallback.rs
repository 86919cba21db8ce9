//! Opens one event, giving up what this kernel or this user cannot have.

use crate::host::Kernel;
use crate::sys::EventScope;
use oxperf_base::Cpu;
use oxperf_events::EventSpec;
use oxperf_format::attr::{AttrFlags, ReadFormat, SampleType, pmu_type};
use rustix::io::Errno;
use std::os::fd::{BorrowedFd, OwnedFd};

const MOST_PRECISE: u8 = 3;

/// Changes the event until the kernel takes it. If that never happens, the event is left as it was.
pub(super) fn open_with_fallbacks(
    kernel: &Kernel,
    spec: &mut EventSpec,
    scope: EventScope,
    cpu: Option<Cpu>,
    leader: Option<BorrowedFd>,
) -> Result<OwnedFd, Errno> {
    let mut trial = spec.clone();
    if trial.wants_precision && trial.attr.pmu_type != pmu_type::SOFTWARE {
        trial.attr.set_precise_ip(MOST_PRECISE);
    }
    let mut was_denied = false;
    loop {
        let error = match kernel.open_spec(&trial, scope, cpu, leader) {
            Ok(event) => {
                *spec = EventSpec { wants_precision: false, ..trial };
                return Ok(event);
            }
            Err(error) => error,
        };
        was_denied |= error == Errno::ACCESS;
        let Some(given_up) = give_up_one_thing(&mut trial, error) else {
            log::debug!("`{}`: the kernel answers: {error}; there is nothing more to give up", spec.name);
            // An event that cannot leave out the kernel is invalid without it, but the cause is the denial.
            return Err(if was_denied && error == Errno::INVAL { Errno::ACCESS } else { error });
        };
        log::debug!("`{}`: the kernel answers: {error}; trying without {given_up}", spec.name);
    }
}

/// Gives up one thing that may have caused the error, the least missed first, and says which.
fn give_up_one_thing(spec: &mut EventSpec, error: Errno) -> Option<String> {
    let attr = &mut spec.attr;
    // These happen only in the kernel, so without it they would count nothing, and say nothing about why.
    let needs_kernel = attr.pmu_type == pmu_type::TRACEPOINT && attr.samples(SampleType::RAW);
    let has_kernel_callchains = attr.samples(SampleType::CALLCHAIN) && !attr.has(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL);
    let given_up = match error {
        Errno::ACCESS if attr.has(AttrFlags::EXCLUDE_KERNEL) && has_kernel_callchains => {
            attr.set(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL, true);
            "the kernel's part of callchains (exclude_callchain_kernel)"
        }
        Errno::ACCESS if !spec.has_levels && !attr.has(AttrFlags::EXCLUDE_KERNEL) && !needs_kernel => {
            attr.set(AttrFlags::USER_ONLY, true);
            spec.add_to_name("u");
            "the kernel and the hypervisor (exclude_kernel, exclude_hv)"
        }
        Errno::INVAL | Errno::OPNOTSUPP if spec.wants_precision && attr.precise_ip() > 0 => {
            let level = attr.precise_ip();
            attr.set_precise_ip(level - 1);
            return Some(format!("precision of level {level} (precise_ip)"));
        }
        Errno::INVAL if attr.has(AttrFlags::INHERIT) && attr.samples(SampleType::READ) => {
            attr.set(AttrFlags::INHERIT, false);
            "following children (inherit)"
        }
        Errno::INVAL if attr.read_format.contains(ReadFormat::LOST) => {
            attr.read_format.remove(ReadFormat::LOST);
            "the count of lost samples (read_format LOST)"
        }
        Errno::INVAL if attr.has(AttrFlags::BUILD_ID) => {
            attr.set(AttrFlags::BUILD_ID, false);
            "build ids in the records of mappings (build_id)"
        }
        Errno::INVAL if attr.samples(SampleType::WEIGHT_STRUCT) => {
            attr.sample_type.remove(SampleType::WEIGHT_STRUCT);
            attr.sample_type.insert(SampleType::WEIGHT);
            "the parts of a weight (sample_type WEIGHT_STRUCT)"
        }
        _ => return None,
    };
    Some(given_up.to_owned())
}

/// Whether the kernel was left out although the user had not asked for that.
pub(crate) fn lacks_kernel(spec: &EventSpec) -> bool {
    !spec.has_levels && spec.attr.has(AttrFlags::EXCLUDE_KERNEL)
}

/// Whether an error means that the machine cannot count the event at all.
pub(crate) fn is_unsupported(error: Errno) -> bool {
    matches!(error, Errno::NOENT | Errno::NXIO | Errno::NODEV | Errno::OPNOTSUPP | Errno::INVAL)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::open::simulated::Simulation;
    use crate::sys::OpenRequest;
    use oxperf_format::attr::Attr;

    /// `cycles:P`, with all that a new kernel has.
    fn modern_event() -> EventSpec {
        let attr = Attr {
            flags: AttrFlags::INHERIT | AttrFlags::BUILD_ID,
            sample_type: SampleType::CALLCHAIN | SampleType::WEIGHT_STRUCT,
            read_format: ReadFormat::ID | ReadFormat::LOST,
            ..Attr::new(pmu_type::HARDWARE, 0)
        };
        EventSpec { wants_precision: true, ..EventSpec::new("cycles:P", attr) }
    }

    fn settle(mut spec: EventSpec, refuse: fn(&OpenRequest) -> Option<Errno>) -> (EventSpec, Result<(), Errno>) {
        let host = Simulation::new(refuse).host();
        let outcome = open_with_fallbacks(&host.kernel, &mut spec, EventScope::CallingThread, None, None);
        (spec, outcome.map(drop))
    }

    #[test]
    fn a_kernel_that_takes_everything_gets_everything() {
        let (spec, outcome) = settle(modern_event(), |_| None);
        let mut expected = modern_event().attr;
        expected.set_precise_ip(3);
        assert_eq!((spec.attr, outcome), (expected, Ok(())));
    }

    #[test]
    fn precision_steps_down_to_what_the_pmu_has() {
        let (spec, _) = settle(modern_event(), |request| (request.attr.precise_ip() > 1).then_some(Errno::OPNOTSUPP));
        assert_eq!(spec.attr.precise_ip(), 1);
        assert!(spec.attr.read_format.contains(ReadFormat::LOST));
    }

    #[test]
    fn linux_5_10_gets_nothing_that_came_later() {
        let (spec, outcome) =
            settle(EventSpec { wants_precision: false, ..modern_event() }, |OpenRequest { attr, .. }| {
                let is_too_new = attr.read_format.contains(ReadFormat::LOST)
                    || attr.has(AttrFlags::BUILD_ID)
                    || attr.samples(SampleType::WEIGHT_STRUCT);
                is_too_new.then_some(Errno::INVAL)
            });
        assert_eq!(outcome, Ok(()));
        assert_eq!(spec.attr.flags, AttrFlags::INHERIT);
        assert_eq!(spec.attr.read_format, ReadFormat::ID);
        assert_eq!(spec.attr.sample_type, SampleType::CALLCHAIN | SampleType::WEIGHT);
    }

    fn deny_kernel(request: &OpenRequest) -> Option<Errno> {
        (!request.attr.has(AttrFlags::EXCLUDE_KERNEL)).then_some(Errno::ACCESS)
    }

    #[test]
    fn a_user_who_may_not_see_the_kernel_gets_user_code_under_a_name_that_says_so() {
        let (spec, outcome) = settle(modern_event(), deny_kernel);
        assert_eq!((&*spec.name, outcome), ("cycles:Pu", Ok(())));
        assert!(lacks_kernel(&spec));
    }

    #[test]
    fn levels_that_the_user_chose_are_never_changed() {
        let chosen = EventSpec { has_levels: true, ..modern_event() };
        assert_eq!(settle(chosen.clone(), deny_kernel), (chosen, Err(Errno::ACCESS)));
    }

    #[test]
    fn an_event_that_is_invalid_without_the_kernel_is_reported_as_denied() {
        let (spec, outcome) = settle(modern_event(), |request| deny_kernel(request).or(Some(Errno::INVAL)));
        assert_eq!((spec, outcome), (modern_event(), Err(Errno::ACCESS)));
    }
}
