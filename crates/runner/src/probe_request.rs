//! What a user writes to ask for a probe, and the places that it comes to.

use crate::probe_points::{Point, Program};
use oxperf_base::text::parse_number;
use oxperf_base::{Error, Result};
use oxperf_symbols::SymbolTable;
use std::path::Path;

/// `[[GROUP:]EVENT=]PLACE[%return] [ARGUMENT...]`
pub struct Request<'a> {
    text: &'a str,
    group: Option<&'a str>,
    event: Option<&'a str>,
    place: &'a str,
    pub is_return: bool,
    pub arguments: String,
}

/// A probe's group and name, and its places in the kernel's syntax.
pub struct Located {
    pub group: String,
    pub event: String,
    pub places: Vec<String>,
}

/// What the kernel allows in the name of an event.
fn identifier(text: &str) -> String {
    const LONGEST: usize = 48;
    text.chars().take(LONGEST).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

impl<'a> Request<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let mut words = text.split_whitespace();
        let head = words.next().ok_or_else(|| Error::new("the probe is empty").help("name a function"))?;
        let (name, place) = head.split_once('=').map_or((None, head), |(name, place)| (Some(name), place));
        let (group, event) = name
            .and_then(|name| name.split_once(':'))
            .map_or((None, name), |(group, event)| (Some(group), Some(event)));
        if let Some(variable) =
            words.clone().find(|word| !word.contains(['%', '$', '@', '\\']) || matches!(*word, "$vars" | "$params"))
        {
            let start = variable.as_ptr() as usize - text.as_ptr() as usize;
            return Err(Error::at("oxperf cannot find variables", text, start..start + variable.len())
                .help("give a register, as in `size=%di:u64`, or `$retval`"));
        }
        let is_return = place.ends_with("%return") || words.clone().any(|word| word.contains("$retval"));
        Ok(Self {
            text,
            group,
            event,
            place: place.trim_end_matches("%return"),
            is_return,
            arguments: words.collect::<Vec<_>>().join(" "),
        })
    }

    fn function_and_offset(&self) -> (&'a str, u64) {
        self.place
            .rsplit_once('+')
            .and_then(|(function, offset)| Some((function, parse_number(offset)?)))
            .unwrap_or((self.place, 0))
    }

    fn file_and_line(&self) -> Option<(&'a str, u32)> {
        self.place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)))
    }

    fn located(&self, group: &str, event: &str, places: Vec<String>) -> Located {
        let event =
            self.event.map_or_else(|| identifier(event) + if self.is_return { "__return" } else { "" }, str::to_owned);
        Located { group: self.group.map_or_else(|| identifier(group), str::to_owned), event, places }
    }

    fn on_line(&self, group: &str, points: &[Point], line: u32, place: impl Fn(&Point) -> String) -> Result<Located> {
        if self.is_return {
            return Err(Error::at("a return probe goes on a function, not on a line", self.text, 0..self.text.len())
                .help("write `FUNCTION%return`"));
        }
        Ok(self.located(group, &format!("{}_L{line}", points[0].function), points.iter().map(place).collect()))
    }

    pub fn in_program(&self, path: &Path) -> Result<Located> {
        let program = Program::open(path)?;
        let path = path.canonicalize()?.to_string_lossy().into_owned();

        let group = format!(
            "probe_{}",
            path.rsplit('/').next().and_then(|name| name.split(['.', '-']).next()).unwrap_or_default()
        );
        if let Some(name) = self
            .place
            .strip_prefix("%sdt_")
            .or_else(|| self.place.strip_prefix("sdt_").filter(|rest| rest.contains(':')))
            .or_else(|| self.place.strip_prefix('%'))
        {
            let markers = program.markers();
            let names: Vec<String> =
                markers.iter().map(|marker| format!("{}:{}", marker.provider, marker.name)).collect();
            let found: Vec<_> = markers
                .iter()
                .zip(&names)
                .filter(|(marker, own)| *own == name || marker.name == name)
                .map(|(marker, _)| marker)
                .collect();
            let missing = || {
                Error::new(format!("{path} has no marker `{name}`")).suggest(
                    name,
                    names.iter().map(String::as_str),
                    &format!("`oxperf probe -x {path} -F` lists them"),
                )
            };
            let first = found.first().ok_or_else(missing)?;
            let places = found.iter().map(|marker| {
                format!(
                    "{path}:{:#x}{}",
                    marker.offset,
                    marker.semaphore.map_or(String::new(), |offset| format!("({offset:#x})"))
                )
            });
            return Ok(self.located(&format!("sdt_{}", first.provider), &first.name, places.collect()));
        }
        if let Some((file, line)) = self.file_and_line() {
            return self
                .on_line(&group, &program.line(file, line)?, line, |point| format!("{path}:{:#x}", point.offset));
        }
        let (function, offset) = self.function_and_offset();
        Ok(self.located(
            &group,
            function,
            program
                .function(function)?
                .iter()
                .map(|point| format!("{path}:{:#x}", point.offset.wrapping_add(offset)))
                .collect(),
        ))
    }

    /// `symbols` is empty if the kernel hides them.
    pub fn in_kernel(&self, symbols: &SymbolTable, image: Option<&Path>) -> Result<Located> {
        if let Some((file, line)) = self.file_and_line() {
            let image = image.ok_or_else(|| {
                Error::new("the kernel's lines are in its image")
                    .help("name that with `--vmlinux FILE`, or a program with `-x FILE`")
            })?;
            return self.on_line("probe", &Program::open(image)?.line(file, line)?, line, |point| {
                format!("{}+{}", point.function, point.function_offset)
            });
        }
        let (function, offset) = self.function_and_offset();
        if !symbols.is_empty() && symbols.named(function).next().is_none() {
            let names: Vec<String> = symbols.iter().map(|symbol| symbol.name).collect();
            let cure = "`oxperf probe -F` lists them; a program's function needs `-x FILE`";
            return Err(Error::new(format!("the kernel has no function `{function}`")).suggest(
                function,
                names.iter().map(String::as_str),
                cure,
            ));
        }
        Ok(self.located("probe", function, vec![format!("{function}+{offset}")]))
    }
}
