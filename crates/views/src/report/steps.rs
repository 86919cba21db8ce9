//! The steps of call graphs: frames that read the same, within one function.

use foldhash::HashMap;
use oxperf_analysis::profile::{Frame, FunctionId, Profile};

struct Step {
    text: String,
    function: FunctionId,
}

pub(crate) struct Steps {
    /// By frame: the number of its step.
    pub classes: Vec<u32>,
    steps: Vec<Step>,
}

fn describe(profile: &Profile, frame: &Frame, by_line: bool) -> String {
    let function = &profile.functions[frame.function.index()];
    let mut text = function.full_name().map_or_else(|| format!("{:#x}", function.start), ToString::to_string);
    if by_line && let Some(line) = &frame.line {
        text += &format!(" {}:{}", line.file_name(), line.line);
    }
    if function.is_inlined {
        text += " (inlined)";
    }
    text
}

impl Steps {
    pub fn new(profile: &Profile, by_line: bool) -> Self {
        let mut numbers = HashMap::default();
        let mut classes = Vec::with_capacity(profile.frames.len());
        let mut steps = Vec::new();
        for frame in &profile.frames {
            let next = steps.len() as u32;
            let number = *numbers.entry((frame.function, frame.line.as_ref().filter(|_| by_line))).or_insert(next);
            if number == next {
                steps.push(Step { text: describe(profile, frame, by_line), function: frame.function });
            }
            classes.push(number);
        }
        Self { classes, steps }
    }

    pub fn text(&self, step: u32) -> &str {
        &self.steps[step as usize].text
    }

    pub fn function(&self, step: u32) -> FunctionId {
        self.steps[step as usize].function
    }
}
