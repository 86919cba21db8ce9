//! Callstack samples, of which Perfetto draws flame graphs. It counts them alike, so waits are left to the slices.

use super::protos::{Callstack, Frame, Interned, MODE_KERNEL, MODE_USER, Mapping, Packet, PerfSample, Sequence, Text};
use crate::export::code::Code;
use crate::export::timeline::{Sample, Track};
use crate::export::tree::Tree;
use crate::labels::Labels;
use foldhash::{HashMap, HashSet};
use oxperf_analysis::code::ModuleId;
use oxperf_analysis::profile::{FrameKind, Profile};
use std::io;

/// The functions and modules that a sequence has been told of.
#[derive(Default)]
struct Frames {
    functions: HashSet<u32>,
    mappings: HashMap<ModuleId, u32>,
    path_steps: Labels,
}

impl Frames {
    /// Makes a frame of a function, and a mapping of its module.
    fn intern(&mut self, number: u32, code: &Code, sequence: &mut Sequence) -> io::Result<()> {
        let (function, iid) = (&code.functions[number as usize], number + 1);
        let Some(module) = function.module.filter(|_| self.functions.insert(number)) else { return Ok(()) };
        let mut interned = Interned::default();
        let steps = &mut self.path_steps;
        let mapping_iid = *self.mappings.entry(module.id).or_insert_with(|| {
            // A path is a list of its steps.
            let known = steps.texts.len();
            let path_iids = module.path.trim_start_matches('/').split('/').map(|step| steps.number(step) + 1).collect();
            let new_steps = steps.texts[known..].iter().zip(known as u32 + 1..);
            interned.paths.extend(new_steps.map(|(step, iid)| Text { iid, text: step.clone() }));
            interned.build_ids.push(Text { iid, text: String::new() });
            interned.mappings.push(Mapping { iid, build_id_iid: iid, path_iids });
            iid
        });
        interned.function_names.push(Text { iid, text: function.name.to_string() });
        // The address only keeps frames apart. With no build id, nothing is looked up by it.
        interned.frames.push(Frame { iid, name_iid: iid, mapping_iid, address: iid });
        sequence.intern(interned)
    }
}

/// Writes the samples of the tracks of one measure.
pub fn write<'a>(profile: &Profile, code: &Code<'a>, tracks: &[&Track<'a>], mut sequence: Sequence) -> io::Result<()> {
    let all = tracks.iter().flat_map(|track| &track.samples);
    let mut samples: Vec<&Sample> = all.filter(|sample| profile.waiting(sample.sum.event).is_none()).collect();
    samples.sort_by_key(|sample| sample.time);
    let mut frames = Frames::default();
    let mut tree = Tree::new(|sum| code.functions_of(sum));
    // By number: a bit for each stack that has been interned.
    let mut interned = Vec::<u64>::new();
    let mut counts = HashMap::<u32, u64>::default();
    for Sample { sum, time, weight } in samples {
        let Some(stack) = tree.number(*sum) else { continue };
        interned.resize(tree.node_count().div_ceil(64) as usize, 0);
        let (word, bit) = (&mut interned[stack as usize / 64], 1 << (stack % 64));
        if *word & bit == 0 {
            *word |= bit;
            for function in code.functions_of(sum) {
                frames.intern(function, code, &mut sequence)?;
            }
            let frame_iids = code.functions_of(sum).map(|function| function + 1).collect();
            let callstacks = vec![Callstack { iid: stack + 1, frame_iids }];
            sequence.intern(Interned { callstacks, ..Interned::default() })?;
        }
        // A sample has the reading of its CPU's counter, and not its period.
        let cpu = profile.cpu(sum).map_or(0, |cpu| cpu.0);
        let count = counts.entry(cpu).or_default();
        *count = count.saturating_add(weight.period);
        let context = profile.context(sum);
        let sample = PerfSample {
            cpu,
            pid: context.pid.0,
            tid: context.tid.0,
            callstack_iid: stack + 1,
            cpu_mode: if profile.function(sum.leaf).kind() == FrameKind::Kernel { MODE_KERNEL } else { MODE_USER },
            count: *count,
        };
        for _ in 0..weight.samples {
            sequence.write_at(time.0.into(), Packet { sample: Some(sample.clone()), ..Packet::default() })?;
        }
    }
    Ok(())
}
