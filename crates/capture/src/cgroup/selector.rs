//! The argument of `--for-each-cgroup`: names, or patterns as `grep` has them.

use super::{Cgroup, Hierarchy};
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use regex_lite::Regex;

/// Chooses cgroups, also those that do not exist yet.
#[derive(Clone, Debug)]
pub struct Selector {
    items: Vec<String>,
    /// One for each item, if any item looks like a pattern.
    patterns: Vec<Regex>,
}

fn compile(item: &str) -> Result<Regex> {
    let pattern = if item.is_empty() { "^/$".to_owned() } else { from_basic_syntax(item) };
    Regex::new(&pattern).map_err(|error| {
        Error::at(format_args!("invalid pattern: {error}"), item, 0..item.len())
            .help("patterns are POSIX basic expressions, as in `^system.slice/.*service$`")
    })
}

impl Selector {
    /// Reads a list with commas.
    pub fn parse(text: &str) -> Result<Self> {
        let has_patterns = text.contains(['{', '}', '[', ']', '(', ')', '|', '*', '+', '?', '^', '$']);
        let patterns = if has_patterns { text.split(',').map(compile).collect::<Result<_>>()? } else { Vec::new() };
        Ok(Self { items: text.split(',').map(str::to_owned).collect(), patterns })
    }

    /// Whether a cgroup that appears later is one of ours.
    pub(crate) fn selects(&self, cgroup: &Cgroup) -> bool {
        if self.patterns.is_empty() {
            self.items.iter().any(|item| item.trim_matches('/') == cgroup.name)
        } else {
            self.patterns.iter().any(|pattern| pattern.is_match(&cgroup.name))
        }
    }

    /// Those that there are now, each once.
    pub(crate) fn expand(&self, hierarchy: &Hierarchy) -> Result<Vec<Cgroup>> {
        let mut cgroups = if self.patterns.is_empty() {
            self.items.iter().map(|item| hierarchy.named(item)).collect::<Result<_>>()?
        } else {
            self.matching(hierarchy)?
        };
        let mut seen = foldhash::HashSet::default();
        cgroups.retain(|cgroup| seen.insert(cgroup.id));
        Ok(cgroups)
    }

    fn matching(&self, hierarchy: &Hierarchy) -> Result<Vec<Cgroup>> {
        let mut cgroups = hierarchy.all();
        for (pattern, item) in self.patterns.iter().zip(&self.items) {
            if !cgroups.iter().any(|cgroup| pattern.is_match(&cgroup.name)) {
                return Err(Error::new(format!("no cgroup matches the pattern `{}`", printable(item))).help(format!(
                    "patterns are POSIX basic expressions (write `\\|` and `\\+`), tried on paths below {} without \
                     the leading slash",
                    hierarchy.mount.display()
                )));
            }
        }
        cgroups.retain(|cgroup| self.selects(cgroup));
        Ok(cgroups)
    }
}

/// In a basic expression, `| + ? ( ) { }` are operators only after a backslash.
fn from_basic_syntax(basic: &str) -> String {
    let mut extended = String::new();
    let mut characters = basic.chars();
    let mut is_in_brackets = false;
    while let Some(c) = characters.next() {
        match c {
            '\\' if !is_in_brackets => match characters.next() {
                Some(operator @ ('|' | '+' | '?' | '(' | ')' | '{' | '}')) => extended.push(operator),
                other => extended.extend(['\\'].into_iter().chain(other)),
            },
            '*' if extended.is_empty() || extended == "^" => extended.push_str("\\*"),
            '\\' | '|' | '+' | '?' | '(' | ')' | '{' | '}' => extended.extend(['\\', c]),
            _ => {
                is_in_brackets = c == '[' || (is_in_brackets && c != ']');
                extended.push(c);
            }
        }
    }
    extended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_basic_and_unanchored() {
        let selects = |list, name: &str| {
            Selector::parse(list).unwrap().selects(&Cgroup { name: name.to_owned(), id: 1, level: 1 })
        };
        assert!(selects("b.*", "a/bc") && selects("a+", "xa+") && selects(r"^\(a\|b\)$", "b") && selects("x*y,", "/"));
        assert!(!selects("a+", "aa") && !selects("a.b", "axb") && !selects("^b", "a/b"));
    }
}
