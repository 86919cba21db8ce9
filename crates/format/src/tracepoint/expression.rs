//! The C expressions in a tracepoint's `print fmt`, as the preprocessor left them.

use super::Field;

/// The kernel's flag tables nest about twenty deep, and its longest format has a few thousand terms.
const DEEPEST: usize = 200;
const MOST_OPERATORS: usize = 1000;

/// From the loosest to the tightest.
const LEVELS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

#[derive(Clone, Debug)]
pub enum Expression {
    Number(u64),
    Text(Vec<u8>),
    /// By its index.
    Field(usize),
    Element(usize, Box<Expression>),
    Length(usize),
    /// To an integer of some bytes, signed or not.
    Cast(usize, bool, Box<Expression>),
    Binary(&'static str, Box<[Expression; 2]>),
    /// The condition, then the two values.
    Choice(Box<[Expression; 3]>),
    /// With the separator.
    Flags(Box<Expression>, Vec<u8>, Vec<(u64, Vec<u8>)>),
    Symbolic(Box<Expression>, Vec<(u64, Vec<u8>)>),
    /// Data and its length, and whether bytes are set apart.
    Hex(Box<[Expression; 2]>, bool),
    /// Data, the number of elements, and their size.
    Array(Box<[Expression; 3]>),
    Bitmask(usize),
}

pub struct Parser<'a> {
    rest: &'a str,
    fields: &'a [Field],
    depth: usize,
    operators: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, fields: &'a [Field]) -> Self {
        Self { rest: text, fields, depth: 0, operators: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.rest.trim().is_empty()
    }

    pub fn eat(&mut self, symbol: &str) -> Option<()> {
        let rest = self.rest.trim_start().strip_prefix(symbol)?;
        // `&` is not the start of `&&`.
        (!(matches!(symbol, "|" | "&" | "<" | ">") && rest.starts_with(symbol))).then(|| self.rest = rest)
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let (word, rest) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len()));
        self.rest = rest;
        word
    }

    fn quoted(&mut self, quote: char) -> Option<Vec<u8>> {
        let (mut text, mut characters) = (String::new(), self.rest.trim_start().strip_prefix(quote)?.chars());
        loop {
            match characters.next()? {
                '\\' => text.push(characters.next().map(|c| if c == 'n' || c == 't' { ' ' } else { c })?),
                c if c == quote => break,
                c => text.push(if c.is_control() { ' ' } else { c }),
            }
        }
        self.rest = characters.as_str();
        Some(text.into_bytes())
    }

    /// Adjacent literals are one string.
    pub fn string(&mut self) -> Option<Vec<u8>> {
        let first = self.quoted('"')?;
        Some(first.into_iter().chain(std::iter::from_fn(|| self.quoted('"')).flatten()).collect())
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Option<Expression>) -> Option<Expression> {
        self.depth += 1;
        let parsed = (self.depth < DEEPEST).then(|| parse(self)).flatten();
        self.depth -= 1;
        parsed
    }

    pub fn expression(&mut self) -> Option<Expression> {
        self.nested(|parser| {
            let condition = parser.binary(0)?;
            if parser.eat("?").is_none() {
                return Some(condition);
            }
            let first = parser.expression()?;
            parser.eat(":")?;
            Some(Expression::Choice(Box::new([condition, first, parser.expression()?])).folded())
        })
    }

    fn binary(&mut self, level: usize) -> Option<Expression> {
        let Some(operators) = LEVELS.get(level) else { return self.nested(Self::unary) };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator).is_some()) {
            left = Expression::Binary(operator, Box::new([left, self.binary(level + 1)?])).folded();
            self.operators += usize::from(!matches!(left, Expression::Number(_)));
            (self.operators < MOST_OPERATORS).then_some(())?;
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Expression> {
        for (symbol, operator, constant) in [("-", "-", 0), ("+", "+", 0), ("!", "==", 0), ("~", "^", u64::MAX)] {
            if self.eat(symbol).is_some() {
                return Some(
                    Expression::Binary(operator, Box::new([Expression::Number(constant), self.nested(Self::unary)?]))
                        .folded(),
                );
            }
        }
        if self.eat("(").is_some() {
            if let Some((size, is_signed)) = self.type_name() {
                return Some(Expression::Cast(size, is_signed, Box::new(self.nested(Self::unary)?)).folded());
            }
            if self.eat("REC)->").is_some() {
                return self.member();
            }
            return self.expression().filter(|_| self.eat(")").is_some());
        }
        if let Some(text) = self.string() {
            return Some(Expression::Text(text));
        }
        if let Some(character) = self.quoted('\'') {
            return Some(Expression::Number((*character.first()?).into()));
        }
        match self.word() {
            "REC" => self.eat("->").and_then(|()| self.member()),
            "true" => Some(Expression::Number(1)),
            "false" | "NULL" => Some(Expression::Number(0)),
            number if number.starts_with(|c: char| c.is_ascii_digit()) => {
                let digits = number.trim_end_matches(['u', 'U', 'l', 'L']);
                let octal = digits.strip_prefix('0').and_then(|digits| u64::from_str_radix(digits, 8).ok());
                octal.or_else(|| oxperf_base::text::parse_number(digits)).map(Expression::Number)
            }
            function => self.eat("(").and_then(|()| self.call(function)),
        }
    }

    /// A type up to its closing parenthesis. Takes nothing if what follows is not one.
    fn type_name(&mut self) -> Option<(usize, bool)> {
        let (name, rest) =
            self.rest.split_at(self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_* ".contains(c))?);
        let (words, rest) = (name.split_whitespace().collect::<Vec<_>>(), rest.strip_prefix(')')?);
        let has = |spellings: &[&str]| words.iter().any(|word| spellings.contains(&word.trim_start_matches("__")));
        let size = match () {
            _ if name.trim_end().ends_with('*') || has(&["long", "u64", "s64", "size_t", "loff_t", "uint64_t"]) => 8,
            _ if has(&["char", "u8", "s8", "bool"]) => 1,
            _ if has(&["short", "u16", "s16"]) => 2,
            _ if has(&["int", "unsigned", "u32", "s32", "gfp_t", "uint32_t", "enum"]) => 4,
            _ if words.last()?.ends_with("_t") => 8,
            _ => return None,
        };
        self.rest = rest;
        Some((size, !has(&["unsigned"]) && has(&["char", "short", "int", "long", "s8", "s16", "s32", "s64"])))
    }

    fn field(&mut self) -> Option<usize> {
        let name = self.word();
        self.fields.iter().position(|field| field.name == name)
    }

    fn member(&mut self) -> Option<Expression> {
        let field = self.field()?;
        if self.eat("[").is_none() {
            return Some(Expression::Field(field));
        }
        Some(Expression::Element(field, Box::new(self.expression()?))).filter(|_| self.eat("]").is_some())
    }

    fn argument(&mut self) -> Option<Expression> {
        self.eat(",").and_then(|()| self.expression())
    }

    /// Entries like `{ 1, "NAME" }`. One whose number is a name that only the kernel knows never matches.
    fn table(&mut self) -> Option<Vec<(u64, Vec<u8>)>> {
        let mut entries = Vec::new();
        while self.eat(",").and_then(|()| self.eat("{")).is_some() {
            let (entry, rest) = self.rest.split_once('}')?;
            let mut inner = Self { rest: entry, ..*self };
            if let (Some(Expression::Number(value)), Some(Expression::Text(name))) =
                (inner.expression(), inner.argument())
            {
                entries.push((value, name));
            }
            self.rest = rest;
        }
        Some(entries)
    }

    fn call(&mut self, function: &str) -> Option<Expression> {
        let call = match &*function.replace("_rel_", "_") {
            "sizeof" => return self.type_name().map(|(size, _)| Expression::Number(size as u64)),
            "__get_str" | "__get_dynamic_array" => Expression::Field(self.field()?),
            "__get_dynamic_array_len" => Expression::Length(self.field()?),
            "__get_bitmask" | "__get_cpumask" => Expression::Bitmask(self.field()?),
            "__builtin_expect" => self.expression().filter(|_| self.argument().is_some())?,
            "__print_symbolic" | "__print_symbolic_u64" => {
                Expression::Symbolic(Box::new(self.expression()?), self.table()?)
            }
            "__print_flags" | "__print_flags_u64" => Expression::Flags(
                Box::new(self.expression()?),
                self.eat(",").and_then(|()| self.string())?,
                self.table()?,
            ),
            "__print_hex" | "__print_hex_str" => {
                Expression::Hex(Box::new([self.expression()?, self.argument()?]), function == "__print_hex")
            }
            "__print_array" => Expression::Array(Box::new([self.expression()?, self.argument()?, self.argument()?])),
            _ => return None,
        };
        self.eat(")").map(|()| call)
    }
}

impl Expression {
    fn folded(self) -> Self {
        match self {
            Self::Choice(parts) if matches!(parts[0], Self::Number(_)) => {
                let [condition, first, second] = *parts;
                if condition.number(&[], &[]) != 0 { first } else { second }
            }
            Self::Binary(_, ref operands) if matches!(**operands, [Self::Number(_), Self::Number(_)]) => {
                Self::Number(self.number(&[], &[]))
            }
            Self::Cast(_, _, ref operand) if matches!(**operand, Self::Number(_)) => {
                Self::Number(self.number(&[], &[]))
            }
            other => other,
        }
    }
}
