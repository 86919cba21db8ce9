//! Passes a tracepoint's records on to events of our own.
//!
//! A program on a tracepoint decides for every user of that tracepoint, so ours always lets the record through, and we
//! do not listen there. The records that pass the filter are copied to a `bpf-output` event on the same CPU.

use oxperf_format::Result;
use oxperf_format::tracepoint::{Format, Storage};

use super::sources::bits;
use crate::builder::{Builder, Helper, Operation, Value};
use crate::object::Map;

/// The kernel's own limit.
const LONGEST_RECORD: u64 = 8192;
const MOST_WORDS_ON_STACK: usize = 24;

pub struct Relay {
    pub outputs: Map,
    /// Whether the event is on.
    pub switch: Map,
    scratch: Map,
}

impl Relay {
    pub fn new(cpu_slots: usize) -> Result<Self> {
        let outputs = Map::of_events(cpu_slots)?;
        Ok(Self { outputs, switch: Map::array(1, 1)?, scratch: Map::per_cpu(LONGEST_RECORD as usize / 8, 1)? })
    }

    pub fn write_check(&self, code: &mut Builder) {
        code.with_entry(&self.switch, 0.into(), |code, switch| {
            let is_on = code.load(switch, 0);
            code.exit_if(is_on.is(0), 1);
        });
    }

    pub fn write_copy(&self, code: &mut Builder, format: &Format) {
        const THIS_CPU: u64 = u32::MAX as u64;
        let fixed = format
            .fields
            .iter()
            .map(|field| field.offset + field.size)
            .max()
            .unwrap_or(8)
            .clamp(8, LONGEST_RECORD as usize);
        let dynamic = format.fields.iter().filter_map(|field| {
            if let Storage::Dynamic { is_relative } = field.storage { Some((field.offset, is_relative)) } else { None }
        });
        let send = |code: &mut Builder, copy: Value, size: Value| {
            code.call(Helper::ReadKernel, &[copy, size, code.context]);
            // The kernel has put a pointer over the common fields, of which we can give back the type and the thread.
            let common = code.call(Helper::ProcessAndThread, &[]);
            code.change(common, Operation::ShiftLeft, 32);
            code.change(common, Operation::Or, format.id);
            code.store(copy, 0, common);
            code.call(Helper::Output, &[code.context, (&self.outputs).into(), THIS_CPU.into(), copy, size]);
        };
        // The tracepoints of system calls can be preempted, so they must not share a buffer. They are all small.
        if dynamic.clone().next().is_none() && fixed <= 8 * MOST_WORDS_ON_STACK {
            let copy = code.buffer(&vec![0.into(); fixed.div_ceil(8)]);
            return send(code, copy, (fixed as u64).into());
        }
        let size = code.variable(fixed as u64);
        for (offset, is_relative) in dynamic {
            code.scope(|code| {
                let place = code.read(code.context, offset as u32, 4);
                let (start, length) = (bits(code, place, 0, 0xffff), bits(code, place, 16, 0xffff));
                let end = code.compute(start, Operation::Add, length);
                let end = code.offset(end, if is_relative { offset as u32 + 4 } else { 0 });
                code.when(end.exceeds(size), |code| code.set(size, end));
            });
        }
        code.with_entry(&self.scratch, 0.into(), |code, copy| {
            let size = bits(code, size, 0, LONGEST_RECORD - 1);
            send(code, copy, size);
        });
    }
}
