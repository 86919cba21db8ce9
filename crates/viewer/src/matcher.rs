//! Which names a search means. `web/matcher.js` decides alike, for what a page has within it.

use crate::state::State;
use oxperf_base::{Error, Result};
use regex_lite::Regex;

pub enum Matcher {
    /// In lower case.
    Part(String),
    Whole(String),
    Pattern(Regex),
}

/// A name as it may have been copied from `report`, with its figures and its `[.]` before it.
fn without_report_prefix(text: &str) -> &str {
    let start = ["[.] ", "[k] "].iter().filter_map(|mark| Some(text.find(mark)? + mark.len())).min();
    text[start.unwrap_or(0)..].trim()
}

impl Matcher {
    /// `None` if nothing is searched for.
    pub fn of(state: &State) -> Result<Option<Self>> {
        let text = state.text("search").unwrap_or_default();
        let name = without_report_prefix(text);
        Ok(match state.text("match") {
            _ if name.is_empty() => None,
            Some("whole") => Some(Self::Whole(name.to_owned())),
            Some("pattern") => Some(Self::Pattern(
                Regex::new(text).map_err(|error| Error::new(format!("this is no regular expression: {error}")))?,
            )),
            _ => Some(Self::Part(name.to_lowercase())),
        })
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Part(part) => name.to_lowercase().contains(part),
            Self::Whole(_) => self.is_exactly(name),
            Self::Pattern(pattern) => pattern.is_match(name),
        }
    }

    /// Whether it is all of the name, but for its return type, its parameters and its being inlined.
    pub fn is_exactly(&self, name: &str) -> bool {
        match self {
            Self::Part(part) => is_whole(&name.to_lowercase(), part),
            Self::Whole(whole) => is_whole(name, whole),
            Self::Pattern(_) => false,
        }
    }
}

fn is_whole(name: &str, wanted: &str) -> bool {
    name.match_indices(wanted).any(|(start, _)| {
        let (before, after) = (&name[..start], &name[start + wanted.len()..]);
        let ends_name = after.is_empty() || after.starts_with('(') || after == " (inlined)";
        ends_name
            && (before.is_empty() || (before.ends_with(' ') && name.contains('(') && !before.ends_with("operator ")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(address: &str) -> Vec<&'static str> {
        let matcher = Matcher::of(&State::parse(address.as_bytes())).unwrap().unwrap();
        let names =
            ["f12_5", "f12_51", "f12_5 (inlined)", "[blocked]", "operator new(unsigned long)", "void sorted<int>(int)"];
        names.into_iter().filter(|name| matcher.matches(name)).collect()
    }

    #[test]
    fn a_search_is_text_unless_a_pattern_is_chosen() {
        assert_eq!(found("search=[blocked]"), ["[blocked]"]);
        assert_eq!(found("search=F12_5"), ["f12_5", "f12_51", "f12_5 (inlined)"]);
        assert_eq!(found("search=f12_5&match=whole"), ["f12_5", "f12_5 (inlined)"]);
        assert_eq!(found("search=_5.$&match=pattern"), ["f12_51"]);
        assert!(Matcher::of(&State::parse(b"search=(&match=pattern")).is_err());
    }

    #[test]
    fn a_name_is_found_as_it_is_copied_from_a_report() {
        assert_eq!(found("search=+1.62%25++app++[.]+f12_5+(inlined)+"), ["f12_5 (inlined)"]);
        assert_eq!(found("search=operator+new&match=whole"), ["operator new(unsigned long)"]);
        assert_eq!(found("search=sorted<int>&match=whole"), ["void sorted<int>(int)"]);
        assert!(Matcher::of(&State::parse(b"search=++")).unwrap().is_none());
    }
}
