//! The values of one column, in whichever types an engine has chosen for them.

use crate::table::{Table, Text, Weight};
use foldhash::HashMap;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

const NANOSECONDS_IN_DAY: i64 = 86_400_000_000_000;

/// One value.
pub enum Cell {
    Null,
    Boolean(bool),
    /// With as many decimals as its column says.
    Integer(i128),
    Real(f64),
    /// In nanoseconds since 1970.
    Time(i64),
    Bytes(ByteArray),
}

/// A value for each of some rows, or a list.
pub struct Lists<T> {
    values: Vec<T>,
    /// By row, and then one for the end.
    starts: Vec<usize>,
}

impl<T> Lists<T> {
    pub fn row(&self, row: usize) -> &[T] {
        &self.values[self.starts[row]..self.starts[row + 1]]
    }

    pub fn map<U>(&self, convert: impl FnMut(&T) -> U) -> Lists<U> {
        Lists { values: self.values.iter().map(convert).collect(), starts: self.starts.clone() }
    }
}

/// How many nanoseconds the unit of a column is, if it is of times.
fn unit_of_time(column: &ColumnDescriptor) -> Option<i64> {
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(timestamp)), _) if timestamp.unit == TimeUnit::NANOS => Some(1),
        (_, ConvertedType::TIMESTAMP_MICROS) => Some(1000),
        (_, ConvertedType::TIMESTAMP_MILLIS) => Some(1_000_000),
        (_, ConvertedType::DATE) => Some(NANOSECONDS_IN_DAY),
        _ => (column.physical_type() == Physical::INT96).then_some(1),
    }
}

pub fn is_of_times(column: &ColumnDescriptor) -> bool {
    unit_of_time(column).is_some()
}

fn is_decimal(column: &ColumnDescriptor) -> bool {
    column.converted_type() == ConvertedType::DECIMAL
}

/// ClickHouse writes its widest integers as bare bytes.
fn is_wide_integer(column: &ColumnDescriptor) -> bool {
    let is_bare = column.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY && column.logical_type_ref().is_none();
    is_bare && column.converted_type() == ConvertedType::NONE && [16, 32].contains(&column.type_length())
}

pub fn is_of_numbers(column: &ColumnDescriptor) -> bool {
    let is_plain =
        matches!(column.physical_type(), Physical::INT32 | Physical::INT64 | Physical::FLOAT | Physical::DOUBLE);
    is_plain && !is_of_times(column) || is_decimal(column) || is_wide_integer(column)
}

/// From two's complement, the highest byte first. It saturates.
fn integer_from<'a>(bytes: impl Iterator<Item = &'a u8>) -> i128 {
    let mut bytes = bytes.peekable();
    let sign = if bytes.peek().is_some_and(|first| first.cast_signed() < 0) { -1 } else { 0 };
    bytes.fold(sign, |number: i128, byte| number.saturating_mul(256).saturating_add((*byte).into()))
}

fn read_cells<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    column: &ColumnDescriptor,
    rows: usize,
    convert: impl Fn(T::T) -> Cell,
) -> Result<Lists<Cell>> {
    let (mut values, mut definitions, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
    let (_, _, levels) = reader.read_records(rows, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
    let mut values = values.into_iter().map(convert);
    let mut lists = Lists { values: Vec::with_capacity(levels), starts: Vec::with_capacity(rows + 1) };
    // A column that has no nulls, or no lists, has no levels for them.
    for level in 0..levels {
        if repetitions.get(level).is_none_or(|repetition| *repetition == 0) {
            lists.starts.push(lists.values.len());
        }
        let definition = definitions.get(level).copied().unwrap_or(0);
        if definition == column.max_def_level() {
            lists.values.push(values.next().unwrap_or(Cell::Null));
        } else if definition >= column.repeated_ancestor_def_level() {
            lists.values.push(Cell::Null);
        }
    }
    if lists.starts.len() != rows {
        return Err(ParquetError::General(format!("the column `{}` lacks rows", column.path().parts()[0])));
    }
    lists.starts.push(lists.values.len());
    Ok(lists)
}

/// One column of one group of rows.
pub struct Cursor {
    pub column: ColumnDescPtr,
    pub reader: ColumnReader,
}

impl Cursor {
    /// Exactly so many more rows.
    pub fn cells(&mut self, rows: usize) -> Result<Lists<Cell>> {
        let column = &*self.column;
        let is_unsigned = matches!(column.converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64);
        let unit = unit_of_time(column);
        let integer = |signed: i64, unsigned: u64| match unit {
            Some(unit) => Cell::Time(signed.saturating_mul(unit)),
            None => Cell::Integer(if is_unsigned { unsigned.into() } else { signed.into() }),
        };
        let (is_decimal, is_wide) = (is_decimal(column), is_wide_integer(column));
        let bytes = |bytes: ByteArray| match (is_decimal, is_wide) {
            (true, _) => Cell::Integer(integer_from(bytes.data().iter())),
            (_, true) => Cell::Integer(integer_from(bytes.data().iter().rev())),
            _ => Cell::Bytes(bytes),
        };
        match &mut self.reader {
            ColumnReader::BoolColumnReader(reader) => read_cells(reader, column, rows, Cell::Boolean),
            ColumnReader::Int32ColumnReader(reader) => {
                read_cells(reader, column, rows, |number| integer(number.into(), number.cast_unsigned().into()))
            }
            ColumnReader::Int64ColumnReader(reader) => {
                read_cells(reader, column, rows, |number| integer(number, number.cast_unsigned()))
            }
            ColumnReader::Int96ColumnReader(reader) => {
                read_cells(reader, column, rows, |time| Cell::Time(time.to_nanos()))
            }
            ColumnReader::FloatColumnReader(reader) => read_cells(reader, column, rows, |real| Cell::Real(real.into())),
            ColumnReader::DoubleColumnReader(reader) => read_cells(reader, column, rows, Cell::Real),
            ColumnReader::ByteArrayColumnReader(reader) => read_cells(reader, column, rows, bytes),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                read_cells(reader, column, rows, |fixed| bytes(fixed.into()))
            }
        }
    }

    fn decimals(&self) -> u32 {
        if is_decimal(&self.column) { self.column.type_scale().try_into().unwrap_or(0) } else { 0 }
    }

    /// Each as it would be printed.
    pub fn texts(&mut self, rows: usize, table: &mut Table) -> Result<Lists<Option<Text>>> {
        let decimals = self.decimals();
        let is_of_days = unit_of_time(&self.column) == Some(NANOSECONDS_IN_DAY);
        let is_single_precision = self.column.physical_type() == parquet::basic::Type::FLOAT;
        let is_uuid = self.column.logical_type_ref() == Some(&LogicalType::Uuid);
        let text_of = |bytes: &[u8]| match <[u8; 16]>::try_from(bytes) {
            Ok(uuid) if is_uuid => {
                let digits = format!("{:032x}", u128::from_be_bytes(uuid));
                [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
            }
            _ => String::from_utf8_lossy(bytes).into_owned(),
        };
        // The values of a dictionary share their bytes, which so need not be looked at again.
        let mut by_address = HashMap::default();
        Ok(self.cells(rows)?.map(|cell| match cell {
            Cell::Null => None,
            Cell::Bytes(bytes) => {
                let known = by_address.entry((bytes.data().as_ptr(), bytes.len()));
                Some(*known.or_insert_with(|| table.intern(&text_of(bytes.data()))))
            }
            Cell::Boolean(value) => Some(table.intern(&value.to_string())),
            Cell::Integer(digits) if decimals == 0 => Some(table.intern(&digits.to_string())),
            Cell::Integer(digits) => Some(table.intern(&(*digits as f64 / 10f64.powf(decimals.into())).to_string())),
            Cell::Real(number) if is_single_precision => Some(table.intern(&(*number as f32).to_string())),
            Cell::Real(number) => Some(table.intern(&number.to_string())),
            Cell::Time(time) => {
                let form = if is_of_days { "%Y-%m-%d" } else { "%Y-%m-%d %H:%M:%S%.f" };
                Some(table.intern(&chrono::DateTime::from_timestamp_nanos(*time).format(form).to_string()))
            }
        }))
    }

    /// For a column of numbers. `Err` stands for one that is negative, or no number.
    pub fn weights(&mut self, rows: usize) -> Result<Lists<Option<Result<Weight, ()>>>> {
        let decimals = self.decimals();
        Ok(self.cells(rows)?.map(|cell| match cell {
            Cell::Integer(digits) => Some(Weight::from_decimal(*digits, decimals).ok_or(())),
            Cell::Real(number) => Some(Weight::from_real(*number).ok_or(())),
            _ => None,
        }))
    }

    /// Whole numbers, and times as nanoseconds.
    pub fn integers(&mut self, rows: usize) -> Result<Lists<Option<i64>>> {
        let divisor = 10i128.saturating_pow(self.decimals());
        Ok(self.cells(rows)?.map(|cell| match cell {
            Cell::Integer(digits) => (digits / divisor).try_into().ok(),
            Cell::Real(number) => Some(number.round() as i64),
            Cell::Time(time) => Some(*time),
            _ => None,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_of_any_width_keep_their_sign() {
        assert_eq!(integer_from([0x01, 0x00].iter()), 256);
        assert_eq!(integer_from([0xff, 0xfe].iter()), -2);
        assert_eq!(integer_from([0x7f; 32].iter()), i128::MAX);
    }
}
