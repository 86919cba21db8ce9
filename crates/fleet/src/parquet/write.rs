//! Writes a table, with every column that any file has, so that engines need not merge schemas.

use super::seal;
use crate::labels::{self, DATE, OTHER_COLUMNS, PID, TID};
use crate::table::{Amount, Frame, Kind, Origin, RowKey, Rows, Span, Text};
use oxperf_base::{Error, Result};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result as Outcome};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::{ColumnPath, Type};
use std::sync::Arc;

const ROWS_IN_GROUP: usize = 64 << 10;
/// Bounds the memory that lists take on their way.
const ROWS_AT_ONCE: usize = 256;
const LISTS: [&str; 5] = ["stack", "files", "lines", "libraries", "kinds"];

fn scalar(name: &str, physical: Physical, logical: Option<LogicalType>) -> Outcome<Type> {
    Type::primitive_type_builder(name, physical)
        .with_logical_type(logical)
        .with_repetition(Repetition::OPTIONAL)
        .build()
}

/// For a label, or the elements of a list.
fn text_or_number(name: &str, is_number: bool) -> Outcome<Type> {
    match is_number {
        true => scalar(name, Physical::INT32, None),
        false => scalar(name, Physical::BYTE_ARRAY, Some(LogicalType::String)),
    }
}

fn list(name: &str) -> Outcome<Type> {
    let element = Arc::new(text_or_number("element", name == "lines")?);
    let entries = Type::group_type_builder("list").with_repetition(Repetition::REPEATED).with_fields(vec![element]);
    Type::group_type_builder(name)
        .with_repetition(Repetition::REQUIRED)
        .with_logical_type(Some(LogicalType::List))
        .with_fields(vec![Arc::new(entries.build()?)])
        .build()
}

fn schema(labels: &[&str]) -> Outcome<Type> {
    // Spark reads no finer unit.
    let timestamp = LogicalType::timestamp(true, TimeUnit::MICROS);
    let mut fields = vec![scalar("time", Physical::INT64, Some(timestamp)), scalar("duration", Physical::INT64, None)];
    fields.extend(labels.iter().map(|key| text_or_number(key, *key == PID)));
    fields.extend(["event", "weight_unit"].map(|name| text_or_number(name, false)));
    fields.extend(["weight", "samples"].map(|name| scalar(name, Physical::INT64, None)));
    fields.extend(LISTS.map(list));
    let fields = fields.into_iter().map(|field| field.map(Arc::new)).collect::<Outcome<_>>()?;
    Type::group_type_builder("profile").with_fields(fields).build()
}

fn properties() -> Outcome<WriterProperties> {
    let mut properties = WriterProperties::builder()
        .set_created_by(seal::MAKER.to_owned())
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(3)?))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for name in LISTS {
        let path = ColumnPath::new([name, "list", "element"].map(str::to_owned).into());
        properties = properties.set_column_statistics_enabled(path, EnabledStatistics::None);
    }
    Ok(properties.build())
}

/// Writes the columns of some rows, in the order of the schema.
struct Columns<'a, 'w, R> {
    group: SerializedRowGroupWriter<'w, Vec<u8>>,
    source: &'a R,
    rows: &'a [(RowKey, Amount)],
}

impl<R: Rows> Columns<'_, '_, R> {
    fn next(&mut self) -> Outcome<SerializedColumnWriter<'_>> {
        self.group.next_column()?.ok_or_else(|| ParquetError::General("the schema has fewer columns".to_owned()))
    }

    fn scalars<T: DataType>(&mut self, value: impl Fn(RowKey, Amount) -> Option<T::T>) -> Outcome<()> {
        let cells: Vec<_> = self.rows.iter().map(|(key, amount)| value(*key, *amount)).collect();
        let definitions: Vec<i16> = cells.iter().map(|cell| cell.is_some().into()).collect();
        let mut column = self.next()?;
        column.typed::<T>().write_batch(&Vec::from_iter(cells.into_iter().flatten()), Some(&definitions), None)?;
        column.close()
    }

    fn lists<T: DataType>(&mut self, value: impl Fn(&Frame) -> Option<T::T>) -> Outcome<()> {
        let Self { source, rows, .. } = *self;
        let mut column = self.next()?;
        for some in rows.chunks(ROWS_AT_ONCE) {
            let (mut values, mut definitions, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
            for (depth, frame) in some.iter().flat_map(|(key, _)| source.frames_of(key.stack).enumerate()) {
                let cell = value(&source.parts().frames[frame]);
                definitions.push(1 + i16::from(cell.is_some()));
                values.extend(cell);
                repetitions.push((depth > 0).into());
            }
            column.typed::<T>().write_batch(&values, Some(&definitions), Some(&repetitions))?;
        }
        column.close()
    }

    /// `texts` are the table's.
    fn write_all(mut self, labels: &[&str], texts: &[ByteArray]) -> Outcome<()> {
        let table = self.source.parts();
        let kinds = Kind::ALL.map(|kind| (kind, ByteArray::from(kind.name())));
        let text = |id: Text| texts[id.index()].clone();
        let origin = |key: RowKey| -> &Origin { &table.origins[key.origin] };
        let span = |key: RowKey| -> Option<Span> { origin(key).span };
        self.scalars::<Int64Type>(|key, _| Some(span(key)?.start / 1000))?;
        self.scalars::<Int64Type>(|key, _| Some(span(key)?.duration).filter(|duration| *duration > 0))?;
        for label in labels {
            match *label {
                PID => self.scalars::<Int32Type>(|key, _| table.text(table.label(origin(key), PID)?).parse().ok())?,
                _ => self.scalars::<ByteArrayType>(|key, _| table.label(origin(key), label).map(text))?,
            }
        }
        self.scalars::<ByteArrayType>(|key, _| Some(table.events[key.event].name.as_str().into()))?;
        self.scalars::<ByteArrayType>(|key, _| Some(table.events[key.event].unit?.name().into()))?;
        self.scalars::<Int64Type>(|_, amount| Some(amount.weight.signed()))?;
        self.scalars::<Int64Type>(|_, amount| amount.samples.try_into().ok().filter(|_| !table.lacks_samples))?;
        self.lists::<ByteArrayType>(|frame| Some(text(frame.function)))?;
        self.lists::<ByteArrayType>(|frame| frame.file.map(text))?;
        self.lists::<Int32Type>(|frame| frame.line?.try_into().ok())?;
        self.lists::<ByteArrayType>(|frame| frame.library.map(text))?;
        self.lists::<ByteArrayType>(|frame| Some(kinds.iter().find(|(kind, _)| Some(*kind) == frame.kind)?.1.clone()))?;
        self.group.close().map(drop)
    }
}

fn write(source: &impl Rows, rows: &[(RowKey, Amount)], labels: &[&str]) -> Outcome<Vec<u8>> {
    let table = source.parts();
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(schema(labels)?), Arc::new(properties()?))?;
    let texts: Vec<ByteArray> = table.texts().map(ByteArray::from).collect();
    for rows in rows.chunks(ROWS_IN_GROUP) {
        Columns { group: file.next_row_group()?, source, rows }.write_all(labels, &texts)?;
    }
    file.flush()?;
    for entry in seal::entries(file.inner(), table.lost) {
        file.append_key_value_metadata(entry);
    }
    file.into_inner()
}

/// A whole file. It has columns for `further_labels` even if no row has them.
pub fn encode(source: &impl Rows, further_labels: &[&str]) -> Result<Vec<u8>> {
    let rows = source.sorted_rows();
    if rows.iter().any(|(_, amount)| amount.weight.whole() > i64::MAX.cast_unsigned()) {
        return Err(Error::new("a weight needs more than the 63 bits of its column").help("use the format `folded`"));
    }
    let mut others = source.parts().label_keys();
    others.extend(further_labels);
    others.retain(|key| !labels::OWN.contains(key) && !OTHER_COLUMNS.contains(key) && ![DATE, TID].contains(key));
    let labels: Vec<&str> = labels::OWN.into_iter().chain(others).collect();
    write(source, &rows, &labels).map_err(|error| Error::new(format!("cannot make a Parquet file: {error}")))
}
