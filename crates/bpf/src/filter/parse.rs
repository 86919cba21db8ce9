//! Reads filters. From the loosest to the tightest, the operators are `,`, `||`, `&&` and `!`.

use super::terms::{Source, TERMS, Term};
use super::{Filter, Next, Step, Subject, Test};
use crate::builder::Relation;
use crate::locks::{Mode, Question};
use oxperf_base::text::parse_number;
use oxperf_base::{Error, Result};
use std::ops::Range;
use std::sync::Arc;

const MOST_TESTS: usize = 256;
const DEEPEST: usize = 64;
const LONGEST_LOCK_NAME: usize = 127;

pub const PREDICATES: [(&str, Mode); 8] = [
    ("lock_held", Mode::Either),
    ("lock_held_read", Mode::Shared),
    ("lock_held_shared", Mode::Shared),
    ("lock_held_write", Mode::Exclusive),
    ("lock_held_exclusive", Mode::Exclusive),
    ("lock_waiting", Mode::Either),
    ("lock_waiting_read", Mode::Shared),
    ("lock_waiting_write", Mode::Exclusive),
];

/// The ways out of a part of the filter that lead nowhere yet: each is a step, and which of its outcomes.
struct Exits {
    if_true: Vec<(usize, bool)>,
    if_false: Vec<(usize, bool)>,
}

impl Exits {
    fn negated(self) -> Self {
        Self { if_true: self.if_false, if_false: self.if_true }
    }
}

struct Parser<'a> {
    text: &'a str,
    position: usize,
    subject: Subject<'a>,
    steps: Vec<Step>,
}

pub fn parse(texts: &[String], subject: Subject) -> Result<Filter> {
    let mut parser = Parser { text: "", position: 0, subject, steps: Vec::new() };
    for (number, text) in (1..).zip(texts) {
        (parser.text, parser.position) = (text, 0);
        let exits = parser.series(0, 0)?;
        if !parser.rest().is_empty() {
            return Err(parser.expected("`,`, `||`, `&&` or the end of the filter"));
        }
        parser.connect(&exits.if_true, if number == texts.len() { Next::Keep } else { Next::Step(parser.steps.len()) });
    }
    Ok(Filter { steps: parser.steps })
}

impl<'a> Parser<'a> {
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.position..].trim_start();
        self.position = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let is_there = self.rest().starts_with(symbol);
        self.position += if is_there { symbol.len() } else { 0 };
        is_there
    }

    fn take(&mut self, is_part: impl Fn(char) -> bool) -> (&'a str, Range<usize>) {
        let (rest, start) = (self.rest(), self.position);
        self.position += rest.find(|c| !is_part(c)).unwrap_or(rest.len());
        (&self.text[start..self.position], start..self.position)
    }

    fn word(&mut self) -> (&'a str, Range<usize>) {
        self.take(|c| c.is_alphanumeric() || c == '_')
    }

    fn expected(&mut self, what: &str) -> Error {
        let (_, span) = self.take(|c| !c.is_whitespace());
        Error::at(format_args!("expected {what}"), self.text, span)
            .help("a filter reads like `period > 1000, cpu == 0 || !lock_held(mmap_lock:W)`")
    }

    fn connect(&mut self, exits: &[(usize, bool)], next: Next) {
        for (step, outcome) in exits {
            let step = &mut self.steps[*step];
            *(if *outcome { &mut step.if_true } else { &mut step.if_false }) = next;
        }
    }

    fn series(&mut self, level: usize, depth: usize) -> Result<Exits> {
        let Some(separator) = [",", "||", "&&"].get(level) else { return self.operand(depth) };
        // One of several holds unless all of them fail.
        let as_conjunct = |exits: Exits| if *separator == "||" { exits.negated() } else { exits };
        let mut exits = as_conjunct(self.series(level + 1, depth)?);
        while self.eat(separator) {
            self.connect(&exits.if_true, Next::Step(self.steps.len()));
            let next = as_conjunct(self.series(level + 1, depth)?);
            exits = Exits { if_true: next.if_true, if_false: [exits.if_false, next.if_false].concat() };
        }
        Ok(as_conjunct(exits))
    }

    fn operand(&mut self, depth: usize) -> Result<Exits> {
        if depth > DEEPEST || self.steps.len() == MOST_TESTS {
            let cause = format!("a filter has up to {MOST_TESTS} tests, nested {DEEPEST} deep");
            return Err(
                Error::at(cause, self.text, self.position..self.position).help("ranges take fewer tests than lists")
            );
        }
        if self.eat("!") {
            return self.operand(depth + 1).map(Exits::negated);
        }
        if self.eat("(") {
            let exits = self.series(0, depth + 1)?;
            return if self.eat(")") { Ok(exits) } else { Err(self.expected("`)`")) };
        }
        let is_negated = self.text[..self.position].trim_end().ends_with('!');
        let (name, span) = self.word();
        let (test, span, is_positive) = match (Term::named(name), PREDICATES.iter().find(|(own, _)| *own == name)) {
            (Some(term), _) => (self.comparison(term, span.clone())?, span, true),
            (_, Some((_, mode))) => {
                let (question, span) = self.question(name, *mode)?;
                (Test::Lock(question), span, self.is_compared_with_truth(is_negated)?)
            }
            _ if name.is_empty() => return Err(self.expected("a term")),
            _ => {
                let names = TERMS.iter().flat_map(|term| term.names).copied().chain(PREDICATES.map(|(name, _)| name));
                let cure = match self.subject.format.and_then(|format| format.field(name)) {
                    Some(_) => "a tracepoint's own fields go into a `--filter` of their own".to_owned(),
                    None => format!("the terms are {}", names.clone().collect::<Vec<_>>().join(", ")),
                };
                return Err(Error::at("unknown term", self.text, span).suggest(name, names, &cure));
            }
        };
        let text = self
            .steps
            .last()
            .map(|last| last.text.clone())
            .filter(|text| **text == *self.text)
            .unwrap_or_else(|| Arc::from(self.text));
        self.steps.push(Step { test, if_true: Next::Drop, if_false: Next::Drop, text, span });
        let step = self.steps.len() - 1;
        Ok(Exits { if_true: vec![(step, is_positive)], if_false: vec![(step, !is_positive)] })
    }

    fn relation(&mut self) -> Option<Relation> {
        use Relation::{AtLeast, AtMost, Equal, Greater, Less, SharesBits, Unequal};
        let relations = [
            ("==", Equal),
            ("!=", Unequal),
            (">=", AtLeast),
            ("<=", AtMost),
            (">", Greater),
            ("<", Less),
            ("&", SharesBits),
        ];
        let is_conjunction = self.rest().starts_with("&&");
        relations.into_iter().find(|(symbol, _)| !is_conjunction && self.eat(symbol)).map(|(_, relation)| relation)
    }

    fn comparison(&mut self, term: &'static Term, span: Range<usize>) -> Result<Test> {
        let (name, text) = (term.names[0], self.text);
        match (self.subject.format, term.source.needs()) {
            (Some(_), _) if !term.source.is_of_task() => {
                return Err(Error::at("a tracepoint has no such term", text, span)
                    .help("it has uid, gid, tid, pid, cpu, time, cgroup and the locks"));
            }
            (None, Some((fields, flag))) if !self.subject.attr.samples(fields) => {
                return Err(Error::at(format_args!("the samples do not carry `{name}`"), text, span)
                    .help(format!("add `{flag}`")));
            }
            _ => {}
        }
        let relation = self.relation().ok_or_else(|| self.expected("==, !=, >, >=, <, <= or &"))?;
        if term.source == Source::Cgroup {
            let (path, span) = self.take(|c| !c.is_whitespace() && !",|&)".contains(c));
            if path.is_empty() || !matches!(relation, Relation::Equal | Relation::Unequal) {
                return Err(Error::at("a cgroup is compared with a path, by == or !=", text, span)
                    .help("write `cgroup == /system.slice`"));
            }
            let id =
                (self.subject.cgroup_id)(path.trim_matches(['"', '\''])).map_err(|error| error.located(text, span))?;
            return Ok(Test::Compare(term, relation, id));
        }
        let (word, span) = self.word();
        let (named, names) =
            (term.constants.iter().find(|(own, _)| *own == word), term.constants.iter().map(|(name, _)| *name));
        match named.map(|(_, value)| *value).or_else(|| parse_number(word)) {
            // A bound beyond the term's range is harmless, but a value to look for there is a mistake.
            Some(value) if value > term.largest() && matches!(relation, Relation::Equal | Relation::Unequal) => {
                Err(Error::at(format_args!("`{name}` is never that large"), text, span)
                    .help(format!("it goes up to {}", term.largest())))
            }
            Some(value) => Ok(Test::Compare(term, relation, value)),
            None if word.is_empty() => Err(self.expected("a number that is not negative")),
            None => {
                let cure = format!(
                    "it takes {}a decimal or 0x number of 64 bits",
                    names.clone().map(|name| format!("{name}, ")).collect::<String>()
                );
                Err(Error::at(format_args!("`{name}` has no such value"), text, span).suggest(word, names, &cure))
            }
        }
    }

    fn question(&mut self, predicate: &str, mode: Mode) -> Result<(Question, Range<usize>)> {
        if !self.eat("(") {
            return Err(self.expected("`(`"));
        }
        let (word, span) = self.take(|c| !c.is_whitespace() && !"()".contains(c));
        let (name, suffix) = word.split_once(':').map_or((word, None), |(name, suffix)| (name, Some(suffix)));
        let invalid = |cause: &str, cure: &str| Err(Error::at(cause, self.text, span.clone()).help(cure));
        let mode = match (suffix, mode) {
            _ if name.is_empty() || name.len() > LONGEST_LOCK_NAME => {
                return invalid("a lock's name has from 1 to 127 bytes", "write `lock_held(mmap_lock)`");
            }
            (None, _) => mode,
            (Some("R"), Mode::Either | Mode::Shared) => Mode::Shared,
            (Some("W"), Mode::Either | Mode::Exclusive) => Mode::Exclusive,
            (Some("R" | "W"), _) => {
                return invalid(&format!("this mode contradicts `{predicate}`"), "leave out one of the two");
            }
            _ => return invalid("unknown mode", "write `:R` or `:W`, in upper case"),
        };
        let question =
            Question { name: name.to_owned(), mode, is_about_waiting: predicate.starts_with("lock_waiting") };
        if self.eat(")") { Ok((question, span)) } else { Err(self.expected("`)`")) }
    }

    /// Reads what may follow a lock's predicate, and says whether it still means "yes".
    fn is_compared_with_truth(&mut self, is_negated: bool) -> Result<bool> {
        use Relation::{AtLeast, AtMost, Equal, Greater, Less, SharesBits, Unequal};
        let start = self.text.len() - self.rest().len();
        let Some(relation) = self.relation() else { return Ok(true) };
        match (relation, parse_number(self.word().0).filter(|_| !is_negated)) {
            (Equal | AtLeast, Some(1)) | (Unequal | Greater, Some(0)) => Ok(true),
            (SharesBits, Some(bits)) if bits % 2 == 1 => Ok(true),
            (Equal | AtMost, Some(0)) | (Unequal | Less, Some(1)) => Ok(false),
            _ => Err(Error::at("a lock's predicate is 0 or 1", self.text, start..self.position)
                .help("write it bare, or with just `!` before it")),
        }
    }
}
