//! Tables that tests write down, and read back, as text.

use crate::Table;
use crate::table::{Amount, Event, Frame, Kind, RowKey, Rows, Span};

/// Noon of 2 January 2027, for a minute.
pub const NOON: Span = Span { start: 1_798_891_200_000_000_000, duration: 60_000_000_000 };

/// A frame is `function`, or `function/kind/library/file/line`, in which all after the name may be empty.
fn frame(text: &str, table: &mut Table) -> Frame {
    let parts: Vec<&str> = text.split('/').collect();
    let part = |index: usize| parts.get(index).copied().filter(|part| !part.is_empty());
    Frame {
        kind: part(1).and_then(Kind::called),
        library: part(2).map(|text| table.intern(text)),
        file: part(3).map(|text| table.intern(text)),
        line: part(4).map(|text| text.parse().unwrap()),
        ..Frame::of(table.intern(parts[0]))
    }
}

/// Each row is `event key=value,... frame;... weight samples`, with `-` for no labels.
pub fn table_at(span: Option<Span>, rows: &[&str]) -> Table {
    let mut table = Table::default();
    for row in rows {
        let [event, labels, stack, weight, samples] = row.split(' ').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let frames: Vec<Frame> = stack.split(';').map(|text| frame(text, &mut table)).collect();
        let frames: Vec<_> = frames.into_iter().map(|frame| table.frames.add(frame)).collect();
        let key = RowKey {
            event: table.events.add(Event::called(event)),
            origin: table.origin_of(span, labels.split(',').filter_map(|label| label.split_once('='))),
            stack: table.stack(&frames),
        };
        table.add(key, Amount { weight: weight.parse::<u64>().unwrap().into(), samples: samples.parse().unwrap() });
    }
    table
}

pub fn table(rows: &[&str]) -> Table {
    table_at(Some(NOON), rows)
}

/// In order, as [`table`] takes them.
pub fn rows(table: &Table) -> Vec<String> {
    let describe_frame = |frame: Frame| {
        let text = |id: Option<_>| id.map_or("", |id| table.text(id));
        let line = frame.line.map(|line| line.to_string()).unwrap_or_default();
        let kind = frame.kind.map_or("", Kind::name);
        [table.text(frame.function), kind, text(frame.library), text(frame.file), &line].join("/")
    };
    let describe = |(key, amount): (RowKey, Amount)| {
        let labels = table.labels(&table.origins[key.origin]).map(|(key, value)| format!("{key}={value}"));
        let labels = labels.reduce(|all, next| format!("{all},{next}")).unwrap_or("-".to_owned());
        let frames = table.stacks[key.stack].iter().map(|id| describe_frame(table.frames[*id]));
        let stack = frames.map(|frame| frame.trim_end_matches('/').to_owned()).collect::<Vec<_>>().join(";");
        format!("{} {labels} {stack} {} {}", table.events[key.event].name, amount.weight.whole(), amount.samples)
    };
    table.sorted_rows().into_iter().map(describe).collect()
}
