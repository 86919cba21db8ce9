//! Runs `stat` once or several times, and prints as it goes.

use super::Flags;
use super::plan::Planned;
use crate::invocation::Invocation;
use crate::terminal::{self, Output, Voice};
use oxperf_analysis::counts::{CountTable, Setup, Unit};
use oxperf_base::{Error, Result};
use oxperf_capture::count::{self, Counting, Layout, Step};
use oxperf_capture::record::OutputFile;
use oxperf_capture::workload::{Command, Exit};
use oxperf_capture::{Notice, diagnosis};
use oxperf_events::Catalog;
use oxperf_format::attr::SampleType;
use oxperf_format::features::feature;
use oxperf_format::stat::Place;
use oxperf_rewrite::counts::StatWriter;
use oxperf_rewrite::store::{Settings, Store};
use oxperf_views::stat::{Counts, Moment, Stat, Style, Times, prometheus, tree};
use std::io::Write;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

fn milliseconds(count: Option<u32>) -> Option<Duration> {
    count.map(|count| Duration::from_millis(count.into()))
}

fn open_output(flags: &Flags) -> Result<Output> {
    match (&flags.output, flags.log_fd) {
        _ if flags.quiet => terminal::create(Some("/dev/null".as_ref())),
        (Some(path), _) if path != Path::new("-") => {
            let file = std::fs::File::options()
                .create(true)
                .write(true)
                .append(flags.append)
                .truncate(!flags.append)
                .open(path);
            let mut out = terminal::buffered(file.map_err(|error| terminal::cannot_create(path, error))?);
            // A file for programs holds nothing but its rows.
            if flags.form.view().style == Style::Human {
                writeln!(
                    out,
                    "# started on {}\n",
                    oxperf_capture::local_time(std::time::SystemTime::now(), c"%a %b %e %H:%M:%S %Y")
                )?;
            }
            Ok(out)
        }
        (_, Some(number)) => oxperf_capture::inherited_descriptor(number).map(terminal::buffered).map_err(|error| {
            Error::io(format_args!("cannot write to descriptor {number}"), error)
                .help(format!("open it in the shell, as in `{number}>FILE`"))
        }),
        _ => Ok(terminal::buffered(std::io::stderr().as_fd().try_clone_to_owned()?)),
    }
}

fn run_hook(flag: &str, command: Option<&String>) -> Result<()> {
    let Some(command) = command else { return Ok(()) };
    let status = std::process::Command::new("/bin/sh")
        .args(["-c", command])
        .status()
        .map_err(|error| Error::io("cannot start /bin/sh", error))?;
    status.success().then_some(()).ok_or_else(|| {
        Error::new(format!("the command of `{flag}` failed ({status})"))
            .help("end it with `|| true` if that is expected")
    })
}

struct Session<'a> {
    flags: &'a Flags,
    planned: &'a Planned,
    catalog: &'a Catalog,
    command: Option<Command>,
    out: Output,
    /// Said after the results, where it does not come between them and their title.
    remarks: Vec<Notice>,
    /// Those of the last run.
    view: Stat,
    layout: Option<Layout>,
    intervals: u32,
}

/// The sums of one run, as far as they are needed.
struct Tables {
    interval: Option<CountTable>,
    total: Option<CountTable>,
    writer: Option<StatWriter>,
}

impl Session<'_> {
    fn voice(&self) -> Voice {
        Voice { is_quiet: self.flags.quiet, is_verbose: self.flags.verbose > 0 }
    }

    fn show(
        view: &Stat,
        layout: &Layout,
        runs: &[CountTable],
        moment: Moment,
        print: impl FnOnce(&Stat, &Counts) -> std::io::Result<()>,
    ) -> Result<()> {
        let cgroups: Vec<String> =
            layout.cgroups.iter().map(|cgroup| oxperf_base::text::printable(&cgroup.name).into_owned()).collect();
        let applies = |event, place: usize| layout.places.get(place).is_some_and(|place| layout.applies(event, place));
        Ok(print(view, &Counts { runs, cgroups: &cgroups, applies: &applies, moment })?)
    }

    fn print(&mut self, layout: &Layout, runs: &[CountTable], moment: Moment, has_heading: bool) -> Result<()> {
        let (out, is_tree) = (&mut self.out, self.flags.tree);
        Self::show(&self.view, layout, runs, moment, |view, counts| {
            if is_tree { tree::print(view, counts, out) } else { view.print_counts(counts, has_heading, out) }
        })
    }

    fn start_recording(&self, path: &Path, layout: &Layout) -> Result<(OutputFile, StatWriter)> {
        let has_both =
            layout.places.iter().any(|place| matches!(place, Place::Cpu(_))) && !self.planned.config.target.is_cpus();
        if self.flags.repeat != 1 || !layout.cgroups.is_empty() || has_both {
            return Err(Error::new("a recording of counts holds one run, on either threads or CPUs")
                .help("leave out `-r` and `--for-each-cgroup`, and add `-a` for uncore events"));
        }
        let mut groups: Vec<_> = layout.events.iter().cloned().map(oxperf_events::EventGroup::alone).collect();
        groups.iter_mut().for_each(|group| group.members[0].attr.sample_type = SampleType::IDENTIFIER);
        let mut metadata = oxperf_capture::header::describe(self.catalog, &groups, |event| {
            vec![oxperf_rewrite::counts::id_of(event)]
        })?;
        metadata.features.replace(feature::STAT);
        let setup = Setup {
            places: layout.places.clone(),
            aggregation: self.flags.form.aggregation().unwrap_or_default(),
            interval: milliseconds(self.flags.interval_print).unwrap_or_default(),
            scales: !self.flags.no_scale,
            units: layout
                .events
                .iter()
                .map(|spec| Unit { name: spec.unit.clone(), scale: spec.scale })
                .enumerate()
                .filter(|(_, unit)| !unit.name.is_empty())
                .collect(),
        };
        let (file, destination) = OutputFile::create(path)?;
        let store = Store::create(
            destination,
            &metadata,
            &Settings { name: path.display().to_string(), ..Settings::default() },
        )?;
        Ok((file, StatWriter::new(store, &setup, layout.events.len())?))
    }

    fn read(&self, counting: &mut Counting, tables: &mut Tables) -> Result<()> {
        for table in [&mut tables.interval, &mut tables.total].into_iter().flatten() {
            table.add_new_places(&counting.layout().places, |cpu| self.catalog.machine.place_of(cpu.0));
        }
        let mut add = |slot, count| {
            [&mut tables.interval, &mut tables.total].into_iter().flatten().for_each(|table| table.add(slot, count));
            tables.writer.iter_mut().for_each(|writer| writer.add(slot, count));
        };
        counting.read(&mut add, &mut |notice| self.voice().tell(notice))
    }

    fn finish_interval(&mut self, counting: &mut Counting, tables: &mut Tables) -> Result<()> {
        const LINES_BETWEEN_HEADINGS: u32 = 25;
        let elapsed = counting.elapsed();
        self.read(counting, tables)?;
        tables.writer.as_mut().map_or(Ok(()), |writer| writer.finish_round(elapsed, tables.interval.is_none()))?;
        let Some(table) = &mut tables.interval else { return Ok(()) };
        if self.flags.interval_clear {
            write!(self.out, "\x1b[H\x1b[2J")?;
        }
        let repeats_heading = self.view.style == Style::Human
            && (self.flags.interval_clear || self.intervals.is_multiple_of(LINES_BETWEEN_HEADINGS));
        self.print(
            counting.layout(),
            std::slice::from_ref(table),
            Moment::Interval(elapsed),
            self.intervals == 0 || repeats_heading,
        )?;
        table.clear();
        self.intervals += 1;
        Ok(self.out.flush()?)
    }

    /// Also says whether the user interrupted it.
    fn run_once(&mut self, recording: Option<&Path>) -> Result<(Option<CountTable>, Times, Option<Exit>, bool)> {
        let (flags, voice) = (self.flags, self.voice());
        let mut notify = |notice| voice.tell(notice);
        let listener = flags.prometheus.as_deref().map(count::listen_for_scrapes).transpose()?;
        self.remarks.clear();
        let mut remark = |notice| {
            if matches!(notice, Notice::Unsupported(_)) { self.remarks.push(notice) } else { voice.tell(notice) }
        };
        let mut counting = Counting::open(
            &self.planned.config,
            self.command.as_ref(),
            flags.control.channel()?,
            self.catalog,
            &mut remark,
        )?;
        let layout = counting.layout();
        let first_places = layout.places.len();
        self.view = self.planned.view(flags, layout);
        let table = || {
            let aggregation = flags.form.aggregation().unwrap_or_default();
            let mut table = CountTable::new(&layout.places, layout.events.len(), aggregation, !flags.no_scale, |cpu| {
                self.catalog.machine.place_of(cpu.0)
            });
            table.reserve(layout.cgroup_count());
            table
        };
        let (mut file, writer) = recording.map(|path| self.start_recording(path, layout)).transpose()?.unzip();
        let needs_total = flags.interval_print.is_none() || flags.summary || listener.is_some();
        let mut tables =
            Tables { interval: flags.interval_print.map(|_| table()), total: needs_total.then(table), writer };
        if let Some(listener) = listener {
            listener
                .local_addr()
                .inspect(|address| notify(Notice::Status(format!("Serving http://{address}/metrics"))))?;
            counting.serve(listener)?;
        }
        counting.start(milliseconds(flags.interval_print), milliseconds(flags.timeout), &mut notify)?;
        file.as_mut().map_or(Ok(()), OutputFile::publish)?;
        while let Some(step) = counting.step(&mut notify)? {
            match step {
                Step::Interval => self.finish_interval(&mut counting, &mut tables)?,
                Step::Scrape(scrape) => {
                    self.read(&mut counting, &mut tables)?;
                    let mut body = Vec::new();
                    Self::show(
                        &self.view,
                        counting.layout(),
                        tables.total.as_slice(),
                        Moment::Whole,
                        |view, counts| prometheus::print(view, counts, &mut body),
                    )?;
                    counting.respond(scrape, &body);
                }
            }
            if flags.interval_count == Some(self.intervals) {
                counting.stop();
            }
        }
        let exit = counting.finish()?;
        if flags.interval_count != Some(self.intervals) {
            self.finish_interval(&mut counting, &mut tables)?;
        }
        if tables.writer.is_some() && counting.layout().places.len() > first_places {
            notify(Notice::Warning(
                "the recording lacks the counts of the CPUs that were offline when it began, since it lists its CPUs first"
                    .to_owned(),
            ));
        }
        tables.writer.map_or(Ok(()), StatWriter::finish)?;
        let cpu = exit
            .filter(|_| self.planned.config.target == oxperf_capture::target::Target::Workload)
            .map(|exit| [exit.user_time, exit.system_time]);
        self.layout = Some(counting.layout().clone());
        Ok((
            tables.total,
            Times {
                elapsed: counting
                    .elapsed()
                    .saturating_sub(self.planned.config.schedule.switches.first().copied().unwrap_or_default()),
                cpu,
            },
            exit,
            counting.was_interrupted(),
        ))
    }
}

/// `recording` is where `stat record` keeps the counts.
pub fn run(flags: &Flags, recording: Option<&Path>, invocation: &Invocation) -> Result<u8> {
    let catalog = flags.events.files.catalog()?;
    let planned = Planned::new(flags, &catalog, invocation)?;
    if flags.dry_run {
        let cost = count::Cost::estimate(&planned.config, &catalog)?;
        return terminal::print(|out| Ok(write!(out, "{cost}")?));
    }
    let mut command = flags.target.command();
    if flags.repeat != 1 && command.is_none() && flags.timeout.is_none() {
        return Err(Error::new("`-r` needs something to repeat").help("name a command, or give `--timeout MS`"));
    }
    command.iter_mut().for_each(|command| command.redirects_output = recording == Some("-".as_ref()));
    let mut session = Session {
        flags,
        planned: &planned,
        catalog: &catalog,
        command,
        out: open_output(flags)?,
        remarks: Vec::new(),
        view: Stat::default(),
        layout: None,
        intervals: 0,
    };
    let (mut tables, mut times, mut last_exit, mut code) = (Vec::new(), Vec::new(), None, 0);
    while flags.repeat == 0 || times.len() < flags.repeat as usize {
        run_hook("--pre", flags.pre.as_ref())?;
        let (table, time, exit, was_interrupted) = session.run_once(recording)?;
        // A run that was cut short would spoil the mean of those before it.
        if !was_interrupted || times.is_empty() {
            tables.extend(table);
            times.push(time);
        }
        (last_exit, code) = (exit, exit.map(|exit| exit.code).filter(|code| *code != 0).unwrap_or(code));
        let hook =
            run_hook("--post", flags.post.as_ref()).inspect_err(|error| terminal::say("error", &error.to_string()));
        code = code.max(hook.is_err().into());
        if was_interrupted || hook.is_err() {
            break;
        }
    }
    let Some(layout) = session.layout.take() else { return Ok(code) };
    CountTable::align(&mut tables);
    if flags.interval_print.is_none() || flags.summary {
        session.view.print_title(&flags.target.describe(), times.len(), &mut session.out)?;
        let moment = if flags.interval_print.is_some() { Moment::Summary } else { Moment::Whole };
        session.print(&layout, &tables, moment, moment == Moment::Whole || session.view.style == Style::Human)?;
        session.view.print_times(&times, &mut session.out)?;
    }
    session.out.flush()?;
    session
        .remarks
        .extend(layout.lacks_kernel().then(|| Notice::Note(diagnosis::kernel_left_out(&catalog.machine, last_exit))));
    session.remarks.extend(
        last_exit
            .and_then(|exit| exit.signal)
            .map(|signal| Notice::Warning(format!("the command was ended by signal {signal}"))),
    );
    // Beside rows for programs, a remark would be a broken row.
    if session.view.style == Style::Human || flags.output.is_some() || flags.log_fd.is_some_and(|number| number != 2) {
        session.remarks.iter().for_each(|remark| session.voice().tell(remark.clone()));
    }
    Ok(code)
}
