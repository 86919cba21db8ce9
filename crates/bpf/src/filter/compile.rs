//! Turns the filters of a run into straight-line programs, which share one set of lock hooks.

use super::relay::Relay;
use super::sources::{Reader, bits};
use super::{Audience, Filter, Next, Subject, Test, satisfy};
use crate::Kernel;
use crate::builder::{Builder, Condition, Label};
use crate::locks::Tracker;
use crate::object::{Hook, Map, Program};
use oxperf_base::Result;
use oxperf_format::attr::pmu_type;
use std::os::fd::{AsFd, BorrowedFd};

pub struct Compiler {
    pub kernel: Kernel,
    pub tracker: Tracker,
}

/// How one test gets its answer.
enum Method {
    Read(Reader),
    /// By the number of the tracker's question.
    Ask(usize),
}

/// A filter whose every name has been found in this kernel.
pub struct Resolved<'a> {
    filter: &'a Filter,
    subject: Subject<'a>,
    methods: Vec<Method>,
}

pub struct Installed {
    program: Program,
    dropped: Map,
    relay: Option<Relay>,
    prefetcher: Option<Program>,
}

impl Installed {
    pub fn program(&self) -> BorrowedFd<'_> {
        self.program.descriptor.as_fd()
    }

    /// For a tracepoint: a further program, which has to be put on it first.
    pub fn prefetcher(&self) -> Option<BorrowedFd<'_>> {
        self.prefetcher.as_ref().map(|program| program.descriptor.as_fd())
    }

    /// How often the kernel did not run the filter, because it was running a program already. Not all kernels count that.
    pub fn skipped_runs(&self) -> u64 {
        self.program.skipped_runs()
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.total(0)
    }

    /// For a tracepoint: the `bpf-output` event that gets the matches on a CPU.
    pub fn set_output(&self, cpu: u32, event: BorrowedFd) -> Result<()> {
        self.relay.as_ref().map_or(Ok(()), |relay| relay.outputs.set_event(cpu as usize, event))
    }

    /// A tracepoint's program runs whether or not our events are on, and has to be told.
    pub fn switch(&self, on: bool) {
        if let Some(relay) = &self.relay {
            relay.switch.set(on);
        }
    }
}

impl Compiler {
    pub fn new(kernel: Kernel) -> Self {
        Self { kernel, tracker: Tracker::default() }
    }

    pub fn resolve<'a>(&mut self, filter: &'a Filter, subject: Subject<'a>) -> Result<Resolved<'a>> {
        let attr = subject.format.is_none().then_some(subject.attr);
        let method = |step: &super::Step| {
            let method = match &step.test {
                Test::Compare(term, ..) => Reader::new(term.source, attr, &self.kernel).map(Method::Read),
                Test::Lock(question) => self.tracker.ask(question.clone(), &self.kernel).map(Method::Ask),
            };
            method.map_err(|error| step.locate(error))
        };
        Ok(Resolved { filter, subject, methods: filter.steps.iter().map(method).collect::<Result<_>>()? })
    }

    /// Whether the filter needs a lock that is held with interrupts off, while the event comes from an interrupt.
    pub fn is_blind(&self, resolved: &Resolved) -> bool {
        let is_hidden = |step: usize| matches!(resolved.methods[step], Method::Ask(question) if self.tracker.disables_interrupts(question));
        resolved.subject.attr.is_clock() && !satisfy::can_keep_without(resolved.filter, &is_hidden)
    }

    /// To be called after all filters have been resolved, and before any is installed.
    pub fn attach_hooks(&mut self) -> Result<()> {
        self.tracker.attach(&self.kernel)
    }

    /// `audience` matters only to a tracepoint, whose program runs for everyone.
    pub fn install(&self, resolved: &Resolved, audience: &Audience) -> Result<Installed> {
        let (dropped, format) = (Map::per_cpu(1, 1)?, resolved.subject.format);
        let relay = format.map(|_| Relay::new(self.kernel.cpu_slots())).transpose()?;
        let program = Program::load(if relay.is_some() { Hook::Record } else { Hook::Sample }, |code| {
            if let Some(relay) = &relay {
                relay.switch.write_check(code, 1);
                audience.write_check(code, 1);
            }
            let (keep, drop) = (code.label(), code.label());
            code.scope(|code| self.write_tests(code, resolved, keep, drop));
            code.place(drop);
            code.count(&dropped, 0);
            code.exit(relay.is_some().into());
            code.place(keep);
            relay.as_ref().zip(format).inspect(|(relay, format)| relay.write_copy(code, format));
            code.exit(1);
        })?;
        let prefetcher = relay.as_ref().zip(format).and_then(|(relay, format)| relay.prefetcher(format, audience));
        Ok(Installed { program, dropped, relay, prefetcher })
    }

    fn write_tests(
        &self,
        code: &mut Builder,
        Resolved { filter, subject, methods }: &Resolved,
        keep: Label,
        drop: Label,
    ) {
        let (btf, labels): (_, Vec<Label>) = (&self.kernel.btf, methods.iter().map(|_| code.label()).collect());
        let label = |next| match next {
            Next::Keep => keep,
            Next::Drop => drop,
            Next::Step(step) => labels[step],
        };
        let gathered = if filter.asks_about_locks() { self.tracker.write_gathering(code, btf) } else { 0.into() };
        for ((step, method), own_label) in filter.steps.iter().zip(methods).zip(&labels) {
            code.place(*own_label);
            code.scope(|code| match (&step.test, method) {
                (Test::Compare(term, relation, constant), Method::Read(reader)) => {
                    let word = reader.write(code);
                    let value = bits(code, word, term.shift, term.largest());
                    code.jump_if(Condition(value, *relation, (*constant).into()), label(step.if_true));
                }
                (_, Method::Ask(question)) => {
                    let nesting =
                        if self.tracker.counts_nesting(*question) { self.own_nesting(subject) } else { [0; 2] };
                    self.tracker.write_answer(code, btf, *question, gathered, nesting, label(step.if_true));
                }
                (Test::Lock(_), Method::Read(_)) => unreachable!("a lock is asked about"),
            });
            code.jump(label(step.if_false));
        }
    }

    /// How deep the kernel goes into RCU, and into its tracing flavour, on its way to our program.
    fn own_nesting(&self, subject: &Subject) -> [u64; 2] {
        let has_faultable_calls = self.kernel.btf.function("trace_call_bpf_faultable").is_some();
        match subject.format.map(|format| &*format.system) {
            Some("syscalls") if has_faultable_calls => [1, 2],
            Some("syscalls" | "raw_syscalls") => {
                [1, self.kernel.btf.member("tracepoint_ext.faultable").is_some().into()]
            }
            None if subject.attr.pmu_type == pmu_type::SOFTWARE && !subject.attr.is_clock() => [2, 0],
            _ => [1, 0],
        }
    }
}
