//! A tracepoint whose records come to us through a program, and so miss the kernel's own filter and period.

use crate::host::{EventCommand, Kernel, OpenRequest};
use oxperf_base::{Error, Result};
use oxperf_bpf::filter::Installed;
use oxperf_events::EventSpec;
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type};
use oxperf_format::record::{HEADER_SIZE, Record};
use oxperf_format::sample::Sample;
use oxperf_format::tracepoint::predicate::Predicate;
use oxperf_format::tracepoint::{Field, Format};
use std::os::fd::{AsFd, OwnedFd};

pub(super) struct RelayedTracepoint {
    predicates: Vec<Predicate>,
    /// The field that is a record's weight, where that is not 1.
    weight: Option<Field>,
    matches: u64,
    /// The events that the programs hang on. They are never enabled.
    _anchors: Vec<OwnedFd>,
}

impl RelayedTracepoint {
    pub fn attach(kernel: &Kernel, spec: &EventSpec, format: &Format, installed: &Installed) -> Result<Self> {
        let attr = Attr { flags: AttrFlags::DISABLED, ..Attr::new(pmu_type::TRACEPOINT, spec.attr.config) };
        let refusal = |error| {
            Error::io(format_args!("cannot filter `{}`", spec.name), error)
                .help("a probe takes only filters on its own fields")
        };
        let mut anchors = Vec::new();
        for program in installed.prefetcher().into_iter().chain([installed.program()]) {
            let anchor = kernel.open(&OpenRequest::on_calling_thread(attr)).map_err(refusal)?;
            kernel.control(anchor.as_fd(), EventCommand::SetBpf(program)).map_err(refusal)?;
            anchors.push(anchor);
        }
        let mut predicates = Vec::new();
        for text in &spec.filters {
            predicates.push(Predicate::parse(text, format).ok_or_else(|| {
                Error::at(format_args!("invalid filter on `{}`", spec.name), text, 0..text.len()).help(
                    "beside a filter on the running task or its locks, a filter can compare the tracepoint's own \
                     fields and `cpu`",
                )
            })?);
        }
        let weight = spec.tracepoint.as_ref().and_then(|tracepoint| format.field(tracepoint.weight_field()?)).cloned();
        Ok(Self { predicates, weight, matches: 0, _anchors: anchors })
    }

    /// Gives a sample as the tracepoint would have, or nothing if it would not have.
    pub fn restore(&mut self, attr: &Attr, record: Record) -> Option<Vec<u8>> {
        let mut sample = Sample::parse(attr, record.body())?;
        if !self.predicates.iter().all(|predicate| predicate.matches(sample.raw, sample.origin.cpu.0)) {
            return None;
        }
        self.matches += 1;
        // As in the kernel, samples that carry their weight are all kept.
        if !attr.samples(SampleType::PERIOD) && !self.matches.is_multiple_of(attr.sample_period) {
            return None;
        }
        sample.period = self.weight.as_ref().map_or(1, |field| field.number(sample.raw));
        let mut bytes = record.bytes[..HEADER_SIZE].to_vec();
        sample.append_head(attr, &mut bytes);
        bytes.extend(&record.bytes[bytes.len()..]);
        Some(bytes)
    }
}
