//! Says why a name is no event, and what was perhaps meant.

use super::modifiers;
use crate::catalog::{Catalog, Source};
use crate::grammar::{Word, WrittenEvent};
use crate::list;
use oxperf_base::Error;

const LIST_THEM: &str = "`oxperf list` shows the events of this machine";
const GET_TABLES: &str = "`oxperf list --fetch` downloads its vendor's, and `--events-file` reads a table of them";
/// Of the names that only start with a word.
const MOST_SUGGESTIONS: usize = 5;

impl Catalog {
    pub(super) fn unknown(&self, event: &WrittenEvent) -> Error {
        let (first, rest) = event.name.split(':');
        if let Some(known) = self.vendor_events(first.text(), Source::Perf).next() {
            let unit = known.owner.name();
            return first
                .error(format_args!("this machine does not have the PMU that counts this event, `{unit}`"))
                .help(LIST_THEM);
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
        let doubts: String = self.doubts().iter().map(|doubt| format!("{}; ", doubt.cause)).collect();
        let cure = format!("{doubts}{LIST_THEM}; {GET_TABLES}");
        let start = format!("{}.", first.text().split('.').next().unwrap_or_default().to_lowercase());
        let mut kin: Vec<&str> = names.iter().copied().filter(|name| name.starts_with(&start)).collect();
        kin.truncate(MOST_SUGGESTIONS);
        let cure = if kin.is_empty() { cure } else { format!("there are `{}`; {cure}", kin.join("`, `")) };
        first.error(cause).suggest(first.text(), names, &cure)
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
