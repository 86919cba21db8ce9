//! What can be measured: the event grammar, PMUs, tracepoints and metrics.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.

mod catalog;
mod generic;
pub mod grammar;
pub mod list;
pub mod machine;
pub mod metric;
mod modifiers;
#[allow(unsafe_code)]
mod pfm;
mod pmu;
mod spec;
mod terms;
pub mod tracefs;
mod vendor;

pub use catalog::Catalog;
pub use machine::Machine;
pub use spec::{CallGraph, EventGroup, EventSpec, Probe, Rate, Tool, Tracepoint};

/// Matches `*`, `?` and `[...]`, ignoring case.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.to_ascii_lowercase().into_bytes(), text.to_ascii_lowercase().into_bytes());
    let (mut p, mut t, mut last_star) = (0, 0, None);
    while t < text.len() {
        if pattern.get(p) == Some(&b'*') {
            p += 1;
            last_star = Some((p, t));
        } else if let Some(length) = matches_one(&pattern[p..], text[t]) {
            (p, t) = (p + length, t + 1);
        } else if let Some((after_star, start)) = last_star {
            (p, t, last_star) = (after_star, start + 1, Some((after_star, start + 1)));
        } else {
            return false;
        }
    }
    pattern[p..].iter().all(|byte| *byte == b'*')
}

/// The length of the pattern's first element, if that matches the byte.
fn matches_one(pattern: &[u8], byte: u8) -> Option<usize> {
    match (pattern.first()?, pattern.iter().position(|byte| *byte == b']')) {
        (b'[', Some(end)) => {
            let (is_negated, set) = pattern[1..end].strip_prefix(b"!").map_or((false, &pattern[1..end]), |set| (true, set));
            let in_range = set.windows(3).any(|range| range[1] == b'-' && (range[0]..=range[2]).contains(&byte));
            ((in_range || set.contains(&byte)) != is_negated).then_some(end + 1)
        }
        (first, _) => (*first == b'?' || *first == byte).then_some(1),
    }
}

#[cfg(test)]
mod tests {
    use super::glob_matches;

    #[test]
    fn globs() {
        assert!(glob_matches("sched_*s?tch", "sched_x_switch".replace("wi", "i").as_str()));
        assert!(glob_matches("*[a-c]", "xxB") && !glob_matches("*[!a-c]", "xxb") && !glob_matches("a*b", "abc"));
    }
}
