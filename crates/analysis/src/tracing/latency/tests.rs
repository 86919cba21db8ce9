use super::*;
use oxperf_base::Nanos;
use oxperf_format::histogram::Scale;

fn latencies() -> Latencies {
    Latencies::new(Buckets { unit: 1, scale: Scale::Doubling, count: 8 }, Omissions::default())
}

fn durations(lengths: &[u64]) -> Durations {
    let mut durations = Durations::default();
    for length in lengths {
        durations.add(Nanos(*length));
    }
    durations
}

#[test]
fn a_bucket_counts_every_time_in_the_sums_that_it_is_given() {
    let mut latencies = latencies();
    for (bucket, lengths) in [(3, &[4, 7][..]), (7, &[64, 9000]), (3, &[5]), (0, &[0])] {
        latencies.add(None, String::new(), bucket, &durations(lengths));
    }
    assert_eq!(latencies.whole.counts, BTreeMap::from([(0, 1), (3, 3), (7, 2)]));
    let Durations { count, total, shortest, longest, .. } = latencies.whole.durations;
    assert_eq!((count, total, shortest, longest), (6, Nanos(9080), Nanos(0), Nanos(9000)));
    assert!(latencies.parts().is_empty());
}

#[test]
fn groups_have_their_own_times_and_the_one_with_the_most_time_comes_first() {
    let mut latencies = latencies();
    let sums = [(1, "often", 1, &[1, 1, 1][..]), (3, "long", 4, &[9]), (2, "tied", 2, &[3]), (3, "renamed", 1, &[1])];
    for (pid, comm, bucket, lengths) in sums {
        latencies.add(Some(Group::Process(Pid(pid))), comm.to_owned(), bucket, &durations(lengths));
    }
    let line = |(_, part): (_, &Part)| format!("{} {:?}", part.comm, part.histogram.counts);
    let lines: Vec<String> = latencies.parts().into_iter().map(line).collect();
    assert_eq!(lines, ["long {1: 1, 4: 1}", "often {1: 3}", "tied {2: 1}"]);
    assert_eq!(latencies.whole.counts, BTreeMap::from([(1, 4), (2, 1), (4, 1)]));
}
