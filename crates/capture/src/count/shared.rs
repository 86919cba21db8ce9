//! `--bpf-counters`: one set of events on each CPU, whose counts a program divides among the cgroups.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use foldhash::HashMap;
use oxperf_bpf::cgroup_counters::Divider;
use oxperf_events::Catalog;
use oxperf_format::stat::{Count, Place, Slot};
use oxperf_format::{Error, Result};
use rustix::fs::inotify;

use super::{Config, Counters, Layout, Source};
use crate::cgroup::{Cgroup, Hierarchy, Selector};
use crate::{Notice, Notify, bpf};

pub struct SharedCounters {
    layout: Layout,
    divider: Divider,
    counters: Counters,
    hierarchy: Hierarchy,
    selector: Selector,
    /// By cgroup: the nearest monitored one around it.
    outer: Vec<Option<usize>>,
    /// The ids of those that are monitored, and the row of each in the order in which the divider got them.
    known: foldhash::HashSet<u64>,
    rows: Vec<usize>,
    has_warned: bool,
    /// Tells of new cgroups.
    watcher: Arc<OwnedFd>,
    /// What came out of the kernel while room was being made.
    unread: Vec<(u32, usize, usize, Count)>,
}

impl SharedCounters {
    pub fn open(config: &Config, selector: &Selector, catalog: &Catalog, notify: Notify) -> Result<Self> {
        let mut plain = Layout::plan(config, catalog, None)?;
        if let Some(spec) = plain.events.iter().find(|spec| spec.is_uncore) {
            return Err(Error::new(format!("`{}` counts for a whole socket, not for cgroups", spec.name))
                .help("count it in a run of its own"));
        }
        let (kernel, cgroups) = (bpf::kernel(&catalog.machine)?, std::mem::take(&mut plain.cgroups));
        let hierarchy = Hierarchy::find(&catalog.machine)?;
        // All cgroups but the root have the controller, or none has.
        cgroups
            .iter()
            .find(|cgroup| cgroup.level > 0)
            .map_or(Ok(()), |cgroup| hierarchy.check_controller(cgroup, kernel.cpus[0]))?;
        let counters = Counters::open_layout(plain, config, catalog, notify)?;
        let (layout, events) = (counters.layout.clone(), counters.layout.events.len());
        let divider = Divider::new(kernel, events)?;
        for (place, row) in layout.places.iter().zip(counters.counters.chunks(events.max(1))) {
            let Place::Cpu(cpu) = place else { continue };
            let open =
                row.iter().enumerate().filter_map(|(event, counter)| Some((event, counter.descriptor.as_ref()?)));
            open.into_iter().try_for_each(|(event, descriptor)| divider.add_event(*cpu, event, descriptor.as_fd()))?;
        }
        let watcher = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK);
        let watcher = Arc::new(watcher.map_err(|error| {
            Error::io("cannot watch for new cgroups", error).help("raise fs.inotify.max_user_instances")
        })?);
        let (outer, known, rows, unread) = Default::default();
        let mut shared = Self {
            layout,
            divider,
            counters,
            hierarchy,
            selector: selector.clone(),
            outer,
            known,
            rows,
            has_warned: false,
            watcher,
            unread,
        };
        shared.monitor(cgroups)?;
        shared.look_for_changes(notify);
        Ok(shared)
    }

    fn monitor(&mut self, cgroups: Vec<Cgroup>) -> Result<()> {
        let places: Vec<(u64, u32)> = cgroups.iter().map(|cgroup| (cgroup.id, cgroup.level)).collect();
        self.divider
            .monitor(&places, &mut |cpu, cgroup, event, count| self.unread.push((cpu, cgroup, event, count)))?;
        for cgroup in cgroups {
            // One that was removed and made again goes on in its row.
            let row = self
                .layout
                .cgroups
                .iter()
                .position(|own| own.path() == cgroup.path())
                .unwrap_or(self.layout.cgroups.len());
            self.known.insert(cgroup.id);
            self.rows.push(row);
            self.layout.cgroups.extend((row == self.layout.cgroups.len()).then_some(cgroup));
        }
        let rows: HashMap<&std::path::Path, usize> = self.layout.cgroups.iter().map(Cgroup::path).zip(0..).collect();
        self.outer = self
            .layout
            .cgroups
            .iter()
            .map(|cgroup| cgroup.path().ancestors().skip(1).find_map(|path| rows.get(path).copied()))
            .collect();
        Ok(())
    }
}

impl Source for SharedCounters {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn start(&mut self) -> Result<()> {
        self.counters.start()
    }

    fn switch(&mut self, on: bool, event: Option<&str>) -> Result<bool> {
        self.counters.switch(on, event)
    }

    fn read(&mut self, each: &mut dyn FnMut(Slot, Count), _: Notify) -> Result<()> {
        let places: HashMap<u32, usize> = self
            .layout
            .places
            .iter()
            .zip(0..)
            .filter_map(|(place, index)| if let Place::Cpu(cpu) = place { Some((*cpu, index)) } else { None })
            .collect();
        let mut deliver = |cpu, number: usize, event, count| {
            let around = std::iter::successors(Some(self.rows[number]), |cgroup| self.outer[*cgroup]);
            places
                .get(&cpu)
                .inspect(|place| around.for_each(|cgroup| each(Slot { place: **place, cgroup, event }, count)));
        };
        self.unread.drain(..).for_each(|(cpu, cgroup, event, count)| deliver(cpu, cgroup, event, count));
        self.divider.read(&mut deliver);
        Ok(())
    }

    fn watcher(&self) -> Option<Arc<OwnedFd>> {
        Some(self.watcher.clone())
    }

    fn look_for_changes(&mut self, notify: Notify) {
        while rustix::io::read(&self.watcher, &mut [0; 4096]).is_ok() {}
        let mut is_blind = false;
        // Each is watched before its children are listed, so that none falls between.
        let mut new = self.hierarchy.walk(|path| {
            is_blind |=
                inotify::add_watch(&self.watcher, path, inotify::WatchFlags::CREATE) == Err(rustix::io::Errno::NOSPC)
        });
        new.retain(|cgroup| !self.known.contains(&cgroup.id) && self.selector.selects(cgroup));
        let outcome = match is_blind {
            _ if !new.is_empty() => self.monitor(new),
            true => Err(Error::new("cannot watch every cgroup for new ones").help("raise fs.inotify.max_user_watches")),
            false => Ok(()),
        };
        if let Err(error) = outcome
            && !std::mem::replace(&mut self.has_warned, true)
        {
            notify(Notice::Warning(format!("new cgroups are counted only as part of those around them: {error}")));
        }
    }
}
