//! The terms between an event's slashes.

use crate::catalog::{Catalog, Source};
use crate::generic;
use crate::grammar::{self, Term};
use crate::pmu::{Alias, FieldError, Pmu, config_word};
use crate::spec::{CallGraph, EventSpec, Rate};
use oxperf_base::text::parse_number;
use oxperf_base::{Error, Result};
use oxperf_format::attr::{Attr, pmu_type};

const COMMON: [&str; 14] = [
    "config",
    "config1",
    "config2",
    "config3",
    "config4",
    "name",
    "period",
    "freq",
    "call-graph",
    "stack-size",
    "max-stack",
    "inherit",
    "no-inherit",
    "cpu",
];
const UNSUPPORTED: [&str; 11] = [
    "time",
    "branch_type",
    "nr",
    "overwrite",
    "no-overwrite",
    "percore",
    "aux-output",
    "aux-action",
    "aux-sample-size",
    "metric-id",
    "ratio-to-prev",
];

fn number(term: &Term) -> Result<u64> {
    let Some(value) = term.value else { return Ok(1) };
    parse_number(value.text())
        .ok_or_else(|| value.error("expected a number").help("write it in decimal, or in hexadecimal after `0x`"))
}

/// `pmu` is the PMU whose fields and events may be named, with those of the tables up to `last`.
pub fn apply(terms: &[Term], pmu: Option<&Pmu>, catalog: &Catalog, last: Source, event: &mut EventSpec) -> Result<()> {
    // An event's name gives defaults, which the other terms override wherever they stand.
    let mut settings = Vec::new();
    for term in terms {
        let Some(pmu) = pmu else {
            settings.push(term);
            continue;
        };
        match named_event(term, pmu, catalog, last) {
            Some(Named::Alias(alias)) => apply_alias(&alias, pmu, terms, event)?,
            Some(Named::Raw(config)) => event.attr.config = config,
            Some(Named::Generic(attr)) => {
                let generic = EventSpec::new("", attr);
                event.unit = generic.unit;
                event.scale = generic.scale;
                set_generic(attr, pmu, event);
            }
            None => settings.push(term),
        }
    }
    for term in settings {
        let is_unknown = |pmu: &&Pmu| term.value.is_none() && !is_setting(term.name.text(), pmu);
        if let Some(pmu) = pmu.filter(is_unknown) {
            return Err(unknown_term(term, Some(pmu), &catalog.vendor_names_of(pmu, last)));
        }
        apply_setting(term, pmu, event)?;
    }
    Ok(())
}

fn is_setting(name: &str, pmu: &Pmu) -> bool {
    COMMON.contains(&name) || UNSUPPORTED.contains(&name) || pmu.has_field(name)
}

/// Where there are several kinds of core, a generic event has its PMU in the high half of its config.
pub fn set_generic(generic: Attr, pmu: &Pmu, event: &mut EventSpec) {
    event.attr.pmu_type = generic.pmu_type;
    event.attr.config = generic.config | u64::from(event.core_kind.unwrap_or(0)) << 32;
    // The drivers of x86 have always taken that.
    if pmu.is_core && !pmu.name.starts_with("cpu") {
        let mut native = EventSpec::new("", Attr::default());
        let alias = generic::native_names(&generic).iter().find_map(|name| pmu.alias(name));
        let is_known = alias.is_some_and(|alias| apply_alias(&alias, pmu, &[], &mut native).is_ok());
        event.native_code = is_known.then_some((pmu.pmu_type, native.attr.config));
    }
}

/// A term that names a whole event, and sets no field.
enum Named {
    Alias(Alias),
    Generic(Attr),
    Raw(u64),
}

fn named_event(term: &Term, pmu: &Pmu, catalog: &Catalog, last: Source) -> Option<Named> {
    let name = match term.value {
        None if !is_setting(term.name.text(), pmu) => term.name.text(),
        Some(value) if term.name.text() == "event" && parse_number(value.text()).is_none() => value.text(),
        _ => return None,
    };
    let is_of_this_pmu = |attr: &Attr| match attr.pmu_type {
        pmu_type::HARDWARE | pmu_type::HW_CACHE => pmu.is_core,
        other => other == pmu.pmu_type,
    };
    (catalog.alias(pmu, name, last).map(Named::Alias))
        .or_else(|| generic::named(name).filter(is_of_this_pmu).map(Named::Generic))
        .or_else(|| generic::raw(name).map(Named::Raw))
}

/// `given` are the user's terms, which must fill in the alias's parameters.
pub fn apply_alias(alias: &Alias, pmu: &Pmu, given: &[Term], event: &mut EventSpec) -> Result<()> {
    let in_alias = |error: Error| {
        Error::new(format!("the event `{}` of the PMU `{}` cannot be used: {error}", alias.name, pmu.name))
    };
    if let Some(obstacle) = &alias.obstacle {
        return Err(in_alias(Error::new(obstacle)).help("`oxperf list pmu` shows the events that the kernel names"));
    }
    for term in grammar::parse_terms(&alias.terms).map_err(in_alias)? {
        let name = term.name.text();
        if term.value.is_none_or(|value| value.text() != "?") {
            apply_setting(&term, Some(pmu), event).map_err(in_alias)?;
        } else if !given.iter().any(|filled| filled.name.text() == name) {
            let help = format!("write `{}/{},{name}=N/`", pmu.name, alias.name);
            return Err(Error::new(format!("the event `{}` needs a value for `{name}`", alias.name)).help(help));
        }
    }
    event.unit = alias.unit.clone();
    event.scale = alias.scale.unwrap_or(1.0);
    event.caveat.clone_from(&alias.caveat);
    Ok(())
}

fn apply_setting(term: &Term, pmu: Option<&Pmu>, event: &mut EventSpec) -> Result<()> {
    let name = term.name.text();
    let text = || {
        term.value
            .map(|value| value.text())
            .ok_or_else(|| term.name.error("this term needs a value").help(format!("write `{name}=VALUE`")))
    };
    if let Some(word) = config_word(&mut event.attr, name) {
        *word = number(term)?;
        return Ok(());
    }
    match name {
        "name" => event.name = oxperf_base::text::printable(text()?).into_owned(),
        "period" => event.rate = Some(Rate::Period(number(term)?)),
        "freq" => event.rate = Some(Rate::Frequency(number(term)?)),
        "call-graph" => event.call_graph = Some(CallGraph::parse(text()?)?),
        "stack-size" => event.call_graph = Some(CallGraph::parse(&format!("dwarf,{}", text()?))?),
        "max-stack" => event.attr.sample_max_stack = number(term)?.min(u16::MAX.into()) as u16,
        "inherit" | "no-inherit" => event.inherits = Some((number(term)? != 0) == (name == "inherit")),
        "cpu" => {
            event.cpus = Some(
                oxperf_base::machine::parse_cpus(text()?)
                    .ok_or_else(|| term.name.error("invalid list of CPUs").help("write `cpu=2` or `cpu=0-3`"))?,
            )
        }
        _ => set_field(term, pmu, &mut event.attr)?,
    }
    Ok(())
}

/// Sets one of the PMU's bit fields.
fn set_field(term: &Term, pmu: Option<&Pmu>, attr: &mut Attr) -> Result<()> {
    let name = term.name.text();
    // A name that is unknown is the first mistake to tell of, whatever its value.
    let value = number(term);
    let outcome = match pmu {
        // Tables have one name for what most of Intel's uncore calls otherwise.
        Some(pmu) if name == "cmask" && !pmu.has_field(name) => {
            pmu.set_field("thresh", value.clone().unwrap_or(0), attr)
        }
        Some(pmu) => pmu.set_field(name, value.clone().unwrap_or(0), attr),
        None => Err(FieldError::Unknown),
    };
    match outcome {
        Ok(()) => value.map(drop),
        Err(FieldError::TooLarge { largest }) => {
            let place = term.value.unwrap_or(term.name);
            Err(place.error(format_args!("too large for `{name}`")).help(format!("the largest value is {largest:#x}")))
        }
        Err(FieldError::Unknown) if UNSUPPORTED.contains(&name) => {
            let error = term.name.error(format_args!("oxperf does not support the term `{name}`"));
            Err(error.help("leave it out, or use the option that does the same for all events"))
        }
        Err(FieldError::Unknown) => Err(unknown_term(term, pmu, &[])),
    }
}

fn unknown_term(term: &Term, pmu: Option<&Pmu>, vendor_names: &[&str]) -> Error {
    let fields = pmu.map(Pmu::field_names).unwrap_or_default();
    let aliases = pmu.map(Pmu::aliases).unwrap_or_default();
    let terms: Vec<&str> = fields.iter().map(String::as_str).chain(COMMON).collect();
    let known =
        terms.iter().copied().chain(aliases.iter().map(|alias| &*alias.name)).chain(vendor_names.iter().copied());
    term.name.error("unknown term or event").suggest(
        term.name.text(),
        known,
        &format!("the terms are {}; `oxperf list --fetch` downloads the vendor's events", terms.join(", ")),
    )
}
