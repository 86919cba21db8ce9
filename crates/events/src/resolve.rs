//! Turns the text of `-e` into events of this machine.

use crate::catalog::Catalog;
use crate::grammar::{self, Item, Word, WrittenEvent};
use crate::pmu::{Pmu, on_core_pmu};
use crate::spec::{EventGroup, EventSpec, Probe};
use crate::{generic, list, modifiers, terms};
use oxperf_base::{Error, Pattern, Result};
use oxperf_format::attr::{Attr, AttrFlags, pmu_type};

const LIST_THEM: &str = "`oxperf list` shows the events of this machine";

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
    pmu_type: Option<u64>,
    members: Vec<EventSpec>,
}

fn on_pmu(pmu: &Pmu, name: &str) -> EventSpec {
    EventSpec { cpus: pmu.cpus.clone(), is_uncore: pmu.is_uncore, ..EventSpec::new(name, Attr::new(pmu.pmu_type, 0)) }
}

/// A generic event has its PMU in the high half of its config.
fn counting_pmu_type(attr: &Attr) -> u64 {
    match attr.pmu_type {
        pmu_type::HARDWARE | pmu_type::HW_CACHE => attr.config >> 32,
        other => other.into(),
    }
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

    /// Groups events as `{...}:W` does. Each list is what one name stands for.
    pub fn weak_groups(&self, events: Vec<Vec<EventSpec>>) -> Vec<EventGroup> {
        let mut groups = Vec::new();
        for Subgroup { mut members, .. } in self.subgroups(events) {
            for member in &mut members {
                member.is_weak = true;
            }
            groups.push(EventGroup { name: Some(String::new()), members });
        }
        groups
    }

    /// A group cannot span PMUs, so one whose events exist on several becomes a group for each.
    fn subgroups(&self, events: Vec<Vec<EventSpec>>) -> Vec<Subgroup> {
        let mut groups: Vec<Subgroup> = Vec::new();
        for members in events {
            let is_spread = members.len() > 1 || self.is_hybrid();
            for member in members {
                let pmu_type = (is_spread && member.cpus.is_some()).then(|| counting_pmu_type(&member.attr));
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

    fn event(&self, event: &WrittenEvent) -> Result<Vec<EventSpec>> {
        let pmus = self.pmus_named(event);
        let mut found = if pmus.is_empty() { self.by_name_and_terms(event)? } else { self.by_terms(event, &pmus)? };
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
    fn by_terms<'a>(&self, event: &WrittenEvent<'a>, pmus: &[&Pmu]) -> Result<Found<'a>> {
        let whole = event.whole.text();
        let mut specs = Vec::new();
        for pmu in pmus {
            let name = if pmu.is_core { whole.replacen(event.name.text(), &pmu.name, 1) } else { whole.to_owned() };
            let mut spec = on_pmu(pmu, &name);
            terms::apply(event.given_terms(), Some(pmu), self.is_hybrid(), &mut spec)?;
            specs.push(spec);
        }
        Ok(Found { specs, modifiers: event.name.nothing() })
    }

    /// `EVENT` or `EVENT/TERMS/`
    fn by_name_and_terms<'a>(&self, event: &WrittenEvent<'a>) -> Result<Found<'a>> {
        let mut found = self.by_name(event)?;
        // Without terms, a generic event needs nothing from sysfs.
        if !event.given_terms().is_empty() {
            for spec in &mut found.specs {
                terms::apply(event.given_terms(), self.pmu_of_type(spec.attr.pmu_type), false, spec)?;
            }
        }
        Ok(found)
    }

    /// Tries each kind of name in turn.
    fn by_name<'a>(&self, event: &WrittenEvent<'a>) -> Result<Found<'a>> {
        let (first, rest) = event.name.split(':');
        match first.text() {
            "mem" if !rest.is_empty() => {
                let (attr, modifiers) = generic::breakpoint(rest)?;
                return Ok(Found::one(EventSpec::new(event.whole.text(), attr), modifiers));
            }
            "kprobe" | "kretprobe" | "uprobe" | "uretprobe" if !rest.is_empty() => {
                return Ok(Found::one(self.probe(event, first, rest)?, rest.nothing()));
            }
            _ => {}
        }
        if let Some(attr) = generic::named(first.text()) {
            return Ok(Found { specs: self.on_each_core(event, attr), modifiers: rest });
        }
        let aliased = self.aliased(event)?;
        if !aliased.is_empty() {
            return Ok(Found { specs: aliased, modifiers: rest });
        }
        if let Some(config) = generic::raw(first.text()) {
            return Ok(Found { specs: self.on_each_core(event, Attr::new(pmu_type::RAW, config)), modifiers: rest });
        }
        let (second, modifiers) = rest.split(':');
        let tracepoints = self.tracepoints(first, second);
        if !tracepoints.is_empty() {
            return Ok(Found { specs: tracepoints, modifiers });
        }
        self.by_libpfm(event).ok_or_else(|| self.unknown(event))
    }

    /// Where there are several kinds of core, an event's name says which it is on.
    fn name_on(&self, pmu: &Pmu, event: &WrittenEvent) -> String {
        if !(pmu.is_core && self.is_hybrid()) {
            return event.whole.text().to_owned();
        }
        let (name, modifiers) = event.name.split(':');
        format!("{}/{}/{}", pmu.name, name.text(), modifiers.text())
    }

    /// A generic or a raw event, once for each kind of core.
    fn on_each_core(&self, event: &WrittenEvent, attr: Attr) -> Vec<EventSpec> {
        if matches!(attr.pmu_type, pmu_type::SOFTWARE | pmu_type::TOOL) || !self.is_hybrid() {
            return vec![EventSpec::new(event.whole.text(), attr)];
        }
        let on_core = |pmu: &Pmu| {
            let attr = match attr.pmu_type {
                pmu_type::RAW => Attr::new(pmu.pmu_type, attr.config),
                generic => Attr::new(generic, on_core_pmu(attr.config, pmu)),
            };
            EventSpec { attr, ..on_pmu(pmu, &self.name_on(pmu, event)) }
        };
        self.core_pmus().map(on_core).collect()
    }

    /// The event on each PMU that has one of this name. Empty if it could as well be a tracepoint.
    fn aliased(&self, event: &WrittenEvent) -> Result<Vec<EventSpec>> {
        let (name, rest) = event.name.split(':');
        let mut specs = Vec::new();
        for pmu in self.pmus() {
            if let Some(alias) = pmu.alias(name.text())
                && (modifiers::are_all_modifiers(rest.text()) || self.tracefs().is_err())
            {
                let mut spec = on_pmu(pmu, &self.name_on(pmu, event));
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
        let mut spec = on_pmu(pmu, event.whole.text());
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
            Some(pmu) => EventSpec { attr, ..on_pmu(pmu, event.whole.text()) },
            None => EventSpec::new(event.whole.text(), attr),
        };
        Some(Found::one(spec, modifiers))
    }

    /// Says why a name was not found, and what was perhaps meant.
    fn unknown(&self, event: &WrittenEvent) -> Error {
        let (first, rest) = event.name.split(':');
        if self.has_vendor_event(first.text()) {
            return first.error("this machine does not have the PMU that counts this event").help(LIST_THEM);
        }
        if !modifiers::are_all_modifiers(rest.text()) {
            let (second, _) = rest.split(':');
            return self
                .unknown_tracepoint(event.name.until(first.text().len() + 1 + second.text().len()), first.text());
        }
        let listed = list::named_events(self);
        let mut names: Vec<&str> = listed.iter().flat_map(list::Entry::spellings).collect();
        let mut cause = "unknown event";
        if event.terms.is_some() {
            names.extend(self.pmus().iter().map(|pmu| &*pmu.name));
            cause = "unknown PMU or event";
        }
        first.error(cause).suggest(first.text(), names, LIST_THEM)
    }

    fn unknown_tracepoint(&self, word: Word, system: &str) -> Error {
        let names: Vec<String> = match self.tracefs() {
            Ok(tracefs) => tracefs.matching("*", "*").iter().map(ToString::to_string).collect(),
            Err(error) => return error,
        };
        let option = match system {
            "syscalls" => "; `syscalls` needs CONFIG_FTRACE_SYSCALLS",
            "kvm" => "; `kvm` needs the kvm module to be loaded",
            "lock" => "; `lock:contention_begin` needs Linux 5.19",
            _ => "",
        };
        let help = format!("`oxperf list tracepoint` shows them all{option}");
        word.error("unknown tracepoint").suggest(word.text(), names.iter().map(String::as_str), &help)
    }
}
