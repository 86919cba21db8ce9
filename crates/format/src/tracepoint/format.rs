//! A tracepoint's `format` file.

use super::field::Field;
use super::print::{PrintFormat, SymbolLookup};
use oxperf_base::text::printable;
use std::sync::Arc;

/// The kernel's tracepoints and their systems are folders, whose names are no longer.
const LONGEST_NAME: usize = 255;

/// What a tracepoint's `format` file says. Any number of events may have one format, so its copies share their parts.
#[derive(Clone, Debug)]
pub struct Format {
    /// Such as `sched`.
    pub system: String,
    /// Such as `sched_switch`.
    pub name: String,
    /// The config of its events, on the machine that the format is from.
    pub id: u64,
    /// In the order of the file, the common ones first.
    pub fields: Arc<[Field]>,
    /// `None` where the kernel's format needs more than a recording holds, such as its own functions.
    print: Option<Arc<PrintFormat>>,
}

impl Format {
    /// Reads a `format` file. `swapped` says that the records will be of the other byte order.
    pub fn parse(system: &str, text: &[u8], swapped: bool) -> Option<Self> {
        let text = String::from_utf8_lossy(text);
        let (head, print) = text.split_once("\nprint fmt:").unwrap_or((&text, ""));
        let value = |key: &str| head.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let fields: Vec<Field> =
            head.lines().filter_map(|line| Field::parse(&printable(&line.replace('\t', " ")), swapped)).collect();
        let name = printable(value("name:")?).into_owned();
        if name.len().max(system.len()) > LONGEST_NAME {
            return None;
        }
        Some(Self {
            system: system.to_owned(),
            name,
            id: value("ID:")?.parse().ok()?,
            print: PrintFormat::parse(print, &fields).map(Arc::new),
            fields: fields.into(),
        })
    }

    /// The names that it prints for the values of its fields.
    pub fn value_names(&self) -> Vec<super::ValueNames> {
        let mut found = Vec::new();
        for argument in self.print.iter().flat_map(|print| print.arguments()) {
            argument.add_value_names(&self.fields, &mut found);
        }
        found
    }

    /// Without those that every tracepoint has.
    pub fn own_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| !field.is_common())
    }

    /// The field of this name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// Appends a record as the kernel would print it, or else as `field=value` pairs.
    pub fn print(&self, raw: &[u8], symbols: SymbolLookup, out: &mut Vec<u8>) {
        match &self.print {
            Some(print) => print.print(&self.fields, raw, symbols, out),
            None => self.print_fields(raw, out),
        }
    }

    /// Appends a record as `field=value` pairs, without the common fields.
    pub fn print_fields(&self, raw: &[u8], out: &mut Vec<u8>) {
        let pairs = self.own_fields().map(|field| format!("{}={}", field.name, field.display(raw)));
        out.extend(pairs.collect::<Vec<_>>().join(" ").bytes());
    }
}
