use super::*;
use crate::scope::Scope;
use crate::table::Rows;
use crate::testing::{NOON, rows, table};

const ROWS: [&str; 2] = [
    "cpu-clock host=a,thread=t main//app/a.c/3;step/inlined/app/a.h/9;read/kernel/[kernel.kallsyms] 300 3",
    "cpu-clock host=b main 100 1",
];

fn document() -> Document {
    let table = table(&ROWS);
    decode(&encode(&table, &table.sorted_rows(), |_| true)).unwrap()
}

fn with_types(types: &[(&str, &str)], values: &[u64]) -> Document {
    let mut document = document();
    let mut string = |text: &str| {
        document.strings.push(text.into());
        document.strings.len() as u32 - 1
    };
    let sample_types = types.iter().map(|(name, unit)| ValueType { name: string(name), unit: string(unit) }).collect();
    let samples = vec![Sample { values: values.to_vec(), labels: Vec::new(), ..document.samples[1].clone() }];
    Document { sample_types, samples, default_sample_type: 0, ..document }
}

#[test]
fn what_is_written_reads_back() {
    let document = document();
    assert_eq!((document.samples[0].locations.len(), document.period), (2, 100));
    let contents = read(&document, &Scope::whole()).unwrap();
    assert_eq!(rows(&contents.table), ROWS);
    assert!(contents.table.origins.iter().all(|origin| origin.span == Some(NOON)) && !contents.table.lacks_samples);
}

#[test]
fn conditions_choose_samples_by_their_labels() {
    let mut scope = Scope::default();
    scope.conditions.require("host=b").unwrap();
    assert_eq!(rows(&read(&document(), &scope).unwrap().table), ["cpu-clock - main 100 1"]);
}

#[test]
fn each_value_is_an_event_and_the_last_is_the_default() {
    let types = [("contentions", "count"), ("delay", "microseconds")];
    let contents = read(&with_types(&types, &[3, 7]), &Scope::default()).unwrap();
    assert_eq!(rows(&contents.table), ["delay - main 7000 0", "contentions - main 3 0"]);
    assert!(contents.table.lacks_samples);
    let contents = read(&with_types(&[("samples", "count")], &[4]), &Scope::default()).unwrap();
    assert_eq!(rows(&contents.table), ["samples - main 4 4"]);
}

#[test]
fn what_is_missing_or_negative_is_refused() {
    let error = |document: Document| read(&document, &Scope::default()).unwrap_err().to_string();
    assert!(error(with_types(&[("space", "bytes")], &[(-5i64).cast_unsigned()])).contains("negative"));
    assert!(error(with_types(&[("space", "bytes")], &[])).contains("a value"));
    assert!(error(Document { locations: Vec::new(), ..document() }).contains("a location"));
    assert!(error(Document { functions: Vec::new(), ..document() }).contains("a function"));
    assert!(error(Document { strings: vec![Vec::new()], ..document() }).contains("a string"));
}
