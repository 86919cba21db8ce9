//! Opens one event, giving up what this kernel or this user cannot have, and nothing else.
//!
//! One errno stands for many refusals. So things are given up until the kernel takes the event, and then each is asked
//! for again.

use super::concession::{Concession, without};
use super::diagnosis::is_hardware;
use crate::host::Kernel;
use crate::sys::EventScope;
use log::Level;
use oxperf_base::Cpu;
use oxperf_events::EventSpec;
use oxperf_format::attr::{Attr, AttrFlags, pmu_type};
use rustix::io::Errno;
use std::fmt;
use std::os::fd::{BorrowedFd, OwnedFd};

const MOST_PRECISE: u8 = 3;

/// Whether an event takes a counter of a core.
fn is_of_cores(spec: &EventSpec) -> bool {
    is_hardware(&spec.attr) || spec.core_kind.is_some()
}

/// Asks for the same event in a way that some drivers need, and says in which.
fn rephrase(spec: &mut EventSpec, error: Errno) -> Option<&'static str> {
    match error {
        Errno::NOENT => {
            (spec.attr.pmu_type, spec.attr.config) = spec.native_code.take()?;
            Some("by its PMU's own code, as older drivers of Arm's cores need")
        }
        Errno::INVAL | Errno::OPNOTSUPP
            if is_of_cores(spec) && !spec.attr.has(AttrFlags::EXCLUDE_GUEST | AttrFlags::EXCLUDE_HOST) =>
        {
            spec.attr.set(AttrFlags::EXCLUDE_GUEST, true);
            Some("without virtual machines, as Apple's cores need (exclude_guest)")
        }
        _ => None,
    }
}

/// Where an event is tried. The descriptor that comes of it is not the one to count with.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub kernel: &'a Kernel,
    pub scope: EventScope<'a>,
    pub cpu: Option<Cpu>,
    pub leader: Option<BorrowedFd<'a>>,
    /// Of the log's lines about each step.
    pub verbosity: Level,
}

impl Attempt<'_> {
    /// Changes the event until the kernel takes it. If that never happens, the event is left as it was.
    pub fn open_with_fallbacks(self, spec: &mut EventSpec) -> Result<OwnedFd, Errno> {
        let mut wanted = spec.clone();
        if wanted.wants_precision && wanted.attr.pmu_type != pmu_type::SOFTWARE {
            wanted.attr.set_precise_ip(MOST_PRECISE);
        }
        if self.misreads_pmu_in_config(&wanted.attr) {
            let way = rephrase(&mut wanted, Errno::NOENT).ok_or(Errno::NOENT)?;
            self.say(spec, format_args!("the kernel takes no PMU in a generic event; asking for it {way}"));
        }
        loop {
            let error = match self.concede(&wanted) {
                Ok((descriptor, mut concessions)) => {
                    let descriptor = self.take_back(&wanted, &mut concessions, descriptor)?;
                    *spec = EventSpec { wants_precision: false, ..without(&wanted, &concessions) };
                    return Ok(descriptor);
                }
                Err(error) => error,
            };
            let Some(way) = rephrase(&mut wanted, error) else {
                self.say(spec, format_args!("there is nothing more to give up"));
                return Err(error);
            };
            self.say(spec, format_args!("starting over, {way}"));
        }
    }

    /// Arm's driver takes a PMU in the high half of a config from Linux 6.6 on. Before 5.13 it would accept an event of
    /// a cache, and count it on whichever cores come first, so it is asked about cycles.
    fn misreads_pmu_in_config(self, attr: &Attr) -> bool {
        let pmu = attr.config >> 32;
        let cycles =
            Attr { flags: AttrFlags::USER_ONLY | AttrFlags::EXCLUDE_GUEST, ..Attr::new(pmu_type::HARDWARE, pmu << 32) };
        let is_generic = matches!(attr.pmu_type, pmu_type::HARDWARE | pmu_type::HW_CACHE);
        is_generic && pmu != 0 && matches!(self.kernel.try_event(cycles), Err(Errno::NOENT | Errno::INVAL))
    }

    fn say(self, spec: &EventSpec, step: fmt::Arguments) {
        log::log!(self.verbosity, "`{}`: {step}", spec.name);
    }

    fn open(self, mut spec: EventSpec) -> Result<OwnedFd, Errno> {
        // Arm's driver would check a group without a leader that is off, and accept one that can never be on.
        if spec.attr.has(AttrFlags::DISABLED) && spec.attr.pmu_type != pmu_type::SOFTWARE {
            spec.attr.set(AttrFlags::ENABLE_ON_EXEC, true);
        }
        self.kernel.open_spec(&spec, self.scope, self.cpu, self.leader)
    }

    /// Gives up one thing after another.
    fn concede(self, wanted: &EventSpec) -> Result<(OwnedFd, Vec<Concession>), Errno> {
        let mut concessions = Vec::new();
        loop {
            let spec = without(wanted, &concessions);
            let error = match self.open(spec.clone()) {
                Ok(descriptor) => return Ok((descriptor, concessions)),
                Err(error) => error,
            };
            let Some(concession) = Concession::after(error, &spec) else {
                self.say(wanted, format_args!("the kernel answers: {error}"));
                // An event that cannot leave out the kernel is invalid without it, but the cause is the denial.
                let may_need_kernel = self.leader.is_none() && !is_of_cores(&spec);
                let is_denied = error == Errno::INVAL && may_need_kernel && concessions.contains(&Concession::Kernel);
                return Err(if is_denied { Errno::ACCESS } else { error });
            };
            self.say(wanted, format_args!("the kernel answers: {error}; trying without {concession}"));
            concessions.push(concession);
        }
    }

    /// Asks again for all but the last of what was given up, the most missed first.
    fn take_back(
        self,
        wanted: &EventSpec,
        concessions: &mut Vec<Concession>,
        opened: OwnedFd,
    ) -> Result<OwnedFd, Errno> {
        let mut opened = Some(opened);
        for index in (0..concessions.len().saturating_sub(1)).rev() {
            let mut fewer = concessions.clone();
            let concession = fewer.remove(index);
            let spec = without(wanted, &fewer);
            if concession.is_certain() || spec == without(wanted, concessions) {
                continue;
            }
            // A member's earlier form would take the counter that it needs.
            opened.take_if(|_| self.leader.is_some());
            if let Ok(descriptor) = self.open(spec) {
                self.say(wanted, format_args!("the kernel takes it with {concession} after all"));
                (opened, *concessions) = (Some(descriptor), fewer);
            }
        }
        opened.map_or_else(|| self.open(without(wanted, concessions)), Ok)
    }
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
    use oxperf_format::attr::{ReadFormat, SampleType};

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
        let scope = EventScope::CallingThread;
        let attempt = Attempt { kernel: &host.kernel, scope, cpu: None, leader: None, verbosity: Level::Debug };
        let outcome = attempt.open_with_fallbacks(&mut spec);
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
        let ticks = EventSpec::new("msr/tsc/", Attr::new(9, 0));
        let outcome = settle(ticks.clone(), |request| deny_kernel(request).or(Some(Errno::INVAL)));
        assert_eq!(outcome, (ticks, Err(Errno::ACCESS)));
    }

    /// What an event has of each thing that a kernel may refuse, a bit for each. Precision is in the lowest two.
    fn features(attr: &Attr) -> u64 {
        let others = [
            attr.read_format.contains(ReadFormat::LOST),
            attr.has(AttrFlags::BUILD_ID),
            attr.samples(SampleType::WEIGHT_STRUCT),
            attr.has(AttrFlags::INHERIT),
            !attr.has(AttrFlags::EXCLUDE_GUEST),
            !attr.has(AttrFlags::EXCLUDE_KERNEL),
        ];
        others.iter().rev().fold(0, |bits, has_it| bits << 1 | u64::from(*has_it)) << 2 | u64::from(attr.precise_ip())
    }

    /// `config1` has the features that this kernel takes, and `config2` its errno for too much precision.
    fn take_only_some(OpenRequest { attr, .. }: &OpenRequest) -> Option<Errno> {
        const KERNEL: u64 = 0x80;
        match (features(attr) & !attr.config1) & !3 {
            KERNEL => Some(Errno::ACCESS),
            0 => (features(attr) & 3 > attr.config1 & 3).then(|| Errno::from_raw_os_error(attr.config2 as i32)),
            _ => Some(Errno::INVAL),
        }
    }

    #[test]
    fn in_every_combination_of_refusals_only_what_is_refused_is_given_up() {
        let host = Simulation::new(take_only_some).host();
        let scope = EventScope::CallingThread;
        let attempt = Attempt { kernel: &host.kernel, scope, cpu: None, leader: None, verbosity: Level::Debug };
        for error in [Errno::INVAL, Errno::OPNOTSUPP, Errno::NOENT] {
            for taken in 0..=0xff {
                let mut spec = modern_event();
                spec.attr.sample_type |= SampleType::READ;
                (spec.attr.config1, spec.attr.config2) = (taken, error.raw_os_error() as u64);
                attempt.open_with_fallbacks(&mut spec).unwrap();
                assert_eq!(features(&spec.attr), taken, "{error}");
            }
        }
    }
}
