//! `doctor`

use crate::command::{Invocation, Run};
use crate::terminal;
use clap::Parser;
use oxperf_base::{Diagnostic, Result};
use oxperf_capture::Host;
use oxperf_runner::checkup::{self, Finding};
use oxperf_runner::self_test::{self, Check, Outcome};
use std::io::{self, Write};

/// Try what works on this machine for this user, and give the smallest fix for what does not
#[derive(Parser, Debug)]
pub struct Flags {
    /// Count and sample short loops whose counts are known, and print a report for a bug
    #[arg(long)]
    self_test: bool,
}

fn print(Finding { subject, verdict }: &Finding, out: &mut dyn Write) -> io::Result<()> {
    match verdict {
        Ok(state) => writeln!(out, "ok   {subject:<22} {state}"),
        Err(Diagnostic { cause, cures }) => {
            writeln!(out, "no   {subject:<22} {cause}")?;
            let fix = if cures.is_empty() { "none is known".to_owned() } else { cures.join("; ") };
            writeln!(out, "{:27} fix: {fix}", "")
        }
    }
}

/// The exit status is 1 if a check fails.
fn self_test(host: &Host) -> Result<u8> {
    let mut has_failed = false;
    terminal::print(|out| {
        for (name, fact) in self_test::describe_machine(host) {
            writeln!(out, "{name:<10} {fact}")?;
        }
        writeln!(out)?;
        self_test::run(host, &mut |Check { subject, outcome }| {
            has_failed |= matches!(outcome, Outcome::Failed(_));
            let (word, text) = match outcome {
                Outcome::Passed(figures) => ("ok", figures),
                Outcome::Failed(figures) => ("FAIL", figures),
                Outcome::Skipped(reason) => ("skip", reason),
            };
            writeln!(out, "{word:<4} {subject:<26} {text}")?;
            Ok(out.flush()?)
        })
    })?;
    Ok(has_failed.into())
}

impl Run for Flags {
    fn run(self, _: &Invocation) -> Result<u8> {
        if self.self_test {
            return self_test(&Host::running());
        }
        let checkup = checkup::examine(&Host::running());
        terminal::print(|out| {
            for finding in &checkup.findings {
                print(finding, out)?;
            }
            Ok(())
        })?;
        Ok(if checkup.has_perf_events { 0 } else { 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_work_has_its_cure_under_its_cause() {
        let findings = [
            Finding { subject: "own processes", verdict: Ok("can be observed".to_owned()) },
            Finding { subject: "whole CPUs", verdict: Err(Diagnostic::new("not allowed", "run as root")) },
            Finding { subject: "hardware counters", verdict: Err(Diagnostic::without_help("there are none")) },
        ];
        let mut out = Vec::new();
        for finding in &findings {
            print(finding, &mut out).unwrap();
        }
        let expected = "\
ok   own processes          can be observed
no   whole CPUs             not allowed
                            fix: run as root
no   hardware counters      there are none
                            fix: none is known
";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
