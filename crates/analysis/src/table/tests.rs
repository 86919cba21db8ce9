use super::*;
use crate::code::FULL_DETAIL;
use crate::sums::ProfileRequest;
use crate::testing::{APP, Recording, SampleSpec, owned, periods_by_stack, sample, wait};
use crate::{Analysis, Options};
use oxperf_base::{Pid, Tid};
use oxperf_fleet::Contents;
use oxperf_fleet::input::Input;
use oxperf_fleet::labels::{self, PID, THREAD};
use oxperf_fleet::table::{Amount, Rows};
use oxperf_format::bytes::Put;
use oxperf_format::features::feature;
use oxperf_format::sideband::Sideband;

fn request(analysis: &Analysis) -> ProfileRequest {
    let dimensions = dimensions(&analysis.metadata());
    ProfileRequest { stacks: true, detail: FULL_DETAIL, dimensions, ..ProfileRequest::default() }
}

fn table_of(analysis: &Analysis, common: &Common) -> Table {
    let profile = Profile::collect(analysis, &request(analysis)).unwrap();
    of_profile(&profile, &profile.measures(), common)
}

fn analysis_of(table: Table) -> Analysis {
    let keys = table.label_keys().into_iter().map(str::to_owned).collect();
    let input = Input { contents: Contents { table, keys, ..Contents::default() }, ..Input::default() };
    Analysis::of_table(input, "table", Options::default()).unwrap()
}

fn stacks(table: &Table) -> Vec<String> {
    let describe = |(key, _): (RowKey, Amount)| {
        let names = table.stacks[key.stack].iter().map(|frame| table.text(table.frames[*frame].function));
        format!("{} {}", table.events[key.event].name, Vec::from_iter(names).join(";"))
    };
    table.sorted_rows().into_iter().map(describe).collect()
}

#[test]
fn a_profile_comes_back_from_its_table() {
    let recording = Recording::of_stacks(&[("main;leaf", 1), ("work;leaf", 2), ("main;leaf", 4), ("main", 8)]);
    let analysis = analysis_of(table_of(&recording.analysis(1), &Common::default()));
    let profile = Profile::collect(&analysis, &request(&analysis)).unwrap();
    assert_eq!(periods_by_stack(&profile), periods_by_stack(&recording.profile()));
    assert_eq!(profile.totals[0], recording.profile().totals[0]);
    let flat = Profile::collect(&analysis, &ProfileRequest::default()).unwrap();
    assert_eq!(periods_by_stack(&flat), owned(&[("leaf", 7), ("main", 8)]));
}

#[test]
fn a_wait_ends_in_its_marker_once_however_often_it_is_converted() {
    let recording = Recording::of_wall_clock([sample("main;work", 5), wait("main;leaf", 10, 30)]);
    let first = table_of(&recording.analysis(1), &Common::default());
    let expected = stacks(&first);
    assert_eq!(expected[1], "offcpu-time main;leaf;[blocked]");
    assert_eq!(stacks(&table_of(&analysis_of(first), &Common::default())), expected);
}

#[test]
fn given_labels_replace_a_rows_own_and_a_cgroup_brings_its_unit() {
    let labelled = |key: &str, value: &str| Common { span: None, labels: vec![(key.to_owned(), value.to_owned())] };
    let first = table_of(&Recording::of_stacks(&[("main", 1)]).analysis(1), &labelled(CGROUP, "/a.slice/b.service"));
    let second = table_of(&analysis_of(first), &labelled(THREAD, "other"));
    let label = |key| second.text(second.label(second.origins.iter().next().unwrap(), key).unwrap());
    assert_eq!([label(THREAD), label(labels::UNIT), label(PID)], ["other", "b.service", "100"]);
}

#[test]
fn a_recording_is_dated_by_its_clock_before_its_file() {
    let mut metadata = Metadata::default();
    metadata.features.replace(feature::SAMPLE_TIME).put_words(&[100, 130]);
    let ended = Some(SystemTime::UNIX_EPOCH + std::time::Duration::from_nanos(9000));
    assert_eq!(span_of_recording(&metadata, ended), Some(Span { start: 8970, duration: 30 }));
    metadata.features.replace(feature::CLOCK_DATA).put_u32(1).put_u32(1).put_words(&[5000, 90]);
    assert_eq!(span_of_recording(&metadata, ended), Some(Span { start: 5010, duration: 30 }));
}

#[test]
fn a_profiles_rows_are_those_of_its_table() {
    let mut recording = Recording::of_wall_clock([wait("main;work", 5, 9), sample("main;work", 0)]);
    for (index, stack) in ["main;work;leaf", "main", "main;work", "main;leaf"].into_iter().cycle().take(23).enumerate()
    {
        // Threads of one name are one origin, so several sums make a row.
        let tid = 200 + index as u32 % 3;
        recording.note(0, Sideband::Comm { pid: Pid(APP), tid: Tid(tid), name: b"worker", is_exec: false });
        recording.add(SampleSpec { tid, ..sample(stack, index as u64) });
    }
    let profile = recording.profile();
    fn described(rows: &impl Rows) -> Vec<String> {
        let describe = |(key, amount): (RowKey, _)| {
            let frames = Vec::from_iter(rows.frames_of(key.stack).map(|frame| rows.parts().frames[frame]));
            format!("{:?} {:?} {frames:?} {amount:?}", key.event, key.origin)
        };
        rows.sorted_rows().into_iter().map(describe).collect()
    }
    let rows = described(&ProfileRows::new(&profile, &profile.measures(), &Common::default()));
    assert_eq!(rows, described(&of_profile(&profile, &profile.measures(), &Common::default())));
    assert_eq!((rows.len(), profile.sums.len()), (6, 14));
}
