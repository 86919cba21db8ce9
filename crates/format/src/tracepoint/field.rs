//! The fields of a tracepoint's raw data.

use crate::bytes::Cursor;
use oxperf_base::text::printable_bytes;

/// How a field's value is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// One integer.
    Scalar,
    /// Elements in place, with their number.
    Array(usize),
    /// A word that gives the length of the data, and its offset in the record or after the word.
    Dynamic {
        /// Whether the offset counts from the end of the word.
        is_relative: bool,
    },
}

/// One member of a tracepoint's raw data.
#[derive(Clone, Debug)]
pub struct Field {
    /// As filters and `print fmt` refer to it.
    pub name: String,
    /// As C spells it, without an array's brackets.
    pub type_name: String,
    /// From the start of the raw data.
    pub offset: usize,
    /// In bytes. An array of size 0 runs to the end of the data.
    pub size: usize,
    /// Whether its integers are signed.
    pub is_signed: bool,
    /// Whether it is one integer or several, and where those are.
    pub storage: Storage,
    swapped: bool,
}

impl Field {
    /// Parses `field:char comm[16]; offset:8; size:16; signed:0;`.
    pub(super) fn parse(line: &str, swapped: bool) -> Option<Self> {
        let value = |key: &str| line.split(';').find_map(|part| part.trim().strip_prefix(key));
        let declaration = value("field:")?;
        let (declaration, count) = match declaration.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
            Some((head, count)) => (head, Some(count)),
            None => (declaration, None),
        };
        let (type_name, name) = declaration.split_at(declaration.rfind([' ', '*'])? + 1);
        let offset: u16 = value("offset:")?.parse().ok()?;
        let size: u16 = value("size:")?.parse().ok()?;
        let storage = match (type_name.split(' ').next(), count) {
            (Some("__data_loc"), _) => Storage::Dynamic { is_relative: false },
            (Some("__rel_loc"), _) => Storage::Dynamic { is_relative: true },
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

    /// Whether it is one of those that all tracepoints start with.
    pub fn is_common(&self) -> bool {
        self.name.starts_with("common_")
    }

    /// Whether it holds a string.
    pub fn is_text(&self) -> bool {
        self.storage != Storage::Scalar && self.type_name.ends_with("char") && !self.type_name.contains("unsigned")
    }

    /// Its part of a record's raw data. Empty if the record is too short.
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

    /// Its bytes up to the first NUL.
    pub fn text<'a>(&self, raw: &'a [u8]) -> &'a [u8] {
        // Most are a few letters, which a plain loop has passed before a vectorised search has started.
        let bytes = self.bytes(raw);
        &bytes[..bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len())]
    }

    #[inline]
    pub(super) fn integer(&self, bytes: &[u8]) -> u64 {
        let mut input = Cursor::with_order(bytes, self.swapped);
        let value = match bytes.len() {
            1 => input.u8().map(u64::from),
            2 => input.u16().map(u64::from),
            4 => input.u32().map(u64::from),
            _ => input.u64(),
        };
        value.unwrap_or(0)
    }

    /// Its value as an integer. Sign-extended if the field is signed.
    #[inline]
    pub fn number(&self, raw: &[u8]) -> u64 {
        let value = self.integer(self.bytes(raw));
        if self.is_signed { sign_extend(value, self.size) } else { value }
    }

    /// One integer of an array, or zero past its end.
    pub fn element(&self, raw: &[u8], index: u64) -> u64 {
        let size = if let Storage::Array(count @ 1..) = self.storage { (self.size / count).max(1) } else { 1 };
        self.bytes(raw).chunks_exact(size).nth(index as usize).map_or(0, |element| self.integer(element))
    }

    /// The value as text, for a field on its own.
    pub fn display(&self, raw: &[u8]) -> String {
        match self.storage {
            _ if self.is_text() => printable_bytes(self.text(raw)),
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

/// Takes the low `size` bytes as a signed integer.
#[inline]
pub(super) fn sign_extend(value: u64, size: usize) -> u64 {
    let unused = 64 - 8 * size.clamp(1, 8);
    ((value << unused) as i64 >> unused) as u64
}

/// Keeps only the low `size` bytes, which are from 1 to 8.
#[inline]
pub(super) fn zero_extend(value: u64, size: usize) -> u64 {
    value & (u64::MAX >> (64 - 8 * size))
}
