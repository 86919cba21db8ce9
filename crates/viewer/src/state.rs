//! The state of a page, as its address has it: `view=flame&tid=12&range=0.5,1.25`.

use oxperf_analysis::explore::{Direction, Explorer, LabelId, LabelKey, LabelKind, Labels, Query, Shape, ThreadChoice};
use oxperf_analysis::selection::parse_length;
use oxperf_base::text::printable;
use oxperf_base::{Error, Nanos, Pid, Result, Tid};
use std::ops::Range;
use std::str::FromStr;

/// With more names of threads than this, a flame graph does not begin with them unless it is told to.
const MOST_NAMES_APART: usize = 16;
/// Keys and hashes are written in this base.
const RADIX: u32 = 36;

/// Names and values. A name may come several times.
#[derive(Clone, Debug, Default)]
pub struct State(Vec<(String, String)>);

fn invalid(name: &str, value: &str) -> Error {
    Error::new(format!("the address has `{name}={}`, which means nothing", printable(value))).help("remove that part")
}

pub(crate) fn seconds(time: Nanos) -> String {
    let text = format!("{}.{:09}", time.0 / 1_000_000_000, time.0 % 1_000_000_000);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// Whether a flame graph begins with the names of threads, where the address does not say.
pub(crate) fn keeps_threads_apart(labels: &Labels) -> bool {
    let names = || labels.all.iter().filter(|label| label.kind == LabelKind::Thread);
    // A table of stacks need not have threads.
    names().count() <= MOST_NAMES_APART && names().all(|label| !label.name.is_empty())
}

impl State {
    pub(crate) fn parse(text: &[u8]) -> Self {
        Self(form_urlencoded::parse(text).into_owned().collect())
    }

    pub(crate) fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    /// Adds a value.
    pub fn add(&mut self, name: &str, value: impl ToString) {
        self.0.push((name.to_owned(), value.to_string()));
    }

    pub(crate) fn without(&self, names: &[&str]) -> Self {
        Self(self.0.iter().filter(|(name, _)| !names.contains(&&**name)).cloned().collect())
    }

    fn all<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(name, _)| name == wanted).map(|(_, value)| &**value)
    }

    pub(crate) fn text<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).next()
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.text(name) == Some("1")
    }

    fn numbers<T: FromStr>(&self, name: &str) -> Result<Vec<T>> {
        self.all(name).map(|value| value.parse().map_err(|_| invalid(name, value))).collect()
    }

    pub(crate) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.numbers(name)?.into_iter().next())
    }

    /// A page has them with their sign, since an unknown one is -1.
    fn ids<T>(&self, name: &str, id: fn(u32) -> T) -> Result<Vec<T>> {
        Ok(self.numbers(name)?.into_iter().map(i32::cast_unsigned).map(id).collect())
    }

    /// Of a value such as `1x2.k3`.
    pub(crate) fn hashes(&self, name: &str) -> Result<Vec<u32>> {
        let words = self.all(name).flat_map(|value| value.split('.')).filter(|word| !word.is_empty());
        words.map(|word| u32::from_str_radix(word, RADIX).map_err(|_| invalid(name, word))).collect()
    }

    pub(crate) fn functions(&self, name: &str, labels: &Labels) -> Result<Vec<LabelId>> {
        let unknown =
            || Error::new("the address names a function that this recording does not have").help("start afresh");
        self.hashes(name)?.into_iter().map(|key| labels.find(LabelKey(key)).ok_or_else(unknown)).collect()
    }

    /// Of a value such as `0.5,1.25`, in seconds.
    pub(crate) fn times(&self, name: &str) -> Result<Option<Range<Nanos>>> {
        let Some(value) = self.text(name) else { return Ok(None) };
        let parse = |text| parse_length(text, Nanos(1_000_000_000));
        let range = value.split_once(',').and_then(|(start, end)| Some(parse(start)?..parse(end)?));
        range.filter(|range| !range.is_empty()).map(Some).ok_or_else(|| invalid(name, value))
    }

    /// Where the top-down tree begins.
    pub(crate) fn downwards(&self, labels: &Labels) -> Direction {
        let is_apart = self.text("apart").map_or_else(|| keeps_threads_apart(labels), |value| value == "1");
        if is_apart { Direction::FromThreads } else { Direction::TopDown }
    }

    pub(crate) fn direction(&self, labels: &Labels) -> Direction {
        if self.is_on("inverted") { Direction::BottomUp } else { self.downwards(labels) }
    }

    pub(crate) fn query(&self, Explorer { labels, .. }: &Explorer) -> Result<Query> {
        let texts = |name| self.all(name).map(str::to_owned).collect();
        Ok(Query {
            event: self.text("event").map(str::to_owned),
            range: self.times("range")?,
            threads: ThreadChoice { pids: self.ids("pid", Pid)?, tids: self.ids("tid", Tid)?, names: texts("comm") },
            shape: Shape {
                focused: self.functions("focus", labels)?,
                dropped: self.functions("drop", labels)?,
                hidden: self.functions("hide", labels)?,
                folded_libraries: texts("fold"),
                folds_recursion: self.is_on("no-recursion"),
                hides_inlined: self.is_on("no-inlined"),
                hides_native: self.is_on("no-native"),
                hides_kernel: self.is_on("no-kernel"),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_keeps_its_nanoseconds() {
        for range in [Nanos(0)..Nanos(10_000_000_000), Nanos(1)..Nanos(86_400_000_000_001)] {
            let mut state = State::default();
            state.add("range", format!("{},{}", seconds(range.start), seconds(range.end)));
            assert_eq!(State::parse(state.encode().as_bytes()).times("range").unwrap(), Some(range));
        }
    }

    #[test]
    fn a_value_that_means_nothing_is_named() {
        let state = State::parse(b"range=2,1&window=x&tid=one&zoom=1.%3C");
        let errors = [
            state.times("range").unwrap_err(),
            state.times("window").unwrap_err(),
            state.number::<u32>("tid").unwrap_err(),
            state.hashes("zoom").unwrap_err(),
        ];
        for (error, part) in errors.iter().zip(["range=2,1", "window=x", "tid=one", "zoom=<"]) {
            assert!(error.to_string().contains(part), "{error}");
        }
    }
}
