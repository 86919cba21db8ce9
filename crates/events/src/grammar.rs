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
    pub fn whole(source: &'a str) -> Self {
        Self { source, start: 0, end: source.len() }
    }

    pub fn text(&self) -> &'a str {
        &self.source[self.start..self.end]
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::at(cause, self.source, self.start..self.end)
    }

    /// From a byte of this word to its end.
    pub fn from(&self, offset: usize) -> Self {
        Self { start: self.start + offset, ..*self }
    }

    pub fn until(&self, offset: usize) -> Self {
        Self { end: self.start + offset, ..*self }
    }

    /// The part before a separator, and the part after it, which is empty if there is none.
    pub fn split(&self, separator: char) -> (Self, Self) {
        match self.text().find(separator) {
            Some(offset) => (self.until(offset), self.from(offset + separator.len_utf8())),
            None => (*self, self.from(self.text().len())),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Term<'a> {
    pub name: Word<'a>,
    pub value: Option<Word<'a>>,
}

#[derive(Clone, Debug)]
pub struct Event<'a> {
    pub whole: Word<'a>,
    pub name: Word<'a>,
    pub terms: Option<Vec<Term<'a>>>,
    /// Those after the terms.
    pub modifiers: Word<'a>,
}

#[derive(Clone, Debug)]
pub struct Item<'a> {
    /// `Some` if there were braces.
    pub group_name: Option<Word<'a>>,
    pub events: Vec<Event<'a>>,
    pub modifiers: Word<'a>,
}

struct Parser<'a>(Word<'a>);

pub fn parse(text: &str) -> Result<Vec<Item<'_>>> {
    if text.len() > LONGEST {
        return Err(Error::new(format!("the list of events is longer than the limit of {LONGEST} bytes"))
            .help("give it in several `-e` options"));
    }
    let mut parser = Parser(Word::whole(text));
    let items = parser.separated(Parser::item)?;
    if parser.0.is_empty() { Ok(items) } else { Err(parser.unexpected("a comma")) }
}

/// Parses terms that stand alone, as in a PMU's description of an event.
pub fn parse_terms(text: &str) -> Result<Vec<Term<'_>>> {
    let mut parser = Parser(Word::whole(text));
    let terms = parser.separated(Parser::term)?;
    if parser.0.is_empty() { Ok(terms) } else { Err(parser.unexpected("a comma")) }
}

impl<'a> Parser<'a> {
    fn skip_blanks(&mut self) {
        self.0 = self.0.from(self.0.text().len() - self.0.text().trim_start().len());
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.skip_blanks();
        let is_there = self.0.text().starts_with(symbol);
        self.0 = self.0.from(is_there.into());
        is_there
    }

    /// Takes all up to a blank or one of `ends`.
    fn word(&mut self, ends: &str) -> Word<'a> {
        self.skip_blanks();
        let length = self.0.text().find(|c: char| c.is_whitespace() || ends.contains(c)).unwrap_or(self.0.text().len());
        let word = self.0.until(length);
        self.0 = self.0.from(length);
        word
    }

    fn unexpected(&self, expected: &str) -> Error {
        let found = self.0.until(self.0.text().chars().next().map_or(0, char::len_utf8));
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
        let start = self.0;
        let group_name = self.word(",{}/:");
        if !self.eat('{') {
            self.0 = start;
            return Ok(Item { group_name: None, events: vec![self.event()?], modifiers: self.0.until(0) });
        }
        let events = self.separated(Self::event)?;
        if !self.eat('}') {
            return Err(self.unexpected("`}`"));
        }
        let modifiers = if self.eat(':') { self.word(",{}") } else { self.0.until(0) };
        Ok(Item { group_name: Some(group_name), events, modifiers })
    }

    fn event(&mut self) -> Result<Event<'a>> {
        self.skip_blanks();
        let start = self.0;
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
        let (mut terms, mut modifiers, mut end) = (None, self.0.until(0), self.0.start);
        if self.eat('/') {
            terms = Some(if self.0.text().trim_start().starts_with('/') {
                Vec::new()
            } else {
                self.separated(Self::term)?
            });
            if !self.eat('/') {
                return Err(self.unexpected("a closing `/`"));
            }
            self.eat(':');
            modifiers = self.word(",{}");
            end = self.0.start;
        }
        Ok(Event { whole: Word { end, ..start }, name, terms, modifiers })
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
            let (quoted, rest) = self.0.split('\'');
            self.0 = rest;
            quoted
        } else {
            self.word(",/{}")
        };
        if value.is_empty() { Err(self.unexpected("a value")) } else { Ok(Term { name, value: Some(value) }) }
    }
}
