//! Evaluates the expressions of a `print fmt` on one record.

use super::expression::Expression;
use super::{Field, Storage, sign_extend};
use crate::bytes::Put;
use std::io::Write;

impl Expression {
    #[inline]
    pub(super) fn number(&self, fields: &[Field], raw: &[u8]) -> u64 {
        match self {
            Self::Number(value) => *value,
            Self::Field(field) => fields[*field].number(raw),
            _ => self.compute(fields, raw),
        }
    }

    fn compute(&self, fields: &[Field], raw: &[u8]) -> u64 {
        let number = |expression: &Self| expression.number(fields, raw);
        match self {
            Self::Element(field, index) => fields[*field].element(raw, number(index)),
            Self::Length(field) => fields[*field].bytes(raw).len() as u64,
            Self::Cast(size, true, operand) => sign_extend(number(operand), *size),
            Self::Cast(size, false, operand) => number(operand) & u64::MAX >> (64 - 8 * size),
            Self::Choice(parts) => number(&parts[if number(&parts[0]) != 0 { 1 } else { 2 }]),
            Self::Binary(operator, operands) => apply(operator, number(&operands[0]), number(&operands[1])),
            _ => 0,
        }
    }

    /// The bytes of an array or a string.
    pub(super) fn data<'a>(&'a self, fields: &[Field], raw: &'a [u8]) -> &'a [u8] {
        match self {
            Self::Field(field) => fields[*field].bytes(raw),
            Self::Cast(_, _, operand) => operand.data(fields, raw),
            Self::Text(text) => text,
            _ => &[],
        }
    }

    /// Appends what `%s` makes of it.
    pub(super) fn text(&self, fields: &[Field], raw: &[u8], out: &mut Vec<u8>) {
        let number = |expression: &Self| expression.number(fields, raw);
        let mut join = |open: &str, items: &mut dyn Iterator<Item = String>, separator: &str, close: &str| {
            _ = write!(out, "{open}{}{close}", items.collect::<Vec<_>>().join(separator));
        };
        match self {
            Self::Text(text) => _ = out.put(text),
            Self::Field(field) if fields[*field].storage != Storage::Scalar => {
                oxperf_base::text::append_printable(out, fields[*field].text(raw));
            }
            Self::Cast(_, _, operand) => operand.text(fields, raw, out),
            Self::Choice(parts) => parts[if number(&parts[0]) != 0 { 1 } else { 2 }].text(fields, raw, out),
            Self::Symbolic(value, names) => match names.iter().find(|(own, _)| *own == number(value)) {
                Some((_, name)) => _ = out.put(name),
                None => _ = write!(out, "{:#x}", number(value)),
            },
            Self::Flags(value, separator, names) => {
                let (mut bits, start) = (number(value), out.len());
                let is_zero = bits == 0;
                for (mask, name) in names {
                    if bits & mask == *mask && (*mask != 0 || is_zero) {
                        bits &= !mask;
                        let separator: &[u8] = if out.len() > start { separator } else { &[] };
                        out.put(separator).put(name);
                    }
                }
                if bits != 0 {
                    let separator: &[u8] = if out.len() > start { separator } else { &[] };
                    _ = write!(out.put(separator), "{bits:#x}");
                }
            }
            Self::Hex(parts, is_spaced) => {
                let bytes = parts[0].data(fields, raw).iter().take(number(&parts[1]) as usize);
                join("", &mut bytes.map(|byte| format!("{byte:02x}")), if *is_spaced { " " } else { "" }, "");
            }
            Self::Array(parts) => {
                let elements = parts[0]
                    .data(fields, raw)
                    .chunks_exact(number(&parts[2]).clamp(1, 8) as usize)
                    .take(number(&parts[1]) as usize);
                join("{", &mut elements.map(|element| format!("{:#x}", fields[0].integer(element))), ",", "}");
            }
            Self::Bitmask(field) => {
                let words = fields[*field].bytes(raw).chunks_exact(4).rev();
                join("", &mut words.map(|word| format!("{:08x}", fields[*field].integer(word))), ",", "");
            }
            // A pointer to a string in the kernel, which a recording does not hold.
            _ => _ = write!(out, "{:x}", number(self)),
        }
    }
}

fn apply(operator: &str, a: u64, b: u64) -> u64 {
    let order = || (a as i64).cmp(&(b as i64));
    match operator {
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b).unwrap_or(0),
        "%" => a.checked_rem(b).unwrap_or(0),
        "<<" => a.unbounded_shl(b.min(64) as u32),
        ">>" => a.unbounded_shr(b.min(64) as u32),
        "||" => (a != 0 || b != 0).into(),
        "&&" => (a != 0 && b != 0).into(),
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "<" => order().is_lt().into(),
        "<=" => order().is_le().into(),
        ">" => order().is_gt().into(),
        _ => order().is_ge().into(),
    }
}
