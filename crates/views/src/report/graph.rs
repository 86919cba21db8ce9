//! The call graph under a report's row, in perf's four forms.

use oxperf_analysis::profile::{FunctionId, Profile};
use oxperf_analysis::query::callgraph::{Node, Order, Threshold};
use oxperf_analysis::sums::Weight;
use oxperf_base::{Error, Result};
use std::fmt::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    None,
    /// A tree with shares of the whole.
    Graph,
    /// A tree with shares of each parent.
    Fractal,
    Flat,
    Folded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Percent,
    Period,
    Count,
}

/// The argument of `report -g`.
#[derive(Clone, Copy, Debug)]
pub struct GraphStyle {
    pub form: Form,
    /// In percent.
    pub threshold: f64,
    /// The most branches under one row; 0 for all.
    pub limit: usize,
    /// By default callers come first where rows include their children.
    pub order: Option<Order>,
    /// Whether calls from different lines of a function are kept apart.
    pub by_line: bool,
    pub amount: Amount,
}

impl Default for GraphStyle {
    fn default() -> Self {
        Self { form: Form::Graph, threshold: 0.5, limit: 0, order: None, by_line: false, amount: Amount::Percent }
    }
}

impl GraphStyle {
    pub fn changed_by(self, text: &str) -> Result<Self> {
        const WORDS: [&str; 13] = [
            "none", "graph", "fractal", "flat", "folded", "caller", "callee", "function", "address", "srcline",
            "percent", "period", "count",
        ];
        let (mut style, mut has_threshold) = (self, false);
        for word in text.split(',').filter(|word| !word.is_empty()) {
            match (WORDS.into_iter().find(|own| own.starts_with(word)), word.parse::<f64>()) {
                (Some("none"), _) => style.form = Form::None,
                (Some("graph"), _) => style.form = Form::Graph,
                (Some("fractal"), _) => style.form = Form::Fractal,
                (Some("flat"), _) => style.form = Form::Flat,
                (Some("folded"), _) => style.form = Form::Folded,
                (Some("caller"), _) => style.order = Some(Order::Caller),
                (Some("callee"), _) => style.order = Some(Order::Callee),
                (Some(key @ ("function" | "address" | "srcline")), _) => style.by_line = key != "function",
                (Some("percent"), _) => style.amount = Amount::Percent,
                (Some("period"), _) => style.amount = Amount::Period,
                (Some(_), _) => style.amount = Amount::Count,
                (None, Ok(limit @ 0.0..)) if has_threshold => style.limit = limit as usize,
                (None, Ok(threshold @ 0.0..=100.0)) => (style.threshold, has_threshold) = (threshold, true),
                _ => {
                    let start = word.as_ptr() as usize - text.as_ptr() as usize;
                    let cure = "write FORM,THRESHOLD,ORDER, such as `graph,0.5,caller`; the forms are none, graph, fractal, flat and folded";
                    return Err(Error::at("invalid part of the call graph's style", text, start..start + word.len())
                        .suggest(word, WORDS, cure));
                }
            }
        }
        Ok(style)
    }

    pub fn threshold(&self, whole: f64) -> Threshold {
        if self.form == Form::Fractal {
            Threshold::Relative(self.threshold / 100.0)
        } else {
            Threshold::Absolute(whole * self.threshold / 100.0)
        }
    }
}

/// The steps of call graphs: frames that read the same, within one function.
pub struct Steps {
    /// By frame.
    pub classes: Vec<u32>,
    /// By class: its text, and its function.
    pub names: Vec<(String, FunctionId)>,
}

impl Steps {
    pub fn new(profile: &Profile, by_line: bool) -> Self {
        let (mut numbers, mut names) = (foldhash::HashMap::default(), Vec::new());
        let classes = profile.frames.iter().map(|frame| {
            let (function, line) =
                (&profile.functions[frame.function.index()], frame.line.as_ref().filter(|_| by_line));
            *numbers.entry((frame.function, line)).or_insert_with(|| {
                let mut text =
                    function.name.as_deref().map_or_else(|| format!("{:#x}", frame.site.offset), str::to_owned);
                line.inspect(|line| {
                    _ = write!(text, " {}:{}", line.path.rsplit('/').next().unwrap_or_default(), line.line)
                });
                names.push((text + if function.is_inlined { " (inlined)" } else { "" }, frame.function));
                names.len() as u32 - 1
            })
        });
        Self { classes: classes.collect(), names }
    }
}

const MARGIN: &str = "            ";

pub struct Printer<'a> {
    pub style: &'a GraphStyle,
    pub steps: &'a Steps,
    /// The period of the whole report.
    pub whole: f64,
    pub out: String,
}

impl Printer<'_> {
    fn amount(&self, weight: Weight, whole: f64) -> String {
        match self.style.amount {
            Amount::Percent => format!("{:.2}%", 100.0 * weight.period as f64 / whole.max(1.0)),
            Amount::Period => weight.period.to_string(),
            Amount::Count => weight.samples.to_string(),
        }
    }

    fn name(&self, step: u32) -> &str {
        &self.steps.names[step as usize].0
    }

    fn limit(&self) -> usize {
        if self.style.limit == 0 { usize::MAX } else { self.style.limit }
    }

    /// `repeated` is a function that the row already names first, and that the graph need not start with.
    pub fn print(&mut self, root: &Node, repeated: Option<FunctionId>) {
        match (self.style.form, &root.children[..]) {
            (Form::None, _) | (_, []) => {}
            (Form::Flat | Form::Folded, _) => self.print_paths(root),
            (_, [trunk]) if trunk.total.period == root.total.period => {
                let skip = usize::from(repeated == Some(self.steps.names[trunk.steps[0] as usize].1));
                for (index, step) in trunk.steps[skip..].iter().enumerate() {
                    let name = &self.steps.names[*step as usize].0;
                    _ = if index == 0 {
                        writeln!(self.out, "{MARGIN}|\n{MARGIN}---{name}")
                    } else {
                        writeln!(self.out, "{MARGIN}   {name}")
                    };
                }
                // As in perf, the first branches are shares of the trunk, its own samples included.
                self.print_branches(
                    trunk,
                    Weight::default(),
                    &format!("{MARGIN}{}", if trunk.steps.len() > skip { "   " } else { "" }),
                );
                self.out += if self.out.is_empty() { "" } else { "\n" };
            }
            _ => {
                self.print_branches(root, root.own, MARGIN);
                self.out += "\n";
            }
        }
    }

    fn print_branches(&mut self, parent: &Node, own: Weight, indent: &str) {
        let is_fractal = self.style.form == Form::Fractal;
        let passed_on =
            Weight { period: parent.total.period - own.period, samples: parent.total.samples - own.samples };
        let whole = if is_fractal { passed_on.period as f64 } else { self.whole };
        let shown = &parent.children[..parent.children.len().min(self.limit())];
        let rest = shown.iter().fold(passed_on, |rest, child| Weight {
            period: rest.period.saturating_sub(child.total.period),
            samples: rest.samples - child.total.samples,
        });
        let has_rest = is_fractal && rest.period > 0 && !shown.is_empty();
        for (index, child) in shown.iter().enumerate() {
            let bar = if index + 1 == shown.len() && !has_rest { ' ' } else { '|' };
            _ = writeln!(
                self.out,
                "{indent}|          \n{indent}{bar}--{}--{}",
                self.amount(child.total, whole),
                self.steps.names[child.steps[0] as usize].0
            );
            let inner = format!("{indent}{bar}          ");
            child.steps[1..]
                .iter()
                .for_each(|step| _ = writeln!(self.out, "{inner}{}", self.steps.names[*step as usize].0));
            self.print_branches(child, child.own, &inner);
        }
        if has_rest {
            _ = writeln!(self.out, "{indent} --{}--[...]", self.amount(rest, whole));
        }
    }

    fn print_paths(&mut self, root: &Node) {
        fn collect(node: &Node, above: &[u32], paths: &mut Vec<(Weight, Vec<u32>)>) {
            let path = [above, &node.steps].concat();
            node.children.iter().for_each(|child| collect(child, &path, paths));
            paths.push((node.own, path));
        }
        let mut paths = Vec::new();
        collect(root, &[], &mut paths);
        paths.retain(|(weight, path)| {
            weight.samples > 0
                && !path.is_empty()
                && weight.period as f64 >= (self.whole * self.style.threshold / 100.0).floor()
        });
        paths.sort_by_key(|(weight, _)| std::cmp::Reverse(weight.period));
        for (weight, path) in paths.into_iter().take(self.limit()) {
            let (amount, names) = (self.amount(weight, self.whole), path.iter().map(|step| self.name(*step)));
            self.out += &match self.style.form {
                Form::Folded => {
                    format!("{amount} {}\n", names.map(|name| name.replace(';', ":")).collect::<Vec<_>>().join(";"))
                }
                _ => format!(
                    "           {amount}\n{}\n",
                    names.map(|name| format!("                {name}\n")).collect::<String>()
                ),
            };
        }
    }
}
