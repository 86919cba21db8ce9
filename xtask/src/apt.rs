//! Debian packages: installed on this machine, or unpacked from any suite without touching it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{Run, command, empty_folder, find, folder, write_script};

const MIRROR: &str = "http://deb.debian.org/debian";
const SECURITY_MIRROR: &str = "http://deb.debian.org/debian-security";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Installs those of the packages that are missing.
pub fn install(packages: &str) -> Result<()> {
    let installed = command("dpkg-query -W -f").arg("${Package} ${db:Status-Status}\n").read();
    let installed = installed.context("the tests install their tools from Debian's packages")?;
    let is_missing = |package: &&str| !installed.lines().any(|line| line == format!("{package} installed"));
    let missing: Vec<&str> = packages.split_whitespace().filter(is_missing).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing {}", missing.join(" "));
    let sudo = if command("id -u").read()?.trim() == "0" { "" } else { "sudo" };
    let apt = || command(&format!("{sudo} env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300"));
    apt().arg("update").run()?;
    apt().args(["install", "-y", "--no-install-recommends"]).args(missing).read().map(drop)
}

/// Package lists of our own, for some suites and one architecture.
pub struct Archive {
    state: PathBuf,
    arch: String,
}

impl Archive {
    pub fn open(suites: &[&str], arch: &str) -> Result<Self> {
        let known = command("apt-get indextargets --format $(REPO_URI)").arg("Created-By: Packages").read()?;
        let mirror = |suite: &str| {
            let is_security = suite.ends_with("-security");
            let usual = if is_security { SECURITY_MIRROR } else { MIRROR };
            known.lines().find(|uri| uri.contains("debian") && uri.contains("security") == is_security).unwrap_or(usual)
        };
        let name = format!("apt/{}-{arch}", suites[0]);
        let archive = Self { state: empty_folder(&name)?, arch: arch.to_owned() };
        for part in ["lists/partial", "archives/partial", "parts"] {
            folder(&format!("{name}/{part}"))?;
        }
        let source = |suite: &&str| format!("deb [signed-by={KEYRING}] {} {suite} main\n", mirror(suite));
        std::fs::write(archive.state.join("sources.list"), suites.iter().map(source).collect::<String>())?;
        std::fs::write(archive.state.join("status"), "")?;
        archive.tool("apt-get").arg("update").run()?;
        Ok(archive)
    }

    fn tool(&self, name: &str) -> Command {
        let state = self.state.display();
        let arch = &self.arch;
        let options = [
            format!("Dir::Etc::sourcelist={state}/sources.list"),
            format!("Dir::Etc::sourceparts={state}/parts"),
            format!("Dir::State={state}"),
            format!("Dir::State::status={state}/status"),
            format!("Dir::Cache={state}"),
            format!("APT::Architecture={arch}"),
            format!("APT::Architectures::={arch}"),
            "APT::Sandbox::User=root".to_owned(),
            "Acquire::Languages=none".to_owned(),
        ];
        let mut tool = command(&format!("{name} -qq"));
        tool.args(options.iter().flat_map(|option| ["-o", option])).current_dir(self.state.join("archives"));
        tool
    }

    /// The name with the highest numbers among those that pass a test.
    pub fn newest(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Option<String>> {
        let numbers = |name: &&str| {
            name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect::<Vec<u64>>()
        };
        let names = self.tool("apt-cache").args(["pkgnames", "linux-"]).read()?;
        Ok(names.lines().filter(|name| is_wanted(name)).max_by_key(numbers).map(str::to_owned))
    }

    pub fn unpack(&self, packages: &str, with_dependencies: bool, into: &Path) -> Result<()> {
        let verb = if with_dependencies { "install --download-only -y --no-install-recommends" } else { "download" };
        self.tool("apt-get").args(verb.split(' ')).args(packages.split_whitespace()).run()?;
        for package in find(&self.state, |path| path.ends_with(".deb"))? {
            command("dpkg-deb -x").arg(&package).arg(into).run()?;
            std::fs::remove_file(package)?;
        }
        Ok(())
    }
}

/// The newest perf that Debian ships, with its own libraries.
pub fn recent_perf() -> Result<PathBuf> {
    let home = folder("tools/recent-perf")?;
    let launcher = home.join("perf");
    if !launcher.exists() {
        Archive::open(&["sid"], "amd64")?.unpack("linux-perf", true, &home)?;
        let libraries = "$(dirname \"$0\")/usr/lib/x86_64-linux-gnu";
        let start = "exec \"$l/ld-linux-x86-64.so.2\" --library-path \"$l\" \"$l/../../bin/perf\" \"$@\"";
        write_script(&launcher, &format!("#!/bin/sh\nl={libraries}\n{start}\n"))?;
    }
    Ok(launcher)
}
