//! A tracepoint's `print fmt`: the kernel's kind of printf.

use super::expression::{Expression, Parser};
use super::{Field, sign_extend};
use crate::bytes::Put;
use std::io::Write;

/// Gives the name of the kernel function at an address, and the offset into it.
pub type SymbolLookup<'a> = &'a mut dyn FnMut(u64) -> Option<(String, u64)>;

const WIDEST: usize = 1024;

#[derive(Clone, Debug)]
struct Conversion {
    /// The text before it.
    literal: String,
    is_left_aligned: bool,
    is_zero_filled: bool,
    shows_sign: bool,
    shows_base: bool,
    width: Option<Expression>,
    precision: Option<Expression>,
    /// Of the argument, in bytes.
    size: usize,
    letter: char,
    /// What follows `%p`.
    extension: String,
    argument: Expression,
}

#[derive(Clone, Debug)]
pub struct PrintFormat {
    conversions: Vec<Conversion>,
    last_literal: String,
}

fn take<'a>(text: &mut &'a str, is_wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|c| !is_wanted(c)).unwrap_or(text.len()));
    *text = rest;
    taken
}

impl PrintFormat {
    pub fn parse(text: &str, fields: &[Field]) -> Option<Self> {
        let mut parser = Parser::new(text, fields);
        let template = oxperf_base::text::printable_bytes(&parser.string()?);
        let mut argument = || parser.eat(",").and_then(|()| parser.expression());
        let (mut rest, mut conversions, mut literal) = (template.trim_end(), Vec::new(), String::new());
        loop {
            literal += take(&mut rest, |c| c != '%');
            let Some(after) = rest.strip_prefix('%') else { break };
            rest = after;
            if let Some(after) = rest.strip_prefix('%') {
                (rest, literal) = (after, literal + "%");
                continue;
            }
            let flags = take(&mut rest, |c| "-+ #0".contains(c));
            let mut amount = |rest: &mut &str| match take(rest, |c| c.is_ascii_digit() || c == '*') {
                "*" => argument(),
                digits => digits.parse().ok().map(Expression::Number),
            };
            let width = amount(&mut rest);
            let precision = if take(&mut rest, |c| c == '.').is_empty() { None } else { amount(&mut rest) };
            let size = match take(&mut rest, |c| "hlLzZtj".contains(c)) {
                "" => 4,
                "h" => 2,
                "hh" => 1,
                _ => 8,
            };
            let letter = rest.chars().next().filter(|letter| "diuxXocsp".contains(*letter))?;
            rest = &rest[1..];
            let extension = take(&mut rest, |c| letter == 'p' && c.is_ascii_alphanumeric()).to_owned();
            conversions.push(Conversion {
                literal: std::mem::take(&mut literal),
                is_left_aligned: flags.contains('-'),
                is_zero_filled: flags.contains('0') && !flags.contains('-'),
                shows_sign: flags.contains('+'),
                shows_base: flags.contains('#'),
                width,
                precision,
                size,
                letter,
                extension,
                argument: argument()?,
            });
        }
        parser.is_done().then_some(Self { conversions, last_literal: literal })
    }

    pub fn print(&self, fields: &[Field], raw: &[u8], symbols: SymbolLookup, out: &mut Vec<u8>) {
        for conversion in &self.conversions {
            conversion.print(fields, raw, symbols, out.put(conversion.literal.as_bytes()));
        }
        out.put(self.last_literal.as_bytes());
    }
}

impl Conversion {
    fn print(&self, fields: &[Field], raw: &[u8], symbols: SymbolLookup, out: &mut Vec<u8>) {
        let amount = |amount: &Option<Expression>| {
            amount.as_ref().map(|amount| (amount.number(fields, raw) as usize).min(WIDEST))
        };
        let (start, width, precision) = (out.len(), amount(&self.width).unwrap_or(0), amount(&self.precision));
        match self.letter {
            's' => {
                self.argument.text(fields, raw, out);
                out.truncate(precision.map_or(usize::MAX, |most| start + most));
            }
            'p' => self.print_pointer(fields, raw, symbols, out),
            'c' => {
                _ = out.put(oxperf_base::text::printable_bytes(&[self.argument.number(fields, raw) as u8]).as_bytes())
            }
            _ => {
                self.print_integer(
                    self.argument.number(fields, raw),
                    if self.is_zero_filled { width } else { 0 },
                    precision.unwrap_or(0),
                    out,
                );
            }
        }
        if let Some(missing @ 1..) = width.checked_sub(out.len() - start) {
            let place = if self.is_left_aligned { out.len() } else { start };
            out.splice(place..place, std::iter::repeat_n(b' ', missing));
        }
    }

    fn print_integer(&self, value: u64, filled_width: usize, least_digits: usize, out: &mut Vec<u8>) {
        let (signed, unsigned) = (sign_extend(value, self.size) as i64, value & u64::MAX >> (64 - 8 * self.size));
        let prefix = match self.letter {
            'd' | 'i' if signed < 0 => "-",
            'd' | 'i' if self.shows_sign => "+",
            'x' | 'X' if self.shows_base && unsigned != 0 => "0x",
            'o' if self.shows_base && unsigned != 0 => "0",
            _ => "",
        };
        let digits = least_digits.max(filled_width.saturating_sub(prefix.len()));
        let magnitude = if matches!(self.letter, 'd' | 'i') { signed.unsigned_abs() } else { unsigned };
        prefix.bytes().for_each(|byte| out.push(byte));
        _ = match self.letter {
            'x' => write!(out, "{magnitude:0digits$x}"),
            'X' => write!(out, "{magnitude:0digits$X}"),
            'o' => write!(out, "{magnitude:0digits$o}"),
            _ => {
                let mut buffer = itoa::Buffer::new();
                let text = buffer.format(magnitude);
                out.extend(std::iter::repeat_n(b'0', digits.saturating_sub(text.len())));
                return out.extend_from_slice(text.as_bytes());
            }
        };
    }

    fn print_pointer(&self, fields: &[Field], raw: &[u8], symbols: SymbolLookup, out: &mut Vec<u8>) {
        let (address, data) = (self.argument.number(fields, raw), self.argument.data(fields, raw));
        let symbol = matches!(&*self.extension, "s" | "S" | "f" | "F" | "B").then(|| symbols(address)).flatten();
        _ = match (&*self.extension, symbol) {
            ("s" | "f", Some((name, _))) => write!(out, "{name}"),
            (_, Some((name, offset))) => write!(out, "{name}+{offset:#x}"),
            ("I4", _) if data.len() >= 4 => write!(out, "{}.{}.{}.{}", data[0], data[1], data[2], data[3]),
            ("I6" | "I6c", _) if data.len() >= 16 => {
                write!(out, "{}", std::net::Ipv6Addr::from(*data.first_chunk::<16>().unwrap_or(&[0; 16])))
            }
            ("M", _) if data.len() >= 6 => {
                write!(out, "{}", data[..6].iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":"))
            }
            _ if data.len() > 8 => write!(out, "{}", hex::encode(data)),
            _ if address == 0 => write!(out, "(nil)"),
            _ => write!(out, "{address:#x}"),
        };
    }
}
