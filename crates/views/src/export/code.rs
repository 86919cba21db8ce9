//! A profile's code as viewers model it: functions that have one source file each, and lines in them.

use crate::labels::exported_names;
use foldhash::HashMap;
use oxperf_analysis::code::Module;
use oxperf_analysis::profile::{Frame, FrameKind, Profile, Sum, Waiting, waiting_of};
use std::borrow::Cow;

/// A function, whether it was inlined or not, or the marker of a wait.
pub struct Function<'a> {
    pub name: Cow<'a, str>,
    /// A marker has none.
    pub module: Option<&'a Module>,
    pub file: Option<&'a str>,
    /// The lowest of its lines that any stack has.
    pub first_line: Option<u32>,
}

/// What stacks are made of: all the frames that differ only in their address.
pub struct Place {
    pub function: u32,
    /// In its function's file.
    pub line: Option<u32>,
    /// How many inlined calls deep it is in `host`.
    pub inline_depth: u32,
    /// The function that has the symbol: its own, unless it is inlined.
    pub host: u32,
    pub kind: FrameKind,
}

/// The functions and places of a profile, which are numbered alike in every run.
pub struct Code<'a> {
    pub functions: Vec<Function<'a>>,
    pub places: Vec<Place>,
    profile: &'a Profile,
    by_frame: Vec<u32>,
    /// By event.
    markers: Vec<Option<u32>>,
}

fn file_of(frame: &Frame) -> Option<&str> {
    frame.line.as_ref().map(|line| &*line.path)
}

impl<'a> Code<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut code =
            Self { functions: Vec::new(), places: Vec::new(), profile, by_frame: Vec::new(), markers: Vec::new() };
        let functions = code.add_functions();
        let mut numbers = HashMap::default();
        for frames in profile.frames.chunk_by(|a, b| a.site.id == b.site.id) {
            let functions = &functions[code.by_frame.len()..][..frames.len()];
            let host = functions[frames.len() - 1];
            for ((frame, &function), inline_depth) in frames.iter().zip(functions).zip((0..frames.len() as u32).rev()) {
                let Function { file, first_line, .. } = &mut code.functions[function as usize];
                let line =
                    frame.line.as_ref().map(|line| line.line).filter(|line| *line > 0 && file_of(frame) == *file);
                *first_line = first_line.iter().copied().chain(line).min();
                let kind = profile.functions[frame.function.index()].kind();
                code.by_frame.push(*numbers.entry((function, line, inline_depth, host)).or_insert_with(|| {
                    code.places.push(Place { function, line, inline_depth, host, kind });
                    code.places.len() as u32 - 1
                }));
            }
        }
        for event in profile.metadata.events() {
            let marker = waiting_of(event).map(|waiting| code.add_marker(waiting));
            code.markers.push(marker);
        }
        code
    }

    /// Gives each frame's function.
    fn add_functions(&mut self) -> Vec<u32> {
        let profile = self.profile;
        let names = exported_names(profile);
        let mut first_files = vec![None; profile.functions.len()];
        for frame in &profile.frames {
            let first = &mut first_files[frame.function.index()];
            *first = first.or(file_of(frame));
        }
        let mut numbers = HashMap::default();
        let mut by_frame = Vec::new();
        for frame in &profile.frames {
            let index = frame.function.index();
            let (function, module) = (&profile.functions[index], &*frame.site.module);
            // Inlined functions of one name in two files are two functions. One with a symbol stays one.
            let file = file_of(frame).filter(|_| function.is_inlined).or(first_files[index]);
            by_frame.push(*numbers.entry((&*names[index], module.id, file)).or_insert_with(|| {
                let name = names[index].clone();
                self.functions.push(Function { name, module: Some(module), file, first_line: None });
                self.functions.len() as u32 - 1
            }));
        }
        by_frame
    }

    /// Gives its place.
    fn add_marker(&mut self, waiting: Waiting) -> u32 {
        let function = self.functions.len() as u32;
        self.functions.push(Function { name: waiting.label().into(), module: None, file: None, first_line: None });
        self.places.push(Place {
            function,
            line: None,
            inline_depth: 0,
            host: function,
            kind: FrameKind::Marker(waiting),
        });
        self.places.len() as u32 - 1
    }

    /// The places of a sum's stack, from the outermost to the marker of its wait.
    pub fn places_of(&self, sum: &'a Sum) -> impl Iterator<Item = u32> {
        let frames = self.profile.stack_or_leaf(sum).iter().rev();
        frames.map(|frame| self.by_frame[frame.index()]).chain(self.markers[sum.event.index()])
    }

    /// The functions of those places.
    pub fn functions_of(&self, sum: &'a Sum) -> impl Iterator<Item = u32> {
        self.places_of(sum).map(|place| self.places[place as usize].function)
    }
}
