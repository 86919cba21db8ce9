//! Each cause of a warning is provoked, and then cured as the warning says.

use crate::support::{Lab, line, number, weight};
use crate::{is_there, lab, lab_with};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/troubles.c");
/// The program causes 2,000 faults, and its start a few dozen.
const RECORD: &str = "oxperf record -q -N -e page-faults:u -c 10";
const FRAME_POINTERS: &str = "-fno-omit-frame-pointer";

fn build(lab: &Lab, flags: &str) {
    lab.succeed(&format!("gcc -O2 -pthread {flags} '{SOURCE}' -o troubles"));
}

fn lab_with_program(flags: &str) -> Lab {
    let lab = lab();
    build(&lab, flags);
    lab
}

/// But for that of a full ring, which a burst of faults can cause on a busy machine.
fn warnings_of_command(lab: &Lab, command: &str) -> String {
    let said = lab.err(command);
    let is_of_losses = |line: &&str| line.contains("were lost while recording") || line.contains("if a ring was full");
    said.split_inclusive('\n').filter(|line| !is_of_losses(line)).collect()
}

fn warnings(lab: &Lab, flags: &str) -> String {
    warnings_of_command(lab, &format!("oxperf report --stdio {flags} >/dev/null"))
}

fn warnings_of_run(lab: &Lab, call_graph: &str, arguments: &str) -> String {
    lab.succeed(&format!("{RECORD} --call-graph {call_graph} ./troubles {arguments}"));
    warnings(lab, "")
}

/// The warning has this one cause, for most of the samples, and this one cure.
#[track_caller]
fn assert_blames(said: &str, cause: &str, cure: &str) {
    let count = |start| said.lines().filter(|line| line.starts_with(start)).count();
    assert!([count("warning: "), count("  "), count("help: ")] == [1; 3], "{said}");
    assert!(line(said, "help: ").contains(cure) && line(said, cause).starts_with("  "), "{said}");
    assert!(number(said, cause) > 15.0, "{said}");
}

#[test]
fn a_stripped_file_is_named_and_its_debug_file_is_the_cure_even_for_an_archive() {
    let lab = lab_with_program("-g");
    lab.succeed(
        "objcopy --only-keep-debug troubles kept; objcopy --strip-all --add-gnu-debuglink=kept troubles; mv kept away",
    );
    assert_blames(&warnings_of_run(&lab, "dwarf", "touch"), "/troubles: stripped", "install its debug symbols");
    lab.succeed("oxperf archive -o archived; mv troubles elsewhere");
    assert_blames(&warnings(&lab, "-i archived"), "/troubles: stripped", "install its debug symbols");
    lab.succeed("mv elsewhere troubles; mv away kept");
    assert_eq!([warnings(&lab, ""), warnings(&lab, "-i archived")], ["", ""]);
}

#[test]
fn stripped_code_has_one_row_a_function_which_can_be_annotated() {
    let lab = lab_with_program("");
    let start = lab.out("nm troubles | sed -n 's/ t spin$//p'; strip troubles");
    lab.succeed("oxperf record -q -e cpu-clock:u -F 10000 ./troubles brief-threads");
    let rows = lab.out("oxperf report --stdio -q -s sym --dsos troubles");
    assert!(rows.lines().next().unwrap().trim_end().ends_with(&format!("0x{}", start.trim())), "{rows}");
    assert!(lab.out(&format!("oxperf annotate --stdio 0x{start}")).contains("<clock_gettime@plt>"));
}

#[test]
fn a_file_that_is_gone_changed_or_private_is_said_to_be_so() {
    let lab = lab_with_program("");
    lab.succeed(&format!("{RECORD} --call-graph dwarf ./troubles touch; mkdir copies; mv troubles copies"));
    let said = warnings(&lab, "");
    assert!(said.contains("end in a file that was not found: ") && said.contains("/troubles: not found"), "{said}");
    build(&lab, "-O1");
    let said = warnings(&lab, "");
    assert!(
        said.contains("end in a file that is not the build") && said.contains("/troubles: not the build"),
        "{said}"
    );
    assert!(said.contains("--symfs") && !said.contains("stripped"), "{said}");
    lab.succeed("ln -s /usr copies/usr");
    assert_eq!(warnings(&lab, "--symfs copies"), "");

    if is_there("root, to become another user", lab.out("id -u") == "0\n") {
        let as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups ./oxperf report --stdio >/dev/null";
        lab.succeed("cp $(command -v oxperf) .; mv copies/troubles .; chmod 644 perf.data; chmod 700 troubles");
        let said = lab.err(as_nobody);
        assert!(said.contains("/troubles: no permission") && said.contains("a user who may read"), "{said}");
        assert_eq!(warnings_of_command(&lab, &format!("chmod 755 troubles; {as_nobody}")), "");
    }
}

#[test]
fn jit_code_needs_a_map_for_its_names_and_a_frame_pointer_for_its_callers() {
    let lab = lab_with_program(FRAME_POINTERS);
    let said = warnings_of_run(&lab, "auto", "jit 1 0");
    assert!(said.contains(".map: not found, for code that was made at run time") && !said.contains("stacks"), "{said}");
    assert_blames(
        &warnings_of_run(&lab, "auto", "jit 0 1 >map; rm $(cat map)"),
        "end in JIT code",
        "keep frame pointers",
    );
    assert_eq!(warnings_of_run(&lab, "auto", "jit 1 1 >map; rm $(cat map)"), "");
}

#[test]
fn missing_frame_pointers_are_cured_by_unwinding_or_by_a_build_that_keeps_them() {
    let lab = lab_with_program("");
    let said = warnings_of_run(&lab, "fp", "touch");
    assert!(line(&said, "functions without frame pointers").contains("/troubles") && !said.contains("name"), "{said}");
    assert_eq!(warnings_of_run(&lab, "auto", "touch"), "");
    // A pipe has no counts of the recorder's, and its stacks must not be taken for chains of frame pointers.
    let piped = format!("{RECORD} --call-graph auto -o - ./troubles touch | oxperf script -i - >/dev/null");
    assert_eq!(warnings_of_command(&lab, &piped), "");
    build(&lab, FRAME_POINTERS);
    assert_eq!(warnings_of_run(&lab, "fp", "touch"), "");
}

#[test]
fn assembly_needs_a_table_that_is_right() {
    let lab = lab_with_program("");
    let said = warnings_of_run(&lab, "auto", "assembly");
    assert_blames(&said, "neither unwind tables nor frame pointers: ", "`.cfi` directives");
    build(&lab, "-DWRONG_TABLE");
    assert_blames(&warnings_of_run(&lab, "dwarf", "assembly"), "tables lead to no caller: ", "`.cfi` directives");
    build(&lab, "-DRIGHT_TABLE");
    assert_eq!(warnings_of_run(&lab, "auto", "assembly"), "");
}

#[test]
fn a_stack_that_is_too_deep_for_one_method_is_whole_with_the_next() {
    let lab = lab_with_program(FRAME_POINTERS);
    assert_blames(
        &warnings_of_run(&lab, "dwarf", "descend 20 1000"),
        "deeper than the stack snapshot",
        "--call-graph auto",
    );
    assert_eq!(warnings_of_run(&lab, "auto", "descend 20 1000"), "");
    assert_blames(
        &warnings_of_run(&lab, "fp", "descend 200 16"),
        "more frames than the kernel follows",
        "--call-graph auto",
    );
    assert_eq!(warnings_of_run(&lab, "auto", "descend 200 16"), "");
}

#[test]
fn frame_pointers_lead_on_where_the_kernel_copies_no_further() {
    let lab = lab_with_program(FRAME_POINTERS);
    for (which, cause) in
        [("unused-buffer", "a page that the kernel could not read"), ("other-stack", "changed to another stack")]
    {
        assert_blames(&warnings_of_run(&lab, "dwarf", which), cause, "frame pointers");
        assert_eq!(warnings_of_run(&lab, "auto --no-join", which), "");
    }
}

#[test]
fn a_fault_of_the_stack_is_not_blamed_on_the_recorder() {
    let lab = lab_with_program(FRAME_POINTERS);
    let said = warnings_of_run(&lab, "dwarf", "descend 100 60000");
    assert!(said.contains("whose pages are not in use yet") && !said.contains("fell behind"), "{said}");
    assert_eq!(warnings_of_run(&lab, "auto --no-join", "descend 100 60000"), "");

    if is_there("root, to sample the kernel", lab.out("id -u") == "0\n") {
        let said = |flags| {
            lab.succeed(&format!(
                "oxperf record -q -N -e cpu-clock {flags} --call-graph dwarf,512 ./troubles descend 110 60000"
            ));
            lab.run("oxperf report --stdio").err
        };
        assert!(line(&said("-c 50000"), "help: to leave out").contains("`--all-user`"));
        assert!(!said("-c 50000 --all-user").contains("page fault of the stack"));
    }
}

#[test]
fn threads_that_are_shorter_than_a_period_are_seen_at_the_rate_that_the_warning_gives() {
    let lab = lab_with_program("");
    let said = lab.err("oxperf record -N -e cpu-clock -F 999 ./troubles brief-threads");
    assert!(line(&said, "warning: ").contains("700 threads or processes ran for"), "{said}");
    assert!(lab.run("oxperf report --stdio").err.contains(line(&said, "warning: ")));
    let rate = number(&said.replace('`', " "), "-F");
    let said = lab.err(&format!("oxperf record -N -e cpu-clock -F {rate} ./troubles brief-threads"));
    assert!(!said.contains("of CPU time that was used") && lab.samples("perf.data") > 700, "{said}");
}

#[test]
fn a_master_is_told_of_its_workers_and_an_idle_program_of_the_wall_clock() {
    let lab = lab_with_program("");
    let ran = lab.succeed(
        "./troubles master >worker & master=$!; trap 'kill $master $(cat worker)' EXIT; await '[ -s worker ]'
         # Until the worker has had its share of a machine that may be busy.
         busy='from=$(cut -d\" \" -f14 /proc/$0/stat); until [ $(cut -d\" \" -f14 /proc/$0/stat) -gt $((from + 15)) ]; do sleep .1; done'
         oxperf record -N -e cpu-clock:u -p $master -- sh -c \"$busy\" $(cat worker); cat worker
         oxperf record -N -e cpu-clock:u -o both -p $master,$(cat worker) -- sh -c \"$busy\" $(cat worker)",
    );
    assert_eq!(ran.err.matches("warning: ").count(), 1, "{}", ran.err);
    assert!(
        ran.err.contains(&format!("add `--descendants`, or name them too: `-p {}`", ran.out.trim())),
        "{}",
        ran.err
    );
    lab.refuse("oxperf report --stdio", "child processes that were started before the recording");

    lab.refuse("oxperf record -N -e cpu-clock -F 20 sleep 0.3; oxperf report --stdio", "record with `--wall`");
    assert!(lab.out("oxperf record -N --wall -F 20 sleep 0.3; oxperf report --stdio").contains("wall-clock"));
}

#[test]
fn go_keeps_frame_pointers_though_its_tables_do_not_say_so_and_they_lead_back_from_its_system_stack() {
    let Some(lab) = lab_with("go") else { return };
    let source = "package main\nimport \"runtime\"\ntype node struct{ next *node }\nvar list *node\n\
                  func main() { for i := 0; i < 2e6; i++ { list = &node{list} }; runtime.GC(); runtime.GC() }";
    lab.write("collect.go", source);
    lab.succeed("go build collect.go");
    for call_graph in ["fp", "auto"] {
        lab.succeed(&format!("oxperf record -q -N -e cpu-clock:u --call-graph {call_graph} ./collect"));
        assert_eq!(warnings(&lab, ""), "");
        let folded = lab.out("oxperf export --format folded | grep runtime.gcDrain");
        assert!(weight(&folded, ";runtime.goexit") > 0.95 * weight(&folded, ""), "{folded}");
    }
}

#[test]
fn code_that_the_linker_shares_between_functions_is_pointed_out() {
    let Some(lab) = lab_with("ld.lld") else { return };
    let body = "(volatile char *pages) { for (int page = 0; page < 2000; page++) pages[page << 12] = 1; }";
    let source = format!(
        "#include <sys/mman.h>
         __attribute__((noipa)) void hot{body} __attribute__((noipa)) void never_called{body}
         int main() {{ char *pages = mmap(0, 8 << 20, 3, 34, -1, 0); madvise(pages, 8 << 20, MADV_NOHUGEPAGE); hot(pages); }}"
    );
    lab.write("twins.c", source);
    let said = |folding| {
        lab.succeed(&format!("gcc -O2 -ffunction-sections -fuse-ld=lld -Wl,--icf={folding} twins.c; {RECORD} ./a.out"));
        warnings(&lab, "")
    };
    assert!(line(&said("all"), "`never_called` (").contains("shares its code with `hot`"));
    assert_eq!(said("none"), "");
}
