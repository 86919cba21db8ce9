//! Checks the counts that the decoder takes at their word, and for which it would exhaust the memory or the stack.

use crate::table::DEEPEST_STACK;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};
use prost::encoding::decode_varint;

/// Of groups within groups, which the decoder reads by recursion.
const DEEPEST_SCHEMA: usize = 64;
/// Of the texts in one page whose lengths are stored as differences, and are all decoded at once.
const MOST_LENGTHS: u64 = 1 << 26;

fn number(input: &mut &[u8]) -> Option<u64> {
    decode_varint(input).ok()
}

fn take<'a>(input: &mut &'a [u8], size: u64) -> Option<&'a [u8]> {
    input.split_off(..usize::try_from(size).ok()?)
}

/// Passes over a structure of the schema, in Thrift's compact form. Gives its number of children.
fn skip_entry(input: &mut &[u8], depth_left: u8) -> Option<u64> {
    const CHILDREN_FIELD: u64 = 5;
    let (mut field, mut children) = (0u64, 0);
    loop {
        let head = *input.split_off_first()?;
        field = match head >> 4 {
            _ if head == 0 => return Some(children),
            0 => number(input)? >> 1,
            step => field.checked_add(step.into())?,
        };
        // Truth values, bytes, integers, strings and structures.
        match head & 15 {
            1 | 2 => {}
            3 => _ = take(input, 1)?,
            4..=6 if field == CHILDREN_FIELD => children = number(input)? >> 1,
            4..=6 => _ = number(input)?,
            8 => _ = number(input).and_then(|size| take(input, size))?,
            12 => _ = skip_entry(input, depth_left.checked_sub(1)?)?,
            _ => return None,
        }
    }
}

/// `None` unless the footer starts with the version and a schema that is not too deep.
pub fn check_schema(file: &[u8]) -> Option<()> {
    const NEXT_INTEGER: u8 = 0x15;
    const NEXT_LIST: u8 = 0x19;
    const SIZE_FOLLOWS: u8 = 15;
    let (rest, [size @ .., _, _, _, _]) = file.split_last_chunk::<8>()?;
    let start = rest.len().checked_sub(u32::from_le_bytes(*size) as usize)?;
    let mut footer = rest[start..].strip_prefix(&[NEXT_INTEGER])?;
    number(&mut footer)?;
    let (head, mut list) = footer.strip_prefix(&[NEXT_LIST])?.split_first()?;
    let count = if head >> 4 == SIZE_FOLLOWS { number(&mut list)? } else { (head >> 4).into() };
    // Of each group that is open.
    let mut children_left: Vec<u64> = Vec::new();
    for _ in 0..count {
        while children_left.pop_if(|left| *left == 0).is_some() {}
        if let Some(left) = children_left.last_mut() {
            *left -= 1;
        }
        children_left.push(skip_entry(&mut list, 8)?);
        if children_left.len() > DEEPEST_SCHEMA {
            return None;
        }
    }
    Some(())
}

fn width_of(highest_level: i16) -> u64 {
    (i16::BITS - highest_level.leading_zeros()).into()
}

/// Passes over lengths in `DELTA_BINARY_PACKED`, if they are not too many.
fn skip_lengths(input: &mut &[u8]) -> Option<()> {
    let (block_size, parts, count, _first) = (number(input)?, number(input)?, number(input)?, number(input)?);
    let part_size = block_size.checked_div(parts)?;
    let mut left = Some(count).filter(|count| *count <= MOST_LENGTHS)?.saturating_sub(1);
    while left > 0 {
        number(input)?;
        for width in take(input, parts)? {
            let size = if left > 0 { part_size.checked_mul((*width).into())? / 8 } else { 0 };
            // The last part need not be padded.
            *input = input.get(usize::try_from(size).ok()?..).unwrap_or_default();
            left = left.saturating_sub(part_size);
        }
    }
    Some(())
}

/// What has been seen of one column.
struct Checker {
    column: ColumnDescPtr,
    /// The entries that runs have added to the last row, which may go on in the next page.
    row_length: u64,
}

/// Takes the levels that a page of the first version has before its values. Gives none of those that have no runs.
fn take_levels<'a>(input: &mut &'a [u8], highest: i16, encoding: Encoding, count: u32) -> Option<&'a [u8]> {
    match encoding {
        _ if highest == 0 => Some(&[]),
        Encoding::RLE => {
            let size = u32::from_le_bytes(take(input, 4)?.try_into().ok()?);
            take(input, size.into())
        }
        _ => take(input, (u64::from(count) * width_of(highest)).div_ceil(8)).map(|_| &[][..]),
    }
}

/// The levels of repetition of a page of data, and its values.
fn split<'a>(page: &'a Page, column: &ColumnDescriptor) -> Option<(&'a [u8], &'a [u8])> {
    let mut rest = &page.buffer()[..];
    let repetitions = match *page {
        Page::DataPage { num_values, rep_level_encoding, def_level_encoding, .. } => {
            let repetitions = take_levels(&mut rest, column.max_rep_level(), rep_level_encoding, num_values)?;
            take_levels(&mut rest, column.max_def_level(), def_level_encoding, num_values).map(|_| repetitions)
        }
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            let repetitions = take(&mut rest, rep_levels_byte_len.into())?;
            take(&mut rest, def_levels_byte_len.into()).map(|_| repetitions)
        }
        Page::DictionaryPage { .. } => None,
    };
    Some((repetitions?, rest))
}

impl Checker {
    /// A run of six bytes can make one row of two billion entries. Packed levels take room for each.
    fn check_rows(&mut self, mut runs: &[u8]) -> Option<()> {
        let width = width_of(self.column.max_rep_level());
        while let Some(head) = number(&mut runs) {
            let (count, is_packed) = (head >> 1, head & 1 == 1);
            let size = if is_packed { count.checked_mul(width)? } else { width.div_ceil(8) };
            let Some(levels) = take(&mut runs, size) else { break };
            if is_packed {
                self.row_length *= u64::from(levels.iter().all(|byte| *byte == u8::MAX));
            } else if levels.iter().any(|byte| *byte != 0) {
                self.row_length = self.row_length.checked_add(count).filter(|sum| *sum <= DEEPEST_STACK as u64)?;
            } else if count > 0 {
                self.row_length = 0;
            }
        }
        Some(())
    }

    fn check(&mut self, page: &Page) -> Option<()> {
        if page.is_dictionary_page() {
            // Each entry takes a byte at least, except that two truth values share one.
            return (page.num_values() as usize <= page.buffer().len() + 1).then_some(());
        }
        let (repetitions, mut values) = split(page, &self.column)?;
        self.check_rows(repetitions)?;
        match page.encoding() {
            _ if values.is_empty() => Some(()),
            Encoding::DELTA_LENGTH_BYTE_ARRAY => skip_lengths(&mut values),
            Encoding::DELTA_BYTE_ARRAY => skip_lengths(&mut values).and_then(|()| skip_lengths(&mut values)),
            _ => Some(()),
        }
    }
}

/// The pages of one column, up to the first that claims too much.
pub struct CheckedPages {
    pages: Box<dyn PageReader>,
    checker: Checker,
}

impl CheckedPages {
    pub fn new(pages: Box<dyn PageReader>, column: ColumnDescPtr) -> Self {
        Self { pages, checker: Checker { column, row_length: 0 } }
    }
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        match self.pages.get_next_page()? {
            Some(page) if self.checker.check(&page).is_none() => {
                let name = &self.checker.column.path().parts()[0];
                Err(ParquetError::General(format!("a page of the column `{name}` claims too many values")))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use parquet::data_type::{ByteArrayType, Int64Type};
    use parquet::file::properties::{WriterProperties, WriterVersion};
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;
    use parquet::schema::types::SchemaDescriptor;
    use std::sync::Arc;

    /// 2^31 - 2.
    const HUGE: &[u8] = b"\xfe\xff\xff\xff\x07";

    fn accepts(page: Page) -> bool {
        let schema = parse_message_type("message m { repeated binary stack; }").unwrap();
        Checker { column: SchemaDescriptor::new(schema.into()).column(0), row_length: 0 }.check(&page).is_some()
    }

    fn data(repetitions: &[u8], encoding: Encoding, values: &[u8]) -> Page {
        Page::DataPage {
            buf: [&(repetitions.len() as u32).to_le_bytes(), repetitions, &[0; 4], values].concat().into(),
            num_values: u32::MAX >> 1,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        }
    }

    #[test]
    fn a_dictionary_has_room_for_its_entries() {
        let (buf, encoding) = (bytes::Bytes::from_static(&[0; 8]), Encoding::PLAIN);
        let page = |num_values| Page::DictionaryPage { buf: buf.clone(), num_values, encoding, is_sorted: false };
        assert!(accepts(page(2)) && !accepts(page(1 << 30)));
    }

    #[test]
    fn runs_make_no_row_longer_than_a_stack() {
        let accepts_runs = |runs: &[&[u8]]| accepts(data(&runs.concat(), Encoding::PLAIN, &[]));
        let (start, packed_start, half): (&[u8], &[u8], &[u8]) = (b"\x02\0", b"\x03\xfe", b"\x80\x80\x04\x01");
        assert!(accepts_runs(&[HUGE, b"\0", half, start, half, packed_start, half]));
        assert!(!accepts_runs(&[start, half, b"\x03\xff", b"\0\0", half]));
        assert!(!accepts_runs(&[start, HUGE, b"\x01"]));
    }

    #[test]
    fn the_lengths_of_texts_are_bounded() {
        let lengths = |count: &[u8]| [b"\x80\x01\x04", count, b"\0\0\x01\x09\x09\x09\0\0\0\0"].concat();
        let (few, many) = (&lengths(b"\x05")[..], &lengths(HUGE)[..]);
        assert!(!accepts(data(&[], Encoding::DELTA_LENGTH_BYTE_ARRAY, many)));
        for (prefixes, suffixes, is_sound) in [(few, few, true), (few, many, false), (many, few, false)] {
            assert_eq!(accepts(data(&[], Encoding::DELTA_BYTE_ARRAY, &[prefixes, suffixes].concat())), is_sound);
        }
    }

    #[test]
    fn what_a_writer_makes_of_differences_is_read() {
        let schema =
            Arc::new(parse_message_type("message m { repeated binary stack; required int64 weight; }").unwrap());
        let names = Vec::from_iter((0..900).map(|index: u64| index.pow(5).to_string().as_str().into()));
        for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
            let settings = WriterProperties::builder().set_writer_version(version).set_dictionary_enabled(false);
            let settings = settings.set_column_encoding("stack".into(), Encoding::DELTA_BYTE_ARRAY).build();
            let mut file = SerializedFileWriter::new(Vec::new(), schema.clone(), settings.into()).unwrap();
            let mut group = file.next_row_group().unwrap();
            let (mut stack, repetitions) = (group.next_column().unwrap().unwrap(), [0, 1, 1].repeat(300));
            stack.typed::<ByteArrayType>().write_batch(&names, Some(&[1; 900]), Some(&repetitions)).unwrap();
            stack.close().unwrap();
            let mut weight = group.next_column().unwrap().unwrap();
            weight.typed::<Int64Type>().write_batch(&[1; 300], None, None).unwrap();
            weight.close().and_then(|()| group.close()).unwrap();
            let contents = crate::parquet::read(file.into_inner().unwrap(), &[], &Default::default()).unwrap();
            assert_eq!(contents.table.rows().count(), 300);
        }
    }

    #[test]
    fn no_schema_is_deep_enough_to_overflow_the_stack() {
        let refusal = |size: u64| {
            let mut footer = b"\x15\x02\x19\xfc".to_vec();
            prost::encoding::encode_varint(size, &mut footer);
            footer.extend(b"\x35\0\x18\x01g\x15\x02\0".repeat(size as usize - 1));
            footer.extend(b"\x15\x04\x25\0\x18\x01w\0\x16\0\x19\x0c\0");
            let file = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
            crate::parquet::read(file, &[], &Default::default()).err().unwrap().to_string()
        };
        assert!(refusal(DEEPEST_SCHEMA as u64).contains("`stack`"));
        assert!(refusal(200_000).contains("too deep"));
    }
}
