//! Compiled methods, and which methods they have inlined where.

use super::layout::NmethodLayout;
use super::numbers::{Encoding, Numbers};
use super::sections::read_section;
use crate::{Fields, Memory};
use oxperf_base::{Address, Tier};

/// The compilers stop at 15 levels, but for methods that ask to be inlined.
const DEEPEST_INLINING: usize = 256;

/// A method that is active at a place in the code.
pub struct Scope {
    pub method: Address,
    /// Where it stands in its bytecode.
    pub index: u32,
}

/// All of it is read at once, since the process may have gone when another of its instructions is sampled.
pub struct Nmethod {
    pub method: Address,
    pub tier: Tier,
    /// Where its prologue starts.
    pub entry: Address,
    /// Whether it takes over from the interpreter in the middle of a loop. Its entry may then be anywhere in its code.
    pub is_osr: bool,
    /// A frame that has been deoptimised returns to one of these.
    pub deopt_handlers: [Address; 2],
    /// Where in such a frame the former return address is.
    pub original_pc_offset: u64,
    /// The end of each instruction that is described, and the offset of its innermost scope. Sorted.
    descriptors: Vec<(Address, u32)>,
    scopes: Vec<u8>,
    /// What scopes mean by a method's number, which starts at 1.
    metadata: Vec<u8>,
    encoding: Encoding,
}

impl Nmethod {
    /// `header` was read from `blob`.
    pub fn read(
        blob: Address,
        header: &[u8],
        code_start: Address,
        layout: &NmethodLayout,
        memory: &dyn Memory,
    ) -> Option<Self> {
        let section = |section| read_section(section, blob, header, memory);
        let mut descriptors = Vec::new();
        for descriptor in section(&layout.descriptors)?.chunks_exact(layout.descriptor_size.into()) {
            // The first and the last are there for searching, and have no scope.
            let scope = layout.descriptor_scope.of(descriptor)? as u32;
            if scope != 0 {
                descriptors.push((code_start.plus(layout.descriptor_pc.of(descriptor)?), scope));
            }
        }
        let is_osr = layout.entry_index.of(header)? as i32 >= 0;
        let [deopt_handler, method_handle_deopt_handler] = &layout.deopt_handlers;
        Some(Self {
            method: Address(layout.method.of(header)?),
            tier: match layout.level.of(header)? {
                1..=3 => Tier::Baseline,
                4 => Tier::Optimized,
                _ => Tier::Compiled,
            },
            entry: if is_osr {
                Address(layout.osr_entry.of(header)?)
            } else {
                layout.verified_entry.of(blob, header)?
            },
            is_osr,
            deopt_handlers: [deopt_handler.of(blob, header)?, method_handle_deopt_handler.of(blob, header)?],
            original_pc_offset: layout.original_pc_offset.of(header)?,
            descriptors,
            scopes: section(&layout.scopes)?,
            metadata: section(&layout.metadata)?,
            encoding: layout.encoding,
        })
    }

    /// Whether the JVM itself could walk a frame that returns here.
    pub fn describes(&self, return_address: Address) -> bool {
        self.descriptors.binary_search_by_key(&return_address, |(end, _)| *end).is_ok()
    }

    /// What is active at a byte of the code, the innermost first. Empty if that is not recorded.
    ///
    /// Few instructions are described, so the next that is stands for those before it.
    pub fn scopes_at(&self, byte: Address) -> Option<Vec<Scope>> {
        let next = self.descriptors.partition_point(|(end, _)| *end <= byte);
        let mut offset = self.descriptors.get(next).map_or(0, |(_, scope)| *scope);
        let mut scopes = Vec::new();
        while offset != 0 {
            if scopes.len() == DEEPEST_INLINING {
                return None;
            }
            let mut numbers = Numbers { bytes: self.scopes.get(offset as usize..)?, encoding: self.encoding };
            offset = numbers.unsigned()?;
            let method = self.metadata.pointer_at(numbers.unsigned()?.checked_sub(1)? as usize * 8)?;
            // It is stored with 1 added, so that -1 can mean the method's entry.
            scopes.push(Scope { method, index: numbers.unsigned()?.saturating_sub(1) });
        }
        Some(scopes)
    }

    /// What it takes to keep this.
    pub fn cached_bytes(&self) -> usize {
        size_of_val(&*self.descriptors) + self.scopes.len() + self.metadata.len()
    }
}
