//! How time and memory grow with the input, in every view and export.

use anyhow::Result;

use super::rig::{Cost, Rig, print_headings};
use super::synthetic::{self, Program, Shape};
use super::workloads::{self, MILLION};

/// Its name, its usual size, and the recording for a size.
type Dimension = (&'static str, u64, fn(u64) -> Shape);

/// Each thing brings samples of its own, so that a cost in the product of the two shows too.
const DIMENSIONS: [Dimension; 9] = [
    ("Samples", 100_000, |samples| Shape { samples, ..Shape::PLAIN }),
    ("Mappings", 20_000, |mappings| Shape { mappings, samples: 2 * mappings, ..Shape::PLAIN }),
    ("Processes", 5000, |processes| Shape { processes, samples: 4 * processes, ..Shape::PLAIN }),
    ("Threads", 5000, |threads| Shape { threads, samples: 4 * threads, ..Shape::PLAIN }),
    ("Events", 6000, |events| Shape { events, samples: 2 * events, ..Shape::PLAIN }),
    ("Stacks", 50_000, |stacks| Shape { stacks, samples: stacks, ..Shape::PLAIN }),
    ("Depth", 80, |depth| Shape { depth, samples: 10_000, stacks: 10_000, ..Shape::PLAIN }),
    ("CPUs", 200, |cpus| Shape { cpus, samples: 150 * cpus, ..Shape::PLAIN }),
    ("Cgroups", 5000, |cgroups| Shape { cgroups, samples: 4 * cgroups, ..Shape::PLAIN }),
];

const VIEWS: [&str; 10] = [
    "report --stdio -i FILE",
    "report --stdio --no-children -g none --sort pid,cpu,cgroup,sym -i FILE",
    "report --hierarchy -g none -i FILE",
    "report --tasks -i FILE",
    "script -i FILE",
    "annotate --stdio -i FILE",
    "diff FILE FILE",
    "flame -o - -i FILE",
    "data convert --to-json - -i FILE",
    "inject -o - -i FILE",
];

const FORMATS: [&str; 9] =
    ["folded", "pprof", "firefox", "firefox-processed", "speedscope", "perfetto", "jsonl", "parquet", "otlp"];

fn export(format: &str) -> String {
    format!("export --format {format} -i FILE")
}

fn measure(rig: &Rig, job: &str, file: &str) -> Result<Cost> {
    rig.measure_briefly(&format!("oxperf {}", job.replace("FILE", file)))
}

pub fn tenfold(rig: &Rig) -> Result<()> {
    workloads::prepare(rig)?;
    let program = Program::layers(rig)?;
    let files = |name: &str| ["usual", "tenfold"].map(|size| format!("{size}-{}.data", name.to_lowercase()));
    for (name, size, shape) in DIMENSIONS {
        for (size, file) in [size, 10 * size].into_iter().zip(files(name)) {
            synthetic::write(shape(size), &program, &rig.folder.join(file))?;
        }
    }
    println!("Each cell has the growth of time, and then of memory.\n");
    let headings = DIMENSIONS.map(|(name, size, _)| format!("{name}, {size}"));
    print_headings(&Vec::from_iter(["Job"].into_iter().chain(headings.iter().map(String::as_str))));
    for job in VIEWS.map(str::to_owned).into_iter().chain(FORMATS.map(export)) {
        let mut row = format!("| `{}` |", job.replace(" -i FILE", ""));
        for (name, ..) in DIMENSIONS {
            let [usual, tenfold] = files(name).map(|file| measure(rig, &job, &file));
            let (usual, tenfold) = (usual?, tenfold?);
            row += &format!(" {:.1}, {:.1} |", tenfold.seconds / usual.seconds, tenfold.megabytes / usual.megabytes);
        }
        println!("{row}");
    }
    Ok(())
}

pub fn exports(rig: &Rig) -> Result<()> {
    workloads::prepare(rig)?;
    println!("- {}\n", MILLION.make(rig)?);
    print_headings(&["Format", "oxperf"]);
    for format in FORMATS {
        println!("| `{format}` | {} |", measure(rig, &export(format), MILLION.file)?);
    }
    Ok(())
}
