//! What a user writes to ask for a probe, and the definitions that it comes to.

use super::points::{Marker, Point, Program};
use oxperf_base::text::parse_number;
use oxperf_base::{Error, FileOffset, Result};
use oxperf_capture::probes::ProbeDefinition;
use oxperf_symbols::SymbolTable;
use std::path::Path;

const KERNEL_GROUP: &str = "probe";

/// `[[GROUP:]EVENT=]PLACE[%return] [ARGUMENT...]`
pub(super) struct ProbeRequest<'a> {
    text: &'a str,
    group: Option<&'a str>,
    event: Option<&'a str>,
    place: &'a str,
    is_return: bool,
    arguments: String,
}

/// What the kernel allows in the name of an event.
fn identifier(text: &str) -> String {
    const LONGEST: usize = 48;
    text.chars().take(LONGEST).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

/// Whether an argument would have to be looked up in debug information.
fn is_variable(argument: &str) -> bool {
    !argument.contains(['%', '$', '@', '\\']) || matches!(argument, "$vars" | "$params")
}

/// As perf names it: `probe_libc` for `/lib/libc-2.31.so`.
fn group_of_program(path: &str) -> String {
    let stem = path.rsplit('/').next().and_then(|name| name.split(['.', '-']).next());
    format!("probe_{}", stem.unwrap_or_default())
}

fn place_in_program(path: &str, offset: FileOffset) -> String {
    format!("{path}:{:#x}", offset.0)
}

impl<'a> ProbeRequest<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let Some((head, arguments)) = words.split_first() else {
            return Err(Error::new("the probe is empty").help("name a function"));
        };
        if let Some(variable) = arguments.iter().find(|argument| is_variable(argument)) {
            let start = variable.as_ptr().addr() - text.as_ptr().addr();
            return Err(Error::at("oxperf cannot find variables", text, start..start + variable.len())
                .help("give a register, as in `size=%di:u64`, or `$retval`"));
        }
        let mut request =
            Self { text, group: None, event: None, place: head, is_return: false, arguments: arguments.join(" ") };
        if let Some((name, place)) = head.split_once('=') {
            request.place = place;
            request.event = Some(name);
            if let Some((group, event)) = name.split_once(':') {
                request.group = Some(group);
                request.event = Some(event);
            }
        }
        request.is_return = request.place.ends_with("%return") || request.arguments.contains("$retval");
        request.place = request.place.trim_end_matches("%return");
        Ok(request)
    }

    fn function_and_offset(&self) -> (&'a str, u64) {
        if let Some((function, offset)) = self.place.rsplit_once('+')
            && let Some(offset) = parse_number(offset)
        {
            return (function, offset);
        }
        (self.place, 0)
    }

    fn file_and_line(&self) -> Option<(&'a str, u32)> {
        let (file, line) = self.place.rsplit_once(':')?;
        Some((file, line.parse().ok()?))
    }

    /// `[PROVIDER:]NAME`, if the place is a marker.
    fn marker_name(&self) -> Option<&'a str> {
        match self.place.strip_prefix('%') {
            Some(name) => Some(name.strip_prefix("sdt_").unwrap_or(name)),
            None => self.place.strip_prefix("sdt_").filter(|name| name.contains(':')),
        }
    }

    /// `group` and `event` are the names for where the user has given none.
    fn define(&self, group: &str, event: &str, places: impl IntoIterator<Item = String>) -> Vec<ProbeDefinition> {
        let suffix = if self.is_return { "__return" } else { "" };
        let group = self.group.map_or_else(|| identifier(group), str::to_owned);
        let event = self.event.map_or_else(|| identifier(event) + suffix, str::to_owned);
        let at = |place| ProbeDefinition {
            group: group.clone(),
            event: event.clone(),
            is_return: self.is_return,
            place,
            arguments: self.arguments.clone(),
        };
        places.into_iter().map(at).collect()
    }

    fn on_line(
        &self,
        group: &str,
        points: &[Point],
        line: u32,
        place_of: impl Fn(&Point) -> String,
    ) -> Result<Vec<ProbeDefinition>> {
        if self.is_return {
            return Err(Error::at("a return probe goes on a function, not on a line", self.text, 0..self.text.len())
                .help("write `FUNCTION%return`"));
        }
        Ok(self.define(group, &format!("{}_L{line}", points[0].function), points.iter().map(place_of)))
    }

    fn on_marker(&self, name: &str, markers: &[Marker], path: &str) -> Result<Vec<ProbeDefinition>> {
        let found: Vec<&Marker> =
            markers.iter().filter(|marker| marker.name == name || marker.full_name() == name).collect();
        let Some(first) = found.first() else {
            let known: Vec<String> = markers.iter().map(Marker::full_name).collect();
            let error = Error::new(format!("{path} has no marker `{name}`"));
            let cure = format!("`oxperf probe -x {path} -F` lists them");
            return Err(error.suggest(name, known.iter().map(String::as_str), &cure));
        };
        let mut places = Vec::new();
        for marker in &found {
            let mut place = place_in_program(path, marker.offset);
            if let Some(FileOffset(semaphore)) = marker.semaphore {
                place += &format!("({semaphore:#x})");
            }
            places.push(place);
        }
        Ok(self.define(&format!("sdt_{}", first.provider), &first.name, places))
    }

    pub fn in_program(&self, path: &Path) -> Result<Vec<ProbeDefinition>> {
        let program = Program::open(path)?;
        let path = path.canonicalize()?.to_string_lossy().into_owned();
        if let Some(name) = self.marker_name() {
            return self.on_marker(name, &program.markers(), &path);
        }
        let group = group_of_program(&path);
        if let Some((file, line)) = self.file_and_line() {
            let points = program.line(file, line)?;
            return self.on_line(&group, &points, line, |point| place_in_program(&path, point.offset));
        }
        let (function, offset) = self.function_and_offset();
        let points = program.function(function)?;
        Ok(self.define(&group, function, points.iter().map(|point| place_in_program(&path, point.offset.plus(offset)))))
    }

    /// `symbols` is empty if the kernel hides them.
    pub fn in_kernel(&self, symbols: &SymbolTable, image: Option<&Path>) -> Result<Vec<ProbeDefinition>> {
        if let Some((file, line)) = self.file_and_line() {
            let Some(image) = image else {
                return Err(Error::new("the kernel's lines are in its image")
                    .help("name that with `--vmlinux FILE`, or a program with `-x FILE`"));
            };
            let points = Program::open(image)?.line(file, line)?;
            let place_of = |point: &Point| format!("{}+{}", point.function, point.function_offset);
            return self.on_line(KERNEL_GROUP, &points, line, place_of);
        }
        let (function, offset) = self.function_and_offset();
        if symbols.is_empty() {
            log::debug!("the kernel hides its symbols, so `{function}` is not checked");
        } else if symbols.named(function).next().is_none() {
            let known: Vec<String> = symbols.iter().map(|symbol| symbol.name).collect();
            let error = Error::new(format!("the kernel has no function `{function}`"));
            let cure = "`oxperf probe -F` lists them; a program's function needs `-x FILE`";
            return Err(error.suggest(function, known.iter().map(String::as_str), cure));
        }
        Ok(self.define(KERNEL_GROUP, function, [format!("{function}+{offset}")]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(definitions: Result<Vec<ProbeDefinition>>) -> String {
        match definitions {
            Ok(definitions) => definitions.iter().map(ProbeDefinition::to_line).collect::<Vec<_>>().join("; "),
            Err(error) => error.diagnostic().cause.clone(),
        }
    }

    fn in_kernel(text: &str) -> String {
        lines(ProbeRequest::parse(text).and_then(|request| request.in_kernel(&SymbolTable::default(), None)))
    }

    #[test]
    fn a_probe_is_named_after_its_function_unless_it_has_a_name() {
        assert_eq!(in_kernel("vfs_read"), "p:probe/vfs_read vfs_read+0");
        assert_eq!(in_kernel("a.cold+0x10  size=%dx:u64"), "p:probe/a_cold a.cold+16 size=%dx:u64");
        assert_eq!(in_kernel("io:done=vfs_read%return"), "r:io/done vfs_read+0");
        assert_eq!(in_kernel("done=vfs_read"), "p:probe/done vfs_read+0");
        assert_eq!(in_kernel("vfs_read $retval"), "r:probe/vfs_read__return vfs_read+0 $retval");
    }

    #[test]
    fn variables_are_refused_and_lines_need_an_image() {
        assert_eq!(in_kernel("f %di count"), "oxperf cannot find variables\n    f %di count\n          ^^^^^");
        assert_eq!(in_kernel("read_write.c:10"), "the kernel's lines are in its image");
        assert_eq!(in_kernel(" "), "the probe is empty");
    }

    #[test]
    fn a_marker_is_probed_at_each_of_its_places() {
        let marker = |name: &str, offset, semaphore: Option<u64>| Marker {
            provider: "app".to_owned(),
            name: name.to_owned(),
            offset: FileOffset(offset),
            semaphore: semaphore.map(FileOffset),
        };
        let markers = [marker("tick", 0x10, None), marker("tock", 0x20, None), marker("tick", 0x30, Some(0x99))];
        for text in ["sdt_app:tick", "%sdt_app:tick", "%app:tick", "%tick"] {
            let request = ProbeRequest::parse(text).unwrap();
            let found = request.on_marker(request.marker_name().unwrap(), &markers, "/a");
            assert_eq!(lines(found), "p:sdt_app/tick /a:0x10; p:sdt_app/tick /a:0x30(0x99)");
        }
        assert_eq!(ProbeRequest::parse("sdt_function").unwrap().marker_name(), None);
    }
}
