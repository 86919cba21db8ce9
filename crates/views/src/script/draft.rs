//! The text of a batch without its frames, which is all that can be made before their files are read.

use super::frames::FrameTexts;
use oxperf_analysis::code::Detail;
use oxperf_analysis::stacks::{Sites, StackEntry};
use std::ops::Range;

struct Gap {
    /// In the text.
    position: usize,
    /// Which of the printer's texts are for it.
    layout: usize,
    frames: Range<usize>,
}

#[derive(Default)]
pub struct Draft {
    pub text: Vec<u8>,
    /// Whether its frames are to be named from the last, as those of the batches beside it are not.
    pub is_named_backwards: bool,
    gaps: Vec<Gap>,
    frames: Vec<StackEntry>,
}

impl Draft {
    pub fn leave_gap(&mut self, position: usize, layout: usize, frames: &[StackEntry]) {
        self.gaps.push(Gap { position, layout, frames: self.frames.len()..self.frames.len() + frames.len() });
        self.frames.extend_from_slice(frames);
    }

    pub fn finish(&self, texts: &mut [FrameTexts], sites: &Sites, detail: Detail, out: &mut Vec<u8>) {
        let unnamed =
            self.gaps.iter().flat_map(|gap| texts[gap.layout].in_need_of_names(&self.frames[gap.frames.clone()]));
        sites.name_ahead(unnamed, self.is_named_backwards, detail);
        let mut copied = 0;
        for gap in &self.gaps {
            out.extend_from_slice(&self.text[copied..gap.position]);
            texts[gap.layout].append_stack(&self.frames[gap.frames.clone()], sites, out);
            copied = gap.position;
        }
        out.extend_from_slice(&self.text[copied..]);
    }
}
