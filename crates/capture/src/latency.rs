//! A run of `ftrace latency`.

use crate::summing::{Attached, Outcome, Run, Scope};
use crate::sys::{self, Request, Subject};
use crate::{Notice, Notify, bpf, diagnosis, open};
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use oxperf_bpf::latency::{Edge, Latency, MOST_KEY_FIELDS, Measured, Split, Trigger};
use oxperf_events::{Catalog, EventSpec};
use oxperf_format::attr::AttrFlags;
use oxperf_format::histogram::Buckets;
use oxperf_format::tracepoint::{Field, Format, Storage};
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};

/// What is timed.
pub enum Span {
    /// From its entry to its return.
    Function(String),
    /// They are paired by the fields in `key`, or without any, by thread.
    Events { begin: Box<EventSpec>, end: Box<EventSpec>, key: Vec<String> },
}

pub struct Config {
    pub span: Span,
    pub buckets: Buckets,
    pub split: Option<Split>,
    pub scope: Scope,
}

struct Programs<'a> {
    latency: Latency<'a>,
    /// The events that programs hang on. They are never enabled.
    anchors: Vec<OwnedFd>,
}

impl Attached for Programs<'_> {
    type Measured = Measured;

    fn start(&self) {
        self.latency.start();
    }

    fn finish(self) -> Measured {
        self.latency.finish()
    }
}

impl Programs<'_> {
    fn put_on(&mut self, spec: &EventSpec, edge: Edge, key: &[Field], catalog: &Catalog) -> Result<()> {
        let mut spec = spec.clone();
        spec.attr.set(AttrFlags::DISABLED, true);
        let anchor = open::open(&spec, Subject::Everyone, Some(catalog.machine.online_cpus()[0]), None)
            .map_err(|error| diagnosis::refusal("time", &spec, error, Subject::Everyone, catalog))?;
        // What `probe` has defined is listed as a tracepoint, but takes a probe's program.
        let triggers =
            [spec.tracepoint.as_ref().map(|_| Trigger::Tracepoint(key)), key.is_empty().then_some(Trigger::Probe)];
        for trigger in triggers.into_iter().flatten() {
            match sys::event_ioctl(anchor.as_fd(), Request::SetBpf(self.latency.program_for(edge, trigger)?)) {
                Ok(()) => {
                    self.anchors.push(anchor);
                    return Ok(());
                }
                Err(Errno::INVAL) => {}
                Err(error) => {
                    let error = Error::io(format_args!("cannot put a program on `{}`", spec.name), error);
                    return Err(error.help("`oxperf doctor` shows what works here"));
                }
            }
        }
        Err(Error::new(format!("the kernel takes no such program on `{}`", spec.name))
            .help("tracepoints and probes can be timed, but a probe's fields cannot be a `--key`"))
    }

    fn time_function(&mut self, name: &str, catalog: &Catalog, notify: Notify) -> Result<()> {
        if self.latency.hook_function(name) {
            notify(Notice::Detail(format!("`{name}` is hooked")));
            return Ok(());
        }
        notify(Notice::Detail(format!("`{name}` cannot be hooked, so it gets a kprobe and a kretprobe")));
        for (kind, edge) in [("kretprobe", Edge::End), ("kprobe", Edge::Begin)] {
            let groups = catalog.parse(&format!("{kind}:{name}"))?;
            self.put_on(groups[0].leader(), edge, &[], catalog)?;
        }
        Ok(())
    }
}

/// The fields of an event that `--key` names.
fn key_fields(spec: &EventSpec, names: &[String], catalog: &Catalog) -> Result<Vec<Field>> {
    if spec.tracepoint.is_none() && spec.probe.is_none() {
        return Err(Error::new(format!("`{}` is neither a tracepoint nor a probe", spec.name))
            .help("`oxperf list tracepoint` shows the events that can be timed"));
    }
    if names.is_empty() {
        return Ok(Vec::new());
    }
    if names.len() > MOST_KEY_FIELDS {
        return Err(Error::new(format!("a key has up to {MOST_KEY_FIELDS} fields")).help("name fewer"));
    }
    let mut fields = Vec::new();
    if let Some(tracepoint) = &spec.tracepoint {
        let format = Format::parse(&tracepoint.system, &catalog.tracefs()?.format(tracepoint)?, false);
        fields = format.map(|format| format.fields).unwrap_or_default();
    }
    // A program does not get to see the common fields.
    fields.retain(|field| field.storage == Storage::Scalar && field.size <= 8 && !field.is_common());
    let find = |name: &String| {
        fields.iter().find(|field| field.name == *name).cloned().ok_or_else(|| {
            let known: Vec<&str> = fields.iter().map(|field| &*field.name).collect();
            let cure = match &known[..] {
                [] => "leave out `--key`, to pair events by their thread".to_owned(),
                _ => format!("those that it has are {}", known.join(", ")),
            };
            let cause = format!("`{}` has no number or pointer called `{}`", spec.name, printable(name));
            Error::new(cause).suggest(name, known, &cure)
        })
    };
    names.iter().map(find).collect()
}

pub fn measure(config: &Config, catalog: &Catalog, notify: Notify) -> Result<Outcome<Measured>> {
    let kernel = bpf::kernel(&catalog.machine)?;
    let (run, audience) = Run::prepare(&config.scope, &catalog.machine, &kernel)?;
    let latency = Latency::new(&kernel, &audience, config.buckets, config.split)?;
    let mut programs = Programs { latency, anchors: Vec::new() };
    match &config.span {
        Span::Function(name) => {
            kernel.check_function(name)?;
            programs.time_function(name, catalog, notify)?;
        }
        Span::Events { begin, end, key } => {
            let (begin_key, end_key) = (key_fields(begin, key, catalog)?, key_fields(end, key, catalog)?);
            // The end's program runs first, so one event can end a span and begin the next.
            programs.put_on(end, Edge::End, &end_key, catalog)?;
            programs.put_on(begin, Edge::Begin, &begin_key, catalog)?;
        }
    }
    run.complete(programs, &audience, notify)
}
