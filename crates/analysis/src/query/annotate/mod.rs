//! One function's samples, by instruction and by source line.

mod source;
mod text;
mod weights;

pub use text::{SourceFiles, SourceText};
pub use weights::CodeWeights;

use super::matching::frames_called;
use crate::code::{MachineCode, Module, ModuleKind, ModuleOffset};
use crate::profile::{FrameId, FrameKind, FunctionId, Profile};
use crate::sums::Weight;
use oxperf_base::text::printable;
use oxperf_base::{Address, Error, Result};
use oxperf_format::metadata::EventIndex;
use oxperf_symbols::disassemble::{DecodedInstruction, Referent};
use oxperf_symbols::{SourceLine, Symbol};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use weights::running_frame;

const LONGEST_FUNCTION: u64 = 16 << 20;

/// A machine instruction, and the samples in it.
pub struct Instruction {
    /// The one that the linker gave it.
    pub address: Address,
    /// As the processor reads it.
    pub bytes: Vec<u8>,
    /// With the name of what it refers to.
    pub text: String,
    /// Where in this function it jumps to.
    pub jump: Option<Address>,
    /// What it was compiled from.
    pub line: Option<SourceLine>,
    /// Its own samples.
    pub weight: Weight,
}

/// A function's code, with its samples.
pub struct Annotation {
    /// The function's.
    pub name: String,
    /// What it is in.
    pub module: Arc<Module>,
    /// Its own samples.
    pub total: Weight,
    /// All of them, by address.
    pub instructions: Vec<Instruction>,
    /// For a function of a language that has no instructions to show: the samples of its lines.
    sampled_lines: Vec<(SourceLine, Weight)>,
    /// Each source file that could be read.
    pub sources: BTreeMap<Arc<str>, Arc<SourceText>>,
    /// Why some source is not shown, or may not fit.
    pub notes: Vec<String>,
}

/// A function that has samples of its own.
struct SampledFunction {
    /// One of its frames.
    frame: FrameId,
    weight: Weight,
}

/// A frame of each function to annotate, the heaviest first: those with known bounds and at least `least_percent` of
/// the samples, or of them only those called `wanted`, which for stripped code is an address. It is never empty.
pub fn choose_functions(
    profile: &Profile,
    events: &[EventIndex],
    wanted: Option<&str>,
    least_percent: f64,
) -> Result<Vec<FrameId>> {
    let mut by_id = BTreeMap::<FunctionId, SampledFunction>::new();
    let bounds = |frame| profile.frame(frame).site.naming(profile.detail).function();
    for sum in profile.sums_of(events).filter(|sum| profile.function(sum.leaf).kind() != FrameKind::NoStack) {
        let running = Some(running_frame(profile, sum)).filter(|running| *running != sum.leaf);
        for frame in std::iter::once(sum.leaf).chain(running).filter(|frame| bounds(*frame).is_some()) {
            let empty = SampledFunction { frame, weight: Weight::default() };
            by_id.entry(profile.frame(frame).function).or_insert(empty).weight += sum.weight;
        }
    }
    let least = profile.total(events).period as f64 * least_percent / 100.0;
    let mut functions: Vec<_> = by_id.into_values().filter(|function| function.weight.period as f64 >= least).collect();
    functions.sort_by_key(|function| std::cmp::Reverse(function.weight.period));

    let frames: Vec<FrameId> = functions.iter().map(|function| function.frame).collect();
    let (named, unnamed): (Vec<_>, Vec<_>) = frames.iter().partition(|frame| profile.function(**frame).name.is_some());
    let address = wanted.and_then(|wanted| u64::from_str_radix(wanted.strip_prefix("0x")?, 16).ok());
    let holds_it = |frame: &FrameId| Some(bounds(*frame)?.contains(&ModuleOffset::from_number(address?)));
    let at_address: Vec<FrameId> = unnamed.into_iter().filter(|frame| holds_it(frame) == Some(true)).collect();
    match wanted {
        Some(_) if !at_address.is_empty() => Ok(at_address),
        Some(wanted) => frames_called(wanted, profile, &named),
        None if frames.is_empty() => Err(Error::new("no samples are in a function whose bounds are known")
            .help("`oxperf report` says what is missing")),
        None => Ok(frames),
    }
}

fn missing_code(name: &str, module: &Module) -> Error {
    let (why, cure) = match module.kind {
        ModuleKind::Jit { .. } | ModuleKind::KernelFunction { .. } => (
            "it was compiled at run time, and no jitdump file has it".to_owned(),
            "`report --sort srcline` shows its lines, if its compiler gave any",
        ),
        ModuleKind::Source(_) => {
            ("its runtime gave no lines for it".to_owned(), "the functions that call it may have some")
        }
        ModuleKind::Listed(_) => {
            ("a table of stacks has only names".to_owned(), "`report --sort srcline` shows its lines, if it has any")
        }
        _ if module.is_kernel() => (
            "kallsyms has only the kernel's names".to_owned(),
            "name its image with `--vmlinux FILE`, or record with `--kcore`",
        ),
        _ => (
            format!(
                "{}: {}",
                module.path,
                module.missing().map_or("it has no such code".to_owned(), ToString::to_string)
            ),
            "point `--symfs DIR` at the recorded files",
        ),
    };
    Error::new(format!("the code of `{name}` is not at hand: {why}")).help(cure)
}

/// `from` is the offset of the instruction that refers to it.
fn name_target(module: &Module, from: ModuleOffset, target: Referent) -> Option<String> {
    let (Referent::Code(address) | Referent::Data(address)) = target;
    let Symbol { name, signature, start, .. } = module.symbol_seen_from(from, address)?;
    let name = signature.unwrap_or(name);
    let place = if address == start {
        format!("<{}>", printable(&name))
    } else {
        format!("<{}+{:#x}>", printable(&name), address.bytes_from(start))
    };
    Some(if matches!(target, Referent::Code(_)) { format!(" {place}") } else { format!("  # {address:x} {place}") })
}

/// `code` is that of the function that the instruction is in, which the module has at `start`.
fn describe(decoded: DecodedInstruction, module: &Module, start: ModuleOffset, code: &MachineCode) -> Instruction {
    let DecodedInstruction { address, size, text, target } = decoded;
    let function = code.address..code.address.end_of(code.bytes.len() as u64);
    let skipped = address.bytes_from(code.address);
    let offset = start.plus(skipped);
    Instruction {
        address,
        bytes: code.bytes.iter().skip(skipped as usize).take(size).copied().collect(),
        text: text + &target.and_then(|target| name_target(module, offset, target)).unwrap_or_default(),
        jump: match target {
            Some(Referent::Code(to)) if function.contains(&to) => Some(to),
            _ => None,
        },
        line: module.line_at(offset).filter(|line| line.line > 0),
        weight: Weight::default(),
    }
}

impl Annotation {
    /// Of the function that `frame` is in, or was inlined into.
    pub fn new(profile: &Profile, frame: FrameId, events: &[EventIndex], is_intel_syntax: bool) -> Result<Self> {
        Self::of_function(&CodeWeights::new(profile, events), frame, &mut SourceFiles::default(), is_intel_syntax)
    }

    /// The same for a caller that annotates many functions.
    pub fn of_function(
        weights: &CodeWeights,
        frame: FrameId,
        files: &mut SourceFiles,
        is_intel_syntax: bool,
    ) -> Result<Self> {
        match Self::of_source(weights, frame, files) {
            Some(annotation) => Ok(annotation),
            None => Self::of_code(weights, frame, files, is_intel_syntax),
        }
    }

    /// Of the instructions around a frame. For JIT code those are of one [compilation](CodeWeights::compiled_forms).
    pub fn of_code(
        weights: &CodeWeights,
        frame: FrameId,
        files: &mut SourceFiles,
        is_intel_syntax: bool,
    ) -> Result<Self> {
        let profile = weights.profile;
        let site = &profile.frame(frame).site;
        let module = site.module.clone();
        let naming = site.naming(profile.detail);
        let Some(Range { start, end }) = naming.function() else {
            return Err(
                Error::new("this address is in no known function").help("install the debug symbols of its file")
            );
        };
        let name =
            naming.symbol.as_ref().map_or_else(|| format!("{start:#018x}"), |symbol| symbol.full_name().to_owned());
        let size = end.bytes_from(start).min(LONGEST_FUNCTION) as usize;
        let code = module.machine_code(start, size).ok_or_else(|| missing_code(&name, &module))?;
        let address = code.address;
        let Some(decoded) = code.decode(is_intel_syntax) else {
            return Err(Error::new(format!("oxperf cannot disassemble {}", module.path)).help("it reads x86 and arm64"));
        };
        let mut instructions: Vec<_> =
            decoded.into_iter().map(|decoded| describe(decoded, &module, start, &code)).collect();
        let mut total = Weight::default();
        for (offset, weight) in weights.instructions_in(module.id, start..end) {
            let bytes = offset.bytes_from(start);
            let after = instructions.partition_point(|instruction| instruction.address.bytes_from(address) <= bytes);
            if let Some(instruction) = instructions[..after].last_mut() {
                instruction.weight += weight;
            }
            total += weight;
        }
        let mut annotation = Self {
            name,
            module,
            total,
            instructions,
            sampled_lines: Vec::new(),
            sources: BTreeMap::new(),
            notes: Vec::new(),
        };
        annotation.read_sources(site.module.binary_at(start).map(|(binary, _)| &*binary.elf.path), files);
        Ok(annotation)
    }

    fn lines(&self) -> impl Iterator<Item = (&SourceLine, Weight)> {
        let of_instructions =
            self.instructions.iter().filter_map(|instruction| Some((instruction.line.as_ref()?, instruction.weight)));
        of_instructions.chain(self.sampled_lines.iter().map(|(line, weight)| (line, *weight)))
    }

    /// `binary` is what they were compiled into, if anything.
    fn read_sources(&mut self, binary: Option<&Path>, files: &mut SourceFiles) {
        let mut last_lines = BTreeMap::<Arc<str>, usize>::new();
        for (line, _) in self.lines() {
            let last = last_lines.entry(line.path.clone()).or_default();
            *last = (*last).max(line.line as usize);
        }
        let built = binary.and_then(|binary| binary.metadata().and_then(|status| status.modified()).ok());
        let mut missing = Vec::new();
        for (path, last) in &last_lines {
            let Some(text) = files.read(&self.module, path) else {
                missing.push(printable(path));
                continue;
            };
            if text.changed.zip(built).is_some_and(|(changed, built)| changed > built) {
                self.notes.push(format!("{} is newer than the program, so its lines may have moved", printable(path)));
            }
            if *last > text.lines.len() {
                self.notes.push(format!(
                    "{} ends before line {last}, which has code; put the source that was built there",
                    printable(path)
                ));
            }
            self.sources.insert(path.clone(), text);
        }
        if let [first, others @ ..] = &missing[..] {
            let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            self.notes.push(format!("cannot read the source {first}{more}; put it there, or below `--symfs DIR`"));
        }
        if last_lines.is_empty() {
            self.notes.push(format!(
                "`{}` has no source lines; build it with `-g`, or install the debug symbols of {}",
                self.name, self.module.name
            ));
        }
    }

    /// The text of a line, if its file could be read.
    pub fn source_text(&self, line: &SourceLine) -> Option<&str> {
        self.sources.get(&line.path)?.lines.get((line.line as usize).checked_sub(1)?).map(String::as_str)
    }

    /// The weight of each line that has code, by file.
    pub fn heat_by_line(&self) -> BTreeMap<&Arc<str>, BTreeMap<u32, Weight>> {
        let mut files = BTreeMap::<_, BTreeMap<u32, Weight>>::new();
        for (line, weight) in self.lines() {
            *files.entry(&line.path).or_default().entry(line.line).or_default() += weight;
        }
        files
    }
}
