//! What a text means, and what is said of one that means nothing.

use super::{KNOWN_CGROUP, cycles, parse, parse_for, subject, tracepoint};
use crate::filter::Filter;
use crate::filter::model::{Next, Test};
use crate::locks::{Mode, Question};
use crate::value::Relation;

/// The verdict where each lock is held if its name is among `held`.
fn keeps(filter: &Filter, held: &str) -> bool {
    let mut next = Next::Step(0);
    while let Next::Step(index) = next {
        let step = &filter.steps[index];
        let Test::Lock(question) = &step.test else { panic!("only locks here") };
        next = if held.contains(&question.name) { step.if_true } else { step.if_false };
    }
    next == Next::Keep
}

/// The message, and the part of the text that its carets are under.
fn mistake(text: &str) -> (String, String) {
    let message = parse(text).unwrap_err().to_string();
    let lines: Vec<&str> = message.lines().collect();
    let carets = lines.iter().position(|line| line.trim_start().starts_with('^')).unwrap();
    let marked = lines[carets - 1].chars().zip(lines[carets].chars()).filter(|(_, mark)| *mark == '^');
    let marked = marked.map(|(letter, _)| letter).collect();
    (message, marked)
}

#[test]
fn operators_bind_as_in_perf() {
    for held in ["", "x", "y", "z", "xy", "xz", "yz", "xyz"] {
        let [x, y, z] = ['x', 'y', 'z'].map(|name| held.contains(name));
        for (text, expected) in [
            ("lock_held(x), lock_held(y) || lock_held(z)", x && (y || z)),
            ("lock_held(x)&&lock_held(y)||!lock_held(z)", (x && y) || !z),
            ("!(lock_held ( x ) || lock_held(y) == 0), lock_held(z) & 3", !x && y && z),
        ] {
            assert_eq!(keeps(&parse(text).unwrap(), held), expected, "{text} with {held}");
        }
    }
}

#[test]
fn a_sample_must_pass_each_of_several_filters() {
    let texts = ["lock_held(x) || lock_held(y)", "!lock_held(z)"].map(str::to_owned);
    let filter = Filter::parse(&texts, subject(&cycles(), None)).unwrap();
    assert_eq!(["", "x", "y", "xz", "z"].map(|held| keeps(&filter, held)), [false, true, true, false, false]);
    assert_eq!(*filter.steps[2].text, texts[1]);
}

#[test]
fn a_comparison_has_its_relation_and_its_constant() {
    for (text, relation, constant) in [
        ("period==1", Relation::Equal, 1),
        (" period != 0x10 ", Relation::Unequal, 16),
        ("period >= 2", Relation::AtLeast, 2),
        ("period <= 18446744073709551615", Relation::AtMost, u64::MAX),
        ("period > 3", Relation::Greater, 3),
        ("period < 4", Relation::Less, 4),
        ("mem_op & store", Relation::SharesBits, 4),
        ("mem_remote == 1", Relation::Equal, 1),
        ("mem_remote < 100", Relation::Less, 100),
        ("cgroup == /known", Relation::Equal, KNOWN_CGROUP),
        ("(cgroup != '/known')", Relation::Unequal, KNOWN_CGROUP),
        ("cgroup == \"/known\"&&uid == 0", Relation::Equal, KNOWN_CGROUP),
    ] {
        let filter = parse(text).unwrap();
        let Test::Compare(comparison) = filter.steps[0].test else { panic!("{text}") };
        assert_eq!((comparison.relation, comparison.constant), (relation, constant), "{text}");
        assert!(!filter.asks_about_locks());
    }
}

#[test]
fn a_mode_comes_from_the_predicate_or_from_the_suffix() {
    for (text, mode, is_about_waiting) in [
        ("lock_held(x)", Mode::Either, false),
        ("lock_held(x:R)", Mode::Shared, false),
        ("lock_held(x:W)", Mode::Exclusive, false),
        ("lock_held_shared(x:R)", Mode::Shared, false),
        ("lock_held_exclusive(x)", Mode::Exclusive, false),
        ("lock_waiting(x)", Mode::Either, true),
        ("lock_waiting_read(x)", Mode::Shared, true),
        ("lock_waiting_write(x:W)", Mode::Exclusive, true),
    ] {
        let question = Question { name: "x".to_owned(), mode, is_about_waiting };
        assert_eq!(parse(text).unwrap().steps[0].test, Test::Lock(question), "{text}");
    }
}

#[test]
fn one_predicate_among_comparisons_makes_a_filter_ask_about_locks() {
    assert!(parse("uid == 0, lock_waiting(x) || cpu == 1").unwrap().asks_about_locks());
}

#[test]
fn a_predicate_may_be_compared_as_0_or_1() {
    for (comparisons, means_held) in
        [(&["== 1", ">= 1", "!= 0", "> 0", "& 1", "& 3"][..], true), (&["== 0", "<= 0", "!= 1", "< 1"], false)]
    {
        for comparison in comparisons {
            let filter = parse(&format!("lock_held(x) {comparison}")).unwrap();
            assert_eq!([keeps(&filter, "x"), keeps(&filter, "")], [means_held, !means_held], "{comparison}");
        }
    }
}

#[test]
fn mistakes_are_pointed_at() {
    for (text, cause, place) in [
        ("perod > 1", "did you mean `period`", "perod"),
        ("uid == 0, ? 1", "expected a term", "?"),
        ("period 1", "expected ==, !=", "1"),
        ("period && uid == 0", "expected ==, !=", "&&"),
        ("period >", "expected a number", ""),
        ("period > -1 , uid == 0", "not negative", "-1"),
        ("period > 1 period", "the end of the filter", "period"),
        ("(period > 1 ]", "expected `)`", "]"),
        ("mem_op == l1", "has no such value", "l1"),
        ("mem_op == lod", "did you mean `load`", "lod"),
        ("mem_remote == 2", "never that large", "2"),
        ("cgroup == /other", "no such cgroup", "/other"),
        ("cgroup > /known", "by == or !=", "/known"),
        ("cgroup ==", "by == or !=", ""),
        ("lock_held x", "expected `(`", "x"),
        ("lock_held(x y)", "expected `)`", "y)"),
        ("lock_held_read(x:W)", "contradicts", "x:W"),
        ("lock_held_write(x:R)", "contradicts", "x:R"),
        ("lock_held(mutex:spin)", "unknown mode", "mutex:spin"),
        ("lock_held(:R)", "from 1 to 127", ":R"),
        ("lock_held(x) == 2", "0 or 1", "== 2"),
        ("lock_held(x) & 2", "0 or 1", "& 2"),
        ("!lock_held(x) == 1", "0 or 1", "== 1"),
    ] {
        let (message, marked) = mistake(text);
        assert!(message.contains(cause) && message.contains("help:"), "{text}: {message}");
        assert_eq!(marked, place, "{message}");
    }
}

#[test]
fn each_limit_is_reached_but_not_passed() {
    let nested = |depth| format!("{}uid == 0{}", "(".repeat(depth), ")".repeat(depth));
    let negated = |depth| format!("{}uid == 0", "!".repeat(depth));
    let listed = |tests| vec!["uid == 0"; tests].join(" || ");
    let named = |length| format!("lock_held({})", "x".repeat(length));
    let cases = [
        (&nested as &dyn Fn(usize) -> String, 64, "nested 64 deep"),
        (&negated, 64, "nested 64 deep"),
        (&listed, 256, "up to 256 tests"),
        (&named, 127, "from 1 to 127"),
    ];
    for (text, most, cause) in cases {
        parse(&text(most)).unwrap();
        for too_many in [most + 1, 100_000] {
            assert!(parse(&text(too_many)).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}

#[test]
fn a_tracepoint_has_only_the_terms_of_the_task() {
    // Its samples need not carry them.
    let attr = Default::default();
    let format = tracepoint("sched");
    let parse = |text| parse_for(text, subject(&attr, Some(&format))).map_err(|error| error.to_string());
    parse("uid == 0, gid == 0, tid == 1, pid == 1, cpu == 0, time > 0, cgroup == /known, lock_held(x)").unwrap();
    assert!(parse("uid == 0, period > 1").unwrap_err().contains("no such term"));
    assert!(parse("uid == 0, comm == 1").unwrap_err().contains("a `--filter` of their own"));
}
