//! Debian's cloud kernels, found by series and kept once fetched.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Arch;
use crate::apt::Archive;
use crate::process::{copy, empty_folder, find, folder};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Series {
    #[value(name = "6.1")]
    Bookworm,
    #[value(name = "6.12")]
    Trixie,
    #[value(name = "newest")]
    Sid,
}

impl Series {
    pub const ALL: [Self; 3] = [Self::Bookworm, Self::Trixie, Self::Sid];

    pub fn image(self, arch: Arch) -> Result<PathBuf> {
        let (suite, version) = match self {
            Self::Bookworm => ("bookworm", "-6.1."),
            Self::Trixie => ("trixie", "-6.12."),
            Self::Sid => ("sid", "."),
        };
        let image = folder("guest")?.join(format!("vmlinuz-{suite}-{}", arch.debian_name()));
        if !image.exists() {
            let archive = Archive::open(&[suite], arch.debian_name())?;
            let flavour = format!("-cloud-{}", arch.debian_name());
            let is_image = |name: &str| name.contains("unsigned") && name.contains(&flavour) && name.contains(version);
            let package = archive.newest(is_image)?.with_context(|| format!("{suite} has no cloud kernel"))?;
            eprintln!("Fetching {package}");
            let unpacked = empty_folder("guest/unpacked")?;
            archive.unpack(&package, false, &unpacked)?;
            let found =
                find(&unpacked, |path| path.rsplit('/').next().is_some_and(|name| name.starts_with("vmlinuz")))?;
            keep_kvm_modules(&unpacked, arch)?;
            std::fs::rename(found.first().with_context(|| format!("{package} has no vmlinuz"))?, &image)?;
            std::fs::remove_dir_all(unpacked)?;
        }
        Ok(image)
    }
}

/// Has a folder for each release whose package holds the modules of KVM.
pub fn modules(arch: Arch) -> Result<PathBuf> {
    folder(&format!("guest/modules-{}", arch.debian_name()))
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
