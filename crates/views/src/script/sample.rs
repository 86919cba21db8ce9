//! Prints samples field by field, in perf's order and widths.

use super::code::CodeReader;
use super::draft::Draft;
use super::fields::FieldSet;
use super::frames::FrameTexts;
use super::options::{Script, TimeBase};
use super::plan::{EventPlan, plan_events};
use super::{extras, records, split};
use crate::digits;
use oxperf_analysis::engine::{BatchPrinter, FrameCounts, TextView, Walk};
use oxperf_analysis::feed::{Batch, Item, Observation};
use oxperf_analysis::selection::Counted;
use oxperf_analysis::stacks::{Resolver, Sites, StackEntry};
use oxperf_analysis::timeline::Task;
use oxperf_base::{Error, Nanos, Result};
use oxperf_format::attr::{Attr, pmu_type};
use oxperf_format::bytes::Put;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{kind, misc};
use oxperf_format::sample::Origin;
use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;

impl TextView for Script {
    fn walk(&self) -> Walk {
        Walk {
            has_all_records: !self.shown_records.is_empty(),
            is_verbatim: self.is_verbatim,
            is_in_file_order: false,
            // Relative times and source lines depend on the samples before.
            is_sequential: self.time_base != TimeBase::Clock || self.fields.mention(FieldSet::SRCCODE),
            // A wrapping has the length of its text.
            has_drafts: !self.is_split_by_event,
        }
    }

    fn begin(&self, metadata: &Metadata, _: &mut dyn Write) -> Result<()> {
        if self.fields.mention(FieldSet::TOD) && metadata.features.time_of_day(Nanos::ZERO).is_none() {
            return Err(Error::new("the recording does not tie its clock to the time of day")
                .help("record with `-k monotonic`, or leave `tod` out of `-F`"));
        }
        self.fields.check(metadata.events())
    }

    fn printer(&self) -> impl BatchPrinter {
        SamplePrinter {
            script: self,
            metadata: None,
            plans: Arc::default(),
            texts: Vec::new(),
            time_base: None,
            code: CodeReader::default(),
            out: Vec::new(),
            draft: None,
            drafts: VecDeque::new(),
        }
    }
}

struct SamplePrinter<'a> {
    script: &'a Script,
    /// What the plans were made from. A pipe can bring more events.
    metadata: Option<Arc<Metadata>>,
    plans: Arc<Vec<EventPlan>>,
    texts: Vec<FrameTexts>,
    time_base: Option<Nanos>,
    code: CodeReader,
    out: Vec<u8>,
    /// The one that is being made, whose text is in `out` meanwhile.
    draft: Option<Draft>,
    drafts: VecDeque<Draft>,
}

impl BatchPrinter for SamplePrinter<'_> {
    fn print(&mut self, resolver: &mut Resolver, batch: &Batch) {
        if self.metadata.as_ref().is_none_or(|planned| !Arc::ptr_eq(planned, &batch.metadata)) {
            self.plans = Arc::new(plan_events(self.script, &batch.metadata, &mut self.texts));
            self.metadata = Some(batch.metadata.clone());
        }
        let plans = self.plans.clone();
        let mut room = None;
        for item in &batch.items {
            let plan = &plans[item.event.index()];
            let start = self.out.len();
            if !item.is_sample {
                self.print_record(plan, batch, item);
            } else if let Some(observation) = batch.observe_into(item, &mut room)
                && !plan.fields.is_empty()
                && let Some(counted) = self.script.counted(observation, self.script.detail(), resolver)
            {
                self.print_sample(plan, observation, counted, batch, resolver);
            }
            if self.script.is_split_by_event && self.out.len() > start {
                split::wrap(item.event, item.is_sample, start, &mut self.out);
            }
        }
    }

    fn draft(&mut self, resolver: &mut Resolver, batch: &Batch) {
        self.draft = Some(Draft::default());
        let room_for_text = std::mem::take(&mut self.out);
        self.print(resolver, batch);
        let mut draft = self.draft.take().unwrap_or_default();
        draft.text = std::mem::replace(&mut self.out, room_for_text);
        draft.is_named_backwards = batch.sequence % 2 == 1;
        self.drafts.push_back(draft);
        if self.texts.iter().any(|texts| texts.fields.intersects(FieldSet::NAMES)) {
            resolver.sites().open_modules(self.script.detail());
        }
    }

    fn finish_draft(&mut self, sites: &Sites) {
        if let Some(draft) = self.drafts.pop_front() {
            draft.finish(&mut self.texts, sites, self.script.detail(), &mut self.out);
        }
    }

    fn text(&mut self) -> &mut Vec<u8> {
        &mut self.out
    }

    fn frame_counts(&self) -> FrameCounts {
        let mut counts = FrameCounts::default();
        for texts in &self.texts {
            counts.add(&texts.counts);
        }
        counts
    }
}

impl SamplePrinter<'_> {
    fn print_record(&mut self, plan: &EventPlan, batch: &Batch, item: &Item) {
        let record = batch.record(item);
        if !self.script.shown_records.contains(&record.kind) {
            return;
        }
        if record.kind < kind::ATTR
            && let Some((_, origin)) = batch.metadata.identify(record)
        {
            let selection = &self.script.selection;
            let task = batch.task(item);
            if !selection.covers(&origin) || !selection.shows_thread(task.pid, task.tid, &task.comm) {
                return;
            }
            self.print_start(plan, task, origin, record.misc);
        }
        _ = writeln!(self.out, "{}", records::describe(record));
    }

    /// The fields that samples share with other records.
    fn print_start(&mut self, plan: &EventPlan, task: &Task, origin: Origin, record_misc: u16) {
        let out = &mut self.out;
        let fields = plan.fields;
        let is_compact = self.script.is_compact;
        if fields.contains(FieldSet::COMM) && is_compact {
            _ = write!(out, "{:>8.8} ", task.comm);
        } else if fields.contains(FieldSet::COMM) {
            digits::right_aligned(out, task.comm.as_bytes(), if plan.shows_stack { 0 } else { 16 });
            out.push(b' ');
        }
        if fields.contains(FieldSet::PID | FieldSet::TID) {
            _ = write!(out, "{:>7}/{:<7} ", origin.pid.signed(), origin.tid.signed());
        } else if fields.intersects(FieldSet::PID | FieldSet::TID) {
            digits::id(out, if fields.contains(FieldSet::PID) { origin.pid.signed() } else { origin.tid.signed() }, 7);
            out.push(b' ');
        }
        if fields.contains(FieldSet::CPU) && is_compact {
            _ = write!(out, "{:>3} ", origin.cpu.0);
        } else if fields.contains(FieldSet::CPU) {
            out.push(b'[');
            digits::zero_filled(out, origin.cpu.0.into(), 3);
            out.put(b"] ");
        }
        if fields.contains(FieldSet::MISC) {
            let mode = match record_misc & misc::MODE_MASK {
                misc::KERNEL => "K",
                misc::USER => "U",
                misc::HYPERVISOR => "H",
                misc::GUEST_KERNEL => "G",
                misc::GUEST_USER => "g",
                _ => "",
            };
            _ = write!(out, "{mode:<6}");
        }
        if fields.contains(FieldSet::TOD)
            && let Some(metadata) = &self.metadata
        {
            _ = extras::print_time_of_day(self.script, origin.time, metadata, out);
        }
        if fields.contains(FieldSet::TIME) {
            let base = match self.script.time_base {
                TimeBase::Clock => Nanos::ZERO,
                _ if origin.time == Nanos::ZERO => Nanos::ZERO,
                TimeBase::FirstSample => *self.time_base.get_or_insert(origin.time),
                TimeBase::PreviousSample => self.time_base.replace(origin.time).unwrap_or(origin.time),
            };
            digits::time(out, origin.time - base, self.script.nanoseconds);
            out.put(b": ");
        }
    }

    fn print_sample(
        &mut self,
        plan: &EventPlan,
        observation: &Observation,
        counted: Counted,
        batch: &Batch,
        resolver: &mut Resolver,
    ) {
        let fields = plan.fields;
        let origin = Origin { time: counted.time, ..observation.sample.origin };
        self.print_start(plan, observation.task, origin, observation.misc);
        if fields.contains(FieldSet::PERIOD) {
            digits::decimal(&mut self.out, counted.period, 10);
            self.out.push(b' ');
        }
        if fields.contains(FieldSet::EVENT) {
            self.out.put(plan.label.as_bytes());
        }
        if fields.contains(FieldSet::FLAGS) {
            // Only a sample from a processor trace has any.
            self.out.put(&[b' '; 24]);
        }
        if fields.contains(FieldSet::TRACE)
            && let Some(format) = &plan.format
        {
            resolver.print_trace(observation, format, self.script.detail(), &mut self.out);
        }
        if fields.intersects(FieldSet::BEFORE_STACK) {
            self.print_data_address(plan, observation, resolver);
            _ = extras::print_before_stack(fields, observation, batch, &mut self.out);
        }
        if plan.shows_stack {
            self.out.push(b'\n');
            resolver.resolve_stack(observation);
            self.print_frames(
                plan.stack_texts,
                &resolver.frames[..self.script.shown_depth(resolver)],
                resolver.sites(),
            );
        } else if fields.contains(FieldSet::IP) {
            self.out.push(b' ');
            self.print_frames(plan.address_texts, &[resolver.leaf(observation)], resolver.sites());
        }
        if fields.intersects(FieldSet::AFTER_STACK) {
            _ = extras::print_after_stack(fields, self.script.detail(), observation, batch, resolver, &mut self.out);
        }
        let shows_code = fields.intersects(FieldSet::INSTRUCTION | FieldSet::SRCCODE);
        let Some(site) = shows_code.then(|| resolver.leaf(observation).site) else { return self.out.push(b'\n') };
        let site = resolver.sites().get(site);
        _ = self.code.print_instruction(fields, &site, &mut self.out);
        self.out.push(b'\n');
        if fields.contains(FieldSet::SRCCODE) {
            _ = self.code.print_source(origin.tid, &site, &mut self.out);
        }
    }

    #[inline]
    fn print_frames(&mut self, layout: usize, frames: &[StackEntry], sites: &Sites) {
        match &mut self.draft {
            Some(draft) => draft.leave_gap(self.out.len(), layout, frames),
            None => self.texts[layout].append_stack(frames, sites, &mut self.out),
        }
    }

    fn print_data_address(&mut self, plan: &EventPlan, observation: &Observation, resolver: &mut Resolver) {
        if !plan.fields.contains(FieldSet::ADDR) {
            return;
        }
        if is_fault(&observation.event.attr) {
            let entry = resolver.locate(observation, observation.sample.addr);
            self.texts[plan.address_texts].append_data(entry, resolver.sites(), &mut self.out);
        } else {
            digits::address(&mut self.out, observation.sample.addr);
        }
    }
}

/// Whether the sampled address is one of the task's, and so may have a name.
pub(super) fn is_fault(attr: &Attr) -> bool {
    use oxperf_format::attr::software::{MAJOR_FAULTS, MINOR_FAULTS, PAGE_FAULTS};
    attr.pmu_type == pmu_type::SOFTWARE && matches!(attr.config, PAGE_FAULTS | MINOR_FAULTS | MAJOR_FAULTS)
}
