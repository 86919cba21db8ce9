//! The code that probes go into, and the places in it that a request stands for.

use super::fetch::Surroundings;
use super::found::{Found, Visitor, Wants};
use super::kernel::BareKernel;
use super::points::{Point, Program};
use super::request::{Place, ProbeRequest, group_of_program, place_in_program};
use oxperf_base::text::printable;
use oxperf_base::variables::Origin;
use oxperf_base::{Address, Error, Machine, Pattern, Result};
use oxperf_capture::probes::ProbeDefinition;
use oxperf_symbols::Finder;
use oxperf_symbols::kernel::build_id_in_notes;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const KERNEL_GROUP: &str = "probe";
/// Of one pattern. Each becomes an event.
const MOST_MATCHES: usize = 1024;

/// A program or the running kernel.
pub struct ProbedCode {
    /// `None` for the kernel.
    pub program: Option<PathBuf>,
    /// The name of a module of the kernel, to keep to.
    pub module: Option<String>,
    /// Where debug information is, and the kernel's image.
    pub finder: Arc<Finder>,
    /// Whether a function's inlined copies are probed too.
    pub probes_inlined_copies: bool,
    /// Where the kernel describes itself.
    pub machine: Machine,
}

/// The variables at one instruction.
pub struct AvailableVariables {
    /// Such as `main+12`.
    pub place: String,
    /// Each one's type and name.
    pub variables: Vec<(String, String)>,
}

/// The code, opened once for all the places of one request.
enum OpenCode<'a> {
    /// A program, or the kernel's image.
    Program(Box<Program>),
    Kernel(Box<BareKernel<'a>>),
}

impl ProbedCode {
    /// The program, or the kernel's image. One that is only installed is opened if `needs_image`.
    pub(super) fn open(&self, needs_image: bool) -> Result<Option<Program>> {
        if let Some(path) = &self.program {
            return Program::open_with(path, self.finder.clone()).map(Some);
        }
        if !needs_image || self.module.is_some() {
            return Ok(None);
        }
        if let Some(path) = &self.finder.vmlinux {
            return Program::open_with(path, self.finder.clone()).map(Some);
        }
        let build_id = build_id_in_notes(&self.machine.sys.join("kernel/notes"));
        let release = rustix::system::uname().release().to_string_lossy().into_owned();
        let image = self.finder.kernel_image(build_id.as_deref(), &release).ok();
        Ok(image.map(|elf| Program::of(elf, self.finder.clone())).filter(|image| image.scopes().is_ok()))
    }

    pub(super) fn lacks_lines(&self) -> Error {
        match self.module {
            Some(_) => {
                Error::new("oxperf does not read the lines of a module").help("probe a function, or `FUNCTION+OFFSET`")
            }
            None => Error::new("the kernel's lines are in its image")
                .help("name that with `--vmlinux FILE`, or a program with `-x FILE`"),
        }
    }

    /// The functions and markers that can be probed.
    pub fn places(&self) -> Result<Vec<String>> {
        let Some(program) = self.open(false)? else { return Ok(self.bare_kernel().functions) };
        let mut names = program.function_names();
        names.extend(program.markers().iter().map(|marker| format!("sdt_{}", marker.full_name())));
        Ok(names)
    }

    fn bare_kernel(&self) -> BareKernel<'_> {
        BareKernel::new(&self.machine, self.module.as_deref())
    }

    fn open_for(&self, place: Place, wants: Wants) -> Result<OpenCode<'_>> {
        Ok(match self.open(wants.variables || place.line.is_some() || place.file.is_some())? {
            Some(program) => OpenCode::Program(Box::new(program)),
            None => OpenCode::Kernel(Box::new(self.bare_kernel())),
        })
    }

    /// The names that a pattern stands for, each once. Never empty.
    fn functions_matching(&self, text: &str, code: &OpenCode) -> Result<Vec<String>> {
        let pattern = Pattern::new(text)?;
        let mut names = match code {
            OpenCode::Program(program) if self.program.is_some() => program.function_names(),
            // The running kernel's functions count, and not those of its image.
            OpenCode::Program(_) => self.bare_kernel().functions,
            OpenCode::Kernel(kernel) => kernel.functions.clone(),
        };
        let mut seen = HashSet::new();
        names.retain(|name| (name == text || pattern.matches(name)) && seen.insert(name.clone()));
        if !(1..=MOST_MATCHES).contains(&names.len()) {
            return Err(Error::new(format!("`{text}` matches {} functions", names.len()))
                .help(format!("it may match from 1 to {MOST_MATCHES}; `oxperf probe -F PATTERN` lists them")));
        }
        Ok(names)
    }

    /// Never empty.
    pub(super) fn points(&self, program: &Program, place: Place, has_copies: bool) -> Result<Vec<Point>> {
        let Some(name) = place.function else {
            return program.line(place.file.unwrap_or_default(), place.line.unwrap_or(0));
        };
        let has_copies = has_copies && self.probes_inlined_copies && place.offset == 0;
        let mut points = if has_copies { program.function_and_copies(name) } else { program.function(name) }?;
        if let Some(file) = place.file {
            points.retain(|point| {
                program.declaration(point, name).is_ok_and(|line| Path::new(&*line.path).ends_with(file))
            });
        }
        let Some(first) = points.first() else {
            return Err(Error::new(format!("no function `{name}` is declared in that file")).help("leave out `@FILE`"));
        };
        if let Some(relative @ 1..) = place.line {
            let declared = program.declaration(first, name)?;
            return program.line(&declared.path, declared.line.saturating_add(relative));
        }
        let outside =
            || Error::new(format!("`{name}+{}` is in no function", place.offset)).help("give a smaller offset");
        points.iter().map(|point| program.point(point.address.plus(place.offset)).ok_or_else(outside)).collect()
    }

    fn visit_points(&self, program: &Program, wanted: Place, wants: Wants, visit: Visitor) -> Result<()> {
        let path = self.program.as_ref().map(|path| path.canonicalize()).transpose()?;
        for point in self.points(program, wanted, wants.inlined_copies)? {
            let point = if wants.variables { program.after_prologue(point)? } else { point };
            let Point { function, function_offset, offset, .. } = &point;
            let place = match &path {
                Some(path) => place_in_program(&path.to_string_lossy(), *offset),
                None => format!("{function}+{function_offset}"),
            };
            let scope = wants.variables.then(|| program.scope(&point, wanted.function)).transpose()?;
            let at_static = &|address: Address| match path {
                // The kernel adds this to where the probe's file would start.
                Some(_) => Some(format!("@+{:#x}", offset.0.wrapping_add(address.bytes_from(point.address)))),
                None => program
                    .binary
                    .symbol(address)
                    .map(|symbol| format!("@{}+{}", symbol.name, address.bytes_from(symbol.start))),
            };
            let instruction_set = program.binary.elf.instruction_set;
            let surroundings = scope.as_ref().map(|scope| Surroundings {
                variables: &scope.variables,
                types: scope.types(),
                instruction_set,
                at_static,
            });
            visit(Found { function, function_offset: *function_offset, place, surroundings })?;
        }
        Ok(())
    }

    fn visit(&self, code: &OpenCode, place: Place, wants: Wants, visit: Visitor) -> Result<()> {
        match (code, place) {
            (OpenCode::Program(program), _) => self.visit_points(program, place, wants, visit),
            (
                OpenCode::Kernel(kernel),
                Place { function: Some(function), file: None, line: None | Some(0), offset },
            ) => kernel.visit(function, offset, wants, visit),
            (OpenCode::Kernel(_), _) => Err(self.lacks_lines()),
        }
    }

    fn define(&self, code: &OpenCode, request: &ProbeRequest, place: Place) -> Result<Vec<ProbeDefinition>> {
        let program = self.program.as_ref().map(|path| path.canonicalize().unwrap_or_else(|_| path.clone()));
        let group = program.map_or(KERNEL_GROUP.to_owned(), |path| group_of_program(&path.to_string_lossy()));
        let mut event = None;
        let mut definitions = Vec::new();
        self.visit(code, place, request.wants(), &mut |found| {
            let function = place.function.unwrap_or(found.function);
            let event = event
                .get_or_insert_with(|| place.line.map_or(function.to_owned(), |line| format!("{function}_L{line}")));
            let mut arguments = Vec::new();
            for argument in &request.arguments {
                match &found.surroundings {
                    Some(known) => arguments.extend(known.resolve(argument)?),
                    None => arguments.push((*argument).to_owned()),
                }
            }
            definitions.push(request.define(&group, event, found.place, arguments.join(" ")));
            Ok(())
        })?;
        Ok(definitions)
    }

    /// The events that a text stands for, which are several for a pattern. Each has a definition for each of its
    /// places.
    pub fn resolve(&self, text: &str) -> Result<Vec<Vec<ProbeDefinition>>> {
        let request = ProbeRequest::parse(text)?;
        let events = match (request.marker_name().zip(self.program.as_ref()), request.place()?) {
            (Some((name, path)), _) => {
                let markers = Program::open(path)?.markers();
                vec![request.on_marker(name, &markers, &path.canonicalize()?.to_string_lossy())?]
            }
            (None, place @ Place { function: Some(function), .. }) if function.contains(['*', '?']) => {
                let code = self.open_for(place, request.wants())?;
                let mut events = Vec::new();
                for name in self.functions_matching(function, &code)? {
                    events.push(self.define(&code, &request, Place { function: Some(&name), ..place })?);
                }
                events
            }
            (None, place) => vec![self.define(&self.open_for(place, request.wants())?, &request, place)?],
        };
        for definition in events.iter().flatten() {
            log::debug!("`{text}` comes to `{}`", printable(&definition.to_line()));
        }
        Ok(events)
    }

    /// What can be fetched at each instruction that a place stands for, ordered by type.
    pub fn variables(&self, place: &str, with_globals: bool) -> Result<Vec<AvailableVariables>> {
        let mut all = Vec::new();
        let place = Place::parse(place)?;
        let wants = Wants { variables: true, inlined_copies: true };
        self.visit(&self.open_for(place, wants)?, place, wants, &mut |found| {
            let Some(surroundings) = &found.surroundings else { return Ok(()) };
            let shown = surroundings
                .available()
                .into_iter()
                .filter(|variable| with_globals || variable.origin != Origin::Global);
            let mut variables: Vec<_> =
                shown.map(|variable| (surroundings.types.name(variable.of), variable.name.clone())).collect();
            variables.sort();
            all.push(AvailableVariables { place: format!("{}+{}", found.function, found.function_offset), variables });
            Ok(())
        })?;
        Ok(all)
    }
}
