//! The terminal's browser, in tmux.

use crate::first_release::{NAMES, lab_with_recordings};
use crate::lab_with;
use crate::support::Lab;

/// Starts a command in a terminal, and then runs `script`, in which `press KEYS` types and `see TEXT` waits for the
/// screen.
pub fn drive(lab: &Lab, command: &str, script: &str) -> String {
    lab.out(&format!(
        "tmux() {{ command tmux -S socket -f /dev/null \"$@\"; }}
         press() {{ tmux send-keys \"$@\"; }}
         see() {{ wanted=$1; await 'tmux capture-pane -p | grep -e \"$wanted\" >/dev/null' || {{ echo \"no $1\"; tmux capture-pane -p; false; }}; }}
         tmux new-session -d -x 120 -y 40 sh -c '{command}; echo \"ended $?\"; stty -a; exec sleep 200'; trap 'tmux kill-server' EXIT
         {script}"
    ))
}

#[test]
fn the_browser_unfolds_searches_annotates_and_restores_the_terminal() {
    // How far a row unfolds depends on every sample in it, so the recording is a stored one.
    let Some(lab) = lab_with("tmux").map(|_| lab_with_recordings()) else { return };
    let screen = drive(
        &lab,
        &format!("NO_COLOR=1 oxperf report -i plain.data {NAMES}"),
        "see hot_leaf; tmux capture-pane -pe
         press x Enter; see '- .*% *inlined_loop'; press o; see '+ .*% *_start'
         press '?'; see 'this help'; press q
         press g; see '|spin'; press q
         press / cool Enter; see 'search: cool'; press a; see 'cool_leaf in app'; press q
         press t; see 'zoom: app'
         for size in '1 -y 1' '8 -y 2' '120 -y 40'; do tmux resize-window -x $size; press Down; done; see 'zoom: app'
         press q; see 'ended 0'; see ' icanon'",
    );
    assert!(!screen.contains("[31m") && !screen.contains("[38;"), "{screen}");
}

#[test]
fn a_long_error_is_shown_whole_and_escape_only_dismisses_it() {
    let Some(lab) = lab_with("tmux") else { return };
    lab.succeed("oxperf record -N -e page-faults:u -c 1 workload touch 1000");
    drive(
        &lab,
        "oxperf report",
        "see Samples; tmux resize-window -x 24 -y 20; press g; see 'there are no call'; see '`-g`'
         press Escape; see '? help'; tmux resize-window -x 120 -y 40; press Escape; see 'ended 0'",
    );
}

#[test]
fn top_follows_a_process() {
    let Some(lab) = lab_with("tmux") else { return };
    drive(
        &lab,
        "workload spin 100000 & oxperf top -d 0.2 -p $!; kill $!",
        "see '%.*hot_leaf'; see 'lost: 0'; press a; see 'the hot line'; press q q; see 'ended 0'",
    );
    let printed = lab.out("workload spin 2000 & oxperf top --stdio -z -d 0.1 -p $!");
    let leaders: Vec<&str> = printed
        .split("\n#\n")
        .filter_map(|table| table.lines().next()?.rsplit("] ").next().filter(|name| name.ends_with("_leaf")))
        .collect();
    assert_eq!([leaders[0], leaders[leaders.len() - 1]], ["hot_leaf", "cool_leaf"]);
}
