//! Chooses the one program that pprof names a profile by.

use foldhash::HashMap;
use oxperf_analysis::code::{Module, ModuleKind};
use oxperf_analysis::profile::{Context, Measure, Profile};
use oxperf_analysis::sums::Weight;

/// The program of the processes that weigh most.
pub enum Program<'a> {
    /// Some stack has a frame of it.
    Seen(&'a Module),
    /// None has, so only the processes' name is known.
    Named(&'a str),
}

/// A library can have an entry point, as the C library does, and a file that is not at hand has only its name.
fn is_program(module: &Module) -> bool {
    let is_library = module.name.ends_with(".so") || module.name.contains(".so.");
    module.kind == ModuleKind::File && !is_library && module.elf().is_none_or(|elf| elf.is_program())
}

fn is_main_thread(context: &Context) -> bool {
    context.pid.0 == context.tid.0
}

pub fn main_program<'a>(profile: &'a Profile, measure: &Measure) -> Program<'a> {
    // By process: the last name of its main thread, or else of another.
    let mut names = HashMap::default();
    for context in &profile.contexts {
        let candidate = (is_main_thread(context), context.comm_serial, &*context.comm);
        let best = names.entry(context.pid).or_insert(candidate);
        *best = candidate.max(*best);
    }
    let process_name = |context: &Context| names[&context.pid].2;
    let mut by_name = HashMap::<&str, Weight>::default();
    for sum in profile.sums_of(&measure.events) {
        *by_name.entry(process_name(profile.context(sum))).or_default() += sum.weight;
    }
    let name = by_name.into_iter().max_by_key(|&(name, weight)| (weight.period, name)).map_or("", |(name, _)| name);

    let modules = profile.frames.iter().map(|frame| &*frame.site.module);
    let by_frame: Vec<Option<&Module>> = modules.map(|module| is_program(module).then_some(module)).collect();
    let mut by_program = HashMap::default();
    for sum in profile.sums_of(&measure.events) {
        let context = profile.context(sum);
        // Under an earlier name, a main thread may have run another program, such as a shell.
        if process_name(context) == name
            && (*context.comm == *name || !is_main_thread(context))
            && let Some(module) = profile.stack_or_leaf(sum).iter().rev().find_map(|frame| by_frame[frame.index()])
        {
            by_program.entry(module.id).or_insert((module, Weight::default())).1 += sum.weight;
        }
    }
    let heaviest = by_program.into_values().max_by_key(|&(module, weight)| (weight.period, &module.path, module.id));
    heaviest.map_or(Program::Named(name), |(module, _)| Program::Seen(module))
}
