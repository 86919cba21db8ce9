//! The architectures of guests, and how programs are built for each.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::apt::{self, Archive};
use crate::process::{Run, command, folder};

const ARM64_TARGET: &str = "aarch64-unknown-linux-gnu";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Arch {
    #[default]
    #[value(alias = "x86-64", alias = "x86_64")]
    Amd64,
    Arm64,
}

impl Arch {
    pub fn debian_name(self) -> &'static str {
        if self == Self::Amd64 { "amd64" } else { "arm64" }
    }

    pub fn install_tools(self) -> Result<()> {
        let for_arch =
            if self == Self::Amd64 { "" } else { "qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross" };
        apt::install(&format!("{} {for_arch}", super::PACKAGES))
    }

    /// A tree with busybox, perf and their libraries.
    pub fn system_root(self) -> Result<PathBuf> {
        if self == Self::Amd64 {
            return Ok("/".into());
        }
        let root = folder("tools/arm64-system")?;
        if !root.join("usr/bin/perf").exists() {
            Archive::open(&["bookworm"], "arm64")?.unpack("busybox-static linux-perf", true, &root)?;
        }
        Ok(root)
    }

    pub fn c_compiler(self) -> &'static str {
        if self == Self::Amd64 { "gcc" } else { "aarch64-linux-gnu-gcc" }
    }

    pub fn cargo(self, arguments: &str) -> Result<Command> {
        let mut cargo = command(&format!("cargo {arguments}"));
        if self == Self::Arm64 {
            cargo
                .args(["--target", ARM64_TARGET])
                .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", self.c_compiler());
            cargo.env("RUSTC", arm64_compiler()?).env("CARGO_TARGET_DIR", folder("arm64")?);
        }
        Ok(cargo)
    }
}

/// The installed compiler if it has arm64's standard library, else conda-forge's pair of the oldest version we support.
fn arm64_compiler() -> Result<PathBuf> {
    if PathBuf::from(command("rustc --print target-libdir --target").arg(ARM64_TARGET).read()?.trim()).exists() {
        return Ok("rustc".into());
    }
    let home = folder("tools")?.join("rust-arm64");
    if !home.join("bin/rustc").exists() {
        let has_micromamba = command("micromamba --version").output().is_ok();
        ensure!(has_micromamba, "run `rustup target add {ARM64_TARGET}`, or install micromamba");
        let version = env!("CARGO_PKG_RUST_VERSION");
        let create = format!(
            "micromamba create -q -y -c conda-forge --no-deps rust={version}.0 rust-std-{ARM64_TARGET}={version}.0 \
             rust-std-x86_64-unknown-linux-gnu={version}.0 -p"
        );
        command(&create).arg(&home).run()?;
    }
    Ok(home.join("bin/rustc"))
}
