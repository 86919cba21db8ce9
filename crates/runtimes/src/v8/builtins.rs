//! The machine code that V8 is built with: the interpreter, stubs, and much of JavaScript's library.
//!
//! It has no rules for unwinding. It runs from Node's file, or from a second mapping or a copy next to compiled code.

use super::stripped;
use crate::{Image, Memory, Unreadable};
use foldhash::HashMap;
use oxperf_base::{Address, Language, LanguageFunction};
use std::ops::Range;
use std::sync::Arc;

pub const PREFIX: &str = "Builtins_";
const PAGE: u64 = 4096;
/// The bytes by which a copy is recognised.
const SAMPLE_SIZE: usize = 256;
/// Each Worker may have a copy of its own.
const MOST_COPIES: usize = 1024;

/// The starts of the names of those that only get from one function to another.
const PLUMBING: [&str; 24] = [
    "AdaptorWith",
    "Baseline",
    "CEntry",
    "CallApi",
    "CallBoundFunction",
    "CallForward",
    "CallFunction",
    "CallVarargs",
    "CallWith",
    "Call_",
    "Construct",
    "ContinueTo",
    "DirectCEntry",
    "FunctionPrototypeApply",
    "FunctionPrototypeCall",
    "Interpreter",
    "JSBuiltinsConstructStub",
    "JSConstruct",
    "JSEntry",
    "JSRunMicrotasksEntry",
    "Maglev",
    "ReflectApply",
    "ResumeGenerator",
    "RunMicrotasksTrampoline",
];

#[derive(Clone)]
pub enum Builtin {
    /// Makes the frame of an interpreted function, and is where every bytecode returns to.
    Interpreter,
    /// Runs one bytecode.
    Handler,
    /// Is called by C++, and saves its registers.
    Entry,
    /// Any other whose time belongs to the function that it works for. In a stripped file, all are taken to be such.
    Plumbing,
    /// Does work that is worth a name.
    Named(Arc<LanguageFunction>),
}

pub struct Builtins {
    /// All of Node's file.
    file: Range<Address>,
    /// Where the first is in that.
    start: Address,
    /// The instructions of all.
    code: Vec<u8>,
    /// By their offsets in `code`.
    sorted: Vec<(u64, Builtin)>,
    copies: Vec<Replica>,
}

/// A copy of all builtins.
struct Replica {
    start: Address,
    /// Where the bytes are by which it was recognised.
    sample_offset: usize,
}

impl Builtins {
    pub fn read(image: &Image, memory: &dyn Memory) -> Result<Self, Unreadable> {
        let mut named = HashMap::default();
        let (mut lowest, mut highest) = (Address(u64::MAX), Address(0));
        for (name, range) in image.symbols.iter() {
            let range = range.start.plus(image.bias)..range.end.plus(image.bias);
            (lowest, highest) = (lowest.min(range.start), highest.max(range.end));
            if name.starts_with(PREFIX.as_bytes()) {
                named.insert(range.start, (range.end, String::from_utf8_lossy(name)));
            }
        }
        let all = match (named.keys().min(), named.values().map(|(end, _)| *end).max()) {
            (Some(&start), Some(end)) => start..end,
            _ => stripped::find_builtins(image, memory)
                .ok_or_else(|| Unreadable::UnknownVersion("V8 without symbols or rules for unwinding".into()))?,
        };
        let code = memory.bytes(all.start, all.end.bytes_from(all.start) as usize).ok_or(Unreadable::NotYet)?;
        // The handlers come last. Their names do not tell them from such builtins as `PromiseThrowerHandler`.
        let handlers = image.address_of("Builtins_WideHandler").unwrap_or(all.end);
        let mut sorted = Vec::new();
        for (address, (_, name)) in named {
            let builtin = if address < handlers { classify(&name) } else { Builtin::Handler };
            sorted.push((address.bytes_from(all.start), builtin));
        }
        sorted.sort_by_key(|(offset, _)| *offset);
        let file = lowest.min(all.start)..highest.max(all.end);
        Ok(Self { file, start: all.start, code, sorted, copies: Vec::new() })
    }

    /// Whether an address is in the mapping of Node's file that the loader made.
    pub fn is_in_file(&self, address: Address) -> bool {
        self.file.contains(&address)
    }

    /// Looks only in the copies that have been found.
    pub fn at(&self, address: Address) -> Option<Builtin> {
        let starts = self.copies.iter().map(|copy| copy.start).chain([self.start]);
        let offset = starts.map(|start| address.bytes_from(start)).find(|offset| *offset < self.code.len() as u64)?;
        let after = self.sorted.partition_point(|(start, _)| *start <= offset);
        Some(self.sorted[..after].last().map_or(Builtin::Plumbing, |(_, builtin)| builtin.clone()))
    }

    /// Sees whether an address is in a copy that is not yet known. A copy starts where a page does.
    pub fn find_copy(&mut self, memory: &dyn Memory, address: Address) -> Option<Builtin> {
        let sample = Address(address.0 - address.0 % SAMPLE_SIZE as u64);
        let bytes = memory.bytes(sample, SAMPLE_SIZE)?;
        // Without symbols, `code` begins somewhere before the first builtin, which starts a page of the file too.
        let to_page = if self.sorted.is_empty() { self.start.0.wrapping_neg() % PAGE } else { 0 };
        let offsets = (((to_page + sample.0) % PAGE) as usize..self.code.len()).step_by(PAGE as usize);
        let mut alike = offsets.filter(|offset| self.code[*offset..].starts_with(&bytes));
        let (Some(sample_offset), None) = (alike.next(), alike.next()) else { return None };
        if self.copies.len() == MOST_COPIES {
            self.copies.clear();
        }
        self.copies.push(Replica { start: sample.minus(sample_offset as u64), sample_offset });
        self.at(address)
    }

    /// A Worker's copy goes with it, and another's compiled code may take its place.
    pub fn forget_replaced_copies(&mut self, memory: &dyn Memory) {
        self.copies.retain(|Replica { start, sample_offset }| {
            let sample = memory.bytes(start.plus(*sample_offset as u64), SAMPLE_SIZE);
            sample.is_none_or(|sample| self.code[*sample_offset..].starts_with(&sample))
        });
    }
}

fn classify(symbol: &str) -> Builtin {
    match symbol.strip_prefix(PREFIX).unwrap_or(symbol) {
        "InterpreterEntryTrampoline" | "InterpreterEntryTrampolineForProfiling" => Builtin::Interpreter,
        "JSEntry" | "JSConstructEntry" | "JSRunMicrotasksEntry" => Builtin::Entry,
        name if PLUMBING.iter().any(|start| name.starts_with(start)) => Builtin::Plumbing,
        _ => Builtin::Named(without_source(symbol)),
    }
}

/// A function that no script has.
pub fn without_source(name: &str) -> Arc<LanguageFunction> {
    let (name, file) = (name.to_owned(), String::new());
    Arc::new(LanguageFunction { language: Language::JavaScript, name, signature: None, file, first_line: 0 })
}
