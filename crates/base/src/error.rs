//! The one error type of the internal crates: a cause, and where there is one, a cure.

use std::{fmt, io};

/// The result of anything that can fail with a message for the user.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Something to tell the user: what happened and why, and what to try.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// What happened, and why where that is known.
    pub cause: String,
    /// What to try. Each is shown on a line of its own.
    pub cures: Vec<String>,
}

impl Diagnostic {
    /// One with a cure.
    pub fn new(cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self { cause: cause.into(), cures: vec![help.into()] }
    }

    /// One for which there is nothing to try.
    pub fn without_help(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), cures: Vec::new() }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        for cure in &self.cures {
            write!(f, "\nhelp: {cure}")?;
        }
        Ok(())
    }
}

/// A [`Diagnostic`] that ends what was being done.
#[derive(Clone, Debug)]
pub struct Error {
    diagnostic: Diagnostic,
    errno: Option<i32>,
    exit_code: u8,
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { diagnostic, errno: None, exit_code: 1 }
    }
}

impl Error {
    /// An error with no cure yet: see [`Self::help`].
    pub fn new(cause: impl Into<String>) -> Self {
        Diagnostic::without_help(cause).into()
    }

    /// A failed system call. `doing` reads like "cannot open perf.data".
    pub fn io(doing: impl fmt::Display, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        let text = error.to_string();
        let reason = text.split(" (os error").next().unwrap_or(&text);
        Self { errno: error.raw_os_error(), ..Self::new(format!("{doing}: {reason}")) }
    }

    /// A mistake in text that the user wrote, with a caret under the bytes in `span`.
    pub fn at(cause: impl fmt::Display, source: &str, span: std::ops::Range<usize>) -> Self {
        Self::new(cause.to_string()).located(source, span)
    }

    /// Adds the text that the user wrote, with a caret under the bytes in `span`.
    #[must_use]
    pub fn located(mut self, source: &str, span: std::ops::Range<usize>) -> Self {
        /// Of a very long text, only this much is shown on each side.
        const AROUND: usize = 200;
        let [before, inside, after] =
            [source.get(..span.start), source.get(span.clone()), source.get(span.end..)].map(|part| part.unwrap_or(""));
        let before = &before[before.ceil_char_boundary(before.len().saturating_sub(AROUND))..];
        let [inside, after] = [inside, after].map(|part| &part[..part.floor_char_boundary(AROUND)]);
        let [before, inside, after] = [before, inside, after].map(crate::text::printable);
        let indent = " ".repeat(before.chars().count());
        let carets = "^".repeat(inside.chars().count().max(1));
        self.diagnostic.cause += &format!("\n    {before}{inside}{after}\n    {indent}{carets}");
        self
    }

    /// Puts some words before the cause.
    #[must_use]
    pub fn prefixed(mut self, words: impl fmt::Display) -> Self {
        self.diagnostic.cause = format!("{words} {}", self.diagnostic.cause);
        self
    }

    /// Says what to try.
    #[must_use]
    pub fn help(mut self, cure: impl Into<String>) -> Self {
        self.diagnostic.cures = vec![cure.into()];
        self
    }

    /// Suggests the candidate nearest to a misspelled `word`, or else gives `otherwise` as the cure.
    #[must_use]
    pub fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>, otherwise: &str) -> Self {
        match crate::text::nearest(word, known) {
            Some(nearest) => self.help(format!("did you mean `{nearest}`? {otherwise}")),
            None => self.help(otherwise),
        }
    }

    /// For an error that should end the program with another status than 1.
    #[must_use]
    pub fn with_exit_code(mut self, code: u8) -> Self {
        self.exit_code = code;
        self
    }

    /// Keeps the kernel's answer, for callers that try another way after some answers.
    #[must_use]
    pub fn with_errno(mut self, errno: i32) -> Self {
        self.errno = Some(errno);
        self
    }

    /// The cause and the cure.
    pub fn diagnostic(&self) -> &Diagnostic {
        &self.diagnostic
    }

    /// The status that the program ends with.
    pub fn exit_code(&self) -> u8 {
        self.exit_code
    }

    /// The kernel's answer, if a system call failed.
    pub fn errno(&self) -> Option<i32> {
        self.errno
    }

    /// Whether whoever reads the output has gone away.
    pub fn is_broken_pipe(&self) -> bool {
        self.errno.is_some_and(|errno| io::Error::from_raw_os_error(errno).kind() == io::ErrorKind::BrokenPipe)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnostic.fmt(f)
    }
}

impl std::error::Error for Error {}

/// For `?` on writes to a command's output. Every other failure says what was being done: see [`Error::io`].
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::io("cannot write the output", error)
    }
}
