use super::*;
use oxperf_format::attr::{Attr, SampleType};

fn parse_for(text: &str, sample_type: SampleType, format: Option<&Format>) -> Result<Filter> {
    let attr = Attr { sample_type, ..Attr::default() };
    let cgroup_id = |path: &str| if path == "/known" { Ok(7) } else { Err(Error::new("there is no such cgroup")) };
    Filter::parse(&[text.to_owned()], Subject { attr: &attr, format, cgroup_id: &cgroup_id })
}

/// The verdict where each lock is held if its name is among `held`.
fn keeps(text: &str, held: &str) -> bool {
    let (filter, mut next) = (parse_for(text, SampleType::empty(), None).unwrap(), Next::Step(0));
    while let Next::Step(index) = next {
        let step = &filter.steps[index];
        let Test::Lock(question) = &step.test else { panic!("only locks here") };
        next = if held.contains(&question.name) { step.if_true } else { step.if_false };
    }
    next == Next::Keep
}

#[test]
fn operators_bind_as_in_perf() {
    for held in ["", "x", "y", "z", "xy", "xz", "yz", "xyz"] {
        let [x, y, z] = ['x', 'y', 'z'].map(|name| held.contains(name));
        assert_eq!(keeps("lock_held(x), lock_held(y) || lock_held(z)", held), x && (y || z));
        assert_eq!(keeps("lock_held(x)&&lock_held(y)||!lock_held(z)", held), (x && y) || !z);
        assert_eq!(keeps("!(lock_held ( x ) || lock_held(y) == 0), lock_held(z) & 3", held), !x && y && z);
    }
}

#[test]
fn mistakes_are_pointed_at() {
    for (text, cause) in [
        ("perod > 1", "did you mean `period`"),
        ("period >", "expected a number"),
        ("period > -1", "not negative"),
        ("period > 1 period", "the end of the filter"),
        ("mem_op == l1", "has no such value"),
        ("mem_remote == 2", "never that large"),
        ("weight > 1", "add `-W`"),
        ("cgroup == /other", "no such cgroup"),
        ("cgroup > /known", "by == or !="),
        ("period > 10, period < 5", "can ever pass"),
        ("tid >= 1, tid <= 2, tid != 1, tid != 2", "can ever pass"),
        ("period & 0", "can ever pass"),
        ("lock_held(x) && !lock_held(x)", "can ever pass"),
        ("lock_held_read(x:W)", "contradicts"),
        ("lock_held(mutex:spin)", "unknown mode"),
        ("lock_held()", "from 1 to 127"),
        ("lock_held(x) == 2", "0 or 1"),
        ("!lock_held(x) == 1", "0 or 1"),
        (&"(".repeat(100_000), "nested 64 deep"),
    ] {
        let message = parse_for(text, SampleType::DATA_SRC | SampleType::CGROUP, None).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains('^'), "{text}: {message}");
    }
}

#[test]
fn a_tracepoint_keeps_its_own_fields() {
    let text = "name: wakeup\nID: 1\nfield:int pid; offset:8; size:4; signed:1;\nfield:char comm[16]; offset:12; size:16; signed:0;";
    let format = Format::parse("sched", text.as_bytes(), false).unwrap();
    for (text, is_ours) in [
        ("pid == 1", false),
        ("cpu == 0", false),
        ("comm == \"uid\"", false),
        ("comm == time", false),
        ("uid==0", true),
        ("!lock_held(x)", true),
    ] {
        assert_eq!(is_for_bpf(text, &format).unwrap(), is_ours, "{text}");
    }
    assert!(is_for_bpf("pid == 1, uid == 0", &format).unwrap_err().to_string().contains("of its own"));
    assert!(
        parse_for("uid == 0, period > 1", SampleType::empty(), Some(&format))
            .unwrap_err()
            .to_string()
            .contains("no such term")
    );
}

#[test]
fn a_filter_on_the_task_is_told_from_one_on_the_sample() {
    let texts = ["uid == 0 || lock_held(mutex)", "cgroup == /ip", "period > 1", "pid == 1, ip < 5"];
    assert_eq!(texts.map(is_about_task), [true, true, false, false]);
}
