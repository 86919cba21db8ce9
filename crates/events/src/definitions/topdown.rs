//! The first levels of top-down analysis, by the vendors' formulas, for the processors that have its events.

use super::{Metric, as_operand};
use crate::owner::Owner;
use crate::pmu::Pmu;
use crate::processor::{Midr, Processor};

/// A share of the pipeline's slots.
#[derive(Clone, Copy)]
struct Share {
    name: &'static str,
    whole: Option<&'static Share>,
    /// It deserves attention above this, which is Intel's rule of thumb.
    threshold: f64,
    /// What is sampled where the processor has nothing better.
    sample: &'static str,
    description: &'static str,
}

const fn first_level(name: &'static str, threshold: f64, sample: &'static str, description: &'static str) -> Share {
    Share { name, whole: None, threshold, sample, description }
}

impl Share {
    const fn part(&'static self, name: &'static str, threshold: f64, description: &'static str) -> Self {
        Self { name, whole: Some(self), threshold, sample: self.sample, description }
    }
}

const FRONTEND: Share =
    first_level("frontend_bound", 0.15, "cycles:P", "Slots that were empty for want of instructions");
const SPECULATION: Share = first_level("bad_speculation", 0.15, "branch-misses", "Slots whose work was thrown away");
const BACKEND: Share = first_level("backend_bound", 0.2, "cycles:P", "Slots that waited for data or for a unit");
const RETIRING: Share = first_level("retiring", 0.7, "instructions:P", "Slots that did useful work");
const SIBLING: Share = first_level("smt_contention", 0.2, "cycles:P", "Slots that the core's other thread took");

const LATENCY: Share = FRONTEND.part("fetch_latency", 0.1, "Slots of cycles in which no instruction arrived");
const BANDWIDTH: Share = FRONTEND.part("fetch_bandwidth", 0.2, "Slots of cycles in which too few arrived");
const MISPREDICTS: Share = SPECULATION.part("branch_mispredicts", 0.1, "Slots lost to mispredicted branches");
const CLEARS: Share = SPECULATION.part("machine_clears", 0.1, "Slots lost to other restarts of the pipeline");
const MEMORY: Share = BACKEND.part("memory_bound", 0.2, "Slots that waited for loads and stores");
const CORE: Share = BACKEND.part("core_bound", 0.1, "Slots that waited for other operations");
const LIGHT: Share = RETIRING.part("light_operations", 0.6, "Slots of instructions that are one operation");
const HEAVY: Share = RETIRING.part("heavy_operations", 0.1, "Slots of instructions that are several");

/// The metrics of one PMU.
struct Tree<'a> {
    pmu: &'a Pmu,
    /// What this vendor's names start with in perf.
    prefix: &'static str,
    metrics: Vec<Metric>,
}

impl Tree<'_> {
    fn add(&mut self, share: Share, expression: &str) -> &mut Metric {
        let prefix = self.prefix;
        let name = format!("{prefix}{}", share.name);
        let mut threshold = format!("{name} > {}", share.threshold);
        let level = if share.whole.is_some() { 2 } else { 1 };
        let mut groups = vec![format!("TopdownL{level}")];
        if let Some(whole) = share.whole {
            groups.push(format!("{prefix}{}_group", whole.name));
            if share.name != HEAVY.name {
                threshold += &format!(" & {prefix}{} > {}", whole.name, whole.threshold);
            }
        }
        self.metrics.push(Metric {
            groups,
            scale: 100.0,
            unit: "%".to_owned(),
            description: share.description.to_owned(),
            owner: if self.pmu.name == "cpu" { Owner::Cores } else { Owner::Unit(self.pmu.name.clone()) },
            threshold: Some(threshold),
            sample_events: vec![share.sample.to_owned()],
            ..Metric::new(&name, expression)
        });
        self.metrics.last_mut().expect("one has just been added")
    }

    /// With an event of the cores that counts the share itself.
    fn add_sampled(&mut self, share: Share, expression: &str, terms: &str) {
        self.add(share, expression).sample_events.insert(0, format!("cpu/{terms}/"));
    }

    /// The part of a share that another leaves.
    fn add_rest(&mut self, rest: Share, other: Share) {
        let prefix = self.prefix;
        let whole = rest.whole.map_or("", |whole| whole.name);
        self.add(rest, &format!("max(0, {prefix}{whole} - {prefix}{})", other.name));
    }
}

/// An event of the cores that sysfs does not list, under its vendor's name.
fn raw(name: &str, terms: &str) -> String {
    as_operand(&format!("cpu/{terms},name={name}/"))
}

/// For each kind of core that has the events.
pub(crate) fn built_in<'a>(cores: impl Iterator<Item = &'a Pmu>, processor: &Processor) -> Vec<Metric> {
    let mut metrics = Vec::new();
    for pmu in cores {
        let mut tree = Tree { pmu, prefix: "tma_", metrics: Vec::new() };
        if pmu.has_event("topdown-retiring") {
            intel_by_shares(&mut tree);
        } else if pmu.has_event("topdown-total-slots") {
            intel_by_events(&mut tree);
        } else {
            tree.prefix = "";
            match zen_width(processor) {
                Some(width) => zen(&mut tree, width),
                None => arm(&mut tree, processor.midr_of(pmu)),
            }
        }
        metrics.append(&mut tree.metrics);
    }
    metrics
}

const INTEL_EMPTY_SLOTS: &str = "event=0x9c,umask=0x1";

/// From Ice Lake on, and on small cores from Tremont on, the hardware divides the slots itself.
fn intel_by_shares(tree: &mut Tree) {
    let all = r"(topdown\-fe\-bound + topdown\-bad\-spec + topdown\-retiring + topdown\-be\-bound)";
    let share = |name: &str| format!("{} / {all}", as_operand(&format!("topdown-{name}")));
    // A hypervisor may keep such an event from its guest.
    let of_slots = |event: String| format!("({event} / slots if has_event({event}) else 0)");
    let dropped = |code| format!(" - {}", of_slots(raw("INT_MISC.UOP_DROPPING", &format!("event={code},umask=0x10"))));
    let is_big = tree.pmu.has_event("slots");
    // These cores give a few slots to the wrong share.
    let (less_dropped, plus_clears) = match tree.pmu.capability("pmu_name").filter(|_| is_big).as_deref() {
        Some("icelake") => {
            let clears = of_slots(raw("INT_MISC.CLEARS_COUNT", "event=0xd,umask=0x1,cmask=1,edge=1"));
            (dropped("0xd"), format!(" + 5 * {clears}"))
        }
        Some("sapphire_rapids" | "granite_rapids" | "alderlake_hybrid" | "meteorlake_hybrid") => {
            (dropped("0xad"), String::new())
        }
        _ => Default::default(),
    };
    let [empty, waiting] =
        if is_big { [INTEL_EMPTY_SLOTS, "event=0xa4,umask=0x2"] } else { ["topdown-fe-bound", "topdown-be-bound"] };
    tree.add_sampled(FRONTEND, &(share("fe-bound") + &less_dropped), empty);
    tree.add(SPECULATION, "max(0, 1 - (tma_frontend_bound + tma_backend_bound + tma_retiring))");
    tree.add_sampled(BACKEND, &(share("be-bound") + &plus_clears), waiting);
    tree.add(RETIRING, &share("retiring"));
    if !tree.pmu.has_event("topdown-mem-bound") {
        return;
    }
    tree.add_sampled(LATENCY, &(share("fetch-lat") + &less_dropped), INTEL_EMPTY_SLOTS);
    tree.add_rest(BANDWIDTH, LATENCY);
    tree.add(MISPREDICTS, &share("br-mispredict"));
    tree.add_rest(CLEARS, MISPREDICTS);
    tree.add_sampled(MEMORY, &share("mem-bound"), "event=0xa4,umask=0x10");
    tree.add_rest(CORE, MEMORY);
    tree.add_rest(LIGHT, HEAVY);
    tree.add(HEAVY, &share("heavy-ops"));
}

/// With SMT, the kernel's events take the slots of a whole core. A lone thread has all four while the other idles, and
/// two while it does not.
fn intel_by_events(tree: &mut Tree) {
    let alone = raw("CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE", "event=0x3c,umask=0x2");
    let awake = raw("CPU_CLK_UNHALTED.REF_XCLK", "event=0x3c,umask=0x1");
    let slots = format!(r"(topdown\-total\-slots if #core_wide else 2 * cycles * (1 + {alone} / {awake}))");
    let recovering = raw("INT_MISC.RECOVERY_CYCLES", "event=0xd,umask=0x3,cmask=1");
    let recovery = match tree.pmu.has_event("topdown-recovery-bubbles") {
        true => format!(r"(topdown\-recovery\-bubbles if #core_wide else 4 * {recovering})"),
        false => "0".to_owned(),
    };
    tree.add_sampled(FRONTEND, &format!(r"topdown\-fetch\-bubbles / {slots}"), "topdown-fetch-bubbles");
    tree.add(SPECULATION, &format!(r"(topdown\-slots\-issued - topdown\-slots\-retired + {recovery}) / {slots}"));
    tree.add(BACKEND, &format!(r"1 - tma_frontend_bound - (topdown\-slots\-issued + {recovery}) / {slots}"));
    tree.add(RETIRING, &format!(r"topdown\-slots\-retired / {slots}"));
}

/// The slots of a cycle, on Zen 4 and later.
fn zen_width(processor: &Processor) -> Option<u32> {
    match processor {
        _ if !processor.is_by("AuthenticAMD") => None,
        Processor::X86 { family: 25, model: 0x10..=0x1f | 0x60..=0xaf, .. } => Some(6),
        Processor::X86 { family: 26, .. } => Some(8),
        _ => None,
    }
}

fn zen(tree: &mut Tree, width: u32) {
    const EMPTY: &str = "event=0x1a0,umask=0x1";
    const WAITING: &str = "event=0x1a0,umask=0x1e";
    let slots = format!("({width} * {})", raw("ls_not_halted_cyc", "event=0x76"));
    let share = |name, terms| format!("{} / {slots}", raw(name, terms));
    let retired = raw("ex_ret_ops", "event=0xc1");
    tree.add_sampled(FRONTEND, &share("de_no_dispatch_per_slot.no_ops_from_frontend", EMPTY), EMPTY);
    tree.add(SPECULATION, &format!("({} - {retired}) / {slots}", raw("de_src_op_disp.all", "event=0xaa,umask=0x7")));
    tree.add_sampled(BACKEND, &share("de_no_dispatch_per_slot.backend_stalls", WAITING), WAITING);
    tree.add(SIBLING, &share("de_no_dispatch_per_slot.smt_contention", "event=0x1a0,umask=0x60"));
    tree.add(RETIRING, &format!("{retired} / {slots}"));

    let wholly_empty = format!("{EMPTY},cmask={width}");
    let empty_cycles = raw("de_no_dispatch_per_cycle.no_ops_from_frontend", &wholly_empty);
    tree.add_sampled(LATENCY, &format!("{width} * {empty_cycles} / {slots}"), &wholly_empty);
    tree.add_rest(BANDWIDTH, LATENCY);
    let mispredicts = raw("ex_ret_brn_misp", "event=0xc3");
    let restarts = match width {
        6 => raw("resyncs_or_nc_redirects", "event=0x96"),
        _ => raw("bp_redirects.resync", "event=0x9f,umask=0x1"),
    };
    tree.add(MISPREDICTS, &format!("bad_speculation * d_ratio({mispredicts}, {mispredicts} + {restarts})"));
    tree.add_rest(CLEARS, MISPREDICTS);
    const WAITING_LOADS: &str = "event=0xd6,umask=0xa2";
    let loads = raw("ex_no_retire.load_not_complete", WAITING_LOADS);
    let any = raw("ex_no_retire.not_complete", "event=0xd6,umask=0x2");
    tree.add_sampled(MEMORY, &format!("backend_bound * d_ratio({loads}, {any})"), WAITING_LOADS);
    tree.add_rest(CORE, MEMORY);
    tree.add_rest(LIGHT, HEAVY);
    tree.add_sampled(HEAVY, &share("ex_ret_ucode_ops", "event=0x1c2"), "event=0x1c2");
    for metric in &mut tree.metrics {
        metric.groups.push(metric.groups[0].replace("Topdown", "Pipeline"));
    }
}

/// What Arm's formulas make of one design.
struct Neoverse {
    width: u64,
    /// The cycles that a flush costs, and that are counted as the front end's and the back end's stalls.
    flushes: [String; 2],
    /// Whether it counts one empty slot too many in each cycle.
    overcounts: bool,
}

impl Neoverse {
    /// `None` for a core that does not count slots. One that we do not know gets the architecture's plain formulas.
    fn of(pmu: &Pmu, midr: Option<Midr>) -> Option<Self> {
        const ARM: u64 = 0x41;
        let mispredicts = |cycles: u32| format!("{cycles} * {}", raw("br_mis_pred", "event=0x10"));
        let counted_flushes = || [raw("stall_frontend_flush", "event=0x8162"), "0".to_owned()];
        let (width, flushes) = match midr.map(Midr::design) {
            Some((ARM, 0xd40)) => (8, [mispredicts(4), "0".to_owned()]),
            Some((ARM, 0xd49)) => (5, [mispredicts(1), mispredicts(3)]),
            Some((ARM, 0xd4f)) => (8, [mispredicts(1), mispredicts(3)]),
            Some((ARM, 0xd8e)) => (5, counted_flushes()),
            Some((ARM, 0xd84)) => (10, counted_flushes()),
            _ => (pmu.slots().filter(|_| pmu.has_event("stall_slot"))?, ["0", "0"].map(str::to_owned)),
        };
        let overcounts = midr.is_some_and(|midr| midr.design() == (ARM, 0xd49) && midr.revision() < (0, 3));
        Some(Self { width, flushes, overcounts })
    }
}

fn arm(tree: &mut Tree, midr: Option<Midr>) {
    let Some(Neoverse { width, flushes: [front, back], overcounts }) = Neoverse::of(tree.pmu, midr) else {
        return arm_by_cycles(tree);
    };
    let cycles = raw("cpu_cycles", "event=0x11");
    let share = |name, terms| format!("{} / ({width} * {cycles})", raw(name, terms));
    let excess = if overcounts { format!(" - 1 / {width}") } else { String::new() };
    let busy = format!("(1 - ({}{excess}))", share("stall_slot", "event=0x3f"));
    let useful = format!("{} / {}", raw("op_retired", "event=0x3a"), raw("op_spec", "event=0x3b"));
    let empty = share("stall_slot_frontend", "event=0x3e");
    let waiting = share("stall_slot_backend", "event=0x3d");
    tree.add_sampled(FRONTEND, &format!("{empty}{excess} - {front} / {cycles}"), "stall_slot_frontend");
    tree.add(SPECULATION, &format!("(1 - {useful}) * {busy} + ({front} + {back}) / {cycles}"));
    tree.add_sampled(BACKEND, &format!("{waiting} - {back} / {cycles}"), "stall_slot_backend");
    tree.add(RETIRING, &format!("{useful} * {busy}"));
}

/// Neoverse N1 and its kin count only the cycles in which all slots stalled.
fn arm_by_cycles(tree: &mut Tree) {
    let shares = [
        (
            Share { name: "frontend_stalled_cycles", description: "Cycles without instructions", ..FRONTEND },
            "stall_frontend",
        ),
        (
            Share {
                name: "backend_stalled_cycles",
                description: "Cycles that waited for data or for a unit",
                ..BACKEND
            },
            "stall_backend",
        ),
    ];
    for (share, event) in shares {
        if tree.pmu.has_event(event) {
            tree.add_sampled(share, &format!("{event} / cpu_cycles"), event);
        }
    }
}
