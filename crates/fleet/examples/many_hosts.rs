//! Writes the files of a fleet for the benchmarks: `many_hosts FOLDER HOSTS MINUTES PROFILE...`.
//!
//! Each profile is a service's, with far more samples than a minute has. A host runs two services, each of which keeps
//! two CPUs busy, and each of its minutes draws its samples from theirs. Halfway through, the version changes.

use oxperf_base::Result;
use oxperf_fleet::input::Input;
use oxperf_fleet::scope::{Kept, Scope};
use oxperf_fleet::table::{Amount, Frame, RowKey, Span, Text};
use oxperf_fleet::{Table, layout, parquet};
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::path::Path;

const MINUTE: i64 = 60_000_000_000;
/// 2 January 2027.
const START: i64 = 20_820 * 1440 * MINUTE;
const SAMPLES_OF_SERVICE: u64 = 2 * 19 * 60;
const PERIOD: u64 = 1_000_000_000 / 19;

struct Service {
    name: String,
    table: Table,
    /// The row of each sample.
    samples: Vec<RowKey>,
}

impl Service {
    fn read(path: &Path) -> Result<Self> {
        let scope = Scope {
            kept: Kept { labels: vec!["process".to_owned()], lines: true, ..Kept::default() },
            ..Scope::default()
        };
        let table = Input::of_file(std::fs::File::open(path)?, path, &scope)?.contents.table;
        let samples =
            table.rows().flat_map(|(key, amount)| std::iter::repeat_n(key, amount.samples as usize)).collect();
        Ok(Self { name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), table, samples })
    }

    fn add_minute(&self, table: &mut Table, span: Span, host: &str, version: &str) {
        let mut drawn = BTreeMap::<_, (RowKey, u64)>::new();
        for draw in 0..SAMPLES_OF_SERVICE {
            let random = foldhash::quality::FixedState::default().hash_one((host, span.start, draw));
            let key = self.samples[random as usize % self.samples.len()];
            drawn.entry((key.origin.index(), key.stack.index())).or_insert((key, 0)).1 += 1;
        }
        let unit = format!("{}.service", self.name);
        let cgroup = format!("/system.slice/{unit}");
        let labels = [
            ("host", host),
            ("pid", "4242"),
            ("cgroup", &cgroup),
            ("unit", &unit),
            ("service", &self.name),
            ("version", version),
        ];
        let event = table.events.add(self.table.events[self.samples[0].event].clone());
        let mut own_frames = vec![None; self.table.frames.iter().len()];
        for (key, samples) in drawn.into_values() {
            let origin = table
                .origin_of(Some(span), labels.into_iter().chain(self.table.labels(&self.table.origins[key.origin])));
            let stack = self.table.stacks[key.stack].iter().map(|id| {
                *own_frames[id.index()].get_or_insert_with(|| {
                    let frame = self.table.frames[*id];
                    let mut text = |text: Text| table.intern(self.table.text(text));
                    let own = Frame {
                        function: text(frame.function),
                        file: frame.file.map(&mut text),
                        library: frame.library.map(text),
                        ..frame
                    };
                    table.frames.add(own)
                })
            });
            let stack = Vec::from_iter(stack);
            let key = RowKey { event, origin, stack: table.stack(&stack) };
            table.add(key, Amount { weight: (samples * PERIOD).into(), samples });
        }
    }
}

fn write_host(folder: &Path, number: usize, minutes: i64, services: &[Service]) -> Result<()> {
    let host = format!("host-{number:04}");
    let count = services.len();
    let pair = [number % count, (number + 1 + number / count % (count - 1)) % count];
    for minute in 0..minutes {
        let mut table = Table::default();
        let span = Span { start: START + minute * MINUTE, duration: MINUTE };
        for service in pair {
            services[service].add_minute(&mut table, span, &host, if 2 * minute < minutes { "1.4" } else { "1.5" });
        }
        let path = folder.join(layout::path_of(&host, span.start, 0));
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        std::fs::write(path, parquet::encode(&table, &[])?)?;
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [folder, hosts, minutes, profiles @ ..] = &words[..] else {
        return Err("give FOLDER HOSTS MINUTES PROFILE...".into());
    };
    let (hosts, minutes): (usize, i64) = (hosts.parse()?, minutes.parse()?);
    let services = &profiles.iter().map(|path| Service::read(Path::new(path))).collect::<Result<Vec<_>>>()?;
    let threads = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| {
        let write_share = |first| {
            (first..hosts).step_by(threads).try_for_each(|host| write_host(folder.as_ref(), host, minutes, services))
        };
        let workers: Vec<_> = (0..threads).map(|first| scope.spawn(move || write_share(first))).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    Ok(())
}
