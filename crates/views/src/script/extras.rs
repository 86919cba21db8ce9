//! The fields of a sample that few recordings have: memory accesses, registers, branches and pages.

use super::fields::FieldSet;
use crate::digits;
use oxperf_analysis::code::Detail;
use oxperf_analysis::feed::{Batch, Observation};
use oxperf_analysis::stacks::Resolver;
use oxperf_base::Address;
use oxperf_format::features::feature;
use oxperf_format::memory::{Aspect, describe_page_size};
use oxperf_format::metadata::Metadata;
use oxperf_format::sample::Registers;
use std::io::{self, Write};

#[rustfmt::skip]
const X86_REGISTERS: [&str; 24] = [
    "AX", "BX", "CX", "DX", "SI", "DI", "BP", "SP", "IP", "FLAGS", "CS", "SS", "DS", "ES", "FS", "GS",
    "R8", "R9", "R10", "R11", "R12", "R13", "R14", "R15",
];

/// Those between the address of the data and the stack.
pub fn print_before_stack(
    fields: FieldSet,
    observation: &Observation,
    batch: &Batch,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let sample = &observation.sample;
    if fields.contains(FieldSet::DATA_SRC) {
        write!(out, "{:<86}", format!("{:16x} {}", sample.data_src, Aspect::describe_all(sample.data_src)))?;
    }
    for (field, latency) in [
        (FieldSet::WEIGHT, observation.weight()),
        (FieldSet::INS_LAT, observation.instruction_latency()),
        (FieldSet::RETIRE_LAT, sample.weight >> 48),
    ] {
        if fields.contains(field) {
            write!(out, "{latency:16}")?;
        }
    }
    if fields.contains(FieldSet::CGROUP) {
        write!(out, " {}", batch.cgroups.get(&sample.cgroup).map_or("unknown", |path| path))?;
    }
    Ok(())
}

pub fn print_after_stack(
    fields: FieldSet,
    detail: Detail,
    observation: &Observation,
    batch: &Batch,
    resolver: &mut Resolver,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let sample = &observation.sample;
    for (field, registers) in [(FieldSet::IREGS, sample.interrupt_registers), (FieldSet::UREGS, sample.user_registers)]
    {
        if fields.contains(field) {
            print_registers(registers, &batch.metadata, out)?;
        }
    }
    let mut symbol = |address| {
        let id = resolver.locate(observation, address).site;
        match resolver.sites().get(id).place_in_symbol(detail) {
            Some((name, bytes)) => format!("{name}+{bytes:#x}"),
            None => "[unknown]".to_owned(),
        }
    };
    for branch in sample.branch_stack() {
        if fields.contains(FieldSet::BRSTACK) {
            write!(out, " {:#x}/{:#x}/{} ", branch.from, branch.to, branch.describe_flags())?;
        } else if fields.contains(FieldSet::BRSTACKSYM) {
            write!(out, "{}/{}/{} ", symbol(branch.from), symbol(branch.to), branch.describe_flags())?;
        }
    }
    if fields.contains(FieldSet::PHYS_ADDR) {
        digits::address(out, Address(sample.phys_addr));
    }
    for (field, size) in
        [(FieldSet::DATA_PAGE_SIZE, sample.data_page_size), (FieldSet::CODE_PAGE_SIZE, sample.code_page_size)]
    {
        if fields.contains(field) {
            write!(out, " {}", describe_page_size(size))?;
        }
    }
    Ok(())
}

fn print_registers(registers: Registers, metadata: &Metadata, out: &mut Vec<u8>) -> io::Result<()> {
    if registers.abi == 0 {
        return Ok(());
    }
    let is_x86 = metadata.features.string(feature::ARCH).is_none_or(|arch| arch.contains("86"));
    write!(out, " ABI:{} ", registers.abi)?;
    for number in 0..64 {
        let Some(value) = registers.get(number) else { continue };
        let name = match number {
            _ if is_x86 => X86_REGISTERS.get(usize::from(number)).copied(),
            30 => Some("lr"),
            31 => Some("sp"),
            32 => Some("pc"),
            _ => None,
        };
        write!(out, "{:>5}:{value:#x} ", name.map_or_else(|| format!("x{number}"), str::to_owned))?;
    }
    Ok(())
}
