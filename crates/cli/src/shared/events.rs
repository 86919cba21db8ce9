//! `-e`, and the flags that apply to the events before them.

use crate::invocation::Invocation;
use clap::Args;
use oxperf_base::{Error, Machine, Result};
use oxperf_capture::target::Target;
use oxperf_events::{Catalog, EventGroup, EventSpec};
use std::path::PathBuf;

#[derive(Args, Clone, Debug, Default)]
pub struct CatalogFlags {
    /// Add the events and metrics of a JSON file in perf's format, or of a folder of them [env: OXPERF_EVENTS_FILES]
    #[arg(long, value_name = "FILE")]
    events_file: Vec<PathBuf>,
}

impl CatalogFlags {
    pub fn catalog(&self) -> Result<Catalog> {
        let listed = std::env::var_os("OXPERF_EVENTS_FILES").unwrap_or_default();
        let paths =
            std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).chain(self.events_file.clone());
        Catalog::with_files(Machine::running(), &paths.collect::<Vec<_>>())
    }
}

/// Read from the command line in their order, by [`EventFlags::groups`].
#[derive(Args, Clone, Debug, Default)]
pub struct EventFlags {
    /// The events, such as `cycles:u,{instructions,branches}`; `oxperf list` shows them
    #[arg(short, long, value_name = "EVENTS", alias = "pfm-events")]
    pub event: Vec<String>,
    /// Keep only what passes this filter, for the events of the last -e
    #[arg(long, value_name = "FILTER")]
    filter: Vec<String>,
    /// Confine the events so far to cgroups: one name for all, or one for each
    #[arg(short = 'G', long, value_name = "NAME,...")]
    pub cgroup: Vec<String>,
    #[command(flatten)]
    pub files: CatalogFlags,
}

fn specs(groups: &mut [EventGroup]) -> Vec<&mut EventSpec> {
    groups.iter_mut().flat_map(|group| &mut group.members).collect()
}

pub fn require_cpus(target: &Target, flag: &str) -> Result<()> {
    target.is_cpus().then_some(()).ok_or_else(|| {
        Error::new(format!("`{flag}` works on CPUs, not on a command or a process")).help("add `-a`, or `-C LIST`")
    })
}

impl EventFlags {
    /// `default` is used if there is no `-e`.
    pub fn groups(
        &self,
        invocation: &Invocation,
        catalog: &Catalog,
        target: &Target,
        default: Option<&str>,
    ) -> Result<Vec<EventGroup>> {
        let mut groups =
            default.filter(|_| self.event.is_empty()).map_or(Ok(Vec::new()), |default| catalog.parse(default))?;
        let (mut last_start, mut confined) = (0, 0);
        for (flag, value) in &invocation.line.flags {
            let value = value.as_deref().unwrap_or_default().to_string_lossy();
            match &**flag {
                "--event" => {
                    last_start = groups.len();
                    groups.extend(catalog.parse(&value)?);
                }
                "--filter" | "--cgroup" if groups.is_empty() => {
                    return Err(Error::new(format!("`{flag}` applies to the events before it, and there are none"))
                        .help(format!("put `-e EVENT` before `{flag}`")));
                }
                "--filter" => {
                    specs(&mut groups[last_start..]).into_iter().for_each(|spec| spec.filters.push(value.to_string()))
                }
                "--cgroup" => {
                    require_cpus(target, "-G")?;
                    let (names, mut specs): (Vec<&str>, _) =
                        (value.split(',').collect(), specs(&mut groups).split_off(confined));
                    if names.len() > specs.len() {
                        return Err(Error::new(format!(
                            "`-G` names {} cgroups for {} events",
                            names.len(),
                            specs.len()
                        ))
                        .help("repeat the events, or use `stat --for-each-cgroup`"));
                    }
                    let count = if names.len() == 1 { specs.len() } else { names.len() };
                    specs
                        .iter_mut()
                        .zip(names.iter().cycle().take(count))
                        .for_each(|(spec, name)| spec.cgroup = (!name.is_empty()).then(|| (*name).to_owned()));
                    confined += count;
                }
                _ => {}
            }
        }
        specs(&mut groups).into_iter().try_for_each(locate_probe)?;
        if !target.is_cpus() {
            specs(&mut groups).into_iter().try_for_each(|spec| {
                oxperf_capture::probes::make_inheritable(spec, catalog, &mut invocation.janitors.borrow_mut())
            })?;
        }
        Ok(groups)
    }
}

/// Finds where in its file a uprobe's function is.
pub fn locate_probe(spec: &mut EventSpec) -> Result<()> {
    let Some(probe) = &mut spec.probe else { return Ok(()) };
    if let Some((function, offset)) = probe
        .function
        .split_once('+')
        .and_then(|(function, offset)| Some((function, oxperf_base::text::parse_number(offset)?)))
    {
        (probe.function, probe.offset) = (function.to_owned(), offset);
    }
    if let Some(path) = &probe.path {
        let points = oxperf_runner::probe_points::Program::open(path.as_ref())?.function(&probe.function)?;
        if points.len() > 1 {
            return Err(Error::new(format!("{path} has {} functions called `{}`", points.len(), probe.function))
                .help("`oxperf probe -x` makes one event of them all"));
        }
        probe.offset += points[0].offset;
    }
    Ok(())
}
