//! How many samples have their language's frames, and why the others have not.

use std::collections::BTreeMap;

/// Why a sample lacks frames of its language. Recordings store the numbers, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LanguageGap {
    /// It lacks none.
    None = 0,
    /// What was read of the process is not what the sample shows.
    Disagreed = 1,
    /// Its thread was not looked at, since the next sample came first.
    NotRead = 2,
    /// The layout of that version of the runtime is not known.
    UnknownVersion = 3,
    /// The kernel refused to read the process, and kernel.yama.ptrace_scope is 1 or 2.
    ForbiddenByYama = 4,
    /// The kernel refused, and nothing shows why.
    Forbidden = 5,
}

impl LanguageGap {
    /// Every one, by its number.
    pub const ALL: [Self; 6] =
        [Self::None, Self::Disagreed, Self::NotRead, Self::UnknownVersion, Self::ForbiddenByYama, Self::Forbidden];
}

/// The samples that were taken in a runtime, by its name and by what they lack.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LanguageGaps(BTreeMap<String, [u64; LanguageGap::ALL.len()]>);

impl LanguageGaps {
    /// Notes some samples.
    pub fn enter(&mut self, gap: LanguageGap, runtime: &str, count: u64) {
        if !self.0.contains_key(runtime) {
            self.0.insert(runtime.to_owned(), Default::default());
        }
        if let Some(counts) = self.0.get_mut(runtime) {
            counts[gap as usize] = counts[gap as usize].saturating_add(count);
        }
    }

    /// Takes in the counts of other samples.
    pub fn add(&mut self, other: &Self) {
        for (gap, runtime, count) in other.entries() {
            self.enter(gap, runtime, count);
        }
    }

    /// Each gap and runtime that has samples, with their number.
    pub fn entries(&self) -> impl Iterator<Item = (LanguageGap, &str, u64)> {
        let all = self.0.iter().flat_map(|(runtime, counts)| {
            LanguageGap::ALL.into_iter().map(|gap| (gap, runtime.as_str(), counts[gap as usize]))
        });
        all.filter(|(_, _, count)| *count > 0)
    }

    /// All samples of one runtime.
    pub fn total_of(&self, runtime: &str) -> u64 {
        self.0.get(runtime).into_iter().flatten().copied().fold(0, u64::saturating_add)
    }
}
