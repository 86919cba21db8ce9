//! The single waits of a wall-clock recording: what each was for, who ended it, and what that thread did meanwhile.

mod causes;
mod digest;
mod exits;
mod history;
mod listing;
mod reason;
mod runs;
mod summary;
#[cfg(test)]
mod tests;
mod timelines;

pub use causes::{Wait, Waker, WakerKind};
pub use history::{Meanwhile, Pastime};
pub use listing::Listing;
pub use reason::reason_of_wait;
pub use summary::{Pairing, summarize};
pub use timelines::{Coverage, Timelines};
