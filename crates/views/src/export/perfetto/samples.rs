//! Callstack samples, of which Perfetto draws flame graphs. It counts them alike, so waits are left to the slices.

use super::protos::{Callstack, Frame, Interned, MODE_KERNEL, MODE_USER, Mapping, Packet, PerfSample, Sequence, Text};
use crate::export::code::Code;
use crate::export::timeline::{Sample, Timeline};
use crate::export::tree::Tree;
use crate::labels::Labels;
use foldhash::{HashMap, HashSet};
use oxperf_analysis::profile::{FrameKind, Profile};
use std::io;

/// Makes a frame of each function, and a mapping of each module.
fn intern_frames(code: &Code, sequence: &mut Sequence) -> io::Result<()> {
    let mut mappings = HashMap::default();
    let mut steps = Labels::default();
    for (function, iid) in code.functions.iter().zip(1..) {
        let Some(module) = function.module else { continue };
        let mut interned = Interned::default();
        let mapping_iid = *mappings.entry(module.id).or_insert_with(|| {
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
        sequence.intern(interned)?;
    }
    Ok(())
}

/// Writes the samples of the measure with an index.
pub fn write<'a>(
    profile: &Profile,
    code: &Code<'a>,
    timeline: &Timeline<'a>,
    measure: usize,
    mut sequence: Sequence,
) -> io::Result<()> {
    intern_frames(code, &mut sequence)?;
    let tracks = timeline.tracks.iter().filter(|track| track.key.measure == measure);
    let mut samples: Vec<&Sample> =
        tracks.flat_map(|track| &track.samples).filter(|sample| profile.waiting(sample.sum.event).is_none()).collect();
    samples.sort_by_cached_key(|sample| profile.time(sample.sum));
    let mut tree = Tree::default();
    let mut interned_stacks = HashSet::default();
    let mut counts = HashMap::<u32, u64>::default();
    for Sample { sum, weight } in samples {
        let Some(stack) = tree.number(code.functions_of(sum)) else { continue };
        if interned_stacks.insert(stack) {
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
            sequence
                .write_at(profile.time(sum).0.into(), Packet { sample: Some(sample.clone()), ..Packet::default() })?;
        }
    }
    Ok(())
}
