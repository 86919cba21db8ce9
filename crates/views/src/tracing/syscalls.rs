//! `trace`

use super::arguments;
use crate::digits::milliseconds;
use foldhash::HashMap;
use oxperf_analysis::tracing::Durations;
use oxperf_analysis::tracing::syscalls::Call;
use oxperf_base::text::printable_bytes;
use oxperf_base::{Nanos, Tid};
use oxperf_events::syscalls::Syscall;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

/// One thread's calls of one name.
#[derive(Default)]
struct CallTotals {
    durations: Durations,
    failures: u64,
}

/// The calls of one thread, summed up.
#[derive(Default)]
pub struct Thread {
    name: Arc<str>,
    calls: BTreeMap<String, CallTotals>,
}

impl Thread {
    fn call_count(&self) -> u64 {
        self.calls.values().map(|totals| totals.durations.count).sum()
    }
}

/// Prints calls as they end, and sums them up.
#[derive(Default)]
pub struct Trace {
    /// By number.
    pub syscalls: HashMap<u64, Syscall>,
    /// Whether each call has a line.
    pub shows_calls: bool,
    /// Whether calls are summed for [`Self::print_summary`].
    pub shows_summary: bool,
    /// Whether calls that succeeded are left out.
    pub only_failures: bool,
    /// Shorter calls are left out.
    pub least_duration: Nanos,
    /// What times count from; `None` for the first call.
    pub time_base: Option<Nanos>,
    /// The sums so far.
    pub threads: BTreeMap<Tid, Thread>,
}

fn errno_of(result: i64) -> Option<i32> {
    (-4095..0).contains(&result).then(|| -result as i32)
}

fn describe_result(name: &str, result: i64) -> String {
    match errno_of(result).map(|errno| (errno, syscalls::Errno::new(errno).name_and_description())) {
        Some((_, Some((name, description)))) => format!("-1 {name} ({description})"),
        Some((errno, None)) => format!("-1 (error {errno})"),
        None if matches!(name, "mmap" | "mremap" | "brk" | "shmat") => format!("{result:#x}"),
        None => result.to_string(),
    }
}

fn describe_arguments(call: &Call, syscall: Option<&Syscall>) -> String {
    let Some(words) = call.arguments else { return "... [continued]".to_owned() };
    let Some((name, parameters)) = syscall.and_then(|syscall| Some((syscall.name, syscall.parameters.as_ref()?)))
    else {
        return words.map(|word| format!("{word:#x}")).join(", ");
    };
    let texts = parameters.iter().zip(words).zip(&call.paths).map(|((parameter, word), path)| {
        let quoted = |path: &Vec<u8>| format!("\"{}\"", printable_bytes(path).replace('"', "\\\""));
        format!(
            "{}: {}",
            parameter.name,
            path.as_ref().map_or_else(|| arguments::describe(name, parameter, word), quoted)
        )
    });
    texts.collect::<Vec<_>>().join(", ")
}

impl Trace {
    /// Says whether the call was selected.
    pub fn add(&mut self, call: &Call, out: &mut dyn Write) -> io::Result<bool> {
        let syscall = self.syscalls.get(&call.number).filter(|_| !call.is_32_bit);
        let name = match syscall {
            Some(syscall) => syscall.name.to_owned(),
            None => format!("syscall{}_{}", if call.is_32_bit { "32" } else { "" }, call.number.cast_signed()),
        };
        let has_seen_entry = call.arguments.is_some();
        let duration = call.end.filter(|_| has_seen_entry).map(|end| end.time - call.start);
        let has_failed = call.end.is_some_and(|end| errno_of(end.result).is_some());
        let base = *self.time_base.get_or_insert(call.start);
        if duration.unwrap_or_default() < self.least_duration || (self.only_failures && !has_failed) {
            return Ok(false);
        }
        if self.shows_summary
            && let Some(duration) = duration
        {
            let thread = self.threads.entry(call.tid).or_default();
            thread.name = call.comm.clone();
            let totals = thread.calls.entry(name.clone()).or_default();
            totals.durations.add(duration);
            totals.failures += u64::from(has_failed);
        }
        if self.shows_calls {
            // A call that ends later may have begun before the first.
            let time = (call.start.0 as f64 - base.0 as f64) / 1e6;
            let duration = duration.map_or(String::new(), |duration| format!("{:.3} ms", milliseconds(duration)));
            let invocation = format!("{name}({})", describe_arguments(call, syscall));
            let result = call.end.map_or("?".to_owned(), |end| describe_result(&name, end.result));
            writeln!(out, "{time:10.3} ({duration:>9}): {}/{} {invocation:<60} = {result}", call.comm, call.tid)?;
        }
        Ok(true)
    }

    /// A table for each thread, the busiest last.
    pub fn print_summary(&self, out: &mut dyn Write) -> io::Result<()> {
        let all_calls: u64 = self.threads.values().map(Thread::call_count).sum();
        let mut threads: Vec<_> = self.threads.iter().collect();
        threads.sort_by_key(|(_, thread)| thread.call_count());
        writeln!(out, "\n Summary of events:\n")?;
        for (tid, thread) in threads {
            let share = 100.0 * thread.call_count() as f64 / all_calls as f64;
            writeln!(out, " {} ({tid}), {} events, {share:.1}%\n", thread.name, 2 * thread.call_count())?;
            print_totals(thread, out)?;
        }
        Ok(())
    }
}

fn print_totals(thread: &Thread, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "   syscall            calls  errors  total       min       avg       max       stddev")?;
    writeln!(out, "                                     (msec)    (msec)    (msec)    (msec)        (%)")?;
    writeln!(out, "   --------------- --------  ------ -------- --------- --------- ---------     ------")?;
    let mut calls: Vec<_> = thread.calls.iter().collect();
    calls.sort_by_key(|(_, totals)| std::cmp::Reverse(totals.durations.total));
    for (name, CallTotals { durations, failures }) in calls {
        writeln!(
            out,
            "   {name:<15} {:8} {failures:6} {:9.3} {:9.3} {:9.3} {:9.3} {:9.2}%",
            durations.count,
            milliseconds(durations.total),
            milliseconds(durations.shortest),
            durations.mean() / 1e6,
            milliseconds(durations.longest),
            durations.spread()
        )?;
    }
    writeln!(out, "\n")
}

#[cfg(test)]
mod tests;
