//! The table of `waits --summary`.

use super::parties::{Party, length};
use oxperf_analysis::waits::{Pairing, Timelines};
use std::io::{self, Write};

/// A longer name pushes the waker of its own row to the right.
const WIDEST_WAITER: usize = 56;

fn describe(party: &Party) -> String {
    match &party.function {
        Some(function) => format!("{} in {function}", party.label()),
        None => party.label(),
    }
}

/// One row for each.
pub fn print(timelines: &Timelines, pairings: &[Pairing], out: &mut dyn Write) -> io::Result<()> {
    let waiters = Vec::from_iter(pairings.iter().map(|pairing| describe(&Party::of(timelines, pairing.example.sum))));
    let width = waiters.iter().map(|waiter| waiter.chars().count()).max().unwrap_or(0).min(WIDEST_WAITER);
    writeln!(out, "{:>10} {:>8} {:>10}  {:<8}  {:<width$}  Waker", "Total", "Waits", "Longest", "For", "Waiter")?;
    for (pairing, waiter) in pairings.iter().zip(waiters) {
        let wait = &pairing.example;
        let longest = pairing.longest().map_or_else(|| "-".to_owned(), length);
        let waker = wait.waker.map_or_else(|| "-".to_owned(), |waker| describe(&Party::of_waker(timelines, &waker)));
        let (total, count, reason) = (length(pairing.total), pairing.count, wait.reason.name());
        writeln!(out, "{total:>10} {count:>8} {longest:>10}  {reason:<8}  {waiter:<width$}  {waker}")?;
    }
    Ok(())
}
