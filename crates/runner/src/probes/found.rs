//! What a search for the instructions of a place is asked for, and what it finds.

use super::fetch::Surroundings;
use oxperf_base::Result;

/// What a request needs of its places.
#[derive(Clone, Copy)]
pub(super) struct Wants {
    pub variables: bool,
    pub inlined_copies: bool,
}

/// One instruction that a place stands for.
pub(super) struct Found<'a> {
    pub function: &'a str,
    pub function_offset: u64,
    /// As the kernel is told it.
    pub place: String,
    /// If variables are wanted.
    pub surroundings: Option<Surroundings<'a>>,
}

pub(super) type Visitor<'a> = &'a mut dyn FnMut(Found) -> Result<()>;
