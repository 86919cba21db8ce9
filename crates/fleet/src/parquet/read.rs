//! Reads the rows of a file, whether we or an engine wrote it.

use super::cells::{Cursor, Lists};
use super::claims::{CheckedPages, check_schema};
use super::columns::Columns;
use super::seal;
use crate::Contents;
use crate::scope::{EVENT, Scope};
use crate::table::{Amount, DEEPEST_STACK, Event, Frame, Id, Kind, RowKey, Span, Table, Text, Unit, Weight};
use foldhash::HashMap;
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use parquet::basic::Compression;
use parquet::column::reader::get_column_reader;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};

const ROWS_AT_ONCE: usize = 2048;

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::new(format!("it is cut or damaged: {}", printable(&why.to_string()))).help("fetch a whole copy")
}

fn unreadable(error: ParquetError) -> Error {
    damaged(error.to_string().trim_start_matches("Parquet error: "))
}

/// One group of rows, of which only the columns that are asked for are read, each on from where it was left.
struct Group<'a> {
    reader: &'a dyn RowGroupReader,
    cursors: HashMap<usize, Cursor>,
    /// How many rows each call reads.
    rows: usize,
}

impl Group<'_> {
    fn cursor(&mut self, leaf: usize) -> Result<&mut Cursor> {
        if !self.cursors.contains_key(&leaf) {
            let chunk = self.reader.metadata().column(leaf);
            let codec = chunk.compression();
            if !matches!(codec, Compression::UNCOMPRESSED | Compression::SNAPPY | Compression::ZSTD(_)) {
                let name = codec.to_string().split('(').next().unwrap_or_default().to_lowercase();
                return Err(Error::new(format!("it is compressed with {name}, which oxperf does not read"))
                    .help("have it written with zstd or snappy"));
            }
            let (pages, column) = (self.reader.get_column_page_reader(leaf), chunk.column_descr_ptr());
            let pages = CheckedPages::new(pages.map_err(unreadable)?, column.clone());
            self.cursors.insert(leaf, Cursor { reader: get_column_reader(column.clone(), Box::new(pages)), column });
        }
        self.cursors.get_mut(&leaf).ok_or_else(|| damaged("a column is missing"))
    }

    fn texts(&mut self, leaf: Option<usize>, table: &mut Table) -> Result<Column<Text>> {
        let rows = self.rows;
        leaf.map(|leaf| self.cursor(leaf)?.texts(rows, table).map_err(unreadable)).transpose().map(Column)
    }

    fn integers(&mut self, leaf: Option<usize>) -> Result<Column<i64>> {
        let rows = self.rows;
        leaf.map(|leaf| self.cursor(leaf)?.integers(rows).map_err(unreadable)).transpose().map(Column)
    }

    fn weights(&mut self, leaf: usize) -> Result<Column<Result<Weight, ()>>> {
        let rows = self.rows;
        Ok(Column(Some(self.cursor(leaf)?.weights(rows).map_err(unreadable)?)))
    }
}

/// Some rows of a column that a file may lack.
struct Column<T>(Option<Lists<Option<T>>>);

impl<T: Copy> Column<T> {
    fn list(&self, row: usize) -> &[Option<T>] {
        self.0.as_ref().map_or(&[], |lists| lists.row(row))
    }

    fn at(&self, row: usize, depth: usize) -> Option<T> {
        *self.list(row).get(depth)?
    }

    fn value(&self, row: usize) -> Option<T> {
        self.at(row, 0)
    }
}

/// Some rows of the lists that describe frames.
struct StackColumns {
    names: Column<Text>,
    files: Column<Text>,
    lines: Column<i64>,
    libraries: Column<Text>,
    kinds: Column<Text>,
}

impl StackColumns {
    fn frames(&self, row: usize, table: &mut Table) -> Result<Vec<Id<Frame>>> {
        let Self { names, files, lines, libraries, kinds } = self;
        let depth = names.list(row).len();
        if depth > DEEPEST_STACK {
            return Err(Error::new(format!("a stack has more than {DEEPEST_STACK} frames")).help("shorten it"));
        }
        let texts = [("files", files), ("libraries", libraries), ("kinds", kinds)];
        let lengths = texts.map(|(name, column)| (name, column.list(row).len()));
        let mut lengths = lengths.into_iter().chain([("lines", lines.list(row).len())]);
        if let Some((name, length)) = lengths.find(|(_, length)| ![0, depth].contains(length)) {
            return Err(Error::new(format!("a row has {length} `{name}` beside a `stack` of {depth}"))
                .help(format!("have the query cut both alike, or leave `{name}` out")));
        }
        let frame_at = |depth: usize| {
            let frame = Frame {
                file: files.at(row, depth),
                line: lines.at(row, depth).and_then(|line| line.try_into().ok()),
                library: libraries.at(row, depth),
                kind: kinds.at(row, depth).and_then(|kind| Kind::called(table.text(kind))),
                ..Frame::of(names.at(row, depth).unwrap_or_else(|| table.intern("[unknown]")))
            };
            table.frames.add(frame)
        };
        Ok((0..depth).map(frame_at).collect())
    }
}

/// One file that is being read.
struct Reading<'a> {
    columns: Columns,
    /// The labels of its folders that it has no column for.
    partitions: Vec<(&'a str, &'a str)>,
    scope: &'a Scope,
    table: Table,
}

impl Reading<'_> {
    /// The columns of the labels that are asked about or kept, and `event`.
    fn labels(&mut self, group: &mut Group) -> Result<Vec<(Text, Column<Text>)>> {
        let Scope { conditions, kept } = self.scope;
        let named = self.columns.labels.iter().map(|(key, leaf)| (&**key, *leaf));
        let wanted = named.filter(|(key, _)| kept.has_label(key) || conditions.keys().any(|asked| asked == *key));
        let mut labels = Vec::new();
        for (key, leaf) in wanted.chain(self.columns.event.map(|leaf| (EVENT, leaf))) {
            labels.push((self.table.intern(key), group.texts(Some(leaf), &mut self.table)?));
        }
        Ok(labels)
    }

    fn value_of<'a>(&'a self, key: &str, labels: &[(Text, Column<Text>)], row: usize) -> &'a str {
        match labels.iter().find(|(known, _)| self.table.text(*known) == key) {
            Some((_, column)) => column.value(row).map_or("", |value| self.table.text(value)),
            None => self.partitions.iter().find(|(known, _)| *known == key).map_or("", |(_, value)| value),
        }
    }

    /// Without `adds` it reads only what the conditions need. Says whether any row is chosen.
    fn take_rows(&mut self, group: &mut Group, adds: bool) -> Result<bool> {
        let Scope { conditions, kept } = self.scope;
        let labels = self.labels(group)?;
        let starts = group.integers(self.columns.time)?;
        let is_chosen = |row: &usize| {
            conditions.allows_start(starts.value(*row))
                && conditions.keys().all(|key| conditions.allows(key, self.value_of(key, &labels, *row)))
        };
        let chosen: Vec<usize> = (0..group.rows).filter(is_chosen).collect();
        if !adds {
            return Ok(!chosen.is_empty());
        }
        let (columns, table) = (&self.columns, &mut self.table);
        let stacks = StackColumns {
            names: group.texts(Some(columns.stack), table)?,
            files: group.texts(columns.files.filter(|_| kept.lines), table)?,
            lines: group.integers(columns.lines.filter(|_| kept.lines))?,
            libraries: group.texts(columns.libraries, table)?,
            kinds: group.texts(columns.kinds, table)?,
        };
        let (weights, samples) = (group.weights(columns.weight)?, group.integers(columns.samples)?);
        let (durations, units) = (group.integers(columns.duration)?, group.texts(columns.weight_unit, table)?);
        let of_folders: Vec<_> =
            self.partitions.iter().map(|(key, value)| (table.intern(key), table.intern(value))).collect();
        for row in chosen {
            // That is the sum of no rows.
            let Some(weight) = weights.value(row) else { continue };
            let weight = weight.map_err(|()| {
                Error::new("it has a weight that is negative, or no number")
                    .help("for a difference, write each side to a file, and give both to `oxperf diff`")
            })?;
            let mut event = Event::called(match self.value_of(EVENT, &labels, row) {
                "" => Event::UNNAMED,
                name => name,
            });
            let table = &mut self.table;
            event.unit = units.value(row).and_then(|unit| Unit::called(table.text(unit))).or(event.unit);
            let samples = samples.value(row).and_then(|count| count.try_into().ok());
            table.lacks_samples |= samples.is_none();
            let span = starts.value(row).map(|start| Span { start, duration: durations.value(row).unwrap_or(0) });
            let own = labels.iter().filter_map(|(key, column)| Some((*key, column.value(row)?)));
            let is_kept = |(key, _): &(Text, Text)| table.text(*key) != EVENT && kept.has_label(table.text(*key));
            let labels: Vec<_> = own.chain(of_folders.iter().copied()).filter(is_kept).collect();
            let frames = stacks.frames(row, table)?;
            let key = RowKey {
                event: table.events.add(event),
                origin: table.origin(span.filter(|_| kept.origins), labels),
                stack: table.stack(&frames),
            };
            table.add(key, Amount { weight, samples: samples.unwrap_or(0) });
        }
        Ok(true)
    }

    /// The same for a whole group.
    fn take_group(&mut self, reader: &dyn RowGroupReader, adds: bool) -> Result<bool> {
        let mut left = usize::try_from(reader.metadata().num_rows()).map_err(damaged)?;
        let mut group = Group { reader, cursors: HashMap::default(), rows: 0 };
        while left > 0 {
            group.rows = left.min(ROWS_AT_ONCE);
            left -= group.rows;
            if self.take_rows(&mut group, adds)? && !adds {
                return Ok(true);
            }
            // Without a column to ask, all rows have the same answer.
            if group.cursors.is_empty() {
                break;
            }
        }
        Ok(false)
    }
}

fn read_file(file: bytes::Bytes, partitions: &[(String, String)], scope: &Scope) -> Result<Contents> {
    check_schema(&file).ok_or_else(|| damaged("its schema is missing, or too deep"))?;
    let reader = SerializedFileReader::new(file.clone()).map_err(unreadable)?;
    let footer = reader.metadata().file_metadata();
    if !seal::is_intact(footer, &file) {
        return Err(damaged("its checksum differs"));
    }
    let columns = Columns::of(footer.schema_descr())?;
    let mut contents = Contents {
        keys: columns
            .labels
            .iter()
            .map(|(key, _)| key.clone())
            .chain(columns.event.map(|_| EVENT.to_owned()))
            .collect(),
        has_times: columns.time.is_some(),
        has_lines: columns.files.is_some(),
        ..Contents::default()
    };
    let partitions = partitions.iter().filter(|(key, _)| contents.keys.insert(key.clone()));
    let partitions = partitions.map(|(key, value)| (&**key, &**value)).collect();
    let mut reading = Reading { columns, partitions, scope, table: Table::default() };
    for index in 0..reader.num_row_groups() {
        let group = reader.get_row_group(index).map_err(unreadable)?;
        if scope.conditions.is_all() || reading.take_group(&*group, false)? {
            reading.take_group(&*group, true)?;
            reading.table.lost = seal::lost(footer);
        }
    }
    contents.table = reading.table;
    Ok(contents)
}

/// `partitions` are the labels of the file's folders.
pub(crate) fn read(file: Vec<u8>, partitions: &[(String, String)], scope: &Scope) -> Result<Contents> {
    // The decoder asserts some of what a file says.
    crate::panics::catching_panics(|| read_file(file.into(), partitions, scope))
        .unwrap_or_else(|| Err(damaged("its pages contradict each other")))
}
