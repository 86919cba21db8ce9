//! Tracepoints: the layout of their raw data, and how it is printed and filtered.

mod evaluate;
mod expression;
pub mod predicate;
mod print;
pub mod tracing_data;

pub use print::SymbolLookup;

use crate::bytes::Cursor;
use crate::features::feature;
use crate::metadata::Metadata;
use print::PrintFormat;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Scalar,
    /// With its number of elements.
    Array(usize),
    /// A word that gives the length of the data, and its offset in the record or after the word.
    Dynamic {
        is_relative: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    /// As C spells it, without an array's brackets.
    pub type_name: String,
    pub offset: usize,
    pub size: usize,
    pub is_signed: bool,
    pub storage: Storage,
    swapped: bool,
}

impl Field {
    /// Parses `field:char comm[16]; offset:8; size:16; signed:0;`.
    fn parse(line: &str, swapped: bool) -> Option<Self> {
        let value = |key: &str| line.split(';').find_map(|part| part.trim().strip_prefix(key));
        let declaration = value("field:")?;
        let (declaration, count) = declaration
            .strip_suffix(']')
            .and_then(|rest| rest.rsplit_once('['))
            .map_or((declaration, None), |(head, count)| (head, Some(count)));
        let (type_name, name) = declaration.split_at(declaration.rfind([' ', '*'])? + 1);
        let (offset, size): (u16, u16) = (value("offset:")?.parse().ok()?, value("size:")?.parse().ok()?);
        let storage = match (type_name.split(' ').next(), count) {
            (Some(marker @ ("__data_loc" | "__rel_loc")), _) => Storage::Dynamic { is_relative: marker == "__rel_loc" },
            (_, Some(count)) => Storage::Array(count.parse().unwrap_or(size.into())),
            (_, None) => Storage::Scalar,
        };
        let type_name = type_name.trim().trim_end_matches("[]").to_owned();
        Some(Self {
            name: name.to_owned(),
            type_name,
            offset: offset.into(),
            size: size.into(),
            is_signed: value("signed:") == Some("1"),
            storage,
            swapped,
        })
    }

    pub fn is_common(&self) -> bool {
        self.name.starts_with("common_")
    }

    pub fn is_text(&self) -> bool {
        self.storage != Storage::Scalar && self.type_name.ends_with("char") && !self.type_name.contains("unsigned")
    }

    /// Empty if the record is too short.
    #[inline]
    pub fn bytes<'a>(&self, raw: &'a [u8]) -> &'a [u8] {
        let range = match self.storage {
            Storage::Dynamic { is_relative } => {
                let word = self.integer(raw.get(self.offset..self.offset + 4).unwrap_or_default()) as usize;
                let start = (word & 0xffff) + if is_relative { self.offset + 4 } else { 0 };
                start..start + (word >> 16)
            }
            Storage::Array(_) if self.size == 0 => self.offset..raw.len(),
            _ => self.offset..self.offset + self.size,
        };
        raw.get(range).unwrap_or_default()
    }

    pub fn text<'a>(&self, raw: &'a [u8]) -> &'a [u8] {
        // Most are a few letters, which a plain loop has passed before a vectorised search has started.
        let bytes = self.bytes(raw);
        &bytes[..bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len())]
    }

    #[inline]
    fn integer(&self, bytes: &[u8]) -> u64 {
        let mut input = Cursor::with_order(bytes, self.swapped);
        let value = match bytes.len() {
            1 => input.u8().map(u64::from),
            2 => input.u16().map(u64::from),
            4 => input.u32().map(u64::from),
            _ => input.u64(),
        };
        value.unwrap_or(0)
    }

    /// Sign-extended if the field is signed.
    #[inline]
    pub fn number(&self, raw: &[u8]) -> u64 {
        let value = self.integer(self.bytes(raw));
        if self.is_signed { sign_extend(value, self.size) } else { value }
    }

    pub fn element(&self, raw: &[u8], index: u64) -> u64 {
        let size = if let Storage::Array(count @ 1..) = self.storage { (self.size / count).max(1) } else { 1 };
        self.bytes(raw).chunks_exact(size).nth(index as usize).map_or(0, |element| self.integer(element))
    }

    /// The value as text, for a field on its own.
    pub fn display(&self, raw: &[u8]) -> String {
        match self.storage {
            _ if self.is_text() => oxperf_base::text::printable_bytes(self.text(raw)),
            Storage::Scalar if self.type_name.ends_with('*') || self.type_name == "unsigned long" => {
                format!("{:#x}", self.number(raw))
            }
            Storage::Scalar if self.is_signed => (self.number(raw) as i64).to_string(),
            Storage::Scalar => self.number(raw).to_string(),
            _ => format!(
                "ARRAY[{}]",
                self.bytes(raw).iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(", ")
            ),
        }
    }
}

#[inline]
fn sign_extend(value: u64, size: usize) -> u64 {
    let unused = 64 - 8 * size.clamp(1, 8);
    ((value << unused) as i64 >> unused) as u64
}

#[derive(Clone, Debug)]
pub struct Format {
    pub system: String,
    pub name: String,
    pub id: u64,
    pub fields: Vec<Field>,
    /// `None` where the kernel's format needs more than a recording holds, such as its own functions.
    print: Option<PrintFormat>,
}

impl Format {
    pub fn parse(system: &str, text: &[u8], swapped: bool) -> Option<Self> {
        let text = String::from_utf8_lossy(text);
        let (head, print) = text.split_once("\nprint fmt:").unwrap_or((&text, ""));
        let value = |key: &str| head.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let fields: Vec<Field> = head
            .lines()
            .filter_map(|line| Field::parse(&oxperf_base::text::printable(&line.replace('\t', " ")), swapped))
            .collect();
        let name = oxperf_base::text::printable(value("name:")?).into_owned();
        Some(Self {
            system: system.to_owned(),
            name,
            id: value("ID:")?.parse().ok()?,
            print: PrintFormat::parse(print, &fields),
            fields,
        })
    }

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

    pub fn print_fields(&self, raw: &[u8], out: &mut Vec<u8>) {
        let pairs = self
            .fields
            .iter()
            .filter(|field| !field.is_common())
            .map(|field| format!("{}={}", field.name, field.display(raw)));
        out.extend(pairs.collect::<Vec<_>>().join(" ").bytes());
    }
}

impl Metadata {
    /// The format of each event that is a tracepoint.
    pub fn tracepoint_formats(&self) -> Vec<Option<Format>> {
        let data = self.features.sections.get(&feature::TRACING_DATA);
        let formats: foldhash::HashMap<u64, Format> = data
            .map(|data| tracing_data::decode(data))
            .unwrap_or_default()
            .into_iter()
            .map(|format| (format.id, format))
            .collect();
        let of_event = |attr: &crate::attr::Attr| {
            formats.get(&attr.config).filter(|_| attr.pmu_type == crate::attr::pmu_type::TRACEPOINT).cloned()
        };
        self.events().iter().map(|event| of_event(&event.attr)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn format(print: &str) -> Format {
        let text = format!(
            "name: demo\nID: 7\nformat:\n\tfield:int common_pid;\toffset:0;\tsize:4;\tsigned:1;\n\n\
             \tfield:char comm[4];\toffset:4;\tsize:4;\tsigned:0;\n\tfield:int delta;\toffset:8;\tsize:4;\tsigned:1;\n\
             \tfield:__data_loc char[] path;\toffset:12;\tsize:4;\tsigned:0;\n\tfield:u8 bits[2];\toffset:16;\tsize:2;\tsigned:0;\n\nprint fmt: {print}\n"
        );
        Format::parse("test", text.as_bytes(), false).unwrap()
    }

    pub(super) fn record() -> Vec<u8> {
        [
            &1u32.to_ne_bytes()[..],
            b"s\nh\0",
            &(-5i32).to_ne_bytes(),
            &(5u32 << 16 | 18).to_ne_bytes(),
            &[0x13, 2],
            b"/tmp\0",
        ]
        .concat()
    }

    fn printed(print: &str) -> String {
        let mut out = Vec::new();
        format(print).print(&record(), &mut |_| Some(("kfree".to_owned(), 4)), &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn numbers_strings_and_widths() {
        assert_eq!(
            printed(
                r#""%s|%-4d|%03u|%#x|%s" "%%", REC->comm, REC->delta, REC->bits[1], (u8)REC->delta, __get_str(path)"#
            ),
            r"s\nh|-5  |002|0xfb|/tmp%"
        );
    }

    #[test]
    fn flags_symbols_and_conditions() {
        let print = r#""%s %s%s %pS", __print_flags(REC->bits[0], "|", { 1 << 0, "A" }, { (unsigned long)2UL, "B" }),
            __print_symbolic(REC->bits[1], { 2, "two" }), REC->delta < 0 ? "-" : "", (void *)REC->delta"#;
        assert_eq!(printed(print), "A|B|0x10 two- kfree+0x4");
    }

    #[test]
    fn what_cannot_be_evaluated_falls_back_to_fields() {
        assert_eq!(
            printed(r#""%d", jiffies_to_msecs(REC->delta)"#),
            r"comm=s\nh delta=-5 path=/tmp bits=ARRAY[13, 02]"
        );
    }
}
