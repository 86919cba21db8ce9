//! Which definitions a name after `-M` stands for, and for which cores.

use crate::catalog::{Catalog, Source};
use crate::definitions::{Metric, topdown_level};
use crate::owner::Owner;
use crate::pmu::Pmu;
use oxperf_base::{Error, Result};

const GET_TABLES: &str = "`oxperf list --fetch` downloads the vendor's tables, and `--events-file` reads one";

/// A metric, on the cores that it is to be counted on.
#[derive(Clone, Copy)]
pub struct Chosen<'a> {
    pub metric: &'a Metric,
    /// Those that it was defined with, which its names refer to.
    pub siblings: &'a [Metric],
    /// `None` for all, and where there is one kind.
    pub cores: Option<&'a Pmu>,
}

impl<'a> Chosen<'a> {
    /// Another metric that this one names. One for the same cores comes first.
    pub fn named(self, name: &str, catalog: &'a Catalog) -> Option<Self> {
        let mut named = self.siblings.iter().filter(|metric| metric.name == name);
        let own = named.clone().find(|metric| metric.owner == self.metric.owner);
        let metric = own.or_else(|| named.find(|metric| metric.owner == Owner::Cores));
        let generic = || catalog.generic_metrics().iter().find(|metric| metric.name == name);
        Some(Self { metric: metric.or_else(generic)?, ..self })
    }

    /// The metric that it is a part of, in a top-down tree.
    pub fn whole(self) -> Option<Self> {
        let above = self.metric.level()?.checked_sub(1)?;
        let metric =
            self.siblings.iter().find(|whole| whole.level() == Some(above) && self.metric.is_part_of(whole))?;
        Some(Self { metric, ..self })
    }

    fn kind(self) -> Option<u32> {
        self.cores.map(|pmu| pmu.pmu_type)
    }
}

/// Each that passes a test, once for each kind of core that it is for.
fn choose<'a>(catalog: &'a Catalog, siblings: &'a [Metric], is_wanted: impl Fn(&Metric) -> bool) -> Vec<Chosen<'a>> {
    let mut chosen = Vec::new();
    for metric in siblings.iter().filter(|metric| is_wanted(metric)) {
        let is_of_one_kind = match &metric.owner {
            Owner::Cores | Owner::SomeCore => false,
            Owner::Unit(unit) => unit.starts_with("cpu_") || catalog.pmus_of(&metric.owner).any(|pmu| pmu.is_core),
            Owner::ArmCores(_) => true,
        };
        if is_of_one_kind {
            let pmus = catalog.pmus_of(&metric.owner);
            chosen.extend(pmus.map(|pmu| Chosen { metric, siblings, cores: catalog.is_hybrid().then_some(pmu) }));
        } else {
            chosen.push(Chosen { metric, siblings, cores: None });
        }
    }
    chosen
}

fn tables(catalog: &Catalog, source: Source) -> &[Metric] {
    &catalog.definitions(source).metrics
}

/// A metric, or the metrics of a group. Further tables are read only if those at hand have none.
pub fn by_name<'a>(catalog: &'a Catalog, name: &str) -> Result<Vec<Chosen<'a>>> {
    let is_named = |metric: &Metric| metric.names().any(|known| known.eq_ignore_ascii_case(name));
    let mut chosen = choose(catalog, catalog.generic_metrics(), is_named);
    chosen.extend(choose(catalog, tables(catalog, Source::Given), is_named));
    // The usual metrics of `stat` need nothing from sysfs.
    if chosen.is_empty() || chosen.iter().any(|chosen| chosen.cores.is_some()) {
        let mut built_in = choose(catalog, catalog.topdown_metrics(), is_named);
        built_in.retain(|ours| chosen.iter().all(|given| given.cores.is_some() && given.kind() != ours.kind()));
        chosen.append(&mut built_in);
    }
    for source in [Source::Fetched, Source::Perf] {
        if chosen.is_empty() {
            chosen = choose(catalog, tables(catalog, source), is_named);
        }
    }
    if chosen.is_empty() { Err(unknown(catalog, name)) } else { Ok(chosen) }
}

fn unknown(catalog: &Catalog, name: &str) -> Error {
    if let Some(level) = topdown_level(name) {
        return no_such_level(catalog, level);
    }
    let of_tables = Source::ALL.into_iter().flat_map(|source| tables(catalog, source));
    let all = catalog.generic_metrics().iter().chain(catalog.topdown_metrics()).chain(of_tables);
    if let Some(metric) = all.clone().find(|metric| metric.names().any(|known| known.eq_ignore_ascii_case(name))) {
        let cause = format!("`{name}` is for the PMU `{}`, which this machine does not have", metric.owner.name());
        return Error::new(cause).help(GET_TABLES);
    }
    let help = format!("`oxperf list metric` shows them all; {GET_TABLES}");
    Error::at("unknown metric", name, 0..name.len()).suggest(name, all.flat_map(Metric::names), &help)
}

fn depth(tree: &[Chosen]) -> u8 {
    tree.iter().filter_map(|chosen| chosen.metric.level()).max().unwrap_or(0)
}

/// For one kind of core: the first tree that reaches a level, or else the deepest. For any depth, the first table's.
fn best_tree<'a>(catalog: &'a Catalog, pmu: &Pmu, level: u8) -> Vec<Chosen<'a>> {
    let mut best = Vec::new();
    for source in [Some(Source::Given), None, Some(Source::Fetched), Some(Source::Perf)] {
        let metrics = source.map_or_else(|| catalog.topdown_metrics(), |source| tables(catalog, source));
        let mut tree = choose(catalog, metrics, |metric| metric.level().is_some_and(|own| own <= level));
        tree.retain(|chosen| chosen.kind().is_none_or(|kind| kind == pmu.pmu_type));
        let is_of_table = source.is_some() && !tree.is_empty();
        if depth(&tree) > depth(&best) {
            best = tree;
        }
        if depth(&best) == level || (level == u8::MAX && is_of_table) {
            break;
        }
    }
    best
}

/// The top-down trees of all kinds of core, down to a level, or with `None` as deep as they go.
pub fn topdown(catalog: &Catalog, level: Option<u8>) -> Result<Vec<Chosen<'_>>> {
    let trees: Vec<Chosen> =
        catalog.core_pmus().flat_map(|pmu| best_tree(catalog, pmu, level.unwrap_or(u8::MAX))).collect();
    let level = level.unwrap_or(1);
    if depth(&trees) < level { Err(no_such_level(catalog, level)) } else { Ok(trees) }
}

fn no_such_level(catalog: &Catalog, level: u8) -> Error {
    let deepest = catalog.core_pmus().map(|pmu| depth(&best_tree(catalog, pmu, u8::MAX))).max();
    match deepest {
        None => Error::new("top-down analysis needs hardware counters, and this machine has none")
            .help("`oxperf profile` shows where the time goes on any machine"),
        Some(0) => Error::new(format!("oxperf knows no top-down events of this PMU, on {}", catalog.processor())).help(
            "Intel's cores have them, AMD's from Zen 4 on, and Arm's Neoverse, unless a hypervisor hides them; \
                `oxperf stat -d` works here",
        ),
        Some(deepest) => {
            Error::new(format!("the top-down formulas at hand go down to level {deepest}, and not to level {level}"))
                .help(GET_TABLES)
        }
    }
}
