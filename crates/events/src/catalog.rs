//! Turns the text of `-e` into events of this machine.

use crate::grammar::{self, Event, Item, Word};
use crate::metric::{self, Metric};
use crate::pfm::Pfm;
use crate::pmu::Pmu;
use crate::spec::{EventGroup, EventSpec, Probe};
use crate::tracefs::Tracefs;
use crate::vendor::Definitions;
use crate::{generic, modifiers, terms};
use oxperf_base::{Error, Machine, Pattern, Result};
use oxperf_format::attr::{Attr, AttrFlags, pmu_type};
use std::cell::OnceCell;
use std::path::PathBuf;

/// All that events can be named after. Each source is read when it is first needed.
pub struct Catalog {
    pub machine: Machine,
    pub metrics: Vec<Metric>,
    vendor: Definitions,
    pmus: OnceCell<Vec<Pmu>>,
    tracefs: OnceCell<Result<Tracefs>>,
    pfm: OnceCell<Option<Pfm>>,
}

impl Catalog {
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            metrics: metric::built_in(),
            vendor: Definitions::default(),
            pmus: OnceCell::new(),
            tracefs: OnceCell::new(),
            pfm: OnceCell::new(),
        }
    }

    /// With the events and metrics of JSON files, or folders of them. Their metrics replace those of the same name.
    pub fn with_files(machine: Machine, paths: &[PathBuf]) -> Result<Self> {
        let mut catalog = Self::new(machine);
        paths.iter().try_for_each(|path| catalog.vendor.read(path))?;
        for metric in std::mem::take(&mut catalog.vendor.metrics) {
            catalog.metrics.retain(|own| !own.name.eq_ignore_ascii_case(&metric.name));
            catalog.metrics.push(metric);
        }
        Ok(catalog)
    }

    pub(crate) fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| {
            let mut pmus = Pmu::all(&self.machine);
            for pmu in &mut pmus {
                let own = self.vendor.events.iter().filter(|(unit, _)| {
                    unit.as_ref()
                        .map_or(pmu.is_core, |unit| pmu.family_names().any(|name| name.eq_ignore_ascii_case(unit)))
                });
                pmu.vendor_aliases = own.map(|(_, alias)| alias.clone()).collect();
            }
            pmus
        })
    }

    /// Each PMU's type and name.
    pub fn pmu_types(&self) -> Vec<(u32, &str)> {
        self.pmus().iter().map(|pmu| (pmu.pmu_type, &*pmu.name)).collect()
    }

    fn core_pmus(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus().iter().filter(|pmu| pmu.is_core)
    }

    pub fn has_hardware_counters(&self) -> bool {
        self.core_pmus().next().is_some()
    }

    fn is_hybrid(&self) -> bool {
        self.core_pmus().nth(1).is_some()
    }

    pub fn tracefs(&self) -> Result<&Tracefs> {
        self.tracefs.get_or_init(|| Tracefs::open(&self.machine)).as_ref().map_err(Error::clone)
    }

    pub(crate) fn pfm(&self) -> Option<&Pfm> {
        self.pfm.get_or_init(Pfm::load).as_ref()
    }

    pub fn parse(&self, text: &str) -> Result<Vec<EventGroup>> {
        let mut groups = Vec::new();
        for item in grammar::parse(text)? {
            groups.extend(self.item(&item)?);
        }
        Ok(groups)
    }

    fn item(&self, item: &Item) -> Result<Vec<EventGroup>> {
        let Some(name) = item.group_name else {
            return Ok(self.event(&item.events[0])?.into_iter().map(EventGroup::alone).collect());
        };
        // A group cannot span PMUs, so one whose events exist on several becomes a group for each.
        let mut groups: Vec<(Option<u64>, Vec<EventSpec>)> = Vec::new();
        for event in &item.events {
            let members = self.event(event)?;
            let is_spread = members.len() > 1 || self.is_hybrid();
            for member in members {
                let owner =
                    Some(member.attr).filter(|_| is_spread && member.cpus.is_some()).map(|attr| match attr.pmu_type {
                        pmu_type::HARDWARE | pmu_type::HW_CACHE => attr.config >> 32,
                        other => other.into(),
                    });
                match groups.iter_mut().find(|(own, _)| owner.is_none() || own.is_none() || *own == owner) {
                    Some((own, members)) => {
                        *own = own.or(owner);
                        members.push(member);
                    }
                    None => groups.push((owner, vec![member])),
                }
            }
        }
        let finish = |(_, mut members): (_, Vec<EventSpec>)| {
            for (index, member) in members.iter_mut().enumerate() {
                modifiers::apply(item.modifiers, member, index == 0)?;
            }
            Ok(EventGroup { name: Some(name.text().to_owned()), members })
        };
        groups.into_iter().map(finish).collect()
    }

    fn on_pmu(pmu: &Pmu, name: &str) -> EventSpec {
        EventSpec {
            cpus: pmu.cpus.clone(),
            is_uncore: pmu.is_uncore,
            ..EventSpec::new(name, Attr::new(pmu.pmu_type, 0))
        }
    }

    fn event(&self, event: &Event) -> Result<Vec<EventSpec>> {
        let (name, whole) = (event.name.text(), event.whole.text());
        let given = event.terms.as_deref().unwrap_or_default();
        let (mut specs, own_modifiers) = match self.pmus_named(event) {
            pmus if pmus.is_empty() => {
                let (mut specs, modifiers) = self.named(event)?;
                for spec in &mut specs {
                    let pmu = self.pmus().iter().find(|pmu| !given.is_empty() && pmu.pmu_type == spec.attr.pmu_type);
                    terms::apply(given, pmu, false, spec)?;
                }
                (specs, modifiers)
            }
            pmus => {
                let on_pmu = |pmu: &Pmu| {
                    let mut spec = Self::on_pmu(
                        pmu,
                        &if pmu.is_core { whole.replacen(name, &pmu.name, 1) } else { whole.to_owned() },
                    );
                    terms::apply(given, Some(pmu), self.is_hybrid(), &mut spec).map(|()| spec)
                };
                (pmus.into_iter().map(on_pmu).collect::<Result<_>>()?, event.name.until(0))
            }
        };
        for spec in &mut specs {
            modifiers::apply(own_modifiers, spec, true)?;
            modifiers::apply(event.modifiers, spec, true)?;
        }
        Ok(specs)
    }

    fn pmus_named(&self, event: &Event) -> Vec<&Pmu> {
        if event.terms.is_none() {
            return Vec::new();
        }
        let name = event.name.text();
        match self.pmus().iter().find(|pmu| pmu.name == name) {
            Some(exact) => vec![exact],
            None => {
                let Ok(pattern) = Pattern::ignoring_case(name) else { return Vec::new() };
                let is_matched = |pmu: &Pmu| pmu.family_names().any(|name| pattern.matches(name));
                self.pmus().iter().filter(|pmu| is_matched(pmu) || (name == "cpu" && pmu.is_core)).collect()
            }
        }
    }

    /// An event that is not written as a PMU with terms. Also gives the modifiers that follow its name.
    fn named<'a>(&self, event: &Event<'a>) -> Result<(Vec<EventSpec>, Word<'a>)> {
        let (whole, (first, rest)) = (event.whole.text(), event.name.split(':'));
        let on_core = |pmu: &Pmu| {
            if self.is_hybrid() { format!("{}/{}/{}", pmu.name, first.text(), rest.text()) } else { whole.to_owned() }
        };
        match first.text() {
            "mem" if !rest.is_empty() => {
                return generic::breakpoint(rest)
                    .map(|(attr, modifiers)| (vec![EventSpec::new(whole, attr)], modifiers));
            }
            "kprobe" | "kretprobe" | "uprobe" | "uretprobe" if !rest.is_empty() => {
                return Ok((vec![self.probe(event, first, rest)?], rest.until(0)));
            }
            _ => {}
        }
        let is_modifiers = rest.text().chars().all(modifiers::is_modifier);
        let generic = generic::named(first.text());
        let aliased: Vec<_> = if generic.is_some() {
            Vec::new()
        } else {
            self.pmus().iter().filter_map(|pmu| Some((pmu, pmu.alias(first.text())?))).collect()
        };
        if !aliased.is_empty() && (is_modifiers || self.tracefs().is_err()) {
            let on_pmu = |(pmu, alias): (&Pmu, _)| {
                let mut spec = Self::on_pmu(pmu, &if pmu.is_core { on_core(pmu) } else { whole.to_owned() });
                terms::apply_alias(&alias, pmu, event.terms.as_deref().unwrap_or_default(), &mut spec).map(|()| spec)
            };
            return Ok((aliased.into_iter().map(on_pmu).collect::<Result<_>>()?, rest));
        }
        let raw = || generic::raw(first.text()).map(|config| Attr::new(pmu_type::RAW, config));
        if let Some(attr) = generic.or_else(raw) {
            if matches!(attr.pmu_type, pmu_type::SOFTWARE | pmu_type::TOOL) || !self.is_hybrid() {
                return Ok((vec![EventSpec::new(whole, attr)], rest));
            }
            let on_pmu = |pmu: &Pmu| {
                let attr = if attr.pmu_type == pmu_type::RAW {
                    Attr::new(pmu.pmu_type, attr.config)
                } else {
                    Attr::new(attr.pmu_type, attr.config | u64::from(pmu.pmu_type) << 32)
                };
                EventSpec { attr, ..Self::on_pmu(pmu, &on_core(pmu)) }
            };
            return Ok((self.core_pmus().map(on_pmu).collect(), rest));
        }
        let (second, modifiers) = rest.split(':');
        let tracepoints = self.tracepoints(first, second);
        if !tracepoints.is_empty() {
            return Ok((tracepoints, modifiers));
        }
        self.by_libpfm(event).ok_or_else(|| self.unknown(event))
    }

    fn tracepoints(&self, system: Word, name: Word) -> Vec<EventSpec> {
        let Some(tracefs) = (!name.is_empty()).then(|| self.tracefs().ok()).flatten() else { return Vec::new() };
        let spec = |tracepoint: crate::Tracepoint| {
            let spec = EventSpec::new(
                &format!("{}:{}", tracepoint.system, tracepoint.name),
                Attr::new(pmu_type::TRACEPOINT, tracefs.id(&tracepoint)?),
            );
            Some(EventSpec { tracepoint: Some(tracepoint), ..spec })
        };
        tracefs.matching(system.text(), name.text()).into_iter().filter_map(spec).collect()
    }

    fn probe(&self, event: &Event, kind: Word, target: Word) -> Result<EventSpec> {
        let is_user = kind.text().starts_with('u');
        let (pmu, option) =
            if is_user { ("uprobe", "CONFIG_UPROBE_EVENTS") } else { ("kprobe", "CONFIG_KPROBE_EVENTS") };
        let pmu =
            self.pmus().iter().find(|own| own.name == pmu).ok_or_else(|| {
                kind.error(format_args!("this kernel has no {pmu}s")).help(format!("it needs {option}"))
            })?;
        let (path, function) = if is_user { target.split(':') } else { (target.until(0), target) };
        if function.is_empty() {
            return Err(function
                .error("expected a function")
                .help("write `uprobe:PATH:FUNCTION` or `kprobe:FUNCTION`"));
        }
        let mut spec = Self::on_pmu(pmu, event.whole.text());
        spec.attr.config = kind.text().contains("ret").into();
        spec.probe = Some(Probe {
            path: is_user.then(|| path.text().to_owned()),
            function: function.text().to_owned(),
            offset: 0,
        });
        Ok(spec)
    }

    fn by_libpfm<'a>(&self, event: &Event<'a>) -> Option<(Vec<EventSpec>, Word<'a>)> {
        let (pfm, name) = (self.pfm()?, event.name.text());
        let own_end = name.rfind(':').filter(|colon| name[colon + 1..].chars().all(modifiers::is_modifier));
        let (encoded, modifiers) = (own_end
            .and_then(|end| Some((pfm.encode(&name[..end])?, event.name.from(end + 1)))))
        .or_else(|| Some((pfm.encode(name)?, event.name.until(0))))?;
        let mut attr =
            Attr { config1: encoded.config1, config2: encoded.config2, ..Attr::new(encoded.pmu_type, encoded.config) };
        attr.flags = encoded.flags & (AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL);
        let pmu = self.pmus().iter().find(|pmu| pmu.pmu_type == attr.pmu_type);
        let spec = pmu.map_or_else(
            || EventSpec::new(event.whole.text(), attr),
            |pmu| EventSpec { attr, ..Self::on_pmu(pmu, event.whole.text()) },
        );
        // libpfm4 also knows the generic events and tracepoints, by looser rules than ours.
        matches!(attr.pmu_type, pmu_type::RAW | pmu_type::BREAKPOINT..).then(|| (vec![spec], modifiers))
    }

    fn unknown(&self, event: &Event) -> Error {
        let (first, rest) = event.name.split(':');
        let cure = "`oxperf list` shows the events of this machine";
        if self.vendor.events.iter().any(|(_, alias)| alias.name.eq_ignore_ascii_case(first.text())) {
            return first.error("this machine does not have the PMU that counts this event").help(cure);
        }
        if !rest.text().chars().all(modifiers::is_modifier) {
            let word = event.name.until(first.text().len() + 1 + rest.split(':').0.text().len());
            let all = match self.tracefs() {
                Ok(tracefs) => tracefs.matching("*", "*"),
                Err(error) => return error,
            };
            let names: Vec<String> =
                all.iter().map(|tracepoint| format!("{}:{}", tracepoint.system, tracepoint.name)).collect();
            let option = match first.text() {
                "syscalls" => "; `syscalls` needs CONFIG_FTRACE_SYSCALLS",
                "kvm" => "; `kvm` needs the kvm module to be loaded",
                "lock" => "; `lock:contention_begin` needs Linux 5.19",
                _ => "",
            };
            return word.error("unknown tracepoint").suggest(
                word.text(),
                names.iter().map(String::as_str),
                &format!("`oxperf list tracepoint` shows them all{option}"),
            );
        }
        let listed = crate::list::named_events(self);
        let names = listed
            .iter()
            .flat_map(|entry| entry.spellings())
            .chain(self.pmus().iter().filter(|_| event.terms.is_some()).map(|pmu| &*pmu.name));
        first.error(if event.terms.is_some() { "unknown PMU or event" } else { "unknown event" }).suggest(
            first.text(),
            names,
            cure,
        )
    }
}
