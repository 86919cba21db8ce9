//! Parses the C expressions in a tracepoint's `print fmt`, as the preprocessor left them.

use super::expression::{Expression, IntegerType, NamedValue, Operator};
use super::field::Field;
use oxperf_base::text::parse_number;

/// The kernel's flag tables nest about twenty deep, and its longest format has a few thousand terms.
const DEEPEST: usize = 200;
const MOST_OPERATORS: usize = 1000;

/// From the loosest to the tightest.
const LEVELS: [&[(&str, Operator)]; 10] = [
    &[("||", Operator::Or)],
    &[("&&", Operator::And)],
    &[("|", Operator::BitOr)],
    &[("^", Operator::BitXor)],
    &[("&", Operator::BitAnd)],
    &[("==", Operator::Equal), ("!=", Operator::NotEqual)],
    &[("<=", Operator::AtMost), (">=", Operator::AtLeast), ("<", Operator::Less), (">", Operator::Greater)],
    &[("<<", Operator::ShiftLeft), (">>", Operator::ShiftRight)],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)],
];

/// Each is a binary operator with a constant on its left.
const UNARY: [(&str, u64, Operator); 4] = [
    ("-", 0, Operator::Subtract),
    ("+", 0, Operator::Add),
    ("!", 0, Operator::Equal),
    ("~", u64::MAX, Operator::BitXor),
];

/// A number as C writes it, where a leading zero means octal.
pub fn c_number(digits: &str) -> Option<u64> {
    let octal = digits.strip_prefix('0').and_then(|digits| u64::from_str_radix(digits, 8).ok());
    octal.or_else(|| parse_number(digits))
}

/// Reads from the front of a text. Every step gives `None` for what is invalid or needs the kernel.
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

    fn eat(&mut self, symbol: &str) -> Option<()> {
        let rest = self.rest.trim_start().strip_prefix(symbol)?;
        // `&` is not the start of `&&`.
        if matches!(symbol, "|" | "&" | "<" | ">") && rest.starts_with(symbol) {
            return None;
        }
        self.rest = rest;
        Some(())
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let (word, rest) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len()));
        self.rest = rest;
        word
    }

    fn quoted(&mut self, quote: char) -> Option<Vec<u8>> {
        let mut characters = self.rest.trim_start().strip_prefix(quote)?.chars();
        let mut text = String::new();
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
        let mut text = self.quoted('"')?;
        while let Some(more) = self.quoted('"') {
            text.extend(more);
        }
        Some(text)
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Option<Expression>) -> Option<Expression> {
        self.depth += 1;
        let parsed = if self.depth < DEEPEST { parse(self) } else { None };
        self.depth -= 1;
        parsed
    }

    fn expression(&mut self) -> Option<Expression> {
        self.nested(|parser| {
            let condition = parser.binary(0)?;
            if parser.eat("?").is_none() {
                return Some(condition);
            }
            let then = parser.expression()?;
            parser.eat(":")?;
            Some(Expression::choice(condition, then, parser.expression()?))
        })
    }

    fn binary(&mut self, level: usize) -> Option<Expression> {
        let Some(operators) = LEVELS.get(level) else { return self.nested(Self::unary) };
        let mut left = self.binary(level + 1)?;
        while let Some((_, operator)) = operators.iter().find(|(symbol, _)| self.eat(symbol).is_some()) {
            left = Expression::binary(*operator, left, self.binary(level + 1)?);
            if !matches!(left, Expression::Number(_)) {
                self.operators += 1;
            }
            if self.operators >= MOST_OPERATORS {
                return None;
            }
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Expression> {
        for (symbol, constant, operator) in UNARY {
            if self.eat(symbol).is_some() {
                return Some(Expression::binary(operator, Expression::Number(constant), self.nested(Self::unary)?));
            }
        }
        if self.eat("(").is_some() {
            if let Some(to) = self.type_name() {
                return Some(Expression::cast(to, self.nested(Self::unary)?));
            }
            if self.eat("REC)->").is_some() {
                return self.member();
            }
            let inner = self.expression()?;
            self.eat(")")?;
            return Some(inner);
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
                c_number(number.trim_end_matches(['u', 'U', 'l', 'L'])).map(Expression::Number)
            }
            function => self.eat("(").and_then(|()| self.call(function)),
        }
    }

    /// A type up to its closing parenthesis. Takes nothing if what follows is not one.
    fn type_name(&mut self) -> Option<IntegerType> {
        let (name, rest) =
            self.rest.split_at(self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_* ".contains(c))?);
        let rest = rest.strip_prefix(')')?;
        let words: Vec<&str> = name.split_whitespace().collect();
        let has = |spellings: &[&str]| words.iter().any(|word| spellings.contains(&word.trim_start_matches("__")));
        let is_pointer = name.trim_end().ends_with('*');
        let size = if is_pointer || has(&["long", "u64", "s64", "size_t", "loff_t", "uint64_t"]) {
            8
        } else if has(&["char", "u8", "s8", "bool"]) {
            1
        } else if has(&["short", "u16", "s16"]) {
            2
        } else if has(&["int", "unsigned", "u32", "s32", "gfp_t", "uint32_t", "enum"]) {
            4
        } else if words.last()?.ends_with("_t") {
            8
        } else {
            return None;
        };
        self.rest = rest;
        let is_signed = !has(&["unsigned"]) && has(&["char", "short", "int", "long", "s8", "s16", "s32", "s64"]);
        Some(IntegerType { size, is_signed })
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
        let index = self.expression()?.into();
        self.eat("]")?;
        Some(Expression::Element { field, index })
    }

    /// An expression after a comma.
    pub fn argument(&mut self) -> Option<Expression> {
        self.eat(",").and_then(|()| self.expression())
    }

    /// Entries like `{ 1, "NAME" }`. One whose number is a name that only the kernel knows never matches.
    fn table(&mut self) -> Option<Vec<NamedValue>> {
        let mut entries = Vec::new();
        while self.eat(",").and_then(|()| self.eat("{")).is_some() {
            let (entry, rest) = self.rest.split_once('}')?;
            let mut inner = Self { rest: entry, ..*self };
            if let Some(Expression::Number(value)) = inner.expression()
                && let Some(Expression::Text(name)) = inner.argument()
            {
                entries.push(NamedValue { value, name });
            }
            self.rest = rest;
        }
        Some(entries)
    }

    fn call(&mut self, function: &str) -> Option<Expression> {
        let call = match &*function.replace("_rel_", "_") {
            "sizeof" => return Some(Expression::Number(self.type_name()?.size as u64)),
            "__get_str" | "__get_dynamic_array" => Expression::Field(self.field()?),
            "__get_dynamic_array_len" => Expression::Length { field: self.field()? },
            "__get_bitmask" | "__get_cpumask" => Expression::Bitmask { field: self.field()? },
            "__builtin_expect" => {
                let value = self.expression()?;
                let _expected = self.argument()?;
                value
            }
            "__print_symbolic" | "__print_symbolic_u64" => {
                Expression::Symbolic { value: self.expression()?.into(), names: self.table()? }
            }
            "__print_flags" | "__print_flags_u64" => {
                let value = self.expression()?.into();
                self.eat(",")?;
                Expression::Flags { value, separator: self.string()?, names: self.table()? }
            }
            "__print_hex" | "__print_hex_str" => Expression::Hex {
                data: self.expression()?.into(),
                length: self.argument()?.into(),
                is_spaced: function == "__print_hex",
            },
            "__print_array" => Expression::Array {
                data: self.expression()?.into(),
                count: self.argument()?.into(),
                element_size: self.argument()?.into(),
            },
            _ => return None,
        };
        self.eat(")")?;
        Some(call)
    }
}
