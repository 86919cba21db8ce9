//! A function's source and instructions. No question names a file, so only those that the profile names are read.

use super::dictionary::Dictionary;
use super::tables::{chosen_function, describe_function};
use crate::state::State;
use oxperf_analysis::explore::{Heat, ListedFile, ListedInstruction, Slice};
use oxperf_base::Result;
use serde_json::{Value, json};

fn describe_file(file: &ListedFile) -> Value {
    let describe_line =
        |(number, (text, heat)): (&u32, &(Option<String>, Heat))| json!([number, text, heat.own, heat.total]);
    json!({ "path": *file.path, "lines": Value::from_iter(file.lines.iter().map(describe_line)) })
}

fn describe_instruction(
    ListedInstruction { address, text, lines, heat }: &ListedInstruction,
    files: &[ListedFile],
) -> Value {
    let places =
        lines.iter().filter_map(|line| Some(json!([files.iter().position(|file| file.path == line.path)?, line.line])));
    json!([format!("{address:x}"), text, heat.own, heat.total, Value::from_iter(places)])
}

pub fn listing(slice: &Slice, state: &State, dictionary: &mut Dictionary) -> Result<Value> {
    let function = chosen_function(slice, state)?;
    let listing = slice.listing(function, state.is_on("intel"))?;
    let mut is_it = vec![false; slice.labels.all.len()];
    is_it[function.index()] = true;
    let instructions = listing.instructions.iter().map(|instruction| describe_instruction(instruction, &listing.files));
    Ok(json!({
        "function": describe_function(function, slice.together(&is_it), dictionary),
        "files": Value::from_iter(listing.files.iter().map(describe_file)),
        "instructions": Value::from_iter(instructions),
        "notes": listing.notes,
    }))
}
