//! A recording that stays in memory, and answers question after question about any part of it.
//!
//! An [`Explorer`] takes a [`Query`] to a [`Slice`]: the weight of each sum in the chosen time, and each stack in the
//! chosen shape. Trees, tables, charts and listings are all made from a slice, so their figures agree.

mod base_measures;
mod chart;
mod explorer;
mod heap_history;
#[cfg(test)]
mod heap_tests;
mod labels;
mod listing;
mod live;
mod paths;
mod query;
mod recording;
mod shape;
mod slice;
mod tables;
#[cfg(test)]
mod tests;
mod tracks;
mod tree;

pub use chart::{Call, Chart};
pub use explorer::Explorer;
pub use labels::{Label, LabelId, LabelKey, LabelKind, Labels};
pub use listing::{CodeListing, Heat, ListedFile, ListedInstruction};
pub use live::LiveBytes;
pub use paths::{Direction, Member};
pub use query::{Query, ThreadChoice};
pub use recording::{HELD_BYTES, Recording, Side};
pub use shape::Shape;
pub use slice::Slice;
pub use tables::{Amounts, Group, GroupKey, Neighbours, Row};
pub use tracks::{HeatMap, Track, TrackOwner};
pub use tree::{Extent, Node, PathHash, Tally, Tree};
