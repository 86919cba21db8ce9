//! The options that a launched runtime is given.

use std::ffi::OsString;
use std::path::Path;

/// Without the second, HotSpot knows which inlined method and line an instruction is of only at its safepoints. The last
/// locks the diagnostic options again, so that the user's own mean what they did.
const FOR_JAVA: [&str; 3] =
    ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints", "-XX:-UnlockDiagnosticVMOptions"];

/// Adds to a command what makes the frames of its runtime more exact. No runtime needs it to have any.
pub fn prepare_command(words: &mut Vec<OsString>) {
    if words.first().is_some_and(|program| Path::new(program).file_name() == Some("java".as_ref())) {
        log::debug!("adding {} to the command", FOR_JAVA.join(" "));
        // After the name of the class they would be the program's.
        words.splice(1..1, FOR_JAVA.map(OsString::from));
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
            prepare_command(&mut words);
            words
        };
        assert_eq!(prepared(&["/usr/bin/java", "App"]), [&["/usr/bin/java"][..], &FOR_JAVA, &["App"]].concat());
        assert_eq!(prepared(&["./java/run", "java"]), ["./java/run", "java"]);
    }

    #[test]
    fn a_runtime_is_named_by_its_word_and_a_version() {
        let named = ["python3.12", "/lib/libruby-3.1.so", "libjvm.so", "nodemon", "libc.so.6", ""];
        assert_eq!(named.map(|name| is_named_like_runtime(Path::new(name))), [true, true, true, false, false, false]);
    }
}
