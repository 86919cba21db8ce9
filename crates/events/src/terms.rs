//! The terms between an event's slashes.

use crate::generic;
use crate::grammar::{self, Term};
use crate::pmu::{Alias, FieldError, Pmu, config_word, on_core_pmu};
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

/// `pmu` is the PMU whose fields and events may be named. `is_hybrid` says that generic events must name it too.
pub fn apply(terms: &[Term], pmu: Option<&Pmu>, is_hybrid: bool, event: &mut EventSpec) -> Result<()> {
    // An event's name gives defaults, which the other terms override wherever they stand.
    let mut settings = Vec::new();
    for term in terms {
        let Some(pmu) = pmu else {
            settings.push(term);
            continue;
        };
        match named_event(term, pmu) {
            Some(Named::Alias(alias)) => apply_alias(&alias, pmu, terms, event)?,
            Some(Named::Raw(config)) => event.attr.config = config,
            Some(Named::Generic(attr)) => {
                let is_hardware = matches!(attr.pmu_type, pmu_type::HARDWARE | pmu_type::HW_CACHE);
                let generic = EventSpec::new("", attr);
                event.unit = generic.unit;
                event.scale = generic.scale;
                event.attr.pmu_type = attr.pmu_type;
                event.attr.config = if is_hybrid && is_hardware { on_core_pmu(attr.config, pmu) } else { attr.config };
            }
            None => settings.push(term),
        }
    }
    for term in settings {
        apply_setting(term, pmu, event)?;
    }
    Ok(())
}

/// A term that names a whole event, and sets no field.
enum Named {
    Alias(Alias),
    Generic(Attr),
    Raw(u64),
}

fn named_event(term: &Term, pmu: &Pmu) -> Option<Named> {
    let name = match term.value {
        None if !COMMON.contains(&term.name.text())
            && !pmu.field_names().iter().any(|field| field == term.name.text()) =>
        {
            term.name.text()
        }
        Some(value) if term.name.text() == "event" && parse_number(value.text()).is_none() => value.text(),
        _ => return None,
    };
    let is_of_this_pmu = |attr: &Attr| match attr.pmu_type {
        pmu_type::HARDWARE | pmu_type::HW_CACHE => pmu.is_core,
        other => other == pmu.pmu_type,
    };
    (pmu.alias(name).map(Named::Alias))
        .or_else(|| generic::named(name).filter(is_of_this_pmu).map(Named::Generic))
        .or_else(|| generic::raw(name).map(Named::Raw))
}

/// `given` are the user's terms, which must fill in the alias's parameters.
pub fn apply_alias(alias: &Alias, pmu: &Pmu, given: &[Term], event: &mut EventSpec) -> Result<()> {
    let in_alias = |error: Error| {
        Error::new(format!("the event `{}` of the PMU `{}` cannot be used: {error}", alias.name, pmu.name))
    };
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
        Err(FieldError::Unknown) => Err(unknown_term(term, pmu)),
    }
}

fn unknown_term(term: &Term, pmu: Option<&Pmu>) -> Error {
    let fields = pmu.map(Pmu::field_names).unwrap_or_default();
    let aliases = pmu.map(Pmu::aliases).unwrap_or_default();
    let terms: Vec<&str> = fields.iter().map(String::as_str).chain(COMMON).collect();
    let known = terms.iter().copied().chain(aliases.iter().map(|alias| &*alias.name));
    term.name.error("unknown term or event").suggest(
        term.name.text(),
        known,
        &format!("the terms are {}", terms.join(", ")),
    )
}
