use super::{Kallsyms, build_id_in_notes, running_vdso};
use crate::testing::{note, seeded};
use crate::{Binary, Symbol};
use oxperf_base::Address;
use proptest::prelude::*;
use tempfile::NamedTempFile;

const LISTING: &str = "\
0000000000000000 A fixed_percpu_data
ffff000000001000 T _text
ffff000000001000 T startup
ffff000000001040 t $x
ffff000000001080 r constants
ffff000000001100 W weak
ffff000000001200 d variable
ffff000000900200 t second\t[module]
ffff000000900100 t first\t[module]
";

fn file_with(contents: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(file.path(), contents).unwrap();
    file
}

/// As a copy, which is read at once, and as the kernel's file, which is read bit by bit.
fn open_both_ways(listing: &str) -> [Kallsyms; 2] {
    let file = file_with(listing);
    [Kallsyms::open(file.path()).unwrap(), Kallsyms::open_with_order(file.path(), true).unwrap()]
}

fn at(offset: u64) -> Address {
    Address(0xffff_0000_0000_0000).plus(offset)
}

#[test]
fn a_symbol_reaches_to_the_next_but_not_across_a_gap() {
    for kallsyms in open_both_ways(LISTING) {
        let startup = Symbol { name: "startup".into(), signature: None, start: at(0x1000), end: at(0x1100) };
        assert_eq!(kallsyms.find(at(0x10ff)), Some(startup));
        let name_at = |offset| kallsyms.find(at(offset)).map_or("-".into(), |symbol| symbol.name);
        let names = [0xfff, 0x1100, 0x10_11ff, 0x10_1200, 0x90_0100, 0x90_0200].map(name_at);
        assert_eq!(names, ["-", "weak", "variable", "-", "first", "second"]);
    }
}

#[test]
fn a_name_is_looked_up_whole() {
    for kallsyms in open_both_ways(LISTING) {
        assert_eq!(kallsyms.address_of("weak"), Some(at(0x1100)));
        assert_eq!(kallsyms.address_of("second"), Some(at(0x90_0200)));
        assert_eq!(kallsyms.address_of("start"), None);
    }
}

#[test]
fn the_table_has_all_code_and_variables() {
    for kallsyms in open_both_ways(LISTING) {
        let names: Vec<String> = kallsyms.into_table().iter().map(|symbol| symbol.name).collect();
        assert_eq!(names, ["_text", "startup", "weak", "variable", "first", "second"]);
    }
}

#[test]
fn a_copy_from_another_boot_gives_the_names_of_the_image_and_none_of_modules() {
    let listing = LISTING.replace("_text", "_stext");
    let earlier = listing.replace("ffff0000", "fffe0000").replace("first", "unloaded");
    let [plain, _] = open_both_ways(&listing);
    // Only a copy that is used can give this name.
    let [_, mut helped] = open_both_ways(&listing.replace("weak", "unread"));
    assert_eq!(helped.use_copy(file_with(earlier).path()), Some(()));
    for offset in (0xff0..0x1210).chain([0x10_11ff, 0x10_1200, 0x90_0100, 0x90_0200]) {
        assert_eq!(helped.find(at(offset)), plain.find(at(offset)), "{offset:#x}");
    }
    for useless in ["", "0000000000000000 T _stext\n0000000000000000 T weak\n", "ffff000000001000 T _stext"] {
        assert_eq!(helped.use_copy(file_with(useless).path()), None);
    }
}

#[test]
fn a_copy_may_be_in_any_order() {
    let kallsyms = Kallsyms::open(file_with("3000 T c\n1000 T a\n2000 T b\n").path()).unwrap();
    assert_eq!(kallsyms.find(Address(0x2001)).unwrap().name, "b");
}

#[test]
fn a_run_of_zeros_means_that_addresses_are_hidden() {
    let opens_after = |zeros| Kallsyms::open(file_with("0 T hidden\n".repeat(zeros) + "1000 T a\n").path()).is_some();
    assert_eq!([16, 17].map(opens_after), [true, false]);
}

#[test]
fn the_build_id_is_found_among_other_notes() {
    let others = [note("Xen", 3, b"other"), note("Linux", 3, b"odd"), note("GNU", 1, b"abi")].concat();
    let id_in = |notes: &[u8]| build_id_in_notes(file_with(notes).path());
    let all = [others.clone(), note("GNU", 3, &[7; 20])].concat();
    assert_eq!(id_in(&all), Some(vec![7; 20]));
    assert_eq!([id_in(&others), id_in(&all[..all.len() - 1])], [None, None]);
}

#[test]
fn the_running_vdso_has_its_functions() {
    let vdso = Binary::new(running_vdso().unwrap(), Default::default());
    assert!(vdso.symbols().iter().any(|symbol| symbol.name.ends_with("clock_gettime")));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn reading_bit_by_bit_changes_no_answer(
        mut in_kernel in prop::collection::vec(1..100u64, 1..20),
        in_modules in prop::collection::vec(100..200u64, 0..10),
        questions in prop::collection::vec(0..210u64, 1..10),
    ) {
        in_kernel.sort_unstable();
        let mut listing = String::new();
        for (index, address) in in_kernel.iter().chain(&in_modules).enumerate() {
            let module = if index < in_kernel.len() { "" } else { "\t[module]" };
            listing += &format!("{address:x} t symbol{index}{module}\n");
        }
        let [at_once, bit_by_bit] = open_both_ways(&listing);
        for address in questions.into_iter().map(Address) {
            prop_assert_eq!(at_once.find(address), bit_by_bit.find(address));
        }
    }
}
