//! `-D`: every record, byte by byte, and then what the bytes mean.

use super::records::{c_hex, describe};
use oxperf_analysis::engine::{BatchPrinter, TextView, Walk};
use oxperf_analysis::feed::{Batch, Item, Observation};
use oxperf_analysis::stacks::Resolver;
use oxperf_base::Nanos;
use oxperf_format::record::kind;
use std::io::{self, Write};

/// A view for [`oxperf_analysis::Analysis::write_text`].
#[derive(Clone, Copy, Default)]
pub struct Dump {
    /// Whether records come in the order of the file, not that of their times.
    pub is_in_file_order: bool,
}

impl TextView for Dump {
    fn walk(&self) -> Walk {
        Walk {
            has_all_records: true,
            is_verbatim: true,
            is_in_file_order: self.is_in_file_order,
            is_sequential: false,
            has_drafts: false,
        }
    }

    fn printer(&self) -> impl BatchPrinter {
        DumpPrinter { text: Vec::new() }
    }
}

struct DumpPrinter {
    text: Vec<u8>,
}

impl BatchPrinter for DumpPrinter {
    fn print(&mut self, _: &mut Resolver, batch: &Batch) {
        for item in &batch.items {
            _ = print_item(batch, item, &mut self.text);
        }
    }

    fn text(&mut self) -> &mut Vec<u8> {
        &mut self.text
    }
}

fn print_item(batch: &Batch, item: &Item, out: &mut Vec<u8>) -> io::Result<()> {
    let record = batch.record(item);
    let offset = c_hex(batch.file_offset(item));
    let size = record.bytes.len();
    writeln!(out, "\n{offset} [{size:#x}]: event: {}\n.\n. ... raw event: size {size} bytes", record.kind)?;
    for (row, bytes) in record.bytes.chunks(16).enumerate() {
        let numbers: String = bytes.iter().map(|byte| format!(" {byte:02x}")).collect();
        let text: String =
            bytes.iter().map(|byte| if (b' '..=b'~').contains(byte) { char::from(*byte) } else { '.' }).collect();
        writeln!(out, ".  {:04x}: {numbers:<48}  {text}", row * 16)?;
    }
    let identity = if record.kind < kind::ATTR { batch.metadata.identify(record) } else { None };
    write!(out, "\n{} {offset} [{size:#x}]: ", identity.map_or(Nanos::ZERO, |(_, origin)| origin.time))?;
    match batch.observe(item) {
        Some(observation) => print_sample(&observation, out),
        None => writeln!(out, "{}", describe(record)),
    }
}

fn print_sample(Observation { sample, misc, task, .. }: &Observation, out: &mut Vec<u8>) -> io::Result<()> {
    let (pid, tid) = (sample.origin.pid.signed(), sample.origin.tid.signed());
    let (ip, addr) = (c_hex(sample.ip.0), c_hex(sample.addr.0));
    writeln!(out, "PERF_RECORD_SAMPLE(IP, {misc:#x}): {pid}/{tid}: {ip} period: {} addr: {addr}", sample.period)?;
    if !sample.callchain.is_empty() {
        writeln!(out, "... FP chain: nr:{}", sample.callchain.len())?;
        for (index, address) in sample.callchain.iter().enumerate() {
            writeln!(out, "..... {index:2}: {address:016x}")?;
        }
    }
    if !sample.branches.is_empty() {
        writeln!(out, "... branch stack: nr:{}", sample.branch_stack().count())?;
        for (index, branch) in sample.branch_stack().enumerate() {
            writeln!(out, "..... {index:2}: {:016x} -> {:016x} {}", branch.from, branch.to, branch.describe_flags())?;
        }
    }
    for reading in sample.reading.values() {
        writeln!(out, "..... id {:016x}, value {:016x}", reading.id, reading.value)?;
    }
    for (name, value) in
        [("ustack: size", sample.user_stack.len() as u64), ("weight:", sample.weight), ("data_src:", sample.data_src)]
    {
        if value != 0 {
            writeln!(out, "... {name} {value}")?;
        }
    }
    writeln!(out, " ... thread: {}:{tid}", task.comm)
}
