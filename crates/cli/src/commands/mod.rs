//! The commands. Each turns its flags into a checked configuration, makes one call and picks one view.

mod agent;
mod annotate;
mod archive;
mod bench;
mod buildid_cache;
mod buildid_list;
mod c2c;
mod check;
mod config;
mod data;
mod diff;
mod doctor;
mod evlist;
mod export;
mod flame;
mod ftrace;
mod help;
mod inject;
mod kallsyms;
mod kvm;
mod list;
mod lock;
mod mem;
mod probe;
mod profile;
mod record;
mod report;
mod sched;
mod script;
mod stat;
mod top;
mod trace;
mod view;
mod waits;

use crate::command::{Commands, Entry};
use record::PresetFlags;

pub use bench::move_common_flags as move_common_bench_flags;
pub use diff::keep_apart_from_verdict;
pub use script::exec_path;

pub const COMMANDS: Commands =
    Commands { entries: ENTRIES, missing: &["daemon", "iostat", "kmem", "kwork", "test", "timechart"] };

const ENTRIES: &[Entry] = &[
    Entry::new::<profile::Flags>("profile"),
    Entry::new::<record::Flags>("record"),
    Entry::new::<report::Flags>("report"),
    Entry::new::<script::Flags>("script"),
    Entry::new::<view::Flags>("view"),
    Entry::new::<flame::Flags>("flame"),
    Entry::new::<waits::Flags>("waits"),
    Entry::new::<annotate::Flags>("annotate"),
    Entry::new::<diff::Flags>("diff"),
    Entry::new::<top::Flags>("top"),
    Entry::new::<export::Flags>("export"),
    Entry::new::<agent::Flags>("agent"),
    Entry::new::<stat::Flags>("stat"),
    Entry::new::<stat::RecordFlags>("stat record"),
    Entry::new::<stat::ReportFlags>("stat report"),
    Entry::new::<mem::RecordFlags>("mem record"),
    Entry::new::<mem::ReportFlags>("mem report"),
    Entry::new::<c2c::RecordFlags>("c2c record"),
    Entry::new::<c2c::ReportFlags>("c2c report"),
    Entry::new::<trace::Flags>("trace"),
    Entry::new::<PresetFlags<trace::Record>>("trace record"),
    Entry::new::<PresetFlags<sched::Record>>("sched record"),
    Entry::new::<sched::LatencyFlags>("sched latency"),
    Entry::new::<sched::MapFlags>("sched map"),
    Entry::new::<sched::HistoryFlags>("sched timehist"),
    Entry::new::<PresetFlags<lock::Record>>("lock record"),
    Entry::new::<lock::ContentionFlags>("lock contention"),
    Entry::new::<lock::HoldFlags>("lock hold"),
    Entry::new::<ftrace::LatencyFlags>("ftrace latency"),
    Entry::new::<PresetFlags<kvm::Record>>("kvm stat record"),
    Entry::new::<kvm::ReportFlags>("kvm stat report"),
    Entry::new::<kvm::LiveFlags>("kvm stat live"),
    Entry::new::<probe::Flags>("probe"),
    Entry::new::<bench::Flags>("bench"),
    Entry::new::<bench::PipeFlags>("bench sched pipe"),
    Entry::new::<bench::MessagingFlags>("bench sched messaging"),
    Entry::new::<bench::SyscallFlags>("bench syscall basic"),
    Entry::new::<bench::CopyFlags>("bench mem memcpy"),
    Entry::new::<bench::FillFlags>("bench mem memset"),
    Entry::new::<bench::MapFlags>("bench mem mmap"),
    Entry::new::<bench::HashFlags>("bench futex hash"),
    Entry::new::<bench::WakeFlags>("bench futex wake"),
    Entry::new::<list::Flags>("list"),
    Entry::new::<evlist::Flags>("evlist"),
    Entry::new::<archive::Flags>("archive"),
    Entry::new::<inject::Flags>("inject"),
    Entry::new::<data::Flags>("data convert"),
    Entry::new::<buildid_list::Flags>("buildid-list"),
    Entry::new::<buildid_cache::Flags>("buildid-cache"),
    Entry::new::<kallsyms::Flags>("kallsyms"),
    Entry::new::<check::Flags>("check feature"),
    Entry::new::<doctor::Flags>("doctor"),
    Entry::new::<config::Flags>("config"),
    Entry::new::<help::Flags>("help"),
    Entry::new::<check::VersionFlags>("version"),
];
