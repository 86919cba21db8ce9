//! The web application, its local server, and the pages that need neither server nor network.
//!
//! The application is the modules in `web/`. Its whole state is the fragment of its address, which it sends with each
//! question. An answer has only what is drawn. A saved page has the same code, and its answers within it.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod answers;
mod matcher;
mod page;
mod server;
mod session;
mod state;

pub use page::{Form, write_page};
pub use server::Server;
pub use session::{Notice, Session, recorded_command};
pub use state::State;
