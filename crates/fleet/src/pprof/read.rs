//! A table from pprof, whoever wrote that.

use super::{Document, Location, Sample};
use crate::Contents;
use crate::scope::{EVENT, Scope};
use crate::table::{Amount, DEEPEST_STACK, Event, Frame, Id, Kind, RowKey, Span, Table, Unit};
use foldhash::HashMap;
use oxperf_base::text::printable_bytes;
use oxperf_base::{Error, Result};
use prost::Message;
use std::borrow::Cow;

/// `None` if it is something else, or cut.
pub fn decode(bytes: &[u8]) -> Option<Document> {
    let is_sound = |document: &Document| document.strings.first().is_some_and(Vec::is_empty);
    Document::decode(bytes).ok().filter(|document| is_sound(document) && !document.sample_types.is_empty())
}

fn damaged(what: &str) -> Error {
    Error::new(format!("it refers to a {what} that it does not have")).help("make it again")
}

/// One event among the values of each sample.
struct Series {
    event: Event,
    weight_at: usize,
    samples_at: Option<usize>,
    /// What its values are multiplied by to have the event's unit.
    factor: u64,
}

/// A key and its value. They are borrowed, since any number of labels may name one long string.
type Label<'a> = (&'a str, Cow<'a, str>);

struct Reading<'a> {
    document: &'a Document,
    strings: Vec<String>,
    /// The same, in lower case.
    keys: Vec<String>,
    scope: &'a Scope,
}

impl Reading<'_> {
    fn string(&self, index: u32) -> Result<&str> {
        self.strings.get(index as usize).map(String::as_str).ok_or_else(|| damaged("string"))
    }

    /// The default comes first. A number of samples belongs to the value after it.
    fn series(&self) -> Result<Vec<Series>> {
        let types = &self.document.sample_types;
        let mut all = Vec::new();
        let mut samples_at = None;
        for (index, value_type) in types.iter().enumerate() {
            let (name, unit) = (self.string(value_type.name)?, self.string(value_type.unit)?);
            let counts_samples = name == "samples" || name.ends_with("_samples");
            if counts_samples && samples_at.is_none() && index + 1 < types.len() {
                samples_at = Some(index);
                continue;
            }
            let (unit, factor) = match unit {
                "microseconds" => (Some(Unit::Nanoseconds), 1000),
                "milliseconds" => (Some(Unit::Nanoseconds), 1_000_000),
                "seconds" => (Some(Unit::Nanoseconds), 1_000_000_000),
                other => (Unit::called(other), 1),
            };
            let name = if name == "cpu" && unit == Some(Unit::Nanoseconds) { Event::CPU_TIME } else { name };
            let samples_at = samples_at.take().or(counts_samples.then_some(index));
            all.push(Series { event: Event { name: name.to_owned(), unit }, weight_at: index, samples_at, factor });
        }
        // Without a word on it, the default is the last.
        let named = all.iter().position(|series| types[series.weight_at].name == self.document.default_sample_type);
        let default = named.unwrap_or(all.len() - 1);
        all[..=default].rotate_right(1);
        Ok(all)
    }

    /// By location: its frames, the outermost first.
    fn frames(&self, table: &mut Table) -> Result<HashMap<u64, Vec<Id<Frame>>>> {
        let Document { mappings, functions, locations, .. } = self.document;
        let mappings: HashMap<_, _> = mappings.iter().map(|mapping| (mapping.id, mapping)).collect();
        let functions: HashMap<_, _> = functions.iter().map(|function| (function.id, function)).collect();
        let mut by_location = HashMap::default();
        for Location { id, mapping, lines, .. } in locations {
            let (path, build_id) = mappings.get(mapping).map_or((0, 0), |mapping| (mapping.file, mapping.build_id));
            let (path, build_id) = (self.string(path)?, self.string(build_id)?);
            let file_name = path.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or("unknown");
            let unnamed = Frame {
                library: (!path.is_empty()).then(|| table.intern(path)),
                build_id: (!build_id.is_empty()).then(|| table.intern(build_id)),
                kind: path.starts_with("[kernel").then_some(Kind::Kernel),
                ..Frame::of(table.intern(&format!("[{}]", file_name.trim_matches(['[', ']']))))
            };
            let mut frames = Vec::new();
            for line in lines.iter().rev() {
                let function = functions.get(&line.function).ok_or_else(|| damaged("function"))?;
                let (name, file) = (self.string(function.name)?, self.string(function.file)?);
                let has_file = self.scope.kept.lines && !file.is_empty();
                frames.push(Frame {
                    function: if name.is_empty() { unnamed.function } else { table.intern(name) },
                    file: has_file.then(|| table.intern(file)),
                    line: (has_file && line.line > 0).then_some(line.line),
                    kind: if frames.is_empty() { unnamed.kind } else { Some(Kind::Inlined) },
                    ..unnamed
                });
            }
            frames.extend(frames.is_empty().then_some(unnamed));
            by_location.insert(*id, frames.into_iter().map(|frame| table.frames.add(frame)).collect());
        }
        Ok(by_location)
    }

    fn labels(&self, sample: &Sample) -> Result<Vec<Label<'_>>> {
        let mut labels = Vec::new();
        for label in &sample.labels {
            let value = if label.text == 0 { label.number.to_string().into() } else { self.string(label.text)?.into() };
            labels.push((&**self.keys.get(label.key as usize).ok_or_else(|| damaged("string"))?, value));
        }
        Ok(labels)
    }
}

impl Series {
    fn amount_in(&self, sample: &Sample) -> Result<Amount> {
        let value = |index: usize| match sample.values.get(index) {
            Some(value) if value.cast_signed() < 0 => {
                Err(Error::new("it has negative values, as a difference of two profiles does")
                    .help("give the two themselves to `oxperf diff`"))
            }
            value => value.copied().ok_or_else(|| damaged("value")),
        };
        let weight = value(self.weight_at)?.saturating_mul(self.factor).into();
        Ok(Amount { weight, samples: self.samples_at.map_or(Ok(0), value)? })
    }
}

/// Our own exports tell the events of a wall-clock recording apart by the label `state`.
fn event_of_state(labels: &[Label]) -> Option<Event> {
    let (_, state) = labels.iter().find(|(key, _)| *key == "state")?;
    Event::WAITS.iter().find(|(_, known, _)| known == state).map(|(name, ..)| Event::called(name))
}

pub fn read(document: &Document, scope: &Scope) -> Result<Contents> {
    let strings = Vec::from_iter(document.strings.iter().map(|bytes| printable_bytes(bytes)));
    let keys = strings.iter().map(|string| string.to_lowercase()).collect();
    let reading = Reading { document, strings, keys, scope };
    let span = (document.time > 0)
        .then_some(Span { start: document.time.cast_signed(), duration: document.duration.cast_signed() });
    let has_lines = document.functions.iter().any(|function| function.file != 0);
    let mut contents =
        Contents { keys: [EVENT.to_owned()].into(), has_times: span.is_some(), has_lines, ..Contents::default() };
    let table = &mut contents.table;
    let mut all_series = reading.series()?;
    let labels: Vec<_> = document.samples.iter().map(|sample| reading.labels(sample)).collect::<Result<_>>()?;
    let has_waits = labels.iter().any(|labels| event_of_state(labels).is_some());
    for series in &mut all_series {
        if has_waits && series.event.name == "wall" {
            series.event = Event::called(Event::CPU_TIME);
        }
        table.events.add(series.event.clone());
        table.lacks_samples |= series.samples_at.is_none();
    }
    let frames = reading.frames(table)?;
    let mut stack = Vec::new();
    for (sample, labels) in document.samples.iter().zip(labels) {
        contents.keys.extend(labels.iter().map(|(key, _)| (*key).to_owned()));
        let value_of = |wanted: &str| labels.iter().find(|(key, _)| *key == wanted).map_or("", |(_, value)| value);
        let conditions = &scope.conditions;
        let is_chosen = conditions.keys().all(|key| key == EVENT || conditions.allows(key, value_of(key)));
        if !is_chosen || !conditions.allows_start(span.map(|span| span.start)) {
            continue;
        }
        stack.clear();
        for location in sample.locations.iter().rev() {
            stack.extend_from_slice(frames.get(location).ok_or_else(|| damaged("location"))?);
            if stack.len() > DEEPEST_STACK {
                return Err(Error::new(format!("a stack has more than {DEEPEST_STACK} frames")).help("shorten it"));
            }
        }
        let kept = labels.iter().map(|(key, value)| (&**key, &**value)).filter(|(key, _)| scope.kept.has_label(key));
        let (origin, stack) = (table.origin_of(span.filter(|_| scope.kept.origins), kept), table.stack(&stack));
        for series in &all_series {
            let waiting = event_of_state(&labels).filter(|_| series.event.unit == Some(Unit::Nanoseconds));
            let event = waiting.unwrap_or_else(|| series.event.clone());
            if conditions.allows(EVENT, &event.name) {
                let key = RowKey { event: table.events.add(event), origin, stack };
                table.add(key, series.amount_in(sample)?);
            }
        }
    }
    Ok(contents)
}

#[cfg(test)]
#[test]
fn labels_do_not_copy_their_strings() {
    let (document, scope) = (&Document::default(), &Scope::default());
    let reading = Reading { document, strings: vec!["A".into(); 2], keys: vec!["a".into(); 2], scope };
    let sample = Sample { labels: vec![super::Label { key: 1, text: 1, number: 0 }], ..Sample::default() };
    assert!(matches!(reading.labels(&sample).unwrap()[..], [("a", Cow::Borrowed("A"))]));
}
