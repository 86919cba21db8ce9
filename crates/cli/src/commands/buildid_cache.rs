//! `buildid-cache`

use super::{Invocation, Run};
use crate::terminal;
use clap::Parser;
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use oxperf_symbols::cache::{self, Cache};
use oxperf_symbols::elf::Elf;
use std::io::Write;
use std::path::{Path, PathBuf};

/// List, add and remove the copies of profiled files
#[derive(Parser, Debug)]
pub struct Flags {
    /// List the copies, the most recently used first, which is the default
    #[arg(short, long)]
    list: bool,
    /// Copy these files into the cache
    #[arg(short, long, value_name = "FILE,...", value_delimiter = ',')]
    add: Vec<PathBuf>,
    /// Replace the copies of these files
    #[arg(short, long, value_name = "FILE,...", value_delimiter = ',')]
    update: Vec<PathBuf>,
    /// Remove the copies of these files as they are now
    #[arg(short, long, value_name = "FILE,...", value_delimiter = ',')]
    remove: Vec<PathBuf>,
    /// Remove every copy that was made from these paths
    #[arg(short, long, value_name = "FILE,...", value_delimiter = ',')]
    purge: Vec<PathBuf>,
    /// Remove every copy
    #[arg(short = 'P', long)]
    purge_all: bool,
    /// Remove the least recently used copies until the rest fit this size [default: 2G, or OXPERF_CACHE_LIMIT]
    #[arg(long, value_name = "SIZE", num_args = 0..=1, default_missing_value = "")]
    prune: Option<String>,
}

fn identify(path: &Path) -> Result<(Elf, Vec<u8>)> {
    let elf = path.canonicalize().and_then(|path| Elf::open(&path));
    let elf = elf.map_err(|error| {
        Error::io(format_args!("cannot read {}", path.display()), error).help("name a program or a library")
    })?;
    let id = elf.build_id().map_or_else(|| elf.fingerprint(), <[u8]>::to_vec);
    Ok((elf, id))
}

impl Run for Flags {
    const REFUSED: &'static str = "f|force k|kcore M|missing v|verbose debuginfod target-ns";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let cache = invocation.cache.as_ref().ok_or_else(|| {
            Error::new("there is no cache").help("set HOME, or write `oxperf --buildid-dir DIR buildid-cache`")
        })?;
        let failed = |error| Error::io(format_args!("cannot change the cache in {}", cache.directory.display()), error);
        for path in self.add.iter().chain(&self.update) {
            let (elf, id) = identify(path)?;
            cache
                .add(
                    &id,
                    &elf.path,
                    if elf.has_code() { cache::FileKind::Binary } else { cache::FileKind::Debug },
                    &mut elf.contents(),
                )
                .map_err(failed)?;
        }
        let removed = self.remove.iter().map(|path| Ok(hex::encode(&identify(path)?.1))).collect::<Result<Vec<_>>>()?;
        let purged: Vec<PathBuf> = self
            .purge
            .iter()
            .filter_map(|path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok())
            .collect();
        for entry in cache
            .entries()
            .iter()
            .filter(|entry| self.purge_all || removed.contains(&entry.id) || purged.contains(&entry.original))
        {
            cache.remove(entry).map_err(failed)?;
        }
        let has_added = !self.add.is_empty() || !self.update.is_empty();
        if self.prune.is_some() || has_added {
            let limit = self
                .prune
                .as_deref()
                .filter(|size| !size.is_empty())
                .map_or(Ok(cache.limit), crate::shared::values::size)?;
            Cache { limit, ..cache.clone() }.prune().map_err(failed)?;
        }
        let has_changed =
            has_added || self.prune.is_some() || self.purge_all || !self.remove.is_empty() || !self.purge.is_empty();
        let entries = if self.list || !has_changed { cache.entries() } else { Vec::new() };
        terminal::print(|out| {
            Ok(entries
                .iter()
                .try_for_each(|entry| writeln!(out, "{} {}", entry.id, printable(&entry.original.to_string_lossy())))?)
        })
    }
}
