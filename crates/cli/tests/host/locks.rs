//! `lock contention` on recordings.

use crate::first_release::lab_with_recordings;

/// Gives the first sample a call chain that is longer than its record.
fn damage_first_sample(file: &mut [u8]) {
    const DATA_OFFSET: usize = 40;
    const SAMPLE: u32 = 9;
    /// After the header, the id, the address, the thread, the time, the CPU and the period.
    const CHAIN_LENGTH: usize = 56;
    let mut record = u64::from_ne_bytes(file[DATA_OFFSET..][..8].try_into().unwrap()) as usize;
    while !file[record..].starts_with(&SAMPLE.to_ne_bytes()) {
        record += usize::from(u16::from_ne_bytes([file[record + 6], file[record + 7]]));
    }
    file[record + CHAIN_LENGTH..][..8].fill(0xff);
}

#[test]
fn a_damaged_sample_is_told_of_or_refused() {
    let lab = lab_with_recordings();
    let mut file = std::fs::read(lab.path("lock.data")).unwrap();
    damage_first_sample(&mut file);
    lab.write("damaged.data", file);
    let said = lab.succeed("oxperf lock contention -t -i damaged.data").err;
    assert!(said.contains("skipped 1 damaged samples") && said.contains("# 1 events were lost"), "{said}");
    lab.refuse("oxperf lock contention -t -i damaged.data --strict", "skipped 1 damaged samples");
}
