//! What was read of an interpreter's thread for one sample.

use oxperf_base::{Address, LanguageFrame};

/// One call of the interpreter's loop, with the frames that it is running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoopCall {
    /// The innermost first.
    pub frames: Vec<LanguageFrame>,
    /// An address in the loop's native frame, where the interpreter keeps one.
    pub anchor: Option<Address>,
}

/// The frames of a thread, as far as they agree with its sample.
#[derive(Clone, Debug)]
pub struct Reading {
    /// The innermost first.
    pub calls: Vec<LoopCall>,
    /// Whether the top of the native stack was still that of the sample. The thread may then be in the middle of
    /// entering or leaving the loop, which has a native frame or one of its own but not yet both.
    pub is_still: bool,
    /// Whether inner frames were left out, since the thread had entered or left a call after the sample.
    pub has_moved_on: bool,
    /// Whether the outermost frames were left out, for being too many.
    pub is_cut: bool,
    /// An instruction of the loop.
    pub loop_address: Address,
    /// Which native frames are the interpreter's own.
    pub plumbing: &'static Plumbing,
}

/// Tells an interpreter's own functions from those of a program that it is linked into.
#[derive(Debug)]
pub struct Plumbing {
    /// How the names of files start that hold nothing but the interpreter.
    pub files: &'static [&'static str],
    /// How the names of its functions start, in other files.
    pub functions: &'static [&'static str],
    /// How the names of those start that are shown all the same, since they tell why a program is slow.
    pub telling_functions: &'static [&'static str],
}

impl Plumbing {
    /// Whether a file is named as the interpreter's program or library is, with at most a version after that.
    pub fn fills(&self, file_name: &str) -> bool {
        let is_version = |rest: &str| !rest.starts_with(|next: char| next.is_alphabetic() || next == '_');
        self.files.iter().any(|start| file_name.strip_prefix(start).is_some_and(is_version))
    }

    /// For a function in the file that has the loop.
    pub fn includes(&self, file_name: &str, function: Option<&str>) -> bool {
        let starts_with = |name: &str, starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        match function {
            Some(name) if starts_with(name, self.telling_functions) => false,
            Some(name) => self.fills(file_name) || starts_with(name, self.functions),
            None => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_embeds_the_interpreter_keeps_its_own_functions() {
        let plumbing = Plumbing { files: &["python"], functions: &["Py"], telling_functions: &["PyGC"] };
        assert!(plumbing.includes("python3.12", Some("long_add")));
        assert!(!plumbing.includes("python3.12", Some("PyGC_Collect")));
        for program in ["editor", "python_host"] {
            assert!(plumbing.includes(program, Some("PyObject_Call")) && !plumbing.includes(program, Some("main")));
        }
    }
}
