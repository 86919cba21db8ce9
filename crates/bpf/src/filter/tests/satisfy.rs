//! Which filters are refused because no sample could pass them.

use super::parse;

fn can_pass(text: &str) -> bool {
    match parse(text) {
        Ok(_) => true,
        Err(error) if error.to_string().contains("no sample can ever pass") => false,
        Err(error) => panic!("{text}: {error}"),
    }
}

#[test]
fn each_impossible_filter_has_a_neighbour_that_is_possible() {
    for (impossible, possible) in [
        ("period > 10, period < 11", "period > 10, period < 12"),
        ("period >= 11, period <= 10", "period >= 10, period <= 10"),
        ("period < 0", "period <= 0"),
        ("period > 0xffffffffffffffff", "period >= 0xffffffffffffffff"),
        ("tid > 0xffffffff", "time > 0xffffffff"),
        ("tid == 1, tid == 2", "tid == 1, pid == 2"),
        ("tid >= 1, tid <= 2, tid != 1, tid != 2", "tid >= 1, tid <= 3, tid != 1, tid != 2"),
        ("period & 0", "!(period & 0)"),
        ("mem_remote & 2", "mem_remote & 3"),
        ("lock_held(x) && !lock_held(x)", "lock_held(x) && !lock_held(x:W)"),
    ] {
        assert_eq!([can_pass(impossible), can_pass(possible)], [false, true], "{impossible}");
    }
}

#[test]
fn a_search_that_would_take_too_long_accepts_the_filter() {
    // Each pair doubles the ways to the last test, which never holds.
    let with_pairs = |pairs: usize| {
        let choices: String = (0..pairs).map(|pair| format!("lock_held(a{pair}) || lock_held(b{pair}), ")).collect();
        format!("{choices}period < 0")
    };
    assert!(!can_pass(&with_pairs(8)));
    assert!(can_pass(&with_pairs(100)));
}
