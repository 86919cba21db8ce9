//! `cargo xtask dist`

use std::path::Path;

use anyhow::{Context, Result};

use crate::guest::{Arch, Guest, Initramfs, Series};
use crate::process::{Run, command, copy, empty_folder, folder, root};
use crate::{apt, cargo};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DOCUMENTS: [&str; 3] = ["README.md", "LICENSE-MIT", "LICENSE-APACHE"];
const AGENT_SETTINGS: &str = "etc/default/oxperf-agent";

fn install(binary: &Path, to: &Path) -> Result<()> {
    copy(binary, to)?;
    command("strip --strip-debug").arg(to).run()
}

fn static_binary() -> Result<std::path::PathBuf> {
    let host = command("rustc --print host-tuple").read()?;
    let mut build = command(&format!("cargo build --release --locked -p oxperf-cli --target {host}"));
    cargo::executables(build.env("RUSTFLAGS", "-C target-feature=+crt-static"), ["oxperf"]).map(|[binary]| binary)
}

/// The guest has no libraries at all.
fn try_alone(binary: &Path) -> Result<()> {
    Arch::Amd64.install_tools()?;
    let files = Initramfs::new("dist", Arch::Amd64)?;
    files.add_program(binary, "oxperf")?;
    let job =
        "set -e; test ! -e /lib; oxperf profile -- dd if=/dev/zero of=/dev/null count=50000; test -s flamegraph.html";
    Guest::new(Arch::Amd64, Series::Trixie).boot(&files.pack(job)?).map(|printed| println!("{printed}"))
}

fn debian_package(binary: &Path, out: &Path) -> Result<()> {
    let tree = empty_folder("dist-tree")?;
    let arch = command("dpkg --print-architecture").read()?;
    install(binary, &tree.join("usr/bin/oxperf"))?;
    for name in DOCUMENTS {
        copy(&root().join(name), &tree.join("usr/share/doc/oxperf").join(name))?;
    }
    for (name, place) in [
        ("oxperf-agent.service", "usr/lib/systemd/system/oxperf-agent.service"),
        ("oxperf-agent.default", AGENT_SETTINGS),
        ("daemonset.yaml", "usr/share/doc/oxperf/examples/daemonset.yaml"),
    ] {
        copy(&root().join("packaging").join(name), &tree.join(place))?;
    }
    let pages = folder("dist-tree/usr/share/man/man1")?;
    std::process::Command::new(binary).args(["help", "--man-pages"]).arg(&pages).run()?;
    command("gzip -9nr").arg(&pages).run()?;
    for (shell, place) in [
        ("bash", "bash-completion/completions/oxperf"),
        ("zsh", "zsh/vendor-completions/_oxperf"),
        ("fish", "fish/vendor_completions.d/oxperf.fish"),
    ] {
        let (parent, name) = place.rsplit_once('/').context("a completion has a folder")?;
        let script = std::process::Command::new(binary).args(["help", "--completions", shell]).read()?;
        std::fs::write(folder(&format!("dist-tree/usr/share/{parent}"))?.join(name), script)?;
    }
    let libc = command("getconf GNU_LIBC_VERSION").read()?.replace("glibc", "");
    let control = format!(
        "Package: oxperf\nVersion: {VERSION}\nArchitecture: {arch}Maintainer: The oxperf project\nSection: devel\nPriority: optional\n\
         Depends: libc6 (>= {}), libgcc-s1\nSuggests: libpfm4\nDescription: Linux perf, written anew in Rust\n",
        libc.trim()
    );
    std::fs::write(folder("dist-tree/DEBIAN")?.join("control"), control)?;
    // So that an upgrade keeps what its user has changed.
    std::fs::write(tree.join("DEBIAN/conffiles"), format!("/{AGENT_SETTINGS}\n"))?;
    command("dpkg-deb --root-owner-group --build").arg(&tree).arg(out).run()
}

pub fn run() -> Result<()> {
    apt::install("binutils")?;
    let out = empty_folder("dist")?;
    let name = format!("oxperf-{VERSION}-{}-linux", std::env::consts::ARCH);
    debian_package(&cargo::release_binary()?, &out)?;
    install(&static_binary()?, &out.join(&name).join("oxperf"))?;
    for document in DOCUMENTS {
        copy(&root().join(document), &out.join(&name).join(document))?;
    }
    command(&format!("tar --owner 0 --group 0 -czf {name}.tar.gz {name}")).current_dir(&out).run()?;
    if cfg!(target_arch = "x86_64") {
        try_alone(&out.join(&name).join("oxperf"))?;
    }
    println!("Wrote {}", out.display());
    Ok(())
}
