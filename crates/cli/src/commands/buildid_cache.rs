//! `buildid-cache`

use crate::command::{Invocation, Run};
use crate::shared::input::VerboseFlag;
use crate::terminal;
use clap::Parser;
use oxperf_base::text::printable_path;
use oxperf_base::{Error, Result, parse_size};
use oxperf_symbols::cache::{Cache, FileKind};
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
    #[command(flatten)]
    verbose: VerboseFlag,
}

/// The file, and what the cache knows it by.
fn identify(path: &Path) -> Result<(Elf, Vec<u8>)> {
    let elf = path.canonicalize().and_then(|path| Elf::open(&path));
    let elf = elf.map_err(|error| {
        Error::io(format_args!("cannot read {}", path.display()), error).help("name a program or a library")
    })?;
    let id = elf.build_id().map_or_else(|| elf.fingerprint(), <[u8]>::to_vec);
    Ok((elf, id))
}

fn cannot_change(cache: &Cache, error: std::io::Error) -> Error {
    Error::io(format_args!("cannot change the cache in {}", cache.directory.display()), error)
}

impl Flags {
    fn adds(&self) -> bool {
        !self.add.is_empty() || !self.update.is_empty()
    }

    fn removes(&self) -> bool {
        self.purge_all || !self.remove.is_empty() || !self.purge.is_empty()
    }

    fn add_copies(&self, cache: &Cache) -> Result<()> {
        for path in self.add.iter().chain(&self.update) {
            let (elf, id) = identify(path)?;
            let kind = if elf.has_code() { FileKind::Binary } else { FileKind::Debug };
            cache.add(&id, &elf.path, kind, &mut elf.contents()).map_err(|error| cannot_change(cache, error))?;
            log::debug!("added {} as {}", elf.path.display(), hex::encode(id));
        }
        Ok(())
    }

    fn remove_copies(&self, cache: &Cache) -> Result<()> {
        let mut ids = Vec::new();
        for path in &self.remove {
            let (_, id) = identify(path)?;
            ids.push(hex::encode(id));
        }
        // A file that has gone can still have copies.
        let resolve = |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        let originals: Vec<PathBuf> = self.purge.iter().filter_map(resolve).collect();
        for entry in cache.entries() {
            if self.purge_all || ids.contains(&entry.id) || originals.contains(&entry.original) {
                cache.remove(&entry).map_err(|error| cannot_change(cache, error))?;
                log::debug!("removed {}, a copy of {}", entry.id, entry.original.display());
            }
        }
        Ok(())
    }

    fn prune_copies(&self, cache: &Cache) -> Result<()> {
        let limit = match self.prune.as_deref() {
            None | Some("") => cache.limit,
            Some(size) => parse_size(size)?,
        };
        Cache { limit, ..cache.clone() }.prune().map_err(|error| cannot_change(cache, error))?;
        Ok(())
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "f|force k|kcore M|missing debuginfod target-ns";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let cache = invocation.cache.as_ref().ok_or_else(|| {
            Error::new("there is no cache").help("set HOME, or write `oxperf --buildid-dir DIR buildid-cache`")
        })?;
        log::debug!("the cache is {}, and keeps up to {} bytes", cache.directory.display(), cache.limit);
        self.add_copies(cache)?;
        self.remove_copies(cache)?;
        let prunes = self.prune.is_some() || self.adds();
        if prunes {
            self.prune_copies(cache)?;
        }
        if !self.list && (prunes || self.removes()) {
            return Ok(0);
        }
        terminal::print(|out| {
            for entry in cache.entries() {
                writeln!(out, "{} {}", entry.id, printable_path(&entry.original))?;
            }
            Ok(())
        })
    }
}
