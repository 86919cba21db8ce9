//! The options that a launched runtime is given.

use std::ffi::OsString;
use std::path::Path;

/// Without the second, HotSpot knows which inlined method and line an instruction is of only at its safepoints. The
/// last locks the diagnostic options again, so that the user's own mean what they did.
const FOR_JAVA: [&str; 3] =
    ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints", "-XX:-UnlockDiagnosticVMOptions"];
/// The JVM takes the options in these before those of its command line.
const JAVA_VARIABLES: [&str; 2] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"];

/// Adds to a command what makes the frames of its runtime more exact. No runtime needs it to have any. `variable` gives
/// those of its environment.
pub fn prepare_command(words: &mut Vec<OsString>, variable: impl Fn(&str) -> Option<OsString>) {
    if words.first().is_some_and(|program| Path::new(program).file_name() == Some("java".as_ref())) {
        let mut earlier = JAVA_VARIABLES.into_iter().filter_map(variable);
        let is_unlocked = earlier.any(|options| options.to_string_lossy().contains(FOR_JAVA[0]));
        let options = if is_unlocked { &FOR_JAVA[..2] } else { &FOR_JAVA };
        log::debug!("adding {} to the command", options.join(" "));
        // After the name of the class they would be the program's.
        words.splice(1..1, options.iter().map(OsString::from));
    }
}

/// Whether a program or a library is named like one that holds a runtime whose frames can be read.
pub fn is_named_like_runtime(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.strip_prefix("lib").unwrap_or(&name);
    let stem = name.split(|character: char| !character.is_alphabetic()).next().unwrap_or_default();
    ["python", "ruby", "java", "jvm", "node", "nodejs", "dotnet", "coreclr"].contains(&stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_go_between_java_and_its_arguments_and_to_no_other_program() {
        let prepared = |words: &[&str]| {
            let mut words = words.iter().map(OsString::from).collect();
            prepare_command(&mut words, |_| None);
            words
        };
        assert_eq!(prepared(&["/usr/bin/java", "App"]), [&["/usr/bin/java"][..], &FOR_JAVA, &["App"]].concat());
        assert_eq!(prepared(&["./java/run", "java"]), ["./java/run", "java"]);
    }

    #[test]
    fn what_a_variable_has_unlocked_stays_so() {
        let mut words = vec!["java".into()];
        prepare_command(&mut words, |name| (name == "JDK_JAVA_OPTIONS").then(|| format!("-ea {}", FOR_JAVA[0]).into()));
        assert_eq!(words, ["java", FOR_JAVA[0], FOR_JAVA[1]]);
    }

    #[test]
    fn a_runtime_is_named_by_its_word_and_a_version() {
        let named = ["python3.12", "/lib/libruby-3.1.so", "libjvm.so", "nodemon", "libc.so.6", ""];
        assert_eq!(named.map(|name| is_named_like_runtime(Path::new(name))), [true, true, true, false, false, false]);
    }
}
