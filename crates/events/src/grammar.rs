//! The syntax of `-e`. Every piece keeps its place in the text, so that an error can point at it.
//!
//! ```text
//! list  = item { "," item }
//! item  = event | [name] "{" event { "," event } "}" [":" modifiers]
//! event = name [ "/" [term { "," term }] "/" [":"] modifiers ]
//! term  = name ["=" value]
//! ```
//!
//! Colons are left inside the name: only the catalog can tell `sched:sched_switch` from `cycles:u`.

use oxperf_base::{Error, Result};

/// A hundred times the longest real command line of events.
const LONGEST: usize = 1 << 20;

/// A piece of the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word<'a> {
    source: &'a str,
    start: usize,
    end: usize,
}

impl<'a> Word<'a> {
    /// All of a text.
    pub fn whole(source: &'a str) -> Self {
        Self { source, start: 0, end: source.len() }
    }

    /// Its letters.
    pub fn text(&self) -> &'a str {
        &self.source[self.start..self.end]
    }

    /// Whether it is only a place between two letters.
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// An error that points at it.
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::at(cause, self.source, self.start..self.end)
    }

    /// From a byte of this word to its end.
    pub fn from(&self, offset: usize) -> Self {
        Self { start: self.start + offset, ..*self }
    }

    /// From its start up to a byte of it.
    pub fn until(&self, offset: usize) -> Self {
        Self { end: self.start + offset, ..*self }
    }

    /// The empty word at its start.
    pub fn nothing(&self) -> Self {
        self.until(0)
    }

    /// The part before a separator, and the part after it, which is empty if there is none.
    pub fn split(&self, separator: char) -> (Self, Self) {
        match self.text().find(separator) {
            Some(offset) => (self.until(offset), self.from(offset + separator.len_utf8())),
            None => (*self, self.from(self.text().len())),
        }
    }
}

/// `name` or `name=value`, between the slashes.
#[derive(Clone, Copy, Debug)]
pub struct Term<'a> {
    pub name: Word<'a>,
    pub value: Option<Word<'a>>,
}

/// One event, before anything is known of what its name means.
#[derive(Clone, Debug)]
pub struct WrittenEvent<'a> {
    pub whole: Word<'a>,
    pub name: Word<'a>,
    /// `None` without slashes.
    pub terms: Option<Vec<Term<'a>>>,
    /// Those after the terms.
    pub modifiers: Word<'a>,
}

impl<'a> WrittenEvent<'a> {
    /// Empty both for `name//` and for `name`.
    pub fn given_terms(&self) -> &[Term<'a>] {
        self.terms.as_deref().unwrap_or_default()
    }

    /// The text between its slashes, unless that is empty.
    pub fn written_terms(&self) -> Option<&'a str> {
        let (_, rest) = self.whole.text().split_once('/').filter(|_| !self.given_terms().is_empty())?;
        rest.rsplit_once('/').map(|(terms, _)| terms)
    }
}

/// What stands between two commas of the list.
#[derive(Clone, Debug)]
pub enum Item<'a> {
    Single(WrittenEvent<'a>),
    /// `name{events}:modifiers`, of which the name and the modifiers may be empty.
    Group {
        name: Word<'a>,
        events: Vec<WrittenEvent<'a>>,
        modifiers: Word<'a>,
    },
}

struct Parser<'a> {
    /// What has not been read yet.
    rest: Word<'a>,
}

/// Parses a whole list.
pub fn parse(text: &str) -> Result<Vec<Item<'_>>> {
    if text.len() > LONGEST {
        return Err(Error::new(format!("the list of events is longer than the limit of {LONGEST} bytes"))
            .help("give it in several `-e` options"));
    }
    let mut parser = Parser { rest: Word::whole(text) };
    let items = parser.separated(Parser::item)?;
    if parser.rest.is_empty() { Ok(items) } else { Err(parser.unexpected("a comma")) }
}

/// Parses terms that stand alone, as in a PMU's description of an event.
pub fn parse_terms(text: &str) -> Result<Vec<Term<'_>>> {
    let mut parser = Parser { rest: Word::whole(text) };
    let terms = parser.separated(Parser::term)?;
    if parser.rest.is_empty() { Ok(terms) } else { Err(parser.unexpected("a comma")) }
}

impl<'a> Parser<'a> {
    fn skip_blanks(&mut self) {
        self.rest = self.rest.from(self.rest.text().len() - self.rest.text().trim_start().len());
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.skip_blanks();
        let is_there = self.rest.text().starts_with(symbol);
        if is_there {
            self.rest = self.rest.from(symbol.len_utf8());
        }
        is_there
    }

    /// Takes all up to a blank or one of `ends`.
    fn word(&mut self, ends: &str) -> Word<'a> {
        self.skip_blanks();
        let length =
            self.rest.text().find(|c: char| c.is_whitespace() || ends.contains(c)).unwrap_or(self.rest.text().len());
        let word = self.rest.until(length);
        self.rest = self.rest.from(length);
        word
    }

    fn unexpected(&self, expected: &str) -> Error {
        let found = self.rest.until(self.rest.text().chars().next().map_or(0, char::len_utf8));
        found
            .error(format_args!("expected {expected}"))
            .help("write events like `cycles:u,{instructions,branches},cpu/event=0x3c/`; groups do not nest")
    }

    fn separated<T>(&mut self, element: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut elements = vec![element(self)?];
        while self.eat(',') {
            elements.push(element(self)?);
        }
        Ok(elements)
    }

    fn item(&mut self) -> Result<Item<'a>> {
        let start = self.rest;
        let name = self.word(",{}/:");
        if !self.eat('{') {
            self.rest = start;
            return Ok(Item::Single(self.event()?));
        }
        let events = self.separated(Self::event)?;
        if !self.eat('}') {
            return Err(self.unexpected("`}`"));
        }
        let modifiers = if self.eat(':') { self.word(",{}") } else { self.rest.nothing() };
        Ok(Item::Group { name, events, modifiers })
    }

    fn event(&mut self) -> Result<WrittenEvent<'a>> {
        self.skip_blanks();
        let start = self.rest;
        // In a probe's path and before a breakpoint's length, a slash does not start terms.
        let has_slash = start.text().starts_with("uprobe:")
            || start.text().starts_with("uretprobe:")
            || start
                .text()
                .strip_prefix("mem:")
                .and_then(|rest| rest.split_once('/'))
                .is_some_and(|(_, rest)| rest.starts_with(char::is_numeric));
        let name = self.word(if has_slash { ",{}" } else { ",{}/" });
        if name.is_empty() {
            return Err(self.unexpected("an event"));
        }
        let whole_until = |end| Word { end, ..start };
        let modifiers = self.rest.nothing();
        if !self.eat('/') {
            return Ok(WrittenEvent { whole: whole_until(name.end), name, terms: None, modifiers });
        }
        let has_terms = !self.rest.text().trim_start().starts_with('/');
        let terms = if has_terms { self.separated(Self::term)? } else { Vec::new() };
        if !self.eat('/') {
            return Err(self.unexpected("a closing `/`"));
        }
        self.eat(':');
        let modifiers = self.word(",{}");
        Ok(WrittenEvent { whole: whole_until(modifiers.end), name, terms: Some(terms), modifiers })
    }

    fn term(&mut self) -> Result<Term<'a>> {
        let name = self.word(",/={}");
        if name.is_empty() {
            return Err(self.unexpected("a term"));
        }
        if !self.eat('=') {
            return Ok(Term { name, value: None });
        }
        let value = if self.eat('\'') {
            let (quoted, rest) = self.rest.split('\'');
            self.rest = rest;
            quoted
        } else {
            self.word(",/{}")
        };
        if value.is_empty() { Err(self.unexpected("a value")) } else { Ok(Term { name, value: Some(value) }) }
    }
}
