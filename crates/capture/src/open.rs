//! Opens one event, giving up what this kernel or this user cannot have.

use crate::sys::{self, Request, Subject};
use oxperf_base::{Error, Result};
use oxperf_events::EventSpec;
use oxperf_format::attr::{Attr, AttrFlags, ReadFormat, SampleType, pmu_type};
use rustix::io::Errno;
use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

pub fn open(
    spec: &EventSpec,
    subject: Subject,
    cpu: Option<u32>,
    leader: Option<BorrowedFd>,
) -> Result<OwnedFd, Errno> {
    let Some(probe) = &spec.probe else { return sys::perf_event_open(&spec.attr, subject, cpu, leader, None) };
    let target = CString::new(&**probe.path.as_ref().unwrap_or(&probe.function)).map_err(|_| Errno::INVAL)?;
    sys::perf_event_open(&Attr { config2: probe.offset, ..spec.attr }, subject, cpu, leader, Some(&target))
}

/// Like [`open`], but changes the event until the kernel takes it. If that never happens, the event is left as it was.
pub fn negotiate(
    spec: &mut EventSpec,
    subject: Subject,
    cpu: Option<u32>,
    leader: Option<BorrowedFd>,
) -> Result<OwnedFd, Errno> {
    let mut trial = spec.clone();
    if trial.wants_precision && trial.attr.pmu_type != pmu_type::SOFTWARE {
        trial.attr.set_precise_ip(3);
    }
    let mut was_refused = false;
    loop {
        let error = match open(&trial, subject, cpu, leader) {
            Ok(event) => {
                *spec = EventSpec { wants_precision: false, ..trial };
                return Ok(event);
            }
            Err(error) => error,
        };
        was_refused |= error == Errno::ACCESS;
        if !concede(&mut trial, error) {
            // An event that cannot leave out the kernel is invalid without it, but the cause is the refusal.
            return Err(if was_refused && error == Errno::INVAL { Errno::ACCESS } else { error });
        }
    }
}

/// Gives up one thing that may have caused the error, the least missed first.
fn concede(spec: &mut EventSpec, error: Errno) -> bool {
    let attr = &mut spec.attr;
    // These happen only in the kernel, so without it they would count nothing, and say nothing about why.
    let needs_kernel = attr.pmu_type == pmu_type::TRACEPOINT && attr.samples(SampleType::RAW);
    match error {
        Errno::ACCESS
            if attr.has(AttrFlags::EXCLUDE_KERNEL)
                && attr.samples(SampleType::CALLCHAIN)
                && !attr.has(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL) =>
        {
            attr.set(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL, true);
        }
        Errno::ACCESS if !spec.has_levels && !attr.has(AttrFlags::EXCLUDE_KERNEL) && !needs_kernel => {
            attr.set(AttrFlags::USER_ONLY, true);
            spec.add_to_name("u");
        }
        Errno::INVAL | Errno::OPNOTSUPP if spec.wants_precision && attr.precise_ip() > 0 => {
            attr.set_precise_ip(attr.precise_ip() - 1)
        }
        Errno::INVAL if attr.has(AttrFlags::INHERIT) && attr.samples(SampleType::READ) => {
            attr.set(AttrFlags::INHERIT, false)
        }
        Errno::INVAL if attr.read_format.contains(ReadFormat::LOST) => attr.read_format &= !ReadFormat::LOST,
        Errno::INVAL if attr.has(AttrFlags::BUILD_ID) => attr.set(AttrFlags::BUILD_ID, false),
        Errno::INVAL if attr.samples(SampleType::WEIGHT_STRUCT) => {
            attr.sample_type ^= SampleType::WEIGHT_STRUCT | SampleType::WEIGHT
        }
        _ => return false,
    }
    true
}

/// Whether the kernel was left out although the user had not asked for that.
pub fn lost_kernel(spec: &EventSpec) -> bool {
    !spec.has_levels && spec.attr.has(AttrFlags::EXCLUDE_KERNEL)
}

/// Whether an error means that the machine cannot count the event at all.
pub fn is_unsupported(error: Errno) -> bool {
    matches!(error, Errno::NOENT | Errno::NXIO | Errno::NODEV | Errno::OPNOTSUPP | Errno::INVAL)
}

/// Gives a tracepoint the filters that are in ftrace's language.
pub fn set_ftrace_filter(spec: &EventSpec, event: &OwnedFd) -> Result<()> {
    if spec.filters.is_empty() {
        return Ok(());
    }
    let text = spec.filters.iter().map(|filter| format!("({filter})")).collect::<Vec<_>>().join(" && ");
    let outcome = CString::new(&*text)
        .map_err(|_| Errno::INVAL)
        .and_then(|text| sys::event_ioctl(event.as_fd(), Request::SetFilter(&text)));
    outcome.map_err(|error| {
        Error::new(format!(
            "the kernel refuses the filter {} on `{}`: {error}",
            oxperf_base::text::printable(&text),
            spec.name
        ))
        .help("a tracepoint's filter compares its fields, as in `prev_pid == 1 && next_comm ~ \"sh*\"`")
    })
}
