//! The events in what `perf list --details` prints. Its metrics lack their units there, and are left out.

use super::table::{Table, VendorEvent};
use crate::owner::Owner;
use crate::pmu::Alias;
use oxperf_base::text::printable;

/// For an encoding such as `uncore_cha_0/event=0x35,umask=0x1/`. `None` for what only perf itself can open.
pub fn event(name: &str, encoding: &str, description: String) -> Option<VendorEvent> {
    let (pmu, terms) = encoding.strip_suffix('/')?.split_once('/')?;
    if ["software", "tool", "tracepoint"].contains(&pmu) || name.contains('/') || terms.contains("legacy-") {
        return None;
    }
    // An older perf lists an event for the first unit of its family only.
    let family = if pmu.starts_with("uncore_") { pmu.strip_suffix("_0").unwrap_or(pmu) } else { pmu };
    // A period that the user has not asked for must not replace their frequency.
    let terms: Vec<&str> = terms.split(',').filter(|term| !term.starts_with("period=")).collect();
    let alias = Alias {
        name: name.to_lowercase(),
        terms: terms.join(","),
        is_precise: description.contains("(Precise event)") || description.contains("(Must be precise)"),
        description,
        ..Alias::default()
    };
    Some(VendorEvent { owner: Owner::of_unit(family), alias })
}

/// A name is indented by two blanks. Its description and then its encoding follow, indented further.
pub fn read(text: &str) -> Table {
    let mut table = Table::default();
    let mut name = None;
    let mut description = Vec::new();
    for line in text.lines() {
        let content = printable(line.trim());
        if !line.starts_with("   ") {
            name = (line.starts_with("  ") && !content.contains(' ')).then_some(content);
            description.clear();
        } else if content.ends_with('/') && !content.contains([' ', '[']) {
            let description = description.join(" ").trim_matches(['[', ']']).to_owned();
            table.events.extend(name.take().and_then(|name| event(&name, &content, description)));
        } else {
            description.push(content);
        }
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_gets_the_encoding_under_it() {
        let table = read(
            "  slots OR cpu/slots/   [Kernel PMU event]\n        cpu/event=0x00,umask=0x4/\n\npipeline:\n  \
             a.b   \n       [First line\n        and second (Precise event)]\n        \
             cpu_atom/event=0xc0,period=0x1e/ \n  unc_c\n       [Other]\n        uncore_cha_0/event=0x35/\n  \
             metric\n       [a@b@ /\n        c]\n",
        );
        let read: Vec<_> = table.events.iter().map(|event| (event.owner.name(), &*event.alias.terms)).collect();
        assert_eq!(read, [("cpu_atom", "event=0xc0"), ("uncore_cha", "event=0x35")]);
        assert_eq!(table.events[0].alias.description, "First line and second (Precise event)");
        assert!(table.events[0].alias.is_precise);
    }
}
