//! Names for the routines that share one blob, such as those that copy arrays or compute digests.

use super::layout::Layout;
use super::naming;
use crate::{Fields, Memory};
use foldhash::HashMap;
use oxperf_base::{Address, LanguageFrame, LanguageFunction, Tier};
use std::sync::Arc;

/// A JVM has a few hundred routines.
const MOST_ENTRIES: usize = 4096;

/// The names that have been looked up.
pub struct StubNames {
    by_entry: HashMap<Address, Option<Arc<LanguageFunction>>>,
    interpreter: Arc<LanguageFunction>,
    unmounted: Arc<LanguageFunction>,
}

impl StubNames {
    /// The stub through which C++ calls Java goes by where Java returns to.
    pub fn new(layout: &Layout) -> Self {
        let call_stub = (layout.call_stub_return, Some(Arc::new(naming::stub("call_stub"))));
        Self {
            by_entry: HashMap::from_iter([call_stub]),
            interpreter: Arc::new(naming::stub("Interpreter")),
            unmounted: Arc::new(naming::stub("[unmounted frames]")),
        }
    }

    /// The routine that starts at `entry`, if the tables list it.
    pub fn at(&mut self, entry: Address, layout: &Layout, memory: &dyn Memory) -> Option<&Arc<LanguageFunction>> {
        if self.by_entry.len() < MOST_ENTRIES {
            self.by_entry.entry(entry).or_insert_with(|| look_up(entry, layout, memory));
        }
        self.by_entry.get(&entry)?.as_ref()
    }

    /// For the interpreter between two methods.
    pub fn interpreter(&self) -> LanguageFrame {
        stub_frame(&self.interpreter)
    }

    /// For the frames of a virtual thread that are still in the heap.
    pub fn unmounted(&self) -> LanguageFrame {
        stub_frame(&self.unmounted)
    }
}

/// The frame of generated code that is no method's.
pub fn stub_frame(name: &Arc<LanguageFunction>) -> LanguageFrame {
    LanguageFrame { function: name.clone(), line: 0, tier: Tier::Compiled }
}

/// Routines are generated while the JVM runs, so the pointers are read anew.
fn look_up(entry: Address, layout: &Layout, memory: &dyn Memory) -> Option<Arc<LanguageFunction>> {
    let places = Vec::from_iter(layout.stub_pointers.iter().map(|(place, _)| *place));
    let pointers = memory.read_each(&places, 8)?;
    // Some routines have several names. The shortest is the most general.
    let names = layout.stub_pointers.iter().zip(pointers.chunks(8));
    let names = names.filter(|(_, pointer)| pointer.pointer_at(0) == Some(entry)).map(|((_, name), _)| name);
    Some(Arc::new(naming::stub(names.min_by_key(|name| (name.len(), *name))?)))
}
