//! Programs in other languages than C, on their real runtimes.
//!
//! The tests that are ignored are slow or need further versions. `cargo xtask test --all` runs them.

mod compiled;
mod dotnet;
mod go;
mod java;
mod jit_files;
mod node;
mod python;
mod ruby;

use crate::support::{Lab, number, numbers};
use crate::{ROOT, lab_with};

/// Goes on as an ordinary user, whoever runs the tests.
const AS_USER: &str = "$([ $(id -u) != 0 ] || echo setpriv --reuid 65534 --regid 65534 --clear-groups)";

/// With the programs of a runtime from conda-forge first on the PATH. `xtask/src/runtimes.rs` lists them.
fn lab_with_runtime(name: &str) -> Option<Lab> {
    let programs = format!("{ROOT}/target/tools/runtimes/{name}/bin");
    Some(lab_with(&programs)?.searching_first(&programs))
}

/// Copies programs of `tests/programs/languages` into the lab, where any user can read them.
fn add_programs(lab: &Lab, names: &str) {
    lab.succeed(&format!("for name in {names}; do cp '{ROOT}/crates/cli/tests/programs/languages/'$name .; done"));
}

/// The share of the samples that were taken in an interpreter which have its frames.
#[track_caller]
fn share_with_frames(lab: &Lab, runtime: &str) -> f64 {
    let details = lab.err("oxperf report -f -v --stdio -g none");
    let of_runtime =
        details.lines().filter(|line| line.starts_with("perf.data:") && line.contains(&format!("in {runtime}")));
    number(&details, "have its frames") / of_runtime.map(|line| numbers(line)[0]).sum::<f64>()
}

/// The stacks of `perf.data`, each with its functions from the root and its number of samples.
struct Stacks(Vec<(Vec<String>, f64)>);

impl Stacks {
    /// `flags` are for `export`.
    #[track_caller]
    fn of(lab: &Lab, flags: &str) -> Self {
        let folded = lab.out(&format!("oxperf export -f --format folded {flags}"));
        let parse = |line: &str| {
            let (stack, weight) = line.rsplit_once(' ').unwrap();
            (stack.split(';').map(str::to_owned).collect(), weight.parse::<f64>().unwrap())
        };
        let mut stacks: Vec<(Vec<String>, f64)> = folded.lines().map(parse).collect();
        let per_sample = stacks.iter().map(|(_, weight)| weight).sum::<f64>() / lab.samples("perf.data") as f64;
        for (_, weight) in &mut stacks {
            *weight /= per_sample;
        }
        Self(stacks)
    }

    /// The samples whose stack has these functions in this order from the root, perhaps with others between them.
    fn through(&self, functions: &[&str]) -> f64 {
        let has_all = |stack: &[String]| {
            let mut rest = stack.iter();
            functions.iter().all(|function| rest.any(|frame| frame == function))
        };
        self.0.iter().filter(|(stack, _)| has_all(stack)).map(|(_, samples)| samples).sum()
    }

    /// The samples whose stack has these functions, each called by the one before it.
    fn directly_through(&self, functions: &[&str]) -> f64 {
        let has_all = |stack: &[String]| stack.windows(functions.len()).any(|frames| frames == functions);
        self.0.iter().filter(|(stack, _)| has_all(stack)).map(|(_, samples)| samples).sum()
    }

    /// Checks that `outer` calls `heavy` and `light` at 3 to 1, and that nobody else does.
    #[track_caller]
    fn assert_three_to_one(&self, [outer, heavy, light]: [&str; 3]) {
        let (in_heavy, in_light) = (self.directly_through(&[outer, heavy]), self.directly_through(&[outer, light]));
        let both = in_heavy + in_light;
        assert!(both >= 300.0, "only {both} samples in:\n{self}");
        // Five standard deviations, and a little for loops that a compiler has aligned differently.
        let bound = 5.0 * (0.75 * 0.25 / both).sqrt() + 0.03;
        assert!((in_heavy / both - 0.75).abs() < bound, "{in_heavy} to {in_light} in:\n{self}");
        assert!(both >= 0.99 * (self.through(&[heavy]) + self.through(&[light])), "other callers in:\n{self}");
    }
}

impl std::fmt::Display for Stacks {
    /// The heaviest.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut stacks: Vec<_> = self.0.iter().collect();
        stacks.sort_by(|a, b| b.1.total_cmp(&a.1));
        stacks.iter().take(12).try_for_each(|(stack, samples)| writeln!(f, "{samples:.0} {}", stack.join(";")))
    }
}
