//! The frames of languages that a recording has described. Each source file is a module.

use super::naming::{Detail, ModuleSymbol, Naming};
use super::offset::ModuleOffset;
use crate::parallel::lock;
use foldhash::HashMap;
use oxperf_base::{LanguageFrame, LanguageFunction, Tier};
use oxperf_symbols::SourceLine;
use std::sync::{Arc, Mutex};

/// The low bits of an offset in a function, below its line.
const TIER_BITS: u32 = 3;
const LAST_LINE: u32 = (u32::MAX >> TIER_BITS) - 1;

/// The functions of one source file, as they have appeared.
#[derive(Default)]
pub(crate) struct SourceFunctions(Mutex<KnownFunctions>);

#[derive(Default)]
struct KnownFunctions {
    all: Vec<Arc<LanguageFunction>>,
    indices: HashMap<Arc<LanguageFunction>, usize>,
}

impl SourceFunctions {
    pub(super) fn offset_of(&self, frame: &LanguageFrame) -> ModuleOffset {
        let KnownFunctions { all, indices } = &mut *lock(&self.0);
        let index = *indices.entry(frame.function.clone()).or_insert_with(|| {
            all.push(frame.function.clone());
            all.len() - 1
        });
        ModuleOffset::in_jit_function(index, u64::from(frame.line.min(LAST_LINE)) << TIER_BITS | frame.tier as u64)
    }

    /// The frame that an offset stands for.
    pub fn frame_at(&self, offset: ModuleOffset) -> Option<LanguageFrame> {
        let (index, within) = offset.jit_function()?;
        Some(LanguageFrame {
            function: lock(&self.0).all.get(index)?.clone(),
            line: (within >> TIER_BITS) as u32,
            tier: *Tier::ALL.get(within as usize % (1 << TIER_BITS))?,
        })
    }

    pub(super) fn look_up(&self, offset: ModuleOffset, detail: Detail) -> Option<Naming> {
        let LanguageFrame { function, line, tier } = self.frame_at(offset)?;
        let start = offset.minus(offset.jit_function()?.1);
        let end = start.plus(u32::MAX.into());
        let has_line = detail.lines && !function.file.is_empty();
        Some(Naming {
            symbol: Some(ModuleSymbol {
                name: function.name.clone(),
                signature: function.signature.clone(),
                start,
                end,
            }),
            line: has_line.then(|| SourceLine { path: function.file.as_str().into(), line }),
            tier: Some(tier),
            ..Naming::default()
        })
    }
}
