//! Prints samples field by field, in perf's order and widths.

use super::frames::FrameTexts;
use super::{Script, TimeBase, digits, fields as field, records};
use oxperf_analysis::feed::{Batch, Item, Observation};
use oxperf_analysis::stack::{Frame, Mode, Resolver};
use oxperf_analysis::timeline::Task;
use oxperf_format::attr::{Attr, BranchType, SampleType, pmu_type};
use oxperf_format::bytes::Put;
use oxperf_format::features::feature;
use oxperf_format::memory::Aspect;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{kind, misc};
use oxperf_format::sample::{Origin, Registers};
use oxperf_format::tracepoint::Format;
use std::io::Write;
use std::sync::Arc;

#[rustfmt::skip]
const X86_REGISTERS: [&str; 24] = [
    "AX", "BX", "CX", "DX", "SI", "DI", "BP", "SP", "IP", "FLAGS", "CS", "SS", "DS", "ES", "FS", "GS", "R8", "R9", "R10", "R11", "R12", "R13", "R14", "R15",
];

/// How one event's samples are printed.
struct Plan {
    fields: u32,
    shows_stack: bool,
    /// Its name, padded to the longest.
    label: String,
    format: Option<Format>,
    /// Which texts are for its stacks, and for its lone addresses.
    stack_texts: usize,
    address_texts: usize,
}

pub struct Printer<'a> {
    script: &'a Script,
    /// What the plans were made from. A pipe can bring more events.
    metadata: Option<Arc<Metadata>>,
    plans: Arc<Vec<Plan>>,
    pub texts: Vec<FrameTexts>,
    time_base: Option<u64>,
    pub out: Vec<u8>,
}

impl<'a> Printer<'a> {
    pub fn new(script: &'a Script) -> Self {
        Self { script, metadata: None, plans: Arc::default(), texts: Vec::new(), time_base: None, out: Vec::new() }
    }

    fn texts_for(&mut self, fields: u32, is_stack: bool) -> usize {
        let fields = fields & (field::SYM | field::SYMOFF | field::DSO | field::DSOFF | field::SRCLINE);
        self.texts.iter().position(|texts| (texts.fields, texts.is_stack) == (fields, is_stack)).unwrap_or_else(|| {
            self.texts.push(FrameTexts::new(fields, is_stack, self.script.detail(), self.script.full_paths));
            self.texts.len() - 1
        })
    }

    fn plan(&mut self, metadata: &Arc<Metadata>) {
        let width = metadata.events().iter().map(|event| event.name.len()).max().unwrap_or(0).min(1024);
        let plans = metadata.events().iter().zip(metadata.tracepoint_formats()).map(|(event, format)| {
            let has_stack = event.attr.samples(SampleType::CALLCHAIN)
                || event.attr.branch_sample_type.contains(BranchType::CALL_STACK);
            let fields = self.script.fields.of(&event.attr, has_stack && !self.script.hides_stacks);
            let shows_stack = has_stack && !self.script.hides_stacks && fields & field::IP != 0;
            let label = format!("{:>width$}: ", event.name);
            Plan {
                fields,
                shows_stack,
                label,
                format,
                stack_texts: self.texts_for(fields, true),
                address_texts: self.texts_for(fields, false),
            }
        });
        self.plans = Arc::new(plans.collect());
        self.metadata = Some(metadata.clone());
    }

    pub fn print_batch(&mut self, resolver: &mut Resolver, batch: &Batch) {
        if self.metadata.as_ref().is_none_or(|own| !Arc::ptr_eq(own, &batch.metadata)) {
            self.plan(&batch.metadata);
        }
        let plans = self.plans.clone();
        const EARLY_BATCHES: u64 = 4;
        if batch.sequence < EARLY_BATCHES && plans.iter().any(|plan| plan.shows_stack && plan.fields & field::SYM != 0)
        {
            resolver.name_ahead(batch, self.script.detail());
        }
        for item in &batch.items {
            let plan = &plans[usize::from(item.event)];
            match batch.observe(item) {
                Some(observation) if plan.fields != 0 && self.is_selected(&observation, resolver) => {
                    self.print_sample(plan, &observation, batch, resolver)
                }
                Some(_) => {}
                None if item.is_sample => resolver.unreadable += 1,
                None => self.print_record(plan, batch, item),
            }
        }
    }

    fn is_selected(&self, observation: &Observation, resolver: &mut Resolver) -> bool {
        let (selection, task) = (&self.script.selection, observation.task);
        selection.counts(observation)
            && selection.shows_thread(task.pid, task.tid, &task.comm)
            && (!selection.restricts_code() || {
                let leaf = resolver.leaf(observation).site;
                let site = resolver.sites().get(leaf);
                selection.shows_code(
                    &site.module,
                    site.naming(self.script.detail()).symbol.as_ref().map(|symbol| &*symbol.name),
                )
            })
    }

    fn print_record(&mut self, plan: &Plan, batch: &Batch, item: &Item) {
        let (record, task, selection) = (batch.record(item), &batch.tasks[item.task as usize], &self.script.selection);
        if !self.script.shown_records.contains(&record.kind) {
            return;
        }
        if let Some((_, origin)) = batch.metadata.identify(record).filter(|_| record.kind < kind::ATTR) {
            if !selection.covers(&origin) || !selection.shows_thread(task.pid, task.tid, &task.comm) {
                return;
            }
            self.print_start(plan, task, origin, record.misc);
        }
        _ = writeln!(self.out, "{}", records::describe(record));
    }

    fn print_start(&mut self, plan: &Plan, task: &Task, origin: Origin, record_misc: u16) {
        let (out, has) = (&mut self.out, |fields: u32| plan.fields & fields == fields);
        if has(field::COMM) {
            digits::right_aligned(out, task.comm.as_bytes(), if plan.shows_stack { 0 } else { 16 });
            out.push(b' ');
        }
        if has(field::PID | field::TID) {
            _ = write!(out, "{:>7}/{:<7} ", origin.pid.0 as i32, origin.tid.0 as i32);
        } else if has(field::PID) || has(field::TID) {
            digits::id(out, if has(field::PID) { origin.pid.0 } else { origin.tid.0 }, 7);
            out.push(b' ');
        }
        if has(field::CPU) {
            out.push(b'[');
            digits::zero_filled(out, origin.cpu.0.into(), 3);
            out.put(b"] ");
        }
        if has(field::MISC) {
            let mode = ["", "K", "U", "H", "G", "g", "", ""][usize::from(record_misc & misc::MODE_MASK)];
            _ = write!(out, "{mode:<6}");
        }
        if has(field::TIME) {
            let base = match self.script.time_base {
                TimeBase::Clock => 0,
                _ if origin.time.0 == 0 => 0,
                TimeBase::FirstSample => *self.time_base.get_or_insert(origin.time.0),
                TimeBase::PreviousSample => self.time_base.replace(origin.time.0).unwrap_or(origin.time.0),
            };
            digits::time(out, origin.time.0.saturating_sub(base), self.script.nanoseconds);
            out.put(b": ");
        }
    }

    fn print_sample(&mut self, plan: &Plan, observation: &Observation, batch: &Batch, resolver: &mut Resolver) {
        let (sample, has) = (&observation.sample, |fields: u32| plan.fields & fields != 0);
        self.print_start(plan, observation.task, sample.origin, observation.misc);
        if has(field::PERIOD) {
            digits::decimal(&mut self.out, sample.period, 10);
            self.out.push(b' ');
        }
        if has(field::EVENT) {
            self.out.put(plan.label.as_bytes());
        }
        if let Some(format) = plan.format.as_ref().filter(|_| has(field::TRACE)) {
            observation.print_trace(format, resolver, self.script.detail(), &mut self.out);
        }
        if has(field::ADDR | field::DATA_SRC | field::WEIGHT | field::INS_LAT | field::RETIRE_LAT | field::CGROUP) {
            _ = self.print_data(plan, observation, batch, resolver);
        }
        if plan.shows_stack {
            self.out.push(b'\n');
            resolver.resolve_stack(observation);
            let texts = &mut self.texts[plan.stack_texts];
            resolver.frames.iter().for_each(|frame| texts.append(*frame, resolver.sites(), &mut self.out));
        } else if has(field::IP) {
            self.out.push(b' ');
            self.texts[plan.address_texts].append(resolver.leaf(observation), resolver.sites(), &mut self.out);
        }
        if plan.fields >= field::IREGS {
            _ = self.print_tail(plan, observation, batch, resolver);
        }
        self.out.push(b'\n');
    }

    fn print_data(
        &mut self,
        plan: &Plan,
        observation: &Observation,
        batch: &Batch,
        resolver: &mut Resolver,
    ) -> std::io::Result<()> {
        let (Observation { sample, task, .. }, has) = (observation, |fields: u32| plan.fields & fields != 0);
        if has(field::ADDR) && is_fault(&observation.event.attr) {
            let site =
                resolver.site(task, Mode::of_address(sample.addr.0, task), sample.addr.0, false, sample.origin.time.0);
            self.texts[plan.address_texts].append(
                Frame { address: sample.addr.0, site },
                resolver.sites(),
                &mut self.out,
            );
        } else if has(field::ADDR) {
            digits::address(&mut self.out, sample.addr.0);
        }
        if has(field::DATA_SRC) {
            write!(self.out, "{:<86}", format!("{:16x} {}", sample.data_src, Aspect::describe_all(sample.data_src)))?;
        }
        let latencies = [
            (field::WEIGHT, observation.weight()),
            (field::INS_LAT, observation.instruction_latency()),
            (field::RETIRE_LAT, sample.weight >> 48),
        ];
        latencies.into_iter().filter(|(bit, _)| has(*bit)).try_for_each(|(_, value)| write!(self.out, "{value:16}"))?;
        if has(field::CGROUP) {
            write!(self.out, " {}", batch.cgroups.get(&sample.cgroup).map_or("unknown", |path| path))?;
        }
        Ok(())
    }

    fn print_tail(
        &mut self,
        plan: &Plan,
        observation: &Observation,
        batch: &Batch,
        resolver: &mut Resolver,
    ) -> std::io::Result<()> {
        let (Observation { sample, task, .. }, has) = (observation, |fields: u32| plan.fields & fields != 0);
        for (_, registers) in [(field::IREGS, sample.interrupt_registers), (field::UREGS, sample.user_registers)]
            .into_iter()
            .filter(|(bit, _)| has(*bit))
        {
            print_registers(registers, &batch.metadata, &mut self.out)?;
        }
        let mut symbol = |address| {
            let site = resolver.site(task, Mode::of_address(address, task), address, false, sample.origin.time.0);
            let site = resolver.sites().get(site);
            let symbol = site.naming(self.script.detail()).symbol.as_ref();
            symbol.map_or_else(
                || "[unknown]".to_owned(),
                |symbol| format!("{}+{:#x}", symbol.name, site.offset.wrapping_sub(symbol.start.0)),
            )
        };
        for branch in sample.branch_stack() {
            if has(field::BRSTACK) {
                write!(self.out, " {:#x}/{:#x}/{} ", branch.from.0, branch.to.0, branch.describe_flags())?;
            } else if has(field::BRSTACKSYM) {
                write!(self.out, "{}/{}/{} ", symbol(branch.from.0), symbol(branch.to.0), branch.describe_flags())?;
            }
        }
        if has(field::PHYS_ADDR) {
            digits::address(&mut self.out, sample.phys_addr);
        }
        for (_, size) in
            [(field::DATA_PAGE_SIZE, sample.data_page_size), (field::CODE_PAGE_SIZE, sample.code_page_size)]
                .into_iter()
                .filter(|(bit, _)| has(*bit))
        {
            match [(30, 'G'), (20, 'M'), (10, 'K')].into_iter().find(|(shift, _)| size >> shift != 0) {
                Some((shift, unit)) => write!(self.out, " {}{unit}", size >> shift)?,
                None => write!(self.out, " N/A")?,
            }
        }
        Ok(())
    }
}

/// Whether the sampled address is one of the task's, and so may have a name.
fn is_fault(attr: &Attr) -> bool {
    attr.pmu_type == pmu_type::SOFTWARE && matches!(attr.config, 2 | 5 | 6)
}

fn print_registers(registers: Registers, metadata: &Metadata, out: &mut Vec<u8>) -> std::io::Result<()> {
    if registers.abi == 0 {
        return Ok(());
    }
    let is_x86 = metadata.features.string(feature::ARCH).is_none_or(|arch| arch.contains("86"));
    write!(out, " ABI:{} ", registers.abi)?;
    for (number, value) in (0..64).filter_map(|number| Some((usize::from(number), registers.get(number)?))) {
        let name = if is_x86 {
            X86_REGISTERS.get(number)
        } else {
            number.checked_sub(30).and_then(|special| ["lr", "sp", "pc"].get(special))
        };
        write!(out, "{:>5}:{value:#x} ", name.map_or_else(|| format!("x{number}"), |name| (*name).to_owned()))?;
    }
    Ok(())
}
