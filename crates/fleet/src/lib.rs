//! Tables of summed, named stacks, in the forms in which other tools store and send them.
//!
//! A [`Table`] has no addresses and needs no binaries. It is read from Parquet, pprof and folded text, and written as
//! Parquet, OTLP and pprof.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod contents;
mod folded;
mod gzip;
pub mod health;
pub mod input;
pub mod labels;
pub mod layout;
pub mod otlp;
mod panics;
#[cfg_attr(feature = "parquet", path = "parquet/mod.rs")]
#[cfg_attr(not(feature = "parquet"), path = "parquet/absent.rs")]
pub mod parquet;
pub mod pprof;
pub mod pyroscope;
pub mod scope;
pub mod table;
#[cfg(test)]
mod testing;

pub use contents::Contents;
pub use gzip::{compressing, gzip};
pub use panics::hide_caught_panics;
pub use table::Table;

/// Defines a message of Protocol Buffers. Its fields are documented where its format is.
#[macro_export]
macro_rules! message {
    ($name:ident { $($field:ident: $type:ty = ($($encoding:tt)*)),* $(,)? }) => {
        #[allow(missing_docs)]
        #[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
        pub struct $name { $(#[prost($($encoding)*)] pub $field: $type,)* }
    };
}
