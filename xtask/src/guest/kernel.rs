//! Debian's kernels, found by series and kept once fetched.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::Arch;
use crate::apt::Archive;
use crate::process::{copy, empty_folder, find, folder};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Series {
    #[value(name = "5.10")]
    Bullseye,
    #[value(name = "6.1")]
    Bookworm,
    #[value(name = "6.12-bookworm")]
    BookwormBackport,
    #[value(name = "6.12-trixie", alias = "6.12")]
    Trixie,
    #[value(name = "6.12-rt", alias = "rt")]
    RealTime,
    #[value(name = "newest")]
    Sid,
}

/// Where a series is, and what its packages have in their names.
struct Origin {
    suite: &'static str,
    version: &'static str,
    flavour: &'static str,
}

impl Series {
    /// The one that CI boots.
    pub const USUAL: Self = Self::BookwormBackport;

    /// As `--kernel` and the table in `docs/kernels.md` spell it.
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    fn origin(self) -> Origin {
        let cloud = |suite, version| Origin { suite, version, flavour: "cloud" };
        match self {
            Self::Bullseye => cloud("bullseye", "-5.10."),
            Self::Bookworm => cloud("bookworm", "-6.1."),
            Self::BookwormBackport => cloud("bookworm-security", "-6.12."),
            Self::Trixie => cloud("trixie", "-6.12."),
            Self::RealTime => Origin { suite: "trixie", version: "-6.12.", flavour: "rt" },
            Self::Sid => cloud("sid", "."),
        }
    }

    pub fn image(self, arch: Arch) -> Result<PathBuf> {
        let Origin { suite, version, flavour } = self.origin();
        let image = folder("guest")?.join(format!("vmlinuz-{}-{}", self.name(), arch.debian_name()));
        if !image.exists() || lacks_kvm_modules(&image, arch)? {
            let archive = Archive::open(&[suite], arch.debian_name())?;
            let ending = format!("-{flavour}-{}", arch.debian_name());
            let is_image = |name: &str| name.contains("unsigned") && name.contains(&ending) && name.contains(version);
            let package = archive.newest(is_image)?.with_context(|| format!("{suite} has no {flavour} kernel"))?;
            eprintln!("Fetching {package}");
            let unpacked = empty_folder("guest/unpacked")?;
            archive.unpack(&package, false, &unpacked)?;
            // Newer kernels have their modules in a package of their own.
            if let Some(release) = package.strip_prefix("linux-binary-unsigned-") {
                archive.unpack(&format!("linux-modules-{release}"), false, &unpacked)?;
            }
            let found =
                find(&unpacked, |path| path.rsplit('/').next().is_some_and(|name| name.starts_with("vmlinuz")))?;
            keep_kvm_modules(&unpacked, arch)?;
            std::fs::rename(found.first().with_context(|| format!("{package} has no vmlinuz"))?, &image)?;
            std::fs::remove_dir_all(unpacked)?;
        }
        Ok(image)
    }
}

/// Has a folder with the modules of KVM for each release.
pub fn modules(arch: Arch) -> Result<PathBuf> {
    folder(&format!("guest/modules-{}", arch.debian_name()))
}

/// Only the x86 guests run virtual machines.
fn lacks_kvm_modules(image: &Path, arch: Arch) -> Result<bool> {
    if arch != Arch::Amd64 {
        return Ok(false);
    }
    let release = release_of(&std::fs::read(image)?).with_context(|| format!("{} is no bzImage", image.display()))?;
    Ok(!modules(arch)?.join(release).exists())
}

/// What `uname -r` will say, from the header of the x86 boot protocol.
fn release_of(image: &[u8]) -> Option<String> {
    const SETUP_START: usize = 0x200;
    const VERSION_POINTER: usize = 0x20e;
    let pointer = u16::from_le_bytes(*image.get(VERSION_POINTER..)?.first_chunk()?);
    let release = image.get(SETUP_START + usize::from(pointer)..)?.split(|byte| *byte == b' ').next()?;
    String::from_utf8(release.to_vec()).ok()
}

fn keep_kvm_modules(unpacked: &Path, arch: Arch) -> Result<()> {
    let is_wanted =
        |path: &str| ["irqbypass", "ccp", "kvm", "kvm-amd"].iter().any(|name| path.contains(&format!("/{name}.ko")));
    for module in find(unpacked, is_wanted)? {
        let release = module.iter().skip_while(|part| *part != "modules").nth(1).context("a module has a release")?;
        copy(&module, &modules(arch)?.join(release).join(module.file_name().unwrap_or_default()))?;
    }
    Ok(())
}
