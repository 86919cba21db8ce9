//! The fields of a sample that few recordings have: memory accesses, registers, branches and pages.

use super::fields::FieldSet;
use super::options::Script;
use crate::digits;
use oxperf_analysis::code::Detail;
use oxperf_analysis::feed::{Batch, Observation};
use oxperf_analysis::stacks::Resolver;
use oxperf_base::{Address, Nanos};
use oxperf_format::attr::software;
use oxperf_format::features::feature;
use oxperf_format::memory::{Aspect, describe_page_size};
use oxperf_format::metadata::Metadata;
use oxperf_format::sample::Registers;
use std::io::{self, Write};
use std::time::SystemTime;

/// To the second as the script has it, and then with as many digits as other times.
pub fn print_time_of_day(script: &Script, time: Nanos, metadata: &Metadata, out: &mut Vec<u8>) -> io::Result<()> {
    let Some((moment, local_time)) = metadata.features.time_of_day(time).zip(script.local_time) else { return Ok(()) };
    let seconds = local_time(SystemTime::UNIX_EPOCH + moment);
    if script.nanoseconds {
        write!(out, "{seconds}.{:09} ", moment.subsec_nanos())
    } else {
        write!(out, "{seconds}.{:06} ", moment.subsec_micros())
    }
}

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
        (FieldSet::RETIRE_LAT, observation.retire_latency()),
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
    if fields.intersects(FieldSet::BRANCHES) {
        print_branches(fields, detail, observation, resolver, out)?;
    }
    if fields.contains(FieldSet::BPF_OUTPUT) && observation.event.attr.is_software(software::BPF_OUTPUT) {
        print_program_output(sample.raw, out)?;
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

fn print_branches(
    fields: FieldSet,
    detail: Detail,
    observation: &Observation,
    resolver: &mut Resolver,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let mut describe = |address: Address| {
        if fields.contains(FieldSet::BRSTACK) && !fields.contains(FieldSet::DSO) {
            return format!("{address:#x}");
        }
        let id = resolver.locate(observation, address).site;
        let site = resolver.sites().get(id);
        let place = if fields.contains(FieldSet::BRSTACK) {
            format!("{address:#x}")
        } else if fields.contains(FieldSet::BRSTACKSYM) {
            site.place_in_symbol(detail).map_or("[unknown]".to_owned(), |(name, bytes)| format!("{name}+{bytes:#x}"))
        } else {
            let in_kernel = observation.task.kernel.find(address).map(|mapping| address.bytes_from(mapping.start));
            format!("{:#x}", in_kernel.unwrap_or(site.offset.number()))
        };
        if fields.contains(FieldSet::DSO) { format!("{place} ({})", site.module.path) } else { place }
    };
    let margin = if fields & FieldSet::BRANCHES == FieldSet::BRSTACKSYM { "" } else { " " };
    for branch in observation.sample.branch_stack() {
        write!(out, "{margin}{}/{}/{} ", describe(branch.from), describe(branch.to), branch.describe_flags())?;
    }
    Ok(())
}

/// What a BPF program has written, eight bytes a line.
fn print_program_output(bytes: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    const ROW: usize = 8;
    for (row, bytes) in bytes.chunks(ROW).enumerate() {
        let digits: String = bytes.iter().map(|byte| format!(" {byte:02x}")).collect();
        let shown = |byte: &u8| if byte.is_ascii_graphic() || *byte == b' ' { char::from(*byte) } else { '.' };
        let label = if row == 0 { "BPF output:" } else { "" };
        write!(out, "\n{label:>17} {:04x}:{digits:<24}  {}", row * ROW, String::from_iter(bytes.iter().map(shown)))?;
    }
    Ok(())
}

/// Each with its name.
pub fn print_registers(registers: Registers, metadata: &Metadata, out: &mut Vec<u8>) -> io::Result<()> {
    if registers.abi == 0 {
        return Ok(());
    }
    let is_x86 = metadata.features.string(feature::ARCH).is_none_or(|arch| arch.contains("86"));
    write!(out, " ABI:{} ", registers.abi)?;
    for number in 0..64 {
        let Some(value) = registers.get(number) else { continue };
        write!(out, "{:>5}:{value:#x} ", Registers::name(number, is_x86))?;
    }
    Ok(())
}
