//! Recordings that carry the names of their sampled addresses.

use crate::copy::copy;
use crate::output::OutputFile;
use crate::rewriter::Rewrite;
use oxperf_analysis::Analysis;
use oxperf_analysis::code::FULL_DETAIL;
use oxperf_analysis::names::encode_names;
use oxperf_analysis::sums::ProfileRequest;
use oxperf_base::{Error, Result};
use oxperf_format::features::feature;
use oxperf_format::write::write_features;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// A zstd level.
const COMPRESSION: i32 = 3;

/// The profile that an analysis must have collected before its names are stored.
pub fn request_for_names() -> ProfileRequest {
    ProfileRequest { stacks: true, detail: FULL_DETAIL, ..ProfileRequest::default() }
}

/// A copy of a recording with its stacks unwound, which is yet to get its names.
pub struct DraftArchive {
    file: OutputFile,
    path: PathBuf,
}

impl DraftArchive {
    /// Copies `original` to beside `output`.
    pub fn create(original: &Analysis, output: &Path) -> Result<Self> {
        let file = copy(original, &Rewrite { unwinds: true, ..Rewrite::default() }, output, Some(COMPRESSION))?;
        let Some(path) = file.draft().map(Path::to_owned) else {
            return Err(Error::new("an archive must be a regular file").help("name one with `-o FILE`"));
        };
        // Files without an identity are checked against the time of the recording, not of this copy.
        if let Some(recorded) = original.layout().and_then(|layout| layout.modified) {
            File::open(&path)?.set_modified(recorded)?;
        }
        Ok(Self { file, path })
    }

    /// Where it can be read meanwhile.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Stores the names that an analysis of this draft has found, and gives the archive its own name.
    pub fn publish(mut self, named: &Analysis) -> Result<()> {
        add_names(named, &self.path)?;
        self.file.publish()
    }
}

/// Adds the names of all that `analysis` has sampled to the finished file that it read, for [`request_for_names`].
/// Modules that could not be found are left out.
pub fn add_names(analysis: &Analysis, path: &Path) -> Result<()> {
    write_names(analysis, path)
        .map_err(|error| Error::io(format_args!("cannot add the names to {}", path.display()), error))
}

fn write_names(analysis: &Analysis, path: &Path) -> io::Result<()> {
    let end_of_data = analysis.layout().and_then(|layout| Some(layout.data_offset + layout.data_size?));
    let end_of_data = end_of_data.ok_or_else(|| io::Error::other("it is not a finished file"))?;
    let mut features = analysis.metadata().features.clone();
    features.set_pairs(feature::NAMES_OF_ADDRESSES, &encode_names(&analysis.sites.all()))?;
    let file = File::options().write(true).open(path)?;
    // The time of its last change is what files without any identity are checked against.
    let modified = file.metadata()?.modified()?;
    write_features(&file, end_of_data, &features)?;
    file.set_modified(modified)
}
