//! A made-up tracepoint, and how its record is printed.

use super::*;

pub(super) fn format(print: &str) -> Format {
    let text = format!(
        "name: demo\nID: 7\nformat:\n\tfield:int common_pid;\toffset:0;\tsize:4;\tsigned:1;\n\n\
             \tfield:char comm[4];\toffset:4;\tsize:4;\tsigned:0;\n\tfield:int delta;\toffset:8;\tsize:4;\tsigned:1;\n\
             \tfield:__data_loc char[] path;\toffset:12;\tsize:4;\tsigned:0;\n\tfield:u8 bits[2];\toffset:16;\tsize:2;\tsigned:0;\n\nprint fmt: {print}\n"
    );
    Format::parse("test", text.as_bytes(), false).unwrap()
}

pub(super) fn record() -> Vec<u8> {
    [
        &1u32.to_ne_bytes()[..],
        b"s\nh\0",
        &(-5i32).to_ne_bytes(),
        &(5u32 << 16 | 18).to_ne_bytes(),
        &[0x13, 2],
        b"/tmp\0",
    ]
    .concat()
}

fn printed(print: &str) -> String {
    let mut out = Vec::new();
    format(print).print(&record(), &mut |_| Some(("kfree".to_owned(), 4)), &mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn numbers_strings_and_widths() {
    assert_eq!(
        printed(r#""%s|%-4d|%03u|%#x|%s" "%%", REC->comm, REC->delta, REC->bits[1], (u8)REC->delta, __get_str(path)"#),
        r"s\nh|-5  |002|0xfb|/tmp%"
    );
}

#[test]
fn flags_symbols_and_conditions() {
    let print = r#""%s %s%s %pS", __print_flags(REC->bits[0], "|", { 1 << 0, "A" }, { (unsigned long)2UL, "B" }),
            __print_symbolic(REC->bits[1], { 2, "two" }), REC->delta < 0 ? "-" : "", (void *)REC->delta"#;
    assert_eq!(printed(print), "A|B|0x10 two- kfree+0x4");
}

#[test]
fn what_cannot_be_evaluated_falls_back_to_fields() {
    assert_eq!(printed(r#""%d", jiffies_to_msecs(REC->delta)"#), r"comm=s\nh delta=-5 path=/tmp bits=ARRAY[13, 02]");
}

#[test]
fn operators_bind_as_in_c_whether_or_not_they_need_the_record() {
    let cases = [
        ("X + 2 * 3", "1"),
        ("X - 1 - 1", "-7"),
        ("-X / 2", "2"),
        ("-X % 3", "2"),
        ("-X << 1 + 1", "20"),
        ("-X >> 1", "2"),
        ("~X | 1 ^ 3 & 2", "7"),
        ("X < 0 == 1", "1"),
        ("X <= -5 && X >= -5", "1"),
        ("X > -5 || X != -5", "0"),
        ("!X ? 1 : 010", "8"),
        ("(unsigned char)X", "251"),
        ("(s8)(X + 256)", "-5"),
        ("X / 0", "0"),
    ];
    for (expression, value) in cases {
        for operand in ["(-5)", "REC->delta"] {
            assert_eq!(printed(&format!(r#""%d", {}"#, expression.replace('X', operand))), value, "{expression}");
        }
    }
}

#[test]
fn arrays_are_printed_element_by_element() {
    let print =
        r#""%s|%s|%s", __print_hex(REC->bits, 2), __print_hex_str(REC->bits, 9), __print_array(REC->bits, 2, 1)"#;
    assert_eq!(printed(print), "13 02|1302|{0x13,0x2}");
}

#[test]
fn an_array_in_a_format_without_fields_is_printed_as_zeros() {
    let text = br#"name: bare
ID: 1
print fmt: "%s", __print_array("ab", 2, 1)"#;
    let mut out = Vec::new();
    Format::parse("test", text, false).unwrap().print(&[], &mut |_| None, &mut out);
    assert_eq!(out, b"{0x0,0x0}");
}
