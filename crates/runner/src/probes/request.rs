//! What a user writes to ask for a probe, and the definitions that it comes to.

use super::fetch::{identifier, is_variable};
use super::found::Wants;
use super::points::Marker;
use oxperf_base::text::parse_number;
use oxperf_base::{Error, FileOffset, Result};
use oxperf_capture::probes::ProbeDefinition;

/// `[[GROUP:]EVENT=]PLACE[%return] [ARGUMENT...]`
pub(super) struct ProbeRequest<'a> {
    text: &'a str,
    group: Option<&'a str>,
    event: Option<&'a str>,
    place: &'a str,
    pub is_return: bool,
    pub arguments: Vec<&'a str>,
}

/// As perf names it: `probe_libc` for `/lib/libc-2.31.so`.
pub(super) fn group_of_program(path: &str) -> String {
    let stem = path.rsplit('/').next().and_then(|name| name.split(['.', '-']).next());
    format!("probe_{}", stem.unwrap_or_default())
}

pub(super) fn place_in_program(path: &str, offset: FileOffset) -> String {
    format!("{path}:{:#x}", offset.0)
}

impl<'a> ProbeRequest<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let Some((head, arguments)) = words.split_first() else {
            return Err(Error::new("the probe is empty").help("name a function"));
        };
        let mut request =
            Self { text, group: None, event: None, place: head, is_return: false, arguments: arguments.to_vec() };
        if let Some((name, place)) = head.split_once('=') {
            request.place = place;
            request.event = Some(name);
            if let Some((group, event)) = name.split_once(':') {
                request.group = Some(group);
                request.event = Some(event);
            }
        }
        request.is_return =
            request.place.ends_with("%return") || arguments.iter().any(|argument| argument.contains("$retval"));
        request.place = request.place.trim_end_matches("%return");
        Ok(request)
    }

    /// Where it goes, unless that is a marker.
    pub fn place(&self) -> Result<Place<'a>> {
        let place = Place::parse(self.place)?;
        if self.is_return && place.line.is_some() {
            return Err(Error::at("a return probe goes on a function, not on a line", self.text, 0..self.text.len())
                .help("write `FUNCTION%return`"));
        }
        if self.is_return && self.has_variables() {
            return Err(Error::at("a function's variables are gone when it returns", self.text, 0..self.text.len())
                .help("fetch them in a second probe, on its entry"));
        }
        Ok(place)
    }

    /// Whether any argument has to be looked up.
    pub fn has_variables(&self) -> bool {
        self.arguments.iter().any(|argument| is_variable(argument))
    }

    /// What it needs of its places.
    pub fn wants(&self) -> Wants {
        // An inlined copy never returns, and keeps its arguments in no particular registers.
        let inlined_copies = !self.is_return && self.arguments.iter().all(|argument| is_variable(argument));
        Wants { variables: self.has_variables(), inlined_copies }
    }

    /// `[PROVIDER:]NAME`, if the place is a marker.
    pub fn marker_name(&self) -> Option<&'a str> {
        match self.place.strip_prefix('%') {
            Some(name) => Some(name.strip_prefix("sdt_").unwrap_or(name)),
            None => self.place.strip_prefix("sdt_").filter(|name| name.contains(':')),
        }
    }

    /// `group` and `event` are the names for where the user has given none. `arguments` are as the kernel takes them.
    pub fn define(&self, group: &str, event: &str, place: String, arguments: String) -> ProbeDefinition {
        let suffix = if self.is_return { "__return" } else { "" };
        ProbeDefinition {
            group: self.group.map_or_else(|| identifier(group), str::to_owned),
            event: self.event.map_or_else(|| identifier(event) + suffix, str::to_owned),
            is_return: self.is_return,
            place,
            arguments,
        }
    }

    pub fn on_marker(&self, name: &str, markers: &[Marker], path: &str) -> Result<Vec<ProbeDefinition>> {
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
        if self.has_variables() {
            return Err(Error::new("a marker has no variables").help("give a register, as in `size=%di:u64`"));
        }
        let group = format!("sdt_{}", first.provider);
        Ok(places.into_iter().map(|place| self.define(&group, &first.name, place, self.arguments.join(" "))).collect())
    }
}

/// `FUNCTION[@FILE][+OFFSET|:LINE]` or `FILE:LINE`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Place<'a> {
    pub function: Option<&'a str>,
    pub file: Option<&'a str>,
    pub offset: u64,
    /// With a function, it counts from that one's first line.
    pub line: Option<u32>,
}

impl<'a> Place<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        if text.contains(';') {
            return Err(Error::new("oxperf does not search the source for a pattern")
                .help("`oxperf probe -L FUNCTION` numbers its lines"));
        }
        let mut place = Self::default();
        let mut name = text;
        if let Some((start, line)) = text.rsplit_once(':').and_then(|(start, line)| Some((start, line.parse().ok()?))) {
            (name, place.line) = (start, Some(line));
        } else if let Some((start, offset)) =
            text.rsplit_once('+').and_then(|(start, end)| Some((start, parse_number(end)?)))
        {
            (name, place.offset) = (start, offset);
        }
        (place.function, place.file) = match name.split_once('@') {
            Some((function, file)) if is_source_file(file) => (Some(function), Some(file)),
            _ if place.line.is_some() && is_source_file(name) => (None, Some(name)),
            _ => (Some(name), None),
        };
        Ok(place)
    }
}

/// A function may have a dot too, as in `f.part.0`, or a version, as in `memcpy@GLIBC_2.14`.
pub(super) fn is_source_file(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, ending)| ending.starts_with(char::is_alphabetic) && ending != "cold")
}
