//! `cargo xtask test`

use std::path::PathBuf;

use anyhow::Result;

use crate::guest::{Arch, Series};
use crate::process::{Run, command, folder, root};
use crate::{apt, engines, guest, runtimes, web};

const PACKAGES: &str = "binutils chromium curl debuginfod dwz flake8 g++ golang-go libc6-dbg libjemalloc2 libmimalloc2.0 libpfm4 \
                        libtcmalloc-minimal4 lld locales mypy openssl prometheus python3-dbg python3-dev rubocop ruby shellcheck tmux xz-utils";
/// For the part of the matrix of toolchains that always runs.
const TOOLCHAINS: &str = "clang lib32gcc-12-dev libc6-dev-i386 mold musl-tools";
/// For the rest of it.
const MORE_TOOLCHAINS: &str = "clang-19 fp-compiler gdc gfortran ghc gnat llvm-14 ocaml-nox python3-pip";

/// Debian 12 has no Zig, so this is the package that Zig's makers publish. Gives the folder of `zig`.
fn install_zig() -> Result<PathBuf> {
    let home = folder("tools/zig")?;
    if !home.join("ziglang/zig").exists() {
        command("python3 -m pip install --quiet ziglang==0.13.0 --target").arg(&home).run()?;
    }
    Ok(home.join("ziglang"))
}

fn install_tools() -> Result<()> {
    // These often come from elsewhere than Debian.
    let unless_there = |program: &str, package| if command(program).output().is_ok() { "" } else { package };
    let java = unless_there("javac -version", "default-jdk-headless");
    let node = unless_there("npm -v", "npm");
    apt::install(&format!("{PACKAGES} {TOOLCHAINS} {} {java} {node}", guest::PACKAGES))?;
    apt::recent_perf()?;
    engines::install_usual()?;
    runtimes::install(runtimes::USUAL)?;
    Series::USUAL.image(Arch::Amd64).map(drop)
}

/// Those in Java and C# are checked by their compilers, when the tests build them.
fn lint_test_programs() -> Result<()> {
    let programs = root().join("crates/cli/tests/programs/languages");
    for linter in [
        "flake8 --max-line-length 120 . ../fleet ../everything.py ../trace_fields.py",
        "rubocop --lint --cache false .",
        "gcc -fsyntax-only -Wall -Wextra -Werror bridge.c compiler.c ../stalls.c ../idle_pool.c ../climb.c",
        "g++ -fsyntax-only -Wall -Wextra -Werror ../garden.cc",
        "gcc -fsyntax-only -Wall -Wextra -Werror -DNAME=leak -DSIZE=1 ../heap/bare.c ../heap/known.c ../heap/plugin.c ../heap/news.cc",
    ] {
        command(linter).current_dir(&programs).run()?;
    }
    Ok(())
}

/// The build only warns, since a user's compiler may be newer than ours.
fn lint_preloaded_library() -> Result<()> {
    let flags = "-std=gnu11 -D_GNU_SOURCE -ffreestanding -Wall -Wextra -Wshadow -Werror";
    let script = format!(
        "gcc {flags} -fsyntax-only *.c && clang {flags} --analyze -Xanalyzer -analyzer-werror --analyzer-output text *.c"
    );
    command("sh -c").arg(script).current_dir(root().join("crates/capture/preload")).run()
}

fn lint_scripts() -> Result<()> {
    command("shellcheck .ci/run xtask/src/guest/init.sh xtask/src/bench/cgroups.sh xtask/src/bench/locks.sh")
        .args(["crates/cli/tests/recordings/record.sh", "crates/cli/tests/programs/tree/build.sh"])
        .arg("crates/cli/tests/differential/filters.sh")
        .run()?;
    command("flake8 --max-line-length 120 crates/views/python").run()?;
    command("mypy --strict crates/views/python --cache-dir").arg(folder("mypy")?).run()?;
    lint_test_programs()?;
    lint_preloaded_library()?;
    web::lint()
}

/// They are a workspace of their own, so no other command notices when a change breaks them.
pub fn check_fuzz_targets() -> Result<()> {
    command("cargo check --manifest-path .fuzz/Cargo.toml --locked --target-dir").arg(folder("fuzz-check")?).run()
}

/// Runs the tests of the host, and gives a line for each that lacked something and skipped.
fn run_host_tests() -> Result<String> {
    let list = folder("tmp")?.join("skipped-tests");
    std::fs::write(&list, "")?;
    command("cargo test --workspace --locked").env("OXPERF_SKIPPED_TESTS", &list).run()?;
    Ok(std::fs::read_to_string(list)?)
}

/// Runs the cells of the matrix of toolchains, the versions of runtimes, and the slow tests that `cargo test` leaves
/// out.
fn run_whole_matrix() -> Result<()> {
    apt::install(&format!("{MORE_TOOLCHAINS} firefox-esr systemd"))?;
    runtimes::install(runtimes::FURTHER)?;
    crate::consumers::install()?;
    crate::drivers::install()?;
    engines::install_further()?;
    let search_path = format!("{}:{}", install_zig()?.display(), std::env::var("PATH")?);
    command("cargo test --workspace --locked --test host -- --ignored").env("PATH", search_path).run()
}

#[derive(clap::Args)]
pub struct Flags {
    /// Boot every kernel, and arm64 too, rather than Debian 12's 6.12 alone, try every toolchain and runtime, run the
    /// slowest tests, and check the fuzz targets
    #[arg(long)]
    all: bool,
}

pub fn run(flags: &Flags) -> Result<()> {
    let started = std::time::Instant::now();
    let step = |name: &str| eprintln!("== {name} (at {} s)", started.elapsed().as_secs());
    // Fetching waits for the network and building for the CPU, so they go side by side.
    let tools = std::thread::spawn(|| install_tools().and_then(|()| lint_scripts()));
    step("lints");
    command("cargo fmt --all --check").run()?;
    command("cargo clippy --workspace --all-targets --locked -- -D warnings").run()?;
    // It is not among all targets, and beside those, naming it has no effect.
    command("cargo clippy --workspace --test guest --locked -- -D warnings").run()?;
    command("cargo doc --workspace --no-deps --locked").env("RUSTDOCFLAGS", "-D warnings").run()?;
    if flags.all {
        check_fuzz_targets()?;
        command("cargo clippy -p oxperf-cli --no-default-features --locked -- -D warnings").run()?;
    }
    step("build");
    command("cargo test --workspace --locked --no-run").run()?;
    tools.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    step("tests");
    let skipped = run_host_tests()?;
    if flags.all {
        step("toolchains");
        run_whole_matrix()?;
    }
    step("guests");
    if flags.all {
        guest::run(&guest::Flags::default())?;
        guest::run(&guest::Flags { arch: Arch::Arm64, ..guest::Flags::default() })?;
    } else {
        guest::run(&guest::Flags { kernel: vec![Series::USUAL], quick: true, ..guest::Flags::default() })?;
    }
    step(if skipped.is_empty() { "passed" } else { "passed, but not every test could run" });
    eprint!("{skipped}");
    Ok(())
}
