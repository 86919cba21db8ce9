//! The system calls of this architecture, and their parameters as tracefs describes them.

use crate::catalog::Catalog;
use crate::spec::Tracepoint;
use oxperf_base::{Error, Pattern, Result};
use oxperf_format::tracepoint::{Field, Format};

/// One system call, with what is needed to print its arguments.
#[derive(Clone, Debug)]
pub struct Syscall {
    /// What `raw_syscalls` records.
    pub number: u64,
    /// Without `sys_`.
    pub name: &'static str,
    /// `None` where the kernel does not describe it.
    pub parameters: Option<Vec<Field>>,
}

/// `list` has names and patterns. Those from the first `!` on are left out.
pub fn select(list: &str) -> Result<Vec<syscalls::Sysno>> {
    let (chosen, excluded) = list.split_once('!').unwrap_or((list, ""));
    let chosen = patterns_in(list, chosen)?;
    let excluded = patterns_in(list, excluded)?;
    let is_in =
        |patterns: &[Pattern], call: &syscalls::Sysno| patterns.iter().any(|pattern| pattern.matches(call.name()));
    Ok(syscalls::Sysno::iter()
        .filter(|call| (chosen.is_empty() || is_in(&chosen, call)) && !is_in(&excluded, call))
        .collect())
}

/// The patterns in `part`, which is a slice of `list`. Each must match a system call.
fn patterns_in(list: &str, part: &str) -> Result<Vec<Pattern>> {
    let mut patterns = Vec::new();
    for word in part.split([',', '!', ' ']).filter(|word| !word.is_empty()) {
        let pattern = Pattern::ignoring_case(word)?;
        if !syscalls::Sysno::iter().any(|call| pattern.matches(call.name())) {
            let start = word.as_ptr() as usize - list.as_ptr() as usize;
            let names = syscalls::Sysno::iter().map(|call| call.name());
            return Err(Error::at("unknown system call", list, start..start + word.len()).suggest(
                word,
                names,
                "give names or patterns, such as `open*,close`",
            ));
        }
        patterns.push(pattern);
    }
    Ok(patterns)
}

/// The name of the call with this number, without `sys_`.
pub fn name_of(number: u64) -> Option<&'static str> {
    Some(syscalls::Sysno::new(usize::try_from(number).ok()?)?.name())
}

/// An ftrace filter for these calls, which are in order.
pub fn filter_for(calls: &[Syscall]) -> String {
    if calls.is_empty() {
        return "id < -1".to_owned();
    }
    let ranges = calls
        .chunk_by(|a, b| a.number + 1 == b.number)
        .map(|run| format!("(id >= {} && id <= {})", run[0].number, run[run.len() - 1].number));
    ranges.collect::<Vec<_>>().join(" || ")
}

impl Syscall {
    /// Looks its parameters up in tracefs.
    pub fn describe(call: syscalls::Sysno, catalog: &Catalog) -> Self {
        // The kernel's names for some differ.
        let names = [
            call.name().to_owned(),
            format!("new{}", call.name()),
            format!("{}64", call.name()),
            call.name().trim_end_matches('2').to_owned(),
        ];
        let text = |name: &String| {
            catalog
                .tracefs()
                .ok()?
                .format(&Tracepoint { system: "syscalls".to_owned(), name: format!("sys_enter_{name}") })
                .ok()
        };
        let format = names.iter().find_map(text).and_then(|text| Format::parse("syscalls", &text, false));
        let is_parameter = |field: &&Field| !field.name.starts_with("__");
        Self {
            number: call.id() as u64,
            name: call.name(),
            parameters: format.map(|format| format.own_fields().filter(is_parameter).take(6).cloned().collect()),
        }
    }

    /// A bit for each parameter that is a path.
    pub fn paths(&self) -> u64 {
        let is_path = |field: &Field| {
            let is_named_so = ["name", "path", "special", "root"].iter().any(|word| field.name.ends_with(word))
                && !self.name.starts_with("set");
            is_named_so
                && field.type_name.contains("char *")
                && !field.type_name.contains("* *")
                && self.name != "gethostname"
        };
        self.parameters
            .iter()
            .flatten()
            .enumerate()
            .filter(|(_, field)| is_path(field))
            .map(|(index, _)| 1 << index)
            .sum()
    }
}
