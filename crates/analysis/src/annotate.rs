//! One function's samples, by instruction and by source line.

use crate::module::{Kind, Module};
use crate::profile::{Profile, Weight};
use oxperf_base::text::{decode_text, printable};
use oxperf_base::{Address, Error, Result};
use oxperf_symbols::disassemble::{Referent, disassemble};
use oxperf_symbols::{Binary, SourceLine, Symbol};
use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

const LONGEST_FUNCTION: u64 = 16 << 20;
const LONGEST_SOURCE: u64 = 64 << 20;

pub struct Instruction {
    pub address: u64,
    /// With the name of what it refers to.
    pub text: String,
    /// Where in this function it jumps to.
    pub jump: Option<u64>,
    pub line: Option<SourceLine>,
    pub weight: Weight,
}

pub struct Annotation {
    pub name: String,
    pub module: Arc<Module>,
    pub total: Weight,
    pub instructions: Vec<Instruction>,
    /// The lines of each source file that could be read.
    pub sources: BTreeMap<Arc<str>, Vec<String>>,
    /// Why some source is not shown, or may not fit.
    pub notes: Vec<String>,
}

/// The functions that have samples of their own, the heaviest first: one frame of each, and its weight.
pub fn sampled_functions(profile: &Profile, events: &[usize]) -> Vec<(u32, Weight)> {
    let mut by_function = BTreeMap::<u32, (u32, Weight)>::new();
    for sum in profile.sums_of(events).filter(|sum| profile.function(sum.leaf).name.is_some()) {
        by_function.entry(profile.frames[sum.leaf as usize].function).or_insert((sum.leaf, Weight::default())).1 +=
            sum.weight;
    }
    let mut functions: Vec<_> = by_function.into_values().collect();
    functions.sort_by_key(|(_, weight)| std::cmp::Reverse(weight.period));
    functions
}

fn missing_code(name: &str, module: &Module) -> Error {
    let (why, cure) = match module.kind {
        Kind::Jit { .. } | Kind::KernelFunction { .. } => (
            "it was compiled at run time".to_owned(),
            "`report --sort srcline` shows its lines, if its compiler gave any",
        ),
        _ if module.is_kernel() => {
            ("kallsyms has only the kernel's names".to_owned(), "name the kernel's image with `--vmlinux FILE`")
        }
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

fn name_target(binary: &Binary, target: Referent) -> Option<String> {
    let (Referent::Code(address) | Referent::Data(address)) = target;
    let Symbol { name, start, .. } = binary.symbol(address)?;
    let place = if address == start {
        format!("<{}>", printable(&name))
    } else {
        format!("<{}+{:#x}>", printable(&name), address.bytes_from(start))
    };
    Some(if matches!(target, Referent::Code(_)) { format!(" {place}") } else { format!("  # {address:x} {place}") })
}

impl Annotation {
    /// Of the function that `frame` is in, or was inlined into.
    pub fn new(profile: &Profile, frame: u32, events: &[usize], is_intel_syntax: bool) -> Result<Self> {
        let site = &profile.frames[frame as usize].site;
        let nameless =
            || Error::new("this address is in no known function").help("install the debug symbols of its file");
        let (Symbol { name, start, end }, module) =
            (site.naming(profile.detail).symbol.clone().ok_or_else(nameless)?, site.module.clone());
        let (binary, address) = module.binary_at(start.0).ok_or_else(|| missing_code(&name, &module))?;
        let code = binary.elf.bytes_from(Address(address)).ok_or_else(|| missing_code(&name, &module))?;
        let code = &code[..code.len().min(end.bytes_from(start).min(LONGEST_FUNCTION) as usize)];
        let foreign =
            || Error::new(format!("oxperf cannot disassemble {}", module.path)).help("it reads x86 and arm64");
        let decoded =
            disassemble(binary.elf.instruction_set, code, Address(address), is_intel_syntax).ok_or_else(foreign)?;
        let describe = |decoded: oxperf_symbols::disassemble::DecodedInstruction| Instruction {
            address: decoded.address.0,
            text: decoded.text + &decoded.target.and_then(|target| name_target(binary, target)).unwrap_or_default(),
            jump: decoded
                .target
                .and_then(|target| if let Referent::Code(to) = target { Some(to.0) } else { None })
                .filter(|to| to.wrapping_sub(address) < code.len() as u64),
            line: binary.line(decoded.address).filter(|line| line.line > 0),
            weight: Weight::default(),
        };
        let (mut instructions, mut total): (Vec<Instruction>, _) =
            (decoded.into_iter().map(describe).collect(), Weight::default());
        for sum in profile.sums_of(events) {
            let leaf = &profile.frames[sum.leaf as usize].site;
            if leaf.module.id == module.id && (start.0..end.0).contains(&leaf.offset) {
                let after = instructions
                    .partition_point(|instruction| instruction.address.wrapping_sub(address) <= leaf.offset - start.0);
                instructions[..after].last_mut().into_iter().for_each(|instruction| instruction.weight += sum.weight);
                total += sum.weight;
            }
        }
        let mut annotation =
            Self { name, module: module.clone(), total, instructions, sources: BTreeMap::new(), notes: Vec::new() };
        annotation.read_sources(&binary.elf.path);
        Ok(annotation)
    }

    fn read_sources(&mut self, binary: &Path) {
        let paths: std::collections::BTreeSet<&Arc<str>> =
            self.instructions.iter().filter_map(|instruction| Some(&instruction.line.as_ref()?.path)).collect();
        let (built, mut missing) = (binary.metadata().and_then(|status| status.modified()).ok(), Vec::new());
        for path in &paths {
            let candidates = [self.module.rooted(Path::new(&***path)), Path::new(&***path).to_owned()];
            let Some(file) = candidates.iter().find_map(|path| oxperf_symbols::mapped::open_regular(path).ok()) else {
                missing.push(printable(path));
                continue;
            };
            if file
                .metadata()
                .and_then(|status| status.modified())
                .ok()
                .zip(built)
                .is_some_and(|(changed, built)| changed > built)
            {
                self.notes.push(format!("{} is newer than the program, so its lines may have moved", printable(path)));
            }
            let mut bytes = Vec::new();
            _ = file.take(LONGEST_SOURCE).read_to_end(&mut bytes);
            self.sources.insert(
                Arc::clone(path),
                decode_text(&bytes).lines().map(|line| printable(&line.replace('\t', "    ")).into_owned()).collect(),
            );
        }
        if let Some(first) = missing.first() {
            let more = if missing.len() > 1 { format!(" and {} more", missing.len() - 1) } else { String::new() };
            self.notes.push(format!("cannot read the source {first}{more}; put it there, or below `--symfs DIR`"));
        }
        self.notes.extend(paths.is_empty().then(|| {
            format!(
                "`{}` has no source lines; build it with `-g`, or install the debug symbols of {}",
                self.name, self.module.name
            )
        }));
    }

    pub fn source_text(&self, line: &SourceLine) -> Option<&str> {
        self.sources.get(&line.path)?.get((line.line as usize).checked_sub(1)?).map(String::as_str)
    }

    /// The weight of each line that has code, by file.
    pub fn heat_by_line(&self) -> BTreeMap<&Arc<str>, BTreeMap<u32, Weight>> {
        let mut files = BTreeMap::<_, BTreeMap<u32, Weight>>::new();
        for (line, weight) in
            self.instructions.iter().filter_map(|instruction| Some((instruction.line.as_ref()?, instruction.weight)))
        {
            *files.entry(&line.path).or_default().entry(line.line).or_default() += weight;
        }
        files
    }
}
