//! What a metric is, and those that need no tables.

pub(crate) mod generic;
pub(crate) mod topdown;

use crate::owner::Owner;
use std::sync::Arc;

/// A named expression over events.
#[derive(Clone, Debug)]
pub struct Metric {
    /// What `-M` chooses it by.
    pub name: String,
    /// In the syntax of perf's JSON files.
    pub expression: String,
    /// The names by which `-M` chooses it, alone or with others. They give its place in a top-down tree too.
    pub groups: Vec<String>,
    /// What the expression's value is multiplied by.
    pub scale: f64,
    /// Of the scaled value.
    pub unit: String,
    /// For `list`.
    pub description: String,
    /// The cores whose events it means.
    pub owner: Owner,
    /// Holds where its value deserves attention. The names in it are metrics, before their scale.
    pub threshold: Option<String>,
    /// The events whose samples show where it comes from, the best first.
    pub sample_events: Vec<String>,
    /// Whether its events must not be grouped.
    pub avoids_groups: bool,
    /// Says that its table is for another processor.
    pub caveat: Option<Arc<str>>,
}

impl Metric {
    pub(crate) fn new(name: &str, expression: &str) -> Self {
        Self {
            name: name.to_owned(),
            expression: expression.to_owned(),
            groups: Vec::new(),
            scale: 1.0,
            unit: String::new(),
            description: String::new(),
            owner: Owner::Cores,
            threshold: None,
            sample_events: Vec::new(),
            avoids_groups: false,
            caveat: None,
        }
    }

    /// Its own, and those of its groups.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.groups).map(String::as_str)
    }

    /// Its depth in a top-down tree, from 1.
    pub(crate) fn level(&self) -> Option<u8> {
        self.groups.iter().find_map(|group| topdown_level(group))
    }

    /// Whether it is one of the parts that another is divided into.
    pub(crate) fn is_part_of(&self, whole: &Self) -> bool {
        self.owner == whole.owner && self.groups.iter().any(|group| group.strip_suffix("_group") == Some(&whole.name))
    }
}

/// The level that a group such as `TopdownL2` holds. AMD's are called `PipelineL2`.
pub(crate) fn topdown_level(group: &str) -> Option<u8> {
    let group = group.to_lowercase();
    ["topdownl", "pipelinel"].iter().find_map(|prefix| group.strip_prefix(prefix)?.parse().ok())
}

/// Writes an event, or a metric's name, as an expression refers to it.
pub(crate) fn as_operand(name: &str) -> String {
    let mut operand = String::new();
    for letter in name.chars() {
        match letter {
            '/' => operand.push('@'),
            _ if letter.is_alphanumeric() || "_.:".contains(letter) => operand.push(letter),
            _ => operand.extend(['\\', letter]),
        }
    }
    operand
}
