//! Keeps the names of its sampled addresses in a recording.

use oxperf_analysis::Analysis;
use oxperf_analysis::names::encode_names;
use oxperf_format::features::feature;
use std::path::Path;

/// Adds the names of all that `analysis` has sampled to the finished file that it read. It must have named them with
/// full detail. Modules that could not be found are left out.
pub fn add_names(analysis: &Analysis, path: &Path) -> oxperf_base::Result<()> {
    let failed = |error| oxperf_base::Error::io(format_args!("cannot add the names to {}", path.display()), error);
    let Some((start, Some(size))) = analysis.layout().map(|layout| (layout.data_offset, layout.data_size)) else {
        return Err(failed(std::io::Error::other("it is not a finished file")));
    };
    let mut features = analysis.metadata().features.clone();
    features.set_pairs(feature::NAMES_OF_ADDRESSES, &encode_names(&analysis.sites.all())).map_err(failed)?;
    let file = std::fs::File::options().write(true).open(path).map_err(failed)?;
    // The time of its last change is what files without any identity are checked against.
    let modified = file.metadata().and_then(|status| status.modified()).map_err(failed)?;
    oxperf_format::write::write_features(&file, start + size, &features)
        .and_then(|()| file.set_modified(modified))
        .map_err(failed)
}
