//! Where in a folder each interval's file is: `date=2027-01-02/host=NAME/oxperf-20270102T120000.000Z-0123abcd.parquet`.

use crate::labels::{DATE, HOST};
use chrono::{DateTime, NaiveDate, NaiveDateTime};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::ops::Range;
use std::path::{Path, PathBuf};

const STAMP: &str = "%Y%m%dT%H%M%S%.3fZ";
const DAY: &str = "%Y-%m-%d";
/// Engines undo this in the names of folders.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The name of a host's folder within that of a day.
pub fn folder_of_host(host: &str) -> String {
    format!("{HOST}={}", utf8_percent_encode(host, ESCAPED))
}

/// For an interval that starts at so many nanoseconds since 1970. `writer` keeps two agents' files apart.
pub fn path_of(host: &str, start: i64, writer: u32) -> PathBuf {
    let start = DateTime::from_timestamp_nanos(start);
    let name = format!("oxperf-{}-{writer:08x}.parquet", start.format(STAMP));
    [format!("{DATE}={}", start.format(DAY)), folder_of_host(host), name].iter().collect()
}

/// The millisecond in which a file's interval starts. `None` unless it has exactly the name that an agent gives.
pub fn start_in_name(name: &str) -> Option<Range<i64>> {
    let (stamp, writer) = name.strip_prefix("oxperf-")?.strip_suffix(".parquet")?.split_once('-')?;
    let time = NaiveDateTime::parse_from_str(stamp, STAMP).ok()?.and_utc();
    let is_exact = time.format(STAMP).to_string() == stamp
        && u32::from_str_radix(writer, 16).is_ok_and(|number| format!("{number:08x}") == writer);
    let start = time.timestamp_nanos_opt().filter(|_| is_exact)?;
    Some(start..start.saturating_add(1_000_000))
}

/// The nanoseconds of the day that a folder is for, if it is for one.
pub fn day_of_folder(name: &str) -> Option<Range<i64>> {
    let day = NaiveDate::parse_from_str(name.strip_prefix(DATE)?.strip_prefix('=')?, DAY).ok()?;
    let midnight = |day: NaiveDate| day.and_hms_opt(0, 0, 0)?.and_utc().timestamp_nanos_opt();
    Some(midnight(day)?..midnight(day.succ_opt()?)?)
}

/// The labels that some folders of a path give to all that is in them, the innermost first.
pub(crate) fn partitions(folder: &Path) -> Vec<(String, String)> {
    let label = |name: &std::ffi::OsStr| {
        let (key, value) = name.to_str()?.split_once('=')?;
        let value = if ["__HIVE_DEFAULT_PARTITION__", "NULL"].contains(&value) { "" } else { value };
        Some((key.to_lowercase(), percent_decode_str(value).decode_utf8_lossy().into_owned()))
    };
    folder.iter().rev().filter_map(label).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::NOON;

    #[test]
    fn a_path_tells_its_day_host_and_start() {
        let path = path_of("../a b*", NOON.start + 5_400_000, 0xabc);
        assert_eq!(path, Path::new("date=2027-01-02/host=..%2Fa%20b%2A/oxperf-20270102T120000.005Z-00000abc.parquet"));
        let labels = partitions(path.parent().unwrap());
        assert_eq!(labels, [("host".into(), "../a b*".into()), ("date".into(), "2027-01-02".into())]);
        let name = path.file_name().unwrap().to_str().unwrap();
        assert_eq!(start_in_name(name), Some(NOON.start + 5_000_000..NOON.start + 6_000_000));
        let half_a_day = 720 * NOON.duration;
        assert_eq!(day_of_folder("date=2027-01-02"), Some(NOON.start - half_a_day..NOON.start + half_a_day));
    }

    #[test]
    fn a_name_that_differs_at_all_is_not_an_agents() {
        for name in [
            "oxperf-20270102T120000.005Z-00000abc.parquet.bak",
            "oxperf-20270102T120000.005Z-00000abc-copy.parquet",
            "oxperf-20270102T120000.005Z-abc.parquet",
            "oxperf-20270102T120000Z-00000abc.parquet",
            "answer.parquet",
        ] {
            assert_eq!(start_in_name(name), None, "{name}");
        }
    }
}
