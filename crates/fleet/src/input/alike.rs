//! Readies inputs to be compared: frames match only if each side tells as much of them, and weights only in one unit.

use super::Input;
use crate::labels::THREAD;
use crate::table::{Kind, Simplification, Table, Threads};

fn fate_of_threads(tables: &[&Table]) -> Threads {
    let (lacking, having): (Vec<&Table>, Vec<&Table>) =
        tables.iter().partition(|table| table.thread_names().is_empty());
    let names = having.iter().flat_map(|table| table.thread_names()).collect();
    match lacking.iter().all(|table| table.mostly_starts_with(&names)) {
        _ if lacking.is_empty() => Threads::Kept,
        true => Threads::AsFrames,
        false => Threads::Dropped,
    }
}

/// Leaves each with only what all have, and with one factor for their weights.
pub fn make_alike(inputs: &mut [Input]) {
    let tables = Vec::from_iter(inputs.iter().map(|input| &input.contents.table));
    let factor = tables.iter().map(|table| table.factor_for_whole_weights()).max().unwrap_or(1);
    let simplification = Simplification {
        // Folded text tells at most some kinds, and never this one.
        keeps_kinds: tables.iter().all(|table| table.has_frame(|frame| frame.kind == Some(Kind::Native))),
        keeps_libraries: tables.iter().all(|table| table.has_frame(|frame| frame.library.is_some())),
        threads: fate_of_threads(&tables),
    };
    for input in inputs {
        input.least_factor = factor;
        input.contents.table.simplify(simplification);
        if simplification.threads != Threads::Kept {
            input.contents.keys.remove(THREAD);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{rows, table_at};
    use crate::{Contents, folded};

    fn alike(first: Table, text: &str) -> [Vec<String>; 2] {
        let contents = [Contents { table: first, ..Contents::default() }, folded::read(text).unwrap().0];
        let mut inputs = contents.map(|contents| Input { contents, ..Input::default() });
        make_alike(&mut inputs);
        inputs.map(|input| rows(&input.with_whole_weights("it").unwrap().contents.table))
    }

    #[test]
    fn threads_become_frames_only_beside_stacks_that_start_with_them() {
        let table = || {
            table_at(
                None,
                &[
                    "e thread=a main/native/app;read/kernel/vmlinux 3 1",
                    "e thread=b main/native/app;read/kernel/vmlinux 4 1",
                ],
            )
        };
        assert_eq!(alike(table(), "main;read 1")[0], ["e - main;read 7 2"]);
        assert_eq!(alike(table(), "a;main;read 2\nc;main 1")[0], ["e - a;main;read 3 1", "e - b;main;read 4 1"]);
    }

    #[test]
    fn fractions_on_one_side_have_both_multiplied() {
        let both = alike(table_at(None, &["e - main 2 1"]), "main 2.5");
        assert_eq!(both, [["e x1000 - main 2000 1"], ["weight x1000 - main 2500 0"]]);
    }
}
