//! Sample filters: their language, and the programs that they become.
//!
//! ```text
//! text -> parse -> model -> satisfy -> compile -> install
//!                                   -> pinned, for users without privilege
//! ```

mod compile;
mod install;
mod model;
mod parse;
pub mod pinned;
mod reader;
mod relay;
mod route;
mod satisfy;
mod terms;
#[cfg(test)]
mod tests;

pub use compile::{Compiler, Resolved};
pub use install::Installed;
pub use model::{Filter, Subject};
pub use route::{is_about_task, is_for_bpf};
