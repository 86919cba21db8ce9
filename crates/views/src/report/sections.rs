//! The tables of a report, and the lines of each.

use super::columns::{Column, Whole};
use super::layout::Report;
use foldhash::HashMap;
use oxperf_analysis::profile::Profile;
use oxperf_analysis::query::histogram::{Grouper, Row, RowWeights};
use oxperf_analysis::sums::Dimension;
use oxperf_format::memory::DataSource;
use oxperf_format::metadata::EventIndex;
use std::cmp::Ordering;

/// One table of a report.
pub struct Section {
    /// Such as `event 'cycles'`.
    pub title: String,
    /// The events behind each of the figures that stand side by side.
    pub sides: Vec<Vec<EventIndex>>,
}

/// Events that share a table.
struct EventGroup {
    name: String,
    members: Vec<EventIndex>,
}

impl Section {
    /// That of a single measure.
    pub fn of_one(name: &str, events: Vec<EventIndex>) -> Self {
        Self { title: format!("event '{name}'"), sides: vec![events] }
    }

    fn of_group(EventGroup { name, members }: &EventGroup, profile: &Profile) -> Self {
        let names: Vec<&str> = members.iter().map(|member| &*profile.metadata.event(*member).name).collect();
        let mut title = names.join(", ");
        if !name.is_empty() {
            title = format!("{} {{ {title} }}", name.replace("{anon_group}", "anon group"));
        }
        Self { title: format!("events '{title}'"), sides: members.iter().map(|member| vec![*member]).collect() }
    }

    /// Its title without the word before the events.
    pub(crate) fn name(&self) -> &str {
        self.title.split_once('\'').and_then(|(_, quoted)| quoted.strip_suffix('\'')).unwrap_or(&self.title)
    }

    /// Those of all its sides.
    pub fn events(&self) -> Vec<EventIndex> {
        self.sides.concat()
    }
}

/// A row with its weights on each side.
pub(crate) struct Line {
    /// As the first side that has it gave it.
    pub row: Row,
    pub sides: Vec<RowWeights>,
    /// For breakdowns: the first side's period for each way in which data was found.
    pub sources: Vec<(DataSource, u64)>,
    /// Over the first side's own samples.
    means: Vec<(Dimension, f64)>,
}

impl Line {
    pub fn mean(&self, dimension: &Dimension) -> f64 {
        self.means.iter().find(|(known, _)| known == dimension).map_or(0.0, |(_, mean)| *mean)
    }
}

/// The contents of a section.
#[derive(Default)]
pub(crate) struct Lines {
    /// In the order to show.
    pub lines: Vec<Line>,
    /// By side: what percentages are shares of.
    pub wholes: Vec<Whole>,
}

impl Report {
    fn event_groups(&self, profile: &Profile) -> Vec<EventGroup> {
        let recorded = profile.metadata.groups();
        let mut groups = match self.joins_events {
            Some(false) => Vec::new(),
            Some(true) if recorded.is_empty() => {
                vec![EventGroup { name: String::new(), members: profile.sampled_events().collect() }]
            }
            _ => recorded
                .into_iter()
                .map(|group| EventGroup { name: group.name, members: group.members.map(EventIndex::at).collect() })
                .collect(),
        };
        groups.retain(|group| group.members.len() > 1);
        groups
    }

    /// One for each event that has samples, or for each group of them.
    pub fn sections(&self, profile: &Profile) -> Vec<Section> {
        if let Some(measure) = &self.only_measure {
            return vec![Section::of_one(&measure.name, measure.events.clone())];
        }
        if self.merges_events {
            return profile
                .measures()
                .into_iter()
                .map(|measure| Section::of_one(&measure.name, measure.events))
                .collect();
        }
        let groups = self.event_groups(profile);
        let mut group_of = HashMap::default();
        for (index, group) in groups.iter().enumerate().rev() {
            group_of.extend(group.members.iter().map(|member| (*member, index)));
        }
        let mut is_shown = vec![false; groups.len()];
        let mut sections = Vec::new();
        for event in profile.sampled_events() {
            match group_of.get(&event) {
                None => sections.push(Section::of_one(&profile.metadata.event(event).name, vec![event])),
                Some(&group) if !is_shown[group] => {
                    is_shown[group] = true;
                    sections.push(Section::of_group(&groups[group], profile));
                }
                Some(_) => {}
            }
        }
        sections
    }

    fn whole(&self, profile: &Profile, events: &[EventIndex], rows: &[Row]) -> Whole {
        let heap = profile.heap_event(events);
        if self.is_relative {
            return Whole {
                heap,
                period: rows.iter().map(|row| row.weights.own.period as f64).sum(),
                latency: rows.iter().map(|row| row.weights.own_latency).sum(),
            };
        }
        let shows_latency = self.columns.iter().any(Column::is_latency);
        Whole {
            heap,
            period: profile.total(events).period as f64,
            latency: if shows_latency { profile.sums_of(events).map(|sum| profile.latency(sum)).sum() } else { 0.0 },
        }
    }

    /// Figures go from the largest down, and keys from the first up.
    fn compare(&self, a: &Line, b: &Line, whole: Whole) -> Ordering {
        for column in &self.order {
            let order = match column {
                Column::Figure(figure) => figure.value(&b.sides[0], whole).total_cmp(&figure.value(&a.sides[0], whole)),
                Column::Mean(dimension) => b.mean(dimension).total_cmp(&a.mean(dimension)),
                Column::Breakdown(_) => Ordering::Equal,
                Column::Key(key) => {
                    self.cell_index(key).map_or(Ordering::Equal, |index| a.row.cells[index].cmp(&b.row.cells[index]))
                }
            };
            if order.is_ne() {
                return order;
            }
        }
        Ordering::Equal
    }

    pub(crate) fn lines(&self, grouper: &Grouper, section: &Section) -> Lines {
        let mut lines = Vec::new();
        let mut wholes = Vec::new();
        let mut positions = HashMap::default();
        let is_revisited = section.sides.len() > 1
            || self.has_breakdowns()
            || self.columns.iter().any(|column| column.averaged().is_some());
        for (side, events) in section.sides.iter().enumerate() {
            let rows = grouper.rows(events);
            wholes.push(self.whole(grouper.profile, events, &rows));
            for row in rows {
                let weights = row.weights;
                let position =
                    if is_revisited { *positions.entry(row.key).or_insert(lines.len()) } else { lines.len() };
                if position == lines.len() {
                    lines.push(Line {
                        row,
                        sides: vec![RowWeights::default(); section.sides.len()],
                        sources: Vec::new(),
                        means: Vec::new(),
                    });
                }
                lines[position].sides[side] = weights;
            }
        }
        if self.has_breakdowns() {
            for (key, weights) in grouper.weights_by(&Dimension::DataSource, &section.sides[0]) {
                lines[positions[&key]].sources =
                    weights.iter().map(|(source, weight)| (DataSource(*source), weight.period)).collect();
            }
        }
        for dimension in self.columns.iter().filter_map(Column::averaged) {
            for (key, weights) in grouper.weights_by(dimension, &section.sides[0]) {
                let line = &mut lines[positions[&key]];
                let sum = weights
                    .iter()
                    .map(|(number, weight)| u128::from(*number) * u128::from(weight.samples))
                    .fold(0, u128::saturating_add);
                line.means.push((dimension.clone(), sum as f64 / line.sides[0].own.samples.max(1) as f64));
            }
        }
        lines.sort_by(|a, b| self.compare(a, b, wholes[0]));
        if (1..wholes.len()).contains(&self.ordering_side) {
            lines.sort_by_key(|line| std::cmp::Reverse(line.sides[self.ordering_side].total.period));
        }
        Lines { lines, wholes }
    }
}
