//! The warning about frames without a name.

use super::twins::twin_notes;
use super::{FIND_BUILD, FIND_FILES, GET_PERMISSION, KEEP_MAPPINGS, MOST_LISTED, add_cure, percent};
use crate::code::{Module, ModuleId, ModuleKind, ModuleOffset, Unnamed};
use crate::engine::frame_counts::{FrameCounts, Showings};
use crate::stacks::Site;
use oxperf_base::Diagnostic;
use oxperf_symbols::Missing;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Most programs use some stripped library.
const NOTABLE_PERCENT: f64 = 10.0;
/// Any executable anonymous memory looks like a JIT compiler without a map, so that alone is no flaw.
const NOTABLE_JIT_PERCENT: f64 = 2.0;
/// Once there is a warning, it lists the modules with this share of the frames that lack names.
const LISTED_PERCENT: f64 = 2.0;

/// The frames of one module that have no name for one reason.
struct Gap {
    module: Arc<Module>,
    why: Unnamed,
    shown: Showings,
}

/// What the frames that were shown lack.
pub(in crate::engine) struct NameEvidence {
    all: Showings,
    /// The largest first.
    gaps: Vec<Gap>,
    damaged: Vec<Arc<Module>>,
    /// The notes about names that are in doubt.
    pub twins: Vec<Diagnostic>,
}

/// A sample without an instruction has the address 0. Frame pointers that lead astray give addresses of anything.
fn is_no_frame(site: &Site, why: &Unnamed) -> bool {
    match why {
        Unnamed::NotMapped => site.is_return || site.offset == ModuleOffset::START,
        Unnamed::NotCode => site.is_return,
        _ => false,
    }
}

impl NameEvidence {
    pub fn new(counts: &FrameCounts, sites: &[Arc<Site>]) -> Self {
        let mut all = counts.all;
        let mut gaps = BTreeMap::<ModuleId, Vec<Gap>>::new();
        let mut damaged = BTreeMap::new();
        for site in sites {
            let module = &site.module;
            if module.damage().is_some() {
                damaged.entry(module.id).or_insert_with(|| module.clone());
            }
            if !site.is_unnamed() {
                continue;
            }
            let shown = counts.of(site.id);
            let why = module.why_unnamed(site.lookup_offset());
            if is_no_frame(site, &why) {
                all = Showings { leaves: all.leaves - shown.leaves, callers: all.callers - shown.callers };
                continue;
            }
            let of_module = gaps.entry(module.id).or_default();
            match of_module.iter_mut().find(|gap| gap.why == why) {
                Some(gap) => gap.shown += shown,
                None => of_module.push(Gap { module: module.clone(), why, shown }),
            }
        }
        let mut gaps: Vec<Gap> = gaps.into_values().flatten().collect();
        gaps.sort_by_cached_key(|gap| (Reverse(gap.shown.total()), gap.module.id, gap.describe()));
        Self { all, gaps, damaged: damaged.into_values().collect(), twins: twin_notes(counts, sites) }
    }

    /// Whether some gaps together hide much of the sampled code, or much of the stacks.
    fn reach<'a>(&self, gaps: impl Iterator<Item = &'a Gap>, least_percent: f64) -> bool {
        let mut missed = Showings::default();
        for gap in gaps {
            // The frames that start a thread are in every stack, and tell nothing.
            let is_start = gap.module.is_c_runtime() && gap.why == Unnamed::Stripped;
            missed += Showings { callers: if is_start { 0 } else { gap.shown.callers }, ..gap.shown };
        }
        percent(missed.leaves, self.all.leaves).max(percent(missed.total(), self.all.total())) >= least_percent
    }

    fn is_notable(&self) -> bool {
        // No kernel comes with more names for its vdso, and the module's own name tells what the code is.
        let curable = self.gaps.iter().filter(|gap| gap.module.kind != ModuleKind::Vdso);
        !self.damaged.is_empty()
            || self.gaps.iter().any(Gap::is_of_missing_file)
            || self.reach(self.gaps.iter().filter(|gap| gap.module.is_jit()), NOTABLE_JIT_PERCENT)
            || self.reach(curable, NOTABLE_PERCENT)
    }

    /// `has_lost_records` says whether the kernel lost some, which may have been of mappings.
    pub fn warning(&self, has_lost_records: bool) -> Option<Diagnostic> {
        if !self.is_notable() {
            return None;
        }
        let unnamed: u64 = self.gaps.iter().map(|gap| gap.shown.total()).sum();
        let is_listed = |(rank, gap): &(usize, &Gap)| {
            gap.is_of_missing_file()
                || percent(gap.shown.total(), unnamed) >= LISTED_PERCENT
                || (*rank == 0 && unnamed > 0)
        };
        let mut lines = Vec::new();
        let mut cures = Vec::new();
        for (_, gap) in self.gaps.iter().enumerate().filter(is_listed) {
            let share = percent(gap.shown.total(), self.all.total());
            lines.push(format!("{}: {} ({share:.1}%)", gap.module.path, gap.describe()));
            if let Some(cure) = gap.cure(has_lost_records) {
                add_cure(&mut cures, cure);
            }
        }
        // Damage explains all that follows from it, so it goes first.
        for module in self.damaged.iter().rev() {
            lines.insert(0, format!("{}: {}", module.path, module.damage().unwrap_or_default()));
            add_cure(
                &mut cures,
                if module.is_jit() { "record again, and let the program end by itself" } else { FIND_FILES },
            );
        }
        let mut cause = format!("{:.1}% of frames have no name", percent(unnamed, self.all.total()));
        let unnamed_leaves = percent(self.gaps.iter().map(|gap| gap.shown.leaves).sum(), self.all.leaves);
        // Deep stacks dilute the share of frames.
        if unnamed_leaves >= NOTABLE_PERCENT.max(2.0 * percent(unnamed, self.all.total())) {
            cause += &format!(", and {unnamed_leaves:.1}% of the samples were taken in such code");
        }
        for line in lines.iter().take(MOST_LISTED) {
            cause += &format!("\n  {line}");
        }
        if let more @ 1.. = lines.len().saturating_sub(MOST_LISTED) {
            cause += &format!("\n  and {more} more files");
        }
        Some(Diagnostic { cause, cures })
    }
}

impl Gap {
    fn is_of_missing_file(&self) -> bool {
        match &self.why {
            Unnamed::Missing(_) if self.module.is_vdso32() => false,
            // A map that is there but was refused is worth knowing of.
            Unnamed::Missing(Missing::Absent) => !self.module.is_jit(),
            why => matches!(why, Unnamed::Missing(_)),
        }
    }

    fn describe(&self) -> String {
        match (&self.why, &self.module.kind) {
            (Unnamed::Missing(Missing::Absent), ModuleKind::Jit { .. }) => {
                "not found, for code that was made at run time"
            }
            (Unnamed::Missing(missing), _) => return missing.to_string(),
            (Unnamed::Stripped, ModuleKind::Vdso) => "it names only its entry points",
            (Unnamed::Stripped, _) => "stripped, and no debug file was found",
            (Unnamed::NoSymbol, ModuleKind::Jit { .. }) => "its compiler did not list this code",
            (Unnamed::NoSymbol, _) => "none of its symbols covers these addresses",
            (Unnamed::NotCode, _) => "sampled in memory that is not known to hold code",
            (Unnamed::NotMapped, ModuleKind::Unmapped { is_kernel: true }) => {
                "addresses of the kernel, which the recording has no map of"
            }
            (Unnamed::NotMapped, _) => "the recording tells of no mapping at these addresses",
        }
        .to_owned()
    }

    fn cure(&self, has_lost_records: bool) -> Option<&'static str> {
        let module = &self.module;
        Some(match &self.why {
            Unnamed::Missing(_) if module.is_kernel() => {
                "kernel names need root on the same kernel, `--kallsyms FILE` or `--vmlinux FILE`"
            }
            Unnamed::Missing(Missing::Absent) if module.is_jit() => {
                "`oxperf profile` and `record --call-graph auto` name the code of Java, Node and .NET 8 or later (with its \
                 diagnostics on); any other runtime must be asked to write a perf map or a jitdump file"
            }
            Unnamed::Missing(_) if module.is_vdso32() => {
                "the vdso of a 32-bit program is only in the recorder's cache; record with oxperf, without `-N`"
            }
            Unnamed::Missing(Missing::Forbidden) => GET_PERMISSION,
            // A map that is refused says itself what to do.
            Unnamed::Missing(_) if module.is_jit() => return None,
            Unnamed::Missing(Missing::Foreign(_)) => return None,
            Unnamed::Missing(Missing::Changed) => FIND_BUILD,
            Unnamed::Missing(_) => FIND_FILES,
            Unnamed::Stripped if module.kind == ModuleKind::File && module.asks_servers() => {
                "for a stripped file that the debuginfod servers did not give, install its debug symbols, or build it without stripping"
            }
            Unnamed::Stripped if module.kind == ModuleKind::File => {
                "for a stripped file, install its debug symbols, set DEBUGINFOD_URLS, or build it without stripping"
            }
            Unnamed::NoSymbol if module.is_jit() => {
                "a map that is written once lacks the code that was freed before, or made after; a jitdump file has all"
            }
            Unnamed::NotMapped if has_lost_records && !module.is_kernel() => KEEP_MAPPINGS,
            _ => return None,
        })
    }
}
