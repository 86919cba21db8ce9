//! Turns the text of `-e` into events of this machine.

use super::{modifiers, terms};
use crate::catalog::{Catalog, Source};
use crate::generic;
use crate::grammar::{self, Item, Word, WrittenEvent};
use crate::owner::Owner;
use crate::pmu::Pmu;
use crate::spec::{EventGroup, EventSpec, Probe};
use oxperf_base::{Pattern, Result};
use oxperf_format::attr::{Attr, AttrFlags, pmu_type};

/// What one name stands for: an event on each PMU that has it, or on each tracepoint that matches.
struct Found<'a> {
    specs: Vec<EventSpec>,
    /// The part of the name that has turned out to be modifiers.
    modifiers: Word<'a>,
}

impl<'a> Found<'a> {
    fn one(spec: EventSpec, modifiers: Word<'a>) -> Self {
        Self { specs: vec![spec], modifiers }
    }
}

/// The members of a written group that can be scheduled together.
struct Subgroup {
    /// The type of their PMU. `None` while all of them could join any.
    pmu_type: Option<u32>,
    members: Vec<EventSpec>,
}

impl Catalog {
    /// The groups that a list of events stands for, in order. An error points into `text`.
    pub fn parse(&self, text: &str) -> Result<Vec<EventGroup>> {
        let mut groups = Vec::new();
        for item in grammar::parse(text)? {
            match item {
                Item::Single(event) => groups.extend(self.event(&event)?.into_iter().map(EventGroup::alone)),
                Item::Group { name, events, modifiers } => {
                    let events = events.iter().map(|event| self.event(event)).collect::<Result<_>>()?;
                    for Subgroup { mut members, .. } in self.subgroups(events) {
                        for (index, member) in members.iter_mut().enumerate() {
                            modifiers::apply(modifiers, member, index == 0)?;
                        }
                        groups.push(EventGroup { name: Some(name.text().to_owned()), members });
                    }
                }
            }
        }
        Ok(groups)
    }

    /// A group cannot span PMUs, so one whose events exist on several becomes a group for each.
    fn subgroups(&self, events: Vec<Vec<EventSpec>>) -> Vec<Subgroup> {
        let mut groups: Vec<Subgroup> = Vec::new();
        for members in events {
            let is_spread = members.len() > 1 || self.is_hybrid();
            for member in members {
                let pmu_type = self.counting_pmu(&member).filter(|_| is_spread);
                let fits =
                    |group: &Subgroup| pmu_type.is_none() || group.pmu_type.is_none() || group.pmu_type == pmu_type;
                match groups.iter_mut().find(|group| fits(group)) {
                    Some(group) => {
                        group.pmu_type = group.pmu_type.or(pmu_type);
                        group.members.push(member);
                    }
                    None => groups.push(Subgroup { pmu_type, members: vec![member] }),
                }
            }
        }
        groups
    }

    fn on_pmu(&self, pmu: &Pmu, name: &str) -> EventSpec {
        EventSpec {
            cpus: pmu.cpus.clone(),
            core_kind: (pmu.is_core && self.is_hybrid()).then_some(pmu.pmu_type),
            is_uncore: pmu.is_uncore,
            ..EventSpec::new(name, Attr::new(pmu.pmu_type, 0))
        }
    }

    /// Tables are read only as far as it takes to find the name.
    fn find<'a>(&self, event: &WrittenEvent<'a>) -> Result<Found<'a>> {
        let pmus = self.pmus_named(event);
        if let Some(tracer) = pmus.iter().find(|pmu| pmu.is_tracer()) {
            let cause = format_args!("oxperf does not record or decode the traces of `{}`", tracer.name);
            return Err(event.name.error(cause).help("sample with `-e cycles`, or use perf for this"));
        }
        if !pmus.is_empty() {
            let by_terms = |last| self.by_terms(event, &pmus, last);
            return by_terms(Source::Given).or_else(|_| by_terms(Source::Fetched)).or_else(|_| by_terms(Source::Perf));
        }
        for last in Source::ALL {
            if let Some(found) = self.by_name_and_terms(event, last)? {
                return Ok(found);
            }
        }
        Err(self.unknown(event))
    }

    fn event(&self, event: &WrittenEvent) -> Result<Vec<EventSpec>> {
        let mut found = self.find(event)?;
        for spec in &mut found.specs {
            modifiers::apply(found.modifiers, spec, true)?;
            modifiers::apply(event.modifiers, spec, true)?;
        }
        Ok(found.specs)
    }

    /// The PMUs that `NAME/TERMS/` is written for, if its name is that of any.
    fn pmus_named(&self, event: &WrittenEvent) -> Vec<&Pmu> {
        if event.terms.is_none() {
            return Vec::new();
        }
        let name = event.name.text();
        if let Some(exact) = self.pmus().iter().find(|pmu| pmu.name == name) {
            return vec![exact];
        }
        let Ok(pattern) = Pattern::ignoring_case(name) else { return Vec::new() };
        let is_matched = |pmu: &Pmu| pmu.family_names().any(|name| pattern.matches(name));
        self.pmus().iter().filter(|pmu| is_matched(pmu) || (name == "cpu" && pmu.is_core)).collect()
    }

    /// `PMU/TERMS/`
    fn by_terms<'a>(&self, event: &WrittenEvent<'a>, pmus: &[&Pmu], last: Source) -> Result<Found<'a>> {
        let whole = event.whole.text();
        let mut specs = Vec::new();
        for pmu in pmus {
            let name = if pmu.is_core { whole.replacen(event.name.text(), &pmu.name, 1) } else { whole.to_owned() };
            let mut spec = self.on_pmu(pmu, &name);
            terms::apply(event.given_terms(), Some(pmu), self, last, &mut spec)?;
            specs.push(spec);
        }
        Ok(Found { specs, modifiers: event.name.nothing() })
    }

    /// `EVENT` or `EVENT/TERMS/`
    fn by_name_and_terms<'a>(&self, event: &WrittenEvent<'a>, last: Source) -> Result<Option<Found<'a>>> {
        let Some(mut found) = self.by_name(event, last)? else { return Ok(None) };
        // Without terms, a generic event needs nothing from sysfs.
        if !event.given_terms().is_empty() {
            for spec in &mut found.specs {
                terms::apply(event.given_terms(), self.pmu_of_type(spec.attr.pmu_type), self, last, spec)?;
            }
        }
        Ok(Some(found))
    }

    /// Tries each kind of name in turn.
    fn by_name<'a>(&self, event: &WrittenEvent<'a>, last: Source) -> Result<Option<Found<'a>>> {
        let (first, rest) = event.name.split(':');
        match first.text() {
            "mem" if !rest.is_empty() => {
                let (attr, modifiers) = generic::breakpoint(rest)?;
                return Ok(Some(Found::one(EventSpec::new(event.whole.text(), attr), modifiers)));
            }
            "kprobe" | "kretprobe" | "uprobe" | "uretprobe" if !rest.is_empty() => {
                return Ok(Some(Found::one(self.probe(event, first, rest)?, rest.nothing())));
            }
            _ => {}
        }
        if let Some(attr) = generic::named(first.text()) {
            return Ok(Some(Found { specs: self.on_each_core(event, attr), modifiers: rest }));
        }
        let aliased = self.aliased(event, last)?;
        if !aliased.is_empty() {
            return Ok(Some(Found { specs: aliased, modifiers: rest }));
        }
        if let Some(config) = generic::raw(first.text()) {
            return Ok(Some(Found {
                specs: self.on_each_core(event, Attr::new(pmu_type::RAW, config)),
                modifiers: rest,
            }));
        }
        let (second, modifiers) = rest.split(':');
        let tracepoints = self.tracepoints(first, second);
        if !tracepoints.is_empty() {
            return Ok(Some(Found { specs: tracepoints, modifiers }));
        }
        Ok(if last == Source::Fetched { self.by_libpfm(event) } else { None })
    }

    /// Where there are several kinds of core, an event's name says which it is on.
    fn name_on(&self, pmu: &Pmu, event: &WrittenEvent) -> String {
        if !(pmu.is_core && self.is_hybrid()) {
            return event.whole.text().to_owned();
        }
        let (name, modifiers) = event.name.split(':');
        let terms: String = event.written_terms().map(|terms| format!(",{terms}")).unwrap_or_default();
        format!("{}/{}{terms}/{}{}", pmu.name, name.text(), modifiers.text(), event.modifiers.text())
    }

    /// A generic or a raw event, once for each kind of core.
    fn on_each_core(&self, event: &WrittenEvent, attr: Attr) -> Vec<EventSpec> {
        let mut plain = EventSpec::new(event.whole.text(), attr);
        if matches!(attr.pmu_type, pmu_type::SOFTWARE | pmu_type::TOOL) {
            return vec![plain];
        }
        if !self.is_hybrid() {
            if let Some(pmu) = self.core_pmus().next() {
                terms::set_generic(attr, pmu, &mut plain);
            }
            return vec![plain];
        }
        let on_core = |pmu: &Pmu| {
            let mut spec = self.on_pmu(pmu, &self.name_on(pmu, event));
            match attr.pmu_type {
                pmu_type::RAW => spec.attr.config = attr.config,
                _ => terms::set_generic(attr, pmu, &mut spec),
            }
            spec
        };
        self.core_pmus().map(on_core).collect()
    }

    /// The event on each PMU that has one of this name. Empty if it could as well be a tracepoint.
    fn aliased(&self, event: &WrittenEvent, last: Source) -> Result<Vec<EventSpec>> {
        let (name, rest) = event.name.split(':');
        if self.vendor_events(name.text(), last).any(|known| known.owner == Owner::SomeCore) && self.is_hybrid() {
            let example = self.core_pmus().last().map_or("", |pmu| &pmu.name);
            return Err(name.error("nothing says which kind of core this event's table is for").help(format!(
                "keep Intel's mapfile.csv in the table's folder or in one above, or name the PMU: `{example}/{}/`",
                name.text()
            )));
        }
        let mut specs = Vec::new();
        for pmu in self.pmus() {
            if let Some(alias) = self.alias(pmu, name.text(), last)
                && (modifiers::are_all_modifiers(rest.text()) || self.tracefs().is_err())
            {
                let mut spec = self.on_pmu(pmu, &self.name_on(pmu, event));
                terms::apply_alias(&alias, pmu, event.given_terms(), &mut spec)?;
                specs.push(spec);
            }
        }
        Ok(specs)
    }

    fn tracepoints(&self, system: Word, name: Word) -> Vec<EventSpec> {
        if name.is_empty() {
            return Vec::new();
        }
        let Ok(tracefs) = self.tracefs() else { return Vec::new() };
        let mut specs = Vec::new();
        for tracepoint in tracefs.matching(system.text(), name.text()) {
            if let Some(id) = tracefs.id(&tracepoint) {
                let spec = EventSpec::new(&tracepoint.to_string(), Attr::new(pmu_type::TRACEPOINT, id));
                specs.push(EventSpec { tracepoint: Some(tracepoint), ..spec });
            }
        }
        specs
    }

    fn probe(&self, event: &WrittenEvent, kind: Word, target: Word) -> Result<EventSpec> {
        let is_user = kind.text().starts_with('u');
        let (pmu_name, option) =
            if is_user { ("uprobe", "CONFIG_UPROBE_EVENTS") } else { ("kprobe", "CONFIG_KPROBE_EVENTS") };
        let Some(pmu) = self.pmus().iter().find(|pmu| pmu.name == pmu_name) else {
            return Err(kind.error(format_args!("this kernel has no {pmu_name}s")).help(format!("it needs {option}")));
        };
        let (path, function) = if is_user { target.split(':') } else { (target.nothing(), target) };
        if function.is_empty() {
            return Err(function
                .error("expected a function")
                .help("write `uprobe:PATH:FUNCTION` or `kprobe:FUNCTION`"));
        }
        let mut spec = self.on_pmu(pmu, event.whole.text());
        let is_on_return = kind.text().contains("ret");
        spec.attr.config = is_on_return.into();
        spec.probe = Some(Probe {
            path: is_user.then(|| path.text().to_owned()),
            function: function.text().to_owned(),
            offset: 0,
        });
        Ok(spec)
    }

    fn by_libpfm<'a>(&self, event: &WrittenEvent<'a>) -> Option<Found<'a>> {
        let pfm = self.pfm()?;
        let name = event.name.text();
        // Its names have colons too, so what follows the last may or may not be our modifiers.
        let (encoded, modifiers) = if let Some((head, tail)) = name.rsplit_once(':')
            && modifiers::are_all_modifiers(tail)
            && let Some(encoded) = pfm.encode(head)
        {
            (encoded, event.name.from(head.len() + 1))
        } else {
            (pfm.encode(name)?, event.name.nothing())
        };
        // It also knows the generic events and tracepoints, by looser rules than ours.
        if encoded.pmu_type < pmu_type::RAW {
            return None;
        }
        let attr = Attr {
            config1: encoded.config1,
            config2: encoded.config2,
            flags: encoded.flags & (AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL),
            ..Attr::new(encoded.pmu_type, encoded.config)
        };
        let spec = match self.pmu_of_type(attr.pmu_type) {
            Some(pmu) => EventSpec { attr, ..self.on_pmu(pmu, event.whole.text()) },
            None => EventSpec::new(event.whole.text(), attr),
        };
        Some(Found::one(spec, modifiers))
    }
}
