//! Recordings that carry the names of their sampled addresses.

use crate::copy::copy;
use crate::output::{OutputFile, reopen};
use crate::rewriter::Rewrite;
use oxperf_analysis::Analysis;
use oxperf_analysis::code::FULL_DETAIL;
use oxperf_analysis::names::encode_names;
use oxperf_analysis::sums::ProfileRequest;
use oxperf_base::text::printable_path;
use oxperf_base::{Error, Result};
use oxperf_format::features::feature;
use oxperf_format::read::Reader;
use oxperf_format::write::write_features;
use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

/// A zstd level.
const COMPRESSION: i32 = 3;

/// The profile that an analysis must have collected before its names are stored.
pub fn request_for_names() -> ProfileRequest {
    ProfileRequest { stacks: true, detail: FULL_DETAIL, ..ProfileRequest::default() }
}

/// A copy of a recording with its stacks unwound, which is yet to get its names.
pub struct DraftArchive {
    output: OutputFile,
    file: File,
}

impl DraftArchive {
    /// Copies `original`, which reads `source`, to beside `output`.
    pub fn create(original: &Analysis, source: &Path, output: &Path) -> Result<Self> {
        let rewrite = Rewrite { unwinds: true, ..Rewrite::default() };
        let output = copy(original, source, &rewrite, output, Some(COMPRESSION))?;
        let Some(file) = output.draft_file().map(File::try_clone).transpose()? else {
            return Err(Error::new("an archive must be a regular file").help("name one with `-o FILE`"));
        };
        // Files without an identity are checked against the time of the recording, not of this copy.
        if let Some(recorded) = original.layout().and_then(|layout| layout.modified) {
            file.set_modified(recorded)?;
        }
        Ok(Self { output, file })
    }

    /// Reads it from its start.
    pub fn reader(&self) -> Result<Reader> {
        let mut file = self.file.try_clone()?;
        file.rewind()?;
        Reader::from_file(file, &printable_path(self.output.path()))
    }

    /// Stores the names that an analysis of this draft has found, and gives the archive its own name.
    pub fn publish(mut self, named: &Analysis) -> Result<()> {
        write_names(named, &self.file).map_err(|error| cannot_add_names(named, error))?;
        self.output.publish()
    }
}

/// Adds the names of all that `analysis` has sampled to the finished file that it read, for [`request_for_names`].
/// Modules that could not be found are left out.
pub fn add_names(analysis: &Analysis, path: &Path) -> Result<()> {
    write_names(analysis, &reopen(path)?).map_err(|error| cannot_add_names(analysis, error))
}

fn cannot_add_names(analysis: &Analysis, error: io::Error) -> Error {
    Error::io(format_args!("cannot add the names to {}", analysis.name()), error)
        .help("make room, or name another file with `-o FILE`")
}

fn write_names(analysis: &Analysis, file: &File) -> io::Result<()> {
    let end_of_data = analysis.layout().and_then(|layout| Some(layout.data_offset + layout.data_size?));
    let end_of_data = end_of_data.ok_or_else(|| io::Error::other("it is not a finished file"))?;
    let mut features = analysis.metadata().features.clone();
    features.set_pairs(feature::NAMES_OF_ADDRESSES, &encode_names(&analysis.sites.all()))?;
    // The time of its last change is what files without any identity are checked against.
    let modified = file.metadata()?.modified()?;
    write_features(file, end_of_data, &features)?;
    file.set_modified(modified)
}
