//! The events, contexts and frames of a profile, as a table has them.

use crate::code::ModuleKind;
use crate::profile::{self, Context, FrameKind, Measure, Profile, Sum, without_modifiers};
use crate::sums::{Dimension, Value};
use foldhash::HashSet;
use oxperf_base::Pid;
use oxperf_fleet::labels::{self, CGROUP, HOST, PID, THREAD};
use oxperf_fleet::table::{Amount, Event, Frame, Id, Kind, Origin, Span, Table, Unit};
use oxperf_format::features::feature;
use oxperf_format::metadata::{EventIndex, Metadata};
use oxperf_format::naming::without_core_pmu;

/// What all rows of a profile get.
#[derive(Clone, Debug, Default)]
pub struct Common {
    /// For those that have none of their own.
    pub span: Option<Span>,
    /// They replace any that a row has.
    pub labels: Vec<(String, String)>,
}

/// The names without modifiers that stand for more than one event.
fn ambiguous_names(metadata: &Metadata) -> HashSet<String> {
    let whole_names: HashSet<String> = metadata.events().iter().map(|event| without_core_pmu(&event.name)).collect();
    let mut seen = HashSet::default();
    let plain_names = whole_names.iter().map(|name| without_modifiers(name));
    plain_names.filter(|name| !seen.insert(*name)).map(str::to_owned).collect()
}

/// Machines differ in modifiers that nobody has chosen, so those stay only where they tell two events apart.
fn event_of(index: EventIndex, measure: &Measure, metadata: &Metadata, ambiguous: &HashSet<String>) -> Event {
    let whole_name = without_core_pmu(&metadata.event(index).name);
    if metadata.table.is_some() {
        return Event { name: whole_name, unit: measure.unit };
    }
    let plain = without_modifiers(&whole_name);
    let has_twin = ambiguous.contains(plain);
    let unit = match measure {
        Measure { is_time: true, .. } => Unit::Nanoseconds,
        _ if measure.is_bytes() => Unit::Bytes,
        _ => Unit::Count,
    };
    let name = oxperf_base::text::printable(if has_twin { &whole_name } else { plain }).into_owned();
    Event { name, unit: Some(unit) }
}

fn frame_of(frame: &profile::Frame, profile: &Profile, table: &mut Table) -> Id<Frame> {
    let (function, module) = (&profile.functions[frame.function.index()], &frame.site.module);
    let kind = match function.kind() {
        _ if function.is_inlined => Kind::Inlined,
        FrameKind::Native | FrameKind::Inlined => Kind::Native,
        FrameKind::Kernel => Kind::Kernel,
        FrameKind::Jit => Kind::Jit,
        FrameKind::Interpreted => Kind::Interpreted,
        FrameKind::Marker(_) | FrameKind::NoStack => Kind::Marker,
    };
    // The path of JIT code has the id of its process.
    let library = if module.is_jit() { "[JIT]" } else { &module.path };
    let has_kinds = profile.metadata.table.as_ref().is_none_or(|table| table.has_kinds);
    let frame = Frame {
        function: table.intern(&function.plain_label()),
        file: frame.line.as_ref().map(|line| table.intern(&line.path)),
        line: frame.line.as_ref().map(|line| line.line).filter(|line| *line > 0),
        library: (!library.is_empty() && kind != Kind::Marker).then(|| table.intern(library)),
        build_id: module.build_id().map(|id| table.intern(&hex::encode(id))),
        kind: has_kinds.then_some(kind),
        language: if let ModuleKind::Source(language) = module.kind { Some(language) } else { None },
    };
    table.frames.add(frame)
}

fn origin_of(context: &Context, profile: &Profile, common: &Common, table: &mut Table) -> Id<Origin> {
    let mut own = vec![(THREAD, context.comm.to_string())];
    own.extend((context.pid != Pid::UNKNOWN).then(|| (PID, context.pid.to_string())));
    own.extend(profile.metadata.features.string(feature::HOSTNAME).map(|name| (HOST, name)));
    let mut span = Span::default();
    for (dimension, value) in profile.dimensions.iter().zip(&context.values) {
        match (dimension, value) {
            (Dimension::Time, Value::Number(start)) => span.start = start.cast_signed(),
            (Dimension::Duration, Value::Number(duration)) => span.duration = duration.cast_signed(),
            (Dimension::Label(key), Value::Text(text)) => own.push((key, text.to_string())),
            _ => {}
        }
    }
    let cgroup = own.iter().find(|(key, _)| *key == CGROUP).map(|(_, path)| labels::of_cgroup(path));
    own.extend(cgroup.unwrap_or_default());
    let given = common.labels.iter().map(|(key, value)| (&**key, &**value));
    let span = Some(span).filter(|span| span.start != 0).or(common.span);
    table.origin_of(span, given.chain(own.iter().map(|(key, value)| (*key, &**value))))
}

/// What a profile's events, contexts and frames are in a table. Each is added to it when a sum first needs it, since
/// a profile that is renewed at intervals has the frames of earlier ones too.
pub(super) struct Translation<'a> {
    profile: &'a Profile,
    events: Vec<Option<Id<Event>>>,
    /// By event, for those of waits.
    markers: Vec<Option<Id<Frame>>>,
    origins: Vec<Option<Id<Origin>>>,
    frames: Vec<Option<Id<Frame>>>,
}

impl<'a> Translation<'a> {
    /// Adds the parts of the sums of some measures, but no stacks and no rows.
    pub fn new(table: &mut Table, profile: &'a Profile, measures: &[Measure], common: &Common) -> Self {
        table.lacks_samples |= !profile.metadata.counts_samples();
        let ambiguous = ambiguous_names(&profile.metadata);
        let mut events = vec![None; profile.totals.len()];
        let mut markers = vec![None; profile.totals.len()];
        let mut origins = vec![None; profile.contexts.len()];
        let mut frames = vec![None; profile.frames.len()];
        for measure in measures {
            for index in &measure.events {
                events[index.index()] =
                    Some(table.events.add(event_of(*index, measure, &profile.metadata, &ambiguous)));
                markers[index.index()] = profile.waiting(*index).map(|waiting| {
                    let marker = Frame { kind: Some(Kind::Marker), ..Frame::of(table.intern(waiting.label())) };
                    table.frames.add(marker)
                });
            }
            for sum in profile.sums_of(&measure.events) {
                for id in profile.stack_or_leaf(sum).iter().rev() {
                    frames[id.index()].get_or_insert_with(|| frame_of(profile.frame(*id), profile, table));
                }
                origins[sum.context.index()]
                    .get_or_insert_with(|| origin_of(profile.context(sum), profile, common, table));
            }
        }
        Self { profile, events, markers, origins, frames }
    }

    /// `None` for a sum of another measure.
    pub fn event_and_origin(&self, sum: &Sum) -> Option<(Id<Event>, Id<Origin>)> {
        Some((self.events[sum.event.index()]?, self.origins[sum.context.index()]?))
    }

    /// The outermost first.
    #[inline]
    pub fn frames_of(&self, sum: &'a Sum) -> impl Iterator<Item = Id<Frame>> {
        self.frames_from(sum, 0)
    }

    /// The same, without the first so many.
    #[inline]
    pub fn frames_from(&self, sum: &'a Sum, depth: usize) -> impl Iterator<Item = Id<Frame>> {
        let stack = self.profile.stack_or_leaf(sum);
        let marker = self.markers[sum.event.index()].filter(|_| depth <= stack.len());
        stack.iter().rev().skip(depth).filter_map(|id| self.frames[id.index()]).chain(marker)
    }
}

pub(super) fn amount_of(sum: &Sum) -> Amount {
    Amount { weight: sum.weight.period.into(), samples: sum.weight.samples }
}
