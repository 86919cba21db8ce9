//! The part of making a callchain that is about the frames of languages.

use crate::languages::{InterpreterSample, Link, MachineRuntimes, Marks, Runtimes, Weaver, is_generated};
use foldhash::HashMap;
use oxperf_analysis::feed::Observation;
use oxperf_analysis::stacks::Unwinder;
use oxperf_base::{LanguageGap, LanguageGaps, Pid, Tid, Tier};
use oxperf_symbols::unwind::End;
use std::sync::Arc;

pub struct Languages {
    pub marks: Marks,
    runtimes: Arc<dyn Runtimes>,
    machine: MachineRuntimes,
    weaver: Weaver,
    /// The threads that have had an interpreter's frames, with its name.
    interpreting: HashMap<Tid, Arc<str>>,
}

impl Languages {
    pub fn new(runtimes: Arc<dyn Runtimes>) -> Self {
        Self {
            marks: Marks::default(),
            runtimes,
            machine: MachineRuntimes::default(),
            weaver: Weaver::default(),
            interpreting: HashMap::default(),
        }
    }

    /// A process goes with its main thread.
    pub fn forget(&mut self, tid: Tid) {
        self.interpreting.remove(&tid);
        self.machine.forget(Pid(tid.0));
    }

    /// Unwinds a sample, through the frames of HotSpot and V8 too.
    pub fn unwind(
        &mut self,
        unwinder: &mut Unwinder,
        observation: &Observation,
        gaps: &mut LanguageGaps,
    ) -> Option<End> {
        let Observation { sample, task, .. } = observation;
        let Some(mut helper) = self.machine.helper_for(observation, &*self.runtimes, &mut self.marks, gaps) else {
            return unwinder.unwind(sample, &task.user);
        };
        let end = unwinder.unwind_with(sample, &task.user, &mut helper);
        helper.finish(gaps);
        end
    }

    /// Adds the frames of an interpreter to a sample's stack. Says whether they go on to the thread's start from
    /// code that it has compiled, where the native frames end.
    pub fn weave(
        &mut self,
        stack: &mut Vec<Link>,
        end: End,
        observation: &Observation,
        gaps: &mut LanguageGaps,
    ) -> bool {
        let Observation { sample, task, .. } = observation;
        let Some(InterpreterSample { runtime, reading }) = self.runtimes.take_reading(sample.origin) else {
            if let Some(runtime) = self.interpreting.get(&task.tid) {
                gaps.enter(LanguageGap::NotRead, runtime, 1);
            }
            return false;
        };
        let mut reading = match reading {
            Ok(Some(reading)) => reading,
            Ok(None) => return false,
            Err(gap) => {
                gaps.enter(gap, &runtime, 1);
                return false;
            }
        };
        let ends_in_compiled_code = stack.last().is_some_and(|link| is_generated(link, &task.user));
        if ends_in_compiled_code
            && let Some(innermost) = reading.calls.first_mut().and_then(|call| call.frames.first_mut())
        {
            innermost.tier = Tier::Compiled;
            // Such code notes where it is only before it calls.
            innermost.line = if stack.len() == 1 { 0 } else { innermost.line };
        }
        let is_woven = self.weaver.weave(stack, end == End::Root, &reading, &task.user, &mut self.marks).is_some();
        if is_woven && reading.calls.is_empty() {
            self.interpreting.remove(&task.tid);
            return false;
        }
        gaps.enter(if is_woven { LanguageGap::None } else { LanguageGap::Disagreed }, &runtime, 1);
        self.interpreting.insert(task.tid, runtime);
        is_woven && ends_in_compiled_code && !reading.is_cut
    }
}
