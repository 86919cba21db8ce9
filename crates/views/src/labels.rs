//! Numbers frames by the text that a view shows for them, so that frames that read the same are merged.

use foldhash::HashMap;
use oxperf_analysis::profile::Profile;

#[derive(Default)]
pub struct Labels {
    pub texts: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl Labels {
    pub fn number(&mut self, text: &str) -> u32 {
        self.numbers.get(text).copied().unwrap_or_else(|| {
            self.numbers.insert(text.to_owned(), self.texts.len() as u32);
            self.texts.push(text.to_owned());
            self.texts.len() as u32 - 1
        })
    }

    /// By frame, for its function's name.
    pub fn of_functions(&mut self, profile: &Profile) -> Vec<u32> {
        let by_function: Vec<u32> = profile.functions.iter().map(|function| self.number(&function.label())).collect();
        profile.frames.iter().map(|frame| by_function[frame.function as usize]).collect()
    }
}
