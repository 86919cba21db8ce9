//! The runtimes of other languages that the tests take from conda-forge, into `target/tools/runtimes`.

use anyhow::Result;

use crate::process::{Run, command, folder};

/// The name that tests know it by, and its package.
type Runtime = (&'static str, &'static str);

/// Beside those of the system.
pub const USUAL: &[Runtime] = &[("dotnet8", "dotnet-sdk=8.0")];

/// For the tests that only `--all` runs.
pub const FURTHER: &[Runtime] = &[
    ("dotnet10", "dotnet-sdk=10.0"),
    ("go1.16", "go-nocgo=1.16"),
    ("go1.20", "go-nocgo=1.20"),
    ("go1.26", "go-nocgo=1.26"),
    ("jdk21", "openjdk=21"),
    ("jdk23", "openjdk=23"),
    ("jdk25", "openjdk=25"),
    ("node18", "nodejs=18"),
    ("node22", "nodejs=22"),
    ("node24", "nodejs=24"),
    ("node25", "nodejs=25"),
    ("node26", "nodejs=26"),
    ("py3.8", "python=3.8"),
    ("py3.9", "python=3.9"),
    ("py3.10", "python=3.10"),
    ("py3.11", "python=3.11"),
    ("py3.12", "python=3.12"),
    ("py3.13", "python=3.13"),
    ("py3.13t", "python-freethreading=3.13"),
    ("py3.14", "python=3.14"),
    ("py3.14t", "python-freethreading=3.14"),
    ("ruby3.2", "ruby=3.2"),
    ("ruby3.3", "ruby=3.3"),
    ("ruby3.4", "ruby=3.4"),
    ("ruby4.0", "ruby=4.0"),
];

/// Installs those that are not there yet. Without `micromamba` it installs none, and their tests say so.
pub fn install(runtimes: &[Runtime]) -> Result<()> {
    if command("micromamba --version").output().is_err() {
        eprintln!("micromamba is missing, so the runtimes from conda-forge are not installed");
        return Ok(());
    }
    let home = folder("tools/runtimes")?;
    for (name, package) in runtimes.iter().filter(|(name, _)| !home.join(name).join("bin").exists()) {
        let mut create = command("micromamba create --quiet --yes --override-channels --channel conda-forge --prefix");
        create.arg(home.join(name)).arg(package).read()?;
    }
    Ok(())
}
