//! Whether a table is for this machine's processor, and for which of its cores.

use super::amd;
use super::file;
use super::map::{self, MAP_NAME, Row};
use super::table::Origin;
use crate::owner::Owner;
use crate::processor::Processor;
use oxperf_base::Result;
use std::path::{Path, PathBuf};

/// A map is at most this many folders above its tables.
const MAP_HEIGHT: usize = 4;

#[derive(Clone, PartialEq, Eq)]
pub enum Verdict {
    Fits,
    /// It is for these processors instead.
    Foreign(String),
    /// It is for some processor of this vendor.
    Unmapped,
}

pub struct Fit {
    pub verdict: Verdict,
    /// The kind of core, where a map names one.
    pub cores: Option<Owner>,
    /// The tables with the events that its metrics use.
    pub event_files: Vec<PathBuf>,
}

/// The nearest map that lists a file or its folder.
struct Listing {
    folder: PathBuf,
    all: Vec<Row>,
    own: Vec<Row>,
}

fn listing(path: &Path) -> Result<Option<Listing>> {
    for folder in path.ancestors().skip(1).take(MAP_HEIGHT).filter(|folder| folder.join(MAP_NAME).is_file()) {
        let all = map::parse(&file::read_text(&folder.join(MAP_NAME))?);
        // A table may have been copied out of its folders, with the map beside it.
        let lists_it =
            |row: &&Row| path.starts_with(folder.join(&row.path)) || row.path.file_name() == path.file_name();
        let own: Vec<Row> = all.iter().filter(lists_it).cloned().collect();
        if !own.is_empty() {
            return Ok(Some(Listing { folder: folder.to_owned(), all, own }));
        }
    }
    Ok(None)
}

impl Fit {
    fn plain(verdict: Verdict) -> Self {
        Self { verdict, cores: None, event_files: Vec::new() }
    }

    /// `path` is canonical.
    pub fn of(path: &Path, origin: &Origin, processor: &Processor) -> Result<Self> {
        Ok(match (origin, listing(path)?) {
            (Origin::Arm(_, design), _) if processor.midrs().any(|midr| midr.design() == design.design()) => {
                Self::plain(Verdict::Fits)
            }
            (Origin::Arm(name, _), _) => Self::plain(Verdict::Foreign(name.clone())),
            (Origin::Amd, _) => Self::of_amd(path, processor),
            (_, Some(listing)) => Self::by_map(path, origin, &listing, processor),
            (Origin::Intel(_), None) if processor.is_by("GenuineIntel") => Self::plain(Verdict::Unmapped),
            (Origin::Intel(title), None) => Self::plain(Verdict::Foreign(product_in(title))),
            (Origin::Unstated, None) => Self::plain(Verdict::Fits),
        })
    }

    fn by_map(path: &Path, origin: &Origin, Listing { folder, all, own }: &Listing, processor: &Processor) -> Self {
        let matched = map::rows_for(own, processor);
        let row = matched.first().unwrap_or(&own[0]);
        let verdict = match origin {
            _ if !matched.is_empty() => Verdict::Fits,
            Origin::Intel(title) => Verdict::Foreign(product_in(title)),
            _ => Verdict::Foreign(oxperf_base::text::printable(&row.key).into_owned()),
        };
        let mut event_files = Vec::new();
        for events in all.iter().filter(|other| row.is_of_metrics && !other.is_of_metrics && other.key == row.key) {
            event_files.push(folder.join(&events.path));
            event_files.extend(events.path.file_name().map(|name| path.with_file_name(name)));
        }
        Self { verdict, cores: row.cores.clone(), event_files }
    }

    /// Only its name says what such a file is for.
    fn of_amd(path: &Path, processor: &Processor) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some((stem, key)) = amd::PROCESSORS.iter().find(|(stem, _)| name.starts_with(stem)) else {
            return Self::plain(Verdict::Fits);
        };
        let verdict = if processor.matches(key) { Verdict::Fits } else { Verdict::Foreign(format!("AMD's {stem}")) };
        let places = [
            format!("{stem}-events.txt"),
            format!("{stem}.txt"),
            format!("../../../events/x86_64/AuthenticAMD/{stem}.txt"),
        ];
        Self { verdict, cores: None, event_files: places.iter().map(|place| path.with_file_name(place)).collect() }
    }
}

/// From `Performance Monitoring Events for PRODUCT - V1`. Some titles have a stray 0 at their end.
fn product_in(title: &str) -> String {
    let product = title.split_once(" for ").map_or(title, |(_, product)| product);
    let product = product.split(" - V").next().unwrap_or(product);
    let is_stray = |rest: &&str| rest.ends_with(char::is_lowercase);
    product.strip_suffix('0').filter(is_stray).unwrap_or(product).to_owned()
}
