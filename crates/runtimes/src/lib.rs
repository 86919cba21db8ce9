//! What each language's runtime needs in order to be profiled. Nothing here knows of recordings.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod hotspot;
mod node;

use std::ffi::OsString;
use std::path::Path;

/// Adds to a command the options that make its runtime name its compiled code, and gives them. `None` for a program
/// that is no such runtime.
pub fn add_naming_options(words: &mut Vec<OsString>) -> Option<&'static [&'static str]> {
    let program = Path::new(words.first()?).file_name()?.to_str()?;
    let options = if node::PROGRAMS.contains(&program) {
        node::NAMING_OPTIONS
    } else if hotspot::PROGRAMS.contains(&program) {
        hotspot::NAMING_OPTIONS
    } else {
        return None;
    };
    // After the script's name they would be the script's.
    words.splice(1..1, options.iter().map(OsString::from));
    Some(options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_go_between_a_runtime_and_its_arguments_and_to_no_other_program() {
        let mut words: Vec<OsString> = vec!["/usr/bin/node".into(), "app.js".into()];
        let added = add_naming_options(&mut words).unwrap();
        assert_eq!(words, [&["/usr/bin/node"], added, &["app.js"]].concat());
        assert_eq!(add_naming_options(&mut vec!["java".into()]), Some(hotspot::NAMING_OPTIONS));

        let mut words: Vec<OsString> = vec!["./node/run".into(), "java".into()];
        assert_eq!(add_naming_options(&mut words), None);
        assert_eq!(words.len(), 2);
    }
}
