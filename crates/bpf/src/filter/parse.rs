//! Reads filters. From the loosest to the tightest, the operators are `,`, `||`, `&&` and `!`.

use super::model::{Comparison, Filter, Next, Step, Subject, Test};
use super::satisfy;
use super::terms::{Quantity, Requirement, TERMS, Term};
use crate::locks::{Mode, Question};
use crate::value::Relation;
use oxperf_base::text::parse_number;
use oxperf_base::{Error, Result};
use std::ops::Range;
use std::sync::Arc;

const MOST_TESTS: usize = 256;
const DEEPEST: usize = 64;
const LONGEST_LOCK_NAME: usize = 127;

/// The questions about locks, each with the mode that its name asks for.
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

/// The operators between tests, from the loosest to the tightest.
const SEPARATORS: [&str; 3] = [",", "||", "&&"];

/// One of the two outcomes of a step.
#[derive(Clone, Copy)]
struct Exit {
    step: usize,
    outcome: bool,
}

/// The ways out of a part of the filter that lead nowhere yet, by whether that part as a whole then holds.
struct Exits {
    if_true: Vec<Exit>,
    if_false: Vec<Exit>,
}

impl Exits {
    fn negated(self) -> Self {
        Self { if_true: self.if_false, if_false: self.if_true }
    }
}

/// Reads one `--filter`, and adds its steps to those of the ones before.
struct Parser<'a> {
    text: &'a str,
    /// The same text, for the steps to keep.
    shared_text: Arc<str>,
    position: usize,
    subject: Subject<'a>,
    steps: &'a mut Vec<Step>,
}

impl Filter {
    /// A sample must pass each of `texts`, of which there is at least one. Refuses a filter that none could pass.
    pub fn parse(texts: &[String], subject: Subject) -> Result<Self> {
        let mut steps = Vec::new();
        for (number, text) in (1..).zip(texts) {
            let mut parser = Parser { text, shared_text: Arc::from(&**text), position: 0, subject, steps: &mut steps };
            let exits = parser.series(0, 0)?;
            if !parser.rest().is_empty() {
                return Err(parser.expected("`,`, `||`, `&&` or the end of the filter"));
            }
            let next = if number == texts.len() { Next::Keep } else { Next::Step(parser.steps.len()) };
            parser.connect(&exits.if_true, next);
        }
        let filter = Self { steps };
        if !satisfy::can_keep(&filter) {
            let text = texts.join(", ");
            return Err(Error::at("no sample can ever pass this filter", &text, 0..text.len())
                .help("`,` and `&&` need both sides to hold, and `||` one of them; numbers are never negative"));
        }
        Ok(filter)
    }
}

impl<'a> Parser<'a> {
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.position..].trim_start();
        self.position = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let is_there = self.rest().starts_with(symbol);
        if is_there {
            self.position += symbol.len();
        }
        is_there
    }

    fn take(&mut self, is_part: impl Fn(char) -> bool) -> (&'a str, Range<usize>) {
        let rest = self.rest();
        let start = self.position;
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

    fn connect(&mut self, exits: &[Exit], next: Next) {
        for exit in exits {
            let step = &mut self.steps[exit.step];
            if exit.outcome {
                step.if_true = next;
            } else {
                step.if_false = next;
            }
        }
    }

    /// Reads parts that are joined by the separator of one level. `depth` counts the brackets and negations around
    /// them.
    fn series(&mut self, level: usize, depth: usize) -> Result<Exits> {
        let Some(separator) = SEPARATORS.get(level) else { return self.operand(depth) };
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
        self.test()
    }

    /// Reads a comparison, or a question about a lock.
    fn test(&mut self) -> Result<Exits> {
        let is_negated = self.text[..self.position].trim_end().ends_with('!');
        let (name, span) = self.word();
        if let Some(term) = Term::named(name) {
            let comparison = self.comparison(term, span.clone())?;
            return Ok(self.add_step(Test::Compare(comparison), span));
        }
        if let Some((_, mode)) = PREDICATES.iter().find(|(predicate, _)| *predicate == name) {
            let (question, span) = self.question(name, *mode)?;
            let exits = self.add_step(Test::Lock(question), span);
            return Ok(if self.is_compared_with_truth(is_negated)? { exits } else { exits.negated() });
        }
        if name.is_empty() {
            return Err(self.expected("a term"));
        }
        let names = TERMS.iter().flat_map(|term| term.names).copied().chain(PREDICATES.map(|(name, _)| name));
        let help = match self.subject.format.and_then(|format| format.field(name)) {
            Some(_) => "a tracepoint's own fields go into a `--filter` of their own".to_owned(),
            None => format!("the terms are {}", names.clone().collect::<Vec<_>>().join(", ")),
        };
        Err(Error::at("unknown term", self.text, span).suggest(name, names, &help))
    }

    /// Whichever of its exits is never connected drops the sample.
    fn add_step(&mut self, test: Test, span: Range<usize>) -> Exits {
        let step = self.steps.len();
        self.steps.push(Step { test, if_true: Next::Drop, if_false: Next::Drop, text: self.shared_text.clone(), span });
        Exits { if_true: vec![Exit { step, outcome: true }], if_false: vec![Exit { step, outcome: false }] }
    }

    fn relation(&mut self) -> Option<Relation> {
        use Relation::{AtLeast, AtMost, Equal, Greater, Less, SharesBits, Unequal};
        const SYMBOLS: [(&str, Relation); 7] = [
            ("==", Equal),
            ("!=", Unequal),
            (">=", AtLeast),
            ("<=", AtMost),
            (">", Greater),
            ("<", Less),
            ("&", SharesBits),
        ];
        if self.rest().starts_with("&&") {
            return None;
        }
        for (symbol, relation) in SYMBOLS {
            if self.eat(symbol) {
                return Some(relation);
            }
        }
        None
    }

    /// Reads what follows a term, whose name is at `span`.
    fn comparison(&mut self, term: &'static Term, span: Range<usize>) -> Result<Comparison> {
        self.check_availability(term, span)?;
        let relation = self.relation().ok_or_else(|| self.expected("==, !=, >, >=, <, <= or &"))?;
        let is_equality = matches!(relation, Relation::Equal | Relation::Unequal);
        let constant = if term.quantity == Quantity::Cgroup {
            self.cgroup(is_equality)?
        } else {
            self.constant(term, is_equality)?
        };
        Ok(Comparison { term, relation, constant })
    }

    /// Refuses a term that the event's samples do not have.
    fn check_availability(&self, term: &Term, span: Range<usize>) -> Result<()> {
        if self.subject.format.is_some() {
            if !term.quantity.is_of_task() {
                return Err(Error::at("a tracepoint has no such term", self.text, span)
                    .help("it has uid, gid, tid, pid, cpu, time, cgroup and the locks"));
            }
        } else if let Some(Requirement { fields, flag }) = term.quantity.requirement()
            && !self.subject.attr.samples(fields)
        {
            let cause = format!("the samples do not carry `{}`", term.names[0]);
            return Err(Error::at(cause, self.text, span).help(format!("add `{flag}`")));
        }
        Ok(())
    }

    /// Reads a path, and gives the id of its cgroup.
    fn cgroup(&mut self, is_equality: bool) -> Result<u64> {
        let (path, span) = self.take(|c| !c.is_whitespace() && !",|&)".contains(c));
        if path.is_empty() || !is_equality {
            return Err(Error::at("a cgroup is compared with a path, by == or !=", self.text, span)
                .help("write `cgroup == /system.slice`"));
        }
        (self.subject.cgroup_id)(path.trim_matches(['"', '\''])).map_err(|error| error.located(self.text, span))
    }

    /// Reads a number, or the name of one of a term's values.
    fn constant(&mut self, term: &Term, is_equality: bool) -> Result<u64> {
        let name = term.names[0];
        let (word, span) = self.word();
        if word.is_empty() {
            return Err(self.expected("a number that is not negative"));
        }
        let named = term.constants.iter().find(|(constant, _)| *constant == word).map(|(_, value)| *value);
        let Some(value) = named.or_else(|| parse_number(word)) else {
            let names = term.constants.iter().map(|(constant, _)| *constant);
            let listed: String = names.clone().map(|constant| format!("{constant}, ")).collect();
            let help = format!("it takes {listed}a decimal or 0x number of 64 bits");
            return Err(
                Error::at(format_args!("`{name}` has no such value"), self.text, span).suggest(word, names, &help)
            );
        };
        // A bound beyond the term's range is harmless, but a value to look for there is a mistake.
        if is_equality && value > term.largest() {
            return Err(Error::at(format_args!("`{name}` is never that large"), self.text, span)
                .help(format!("it goes up to {}", term.largest())));
        }
        Ok(value)
    }

    /// Reads the brackets after a predicate. Also gives where the lock's name is.
    fn question(&mut self, predicate: &str, mode: Mode) -> Result<(Question, Range<usize>)> {
        if !self.eat("(") {
            return Err(self.expected("`(`"));
        }
        let (word, span) = self.take(|c| !c.is_whitespace() && !"()".contains(c));
        let (name, suffix) = match word.split_once(':') {
            Some((name, suffix)) => (name, Some(suffix)),
            None => (word, None),
        };
        let invalid = |cause: &str, help: &str| Err(Error::at(cause, self.text, span.clone()).help(help));
        if name.is_empty() || name.len() > LONGEST_LOCK_NAME {
            return invalid("a lock's name has from 1 to 127 bytes", "write `lock_held(mmap_lock)`");
        }
        let mode = match (suffix, mode) {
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
