//! Evaluates the expressions of a `print fmt` on one record.

use super::expression::{Expression, NamedValue};
use super::field::{Field, Storage};
use crate::bytes::Put;
use oxperf_base::text::append_printable;
use std::io::Write;

impl Expression {
    /// Zero for what is not a number.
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
            Self::Element { field, index } => fields[*field].element(raw, number(index)),
            Self::Length { field } => fields[*field].bytes(raw).len() as u64,
            Self::Cast { to, operand } => to.convert(number(operand)),
            Self::Choice { condition, then, otherwise } => {
                number(if number(condition) != 0 { then } else { otherwise })
            }
            Self::Binary { operator, left, right } => operator.apply(number(left), number(right)),
            _ => 0,
        }
    }

    /// The bytes of an array or a string.
    pub(super) fn data<'a>(&'a self, fields: &[Field], raw: &'a [u8]) -> &'a [u8] {
        match self {
            Self::Field(field) => fields[*field].bytes(raw),
            Self::Cast { operand, .. } => operand.data(fields, raw),
            Self::Text(text) => text,
            _ => &[],
        }
    }

    /// Appends what `%s` makes of it.
    pub(super) fn text(&self, fields: &[Field], raw: &[u8], out: &mut Vec<u8>) {
        let number = |expression: &Self| expression.number(fields, raw);
        match self {
            Self::Text(text) => out.extend_from_slice(text),
            Self::Field(field) if fields[*field].storage != Storage::Scalar => {
                append_printable(out, fields[*field].text(raw));
            }
            Self::Cast { operand, .. } => operand.text(fields, raw, out),
            Self::Choice { condition, then, otherwise } => {
                let chosen = if number(condition) != 0 { then } else { otherwise };
                chosen.text(fields, raw, out);
            }
            Self::Symbolic { value, names } => {
                let value = number(value);
                match names.iter().find(|entry| entry.value == value) {
                    Some(entry) => out.extend_from_slice(&entry.name),
                    None => _ = write!(out, "{value:#x}"),
                }
            }
            Self::Flags { value, separator, names } => append_flags(number(value), separator, names, out),
            Self::Hex { data, length, is_spaced } => {
                let bytes = data.data(fields, raw).iter().take(number(length) as usize);
                append_joined(bytes.map(|byte| format!("{byte:02x}")), if *is_spaced { " " } else { "" }, out);
            }
            Self::Array { data, count, element_size } => {
                let element_size = number(element_size).clamp(1, 8) as usize;
                let elements = data.data(fields, raw).chunks_exact(element_size).take(number(count) as usize);
                // Every field has the same byte order.
                let value_of = |element| fields.first().map_or(0, |field| field.integer(element));
                out.push(b'{');
                append_joined(elements.map(|element| format!("{:#x}", value_of(element))), ",", out);
                out.push(b'}');
            }
            Self::Bitmask { field } => {
                let field = &fields[*field];
                let words = field.bytes(raw).chunks_exact(4).rev();
                append_joined(words.map(|word| format!("{:08x}", field.integer(word))), ",", out);
            }
            // A pointer to a string in the kernel, which a recording does not hold.
            _ => _ = write!(out, "{:x}", number(self)),
        }
    }
}

/// The name of each mask that is set, and then the bits that have none. A mask of zero names only zero.
fn append_flags(value: u64, separator: &[u8], names: &[NamedValue], out: &mut Vec<u8>) {
    let start = out.len();
    let separate = |out: &mut Vec<u8>| {
        if out.len() > start {
            out.put(separator);
        }
    };
    let mut unnamed = value;
    for NamedValue { value: mask, name } in names {
        if unnamed & mask == *mask && (*mask != 0 || value == 0) {
            unnamed &= !mask;
            separate(out);
            out.put(name);
        }
    }
    if unnamed != 0 {
        separate(out);
        _ = write!(out, "{unnamed:#x}");
    }
}

fn append_joined(items: impl Iterator<Item = String>, separator: &str, out: &mut Vec<u8>) {
    out.put(items.collect::<Vec<_>>().join(separator).as_bytes());
}
