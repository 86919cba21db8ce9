//! Questions to a finished profile. Their answers are numbers and names, which the views lay out.

pub mod annotate;
pub mod build_ids;
pub mod callgraph;
pub mod damage;
pub mod diff;
mod gate;
pub mod heap;
pub mod histogram;
pub mod matching;
pub mod own_code;
pub(crate) mod purpose;
pub mod requirements;
pub mod sharing;
pub mod table_requirements;
pub mod tasks;
pub mod times;
pub mod verdict;
pub mod wall;

#[cfg(test)]
mod tests;
