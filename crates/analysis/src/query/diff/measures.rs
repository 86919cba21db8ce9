//! Finds the measures that several profiles have in common.

use crate::profile::{Measure, Profile, events_called};
use foldhash::{HashMap, HashSet};
use oxperf_base::{Error, Result};

/// The two clocks both measure CPU time.
fn name_of_kind(measure: &Measure) -> String {
    measure.comparable_name().replace("task-clock", "cpu-clock")
}

/// The measures of one profile, to be found by those of another.
pub(crate) struct Counterparts {
    by_name: HashMap<String, Measure>,
    /// The first of each kind.
    by_kind: HashMap<String, Measure>,
    first_sampled: Option<Measure>,
}

impl Counterparts {
    pub fn new(profile: &Profile) -> Self {
        let (mut by_name, mut by_kind) = (HashMap::default(), HashMap::default());
        for measure in profile.measures_even_if_empty() {
            by_kind.entry(name_of_kind(&measure)).or_insert_with(|| measure.clone());
            by_name.insert(measure.name.clone(), measure);
        }
        Self { by_name, by_kind, first_sampled: profile.measures().into_iter().next() }
    }

    /// The measure of the same thing as `wanted`.
    pub fn of(&self, wanted: &Measure) -> Option<&Measure> {
        let named = self.by_name.get(&wanted.name).or_else(|| self.by_kind.get(&name_of_kind(wanted)));
        // Stacks that do not say what they measure are taken to be what they are compared with.
        named.or_else(|| self.first_sampled.as_ref().filter(|first| first.is_unnamed || wanted.is_unnamed))
    }
}

/// For profiles with the names of their recordings.
pub(crate) fn no_event_in_common<'a>(named: impl Iterator<Item = (&'a String, &'a Profile)>) -> Error {
    let contents: Vec<String> =
        named.map(|(name, profile)| format!("{name} has {}", profile.measure_names())).collect();
    Error::new(format!("the recordings have no event in common: {}", contents.join("; ")))
        .help("record each with the same `-e`")
}

/// For each of the baseline's measures that all profiles have: that measure in each. `names` are for the error.
pub(crate) fn common_measures(profiles: &[Profile], names: &[String]) -> Result<Vec<Vec<Measure>>> {
    let baseline = profiles.first().map(Profile::measures_even_if_empty).unwrap_or_default();
    let by_profile: Vec<Counterparts> = profiles.iter().map(Counterparts::new).collect();
    let in_each = |measure: &Measure| by_profile.iter().map(|measures| measures.of(measure).cloned()).collect();
    let common: Vec<Vec<Measure>> = baseline.iter().filter_map(in_each).collect();
    if common.is_empty() {
        return Err(no_event_in_common(names.iter().zip(profiles)));
    }
    Ok(common)
}

/// Those of [`common_measures`] that a name chooses, or all without one.
pub(crate) fn choose_common<'a>(
    common: &'a [Vec<Measure>],
    name: Option<&str>,
    baseline: &Profile,
) -> Result<&'a [Vec<Measure>]> {
    let Some(name) = name else { return Ok(common) };
    let events = HashSet::from_iter(events_called(name, &baseline.metadata)?);
    let chosen = common.iter().find(|measures| measures[0].events.iter().any(|event| events.contains(event)));
    chosen.map(std::slice::from_ref).ok_or_else(|| {
        let names: Vec<&str> = common.iter().map(|measures| &*measures[0].name).collect();
        Error::new(format!("not every recording has samples of `{name}`"))
            .help(format!("they all have {}", names.join(", ")))
    })
}
