//! Numbers frames by the text that a view shows for them, so that frames that read the same are merged.

use foldhash::HashMap;
use oxperf_analysis::profile::{Function, Profile};
use std::borrow::Cow;

/// By function: its name in an export. Scripts match these, so only overloads, which would merge, get their parameters.
pub fn exported_names(profile: &Profile) -> Vec<Cow<'_, str>> {
    // `None` once a name has had a second signature.
    let mut sole_signatures = HashMap::<&str, Option<&str>>::default();
    for function in &profile.functions {
        if let Some((name, signature)) = function.name.as_deref().zip(function.signature.as_deref()) {
            let without_clones = signature.split(" [clone ").next();
            let known = sole_signatures.entry(name).or_insert(without_clones);
            *known = known.filter(|_| *known == without_clones);
        }
    }
    let is_overloaded = |name: &str| sole_signatures.get(name) == Some(&None);
    let mut names = Vec::new();
    for function in &profile.functions {
        let needs_parameters = function.name.as_deref().is_some_and(is_overloaded);
        names.push(if needs_parameters { function.label() } else { function.plain_label() });
    }
    names
}

/// Each distinct text, by its number.
#[derive(Default)]
pub struct Labels {
    pub texts: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl Labels {
    pub fn number(&mut self, text: &str) -> u32 {
        if let Some(number) = self.numbers.get(text) {
            return *number;
        }
        let number = self.texts.len() as u32;
        self.numbers.insert(text.to_owned(), number);
        self.texts.push(text.to_owned());
        number
    }

    /// By frame, for its function's name.
    pub fn of_functions(&mut self, profile: &Profile) -> Vec<u32> {
        self.of_names(profile, profile.functions.iter().map(Function::label))
    }

    /// By frame, for names that come by function.
    pub fn of_names<'a>(&mut self, profile: &Profile, names: impl IntoIterator<Item = Cow<'a, str>>) -> Vec<u32> {
        let by_function: Vec<u32> = names.into_iter().map(|name| self.number(&name)).collect();
        profile.frames.iter().map(|frame| by_function[frame.function.index()]).collect()
    }
}
