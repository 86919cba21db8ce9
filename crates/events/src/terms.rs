//! The terms between an event's slashes.

use crate::generic;
use crate::grammar::{self, Term};
use crate::pmu::{Alias, FieldError, Pmu, config_word};
use crate::spec::{CallGraph, EventSpec, Rate};
use oxperf_base::text::parse_number;
use oxperf_base::{Error, Result};
use oxperf_format::attr::pmu_type;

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
    let (names, settings): (Vec<&Term>, Vec<&Term>) = terms.iter().partition(|term| named_event(term, pmu).is_some());
    for (name, pmu) in names.iter().filter_map(|term| named_event(term, pmu)).zip(std::iter::repeat(pmu).flatten()) {
        match name {
            Named::Alias(alias) => apply_alias(&alias, pmu, terms, event)?,
            Named::Raw(config) => event.attr.config = config,
            Named::Generic(attr) => {
                let is_hardware = matches!(attr.pmu_type, pmu_type::HARDWARE | pmu_type::HW_CACHE);
                let EventSpec { unit, scale, .. } = EventSpec::new("", attr);
                (event.attr.pmu_type, event.unit, event.scale) = (attr.pmu_type, unit, scale);
                event.attr.config =
                    attr.config | if is_hybrid && is_hardware { u64::from(pmu.pmu_type) << 32 } else { 0 };
            }
        }
    }
    settings.into_iter().try_for_each(|term| apply_setting(term, pmu, event))
}

enum Named {
    Alias(Alias),
    Generic(oxperf_format::attr::Attr),
    Raw(u64),
}

fn named_event(term: &Term, pmu: Option<&Pmu>) -> Option<Named> {
    let pmu = pmu?;
    let name = match term.value {
        None if !COMMON.contains(&term.name.text())
            && !pmu.field_names().iter().any(|field| field == term.name.text()) =>
        {
            term.name.text()
        }
        Some(value) if term.name.text() == "event" && parse_number(value.text()).is_none() => value.text(),
        _ => return None,
    };
    let is_own = |attr: &oxperf_format::attr::Attr| match attr.pmu_type {
        pmu_type::HARDWARE | pmu_type::HW_CACHE => pmu.is_core,
        other => other == pmu.pmu_type,
    };
    (pmu.alias(name).map(Named::Alias))
        .or_else(|| generic::named(name).filter(is_own).map(Named::Generic))
        .or_else(|| generic::raw(name).map(Named::Raw))
}

/// `given` are the user's own terms, which must fill in the alias's parameters.
pub fn apply_alias(alias: &Alias, pmu: &Pmu, given: &[Term], event: &mut EventSpec) -> Result<()> {
    let in_alias = |error: Error| {
        Error::new(format!("the event `{}` of the PMU `{}` cannot be used: {error}", alias.name, pmu.name))
    };
    for term in grammar::parse_terms(&alias.terms).map_err(in_alias)? {
        let name = term.name.text();
        if term.value.is_none_or(|value| value.text() != "?") {
            apply_setting(&term, Some(pmu), event).map_err(in_alias)?;
        } else if !given.iter().any(|own| own.name.text() == name) {
            let cure = format!("write `{}/{},{name}=N/`", pmu.name, alias.name);
            return Err(Error::new(format!("the event `{}` needs a value for `{name}`", alias.name)).help(cure));
        }
    }
    (event.unit, event.scale) = (alias.unit.clone(), alias.scale.unwrap_or(1.0));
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
                oxperf_base::machine::parse_list(text()?)
                    .ok_or_else(|| term.name.error("invalid list of CPUs").help("write `cpu=2` or `cpu=0-3`"))?,
            )
        }
        _ => match pmu
            .map_or(Err(FieldError::Unknown), |pmu| pmu.set_field(name, number(term).unwrap_or(0), &mut event.attr))
        {
            Ok(()) => _ = number(term)?,
            Err(FieldError::TooLarge { largest }) => {
                return Err(term
                    .value
                    .unwrap_or(term.name)
                    .error(format_args!("too large for `{name}`"))
                    .help(format!("the largest value is {largest:#x}")));
            }
            Err(FieldError::Unknown) if UNSUPPORTED.contains(&name) => {
                return Err(term
                    .name
                    .error(format_args!("oxperf does not support the term `{name}`"))
                    .help("leave it out, or use the option that does the same for all events"));
            }
            Err(FieldError::Unknown) => return Err(unknown_term(term, pmu)),
        },
    }
    Ok(())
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
