//! `trace`

use super::arguments;
use foldhash::HashMap;
use oxperf_analysis::tracing::Durations;
use oxperf_analysis::tracing::syscalls::Call;
use oxperf_base::text::printable_bytes;
use oxperf_events::syscalls::Syscall;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

#[derive(Default)]
pub struct Thread {
    name: Arc<str>,
    /// By name: how long the calls took, and how many failed.
    calls: BTreeMap<String, (Durations, u64)>,
}

#[derive(Default)]
pub struct Trace {
    pub syscalls: HashMap<u64, Syscall>,
    pub shows_calls: bool,
    pub shows_summary: bool,
    pub only_failures: bool,
    /// In nanoseconds.
    pub least_duration: u64,
    /// What times count from; `None` for the first call.
    pub time_base: Option<u64>,
    pub threads: BTreeMap<u32, Thread>,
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
        let name = syscall.map_or_else(
            || format!("syscall{}_{}", if call.is_32_bit { "32" } else { "" }, call.number as i64),
            |syscall| syscall.name.to_owned(),
        );
        let duration = call.end.filter(|_| call.arguments.is_some()).map(|(end, _)| end.saturating_sub(call.start));
        let has_failed = call.end.is_some_and(|(_, result)| errno_of(result).is_some());
        let base = *self.time_base.get_or_insert(call.start);
        if duration.unwrap_or(0) < self.least_duration || (self.only_failures && !has_failed) {
            return Ok(false);
        }
        if let Some(duration) = duration.filter(|_| self.shows_summary) {
            let thread = self.threads.entry(call.tid).or_default();
            let (durations, failures) = thread.calls.entry(name.clone()).or_default();
            durations.add(duration);
            *failures += u64::from(has_failed);
            thread.name = call.comm.clone();
        }
        if self.shows_calls {
            let (time, duration) = (
                (call.start as f64 - base as f64) / 1e6,
                duration.map_or(String::new(), |duration| format!("{:.3} ms", duration as f64 / 1e6)),
            );
            let (invocation, result) = (
                format!("{name}({})", describe_arguments(call, syscall)),
                call.end.map_or("?".to_owned(), |(_, result)| describe_result(&name, result)),
            );
            writeln!(out, "{time:10.3} ({duration:>9}): {}/{} {invocation:<60} = {result}", call.comm, call.tid)?;
        }
        Ok(true)
    }

    pub fn print_summary(&self, out: &mut dyn Write) -> io::Result<()> {
        let count = |thread: &Thread| thread.calls.values().map(|(durations, _)| durations.count).sum::<u64>();
        let (mut threads, all): (Vec<_>, u64) = (self.threads.iter().collect(), self.threads.values().map(count).sum());
        threads.sort_by_key(|(_, thread)| count(thread));
        writeln!(out, "\n Summary of events:\n")?;
        for (tid, thread) in threads {
            writeln!(
                out,
                " {} ({tid}), {} events, {:.1}%\n",
                thread.name,
                2 * count(thread),
                100.0 * count(thread) as f64 / all as f64
            )?;
            writeln!(out, "   syscall            calls  errors  total       min       avg       max       stddev")?;
            writeln!(out, "                                     (msec)    (msec)    (msec)    (msec)        (%)")?;
            writeln!(out, "   --------------- --------  ------ -------- --------- --------- ---------     ------")?;
            let mut calls: Vec<_> = thread.calls.iter().collect();
            calls.sort_by_key(|(_, (durations, _))| std::cmp::Reverse(durations.total));
            for (name, (own, failures)) in calls {
                let [total, least, mean, most] =
                    [own.total as f64, own.shortest as f64, own.mean(), own.longest as f64].map(|time| time / 1e6);
                writeln!(
                    out,
                    "   {name:<15} {:8} {failures:6} {total:9.3} {least:9.3} {mean:9.3} {most:9.3} {:9.2}%",
                    own.count,
                    own.spread()
                )?;
            }
            writeln!(out, "\n")?;
        }
        Ok(())
    }
}
