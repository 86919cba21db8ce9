use super::*;
use crate::Contents;
use crate::scope::{Kept, Scope};
use crate::testing::{NOON, rows, table, table_at};
use oxperf_base::Result;
use parquet::column::writer::ColumnWriter;
use parquet::file::writer::SerializedFileWriter;
use std::sync::Arc;

const ROWS: [&str; 3] = [
    "cpu-clock host=a,pid=7,thread=t,zone=z main/native/app/a.c/3;step/inlined/app/a.h;read/kernel/[kernel] 300 3",
    "cpu-clock host=b,thread=t main/native/app/a.c/4 100 1",
    "faults host=b,thread=t main/native/app/a.c/5 9 9",
];

fn file() -> Vec<u8> {
    encode(&table(&ROWS), &[]).unwrap()
}

#[test]
fn what_is_written_reads_back() {
    let mut written = table(&ROWS);
    written.lost = 12;
    let contents = read(encode(&written, &["empty"]).unwrap(), &[], &Scope::whole()).unwrap();
    assert_eq!(rows(&contents.table), ROWS);
    assert!(contents.table.origins.iter().all(|origin| origin.span == Some(NOON)));
    assert!(contents.keys.contains("empty") && contents.table.lost == 12 && !contents.table.lacks_samples);
}

#[test]
fn so_does_a_table_with_no_rows_or_with_many_and_without_times() {
    for count in [0, 5000] {
        let lines = Vec::from_iter((0..count).map(|number| format!("e - main;f{number:04} {} 1", number + 1)));
        let written = table_at(None, &Vec::from_iter(lines.iter().map(String::as_str)));
        assert_eq!(rows(&read(encode(&written, &[]).unwrap(), &[], &Scope::whole()).unwrap().table), lines);
    }
}

#[test]
fn the_bytes_do_not_depend_on_the_order_in_which_rows_came() {
    assert_eq!(encode(&table(&[ROWS[1], ROWS[2], ROWS[0]]), &[]).unwrap(), file());
}

fn chosen(conditions: &[&str], times: [Option<i64>; 2]) -> Vec<String> {
    let mut scope = Scope { kept: Kept { labels: vec!["rack".to_owned()], ..Kept::default() }, ..Scope::default() };
    [scope.conditions.since, scope.conditions.until] = times;
    for condition in conditions {
        scope.conditions.require(condition).unwrap();
    }
    rows(&read(file(), &[("rack".to_owned(), "r1".to_owned())], &scope).unwrap().table)
}

#[test]
fn conditions_choose_rows_by_columns_folders_and_times() {
    let of_b = ["cpu-clock rack=r1,thread=t main/native/app 100 1", "faults rack=r1,thread=t main/native/app 9 9"];
    assert_eq!(chosen(&["host=b"], [None; 2]), of_b);
    assert_eq!(chosen(&["zone=", "rack=r1", "event=faults"], [None; 2]), of_b[1..]);
    assert_eq!(chosen(&["pid=7"], [Some(NOON.start), Some(NOON.start + 1)]).len(), 1);
    for (conditions, times) in
        [(&["rack=r2"][..], [None; 2]), (&["other=x"], [None; 2]), (&[], [None, Some(NOON.start)])]
    {
        assert!(chosen(conditions, times).is_empty(), "{conditions:?}");
    }
}

#[test]
fn no_damage_gives_other_weights_or_a_panic() {
    let file = file();
    let total = |contents: Contents| contents.table.rows().map(|(_, amount)| amount.weight.whole()).sum::<u64>();
    let mut refused = 0;
    for place in 0..file.len() {
        let mut changed = file.clone();
        changed[place] ^= 1 << (place % 8);
        match read(changed, &[], &Scope::whole()) {
            Ok(contents) => assert_eq!(total(contents), 409, "{place}"),
            Err(_) => refused += 1,
        }
        assert!(read(file[..place].to_vec(), &[], &Scope::whole()).is_err());
    }
    assert!(refused > file.len() / 3);
}

/// A file of one row, whose `stack` is a plain name.
fn with_weight(field: &str, write: impl FnOnce(&mut ColumnWriter)) -> Result<Vec<String>> {
    let schema = format!("message m {{ required binary Stack; required {field}; }}");
    let schema = Arc::new(parquet::schema::parser::parse_message_type(&schema).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut stack = group.next_column().unwrap().unwrap();
    stack.typed::<parquet::data_type::ByteArrayType>().write_batch(&["main".into()], None, None).unwrap();
    stack.close().unwrap();
    let mut weight = group.next_column().unwrap().unwrap();
    write(weight.untyped());
    weight.close().unwrap();
    group.close().unwrap();
    Ok(rows(&read(file.into_inner().unwrap(), &[], &Scope::default())?.table))
}

fn with_number(field: &str, number: i64) -> Result<Vec<String>> {
    with_weight(field, |column| {
        let wide = i128::from(number);
        let bytes = if field.contains("DECIMAL") { wide.to_be_bytes() } else { wide.to_le_bytes() }.to_vec();
        let written = match column {
            ColumnWriter::Int32ColumnWriter(column) => column.write_batch(&[number as i32], None, None),
            ColumnWriter::Int64ColumnWriter(column) => column.write_batch(&[number], None, None),
            ColumnWriter::FloatColumnWriter(column) => column.write_batch(&[number as f32], None, None),
            ColumnWriter::DoubleColumnWriter(column) => column.write_batch(&[number as f64], None, None),
            ColumnWriter::ByteArrayColumnWriter(column) => column.write_batch(&[bytes.into()], None, None),
            ColumnWriter::FixedLenByteArrayColumnWriter(column) => column.write_batch(&[bytes.into()], None, None),
            _ => unreachable!(),
        };
        written.unwrap();
    })
}

#[test]
fn a_weight_can_have_any_numeric_type() {
    for (field, number, expected) in [
        ("int32 weight", 700, 700),
        ("int32 weight (UINT_32)", -1, u32::MAX.into()),
        ("int64 weight (UINT_64)", -1, u64::MAX),
        ("int64 weight (DECIMAL(18,2))", 700, 7),
        ("float weight", 700, 700),
        ("double WEIGHT", 700, 700),
        ("binary weight (DECIMAL(38,0))", 700, 700),
        ("fixed_len_byte_array(16) weight (DECIMAL(38,1))", 700, 70),
        ("fixed_len_byte_array(16) weight", 700, 700),
    ] {
        assert_eq!(with_number(field, number).unwrap(), [format!("weight - main {expected} 0")], "{field}");
    }
}

#[test]
fn a_weight_that_is_none_is_refused_with_the_reason() {
    let error = |field, number| with_number(field, number).unwrap_err().to_string();
    assert!(error("int64 weight", -5).contains("negative"));
    assert!(error("binary weight (STRING)", 5).contains("`weight` does not hold numbers"));
    assert!(error("int64 total", 5).contains("among Stack, total"));
}
