//! The files that a command line reads, which no output may replace.

use super::{CommandLine, Flag};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

impl CommandLine {
    /// The files that it names for reading: those of flags, a first operand that is a path, as a program may be, and
    /// the script of an interpreter. Any other argument of a program may as well be a file that it writes.
    pub fn input_files(&self) -> Vec<PathBuf> {
        const READ: [&str; 5] = ["--input", "--diff", "--kallsyms", "--vmlinux", "--events-file"];
        let mut files = Vec::new();
        for Flag { name, value } in &self.flags {
            let Some(value) = value else { continue };
            if READ.contains(&name.as_str()) {
                files.push(value.into());
            }
            files.extend(
                value.to_string_lossy().split(',').filter_map(|item| item.strip_prefix("file://")).map(PathBuf::from),
            );
        }
        files.extend(self.operands.first().filter(|operand| operand.as_bytes().contains(&b'/')).map(PathBuf::from));
        files.extend(self.script());
        files
    }

    /// The script in a command such as `sh -e job.sh`.
    fn script(&self) -> Option<PathBuf> {
        const INTERPRETERS: [&str; 9] = ["sh", "bash", "dash", "zsh", "python", "perl", "ruby", "node", "php"];
        let (program, arguments) = self.operands.split_first()?;
        let name = std::path::Path::new(program).file_name()?.to_str()?;
        let without_version = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
        let script = arguments.iter().find(|argument| !argument.as_bytes().starts_with(b"-"))?;
        INTERPRETERS.contains(&without_version).then(|| script.into())
    }
}
