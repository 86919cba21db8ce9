//! The interactive browser of `report`, `top` and `annotate`. It is told of keys and new profiles, and never waits.

mod code;
mod draw;
mod flame;
mod folds;
mod keys;
mod list;
mod rows;
mod shown;
mod state;
mod terminal;
mod zoom;

pub use keys::Awaited;
pub use state::Browser;
pub use terminal::{Key, Terminal, decode_keys};
