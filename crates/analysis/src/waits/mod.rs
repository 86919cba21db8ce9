//! x
mod reason;
pub use reason::reason_of_wait;
