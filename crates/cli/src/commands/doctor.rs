//! `doctor`

use crate::command::{Invocation, Run};
use crate::terminal;
use clap::Parser;
use oxperf_base::{Diagnostic, Result};
use oxperf_capture::Host;
use oxperf_runner::checkup::{self, Finding};
use std::io::{self, Write};

/// Try what works on this machine for this user, and give the smallest fix for what does not
#[derive(Parser, Debug)]
pub struct Flags {}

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

impl Run for Flags {
    fn run(self, _: &Invocation) -> Result<u8> {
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
