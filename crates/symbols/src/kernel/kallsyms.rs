//! The kernel's list of its symbols, read no further than is needed.

use super::copy::ImageCopy;
use crate::demangle::demangle;
use crate::mapped::open_regular;
use crate::table::{Binding, Entry, Symbol, SymbolTable};
use oxperf_base::Address;
use oxperf_base::proc::KernelSymbol;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// No function is longer. It keeps the last symbol before a gap from claiming the gap.
const LONGEST_SYMBOL: u64 = 1 << 20;
/// A few per-CPU symbols, which come first, are at address 0. More in a row mean that all addresses are hidden.
const MOST_ZEROS: usize = 16;
/// Code, weak symbols, data and zeroed data, by the letters that `nm` gives them.
const WANTED_KINDS: &[u8] = b"TWDB";
/// The start of the code, which every kernel lists early.
const ANCHOR: &str = "_stext";

/// The symbols in `/proc/kallsyms` or a copy of it.
///
/// The kernel takes a tenth of a second to list them all. It lists those outside modules in address order, so we read
/// only as far as the addresses that are asked for.
pub struct Kallsyms {
    listing: Mutex<Listing>,
    shortcut: Option<Shortcut>,
}

/// Has the names of the image's addresses, from [`ANCHOR`] on, so that the kernel need not list them.
struct Shortcut {
    copy: ImageCopy,
    anchor_now: Address,
    /// It is another if the copy is from an earlier boot.
    anchor_in_copy: Address,
}

fn is_wanted(symbol: &KernelSymbol) -> bool {
    // Names that start with `$` only tell Arm code from data.
    WANTED_KINDS.contains(&symbol.kind.to_ascii_uppercase()) && !symbol.name.starts_with(b"$")
}

impl Shortcut {
    /// `None` for an address outside the image, and else what [`Kallsyms::find`] gives.
    fn find(&self, address: Address) -> Option<Option<Symbol>> {
        let slide = self.anchor_now.bytes_from(self.anchor_in_copy);
        let in_copy =
            Some(address.minus(slide)).filter(|at| address >= self.anchor_now && *at >= self.anchor_in_copy)?;
        let (symbol, next) = self.copy.around(in_copy, is_wanted)?;
        let start = symbol.address.plus(slide);
        let end = next.plus(slide).min(start.end_of(LONGEST_SYMBOL));
        Some((address < end).then(|| Symbol { name: demangle(symbol.name), signature: None, start, end }))
    }
}

/// What has been read so far.
struct Listing {
    /// `None` once all is read.
    input: Option<BufReader<File>>,
    /// In address order.
    entries: Vec<Entry>,
    /// The only string table.
    names: Vec<u8>,
}

impl Kallsyms {
    /// `None` if the file cannot be read, or hides its addresses from this user.
    pub fn open(path: &Path) -> Option<Self> {
        // A copy of the file may be in any order.
        Self::open_with_order(path, path.starts_with("/proc"))
    }

    pub(super) fn open_with_order(path: &Path, is_in_kernels_order: bool) -> Option<Self> {
        let file = match open_regular(path) {
            Ok(file) => file,
            Err(error) => {
                log::debug!("symbols of the kernel: passed over {}: {error}", path.display());
                return None;
            }
        };
        let mut listing = Listing { input: Some(BufReader::new(file)), entries: Vec::new(), names: Vec::new() };
        listing.read_until(|entries| is_in_kernels_order && !entries.is_empty());
        if listing.entries.is_empty() {
            log::debug!("symbols of the kernel: passed over {}: it shows no addresses", path.display());
            return None;
        }
        log::debug!("symbols of the kernel: took {}", path.display());
        Some(Self { listing: Mutex::new(listing), shortcut: None })
    }

    /// Takes the names of the image from a copy of the same build's list, if that shows its addresses.
    pub fn use_copy(&mut self, path: &Path) -> Option<()> {
        let copy = ImageCopy::open(path)?;
        let anchor_in_copy = copy.address_of(ANCHOR).filter(|address| *address != Address(0))?;
        self.shortcut = Some(Shortcut { copy, anchor_now: self.address_of(ANCHOR)?, anchor_in_copy });
        log::debug!("symbols of the kernel: took those of its image from {}", path.display());
        Some(())
    }

    fn lock(&self) -> MutexGuard<'_, Listing> {
        self.listing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The symbol around an address. Each reaches to the next, and among aliases perf takes the last.
    pub fn find(&self, address: Address) -> Option<Symbol> {
        if let Some(answer) = self.shortcut.as_ref().and_then(|shortcut| shortcut.find(address)) {
            return answer;
        }
        let mut listing = self.lock();
        listing.read_until(|entries| entries.last().is_some_and(|last| last.start > address));
        let (before, after) = listing.entries.split_at(listing.entries.partition_point(|entry| entry.start <= address));
        let entry = before.last()?;
        let end = after.first().map_or(entry.end, |next| next.start.min(entry.end));
        if address >= end {
            return None;
        }
        Some(Symbol { name: demangle(entry.name_in(&listing.names)), signature: None, start: entry.start, end })
    }

    /// Where the first symbol of that name is.
    pub fn address_of(&self, name: &str) -> Option<Address> {
        let mut listing = self.lock();
        // Comparing the end too spares finding the end of every name.
        let terminated = [name.as_bytes(), b"\0"].concat();
        let mut index = 0;
        loop {
            listing.read_until(|entries| entries.len() > index);
            let entry = listing.entries.get(index)?;
            if listing.names[entry.name_offset as usize..].starts_with(&terminated) {
                return Some(entry.start);
            }
            index += 1;
        }
    }

    /// Reads the rest, for searches by name.
    pub fn into_table(self) -> SymbolTable {
        let mut listing = self.listing.into_inner().unwrap_or_else(PoisonError::into_inner);
        listing.read_until(|_| false);
        let mut table = SymbolTable::default();
        table.add_string_table(listing.names.into());
        table.entries = listing.entries;
        table.sort();
        table
    }
}

impl Listing {
    /// Reads on until the entries are enough. Modules are in no order, so from the first of them it reads to the end.
    fn read_until(&mut self, is_enough: impl Fn(&[Entry]) -> bool) {
        let mut line = Vec::new();
        let mut zeros_in_a_row = 0;
        let mut has_met_module = false;
        while has_met_module || !is_enough(&self.entries) {
            let Some(input) = &mut self.input else { return };
            line.clear();
            let is_at_end = input.read_until(b'\n', &mut line).unwrap_or(0) == 0;
            if is_at_end || zeros_in_a_row > MOST_ZEROS {
                self.input = None;
                self.entries.sort_by_key(|entry| entry.start);
                return;
            }
            let Some(symbol) = KernelSymbol::parse(&line) else { continue };
            if symbol.address == Address(0) {
                zeros_in_a_row += 1;
                continue;
            }
            zeros_in_a_row = 0;
            if is_wanted(&symbol) {
                has_met_module |= symbol.module.is_some();
                self.add(&symbol);
            }
        }
    }

    fn add(&mut self, symbol: &KernelSymbol) {
        self.entries.push(Entry {
            start: symbol.address,
            end: symbol.address.end_of(LONGEST_SYMBOL),
            is_sized: false,
            binding: Binding::Global,
            string_table: 0,
            name_offset: self.names.len() as u32,
        });
        self.names.extend_from_slice(symbol.name);
        self.names.push(0);
    }
}
