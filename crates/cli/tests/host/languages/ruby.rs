//! Ruby, on its own interpreter.

use super::{Stacks, add_programs, lab_with_runtime, share_with_frames};
use crate::lab_with;
use crate::support::{Lab, number};

fn check(lab: &Lab) {
    add_programs(lab, "ratio.rb shapes.rb");
    lab.succeed("oxperf profile ruby --disable-gems ratio.rb 0.8");
    let stacks = Stacks::of(lab, "");
    stacks.assert_three_to_one(["outer", "heavy", "light"]);
    assert!(share_with_frames(lab, "Ruby") >= 0.95, "{stacks}");
    assert!(number(&lab.out("oxperf report --stdio --no-children -g none -s srcline"), "ratio.rb:5") > 55.0);

    lab.succeed("oxperf profile ruby --disable-gems shapes.rb threads");
    let stacks = Stacks::of(lab, "");
    assert!(stacks.directly_through(&["block in threads", "outer"]) > 170.0, "{stacks}");
    assert!(
        stacks.directly_through(&["block in threads", "in_block", "block in in_block", "outer"]) > 350.0,
        "{stacks}"
    );
    // `sort_by` is C, which calls the loop anew.
    let native = Stacks::of(lab, "--native");
    assert!(native.through(&["in_block", "block in in_block"]) > 350.0, "{native}");
    assert_eq!(native.directly_through(&["in_block", "block in in_block"]), 0.0, "{native}");

    lab.succeed("oxperf profile ruby --disable-gems shapes.rb fibers");
    let stacks = Stacks::of(lab, "");
    for [task, work, other_work] in [["task_a", "work_of_a", "work_of_b"], ["task_b", "work_of_b", "work_of_a"]] {
        assert!(stacks.through(&[task, work]) > 50.0, "{stacks}");
        assert_eq!(stacks.through(&[task, other_work]), 0.0, "{stacks}");
    }
}

#[test]
fn a_stripped_build_has_its_methods_blocks_lines_threads_and_fibers() {
    let Some(lab) = lab_with("ruby") else { return };
    check(&lab);
}

#[test]
#[ignore = "needs every version"]
fn so_has_every_other_version() {
    for name in ["ruby3.2", "ruby3.3", "ruby3.4", "ruby4.0"] {
        let Some(lab) = lab_with_runtime(name) else { return };
        println!("{name}");
        check(&lab);
    }
}

#[test]
#[ignore = "needs a build with YJIT"]
fn what_it_has_compiled_belongs_to_the_same_methods() {
    let Some(lab) = lab_with_runtime("ruby3.4") else { return };
    add_programs(&lab, "ratio.rb");
    let ran = lab.succeed("oxperf profile ruby --disable-gems --yjit ratio.rb 0.8");
    assert!(!ran.err.contains("warning"), "{}", ran.err);
    Stacks::of(&lab, "").assert_three_to_one(["outer", "heavy", "light"]);
    assert!(number(&lab.out("oxperf report --stdio --no-children -g none -s tier"), "compiled") > 50.0);
}
