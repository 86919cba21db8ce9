//! Some rows of a table as pprof.

use super::{Document, Function, Label, Line, Location, Mapping, Sample, ValueType};
use crate::table::{Amount, Frame, Id, Pool, RowKey, Table, Text};
use prost::Message;

/// The tables of a document. Their entries get ids at the end, so that equal ones are found.
struct Code<'a> {
    table: &'a Table,
    strings: Pool<&'a str>,
    mappings: Pool<Mapping>,
    functions: Pool<Function>,
    locations: Pool<Location>,
}

fn id_of<T>(id: Id<T>) -> u64 {
    id.index() as u64 + 1
}

impl<'a> Code<'a> {
    fn string(&mut self, text: &'a str) -> u32 {
        self.strings.add(text).index() as u32
    }

    fn text(&mut self, text: Option<Text>) -> u32 {
        self.string(text.map_or("", |text| self.table.text(text)))
    }

    /// For a function with those that were inlined into it.
    fn location(&mut self, call: &[Id<Frame>]) -> u64 {
        let mut lines = Vec::new();
        for frame in call.iter().rev().map(|frame| self.table.frames[*frame]) {
            let function = Function { id: 0, name: self.text(Some(frame.function)), file: self.text(frame.file) };
            lines.push(Line { function: id_of(self.functions.add(function)), line: frame.line.unwrap_or(0) });
        }
        let Frame { library, build_id, .. } = self.table.frames[call[0]];
        let (file, build_id) = (self.text(library), self.text(build_id));
        let mapping = Mapping { limit: u64::MAX, file, build_id, has_functions: true, ..Mapping::default() };
        let mapping = id_of(self.mappings.add(mapping));
        id_of(self.locations.add(Location { id: 0, mapping, address: 0, lines }))
    }
}

/// For rows of one event and one interval, of which there is at least one. It has the labels that `is_kept` chooses.
pub fn encode(table: &Table, rows: &[(RowKey, Amount)], is_kept: impl Fn(&str) -> bool) -> Vec<u8> {
    let (strings, mappings, functions, locations) = Default::default();
    let mut code = Code { table, strings, mappings, functions, locations };
    // The format wants the empty string first.
    code.string("");
    let mut samples = Vec::new();
    let mut total = Amount::default();
    for (key, amount) in rows {
        let kept = table.labels(&table.origins[key.origin]).filter(|(key, _)| is_kept(key));
        samples.push(Sample {
            labels: kept
                .map(|(key, value)| Label { key: code.string(key), text: code.string(value), number: 0 })
                .collect(),
            locations: table.calls(&table.stacks[key.stack]).rev().map(|call| code.location(call)).collect(),
            values: vec![amount.samples, amount.weight.signed().cast_unsigned()],
        });
        total += *amount;
    }
    let (first, _) = rows[0];
    let span = table.origins[first.origin].span.unwrap_or_default();
    let [count, weight] = [("samples", "count"), table.events[first.event].value_type()]
        .map(|(name, unit)| ValueType { name: code.string(name), unit: code.string(unit) });
    let document = Document {
        samples,
        mappings: (1..).zip(code.mappings.into_vec()).map(|(id, mapping)| Mapping { id, ..mapping }).collect(),
        functions: (1..).zip(code.functions.into_vec()).map(|(id, function)| Function { id, ..function }).collect(),
        locations: (1..).zip(code.locations.into_vec()).map(|(id, location)| Location { id, ..location }).collect(),
        strings: code.strings.iter().map(|text| text.as_bytes().to_vec()).collect(),
        time: span.start.cast_unsigned(),
        duration: span.duration.cast_unsigned(),
        period: total.weight.whole() / total.samples.max(1),
        period_type: Some(weight.clone()),
        default_sample_type: weight.name,
        sample_types: vec![count, weight],
    };
    document.encode_to_vec()
}
