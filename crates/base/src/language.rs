//! The frames of languages that are interpreted, or compiled as they run.

use std::sync::Arc;

/// A language whose runtime keeps frames of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Language {
    /// Run by CPython.
    Python,
    /// Run by Ruby's own interpreter.
    Ruby,
    /// Whatever HotSpot runs.
    Java,
    /// Run by V8.
    JavaScript,
}

impl Language {
    /// Every language.
    pub const ALL: [Self; 4] = [Self::Python, Self::Ruby, Self::Java, Self::JavaScript];

    /// What reports call it. Recordings store it, so it never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Ruby => "ruby",
            Self::Java => "java",
            Self::JavaScript => "javascript",
        }
    }
}

/// The form in which a function was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    /// As bytecode.
    Interpreted,
    /// As machine code that was made quickly.
    Baseline,
    /// As machine code from an optimising compiler.
    Optimized,
    /// As machine code of which no more is known.
    Compiled,
    /// Within the machine code of its caller.
    Inlined,
}

impl Tier {
    /// Every tier.
    pub const ALL: [Self; 5] = [Self::Interpreted, Self::Baseline, Self::Optimized, Self::Compiled, Self::Inlined];

    /// What reports call it. Recordings store it, so it never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Interpreted => "interpreted",
            Self::Baseline => "baseline",
            Self::Optimized => "optimized",
            Self::Compiled => "compiled",
            Self::Inlined => "inlined",
        }
    }
}

/// A function as its source has it. Two that are equal are one row, in whichever process and tier they ran.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LanguageFunction {
    /// What it is written in.
    pub language: Language,
    /// Without a file, a line, a tier or parameters, so that it stays the same when the program is edited.
    pub name: String,
    /// The name with its parameters, in a language that overloads names.
    pub signature: Option<String>,
    /// Its source file. Empty if that is not known.
    pub file: String,
    /// The line where it starts, or 0.
    pub first_line: u32,
}

/// A call of such a function that was active when a sample was taken.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LanguageFrame {
    /// What was called.
    pub function: Arc<LanguageFunction>,
    /// The line that it was at, or 0.
    pub line: u32,
    /// How it was running.
    pub tier: Tier,
}
