//! The order of the rows of locks.

use super::summary::LockRow;
use crate::tracing::durations::Durations;
use std::cmp::Reverse;

/// A figure of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockFigure {
    /// How many waits or holds there were.
    Count,
    /// Their time together.
    Total,
    /// The longest of them.
    Longest,
    /// The shortest of them.
    Shortest,
    /// Their mean time.
    Mean,
}

impl LockFigure {
    /// Times are in nanoseconds.
    pub fn of(self, durations: &Durations) -> u64 {
        match self {
            Self::Count => durations.count,
            Self::Total => durations.total.0,
            Self::Longest => durations.longest.0,
            Self::Shortest => durations.shortest.0,
            Self::Mean => durations.mean() as u64,
        }
    }
}

/// Which rows come first, and how many are kept.
#[derive(Clone, Copy, Debug)]
pub struct Ranking {
    /// The row with the most of this comes first. Equal ones keep their order.
    pub key: LockFigure,
    /// `None` keeps all.
    pub most_rows: Option<usize>,
}

impl Ranking {
    /// Sorts the rows, and drops those past the limit.
    pub fn apply(&self, rows: &mut Vec<LockRow>) {
        rows.sort_by_key(|row| Reverse(self.key.of(&row.durations)));
        if let Some(most) = self.most_rows {
            rows.truncate(most);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_base::Nanos;

    fn ranked(key: LockFigure, most_rows: Option<usize>) -> String {
        let mut rows = Vec::new();
        for (name, lengths) in [("a", &[2, 2, 2][..]), ("b", &[1, 9]), ("c", &[6])] {
            let mut row = LockRow { name: name.to_owned(), ..LockRow::default() };
            for length in lengths {
                row.durations.add(Nanos(*length));
            }
            rows.push(row);
        }
        Ranking { key, most_rows }.apply(&mut rows);
        rows.into_iter().map(|row| row.name).collect()
    }

    #[test]
    fn each_key_has_its_order_and_the_limit_comes_after_it() {
        use LockFigure::{Count, Longest, Mean, Shortest, Total};
        let orders = [Count, Total, Longest, Shortest, Mean].map(|key| ranked(key, None));
        assert_eq!(orders, ["abc", "bac", "bca", "cab", "cba"]);
        assert_eq!(ranked(Mean, Some(1)), "c");
    }
}
