//! From the marks in callchains to the frames that they stand for.

use super::module::Module;
use super::offset::ModuleOffset;
use crate::parallel::lock;
use foldhash::HashMap;
use oxperf_base::LanguageFrame;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

/// What each mark stands for. The timeline fills it in before any sample needs it.
#[derive(Default)]
pub(crate) struct MarkedFrames {
    by_number: Mutex<HashMap<u32, (Arc<Module>, ModuleOffset)>>,
    has_any: AtomicBool,
}

impl MarkedFrames {
    /// A number keeps its first meaning, since a worker may be at any earlier sample.
    pub fn define(&self, number: u32, frame: &LanguageFrame, module: Arc<Module>) {
        let offset = module.source_functions.offset_of(frame);
        lock(&self.by_number).entry(number).or_insert((module, offset));
        self.has_any.store(true, Ordering::Relaxed);
    }

    pub fn find(&self, number: u32) -> Option<(Arc<Module>, ModuleOffset)> {
        lock(&self.by_number).get(&number).cloned()
    }

    /// Most recordings have none, and their callchains need not be searched.
    #[inline]
    pub fn has_any(&self) -> bool {
        self.has_any.load(Ordering::Relaxed)
    }
}
