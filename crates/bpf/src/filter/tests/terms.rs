//! Each term reads its bits of the sample, and no others.

use super::{EVENT, cycles, keeps, parse_for, sample, subject};
use crate::simulation::Moment;
use oxperf_format::attr::{Attr, SampleType};

#[test]
fn a_term_is_its_member_of_the_sample() {
    for (term, member) in [
        ("ip", "ip"),
        ("period", "period"),
        ("time", "time"),
        ("addr", "addr"),
        ("phys_addr", "phys_addr"),
        ("txn", "txn"),
        ("weight", "weight"),
        ("code_pgsz", "code_page_size"),
        ("data_pgsz", "data_page_size"),
    ] {
        let text = format!("{term} == 0xfedcba9876543210");
        assert!(keeps(&text, sample(&[(member, 0xfedc_ba98_7654_3210)])), "{term}");
        assert!(!keeps(&text, sample(&[(member, 0x7654_3210)])), "{term}");
    }
    assert!(keeps("pid == 3, tid == 4", sample(&[("tid_entry", 4 << 32 | 3)])));
    let weights =
        "weight1 == 0x55667788, weight2 == 0x3344, ins_lat == 0x3344, weight3 == 0x1122, retire_lat == 0x1122";
    assert!(keeps(weights, sample(&[("weight", 0x1122_3344_5566_7788)])));
    assert!(keeps("cpu == 5, uid == 6, gid == 7", Moment { cpu: 5, uid: 6, gid: 7, ..sample(&[]) }));
}

/// The shifts and the values are those of `PERF_MEM_*` in `<linux/perf_event.h>`.
#[test]
fn a_field_of_the_data_source_is_where_the_kernel_puts_it() {
    for (term, constant, field, value) in [
        ("mem_op", "store", 0x1f, 0x04),
        ("mem_snoop", "hitm", 0x1f << 19 | 3 << 38, 0x10 << 19),
        ("mem_snoop", "peer", 0x1f << 19 | 3 << 38, 0x02 << 38),
        ("mem_lock", "locked", 3 << 24, 0x02 << 24),
        ("mem_dtlb", "l2_miss", 0x7f << 26, (0x10 | 0x04) << 26),
        ("mem_lvl", "ram", 0xf << 33, 0x0d << 33),
        ("mem_remote", "remote", 1 << 37, 0x01 << 37),
        ("mem_blk", "by_addr", 7 << 40, 0x04 << 40),
        ("mem_hops", "hops3", 7 << 43, 0x04 << 43),
    ] {
        let text = format!("{term} == {constant}");
        let verdicts = [value, value | !field, !field].map(|word| keeps(&text, sample(&[("data_src", word)])));
        assert_eq!(verdicts, [true, true, false], "{text}");
    }
}

#[test]
fn an_inherited_event_has_its_parents_id() {
    const PARENT: u64 = 0x9000;
    let with_parent = |parent| {
        let mut moment = sample(&[]);
        moment.write(EVENT + 8, 8, parent);
        moment.write(EVENT + 16, 8, 22);
        moment.write(PARENT + 16, 8, 11);
        moment
    };
    assert!(keeps("id == 22", with_parent(0)));
    assert!(keeps("id == 11", with_parent(PARENT)));
}

#[test]
fn a_term_needs_one_of_its_fields_and_names_the_flag() {
    for (term, fields, flag) in [
        ("id", SampleType::ID | SampleType::IDENTIFIER, "--sample-identifier"),
        ("cpu", SampleType::CPU, "--sample-cpu"),
        ("addr", SampleType::ADDR, "-d"),
        ("phys_addr", SampleType::PHYS_ADDR, "--phys-data"),
        ("txn", SampleType::TRANSACTION, "--transaction"),
        ("weight", SampleType::WEIGHT | SampleType::WEIGHT_STRUCT, "-W"),
        ("code_pgsz", SampleType::CODE_PAGE_SIZE, "--code-page-size"),
        ("data_pgsz", SampleType::DATA_PAGE_SIZE, "--data-page-size"),
        ("mem_op", SampleType::DATA_SRC, "-d"),
        ("mem_snoop", SampleType::DATA_SRC, "-d"),
    ] {
        let parse = |sample_type| parse_for(&format!("{term} > 0"), subject(&Attr { sample_type, ..cycles() }, None));
        for field in fields {
            parse(field).unwrap();
        }
        let message = parse(!fields).unwrap_err().to_string();
        assert!(
            message.contains(&format!("do not carry `{term}`")) && message.contains(&format!("add `{flag}`")),
            "{message}"
        );
    }
    parse_for("ip > 0, tid > 0, pid > 0, period > 0, time > 0, uid > 0, gid > 0", subject(&Attr::default(), None))
        .unwrap();
}
