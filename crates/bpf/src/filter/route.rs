//! Decides whether a filter on a tracepoint is in ftrace's language or in ours.

use super::parse::PREDICATES;
use super::terms::Term;
use oxperf_base::{Error, Result};
use oxperf_format::tracepoint::Format;

/// The words outside quotes, with their positions.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut quote = None;
    let is_separator = move |c: char| {
        quote = match quote {
            None => Some(c).filter(|c| "\"'".contains(*c)),
            Some(open) => Some(open).filter(|open| *open != c),
        };
        quote.is_some() || !(c.is_alphanumeric() || c == '_')
    };
    text.split(is_separator)
        .filter(|word| !word.is_empty())
        .map(|word| (word.as_ptr() as usize - text.as_ptr() as usize, word))
}

/// Those words that may be terms. What follows a comparison is a value, whatever it is called.
fn terms(text: &str) -> impl Iterator<Item = (usize, &str)> {
    words(text).filter(|(start, _)| !text[..*start].trim_end().ends_with(['=', '~', '/', '-', '.']))
}

/// Whether a filter asks only about the running task and its locks, and so means the same for any event.
pub fn is_about_task(text: &str) -> bool {
    terms(text).filter_map(|(_, word)| Term::named(word)).all(|term| term.quantity.is_of_task())
}

/// Whether a filter is in our language. Fails if it mixes that with the tracepoint's fields.
pub fn is_for_bpf(text: &str, format: &Format) -> Result<bool> {
    let is_shared = |word: &str| ["uid", "task_uid", "gid", "tid", "pid", "time", "cgroup"].contains(&word);
    let is_ours = |word: &str| {
        (is_shared(word) || PREDICATES.iter().any(|(name, _)| *name == word)) && format.field(word).is_none()
    };
    let Some((_, ours)) = terms(text).find(|(_, word)| is_ours(word)) else { return Ok(false) };
    match terms(text).find(|(_, word)| (is_shared(word) || *word == "cpu") && format.field(word).is_some()) {
        Some((start, field)) => {
            let cause = format!(
                "`{field}` is a field of {}:{}, but `{ours}` is about the running task",
                format.system, format.name
            );
            Err(Error::at(cause, text, start..start + field.len()).help("give each a `--filter` of its own"))
        }
        None => Ok(true),
    }
}
