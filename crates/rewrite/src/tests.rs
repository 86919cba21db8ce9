//! Whole rewrites of recordings that are built record by record.

use crate::Rewrite;
use crate::testing::{CLOCK_ID, Records, open, origin, rewrite_in_place};
use oxperf_base::{Ledger, Loss};
use oxperf_format::sideband::Sideband;

#[test]
fn a_copy_keeps_the_losses_of_its_original_once_and_adds_the_samples_that_it_leaves_out() {
    let mut records = Records::new();
    records.sample(origin(7, 100, CLOCK_ID), 0x10).damaged_sample(origin(7, 110, CLOCK_ID));
    records.add(Sideband::Lost { id: CLOCK_ID, count: 40 }, 7, 120);
    let mut expected = Ledger::default();
    expected.enter(Loss::FileNotKept, 3);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("perf.data");
    records.store(&path, &expected);
    expected.enter(Loss::ReportedInRing, 40);
    assert_eq!(open(&path).metadata().features.losses().as_ref(), Some(&expected));

    expected.enter(Loss::LeftOutOfCopy, 1);
    for _ in 0..2 {
        rewrite_in_place(&path, &Rewrite::default());
        let analysis = open(&path);
        analysis.read_to_end().unwrap();
        assert_eq!(analysis.tally().samples, [1, 0, 0, 0, 0]);
        assert_eq!(analysis.ledger(), expected);
    }
}
