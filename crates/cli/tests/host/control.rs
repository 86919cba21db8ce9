//! The control channel and the delay.

use crate::lab;
use crate::support::{line, number, numbers};

/// The workload is its own controller, so the window is exact whatever else the machine does.
const WINDOW: &str = "--control fifo:ctl,ack -D -1 -- workload window 200 1000";

#[test]
fn only_the_window_is_counted() {
    let ran = lab().succeed(&format!("mkfifo ctl ack; oxperf stat -e task-clock,page-faults {WINDOW}"));
    assert_eq!(number(&ran.err, "page-faults"), 1000.0);
    let [on_cpu, elapsed] = numbers(line(&ran.out, "window"))[..] else { panic!("{}", ran.out) };
    // The task clock also runs while a hypervisor withholds the CPU, which the workload's own clock does not.
    // They are read at different moments of a context switch, which the hundredth is for.
    let counted = 1e6 * number(&ran.err, "msec task-clock");
    assert!((0.99 * on_cpu..=elapsed).contains(&counted), "{}{}", ran.out, ran.err);
}

#[test]
fn only_the_window_is_sampled() {
    let lab = lab();
    lab.succeed(&format!("mkfifo ctl ack; oxperf record -e page-faults -c 1 {WINDOW}"));
    assert_eq!((lab.samples("perf.data"), lab.share(";touch")), (1000, 1.0));
    lab.succeed(&format!("oxperf record -e cpu-clock:u {WINDOW}"));
    assert!(lab.share("hot_leaf") > 0.9 && lab.share("cool_leaf") == 0.0);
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
