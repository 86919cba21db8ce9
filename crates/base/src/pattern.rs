//! Patterns of names, as shells have them.

use crate::{Error, Result};
use globset::{Candidate, GlobBuilder, GlobSet};

/// Matches whole names against `*`, `?` and `[...]`. Making one costs far more than using it.
#[derive(Clone, Debug)]
pub struct Pattern(GlobSet);

impl Pattern {
    /// A pattern that tells upper from lower case.
    pub fn new(text: &str) -> Result<Self> {
        Self::build(text, &mut GlobBuilder::new(text))
    }

    /// A pattern for names that perf takes in any case, such as those of events.
    pub fn ignoring_case(text: &str) -> Result<Self> {
        Self::build(text, GlobBuilder::new(text).case_insensitive(true))
    }

    /// The pattern that matches only `text`.
    pub fn escape(text: &str) -> String {
        globset::escape(text)
    }

    fn build(text: &str, builder: &mut GlobBuilder) -> Result<Self> {
        let glob = builder.backslash_escape(false).allow_unclosed_class(true).build();
        // A set, since a lone matcher panics on a pattern that is too large.
        match glob.and_then(|glob| GlobSet::new([glob])) {
            Ok(set) => Ok(Self(set)),
            Err(error) => Err(Error::at(format_args!("invalid pattern: {}", error.kind()), text, 0..text.len())
                .help("write `*` for any text, `?` for one character, and `[a-c]` for one of several")),
        }
    }

    /// Whether the whole of `name` matches.
    pub fn matches(&self, name: impl AsRef<[u8]>) -> bool {
        self.0.is_match_candidate(&Candidate::from_bytes(&name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, name: &str) -> bool {
        Pattern::new(pattern).unwrap().matches(name)
    }

    #[test]
    fn wildcards_cover_the_whole_name() {
        assert!(matches("sched_*s?itch", "sched_x_switch"));
        assert!(matches("cpu*", "cpu/cycles/"));
        assert!(!matches("a*b", "abc"));
    }

    #[test]
    fn the_dash_of_a_range_is_no_member() {
        assert!(matches("*[a-c]", "xxb"));
        assert!(!matches("*[!a-c]", "xxb"));
        assert!(!matches("cpu[a-z]clock", "cpu-clock"));
    }

    #[test]
    fn case_is_ignored_only_when_asked() {
        assert!(!matches("llc*", "LLC-loads"));
        assert!(Pattern::ignoring_case("llc*").unwrap().matches("LLC-loads"));
    }

    #[test]
    fn a_backward_range_is_refused() {
        assert!(Pattern::new("[z-a]").unwrap_err().to_string().starts_with("invalid pattern"));
    }

    #[test]
    fn a_pattern_that_nests_too_deeply_is_refused() {
        assert!(Pattern::new(&format!("{}b{}", "{a,".repeat(1000), "}".repeat(1000))).is_err());
    }
}
