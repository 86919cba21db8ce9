//! How call graphs are shown: the argument of `report -g`.

use crate::text::span_of;
use oxperf_analysis::query::callgraph::{Order, Threshold};
use oxperf_base::{Error, Result};

/// The shape of a call graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// There is none.
    None,
    /// A tree with shares of the whole.
    Graph,
    /// A tree with shares of each parent.
    Fractal,
    /// Each stack by itself, with a line for each frame.
    Flat,
    /// Each stack on one line.
    Folded,
}

/// What stands beside each branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    /// Its share.
    Percent,
    /// The sum of its periods.
    Period,
    /// Its number of samples.
    Count,
}

/// How call graphs are shown.
#[derive(Clone, Copy, Debug)]
pub struct GraphStyle {
    /// Their shape.
    pub form: Form,
    /// Lighter branches are left out. It is in percent.
    pub threshold: f64,
    /// The most branches at one fork; 0 for all.
    pub limit: usize,
    /// By default callers come first where rows include their children.
    pub order: Option<Order>,
    /// Whether calls from different lines of a function are kept apart.
    pub by_line: bool,
    /// What stands beside each branch.
    pub amount: Amount,
}

impl Default for GraphStyle {
    fn default() -> Self {
        Self { form: Form::Graph, threshold: 0.5, limit: 0, order: None, by_line: false, amount: Amount::Percent }
    }
}

#[derive(Clone, Copy)]
enum Setting {
    Form(Form),
    Order(Order),
    ByLine(bool),
    Amount(Amount),
}

/// In the order in which a prefix is tried.
const WORDS: [(&str, Setting); 13] = [
    ("none", Setting::Form(Form::None)),
    ("graph", Setting::Form(Form::Graph)),
    ("fractal", Setting::Form(Form::Fractal)),
    ("flat", Setting::Form(Form::Flat)),
    ("folded", Setting::Form(Form::Folded)),
    ("caller", Setting::Order(Order::Caller)),
    ("callee", Setting::Order(Order::Callee)),
    ("function", Setting::ByLine(false)),
    ("address", Setting::ByLine(true)),
    ("srcline", Setting::ByLine(true)),
    ("percent", Setting::Amount(Amount::Percent)),
    ("period", Setting::Amount(Amount::Period)),
    ("count", Setting::Amount(Amount::Count)),
];

fn invalid_word(word: &str, text: &str) -> Error {
    let cure =
        "write FORM,THRESHOLD,ORDER, such as `graph,0.5,caller`; the forms are none, graph, fractal, flat and folded";
    let error = Error::at("invalid part of the call graph's style", text, span_of(word, text));
    error.suggest(word, WORDS.map(|(name, _)| name), cure)
}

impl GraphStyle {
    /// With what a list such as `fractal,2,callee` sets. Its first number is the threshold, and the next the limit.
    pub fn changed_by(mut self, text: &str) -> Result<Self> {
        let mut has_threshold = false;
        for word in text.split(',').filter(|word| !word.is_empty()) {
            if let Some((_, setting)) = WORDS.iter().find(|(name, _)| name.starts_with(word)) {
                self.set(*setting);
                continue;
            }
            match word.parse::<f64>() {
                Ok(limit @ 0.0..) if has_threshold => self.limit = limit as usize,
                Ok(threshold @ 0.0..=100.0) => self.threshold = threshold,
                _ => return Err(invalid_word(word, text)),
            }
            has_threshold = true;
        }
        Ok(self)
    }

    fn set(&mut self, setting: Setting) {
        match setting {
            Setting::Form(form) => self.form = form,
            Setting::Order(order) => self.order = Some(order),
            Setting::ByLine(by_line) => self.by_line = by_line,
            Setting::Amount(amount) => self.amount = amount,
        }
    }

    /// Which branches are too light, in a report whose period is `whole`.
    pub(crate) fn threshold(&self, whole: f64) -> Threshold {
        if self.form == Form::Fractal {
            Threshold::Relative(self.threshold / 100.0)
        } else {
            Threshold::Absolute(self.least_period(whole))
        }
    }

    /// The threshold as a part of `whole`.
    pub(super) fn least_period(&self, whole: f64) -> f64 {
        (whole * self.threshold / 100.0).floor()
    }

    pub(super) fn most_branches(&self) -> usize {
        if self.limit == 0 { usize::MAX } else { self.limit }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_may_be_shortened_and_numbers_go_by_their_order() {
        let style = GraphStyle::default().changed_by("2,fr,300,callee,src,co").unwrap();
        assert_eq!((style.form, style.threshold, style.limit), (Form::Fractal, 2.0, 300));
        assert_eq!((style.order, style.by_line, style.amount), (Some(Order::Callee), true, Amount::Count));
        for wrong in ["300", "-1", "graph,fold3d"] {
            assert!(GraphStyle::default().changed_by(wrong).is_err(), "{wrong}");
        }
    }
}
