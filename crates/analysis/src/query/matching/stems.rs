//! Takes off a name what compilers have added to it.

use oxperf_symbols::without_clones;

/// Without those of a method's `this`.
pub fn without_qualifiers(mut name: &str) -> &str {
    for qualifier in [" &&", " &", " volatile", " const"] {
        name = name.strip_suffix(qualifier).unwrap_or(name);
    }
    name
}

/// Without what tells apart clones, and Ada's and OCaml's functions of one name.
pub fn without_suffixes(name: &str) -> &str {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let mut name = without_clones(without_qualifiers(name));
    while let Some((rest, last)) = name.rsplit_once(['.', '#'])
        && is_number(last)
    {
        name = without_clones(rest);
    }
    let is_ocaml = name.starts_with(char::is_uppercase) && name.contains('.');
    name.rsplit_once('_').filter(|(_, last)| is_ocaml && is_number(last)).map_or(name, |(rest, _)| rest)
}

/// The name as its source has it: also without template arguments, ABI tags, modules and versions.
pub fn stem(name: &str) -> String {
    let mut stem = String::new();
    let mut rest = name;
    while let Some(first) = rest.chars().next() {
        // Rust's `<T as U>::f` starts with a bracket, and `operator<` only seems to have one.
        let is_after_name = !stem.is_empty() && !stem.trim_end_matches('<').ends_with("operator");
        let added = match first {
            '<' if is_after_name => bracketed(rest, '<', '>'),
            ':' if rest.starts_with("::<") => bracketed(rest, '<', '>'),
            ' ' if rest.starts_with(" <") && stem.ends_with('<') => bracketed(rest, '<', '>'),
            '!' if rest.starts_with("!(") => bracketed(rest, '(', ')'),
            '[' if rest.starts_with("[abi:") => bracketed(rest, '[', ']'),
            '@' => Some(rest.find("::").unwrap_or(rest.len())),
            _ => None,
        };
        if added.is_none() {
            stem.push(first);
        }
        rest = &rest[added.unwrap_or(first.len_utf8())..];
    }
    without_suffixes(&stem).to_owned()
}

/// The length of the text up to the end of its first pair of brackets.
fn bracketed(text: &str, open: char, close: char) -> Option<usize> {
    let mut depth = 0;
    for (index, character) in text.char_indices() {
        if character == open {
            depth += 1;
        } else if character == close && !text[..index].ends_with('-') {
            depth -= 1;
            if depth == 0 {
                return Some(index + 1);
            }
        }
    }
    None
}
