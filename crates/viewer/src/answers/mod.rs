//! The answers to a page's questions, as JSON. `web/types.d.ts` describes them.

mod code;
pub mod dictionary;
pub mod overview;
pub mod scope;
mod tables;
mod time;
pub mod tree;
mod waits;

use crate::session::Session;
use crate::state::State;
use dictionary::Dictionary;
use oxperf_analysis::explore::Slice;
use oxperf_base::{Error, Result};
use serde_json::Value;

/// A question about the samples that a state chooses.
type Question = fn(&Slice, &State, &mut Dictionary) -> Result<Value>;

fn question_called(name: &str) -> Option<Question> {
    Some(match name {
        "flame" => tree::flame,
        "tree" => tree::outline,
        "table" => tables::table,
        "search" => tables::search,
        "calls" => tables::calls,
        "code" => code::listing,
        "order" => time::chart,
        "timeline" => time::timeline,
        "heat" => time::heat_map,
        "waits" => waits::longest,
        _ => return None,
    })
}

/// Every answer but the overview has the labels that it refers to, and the scope of its figures.
pub fn answer(session: &mut Session, name: &str, state: &State) -> Result<Value> {
    if name == "overview" {
        return Ok(overview::overview(session));
    }
    let question = question_called(name).ok_or_else(|| Error::new("there is no such question"))?;
    let query = state.query(&session.explorer)?;
    let slice = session.explorer.slice(&query)?;
    let mut dictionary = Dictionary::new(slice.labels);
    let mut answer = question(&slice, state, &mut dictionary)?;
    answer["scope"] = scope::scope(&slice, state, &session.flags, &mut dictionary);
    answer["labels"] = dictionary.finish();
    Ok(answer)
}
