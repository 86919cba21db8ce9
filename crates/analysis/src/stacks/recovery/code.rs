//! What the instructions of mapped files say of frames and calls, worked out once for each address.

use crate::code::{ModuleId, ModuleOffset};
use crate::stacks::guesses::code_at;
use crate::timeline::{Mapping, Space};
use foldhash::HashMap;
use oxperf_base::Address;
use oxperf_symbols::Binary;
use oxperf_symbols::unwind::{Arch, Callees, Distance, is_thread_start};
use std::sync::Arc;

/// An address in a process's code.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub mapping: &'a Mapping,
    pub address: Address,
}

impl<'a> Place<'a> {
    /// `address` may carry a signature.
    pub fn find(space: &'a Space, arch: &Arch, address: Address) -> Option<Self> {
        arch.unsigned_forms(address).find_map(|address| Some(Self { mapping: code_at(space, address)?, address }))
    }

    /// Where its function starts.
    pub fn function(self) -> Option<Address> {
        let (binary, address) = self.in_file()?;
        Some(self.sibling(binary.code_around(address)?.start)?.address)
    }

    /// Its file, and the address that the linker gave it.
    fn in_file(self) -> Option<(&'a Binary, Address)> {
        let module = Some(&self.mapping.module).filter(|module| !module.is_jit())?;
        module.binary_at(self.mapping.offset_of(self.address))
    }

    /// Another place in the same mapping, by the linker's address for it.
    fn sibling(self, linked: Address) -> Option<Self> {
        let address = self.address.plus(linked.bytes_from(self.in_file()?.1));
        (self.mapping.start..self.mapping.end).contains(&address).then_some(Self { address, ..self })
    }

    fn key(self) -> Key {
        (self.mapping.module.id, self.mapping.offset_of(self.address))
    }
}

type Key = (ModuleId, ModuleOffset);

/// Whether a call leads to a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leads {
    /// It goes elsewhere, or is no call.
    No,
    /// It goes through a pointer, or its code is not at hand.
    Perhaps,
    /// It names the function, or a stub or a function that jumps there.
    Yes,
}

#[derive(Default)]
pub struct Code {
    distances: HashMap<(Key, u8), Distance>,
    /// By the last byte of a call. `None` where no call ends.
    callees: HashMap<Key, Option<Arc<Callees>>>,
    /// `None` for a name that the module does not define.
    exports: HashMap<(ModuleId, String), Option<Arc<Callees>>>,
    /// By a function's start, the linker's addresses after its calls.
    calls: HashMap<Key, Arc<[Address]>>,
    /// By the last byte of a call, the linker's addresses after all calls of the same target.
    like_calls: HashMap<Key, Arc<[Address]>>,
    /// By the linker's address for a function's start.
    only_called_directly: HashMap<(ModuleId, Address), bool>,
    thread_starts: HashMap<Key, bool>,
}

impl Code {
    /// From the stack pointer up to the register that a frame is found by.
    pub fn distance(&mut self, frame: Place, base: u8) -> Distance {
        let work_out = || frame.in_file().and_then(|(binary, address)| binary.distance_to_base(address, base));
        *self.distances.entry((frame.key(), base)).or_insert_with(|| work_out().unwrap_or(Distance::ANY))
    }

    /// `call` is the last byte before a return address.
    pub fn leads(&mut self, call: Place, callee: Place, space: &Space) -> Leads {
        let Some(callees) = self.callees(call) else { return Leads::No };
        let Some(function) = callee.in_file().and_then(|(binary, address)| binary.code_around(address)) else {
            return Leads::Perhaps;
        };
        let verdict = |callees: &Callees, mapping: &Mapping| {
            if mapping.module.id == callee.mapping.module.id && callees.functions.contains(&function.start) {
                Leads::Yes
            } else if callees.is_open {
                Leads::Perhaps
            } else {
                Leads::No
            }
        };
        let mut best = verdict(&callees, call.mapping);
        for name in &callees.imports {
            // Reading the symbols of every library would take long, and most imports are from these.
            let runtimes = space.mappings().filter(|mapping| mapping.is_code && mapping.module.is_c_runtime());
            let mut likely = [callee.mapping, call.mapping].into_iter().chain(runtimes);
            best = best.max(match likely.find_map(|mapping| Some((self.export(mapping, name)?, mapping))) {
                Some((export, mapping)) if export.imports.is_empty() => verdict(&export, mapping),
                Some((export, mapping)) => verdict(&export, mapping).max(Leads::Perhaps),
                None => Leads::Perhaps,
            });
        }
        best
    }

    /// Whether no pointer and no jump leads to a frame's function.
    pub fn is_only_called_directly(&mut self, frame: Place) -> bool {
        let Some((binary, address)) = frame.in_file() else { return false };
        let Some(function) = binary.code_around(address) else { return false };
        let key = (frame.mapping.module.id, function.start);
        *self.only_called_directly.entry(key).or_insert_with(|| binary.is_only_called_directly(address))
    }

    /// Whether a call is in the C library, or in its functions that start threads if the program includes that.
    pub fn can_start_thread(&mut self, call: Place) -> bool {
        let symbol = || call.in_file().and_then(|(binary, address)| binary.symbol(address));
        let has_such_name = || symbol().is_some_and(|symbol| is_thread_start(&symbol.name));
        call.mapping.module.is_c_runtime() || *self.thread_starts.entry(call.key()).or_insert_with(has_such_name)
    }

    /// The starts of the functions that a call is known to lead to, in its own file and in that of `other`.
    pub fn functions_below<'a>(&mut self, call: Place<'a>, other: Place<'a>) -> Vec<Place<'a>> {
        let Some(callees) = self.callees(call) else { return Vec::new() };
        let mut functions = Vec::from_iter(callees.functions.iter().filter_map(|start| call.sibling(*start)));
        for name in &callees.imports {
            for neighbour in [call, other] {
                if let Some(export) = self.export(neighbour.mapping, name) {
                    functions.extend(export.functions.iter().filter_map(|start| neighbour.sibling(*start)));
                }
            }
        }
        functions
    }

    /// The last byte of each call in a function.
    pub fn calls_in<'a>(&mut self, function: Place<'a>) -> Vec<Place<'a>> {
        let list = || function.in_file().map(|(binary, start)| binary.calls_around(start)).unwrap_or_default().into();
        let return_addresses = self.calls.entry(function.key()).or_insert_with(list);
        return_addresses.iter().filter_map(|address| function.sibling(address.minus(1))).collect()
    }

    /// The last byte of each call in a file that has the same target as this one.
    pub fn calls_like<'a>(&mut self, call: Place<'a>) -> Vec<Place<'a>> {
        let list = || call.in_file().map(|(binary, last)| binary.calls_like(last.plus(1))).unwrap_or_default().into();
        let return_addresses = self.like_calls.entry(call.key()).or_insert_with(list);
        return_addresses.iter().filter_map(|address| call.sibling(address.minus(1))).collect()
    }

    fn callees(&mut self, call: Place) -> Option<Arc<Callees>> {
        let Some((binary, address)) = call.in_file() else {
            let is_at_hand = !call.mapping.module.is_jit() && call.mapping.module.elf().is_some();
            return (!is_at_hand).then(|| Arc::new(Callees { is_open: true, ..Callees::default() }));
        };
        let after = address.plus(1);
        let work_out = || binary.follows_call(after).then(|| Arc::new(binary.callees_before(after)));
        self.callees.entry(call.key()).or_insert_with(work_out).clone()
    }

    fn export(&mut self, mapping: &Mapping, name: &str) -> Option<Arc<Callees>> {
        let work_out = || Some(Arc::new(mapping.module.binary()?.callees_by_name(name)?));
        self.exports.entry((mapping.module.id, name.to_owned())).or_insert_with(work_out).clone()
    }
}
