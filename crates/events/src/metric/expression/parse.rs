//! Reads the text of an expression.

use super::{Expression, Operator};
use oxperf_base::{Error, Result};

/// Real metrics nest about twenty deep and have a few hundred operators.
const DEEPEST: usize = 200;
const MOST_OPERATORS: usize = 5000;

/// From the loosest to the tightest.
const LEVELS: [&[(&str, Operator)]; 6] = [
    &[("||", Operator::Or), ("|", Operator::Or)],
    &[("^", Operator::Xor)],
    &[("&&", Operator::And), ("&", Operator::And)],
    &[("<=", Operator::AtMost), (">=", Operator::AtLeast), ("<", Operator::Less), (">", Operator::Greater)],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)],
];

impl Expression {
    /// Checks only the syntax: names are looked up in planning.
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser { text, position: 0, depth: 0, operators: 0 };
        let expression = parser.conditional()?;
        if parser.rest().is_empty() { Ok(expression) } else { Err(parser.expected("an operator")) }
    }
}

struct Parser<'a> {
    text: &'a str,
    position: usize,
    depth: usize,
    operators: usize,
}

impl<'a> Parser<'a> {
    fn rest(&mut self) -> &'a str {
        self.position = self.text.len() - self.text[self.position..].trim_start().len();
        &self.text[self.position..]
    }

    fn expected(&self, what: &str) -> Error {
        Error::at(format_args!("expected {what}"), self.text, self.position..self.position).help(
            r"a metric is made of events, numbers, + - * / and parentheses; write `\-` for a dash in an event's name",
        )
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let is_there = self.rest().starts_with(symbol);
        if is_there {
            self.position += symbol.len();
        }
        is_there
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        let start = self.position;
        let is_there = self.name() == keyword;
        if !is_there {
            self.position = start;
        }
        is_there
    }

    fn name(&mut self) -> String {
        let mut name = String::new();
        let mut characters = self.rest().chars();
        loop {
            let before = characters.as_str().len();
            match characters.next() {
                Some('\\') => name.extend(characters.next()),
                Some('@') => name.push('/'),
                Some(c) if c.is_alphanumeric() || "_.:?".contains(c) => name.push(c),
                _ => {
                    self.position = self.text.len() - before;
                    return name;
                }
            }
        }
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Result<Expression>) -> Result<Expression> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(Error::new(format!("the expression nests deeper than the limit of {DEEPEST}"))
                .help("split it into several metrics"));
        }
        let expression = parse(self)?;
        self.depth -= 1;
        Ok(expression)
    }

    fn conditional(&mut self) -> Result<Expression> {
        self.nested(|parser| {
            let value = parser.binary(0)?;
            if !parser.eat_keyword("if") {
                return Ok(value);
            }
            let condition = parser.binary(0)?;
            if !parser.eat_keyword("else") {
                return Err(parser.expected("`else`"));
            }
            Ok(Expression::If {
                condition: condition.into(),
                if_true: value.into(),
                if_false: parser.conditional()?.into(),
            })
        })
    }

    /// Takes the next symbol if it is an operator of level `loosest` or tighter, and gives it with its level.
    fn operator(&mut self, loosest: usize) -> Option<(Operator, usize)> {
        for (level, operators) in LEVELS.iter().enumerate().skip(loosest) {
            for (symbol, operator) in *operators {
                if self.eat(symbol) {
                    return Some((*operator, level));
                }
            }
        }
        None
    }

    /// Reads operands, and the operators between them that are of level `loosest` or tighter.
    fn binary(&mut self, loosest: usize) -> Result<Expression> {
        let mut left = self.operand()?;
        while let Some((operator, level)) = self.operator(loosest) {
            self.operators += 1;
            if self.operators > MOST_OPERATORS {
                return Err(Error::new(format!(
                    "the expression has more than the limit of {MOST_OPERATORS} operators"
                ))
                .help("split it into several metrics"));
            }
            left = Expression::Binary(operator, Box::new([left, self.binary(level + 1)?]));
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression> {
        if self.eat("-") {
            return Ok(Expression::Binary(
                Operator::Subtract,
                Box::new([Expression::Number(0.0), self.nested(Self::operand)?]),
            ));
        }
        if self.eat("(") {
            let inner = self.conditional()?;
            self.expect(")")?;
            return Ok(inner);
        }
        if self.eat("#") {
            return Ok(Expression::Literal(self.name().to_lowercase()));
        }
        if let Some(number) = self.number() {
            return Ok(Expression::Number(number));
        }
        let name = self.name();
        if name.is_empty() {
            return Err(self.expected("an event or a number"));
        }
        if !self.eat("(") {
            return Ok(Expression::Name(name));
        }
        let operator = match &*name {
            "min" => Operator::Min,
            "max" => Operator::Max,
            "d_ratio" => Operator::Ratio,
            "has_event" => return self.last_argument().map(Expression::HasEvent),
            "source_count" => return self.last_argument().map(Expression::SourceCount),
            "cpu_count" => return self.last_argument().map(Expression::CpuCount),
            "strcmp_cpuid_str" => return self.last_argument().map(Expression::IsProcessor),
            _ => {
                return Err(Error::new(format!("unknown function `{name}`")).help(
                    "the functions are min, max, d_ratio, has_event, source_count, cpu_count and strcmp_cpuid_str",
                ));
            }
        };
        let first = self.conditional()?;
        self.expect(",")?;
        let operands = Box::new([first, self.conditional()?]);
        self.expect(")")?;
        Ok(Expression::Binary(operator, operands))
    }

    /// A name, and the parenthesis after it.
    fn last_argument(&mut self) -> Result<String> {
        let name = self.name();
        self.expect(")")?;
        Ok(name)
    }

    fn number(&mut self) -> Option<f64> {
        const LONGEST: usize = 64;
        let rest = self.rest();
        if !rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return None;
        }
        let parse = |text: &str| text.parse().ok().or_else(|| Some(oxperf_base::text::parse_number(text)? as f64));
        let (length, number) =
            (1..=rest.len().min(LONGEST)).rev().find_map(|length| Some((length, parse(rest.get(..length)?)?)))?;
        // An event's name may start with a digit.
        if rest[length..].starts_with(|c: char| c.is_alphanumeric() || c == '_') {
            return None;
        }
        self.position += length;
        Some(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn precedence_functions_and_conditions() {
        let value = |text| Expression::parse(text).unwrap().evaluate(&|_| 0.0);
        assert_eq!(value("1 + 2 * 3 - -1e1 / 5"), 9.0);
        assert_eq!(value("max(1, 2) if 3 < 2 | 0 else d_ratio(1, 0) + 7 % 4"), 3.0);
        assert_eq!(
            [value("8 - 3 - 2"), value("8 / 2 * 2 - 1"), value("1 | 0 & 0"), value("2 * 3 > 1 + 4")],
            [3.0, 7.0, 1.0, 1.0]
        );
        assert_eq!([value("2 >= 2 && 1 <= 0"), value("2 >= 2 || 1 <= 0")], [0.0, 1.0]);
        assert!(value("1 / 0").is_nan());
    }

    #[test]
    fn names_lose_their_escapes() {
        assert_eq!(
            Expression::parse(r"cpu@l1\-miss\,cmask\=1@k").unwrap(),
            Expression::Name("cpu/l1-miss,cmask=1/k".into())
        );
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(Expression::parse(&"(".repeat(100_000)).unwrap_err().to_string().contains("limit"));
    }
}
