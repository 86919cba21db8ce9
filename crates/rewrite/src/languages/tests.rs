use super::Marks;
use super::weave::{Link, Role, interleave, place};
use oxperf_base::{Address, Language, LanguageFrame, LanguageFunction, Tier};
use oxperf_format::language_frames::FrameMark;
use oxperf_runtimes::{LoopCall, Plumbing, Reading};
use std::sync::Arc;

const PLUMBING: Plumbing = Plumbing { files: &[], functions: &[], telling_functions: &[] };

/// A call that runs so many frames. Its anchor is in the native frame with that index.
fn call(frames: u32, anchor: Option<u64>) -> LoopCall {
    let (name, file) = (String::new(), String::new());
    let function = LanguageFunction { language: Language::Python, name, signature: None, file, first_line: 0 };
    let function = Arc::new(function);
    LoopCall {
        frames: (0..frames)
            .map(|line| LanguageFrame { function: function.clone(), line, tier: Tier::Interpreted })
            .collect(),
        anchor: anchor.map(|index| Address(100 * index + 50)),
    }
}

/// `native` has a letter for each frame from the innermost: `L` for the loop, `p` for plumbing and `c` for other code.
/// In the result a mark is its counts of plumbing in brackets.
fn woven(native: &str, is_whole: bool, is_still: bool, calls: &[LoopCall]) -> Option<String> {
    let role = |letter| match letter {
        'L' => Role::Loop,
        'p' => Role::Plumbing,
        _ => Role::Other,
    };
    let roles: Vec<Role> = native.chars().map(role).collect();
    let link = |(letter, index): (u8, u64)| Link {
        address: Address(letter.into()),
        stack_pointer: Some(Address(100 * index)),
    };
    let stack: Vec<Link> = native.bytes().zip(0..).map(link).collect();
    let reading = Reading {
        calls: calls.to_vec(),
        is_still,
        has_moved_on: !is_still,
        is_cut: false,
        loop_address: Address(0),
        plumbing: &PLUMBING,
    };
    let placed = place(&stack, &roles, is_whole, &reading)?;
    let text = |link: Link| match FrameMark::at(link.address) {
        Some(mark) => format!("[{}{}]", mark.inner_plumbing, mark.outer_plumbing),
        None => char::from(link.address.0 as u8).to_string(),
    };
    Some(interleave(&stack, &roles, &placed, &mut Marks::default()).into_iter().map(text).collect())
}

#[test]
fn frames_follow_their_loop_and_fold_the_plumbing_up_to_other_code() {
    let expected = "cpL[20][01]pcpL[22]ppc";
    assert_eq!(woven("cpLpcpLppc", true, false, &[call(2, None), call(1, None)]).unwrap(), expected);
    assert_eq!(woven("cpLpcpLppc", true, false, &[call(2, Some(2)), call(1, Some(6))]).unwrap(), expected);
    assert_eq!(woven("LpLc", true, false, &[call(1, None), call(1, None)]).unwrap(), "L[12]pL[00]c");
}

#[test]
fn an_anchor_finds_a_part_of_the_loop_that_has_no_name() {
    assert_eq!(woven("pcLc", true, false, &[call(1, Some(0)), call(1, Some(2))]).unwrap(), "p[10]cL[10]c");
}

#[test]
fn the_innermost_call_may_be_half_made_only_in_a_thread_that_has_not_moved() {
    for only_outer in [call(1, None), call(1, Some(2))] {
        assert_eq!(woven("LpLc", true, true, std::slice::from_ref(&only_outer)).unwrap(), "LpL[30]c");
        assert_eq!(woven("LpLc", true, false, &[only_outer]), None);
    }
    assert_eq!(woven("pLc", true, true, &[call(1, None), call(1, None)]).unwrap(), "pL[20]c");
    assert_eq!(woven("pLc", true, true, &[call(2, None), call(1, None)]), None);
    assert_eq!(woven("pLc", true, false, &[call(1, None), call(1, None)]), None);
}

#[test]
fn a_reading_of_other_calls_than_the_stack_has_is_refused() {
    assert_eq!(woven("LLLc", true, true, &[call(1, None)]), None);
    assert_eq!(woven("LpLc", true, true, &[call(1, Some(0))]), None);
    assert_eq!(woven("LcLc", true, true, &[call(1, Some(1)), call(1, Some(2))]), None);
    assert_eq!(woven("Lc", true, true, &[call(1, Some(0)), call(1, Some(70))]), None);
}

#[test]
fn the_calls_beyond_a_cut_stack_come_at_its_end() {
    assert_eq!(woven("Lp", false, false, &[call(1, Some(0)), call(1, Some(70))]).unwrap(), "L[11]p[00]");
    assert_eq!(woven("cc", false, true, &[call(1, None), call(1, None)]).unwrap(), "cc[00][00]");
}
