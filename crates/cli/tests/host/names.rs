//! Whole stacks and right names, from files as real toolchains make them.

use crate::support::{Lab, Random, number};
use crate::{WORKLOAD_SOURCE, is_there, lab, lab_with};

const WHOLE: &str = "main;spin;middle;hot_leaf;inlined_loop";

fn build(lab: &Lab, options: &str) {
    lab.succeed(&format!("rm -f spin; gcc -O2 -g -pthread {options} '{WORKLOAD_SOURCE}' -o spin"));
}

#[test]
fn deep_stacks_are_whole_with_auto_and_explained_without() {
    let lab = lab();
    let said = lab.err("oxperf record -F 999 --call-graph dwarf workload deep 30 200; oxperf report");
    assert!(said.contains("cut short") && said.contains("--call-graph auto"), "{said}");
    assert!(lab.err("oxperf record -g workload spin 200; oxperf report").contains("without frame pointers"));
    lab.succeed("oxperf record --call-graph auto workload deep 30 200");
    assert!(lab.share(";main;descend") > 0.97);
    assert!(!lab.out("oxperf evlist -v").contains("STACK_USER"));
    // 100 KB of stack are beyond any snapshot.
    lab.succeed("oxperf record --call-graph auto workload-fp deep 100 200");
    assert!(lab.share(";main;descend") > 0.97);
    assert!(lab.err("oxperf record --call-graph auto workload deep 100 200; oxperf report").contains("joining"));
    assert!(lab.share(&format!(";main{};hot_leaf", ";descend".repeat(101))) > 0.8);
    lab.succeed("oxperf record --call-graph auto --no-join workload deep 100 200");
    assert!(lab.share(";main;") < 0.2);
}

#[test]
fn a_frame_that_is_larger_than_a_snapshot_is_passed() {
    let lab = lab();
    lab.succeed("oxperf record --call-graph auto -F 499 workload huge 1000");
    assert!(lab.share("main;huge_frame;spin") > 0.6 && lab.err("oxperf report").contains("were too deep"));
    lab.succeed("oxperf record --call-graph auto --no-join workload huge 300");
    assert!(lab.share("main;huge_frame;spin") == 0.0 && lab.share("huge_frame;spin") > 0.9);
}

#[test]
fn unwinding_passes_signal_frames_and_the_vdso() {
    let lab = lab();
    lab.succeed("oxperf record -F 999 --call-graph dwarf workload signal 200");
    assert!(lab.share(";main;interrupted;") > 0.95 && lab.share(";on_signal;hot_leaf") > 0.95);
    lab.succeed("oxperf record -F 999 --call-graph dwarf workload clock 300");
    assert!(lab.share(";main;read_clock") > 0.95);
}

#[test]
fn debug_information_is_found_wherever_it_lives() {
    let Some(lab) = lab_with("dwz dwp ld.lld xz") else { return };
    let split = "objcopy --only-keep-debug spin spin.debug; strip spin";
    for (options, afterwards) in [
        ("-no-pie -fuse-ld=lld", String::new()),
        ("-fno-asynchronous-unwind-tables", String::new()),
        ("-gz=zlib", String::new()),
        ("", "objcopy --compress-debug-sections=zstd spin".to_owned()),
        ("-Wl,--build-id=none", format!("{split}; objcopy --add-gnu-debuglink=spin.debug spin")),
        ("", format!("{split}; oxperf buildid-cache --add spin.debug; rm spin.debug")),
        ("", "cp spin twin; dwz -m common.debug -M $PWD/common.debug spin twin".to_owned()),
        ("", "cp spin twin; dwz --dwarf-5 -m common.debug spin twin".to_owned()),
        ("-gsplit-dwarf", String::new()),
        ("-gsplit-dwarf -gdwarf-4", "dwp -e spin -o spin.dwp; rm *.dwo".to_owned()),
    ] {
        build(&lab, options);
        lab.succeed(&format!("{afterwards}\noxperf record -N --call-graph auto ./spin spin 120"));
        assert!(lab.share(WHOLE) > 0.6, "{options} {afterwards}: {}", lab.out("oxperf export"));
    }
    build(&lab, "-O3");
    lab.succeed(&format!("{split}; strip -g spin.debug; xz spin.debug; objcopy --add-section .gnu_debugdata=spin.debug.xz spin; oxperf record --call-graph auto ./spin spin 120"));
    assert!(lab.share("main;spin;middle;hot_leaf") > 0.6);
}

#[test]
fn a_changed_file_never_gives_its_names() {
    for options in ["", "-Wl,--build-id=none"] {
        let lab = lab();
        build(&lab, options);
        lab.succeed("oxperf record ./spin spin 200; oxperf record -N -o uncached.data ./spin spin 100");
        build(&lab, &format!("{options} -Dhot_leaf=impostor"));
        assert!(lab.share("hot_leaf") > 0.6);
        let ran = lab.succeed("oxperf buildid-cache --purge-all; oxperf report -i uncached.data");
        assert!(
            !ran.out.contains("impostor") && ran.err.contains("not the build that was recorded"),
            "{}{}",
            ran.out,
            ran.err
        );
    }
}

#[test]
fn recordings_travel() {
    let Some(lab) = lab_with("perf") else { return };
    build(&lab, "");
    lab.succeed("oxperf record -N -o plain --call-graph dwarf -F 999 ./spin spin 200; oxperf archive plain -o packed; oxperf profile -N ./spin spin 200");
    let lines = lab.out("oxperf report -i plain -s srcline --no-children -g none; mkdir -p root$PWD; mv spin root$PWD");
    assert!(lab.share(WHOLE) > 0.6);
    assert_eq!(lab.out("oxperf report -i packed -s srcline --no-children -g none"), lines);
    assert_eq!(lab.out("perf script -i packed -G -F tid").lines().count() as u64, lab.samples("plain"));
    let said = lab.err("oxperf report -i plain");
    assert!(said.contains("spin: not found") && said.contains("oxperf archive"), "{said}");
    assert!(lab.out("oxperf report -i plain --symfs root").contains("hot_leaf"));
}

#[test]
fn the_cache_is_bounded_and_shared_with_perf() {
    let Some(lab) = lab_with("perf") else { return };
    build(&lab, "");
    lab.succeed("oxperf --buildid-dir $PWD/shared record -o ours ./spin spin 100; perf record -e cpu-clock --no-bpf-event -o theirs ./spin spin 100; rm spin");
    assert!(lab.out("perf --buildid-dir $PWD/shared report -i ours --stdio").contains("hot_leaf"));
    assert!(lab.out("oxperf report -i theirs").contains("hot_leaf"));
    assert!(lab.out("oxperf --buildid-dir shared buildid-cache").contains("/spin"));
    lab.succeed("OXPERF_CACHE_LIMIT=100K oxperf --buildid-dir shared record --buildid-all workload spin 50");
    assert!(
        number(&lab.out("find shared -type f -printf '%s\\n' | awk '{ sum += $1 } END { print sum }'"), "")
            <= 102_400.0
    );
}

#[test]
fn debuginfod_is_asked_and_a_silent_one_is_given_up() {
    let Some(lab) = lab_with("debuginfod curl") else { return };
    build(&lab, "");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    lab.succeed("mkdir served; cp spin served; strip spin; oxperf record --call-graph auto ./spin spin 120");
    let said = lab.err(&format!(
        "no_proxy=127.0.0.1 DEBUGINFOD_TIMEOUT=1 DEBUGINFOD_URLS=http://{} oxperf report",
        silent.local_addr().unwrap()
    ));
    assert!(said.contains("127.0.0.1"), "{said}");
    let port = crate::counting::free_port();
    let folded = lab.out(&format!(
        "debuginfod -F -p {port} -d :memory: served >log 2>&1 & trap \"kill $!\" EXIT
         export no_proxy=127.0.0.1 DEBUGINFOD_URLS=http://127.0.0.1:{port}
         await curl -sfo /dev/null $DEBUGINFOD_URLS/buildid/$(oxperf buildid-list -i spin)/debuginfo
         oxperf export"
    ));
    assert!(folded.contains(WHOLE), "{folded}");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_damaged_file_costs_only_its_own_names() {
    let lab = lab();
    build(&lab, "");
    lab.succeed("oxperf record -N --call-graph dwarf -F 499 sh -c './spin spin 100; workload spin 100'");
    let names_of_the_other_program = || {
        let script = lab.out("oxperf script -F +srcline");
        let samples = script.split("\n\n").filter(|sample| sample.starts_with("workload "));
        samples.collect::<Vec<_>>().join("\n\n")
    };
    let intact = names_of_the_other_program();
    assert!(intact.contains("hot_leaf") && intact.contains("workload.c:"), "{intact}");
    let whole = std::fs::read(lab.path("spin")).unwrap();
    let mut random = Random(1);
    for turn in 0..40 {
        let mut damaged = whole.clone();
        for _ in 0..40 {
            damaged[1024 + random.below(whole.len() - 1024)] = random.below(256) as u8;
        }
        lab.write("spin", damaged);
        assert_eq!(names_of_the_other_program(), intact, "turn {turn}");
    }
    lab.write("spin", &whole[..whole.len() / 2]);
    assert!(lab.err("oxperf report").contains("damaged"));
    assert_eq!(names_of_the_other_program(), intact);
    assert!(lab.err("rm spin; mkfifo spin; oxperf report").contains("not a regular file"));
}

#[test]
fn hostile_names_stay_text() {
    let lab = lab();
    lab.succeed("oxperf record -g workload-fp named 100 \"$(printf 'a\\033[1m;\\n</script>')\"");
    for command in ["report", "script", "export", "export --format jsonl", "flame -o -"] {
        let printed = lab.out(&format!("oxperf {command}"));
        assert!(!printed.contains('\x1b') && !printed.contains(";\n</scr") && printed.contains("x1b"), "{command}");
    }
    assert!(
        lab.out("oxperf export").lines().filter(|line| line.contains("x1b")).all(|line| line
            .split(';')
            .next()
            .unwrap()
            .contains("</scr"))
    );
}

#[test]
fn an_unstripped_build_takes_the_place_of_its_stripped_copy_in_the_cache() {
    let lab = lab();
    let record = "oxperf record -q -e page-faults:u -c 1 ./app touch 100";
    lab.succeed(&format!("strip $(command -v workload) -o app; {record}; cp $(command -v workload) app; {record}"));
    for state in ["rm app", "strip $(command -v workload) -o app"] {
        assert!(lab.out(&format!("{state}; oxperf script -F ip,sym")).contains(" touch\n"), "{state}");
    }
}

#[test]
fn a_debug_file_that_only_a_container_has_is_kept() {
    let lab = lab();
    if !is_there("the right to mount", lab.run("unshare --mount true").code == 0) {
        return;
    }
    lab.succeed(
        "mkdir image inside; objcopy --only-keep-debug $(command -v workload) image/app.debug
         objcopy --strip-all --add-gnu-debuglink=image/app.debug $(command -v workload) image/app
         oxperf record -q -e cpu-clock:u unshare --mount --propagation private \\
             sh -c 'mount -t tmpfs none inside; mv image/* inside; exec inside/app spin 500'",
    );
    assert!(lab.share("hot_leaf") > 0.5);
}

#[test]
fn an_export_gives_parameters_only_to_overloads() {
    let Some(lab) = lab_with("g++") else { return };
    let body = "{ for (volatile long turn = 0; turn < 30000000; turn = turn + 1); }";
    let functions = ["work(int)", "work(double)", "lone(char)"].map(|head| format!("void {head} {body}\n")).concat();
    lab.write("overloads.cpp", functions + "int main() { work(1); work(1.0); lone(0); }");
    lab.succeed("g++ overloads.cpp; oxperf record -N -e cpu-clock:u ./a.out");
    let folded = lab.out("oxperf export --format folded");
    assert!([";work(int) ", ";work(double) ", ";lone "].iter().all(|end| folded.contains(end)), "{folded}");
    let firefox = lab.out("oxperf export --format firefox");
    assert!(firefox.contains("work(int) (in a.out)") && firefox.contains("lone (in a.out)"), "{firefox}");
    assert!(lab.out("oxperf report --stdio").contains("lone(char)"));
}
