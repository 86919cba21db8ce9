//! From evidence to sentences: the largest causes of a flaw with their shares, and for each the cure that works for it.

mod heap;
mod languages;
mod missed;
mod names;
mod scarcity;
mod stacks;
mod twins;

pub use heap::{heap_warning, heap_warnings, why_no_allocations};
pub use languages::language_warnings;
pub use scarcity::Yield;

pub(super) use languages::describe_gap;
pub(super) use missed::missed_stacks_note;
pub(super) use names::NameEvidence;
pub(super) use stacks::{describe_flaw, stack_warning};

/// Of files, causes or skipped things, in one message.
pub(super) const MOST_LISTED: usize = 8;

pub(super) fn percent(part: u64, total: u64) -> f64 {
    100.0 * part as f64 / total.max(1) as f64
}

/// Adds a cure that the list does not have yet.
fn add_cure(cures: &mut Vec<String>, cure: &str) {
    if !cures.iter().any(|known| known == cure) {
        cures.push(cure.to_owned());
    }
}

const FIND_FILES: &str =
    "run `oxperf archive` where the recording was made, or point `--symfs DIR` or DEBUGINFOD_URLS at the right files";
const FIND_BUILD: &str = "record again, or point `--symfs DIR` or DEBUGINFOD_URLS at the build that was recorded";
const GET_PERMISSION: &str = "run oxperf as a user who may read those files, or point `--symfs DIR` at copies";
const KEEP_MAPPINGS: &str = "the records that were lost may have told of those mappings; record with larger rings (`-m`), or at a lower rate (`-F`)";

#[cfg(test)]
mod tests;
