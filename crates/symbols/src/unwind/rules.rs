//! Chooses the best evidence that a file has of how a frame was called.

use super::arch::Arch;
use super::calls::follows_call;
use super::convention::{conventional_rule, is_thread_start, root_rule};
use super::go::{switches_stacks, with_frame_pointer};
use super::inference::{Start, inferred_rule};
use super::rule::Rule;
use super::signal::signal_return_rule;
use crate::elf::Elf;
use crate::table::Symbol;
use oxperf_base::Address;
use std::ops::Range;

/// Where a frame stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    /// At an instruction that is yet to run: it was sampled, or a signal came.
    Interrupted,
    /// At the last byte before a return address, which is nearly always in a call.
    Calling,
    /// Interrupted, where the table has led nowhere, and so is passed over.
    Doubted,
}

/// What a file says of its code. Its symbols are seldom asked for, since reading them takes long.
pub(crate) trait Evidence {
    fn elf(&self) -> &Elf;
    fn rule_from_tables(&self, address: Address) -> Option<Rule>;
    /// Whether it is code for x86-64 or arm64 that Go compiled, rather than C that was linked with it.
    fn is_in_go_code(&self, address: Address) -> bool;
    fn symbol(&self, address: Address) -> Option<Symbol>;
    /// The function around an address, by the tables or else by its symbol.
    fn code_around(&self, address: Address) -> Option<Range<Address>>;
}

pub(crate) fn choose_rule(file: &impl Evidence, address: Address, position: Position) -> Option<Rule> {
    if position == Position::Doubted {
        return rule_without_tables(file, address, address, position);
    }
    let mut described = file.rule_from_tables(address);
    if file.is_in_go_code(address) {
        match file.symbol(address) {
            Some(symbol) if switches_stacks(&symbol.name) => return None,
            Some(symbol) if is_thread_start(&symbol.name) => return root_rule(file.elf()),
            _ => described = described.map(with_frame_pointer),
        }
    }
    let next = if position == Position::Calling { address.plus(1) } else { address };
    let exact = |rule| Rule { is_entered_by_return: position == Position::Calling, function_offset: 0, ..rule };
    match described {
        Some(rule) if rule.is_signal_frame => return Some(exact(rule)),
        // Not every compiler marks the entry point's frame as the first.
        Some(rule) if Some(address.minus(rule.function_offset.into())) == file.elf().entry => {
            return Some(Rule { function_offset: rule.function_offset, ..root_rule(file.elf())? });
        }
        Some(rule) if position == Position::Interrupted || !rule.is_at_last_byte => return Some(rule),
        _ => {}
    }
    let elf = file.elf();
    if let Some(rule) = signal_return_rule(elf, next) {
        return Some(exact(rule));
    }
    // Whoever makes a fiber's stack puts an address there for its first function to return to.
    if position == Position::Calling && !follows_call(elf, next) {
        return root_rule(elf).map(exact);
    }
    described.or_else(|| rule_without_tables(file, address, next, position))
}

fn rule_without_tables(file: &impl Evidence, address: Address, next: Address, position: Position) -> Option<Rule> {
    let elf = file.elf();
    Arch::of(elf.instruction_set)?;
    let symbol = file.symbol(address);
    let infer = || {
        let start = Start {
            address: next,
            is_after_call: position == Position::Calling,
            // The seldom used part of a function is entered with the frame already made.
            function_entry: symbol.as_ref().filter(|symbol| !symbol.is_cold_part()).map(|symbol| symbol.start),
            function_end: symbol.as_ref().map(|symbol| symbol.end),
        };
        let rule = inferred_rule(elf, start);
        let function_offset = symbol.as_ref().map_or(0, |symbol| address.bytes_from(symbol.start) as u32);
        Some(Rule { function_offset, ..rule? })
    };
    match conventional_rule(elf, address) {
        // In a small program, other functions follow the entry point closely.
        Some(rule) if rule.is_root() && symbol.as_ref().is_some_and(|symbol| Some(symbol.start) > elf.entry) => {
            infer().or(Some(rule))
        }
        // A stub may do more than jump, as in a retpoline.
        Some(rule) if rule.is_inferred => infer().or(Some(rule)),
        Some(rule) => Some(rule),
        None if symbol.as_ref().is_some_and(|symbol| is_thread_start(&symbol.name))
            && position == Position::Calling =>
        {
            root_rule(elf)
        }
        // musl's threads begin in a `start` that never returns.
        None => {
            infer().or_else(|| root_rule(elf).filter(|_| symbol.as_ref().is_some_and(|symbol| symbol.name == "start")))
        }
    }
}
