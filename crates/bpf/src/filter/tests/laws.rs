//! Random filters over two terms that have so few values that all can be tried.

use super::{CONTEXT, compile, cycles, kernel, parse, sample, subject};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

/// Each has two bits or three, and this shift in the data source.
const TERMS: [(&str, u64); 2] = [("mem_lock", 24), ("mem_blk", 40)];
const ORDERINGS: [&str; 6] = ["==", "!=", "<", "<=", ">", ">="];

#[derive(Clone, Debug)]
enum Formula {
    Compare { term: usize, relation: &'static str, constant: u64 },
    Not(Box<Formula>),
    Join(Box<Formula>, &'static str, Box<Formula>),
}

impl Formula {
    fn text(&self) -> String {
        match self {
            Self::Compare { term, relation, constant } => format!("{} {relation} {constant}", TERMS[*term].0),
            Self::Not(inner) => format!("!({})", inner.text()),
            Self::Join(left, separator, right) => format!("({} {separator} {})", left.text(), right.text()),
        }
    }

    fn holds(&self, values: [u64; 2]) -> bool {
        match self {
            Self::Compare { term, relation, constant } => match *relation {
                "==" => values[*term] == *constant,
                "!=" => values[*term] != *constant,
                "<" => values[*term] < *constant,
                "<=" => values[*term] <= *constant,
                ">" => values[*term] > *constant,
                ">=" => values[*term] >= *constant,
                _ => values[*term] & *constant != 0,
            },
            Self::Not(inner) => !inner.holds(values),
            Self::Join(left, "||", right) => left.holds(values) || right.holds(values),
            Self::Join(left, _, right) => left.holds(values) && right.holds(values),
        }
    }
}

fn formulas(relations: Vec<&'static str>) -> impl Strategy<Value = Formula> {
    let comparisons = (0..TERMS.len(), prop::sample::select(relations), 0..4u64)
        .prop_map(|(term, relation, constant)| Formula::Compare { term, relation, constant });
    comparisons.prop_recursive(4, 12, 2, |inner| {
        let joined = (inner.clone(), prop::sample::select(vec![",", "||", "&&"]), inner.clone());
        prop_oneof![
            1 => inner.prop_map(|inner| Formula::Not(inner.into())),
            3 => joined.prop_map(|(left, separator, right)| Formula::Join(left.into(), separator, right.into())),
        ]
    })
}

fn all_values() -> impl Iterator<Item = [u64; 2]> {
    (0..4).flat_map(|lock| (0..8).map(move |blocked| [lock, blocked]))
}

#[test]
fn a_program_keeps_exactly_the_samples_that_its_text_describes() {
    let check = |formula: Formula| {
        let Ok(filter) = parse(&formula.text()) else {
            prop_assert!(!all_values().any(|values| formula.holds(values)), "{} was refused", formula.text());
            return Ok(());
        };
        let code = compile(&filter, subject(&cycles(), None), kernel()).unwrap();
        for values in all_values() {
            let data_source = values.iter().zip(TERMS).map(|(value, (_, shift))| value << shift).sum();
            let is_kept = sample(&[("data_src", data_source)]).run(&code, CONTEXT) == 1;
            prop_assert_eq!(is_kept, formula.holds(values), "{} on {:?}", formula.text(), values);
        }
        Ok(())
    };
    TestRunner::deterministic().run(&formulas([&ORDERINGS[..], &["&"]].concat()), check).unwrap();
}

#[test]
fn a_filter_of_orderings_is_refused_exactly_if_no_sample_passes() {
    let check = |formula: Formula| {
        let can_pass = all_values().any(|values| formula.holds(values));
        prop_assert_eq!(parse(&formula.text()).is_ok(), can_pass, "{}", formula.text());
        Ok(())
    };
    TestRunner::deterministic().run(&formulas(ORDERINGS.to_vec()), check).unwrap();
}
