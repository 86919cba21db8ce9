//! ftrace's filter language, for records that reach us by a way that the kernel's own filter does not cover.

use super::field::Field;
use super::format::Format;
use super::parse::c_number;
use oxperf_base::Pattern;

const DEEPEST: usize = 64;

/// A parsed filter for one tracepoint.
#[derive(Clone, Debug)]
pub enum Predicate {
    /// `a || b`.
    Any(Vec<Predicate>),
    /// `a && b`.
    All(Vec<Predicate>),
    /// `!a`.
    Not(Box<Predicate>),
    /// A field, an operator and a constant. Without a field, the CPU is compared.
    Number(Option<Field>, &'static str, u64),
    /// A field is this string.
    Text(Field, String),
    /// A field matches this glob.
    Pattern(Field, Pattern),
}

struct Parser<'a> {
    rest: &'a str,
    format: &'a Format,
}

impl Predicate {
    /// Reads a filter. `None` for what is invalid, and for what needs more than the record, such as `comm` or
    /// `CPUS{...}`.
    pub fn parse(text: &str, format: &Format) -> Option<Self> {
        let mut parser = Parser { rest: text, format };
        parser.any(0).filter(|_| parser.rest.trim().is_empty())
    }

    /// Whether the filter keeps a record with this raw data, from this CPU.
    pub fn matches(&self, raw: &[u8], cpu: u32) -> bool {
        match self {
            Self::Any(parts) => parts.iter().any(|part| part.matches(raw, cpu)),
            Self::All(parts) => parts.iter().all(|part| part.matches(raw, cpu)),
            Self::Not(part) => !part.matches(raw, cpu),
            Self::Pattern(field, pattern) => pattern.matches(field.text(raw)),
            Self::Text(field, text) => field.text(raw) == text.as_bytes(),
            Self::Number(field, operator, constant) => {
                let value = field.as_ref().map_or(cpu.into(), |field| field.number(raw));
                let order = if field.as_ref().is_some_and(|field| field.is_signed) {
                    (value as i64).cmp(&(*constant as i64))
                } else {
                    value.cmp(constant)
                };
                match *operator {
                    "==" => order.is_eq(),
                    "!=" => order.is_ne(),
                    "<=" => order.is_le(),
                    ">=" => order.is_ge(),
                    "<" => order.is_lt(),
                    ">" => order.is_gt(),
                    _ => value & constant != 0,
                }
            }
        }
    }
}

impl<'a> Parser<'a> {
    fn eat(&mut self, symbol: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(symbol) else { return false };
        self.rest = rest;
        true
    }

    fn list(&mut self, separator: &str, part: impl Fn(&mut Self) -> Option<Predicate>) -> Option<Vec<Predicate>> {
        let mut parts = vec![part(self)?];
        while self.eat(separator) {
            parts.push(part(self)?);
        }
        Some(parts)
    }

    fn any(&mut self, depth: usize) -> Option<Predicate> {
        self.list("||", |parser| parser.list("&&", |parser| parser.test(depth + 1)).map(Predicate::All))
            .map(Predicate::Any)
    }

    fn word(&mut self) -> Option<&'a str> {
        let rest = self.rest.trim_start();
        let (word, rest) = match rest.chars().next()? {
            quote @ ('"' | '\'') => rest[1..].split_once(quote)?,
            _ => rest.split_at(rest.find(|c: char| c.is_whitespace() || "()&|=!<>~".contains(c)).unwrap_or(rest.len())),
        };
        self.rest = rest;
        Some(word)
    }

    fn test(&mut self, depth: usize) -> Option<Predicate> {
        if depth >= DEEPEST {
            return None;
        }
        if self.eat("!") {
            return Some(Predicate::Not(Box::new(self.test(depth + 1)?)));
        }
        if self.eat("(") {
            let inner = self.any(depth)?;
            return self.eat(")").then_some(inner);
        }
        let name = self.word()?;
        let field = self.format.field(name).cloned();
        let operator = ["==", "!=", "<=", ">=", "<", ">", "&", "~"].into_iter().find(|operator| self.eat(operator))?;
        let value = self.word()?;
        match field {
            Some(field) if field.is_text() => compare_text(field, operator, value),
            None if !matches!(name, "cpu" | "CPU" | "common_cpu") => None,
            _ => {
                let constant = match value.strip_prefix('-') {
                    Some(digits) => c_number(digits)?.wrapping_neg(),
                    None => c_number(value)?,
                };
                Some(Predicate::Number(field, operator, constant))
            }
        }
    }
}

fn compare_text(field: Field, operator: &str, value: &str) -> Option<Predicate> {
    let not = |test| Predicate::Not(Box::new(test));
    Some(match (operator, value.strip_prefix('!')) {
        ("~", Some(glob)) => not(Predicate::Pattern(field, Pattern::new(glob).ok()?)),
        ("~", None) => Predicate::Pattern(field, Pattern::new(value).ok()?),
        ("!=", _) => not(Predicate::Text(field, value.to_owned())),
        _ => Predicate::Text(field, value.to_owned()),
    })
}

#[cfg(test)]
mod tests {
    use super::super::tests::{format, record};
    use super::Predicate;

    #[test]
    fn fields_are_compared_by_their_type() {
        let verdict = |text| Predicate::parse(text, &format("")).map(|predicate| predicate.matches(&record(), 3));
        assert_eq!(verdict(r#"delta < 0 && (path ~ "/t*" || cpu == 9)"#), Some(true));
        assert_eq!(verdict(r#"!(delta == -5) || path != "/tmp""#), Some(false));
        assert_eq!(verdict("absent == 1"), None);
    }
}
