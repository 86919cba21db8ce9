//! The programs that are recorded, and the recordings that both tools read.

use std::fmt::Write;

use anyhow::Result;

use super::rig::Rig;
use crate::process::{Run, command, folder};

pub const RIPGREP: &str = "../tools/ripgrep/bin/rg -j2 -c -i '\\w{4}\\s+\\w*[xq]\\w*\\s*[(=]' texts";
pub const CPYTHON: &str = "python3-dbg -c 'import ast, json, argparse, inspect\nfor _ in range(24): json.dumps(ast.dump(ast.parse(inspect.getsource(argparse))))'";
pub const PROCESSES: &str = "sh -c 'for turn in $(seq 600); do ls -l /usr/share | sort | gzip >/dev/null; done'";
pub const RUSTC: &str = "$(rustc --print sysroot)/bin/rustc -O --edition 2021 --crate-type lib --cap-lints allow -o crate.rlib crate/src/lib.rs";

pub struct Recording {
    pub title: &'static str,
    pub file: &'static str,
    /// These two have `$n` in them: a number to which the count of samples is proportional.
    options: &'static str,
    command: &'static str,
    first_guess: f64,
    wanted_samples: f64,
}

const fn with_snapshots(
    title: &'static str,
    file: &'static str,
    command: &'static str,
    wanted_samples: f64,
) -> Recording {
    Recording { title, file, options: "-m 4M --call-graph dwarf -F $n", command, first_guess: 1000.0, wanted_samples }
}

pub const MILLION: Recording = Recording {
    title: "frame pointers",
    file: "million.data",
    options: "-g -c 50000",
    command: "./layers $n",
    first_guess: 10.0,
    wanted_samples: 1e6,
};

/// Those of the geometric mean.
pub const RECORDINGS: [Recording; 4] = [
    MILLION,
    with_snapshots("ripgrep", "ripgrep.data", RIPGREP, 21_000.0),
    with_snapshots("CPython", "cpython.data", CPYTHON, 9_800.0),
    with_snapshots("short processes", "processes.data", PROCESSES, 9_800.0),
];

/// It is short, since the one perf that gets its stacks right takes nearly half a second for each sample.
pub const OF_RUSTC: Recording = with_snapshots("rustc", "rustc.data", RUSTC, 300.0);

const PLAIN_MAIN: &str = "int main(int count, char **words) { while (clock() / CLOCKS_PER_SEC < atol(words[1])) for (int n = 0; n < 9999; n++) layer0[rand() % 200](random() << 33); }\n";

/// Sixteen layers of 200 functions, each of which calls a random one of the next.
pub fn layered_program(main: &str) -> Result<String> {
    let mut text = "#include <stdlib.h>\n#include <time.h>\nstatic volatile unsigned long sink;\ntypedef void layer(unsigned long);\n".to_owned();
    for layer in (0..16).rev() {
        let call = if layer == 15 {
            String::new()
        } else {
            format!("layer{}[(seed >> 33) % 200](seed * 6364136223846793005 + 1);", layer + 1)
        };
        for function in 0..200 {
            writeln!(
                text,
                "void f{layer}_{function}(unsigned long seed) {{ for (int n = 0; n < 40; n++) sink += n; {call} sink += {function}; }}"
            )?;
        }
        writeln!(
            text,
            "layer *layer{layer}[] = {{{}}};",
            (0..200).map(|function| format!("f{layer}_{function},")).collect::<String>()
        )?;
    }
    Ok(text + main)
}

pub fn install(name: &str, version: &str) -> Result<()> {
    let root = folder(&format!("tools/{name}"))?;
    let install =
        format!("cargo install {name} --quiet --locked --version {version} --config profile.release.debug=2 --root");
    if root.join("bin").exists() { Ok(()) } else { command(&install).arg(root).run() }
}

pub fn prepare(rig: &Rig) -> Result<()> {
    install("ripgrep", "14.1.1")?;
    if rig.folder.join("layers").exists() {
        return Ok(());
    }
    std::fs::write(rig.folder.join("layers.c"), layered_program(PLAIN_MAIN)?)?;
    // The crate to compile is one of ripgrep's, which has no dependencies.
    rig.shell(
        "mkdir -p texts; find /usr/lib/python3* -name '*.py' -print0 | sort -z | xargs -0 cat | head -c 10000000 >texts/0
         for copy in $(seq 1 159); do ln -f texts/0 texts/$copy; done
         rm -rf crate; cp -r $(ls -d ${CARGO_HOME:-$HOME/.cargo}/registry/src/*/regex-syntax-* | head -1) crate
         gcc -O1 -g -fno-omit-frame-pointer layers.c -o layers",
    )
    .map(drop)
}

impl Recording {
    /// Made once, by the first peer, after trials that tell how to get the same size on any machine. Gives its
    /// description.
    pub fn make(&self, rig: &Rig) -> Result<String> {
        let Self { title, file, options, command, first_guess, wanted_samples } = self;
        let record = |amount: f64, file: &str| {
            let perf = &rig.peers[0].command;
            rig.shell(&format!(
                "n={amount:.0}; {perf} record -q --no-bpf-event -e cpu-clock {options} -o {file} -- {command}"
            ))
        };
        if !rig.folder.join(file).exists() {
            // Sampling takes time too, so the count grows faster than the rate, and one trial would overshoot.
            let mut amount = *first_guess;
            for power in [1.0, 0.7] {
                record(amount, "trial.data")?;
                amount *= (wanted_samples / samples(rig, "trial.data")?).powf(power);
            }
            record(amount, file)?;
        }
        Ok(format!("{title}: {} samples, {} MB", samples(rig, file)?, rig.folder.join(file).metadata()?.len() >> 20))
    }
}

pub fn samples(rig: &Rig, file: &str) -> Result<f64> {
    rig.number(&format!("oxperf report --stats -i {file} 2>/dev/null | awk '/SAMPLE events/ {{ print $3; exit }}'"))
}
