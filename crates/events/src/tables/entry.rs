//! One object of a table, whoever's format it is in.

use oxperf_base::text::{parse_number, printable};
use serde_json::{Map, Value};

/// Of one table. Intel's largest has under 6,000.
const MOST_ENTRIES: usize = 20_000;
const LONGEST_NUMBER: usize = 64;

/// Why an entry cannot be read.
pub type Flaw = String;

#[derive(Clone, Copy)]
pub struct Entry<'a>(pub &'a Map<String, Value>);

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(printable(&text.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned())
            .filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

impl<'a> Entry<'a> {
    pub fn of(value: &'a Value) -> Option<Self> {
        value.as_object().map(Self)
    }

    /// On one line, and safe to print. `None` if it is empty.
    pub fn text(self, key: &str) -> Option<String> {
        as_text(self.0.get(key)?)
    }

    pub fn required(self, key: &str) -> Result<String, Flaw> {
        self.text(key).ok_or_else(|| format!("it has no {key}"))
    }

    /// The words of a list, or of a text with `;` between them.
    pub fn words(self, key: &str) -> Vec<String> {
        if let Some(Value::Array(words)) = self.0.get(key) {
            return words.iter().filter_map(as_text).collect();
        }
        let text = self.text(key).unwrap_or_default();
        text.split(';').map(str::trim).filter(|word| !word.is_empty()).map(str::to_owned).collect()
    }

    /// Of a list of alternatives, the first.
    pub fn number(self, key: &str) -> Result<Option<u64>, Flaw> {
        let parse = |text: String| {
            parse_number(text.split(',').next().unwrap_or_default().trim())
                .ok_or(format!("its {key}, `{text}`, is not a number"))
        };
        self.text(key).map(parse).transpose()
    }

    pub fn object(self, key: &str) -> Option<Self> {
        Self::of(self.0.get(key)?)
    }

    /// The objects in a list.
    pub fn list(self, key: &str) -> impl Iterator<Item = Self> {
        self.0.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Self::of)
    }

    /// The objects in an object, each with its key.
    pub fn named(self, key: &str) -> impl Iterator<Item = (String, Self)> {
        let members = self.object(key).into_iter().flat_map(|object| object.0);
        members.filter_map(|(name, value)| Some((printable(name).into_owned(), Self::of(value)?)))
    }

    /// Splits a `ScaleUnit` such as `6.1e-5MiB` or `100%`.
    pub fn scale_and_unit(self) -> Result<(Option<f64>, String), Flaw> {
        let Some(text) = self.text("ScaleUnit") else { return Ok((None, String::new())) };
        let split = (1..=text.len().min(LONGEST_NUMBER))
            .rev()
            .find_map(|length| Some((text.get(..length)?.parse::<f64>().ok()?, text[length..].trim())));
        match split.filter(|(scale, unit)| scale.is_finite() && !unit.starts_with(',')) {
            Some((scale, unit)) => Ok((Some(scale), unit.to_owned())),
            None => Err(format!("its ScaleUnit, `{text}`, does not start with a number such as `1.5`")),
        }
    }
}

pub fn check_size(entries: usize) -> Result<(), Flaw> {
    if entries > MOST_ENTRIES { Err(format!("it has more than the limit of {MOST_ENTRIES} entries")) } else { Ok(()) }
}

/// Reads each of a list's objects. A flaw says which it is in.
pub fn each_entry(list: &[Value], mut read: impl FnMut(Entry) -> Result<(), Flaw>) -> Result<(), Flaw> {
    check_size(list.len())?;
    for (number, value) in (1..).zip(list) {
        let entry = Entry::of(value).ok_or_else(|| format!("entry {number} is not an object"))?;
        read(entry).map_err(|flaw| format!("entry {number}: {flaw}"))?;
    }
    Ok(())
}
