//! Pairs the files of two profiles that have other names, but mostly the same functions.

use crate::profile::Profile;
use foldhash::HashMap;
use oxperf_symbols::stable_name;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A function counts for no more files than this, the largest first. The JIT code of each process is a file of its own,
/// so thousands can have one function, and every pair of them would be tried.
const MOST_FILES_OF_A_FUNCTION: usize = 64;

type FunctionsByFile<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

fn functions_by_file(profile: &Profile) -> FunctionsByFile<'_> {
    let mut files = FunctionsByFile::new();
    for function in profile.functions.iter().filter(|function| !function.is_inlined) {
        files.entry(&function.site.module.name).or_default().extend(function.name.as_deref().map(stable_name));
    }
    files
}

/// For each file that the baseline lacks: the baseline's file that has gone, and had mostly the same functions.
pub(crate) fn renamed_files<'a>(baseline: &'a Profile, other: &'a Profile) -> BTreeMap<&'a str, &'a str> {
    pair(&functions_by_file(baseline), &functions_by_file(other))
}

fn pair<'a>(old: &FunctionsByFile<'a>, new: &FunctionsByFile<'a>) -> BTreeMap<&'a str, &'a str> {
    let mut gone = Vec::from_iter(old.iter().filter(|(name, _)| !new.contains_key(*name)));
    gone.sort_by_key(|(name, functions)| Reverse((functions.len(), **name)));
    let mut gone_by_function = HashMap::<&str, Vec<usize>>::default();
    for (index, (_, functions)) in gone.iter().enumerate() {
        for function in *functions {
            let files = gone_by_function.entry(function).or_default();
            if files.len() < MOST_FILES_OF_A_FUNCTION {
                files.push(index);
            }
        }
    }
    let old_name = |functions: &BTreeSet<&str>| {
        let mut shared = HashMap::<usize, usize>::default();
        for index in functions.iter().filter_map(|function| gone_by_function.get(function)).flatten() {
            *shared.entry(*index).or_default() += 1;
        }
        let candidates = shared.into_iter().map(|(index, shared)| {
            let (name, had) = gone[index];
            (shared, had.len().min(functions.len()), *name)
        });
        candidates.filter(|(shared, fewest, _)| 2 * shared >= *fewest).max().map(|(.., name)| name)
    };
    new.iter()
        .filter(|(name, _)| !old.contains_key(*name))
        .filter_map(|(name, functions)| Some((*name, old_name(functions)?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files<'a>(files: &[(&'a str, &'a str)]) -> FunctionsByFile<'a> {
        files.iter().map(|(name, functions)| (*name, functions.split(' ').collect())).collect()
    }

    #[test]
    fn a_new_file_is_the_one_that_has_gone_with_most_of_its_functions() {
        let old = files(&[("app-1", "main a b"), ("tool-1", "main c d e"), ("kept", "x y z")]);
        let new = files(&[("app-2", "main a"), ("tool-2", "main c f"), ("added", "main x y z"), ("kept", "x")]);
        assert_eq!(Vec::from_iter(pair(&old, &new)), [("app-2", "app-1"), ("tool-2", "tool-1")]);
    }
}
