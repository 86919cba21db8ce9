//! A flame graph as one self-contained page or picture.
//!
//! The page holds each thread's stacks as a tree, once from the root and once from the leaves. Its script merges the
//! trees of the chosen threads lazily, and only as deep as frames are wide enough to see.

mod picture;

use crate::labels::Labels;
use oxperf_analysis::callgraph::{Builder, Node, Order, Threshold};
use oxperf_analysis::histogram::Occurrence;
use oxperf_analysis::parallel;
use oxperf_analysis::profile::{Measure, Profile};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::io::{self, Write};

/// Up to this many frames in distinct stacks the page holds them all.
const MOST_FRAMES: usize = 4_000_000;
/// Beyond, it leaves out the frames that are less than this share of the whole: a thirtieth of a pixel.
const LEAST_SHARE: f64 = 2e-5;
/// Beyond this many threads, those of one name are offered only together.
const MOST_THREADS: usize = 64;

pub struct Flame<'a> {
    pub title: String,
    pub profile: (&'a Profile, &'a Measure),
    /// What to colour growth and shrinkage against.
    pub base: Option<(&'a Profile, &'a Measure)>,
    pub threads: usize,
}

/// The stacks of one thread, or of all with one name, for one event.
struct Tree {
    name: u32,
    tid: Option<u32>,
    /// From the root, and from the leaves.
    nodes: [Node; 2],
}

struct Forest {
    labels: Labels,
    /// By label: `k` for the kernel, `i` for an inlined function, `t` for a thread, `w` for waiting, else `u`.
    kinds: BTreeMap<u32, char>,
    trees: Vec<Tree>,
    base: Vec<Tree>,
    is_pruned: bool,
}

/// Ends every stack of a tree with one more frame.
fn add_leaves(node: &mut Node, label: u32) {
    node.children.iter_mut().for_each(|child| add_leaves(child, label));
    if node.own.samples > 0 {
        let own = std::mem::take(&mut node.own);
        node.children.push(Node { steps: vec![label], total: own, own, children: Vec::new() });
    }
}

impl Forest {
    fn grow(&mut self, (profile, measure): (&Profile, &Measure), threads: usize) -> Vec<Tree> {
        let classes = self.labels.of_functions(profile);
        for (frame, class) in (0..).zip(&classes) {
            let function = profile.function(frame);
            let kind = if function.site.module.is_kernel() {
                'k'
            } else if function.is_inlined {
                'i'
            } else {
                'u'
            };
            self.kinds.entry(*class).and_modify(|known| *known = (*known).max(kind)).or_insert(kind);
        }
        let tells_threads =
            profile.contexts.iter().map(|context| context.tid).collect::<BTreeSet<_>>().len() <= MOST_THREADS;
        let keys: Vec<(&str, Option<u32>)> =
            profile.contexts.iter().map(|context| (&*context.comm, tells_threads.then_some(context.tid))).collect();
        let distinct: Vec<_> = keys.iter().collect::<BTreeSet<_>>().into_iter().collect();
        let by_context: Vec<usize> = keys.iter().map(|key| distinct.partition_point(|own| *own < key)).collect();
        let mut groups = BTreeMap::<(usize, u16), Vec<Occurrence>>::new();
        for (index, sum) in (0..).zip(&profile.sums).filter(|(_, sum)| measure.events.contains(&usize::from(sum.event)))
        {
            groups
                .entry((by_context[sum.context as usize], sum.event))
                .or_default()
                .push(Occurrence { sum: index, depth: Occurrence::OWN });
        }
        let is_pruned = profile.has_more_frames(&measure.events, MOST_FRAMES);
        let threshold = Threshold::Absolute(if is_pruned {
            profile.total(&measure.events).period as f64 * LEAST_SHARE
        } else {
            0.0
        });
        self.is_pruned |= is_pruned;
        let jobs: Vec<_> = groups
            .values()
            .flat_map(|occurrences| [(Order::Caller, occurrences), (Order::Callee, occurrences)])
            .collect();
        let mut nodes = parallel::map(threads, &jobs, |(order, occurrences)| {
            Builder { profile, classes: &classes, order: *order, threshold }.build(occurrences)
        })
        .into_iter();
        let mut label = |text: &str, kind| {
            let number = self.labels.number(text);
            self.kinds.entry(number).or_insert(kind);
            number
        };
        let tree = |(thread, event): &(usize, u16)| {
            let (name, tid) = distinct[*thread];
            let mut nodes = [nodes.next()?, nodes.next()?];
            if let Some(waiting) = profile.waiting_label(usize::from(*event)).map(|text| label(text, 'w')) {
                add_leaves(&mut nodes[0], waiting);
                nodes[1].steps.push(waiting);
            }
            // The mark keeps a thread apart from a function of the same name.
            Some(Tree { name: label(&format!("{name}\u{200b}"), 't'), tid: *tid, nodes })
        };
        groups.keys().filter_map(tree).collect()
    }
}

/// A node is its weight, its number of steps, the steps, its number of children, and the children.
fn encode_node(node: &Node, out: &mut Vec<u8>) {
    let head = [node.total.period, node.steps.len() as u64].into_iter();
    for number in head.chain(node.steps.iter().map(|step| u64::from(*step))).chain([node.children.len() as u64]) {
        crate::script::digits::decimal(out, number, 0);
        out.push(b',');
    }
    node.children.iter().for_each(|child| encode_node(child, out));
}

fn encode_trees(trees: &[Tree]) -> String {
    let encode = |tree: &Tree| {
        let [down, up] = tree.nodes.each_ref().map(|node| {
            let mut numbers = Vec::new();
            encode_node(node, &mut numbers);
            numbers.pop();
            String::from_utf8(numbers).unwrap_or_default()
        });
        format!(
            r#"{{"name":{},"tid":{},"down":[{down}],"up":[{up}]}}"#,
            tree.name,
            tree.tid.map_or(-1, |tid| tid as i32)
        )
    };
    trees.iter().map(encode).collect::<Vec<_>>().join(",")
}

fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

impl Flame<'_> {
    fn forest(&self) -> Forest {
        let mut forest = Forest {
            labels: Labels::default(),
            kinds: BTreeMap::new(),
            trees: Vec::new(),
            base: Vec::new(),
            is_pruned: false,
        };
        forest.trees = forest.grow(self.profile, self.threads);
        forest.base = self.base.map(|base| forest.grow(base, self.threads)).unwrap_or_default();
        forest
    }

    /// The page's body, which is both HTML and XML.
    fn body(&self, forest: &Forest) -> String {
        let (profile, measure) = self.profile;
        let description = serde_json::json!({
            "title": self.title,
            "event": measure.name,
            "isTime": measure.is_time,
            "samples": profile.total(&measure.events).samples,
            "leastShare": if forest.is_pruned { LEAST_SHARE } else { 0.0 },
            "names": forest.labels.texts,
            "kinds": forest.kinds.values().collect::<String>(),
        });
        // No name can end the script element, or start markup.
        let description = description.to_string().chars().fold(String::new(), |mut text, c| {
            _ = if matches!(c, '<' | '>' | '&' | '\u{fffe}' | '\u{ffff}') {
                write!(text, "\\u{:04x}", u32::from(c))
            } else {
                text.write_char(c)
            };
            text
        });
        let data = format!(
            r#"{{"about":{description},"trees":[{}],"base":[{}]}}"#,
            encode_trees(&forest.trees),
            encode_trees(&forest.base)
        );
        let (style, markup, script) = (include_str!("flame.css"), include_str!("flame.html"), include_str!("flame.js"));
        format!(
            "<style>{style}</style>\n{markup}<script type=\"application/json\" id=\"data\">{data}</script>\n<script>//<![CDATA[\n{script}//]]></script>\n"
        )
    }

    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        let policy = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
        writeln!(
            out,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">"
        )?;
        writeln!(
            out,
            "<meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n<title>{}</title>\n<body>",
            escape_markup(&self.title)
        )?;
        writeln!(out, "{}</body>\n</html>", self.body(&self.forest()))
    }

    /// A plain picture wherever it is embedded, which becomes the page when it is opened in a browser.
    pub fn write_svg(&self, out: &mut dyn Write) -> io::Result<()> {
        let forest = self.forest();
        let (shapes, height) = picture::draw(&self.title, &forest);
        let width = picture::WIDTH;
        writeln!(out, r#"<?xml version="1.0" encoding="utf-8"?>"#)?;
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">"#
        )?;
        writeln!(
            out,
            "<title>{}</title>\n<g id=\"picture\" font-family=\"Verdana, sans-serif\" font-size=\"12\">\n{shapes}</g>",
            escape_markup(&self.title)
        )?;
        writeln!(
            out,
            r#"<foreignObject id="page" width="100%" height="100%" display="none"><div xmlns="http://www.w3.org/1999/xhtml">"#
        )?;
        writeln!(out, "{}</div></foreignObject>\n</svg>", self.body(&forest))
    }
}
