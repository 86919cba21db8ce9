//! The control channel and the delay.

use crate::lab;
use crate::support::{assert_near, number};

/// The workload is its own controller, so the window is exact whatever else the machine does.
const WINDOW: &str = "--control fifo:ctl,ack -D -1 -- sh -c '
    tell() { echo $1 >ctl; head -c 5 ack >/dev/null; }
    workload named 1300 before; tell enable; workload named 400 inside; tell disable; workload named 1300 after'";

#[test]
fn only_the_window_is_seen() {
    let lab = lab();
    let counted = number(&lab.err(&format!("mkfifo ctl ack; oxperf stat -e task-clock {WINDOW}")), "msec task-clock");
    // The task clock also runs while a hypervisor withholds the CPU, which the workload's own clock does not.
    assert!((390.0..800.0).contains(&counted), "{counted}");
    lab.succeed(&format!("oxperf record {WINDOW}"));
    assert!(lab.share("inside;") > 0.8 && lab.share("before") + lab.share("after") == 0.0);
    assert_near(lab.samples("perf.data") as f64, 1600.0, 0.25);
}

#[test]
fn every_command_is_answered() {
    for tool in ["stat", "record"] {
        let ran = lab().succeed(&format!(
            "mkfifo ctl ack; exec 3<>ctl 4<>ack; oxperf {tool} -e page-faults -D 60000 --control fd:3,4 sleep 100 &
             ask() {{ printf \"$1\" >&3; head -c 5 <&4; }}
             ask 'ping\\n'; printf ena >&3; ask 'ble\\n'; ask disable; ask 'enable page-faults\\n'; ask 'evlist -v\\n'
             ask 'enable other\\n'; ask 'pingpong\\n'; ask 'stop\\n'; wait $!"
        ));
        assert_eq!(
            ran.out,
            ["ack", "ack", "ack", "ack", "ack", "nak", "nak", "ack"].map(|answer| format!("{answer}\n\0")).concat()
        );
        assert!(ran.err.contains("Events enabled") && ran.err.contains("Event page-faults enabled"), "{}", ran.err);
    }
}

#[test]
fn code_that_is_mapped_while_disabled_has_names() {
    let lab = lab();
    lab.succeed("oxperf record -D 100-300,400-500 workload spin 60000");
    assert!(lab.share("hot_leaf") > 0.9 && lab.samples("perf.data") < 1500);
}

#[test]
fn a_controller_that_hangs_up_is_not_read_again() {
    let reads =
        number(&lab().out("true | oxperf stat --control fd:0 sh -c 'sleep 0.3; grep syscr /proc/$PPID/io'"), "syscr");
    assert!(reads < 1000.0, "{reads}");
}
