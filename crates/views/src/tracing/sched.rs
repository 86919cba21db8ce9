//! `sched latency` and `sched timehist`

use crate::script::digits;
use oxperf_analysis::selection::Selection;
use oxperf_analysis::tracing::Durations;
use oxperf_analysis::tracing::sched::{Cpu, Happening, Identity, Schedule, Task};
use oxperf_base::text::printable_bytes;
use oxperf_format::bytes::Put;
use std::collections::BTreeMap;
use std::io::{self, Write};

#[derive(Clone, Copy)]
pub enum Order {
    Average,
    Longest,
    Switches,
    Runtime,
    Id,
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

fn seconds(nanoseconds: u64) -> String {
    format!("{}.{:06}", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000 / 1000)
}

pub fn print_latency(schedule: &Schedule, order: &[Order], merges: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut merged = BTreeMap::<(&str, u32), (Task, usize)>::new();
    for task in schedule.tasks.values().filter(|task| task.delays.count > 0) {
        let (sum, count) = merged.entry((&task.name, if merges { 0 } else { task.tid })).or_default();
        if (task.delays.longest, task.longest_delay_end) >= (sum.delays.longest, sum.longest_delay_end) {
            sum.longest_delay_end = task.longest_delay_end;
        }
        (sum.name, sum.tid, sum.runtime, *count) =
            (task.name.clone(), sum.tid.max(task.tid), sum.runtime.saturating_add(task.runtime), *count + 1);
        sum.delays.merge(&task.delays);
    }
    let mut rows: Vec<(Task, usize)> = merged.into_values().collect();
    let rank = |task: &Task, key: &Order| {
        [task.delays.mean() as u64, task.delays.longest, task.delays.count, task.runtime, task.tid.into()]
            [*key as usize]
    };
    rows.sort_by_cached_key(|(task, _)| std::cmp::Reverse(order.iter().map(|key| rank(task, key)).collect::<Vec<_>>()));
    let headings = "  Task                  |   Runtime ms  |  Count   | Avg delay ms    | Max delay ms    | Max delay start           | Max delay end          |";
    writeln!(out, "\n {0}\n{headings}\n {0}", "-".repeat(139))?;
    for (Task { name, tid, runtime, delays, longest_delay_end: end, .. }, count) in &rows {
        let (label, start) = (
            if *count > 1 { format!("{name}:({count})") } else { format!("{name}:{tid}") },
            seconds(end.saturating_sub(delays.longest)),
        );
        let (runtime, mean, longest) = (milliseconds(*runtime), delays.mean() / 1e6, milliseconds(delays.longest));
        write!(out, "  {label:<22}|{runtime:11.3} ms |{:9} | avg:{mean:8.3} ms | max:{longest:8.3} ms", delays.count)?;
        writeln!(out, " | max start: {start:>12} s | max end: {:>12} s", seconds(*end))?;
    }
    let (runtime, count) = rows.iter().fold((0.0, 0), |(runtime, count), (task, _)| {
        (runtime + milliseconds(task.runtime), count + task.delays.count)
    });
    writeln!(
        out,
        " {}\n  TOTAL:                |{runtime:11.3} ms |{count:9} |\n {}\n",
        "-".repeat(113),
        "-".repeat(51)
    )
}

pub struct History<'a> {
    pub selection: &'a Selection,
    pub shows_wakeups: bool,
    pub shows_migrations: bool,
    pub shows_state: bool,
    pub shows_next: bool,
}

const NAME_WIDTH: usize = 30;

fn append_name(task: &Identity, line: &mut Vec<u8>) {
    if task.tid == 0 {
        return line.extend(b"<idle>");
    }
    digits::id(line.put(task.name.as_bytes()).put(b"["), task.tid, 0);
    task.pid.filter(|pid| *pid != task.tid).inspect(|pid| digits::id(line.put(b"/"), *pid, 0));
    line.push(b']');
}

impl History<'_> {
    fn shows(&self, task: &Identity) -> bool {
        self.selection.shows_thread(task.pid.unwrap_or(task.tid), task.tid, task.name)
    }

    pub fn print_headings(&self, out: &mut dyn Write) -> io::Result<()> {
        let [state, blank, rule] = if self.shows_state { ["  state", "       ", "  -----"] } else { [""; 3] };
        writeln!(
            out,
            "{:>15} {:>6}  {:NAME_WIDTH$}  wait time  sch delay   run time{state}",
            "time", "cpu", "task name"
        )?;
        writeln!(out, "{:22}  {:NAME_WIDTH$}     (msec)     (msec)     (msec){blank}", "", "[tid/pid]")?;
        writeln!(out, "--------------- ------  {}  ---------  ---------  ---------{rule}", "-".repeat(NAME_WIDTH))
    }

    /// Appends the line for a happening, if it is shown.
    pub fn append(&self, time: u64, cpu: u32, task: &Identity, happening: &Happening, line: &mut Vec<u8>) {
        let is_shown = match happening {
            Happening::Ran { .. } => self.shows(task),
            Happening::Woke(other) => self.shows_wakeups && (self.shows(task) || self.shows(other)),
            Happening::Migrated { task: other, .. } => self.shows_migrations && (self.shows(task) || self.shows(other)),
        };
        if !is_shown {
            return;
        }
        digits::decimal(line, time / 1_000_000_000, 8);
        digits::zero_filled(line.put(b"."), time % 1_000_000_000 / 1000, 6);
        digits::zero_filled(line.put(b" ["), cpu.into(), 4);
        let start = line.put(b"]  ").len();
        append_name(task, line);
        digits::pad(line, (start + NAME_WIDTH).saturating_sub(line.len()) + 1);
        match happening {
            Happening::Ran { wait, delay, run, state, next } => {
                for microseconds in [wait, delay, run].map(|length| length / 1000) {
                    digits::decimal(line, microseconds / 1000, 6);
                    digits::zero_filled(line.put(b"."), microseconds % 1000, 3);
                    line.push(b' ');
                }
                _ = self.shows_state.then(|| write!(line, " {:>5} ", if task.tid == 0 { 'I' } else { *state }));
                _ = self.shows_next.then(|| write!(line, " next: {}[{}]", printable_bytes(next.name()), next.tid));
            }
            Happening::Woke(other) => append_name(other, line.put(&[b' '; 34]).put(b"awakened: ")),
            Happening::Migrated { task, from, to } => {
                append_name(task, line.put(&[b' '; 34]).put(b"migrated: "));
                _ = write!(line, " cpu {from} => {to}");
            }
        }
        line.push(b'\n');
    }

    pub fn print_summary(&self, schedule: &Schedule, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "\nRuntime summary\n{:>NAME_WIDTH$}  parent   sched-in     run-time    min-run     avg-run     max-run  stddev  migrations",
            "comm"
        )?;
        writeln!(
            out,
            "{:NAME_WIDTH$}            (count)       (msec)     (msec)      (msec)      (msec)       %\n{}",
            "",
            "-".repeat(117)
        )?;
        let (mut tasks, mut all): (Vec<&Task>, _) = (
            schedule
                .tasks
                .values()
                .filter(|task| task.tid != 0 && task.runs.count > 0 && self.shows(&task.identity()))
                .collect(),
            Durations::default(),
        );
        tasks.sort_by_key(|task| task.tid);
        for task in &tasks {
            let (mut name, runs) = (Vec::new(), &task.runs);
            append_name(&task.identity(), &mut name);
            let [total, least, mean, most] = [runs.total, runs.shortest, runs.mean() as u64, runs.longest]
                .map(|length| milliseconds(length / 1000 * 1000));
            write!(
                out,
                "{:>NAME_WIDTH$}  {:>6} {:>10} ",
                String::from_utf8_lossy(&name),
                schedule.parents.get(&task.tid).map_or(-1, |parent| i64::from(*parent)),
                runs.count
            )?;
            writeln!(
                out,
                "{total:>12.3} {least:>10.3} {mean:>11.3} {most:>11.3} {:>7.2} {:>7}",
                runs.spread(),
                task.migrations
            )?;
            all.merge(runs);
        }
        let span = schedule.span.map_or(0, |(first, last)| last.saturating_sub(first));
        writeln!(out, "\nIdle stats:")?;
        for (cpu, Cpu { idle_time: idle, .. }) in schedule.cpus.iter().collect::<BTreeMap<_, _>>() {
            writeln!(
                out,
                "    CPU {cpu:2} idle for {:10.3}  msec  ({:6.2}%)",
                milliseconds(*idle),
                100.0 * *idle as f64 / span.max(1) as f64
            )?;
        }
        writeln!(
            out,
            "\n    Total number of unique tasks: {}\nTotal number of context switches: {}",
            tasks.len(),
            schedule.switches
        )?;
        writeln!(out, "           Total run time (msec): {:.3}", milliseconds(all.total / 1000 * 1000))?;
        writeln!(out, "    Total scheduling time (msec): {:.3}  (x {})", milliseconds(span), schedule.cpus.len())
    }
}
