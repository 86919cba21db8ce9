//! The builds of the files that a recording needs.

use crate::engine::Analysis;
use crate::profile::Profile;
use crate::sums::ProfileRequest;
use foldhash::HashSet;
use oxperf_base::Result;
use oxperf_base::text::printable_bytes;

/// One build of one file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Build {
    /// Its build id.
    pub id: Vec<u8>,
    /// Safe to print.
    pub path: String,
}

/// Reads the recording, and gives the builds that its header lists and then those that only its mappings name, each
/// once.
pub fn list(analysis: &Analysis, only_sampled: bool) -> Result<Vec<Build>> {
    let profile = Profile::collect(analysis, &ProfileRequest { stacks: only_sampled, ..ProfileRequest::default() })?;
    let listed = profile.metadata.features.build_ids().into_iter();
    let mut builds: Vec<Build> =
        listed.map(|entry| Build { path: printable_bytes(&entry.path), id: entry.id }).collect();
    let in_header = builds.len();
    for module in analysis.modules() {
        if let Some(id) = &module.wanted.build_id {
            builds.push(Build { id: id.clone(), path: module.path.clone() });
        }
    }
    log::debug!(
        "{}: its header lists {in_header} builds, and {} mapped files have one",
        analysis.name(),
        builds.len() - in_header
    );
    if only_sampled {
        let sampled: HashSet<&str> = profile.frames.iter().map(|frame| &*frame.site.module.path).collect();
        builds.retain(|build| sampled.contains(&*build.path));
    }
    let mut seen = HashSet::default();
    builds.retain(|build| seen.insert(build.clone()));
    Ok(builds)
}
