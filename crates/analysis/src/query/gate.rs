//! What keeps a comparison from giving a verdict. Without these checks, a mistake would pass for "no regression".

use super::diff::Comparison;
use super::histogram::{CodeKey, Grouper, Grouping, Key};
use crate::Analysis;
use crate::code::{Module, ModuleOffset};
use crate::profile::{Function, Measure, Profile};
use crate::selection::Selection;
use oxperf_base::text::nearest;
use oxperf_base::{ByteSize, Error, Result};
use oxperf_format::heap::HeapEvent;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A recording with fewer samples says nothing about any program.
const FEWEST_SAMPLES: u64 = 10;
/// A candidate with less than this part of the baseline's total is either much faster or did not do the work.
const SUSPECT_PART: u64 = 10;
/// Starting a program and ending it can take this many samples.
const SAMPLES_OF_A_START: u64 = 30;
/// A function with this many samples will hardly have none by chance in another run.
const SAMPLES_OF_A_BUSY_FUNCTION: u64 = 5;
/// A name with less than this part of each recording is hardly one that somebody meant to watch.
const WATCHED_PART: u64 = 100;

/// Fails on a recording of which a part is missing, since that would pass for work that was not done.
pub fn check_whole(analysis: &Analysis) -> Result<()> {
    match analysis.quality().damage.first() {
        Some(damage) => Err(Error::new(damage)
            .help("a verdict needs whole recordings: record it again, or compare without `--fail-above`")),
        None => Ok(()),
    }
}

/// What a name in a selection is the name of.
#[derive(Clone, Copy)]
enum Named {
    Function,
    File,
    Thread,
}

impl Named {
    fn noun(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::File => "file",
            Self::Thread => "thread",
        }
    }

    fn only(self, name: &str) -> Selection {
        let names = vec![name.to_owned()];
        match self {
            Self::Function => Selection { symbols: names, ..Selection::default() },
            Self::File => Selection { dsos: names, ..Selection::default() },
            Self::Thread => Selection { comms: names, ..Selection::default() },
        }
    }
}

/// The recordings that are compared, the baseline first.
pub struct Gate<'a> {
    /// One for each recording.
    pub profiles: &'a [Profile],
    /// Those of [`super::diff::common_measures`].
    pub measures: &'a [Vec<Measure>],
    /// All that any of the recordings maps.
    pub modules: &'a [Arc<Module>],
    /// How many may work on it.
    pub threads: usize,
}

impl Gate<'_> {
    /// For each measure of each recording: the samples that `selection` shows, and all samples.
    fn selected(&self, selection: Selection) -> impl Iterator<Item = (u64, u64)> {
        let grouping = Grouping { selection, ..Grouping::default() };
        self.profiles.iter().enumerate().flat_map(move |(side, profile)| {
            let grouper = Grouper::new(profile, &grouping, self.threads);
            let count = |by_profile: &Vec<Measure>| {
                let events = &by_profile[side].events;
                (grouper.rows(events).iter().map(|row| row.weights.own.samples).sum(), profile.total(events).samples)
            };
            Vec::from_iter(self.measures.iter().map(count))
        })
    }

    fn selects_any(&self, selection: Selection) -> bool {
        self.selected(selection).any(|(shown, _)| shown > 0)
    }

    fn functions(&self) -> impl Iterator<Item = &Function> {
        self.profiles.iter().flat_map(|profile| &profile.functions)
    }

    fn sampled_names(&self, named: Named) -> Vec<&str> {
        match named {
            Named::Function => self.functions().filter_map(|function| function.name.as_deref()).collect(),
            Named::File => self.functions().map(|function| &*function.site.module.name).collect(),
            Named::Thread => {
                self.profiles.iter().flat_map(|profile| &profile.contexts).map(|context| &*context.comm).collect()
            }
        }
    }

    /// Whether a frame or a mapped file has this name, with samples or without.
    fn exists(&self, named: Named, name: &str) -> bool {
        let is_mapped = match named {
            Named::File => self.modules.iter().any(|module| module.name == name || module.path == name),
            Named::Function => {
                let starts = self.modules.iter().map(|module| (&**module, ModuleOffset::START));
                let sampled = self.functions().map(|function| (&*function.site.module, function.site.offset));
                // One place in each is enough to get at its symbols.
                let places: BTreeMap<_, _> =
                    starts.chain(sampled).map(|place| (std::ptr::from_ref(place.0), place)).collect();
                places.values().any(|(module, offset)| {
                    module.kernel_address_of(name).is_some()
                        || module
                            .binary_at(*offset)
                            .is_some_and(|(file, _)| file.symbols().named(name).next().is_some())
                })
            }
            Named::Thread => false,
        };
        is_mapped || self.sampled_names(named).contains(&name)
    }

    /// Fails if `selection` shows nothing, or has a misspelt name. Gives a warning for each other name without samples.
    pub fn check_selection(&self, selection: &Selection) -> Result<Vec<Error>> {
        let lists =
            [(Named::Function, &selection.symbols), (Named::File, &selection.dsos), (Named::Thread, &selection.comms)];
        let mut idle = Vec::new();
        for (named, names) in lists {
            let listed: BTreeSet<&str> = names.iter().map(String::as_str).collect();
            for name in names.iter().filter(|name| !self.selects_any(named.only(name))) {
                let mut others = self.sampled_names(named);
                others.retain(|other| !listed.contains(other));
                let cause = format!("no recording has a sample in the {} `{name}`", named.noun());
                let finding = Error::new(cause).suggest(
                    name,
                    others.iter().copied(),
                    "`oxperf report` lists those that have samples",
                );
                let is_worth_watching =
                    |meant| self.selected(named.only(meant)).any(|(shown, all)| shown * WATCHED_PART >= all.max(1));
                if nearest(name, others).is_some_and(is_worth_watching) && !self.exists(named, name) {
                    return Err(finding);
                }
                idle.push(finding);
            }
        }
        if lists.iter().all(|(_, names)| names.is_empty()) || self.selects_any(selection.clone()) {
            return Ok(idle);
        }
        Err(idle.into_iter().next().unwrap_or_else(|| {
            Error::new("no sample is in the chosen functions, files and threads all at once")
                .help("leave out one of `-S`, `-d` and `-C`")
        }))
    }

    fn by_function(&self, measures: &[Vec<Measure>], selection: Selection) -> Vec<Comparison> {
        let keys = vec![Key::Code(CodeKey::Dso), Key::Code(CodeKey::Symbol)];
        Comparison::of_each(self.profiles, measures, &Grouping { keys, selection, ..Grouping::default() }, self.threads)
    }

    /// Fails on a candidate that, by every measure, cannot have done the baseline's work. `percent` is the growth that
    /// is allowed, and `names` are for the error.
    pub fn check_candidates(&self, percent: f64, names: &[String]) -> Result<()> {
        let is_allocated = |measures: &&Vec<Measure>| measures[0].heap == Some(HeapEvent::AllocatedBytes);
        if let Some(allocated) = self.measures.iter().find(is_allocated) {
            return check_heaps(&self.by_function(std::slice::from_ref(allocated), Selection::default())[0], names);
        }
        let [all, unnamed] =
            [Selection::default(), Named::Function.only("[unknown]")].map(|code| self.by_function(self.measures, code));
        let comparisons: Vec<[Comparison; 2]> = all.into_iter().zip(unnamed).map(Into::into).collect();
        let Some([first, _]) = comparisons.first() else { return Ok(()) };
        for (side, name) in names.iter().enumerate().skip(1) {
            if comparisons.iter().all(|[all, _]| has_hardly_run(all, side)) {
                let [baseline, candidate] = [0, side].map(|side| first.totals[side].samples);
                return Err(Error::new(format!(
                    "{name} has too little of the baseline's work to be judged: {candidate} samples against {baseline}"
                ))
                .help("check that its command ran to its end; if it is that fast, give both more work, or make it the baseline"));
            }
            if comparisons
                .iter()
                .all(|[all, unnamed]| is_other_work(all, unnamed, side) && !has_grown(all, side, percent))
            {
                return Err(Error::new(format!(
                    "{name} cannot be judged: it has no sample in the functions where the baseline spent nearly all"
                ))
                .help("check that its command ran to its end; if those functions are gone, make it the baseline"));
            }
        }
        Ok(())
    }
}

/// What the baseline has in the rows in which a candidate has anything.
fn reached_by(by_function: &Comparison, side: usize) -> u64 {
    let reached = by_function.rows.iter().filter(|row| row.weights[side].samples > 0);
    reached.map(|row| row.weights[0].period).fold(0, u64::saturating_add)
}

/// Numbers of samples say nothing of a heap. One has hardly run if it allocated far less than the baseline, and nothing
/// where that allocated most.
fn check_heaps(allocated: &Comparison, names: &[String]) -> Result<()> {
    for (side, name) in names.iter().enumerate().skip(1) {
        let [baseline, candidate] = [0, side].map(|side| allocated.totals[side].period);
        let is_suspect = candidate < baseline / SUSPECT_PART && !allocated.is_noise(&allocated.shown, side, true);
        if is_suspect && reached_by(allocated, side) < baseline / 2 {
            let [baseline, candidate] = [baseline, candidate].map(ByteSize);
            return Err(Error::new(format!(
                "{name} has too little of the baseline's work to be judged: it allocated {candidate} against {baseline}"
            ))
            .help("check that its command ran to its end; if it needs that little, make it the baseline"));
        }
    }
    Ok(())
}

/// Whether a candidate has next to no samples, or far fewer than the baseline and none where that spent most.
fn has_hardly_run(by_function: &Comparison, side: usize) -> bool {
    let [baseline, candidate] = [0, side].map(|side| by_function.totals[side]);
    let reached = reached_by(by_function, side);
    let is_nearly_empty = candidate.samples < FEWEST_SAMPLES && baseline.samples >= SAMPLES_OF_A_START;
    let is_suspect = candidate.period < baseline.period / SUSPECT_PART && baseline.samples >= FEWEST_SAMPLES;
    is_nearly_empty || (is_suspect && (candidate.samples < SAMPLES_OF_A_START || reached < baseline.period / 2))
}

/// Whether busy functions make up most of the baseline, and a candidate has reached next to none of them. Code without
/// names is left out, since its rows change with each build.
fn is_other_work(by_function: &Comparison, unnamed: &Comparison, side: usize) -> bool {
    let unnamed: BTreeSet<_> = unnamed.rows.iter().map(|row| &row.cells).collect();
    let mut busy = 0;
    let mut reached = 0;
    for row in &by_function.rows {
        if row.weights[0].samples >= SAMPLES_OF_A_BUSY_FUNCTION && !unnamed.contains(&row.cells) {
            busy += row.weights[0].period;
            reached += if row.weights[side].samples > 0 { row.weights[0].period } else { 0 };
        }
    }
    let baseline = by_function.totals[0];
    baseline.samples >= SAMPLES_OF_A_START && busy > baseline.period / 2 && reached < busy / SUSPECT_PART
}

/// Whether a candidate's total is a regression, wherever it was spent.
fn has_grown(comparison: &Comparison, side: usize, percent: f64) -> bool {
    let [baseline, candidate] = [0, side].map(|side| comparison.totals[side].period as f64);
    candidate > baseline * (1.0 + percent / 100.0) && !comparison.is_noise(&comparison.shown, side, true)
}
