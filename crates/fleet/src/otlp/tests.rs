use super::messages::{Dictionary, PartialSuccess, ProfilesData};
use super::*;
use crate::testing::{NOON, table};

fn decoded(rows: &[&str]) -> (Vec<ResourceProfiles>, Dictionary) {
    let mut bytes = Vec::new();
    write(&table(rows), &mut bytes).unwrap();
    let data = ProfilesData::decode(&bytes[..]).unwrap();
    (data.resources, data.dictionary.unwrap())
}

#[test]
fn a_process_is_a_resource_and_its_threads_are_attributes_of_samples() {
    let (resources, dictionary) = decoded(&[
        "cpu-clock host=a,pid=7,process=app,thread=one,zone=z main 300 3",
        "cpu-clock host=a,pid=7,process=app,thread=two,zone=z main 100 1",
        "faults host=a,pid=7,process=app,thread=two,zone=z main 9 9",
        "cpu-clock host=a,pid=8,service=api main 100 1",
    ]);
    let attributes = |index: usize| {
        let describe = |KeyValue { key, value }: &KeyValue| {
            let AnyValue { text, number } = value.clone().unwrap();
            format!("{key}={}", text.unwrap_or_else(|| format!("#{}", number.unwrap())))
        };
        resources[index].resource.as_ref().unwrap().attributes.iter().map(describe).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(attributes(0), "host.name=a process.pid=#7 process.executable.name=app zone=z service.name=app");
    assert_eq!(attributes(1), "host.name=a process.pid=#8 service.name=api");
    let [time, _faults] = &resources[0].scopes[0].profiles[..] else { panic!() };
    assert_eq!(dictionary.strings[time.sample_type.as_ref().unwrap().name as usize], "cpu");
    assert_eq!((time.start_nanoseconds.cast_signed(), time.period), (NOON.start, 100));
    let thread = |sample: &Sample| dictionary.attributes[sample.attributes[0] as usize].value.clone();
    let samples = Vec::from_iter(time.samples.iter().map(|sample| (thread(sample), sample.values[0])));
    assert_eq!(samples, [(text_value("one"), 300), (text_value("two"), 100)]);
}

#[test]
fn stacks_start_at_the_leaf_and_a_location_has_what_was_inlined_there() {
    let (_, dictionary) = decoded(&["e - main/native/app;step/inlined/app;read/kernel 1 1", "e - main/native/app 1 1"]);
    let name = |line: &messages::Line| &*dictionary.strings[dictionary.functions[line.function as usize].name as usize];
    let names = |location: &u32| Vec::from_iter(dictionary.locations[*location as usize].lines.iter().map(name));
    let stacks = dictionary.stacks.iter().map(|stack| Vec::from_iter(stack.locations.iter().map(names)));
    assert_eq!(Vec::from_iter(stacks), [vec![], vec![vec!["main"]], vec![vec!["read"], vec!["step", "main"]]]);
    assert_eq!((dictionary.functions.len(), dictionary.mappings.len(), dictionary.links.len()), (4, 2, 1));
}

#[test]
fn only_rejected_profiles_make_a_success_partial() {
    let answer = |rejected_profiles| {
        let partial_success = Some(PartialSuccess { rejected_profiles, message: "old".to_owned() });
        rejection_in(&ExportResponse { partial_success }.encode_to_vec())
    };
    assert_eq!([answer(2), answer(0), rejection_in(b"")], [Some("old".to_owned()), None, None]);
}
