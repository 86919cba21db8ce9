//! `doctor`

use super::{Invocation, Run};
use crate::terminal;
use clap::Parser;
use oxperf_base::{Machine, Result};
use oxperf_events::Catalog;
use std::io::Write;

/// Try what works on this machine for this user, and give the smallest fix for what does not
#[derive(Parser, Debug)]
pub struct Flags {}

impl Run for Flags {
    fn run(self, _: &Invocation) -> Result<u8> {
        let findings = oxperf_capture::checkup::examine(&Catalog::new(Machine::running()));
        terminal::print(|out| {
            for finding in &findings {
                writeln!(
                    out,
                    "{:<4} {:<22} {}",
                    if finding.fix.is_none() { "ok" } else { "no" },
                    finding.subject,
                    finding.state
                )?;
                finding.fix.iter().try_for_each(|fix| writeln!(out, "{:27} fix: {fix}", ""))?;
            }
            Ok(())
        })?;
        // The first finding is whether anything works at all.
        Ok(findings[0].fix.is_some().into())
    }
}
