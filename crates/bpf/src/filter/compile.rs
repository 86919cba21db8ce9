//! Turns the filters of a run into straight-line code, and finds out what each test needs from this kernel.

use super::model::{Comparison, Filter, Next, Subject, Test};
use super::reader::{TermReader, bits};
use super::satisfy;
use crate::builder::{Builder, Label};
use crate::kernel::Kernel;
use crate::locks::{RcuDepth, Tracker};
use oxperf_base::Result;
use oxperf_format::attr::pmu_type;

/// Compiles all filters of one run, which share one set of lock hooks.
pub struct Compiler {
    /// What the programs are specialised for.
    pub kernel: Kernel,
    /// Answers the filters' questions about locks.
    pub tracker: Tracker,
}

/// How one test gets its answer.
enum Method {
    Compare(TermReader, Comparison),
    /// By the number of the tracker's question.
    Ask(usize),
}

/// A filter whose every name has been found in this kernel.
pub struct Resolved<'a> {
    filter: &'a Filter,
    pub(super) subject: Subject<'a>,
    /// One for each step.
    methods: Vec<Method>,
}

impl Compiler {
    /// Loads nothing yet.
    pub fn new(kernel: Kernel) -> Self {
        Self { kernel, tracker: Tracker::default() }
    }

    /// Fails, pointing at the test, if this kernel cannot answer one.
    pub fn resolve<'a>(&mut self, filter: &'a Filter, subject: Subject<'a>) -> Result<Resolved<'a>> {
        let attr = subject.format.is_none().then_some(subject.attr);
        let mut methods = Vec::new();
        for step in &filter.steps {
            let method = match &step.test {
                Test::Compare(comparison) => TermReader::new(comparison.term.quantity, attr, &self.kernel)
                    .map(|reader| Method::Compare(reader, *comparison)),
                Test::Lock(question) => self.tracker.ask(question.clone(), &self.kernel).map(Method::Ask),
            };
            methods.push(method.map_err(|error| step.locate(error))?);
        }
        Ok(Resolved { filter, subject, methods })
    }

    /// Whether the filter needs a lock that is held with interrupts off, while the event comes from an interrupt.
    pub fn is_blind(&self, resolved: &Resolved) -> bool {
        let is_hidden = |step: usize| match resolved.methods[step] {
            Method::Ask(question) => self.tracker.disables_interrupts(question),
            Method::Compare(..) => false,
        };
        resolved.subject.attr.is_clock() && !satisfy::can_keep_without(resolved.filter, &is_hidden)
    }

    /// Writes code that ends at `keep` or at `drop`.
    pub(super) fn write_tests(&self, code: &mut Builder, resolved: &Resolved, keep: Label, drop: Label) {
        let Resolved { filter, subject, methods } = resolved;
        let btf = &self.kernel.btf;
        let starts: Vec<Label> = methods.iter().map(|_| code.label()).collect();
        let label_of = |next| match next {
            Next::Keep => keep,
            Next::Drop => drop,
            Next::Step(step) => starts[step],
        };
        let gathered = if filter.asks_about_locks() { self.tracker.write_gathering(code, btf) } else { 0.into() };
        for ((step, method), start) in filter.steps.iter().zip(methods).zip(&starts) {
            let if_true = label_of(step.if_true);
            code.place(*start);
            code.scope(|code| match method {
                Method::Compare(reader, Comparison { term, relation, constant }) => {
                    let word = reader.write(code);
                    let value = bits(code, word, term.shift, term.largest());
                    code.jump_if(value.compared(*relation, *constant), if_true);
                }
                Method::Ask(question) => {
                    self.tracker.write_answer(code, btf, *question, gathered, self.rcu_depth_of_call(subject), if_true);
                }
            });
            code.jump(label_of(step.if_false));
        }
    }

    /// How deep the kernel goes into RCU on its way to our program.
    fn rcu_depth_of_call(&self, subject: &Subject) -> RcuDepth {
        let btf = &self.kernel.btf;
        match subject.format.map(|format| &*format.system) {
            Some("syscalls") if btf.function("trace_call_bpf_faultable").is_some() => RcuDepth { plain: 1, tracing: 2 },
            Some("syscalls" | "raw_syscalls") if btf.member("tracepoint_ext.faultable").is_some() => {
                RcuDepth { plain: 1, tracing: 1 }
            }
            None if subject.attr.pmu_type == pmu_type::SOFTWARE && !subject.attr.is_clock() => {
                RcuDepth { plain: 2, tracing: 0 }
            }
            _ => RcuDepth { plain: 1, tracing: 0 },
        }
    }
}
