//! What has been read of one file, or of several.

use crate::Table;
use std::collections::BTreeSet;

/// The chosen rows, with what is known of all rows.
#[derive(Debug, Default)]
pub struct Contents {
    /// The chosen rows.
    pub table: Table,
    /// What conditions can ask for: the keys of labels, whether they are kept or not, and `event`.
    pub keys: BTreeSet<String>,
    /// Whether any file has times.
    pub has_times: bool,
    /// Whether any has files and lines, whether they are kept or not.
    pub has_lines: bool,
}

impl Contents {
    pub(crate) fn merge(&mut self, other: Self) {
        if self.table.rows().len() == 0 && self.table.lost == 0 {
            self.table = other.table;
        } else {
            self.table.merge(&other.table);
        }
        self.keys.extend(other.keys);
        self.has_times |= other.has_times;
        self.has_lines |= other.has_lines;
    }
}
