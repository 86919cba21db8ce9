//! The tables in which HotSpot describes its own structures to debuggers.

use crate::{Fields, Image, Memory};
use foldhash::HashMap;
use oxperf_base::Address;

/// Each table has about a thousand.
const MOST_ENTRIES: u64 = 20_000;
const LARGEST_ENTRY: u64 = 256;
const LONGEST_TEXT: usize = 256;
const PAGE: u64 = 4096;

/// A number or a pointer in a structure.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: u16,
    /// In bytes. 0 for a field that is neither.
    pub size: u8,
}

impl Field {
    /// Its value in a structure that has been read, without a sign.
    pub fn of(self, structure: &[u8]) -> Option<u64> {
        let bytes = structure.get(usize::from(self.offset)..)?.get(..usize::from(self.size))?;
        Some(bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    /// Where it is in the structure that starts at `structure`.
    pub fn within(self, structure: Address) -> Address {
        structure.plus(self.offset.into())
    }
}

/// What the tables say. Members are named as in C++: `Method::_constMethod`.
#[derive(Default)]
pub struct Tables {
    /// The offset of each, and the name of its type.
    fields: HashMap<String, (u64, String)>,
    statics: HashMap<String, Address>,
    sizes: HashMap<String, u64>,
    constants: HashMap<String, i32>,
}

impl Tables {
    /// While the library is being loaded, they may be incomplete.
    pub fn read(image: &Image, memory: &dyn Memory) -> Option<Self> {
        let mut tables = Self::default();
        let text = |pointer| read_text(memory, Address(pointer));

        let columns = ["TypeName", "FieldName", "TypeString", "IsStatic", "Offset", "Address"];
        for [owner, name, type_name, is_static, offset, address] in rows(image, memory, "Struct", columns)? {
            let name = format!("{}::{}", text(owner)?, text(name)?);
            if is_static as u32 != 0 {
                tables.statics.insert(name, Address(address));
            } else {
                tables.fields.insert(name, (offset, text(type_name).unwrap_or_default()));
            }
        }
        for [name, size] in rows(image, memory, "Type", ["TypeName", "Size"])? {
            tables.sizes.insert(text(name)?, size);
        }
        for [name, value] in rows(image, memory, "IntConstant", ["Name", "Value"])? {
            tables.constants.insert(text(name)?, value as i32);
        }
        Some(tables)
    }

    /// A member that each object has.
    pub fn field(&self, name: &str) -> Option<Field> {
        let (offset, type_name) = self.fields.get(name)?;
        let size = if type_name.ends_with('*') { Some(8) } else { self.size_of(type_name) };
        let size = size.filter(|size| *size <= 8).unwrap_or(0) as u8;
        Some(Field { offset: u16::try_from(*offset).ok()?, size })
    }

    /// Where a static member is.
    pub fn address_of(&self, name: &str) -> Option<Address> {
        self.statics.get(name).copied()
    }

    /// The static members whose names start with `prefix`, without it.
    pub fn statics_after(&self, prefix: &str) -> impl Iterator<Item = (&str, Address)> {
        self.statics.iter().filter_map(move |(name, address)| Some((name.strip_prefix(prefix)?, *address)))
    }

    /// In bytes.
    pub fn size_of(&self, type_name: &str) -> Option<u16> {
        u16::try_from(*self.sizes.get(type_name)?).ok()
    }

    /// The value of a constant or of a member of an enum.
    pub fn constant(&self, name: &str) -> Option<i32> {
        self.constants.get(name).copied()
    }
}

/// Eight bytes from each of these columns of a table. It ends at the row whose first column is null.
fn rows<const N: usize>(image: &Image, memory: &dyn Memory, table: &str, columns: [&str; N]) -> Option<Vec<[u64; N]>> {
    let exported = |suffix: &str| memory.word(image.address_of(&format!("gHotSpotVM{table}{suffix}"))?);
    let first = Address(exported("s")?);
    let stride = exported("EntryArrayStride").filter(|stride| (8..=LARGEST_ENTRY).contains(stride))?;
    let mut offsets = [0; N];
    for (offset, column) in offsets.iter_mut().zip(columns) {
        *offset = exported(&format!("Entry{column}Offset")).filter(|offset| *offset < stride)? as usize;
    }

    let mut rows = Vec::new();
    for index in 0..MOST_ENTRIES {
        let mut entry = memory.bytes(first.plus(index * stride), stride as usize)?;
        // The last column may be narrower than a word.
        entry.extend([0; 8]);
        let row = offsets.map(|offset| entry.word_at(offset).unwrap_or(0));
        if row.first() == Some(&0) {
            return Some(rows);
        }
        rows.push(row);
    }
    None
}

/// Reads a C string, or the start of a long one.
pub fn read_text(memory: &dyn Memory, address: Address) -> Option<String> {
    // The next page need not be mapped.
    let in_page = LONGEST_TEXT.min((PAGE - address.0 % PAGE) as usize);
    let mut bytes = memory.bytes(address, in_page)?;
    if in_page < LONGEST_TEXT && !bytes.contains(&0) {
        bytes = memory.bytes(address, LONGEST_TEXT)?;
    }
    Some(String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next()?).into_owned())
}
