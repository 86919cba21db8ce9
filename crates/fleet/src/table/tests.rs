use super::*;
use crate::testing::{rows, table};

#[test]
fn rows_that_agree_are_one_whatever_the_order_of_their_labels() {
    let summed = table(&["e a=1,b=2,c= main 5 1", "e b=2,a=1,a=3 main 6 2", "e a=1 main 7 1", "e - main 0 0"]);
    assert_eq!(rows(&summed), ["e a=1 main 7 1", "e a=1,b=2 main 11 3"]);
}

#[test]
fn merged_tables_are_as_if_their_rows_had_been_added_to_one() {
    let first = ["e host=b main;work/native/app/a.c/3 5 1", "e host=a main 1 1"];
    let second = ["e host=a other 2 1", "f host=a main 9 1", "e host=b main;work/native/app/a.c/3 6 1"];
    let mut merged = table(&first);
    merged.merge(&table(&second));
    assert_eq!(rows(&merged), rows(&table(&[&second[..], &first].concat())));
    assert_eq!(rows(&merged)[2], "e host=b main;work/native/app/a.c/3 11 2");
}

#[test]
fn texts_are_safe_to_print() {
    assert_eq!(rows(&table(&["e k=\n \x1b[2J 1 1"])), ["e k=\\n \\x1b[2J 1 1"]);
}

fn made_whole(weights: &[f64]) -> Result<Vec<String>> {
    let mut table = table(&Vec::from_iter(["cpu-clock - a 1 1", "cpu-clock - b 1 1"].into_iter().take(weights.len())));
    for (amount, weight) in table.rows.values_mut().zip(weights) {
        amount.weight = Weight::from_real(*weight).unwrap();
    }
    table.scale(table.factor_for_whole_weights()).map(|_| rows(&table))
}

#[test]
fn fractions_are_rounded_only_where_they_do_not_matter() {
    assert_eq!(made_whole(&[5000.4, 2.0]).unwrap(), ["cpu-clock - a 5000 1", "cpu-clock - b 2 1"]);
    let scaled = ["cpu-clock x1000 - a 2500 1", "cpu-clock x1000 - b 250 1"];
    assert_eq!(made_whole(&[2.5, 0.25]).unwrap(), scaled);
    assert_eq!(made_whole(&[3e-9]).unwrap(), ["cpu-clock x1000000000 - a 3 1"]);
}

#[test]
fn a_total_that_does_not_fit_is_refused() {
    assert!(made_whole(&[1e19]).is_ok());
    assert!(made_whole(&[1e19, 1e19]).unwrap_err().to_string().contains("more than 64 bits"));
}
