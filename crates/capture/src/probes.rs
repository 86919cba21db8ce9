//! The probes that are defined in tracefs.

use oxperf_base::{Error, Pattern, Result};
use oxperf_events::tracefs::Tracefs;
use oxperf_events::{Catalog, EventSpec, Tracepoint};
use oxperf_format::attr::pmu_type;
use rustix::io::Errno;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

#[derive(Clone)]
pub struct Probe {
    pub group: String,
    pub event: String,
    pub is_return: bool,
    /// `FUNCTION+OFFSET`, or `PATH:OFFSET` in a program.
    pub place: String,
    pub arguments: String,
}

pub struct Janitor(Child);

impl Drop for Janitor {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

impl Probe {
    pub fn name(&self) -> String {
        format!("{}:{}", self.group, self.event)
    }

    /// The program and the offset into it.
    pub fn in_program(&self) -> Option<(&str, u64)> {
        let (path, offset) = self.place.rsplit_once(":0x").filter(|_| self.place.starts_with('/'))?;
        Some((path, u64::from_str_radix(offset.split('(').next()?, 16).ok()?))
    }

    /// As the kernel takes it.
    pub fn definition(&self) -> String {
        format!(
            "{}:{}/{} {} {}",
            if self.is_return { 'r' } else { 'p' },
            self.group,
            self.event,
            self.place,
            self.arguments
        )
        .trim_end()
        .to_owned()
    }

    fn parse(line: &str) -> Option<Self> {
        let mut words = line.splitn(3, ' ');
        let ((kind, name), place) = (words.next()?.split_once(':')?, words.next()?.to_owned());
        let (group, event) = name.split_once('/').map(|(group, event)| (group.to_owned(), event.to_owned()))?;
        Some(Self {
            group,
            event,
            is_return: kind.starts_with('r'),
            place,
            arguments: words.next().unwrap_or_default().to_owned(),
        })
    }

    fn file(&self, tracefs: &Tracefs) -> PathBuf {
        tracefs.root.join(if self.in_program().is_some() { "uprobe_events" } else { "kprobe_events" })
    }

    fn tell_kernel(&self, tracefs: &Tracefs, verb: &str, line: &str) -> Result<()> {
        let option = if self.in_program().is_some() {
            "the kernel needs CONFIG_UPROBE_EVENTS"
        } else {
            "the kernel needs CONFIG_KPROBE_EVENTS"
        };
        let path = self.file(tracefs);
        std::fs::File::options()
            .append(true)
            .open(&path)
            .and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()))
            .map_err(|error| {
                let log = std::fs::read_to_string(tracefs.root.join("error_log")).unwrap_or_default();
                let complaint = log
                    .lines()
                    .rev()
                    .nth(2)
                    .filter(|_| log.lines().rev().nth(1).is_some_and(|command| command.ends_with(line)));
                let cure = match (Errno::from_io_error(&error), complaint.and_then(|line| line.split_once("error: "))) {
                    _ if !path.exists() => option.to_owned(),
                    (Some(Errno::ACCESS | Errno::PERM), _) => "run as root".to_owned(),
                    (Some(Errno::BUSY), _) => "it is in use; stop what records it first".to_owned(),
                    (_, Some((_, complaint))) => format!("the kernel says: {complaint}"),
                    _ => "inlined and `notrace` functions cannot be probed, and an offset must start an instruction"
                        .to_owned(),
                };
                Error::io(format_args!("cannot {verb} {}", self.name()), error).help(cure)
            })
    }

    pub fn add(&self, tracefs: &Tracefs) -> Result<()> {
        if self.place.contains(char::is_whitespace) {
            return Err(Error::new("tracefs takes no path with a blank").help("make a hard link to the file"));
        }
        self.tell_kernel(tracefs, "add", &self.definition())
    }

    pub fn delete(&self, tracefs: &Tracefs) -> Result<()> {
        self.tell_kernel(tracefs, "delete", &format!("-:{}/{}", self.group, self.event))
    }

    /// Adds it for as long as the result lives, or we do. A shell deletes it then, so that even SIGKILL leaves nothing.
    fn add_for_now(&self, tracefs: &Tracefs) -> Result<Janitor> {
        const SCRIPT: &str = "read line; for turn in $(seq 100); do echo \"$1\" 2>/dev/null && exit; sleep 0.1; done";
        self.add(tracefs)?;
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", SCRIPT, "oxperf", &format!("-:{}/{}", self.group, self.event)])
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0);
        let janitor =
            std::fs::File::options().append(true).open(self.file(tracefs)).and_then(|file| shell.stdout(file).spawn());
        janitor
            .map(Janitor)
            .map_err(|error| Error::io("cannot start /bin/sh", error))
            .inspect_err(|_| _ = self.delete(tracefs))
    }

    /// By the event's name, with or without its group.
    pub fn matching(tracefs: &Tracefs, pattern: &Pattern) -> Vec<Self> {
        Self::all(tracefs)
            .into_iter()
            .filter(|probe| pattern.matches(probe.name()) || pattern.matches(&probe.event))
            .collect()
    }

    /// Its event's name, with a number after it if that is taken.
    pub fn free_name(&self, tracefs: &Tracefs) -> String {
        let (existing, mut names) = (
            Self::all(tracefs),
            [self.event.clone()].into_iter().chain((1..).map(|number| format!("{}_{number}", self.event))),
        );
        names
            .find(|name| existing.iter().all(|probe| (&probe.group, &probe.event) != (&self.group, name)))
            .unwrap_or_default()
    }

    fn all(tracefs: &Tracefs) -> Vec<Self> {
        let lists = ["kprobe_events", "uprobe_events"]
            .map(|name| std::fs::read_to_string(tracefs.root.join(name)).unwrap_or_default());
        lists.iter().flat_map(|list| list.lines()).filter_map(Self::parse).collect()
    }
}

/// Turns a bare probe into a tracepoint, which lasts as long as its janitor. The event of a bare probe cannot be
/// inherited: the kernel would look for its name in the memory of the task that forks, and fail the fork.
pub fn make_inheritable(spec: &mut EventSpec, catalog: &Catalog, janitors: &mut Vec<Janitor>) -> Result<()> {
    let Some(probe) = spec.probe.take() else { return Ok(()) };
    let place = match probe.path {
        Some(path) => format!("{}:{:#x}", std::path::absolute(path)?.display(), probe.offset),
        None => format!("{}+{}", probe.function, probe.offset),
    };
    let (tracefs, group, event) =
        (catalog.tracefs()?, format!("oxperf_{}", std::process::id()), format!("probe_{}", janitors.len()));
    let tracepoint = Tracepoint { system: group.clone(), name: event.clone() };
    let defined = Probe { group, event, is_return: spec.attr.config == 1, place, arguments: String::new() };
    janitors.push(defined.add_for_now(tracefs).map_err(|error| error.located(&spec.name, 0..spec.name.len()))?);
    (spec.attr.pmu_type, spec.attr.config) = (pmu_type::TRACEPOINT, tracefs.id(&tracepoint).unwrap_or(0));
    spec.tracepoint = Some(tracepoint);
    Ok(())
}
