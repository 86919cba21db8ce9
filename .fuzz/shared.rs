//! What several targets do.
#![warn(missing_docs)]

use oxperf_analysis::explore::{Explorer, Recording};
use oxperf_analysis::profile::Profile;
use oxperf_analysis::query::heap::HeapSummary;
use oxperf_analysis::query::wall::WallSummary;
use oxperf_analysis::selection::Selection;
use oxperf_analysis::waits::summarize;
use oxperf_analysis::{Analysis, Options};
use oxperf_base::variables::{Shape, TypeId, Types};
use oxperf_format::metadata::Metadata;
use oxperf_format::naming::Listing;
use oxperf_format::read::Reader;
use oxperf_rewrite::{OutputFile, RecordingWriter};
use oxperf_symbols::Finder;
use oxperf_viewer::{Form, Notice, Session, State, write_page};
use oxperf_views::heap::HeapReport;
use oxperf_views::{events, header, waits, wall};
use std::io::sink;
use std::path::{Path, PathBuf};

/// A file of `crates/cli/tests/recordings`.
pub fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/cli/tests/recordings").join(name)
}

/// Below its empty root, no file that an input names is opened.
pub fn empty_finder() -> Finder {
    Finder { symfs: Some("/dev/null".into()), kallsyms: Some("/dev/null".into()), ..Finder::default() }
}

/// On one thread, and with no other files.
pub fn analyse(reader: Reader) -> Analysis {
    Analysis::new(reader, Options { threads: 1, finder: empty_finder().into(), ..Options::default() })
}

/// Writes a recording, and opens it.
pub fn reader_of(metadata: &Metadata, records: &[u8]) -> Option<Reader> {
    let folder = tempfile::tempdir().unwrap();
    let (mut file, destination) = OutputFile::create(&folder.path().join("input")).unwrap();
    let mut writer = RecordingWriter::create(destination, metadata, "input", None).ok()?;
    writer.write(records).ok()?;
    writer.finish().ok()?;
    file.publish().unwrap();
    Reader::open(file.path()).ok()
}

/// What a viewer shows of one recording.
pub fn session_of(analysis: &Analysis, recording: Recording) -> Option<Session> {
    Some(Session {
        title: String::new(),
        explorer: Explorer::new(recording, None, 1).ok()?,
        notices: Notice::all_of([analysis].into_iter()),
        flags: Vec::new(),
        first_state: State::default(),
    })
}

fn print_summaries(analysis: &Analysis, profile: &Profile) {
    if let Some(summary) = &HeapSummary::new(profile) {
        _ = HeapReport { summary, profile, facts: &analysis.quality().heap, count: 8 }.print(&mut sink());
    }
    for measure in profile.measures().iter().filter(|measure| measure.is_wall_clock) {
        _ = wall::print(&WallSummary::new(profile, &measure.events), profile, 8, &mut sink());
    }
}

/// Reads a recording, and prints its header, its summaries, its waits and its page.
pub fn show(analysis: &Analysis) {
    let recording = Recording::read(analysis);
    let metadata = analysis.metadata();
    _ = header::print_header(&metadata, analysis.layout(), None, true, &mut sink());
    _ = header::print_statistics(&metadata, &analysis.tally(), &analysis.ledger(), &mut sink());
    _ = events::print_events(&metadata, Listing::Attributes, true, &mut sink());
    _ = (analysis.quality().warnings(), metadata.tracepoint_formats(), metadata.groups());
    let Ok(recording) = recording else { return };
    print_summaries(analysis, recording.profile());
    if let Some(timelines) = recording.timelines() {
        let all = timelines.waits(&Selection::default());
        all.iter().take(16).for_each(|wait| _ = timelines.meanwhile(wait));
        _ = waits::summary::print(timelines, &summarize(timelines, all), &mut sink());
    }
    if !recording.profile().measures().is_empty()
        && let Some(mut session) = session_of(analysis, recording)
    {
        _ = write_page(&mut session, &State::default(), Form::Picture, &mut sink());
    }
}

/// Asks everything of a type, and of those that it leads to within `depth` steps.
pub fn follow_type(types: &dyn Types, of: TypeId, depth: u32) {
    _ = (types.name(of), types.size(of));
    let inner = match types.shape(of) {
        Shape::Pointer(inner) => inner,
        Shape::Array(inner) => Some(inner),
        _ => ["a", "b", "c"].into_iter().find_map(|name| Some(types.member(of, name)?.of)),
    };
    if let Some((inner, depth)) = inner.zip(depth.checked_sub(1)) {
        follow_type(types, inner, depth);
    }
}
