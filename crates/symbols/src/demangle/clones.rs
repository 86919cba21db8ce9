//! What optimisers append to the names of a function's copies and parts, such as `.isra.0` and `.cold`.
//!
//! Only the end of a name is read, since Java, Go and others have dots and any words before it.

/// That of the part which seldom runs.
const COLD: &str = "cold";
/// The kinds that need no number after them.
const PLAIN_KINDS: [&str; 2] = [COLD, "localalias"];
const NUMBERED_KINDS: [&str; 7] = ["part", "isra", "constprop", "llvm", "lto_priv", "__uniq", "specialized"];

struct Suffix<'a> {
    /// All of the name that comes before it.
    before: &'a str,
    kind: &'a str,
}

fn last_suffix(name: &str) -> Option<Suffix<'_>> {
    let is_number = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
    let (mut before, mut kind) = name.rsplit_once('.')?;
    let is_numbered = is_number(kind);
    while is_number(kind) {
        (before, kind) = before.rsplit_once('.')?;
    }
    let is_known = PLAIN_KINDS.contains(&kind) || (is_numbered && NUMBERED_KINDS.contains(&kind));
    (is_known && !before.is_empty()).then_some(Suffix { before, kind })
}

/// The last one first.
fn suffixes(name: &str) -> impl Iterator<Item = Suffix<'_>> {
    std::iter::successors(last_suffix(name), |suffix| last_suffix(suffix.before))
}

/// The name of the function that this is a copy or a part of: `work` for `work.isra.0.cold`.
pub fn without_clones(name: &str) -> &str {
    suffixes(name).last().map_or(name, |first| first.before)
}

/// Without the suffixes that change between builds. The cold part of a function that was not copied keeps its name.
pub fn stable_name(name: &str) -> &str {
    suffixes(name).filter(|suffix| suffix.kind != COLD).last().map_or(name, |first| first.before)
}

/// Whether a name or a [signature](super::signature) is that of the part of a function which seldom runs.
pub(crate) fn is_cold_part(name: &str) -> bool {
    let mut described = name.split(" [clone .").skip(1).filter_map(|clone| clone.split(['.', ']']).next());
    described.any(|kind| kind == COLD) || suffixes(name).any(|suffix| suffix.kind == COLD)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_are_taken_off_the_end_of_a_name() {
        for (name, original, stable) in [
            ("work.constprop.0.isra.1", "work", "work"),
            ("work.part.0.cold", "work", "work"),
            ("work.cold", "work", "work.cold"),
            ("work.cold.1.llvm.9814", "work", "work.cold.1"),
            ("counter.3.lto_priv.0", "counter.3", "counter.3"),
        ] {
            assert_eq!((without_clones(name), stable_name(name)), (original, stable));
        }
    }

    #[test]
    fn the_same_words_elsewhere_in_a_name_are_no_suffixes() {
        for name in ["com.acme.part.X.a", "org.llvm.Parser.run", "mime.part", "main.part.func1.2", ".cold", "1.2"] {
            assert_eq!((without_clones(name), stable_name(name)), (name, name));
        }
    }

    #[test]
    fn a_cold_part_is_known_by_its_whole_suffix() {
        for name in ["f.cold", "f.isra.0.cold.2", "f(int) [clone .isra.0] [clone .cold]", "f() [clone .cold.1]"] {
            assert!(is_cold_part(name), "{name}");
        }
        for name in ["pkg.coldStart", "app.cold.Start", "app.coldStart(int) [clone .part.0]", "cold"] {
            assert!(!is_cold_part(name), "{name}");
        }
    }
}
