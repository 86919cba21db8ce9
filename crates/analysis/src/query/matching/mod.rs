//! Finds the functions that a person means by a name, which is often shorter than the one that they are shown.

mod stems;

#[cfg(test)]
mod tests;

use crate::profile::{FrameId, Function, Profile};
use foldhash::HashSet;
use oxperf_base::text::{nearest, printable};
use oxperf_base::{Error, Result};
use oxperf_symbols::{demangle, signature};
use std::borrow::Cow;
use stems::{stem, without_qualifiers, without_suffixes};

/// An error lists no more names than this.
const MOST_LISTED: usize = 5;

/// The names of one function.
struct Candidate<'a> {
    /// Without parameters.
    name: &'a str,
    /// As it is shown: with them, in a language that overloads names.
    label: Cow<'a, str>,
}

/// How well a name fits, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    /// It leaves out a suffix, template arguments or a return type.
    Whole,
    /// It leaves out scopes too.
    Tail,
}

impl<'a> Candidate<'a> {
    fn of(function: &'a Function) -> Self {
        Self { name: function.name.as_deref().unwrap_or_default(), label: function.label() }
    }

    fn fit(&self, wanted: &str) -> Option<Fit> {
        if [Some(self.name), self.name.split('@').next(), Some(&self.label)].contains(&Some(wanted)) {
            return Some(Fit::Exact);
        }
        let stem = stem(self.name);
        let mut spellings = vec![without_suffixes(self.name), &stem];
        if wanted.contains('(') {
            let signature = self.label.split(" [clone ").next()?;
            spellings.extend([signature, without_qualifiers(signature)]);
        }
        let fit = |spelling: &str| match spelling.strip_suffix(wanted)? {
            "" => Some(Fit::Whole),
            scopes if scopes.ends_with("::") || scopes.ends_with('.') => Some(Fit::Tail),
            result if result.ends_with(' ') && wanted.contains('(') => Some(Fit::Whole),
            _ => None,
        };
        spellings.into_iter().filter_map(fit).min()
    }
}

/// Of `frames`, whose functions have samples of their own, those that `wanted` means. It is never empty.
pub(super) fn frames_called(wanted: &str, profile: &Profile, frames: &[FrameId]) -> Result<Vec<FrameId>> {
    let candidates: Vec<_> = frames.iter().map(|frame| Candidate::of(profile.function(*frame))).collect();
    let mut matches = best_matches(wanted, &candidates)?;
    // It may be the linker's name.
    for name in [signature(wanted.as_bytes()), Some(demangle(wanted.as_bytes()))].into_iter().flatten() {
        if matches.is_empty() {
            matches = best_matches(&name, &candidates)?;
        }
    }
    if matches.is_empty() {
        let cure = "`oxperf report --no-children` lists those that have; an inlined function's are those of the function around it";
        let error = Error::new(format!("no function `{}` has samples of its own", printable(wanted)));
        return Err(error.help(suggest(wanted, &candidates, cure)));
    }
    Ok(matches.into_iter().map(|position| frames[position]).collect())
}

/// Warns of names given to `-S` that no function has. Of many such, only the first few are named.
pub fn warn_of_unknown_functions(profile: &Profile, wanted: &[String]) {
    if wanted.is_empty() {
        return;
    }
    let named = profile.functions.iter().filter(|function| function.name.is_some());
    let candidates: Vec<_> = named.map(Candidate::of).collect();
    let known: HashSet<&str> = candidates.iter().flat_map(|it| [it.name, &*it.label]).chain(["[unknown]"]).collect();
    for name in wanted.iter().filter(|name| !known.contains(name.as_str())).take(MOST_LISTED) {
        let cure = suggest(name, &candidates, "`-S` takes whole names, as `oxperf report` shows them");
        log::warn!("{}", Error::new(format!("no sample is in a function `{}`", printable(name))).help(cure));
    }
}

/// The positions of the candidates that `wanted` fits best, which may be none. They are overloads, instances or clones
/// of one function: if it fits different functions equally, the error lists them.
fn best_matches(wanted: &str, candidates: &[Candidate]) -> Result<Vec<usize>> {
    let fits: Vec<Option<Fit>> = candidates.iter().map(|candidate| candidate.fit(wanted)).collect();
    let Some(best) = fits.iter().flatten().min().copied() else { return Ok(Vec::new()) };
    let chosen: Vec<usize> = (0..candidates.len()).filter(|position| fits[*position] == Some(best)).collect();
    let stems = distinct(chosen.iter().map(|position| stem(candidates[*position].name)));
    if best == Fit::Tail && stems.len() > 1 {
        let error = Error::new(format!("`{}` is the end of several functions' names", printable(wanted)));
        return Err(error.help(format!("did you mean {}?", either(&stems))));
    }
    Ok(chosen)
}

/// A cure for a name that selects nothing: the names that it may stand for, if there are any, and then `otherwise`.
fn suggest(wanted: &str, candidates: &[Candidate], otherwise: &str) -> String {
    match near_names(wanted, candidates)[..] {
        [] => otherwise.to_owned(),
        ref names => format!("did you mean {}? {otherwise}", either(names)),
    }
}

/// Those that it is short for, or else that it is a misspelling of, or else that it is a part of.
fn near_names(wanted: &str, candidates: &[Candidate]) -> Vec<String> {
    let names_where = |is_near: &dyn Fn(&Candidate) -> bool| {
        let near = candidates.iter().filter(|candidate| is_near(candidate));
        let names = near.map(|near| if wanted.contains('(') { &near.label } else { near.name });
        Some(distinct(names.map(str::to_owned))).filter(|names| !names.is_empty())
    };
    let short_for = |name: &str| names_where(&|candidate| candidate.fit(name).is_some());
    let misspelt = || {
        let stems: Vec<String> = candidates.iter().map(|candidate| stem(candidate.name)).collect();
        let spellings = stems.iter().flat_map(|stem| [stem, stem.rsplit([':', '.']).next().unwrap_or(stem)]);
        short_for(nearest(wanted.split('(').next()?, spellings)?)
    };
    let around = || names_where(&|candidate| stem(candidate.name).contains(wanted));
    short_for(wanted).or_else(misspelt).or_else(around).unwrap_or_default()
}

/// The first few, and one more to show that there are others.
fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut distinct = Vec::new();
    for name in names {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
        if distinct.len() > MOST_LISTED {
            break;
        }
    }
    distinct
}

fn either(names: &[String]) -> String {
    let mut listed: Vec<_> = names.iter().take(MOST_LISTED).map(|name| format!("`{}`", printable(name))).collect();
    if names.len() > MOST_LISTED {
        listed.push("another".to_owned());
    }
    match listed.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => listed.concat(),
    }
}
