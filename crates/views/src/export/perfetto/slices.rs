//! The tracks of processes and threads, with their stacks and states as slices.

use super::protos::{
    Interned, Packet, Process, SLICE_BEGIN, SLICE_END, Sequence, Source, Text, Thread, TrackDescriptor, TrackEvent,
};
use crate::export::code::Code;
use crate::export::timeline::{Span, Timeline, Track};
use oxperf_analysis::profile::{Profile, Waiting};
use std::io;

/// Perfetto drops slices that nest deeper than 255, or in later versions 512, and then ends the wrong ones.
const MOST_DEPTH: usize = 250;
const STATES: [Option<Waiting>; 3] = [None, Some(Waiting::Blocked), Some(Waiting::Preempted)];

/// Writes slices, whose names are numbered: first the functions, and then [`STATES`].
struct Writer<'a, 'out> {
    profile: &'a Profile,
    code: &'a Code<'a>,
    sequence: Sequence<'out>,
    last_uuid: u64,
}

impl<'a> Writer<'a, '_> {
    fn intern_names(&mut self) -> io::Result<()> {
        for (function, iid) in self.code.functions.iter().zip(1..) {
            let event_names = vec![Text { iid, text: function.name.to_string() }];
            let sources = function.file.map(|file| Source { iid, file: file.to_owned() }).into_iter().collect();
            self.sequence.intern(Interned { event_names, sources, ..Interned::default() })?;
        }
        let states = STATES.iter().zip(self.code.functions.len() as u32 + 1..);
        let event_names =
            states.map(|(state, iid)| Text { iid, text: state.map_or("running", Waiting::state).to_owned() }).collect();
        self.sequence.intern(Interned { event_names, ..Interned::default() })
    }

    /// Gives its id.
    fn add_track(&mut self, track: TrackDescriptor) -> io::Result<u64> {
        self.last_uuid += 1;
        let track = Box::new(TrackDescriptor { uuid: self.last_uuid, ..track });
        self.sequence.write(Packet { track: Some(track), ..Packet::default() })?;
        Ok(self.last_uuid)
    }

    fn event(&mut self, moment: i128, event: TrackEvent) -> io::Result<()> {
        self.sequence.write_at(moment, Packet { event: Some(event), ..Packet::default() })
    }

    /// `nest` gives the names of a span's slices, the outermost first. A slice lasts while spans that touch have it.
    fn write_slices(&mut self, track: u64, spans: &[Span], nest: impl Fn(&Span) -> Vec<u32>) -> io::Result<()> {
        let end = TrackEvent { kind: SLICE_END, track, ..TrackEvent::default() };
        let mut open = Vec::new();
        let mut open_until = i128::MIN;
        for span in spans.iter().filter(|span| span.length > 0) {
            let names = nest(span);
            let common = open.iter().zip(&names).take_while(|(a, b)| a == b).count();
            let kept = if span.start == open_until { common } else { 0 };
            for _ in kept..open.len() {
                self.event(open_until, end.clone())?;
            }
            for name in &names[kept..] {
                let has_file = self.code.functions.get(*name as usize).is_some_and(|function| function.file.is_some());
                let source_iid = if has_file { name + 1 } else { 0 };
                self.event(span.start, TrackEvent { kind: SLICE_BEGIN, name_iid: name + 1, track, source_iid })?;
            }
            (open, open_until) = (names, span.end());
        }
        for _ in open {
            self.event(open_until, end.clone())?;
        }
        Ok(())
    }

    fn write_states(&mut self, parent: u64, name: String, track: &Track<'a>) -> io::Result<()> {
        let (profile, first_name) = (self.profile, self.code.functions.len() as u32);
        let uuid = self.add_track(TrackDescriptor { parent, name, ..TrackDescriptor::default() })?;
        self.write_slices(uuid, &track.spans, |span| {
            let state = profile.waiting(track.sum(span).event);
            STATES.iter().zip(first_name..).filter(|(named, _)| **named == state).map(|(_, name)| name).collect()
        })
    }

    fn write_stacks(&mut self, parent: u64, name: String, track: &Track<'a>) -> io::Result<()> {
        let code = self.code;
        let uuid = self.add_track(TrackDescriptor { parent, name, ..TrackDescriptor::default() })?;
        self.write_slices(uuid, &track.spans, |span| {
            let mut functions: Vec<u32> = code.functions_of(track.sum(span)).collect();
            // Both ends of a deep stack say more than its middle.
            if functions.len() > MOST_DEPTH {
                functions.drain(MOST_DEPTH / 2..functions.len() - MOST_DEPTH / 2);
            }
            functions
        })
    }
}

/// Writes all tracks.
pub fn write<'a>(
    profile: &'a Profile,
    code: &'a Code<'a>,
    timeline: &Timeline<'a>,
    sequence: Sequence,
) -> io::Result<()> {
    let mut writer = Writer { profile, code, sequence, last_uuid: 0 };
    writer.intern_names()?;
    for of_process in timeline.tracks.chunk_by(|a, b| a.key.pid == b.key.pid) {
        let pid = of_process[0].key.pid;
        let process = Some(Process { pid, name: timeline.process_name(&of_process[0]).to_owned() });
        writer.add_track(TrackDescriptor { process, ..TrackDescriptor::default() })?;
        for of_thread in of_process.chunk_by(|a, b| a.key.tid == b.key.tid) {
            let thread = Some(Thread { pid, tid: of_thread[0].key.tid, name: of_thread[0].thread_name.to_owned() });
            let thread = writer.add_track(TrackDescriptor { thread, ..TrackDescriptor::default() })?;
            for track in of_thread {
                let measure = timeline.measure(track);
                // Perfetto shows a track's own name, and of its thread only the id.
                let name = track.name();
                if measure.is_wall_clock {
                    writer.write_states(thread, format!("{name} state"), track)?;
                }
                writer.write_stacks(thread, format!("{name} {}", measure.name), track)?;
            }
        }
    }
    Ok(())
}
