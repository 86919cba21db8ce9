//! The source lines of a compiled function.

use crate::source::SourceLine;
use std::sync::Arc;

/// The source of a function's code from one place on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct LineStart {
    /// In bytes from the start of the function, so that it stays true if the function is moved.
    pub offset: u64,
    pub source: SourceLine,
}

/// A function that is moved shares them with its earlier place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Lines {
    /// In the compiler's order, which need not be that of their offsets.
    pub starts: Arc<[LineStart]>,
    /// For each of those: the least offset of it and all after it. They never fall, and so can be searched.
    least_offsets: Arc<[u64]>,
}

impl Lines {
    pub fn new(starts: Vec<LineStart>) -> Self {
        let mut least_offsets = vec![0; starts.len()];
        let mut least = u64::MAX;
        for (slot, start) in least_offsets.iter_mut().zip(&starts).rev() {
            least = least.min(start.offset);
            *slot = least;
        }
        Self { starts: starts.into(), least_offsets: least_offsets.into() }
    }

    /// The last that starts no later than an offset.
    pub fn at(&self, offset: u64) -> Option<&SourceLine> {
        let after = self.least_offsets.partition_point(|least| *least <= offset);
        self.starts[..after].last().map(|start| &start.source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_lines_out_of_order_the_last_one_written_counts() {
        let start = |(offset, line)| LineStart { offset, source: SourceLine { path: "a.js".into(), line } };
        let lines = Lines::new([(2, 1), (8, 2), (4, 3), (12, 4)].map(start).into());
        let found = [0, 2, 4, 8, 12].map(|offset| lines.at(offset).map(|source| source.line));
        assert_eq!(found, [None, Some(1), Some(3), Some(3), Some(4)]);
    }
}
