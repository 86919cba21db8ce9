//! Finds out what a file's columns are for. They are known by their names, in any order and case.

use super::cells::{is_of_numbers, is_of_times};
use crate::labels::OTHER_COLUMNS;
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

/// The places of the columns among the schema's leaves.
pub struct Columns {
    pub stack: usize,
    pub weight: usize,
    pub samples: Option<usize>,
    pub event: Option<usize>,
    pub weight_unit: Option<usize>,
    pub time: Option<usize>,
    pub duration: Option<usize>,
    pub files: Option<usize>,
    pub lines: Option<usize>,
    pub libraries: Option<usize>,
    pub kinds: Option<usize>,
    /// Every other column that has one value for each row.
    pub labels: Vec<(String, usize)>,
}

fn is_scalar(column: &ColumnDescriptor) -> bool {
    column.max_rep_level() == 0 && column.path().parts().len() == 1
}

/// Those that hold a value or a list of values, rather than a structure or a map.
fn plain_columns(schema: &SchemaDescriptor) -> Vec<(String, usize)> {
    let leaves: Vec<usize> = (0..schema.num_columns()).collect();
    let by_root = leaves.chunk_by(|a, b| schema.get_column_root_idx(*a) == schema.get_column_root_idx(*b));
    let plain = |leaves: &[usize]| {
        let [leaf] = *leaves else { return None };
        let column = schema.column(leaf);
        let name = printable(schema.get_column_root(leaf).name()).to_lowercase();
        (is_scalar(&column) || column.max_rep_level() == 1).then_some((name, leaf))
    };
    by_root.filter_map(plain).collect()
}

impl Columns {
    pub fn of(schema: &SchemaDescriptor) -> Result<Self> {
        let all = plain_columns(schema);
        let find = |name: &str, suits: fn(&ColumnDescriptor) -> bool| {
            all.iter().find(|(known, leaf)| known == name && suits(&schema.column(*leaf))).map(|(_, leaf)| *leaf)
        };
        let number: fn(&ColumnDescriptor) -> bool = |column| is_scalar(column) && is_of_numbers(column);
        let lacks = |what: &str| {
            let names: Vec<&str> = schema.root_schema().get_fields().iter().map(|field| field.name()).collect();
            Error::new(format!("it has no column {what}, among {}", printable(&names.join(", "))))
                .help("have the query select `stack, sum(weight) as weight`")
        };
        let is_label =
            |(name, leaf): &&(String, usize)| !OTHER_COLUMNS.contains(&&**name) && is_scalar(&schema.column(*leaf));
        Ok(Self {
            stack: find("stack", |_| true).ok_or_else(|| lacks("`stack` with lists of names"))?,
            weight: find("weight", number).ok_or_else(|| match find("weight", |_| true) {
                Some(_) => {
                    Error::new("its column `weight` does not hold numbers").help("have the query cast it to `bigint`")
                }
                None => lacks("`weight`"),
            })?,
            samples: find("samples", number),
            event: find("event", is_scalar),
            weight_unit: find("weight_unit", is_scalar),
            time: find("time", |column| is_scalar(column) && is_of_times(column)),
            duration: find("duration", number),
            files: find("files", |_| true),
            lines: find("lines", is_of_numbers),
            libraries: find("libraries", |_| true),
            kinds: find("kinds", |_| true),
            labels: all.iter().filter(is_label).cloned().collect(),
        })
    }
}
