//! Records other than samples as text, for `--show-*-events` and `-D`.

use oxperf_analysis::feed::{Batch, Item};
use oxperf_base::text::printable_bytes;
use oxperf_base::{Address, Pid, Tid};
use oxperf_format::bytes::Cursor;
use oxperf_format::record::{Record, kind};
use oxperf_format::sideband::{self, FileIdentity, Lineage, Mmap, Sideband};
use std::io::Write;

/// Like `%#lx`, which writes zero without a prefix.
fn c_hex(value: u64) -> String {
    if value == 0 { "0".to_owned() } else { format!("{value:#x}") }
}

fn describe_mmap(mmap: &Mmap) -> String {
    let letter = |is_set: bool, letter| if is_set { letter } else { '-' };
    let may = |bit, name| letter(mmap.protection & bit != 0, name);
    let sharing = if mmap.flags & sideband::MAP_SHARED != 0 { 's' } else { 'p' };
    let access = format!(
        "{}{}{}{sharing}",
        may(sideband::PROT_READ, 'r'),
        may(sideband::PROT_WRITE, 'w'),
        may(sideband::PROT_EXEC, 'x')
    );
    let (identity, access) = match mmap.identity {
        FileIdentity::None => {
            (String::new(), if mmap.protection & sideband::PROT_EXEC != 0 { "x" } else { "r" }.to_owned())
        }
        FileIdentity::Inode { major, minor, inode, generation } => {
            (format!(" {major:02x}:{minor:02x} {inode} {generation}"), access)
        }
        FileIdentity::BuildId(id) => (format!(" <{}>", hex::encode(id)), access),
    };
    let place = format!("{}({}) @ {}", c_hex(mmap.start.0), c_hex(mmap.length), c_hex(mmap.offset.0));
    format!(
        " {}/{}: [{place}{identity}]: {access} {}",
        mmap.pid.0 as i32,
        mmap.tid.0 as i32,
        printable_bytes(mmap.path)
    )
}

fn describe_namespaces(input: &mut Cursor) -> Option<String> {
    const NAMES: [&str; 8] = ["net", "uts", "ipc", "pid", "user", "mnt", "cgroup", "time"];
    let (pid, tid, count) = (input.u32()?, input.u32()?, input.u64()?);
    let entries = (0..count as usize).map_while(|index| {
        let gap = if index > 0 && index % 4 == 0 { "\n\t\t " } else { "" };
        Some(format!("{gap}{index}/{}: {}/{:#x}", NAMES.get(index)?, input.u64()?, input.u64()?))
    });
    Some(format!(" {pid}/{tid} - nr_namespaces: {count}\n\t\t[{}]", entries.collect::<Vec<_>>().join(", ")))
}

pub fn describe(record: Record) -> String {
    let details = match Sideband::parse(record) {
        Some(Sideband::Mmap(mmap)) => describe_mmap(&mmap),
        Some(Sideband::Comm { pid: Pid(pid), tid: Tid(tid), name, is_exec }) => {
            format!("{}: {}:{pid}/{tid}", if is_exec { " exec" } else { "" }, printable_bytes(name))
        }
        Some(
            Sideband::Fork(Lineage {
                pid: Pid(pid),
                tid: Tid(tid),
                parent_pid: Pid(parent_pid),
                parent_tid: Tid(parent_tid),
            })
            | Sideband::Exit(Lineage {
                pid: Pid(pid),
                tid: Tid(tid),
                parent_pid: Pid(parent_pid),
                parent_tid: Tid(parent_tid),
            }),
        ) => {
            format!("({}:{}):({}:{})", pid as i32, tid as i32, parent_pid as i32, parent_tid as i32)
        }
        Some(Sideband::Lost { count, .. }) => format!(" lost {count}"),
        Some(Sideband::LostSamples { count, filtered }) => {
            format!(" {} {count}", if filtered { "dropped" } else { "lost" })
        }
        Some(Sideband::Switch { is_out, preempted, other }) => {
            let other = other.map(|(pid, tid)| {
                format!("  {} pid/tid: {:>5}/{:<5}", if is_out { "next" } else { "prev" }, pid.signed(), tid.signed())
            });
            format!(
                " {:<11}{}",
                if !is_out {
                    "IN"
                } else if preempted {
                    "OUT preempt"
                } else {
                    "OUT"
                },
                other.unwrap_or_default()
            )
        }
        Some(Sideband::Ksymbol { address: Address(address), length, removed, name }) => {
            format!(
                " addr {address:x} len {length} type 1 flags {:#x} name {}",
                u8::from(removed),
                printable_bytes(name)
            )
        }
        Some(Sideband::Cgroup { id, path }) => format!(" cgroup: {id} {}", printable_bytes(path)),
        None if record.kind == kind::NAMESPACES => {
            describe_namespaces(&mut Cursor::new(record.body())).unwrap_or_default()
        }
        None => String::new(),
    };
    format!("PERF_RECORD_{}{details}", kind::name(record.kind).unwrap_or("UNKNOWN"))
}

/// A record's bytes, and then what they mean.
pub fn dump(batch: &Batch, item: &Item, out: &mut Vec<u8>) -> std::io::Result<()> {
    let (record, offset) = (batch.record(item), batch.file_offset(item));
    let size = record.bytes.len();
    writeln!(out, "\n{} [{size:#x}]: event: {}\n.\n. ... raw event: size {size} bytes", c_hex(offset), record.kind)?;
    for (row, bytes) in record.bytes.chunks(16).enumerate() {
        let text: String =
            bytes.iter().map(|byte| if (b' '..=b'~').contains(byte) { char::from(*byte) } else { '.' }).collect();
        writeln!(
            out,
            ".  {:04x}: {:<48}  {text}",
            row * 16,
            bytes.iter().map(|byte| format!(" {byte:02x}")).collect::<String>()
        )?;
    }
    let time = (record.kind < kind::ATTR)
        .then(|| batch.metadata.identify(record))
        .flatten()
        .map_or(0, |(_, origin)| origin.time.0);
    write!(out, "\n{time} {} [{size:#x}]: ", c_hex(offset))?;
    let Some(observation) = batch.observe(item) else { return writeln!(out, "{}", describe(record)) };
    let (sample, origin) = (&observation.sample, observation.sample.origin);
    writeln!(
        out,
        "PERF_RECORD_SAMPLE(IP, {:#x}): {}/{}: {} period: {} addr: {}",
        record.misc,
        origin.pid.0 as i32,
        origin.tid.0 as i32,
        c_hex(sample.ip.0),
        sample.period,
        c_hex(sample.addr.0)
    )?;
    if !sample.callchain.is_empty() {
        writeln!(out, "... FP chain: nr:{}", sample.callchain.len())?;
        sample
            .callchain
            .iter()
            .enumerate()
            .try_for_each(|(index, address)| writeln!(out, "..... {index:2}: {address:016x}"))?;
    }
    if !sample.branches.is_empty() {
        writeln!(out, "... branch stack: nr:{}", sample.branches.len() / 3)?;
        for (index, branch) in sample.branch_stack().enumerate() {
            writeln!(
                out,
                "..... {index:2}: {:016x} -> {:016x} {}",
                branch.from.0,
                branch.to.0,
                branch.describe_flags()
            )?;
        }
    }
    sample
        .reading
        .values()
        .try_for_each(|value| writeln!(out, "..... id {:016x}, value {:016x}", value.id, value.value))?;
    let extras =
        [("ustack: size", sample.user_stack.len() as u64), ("weight:", sample.weight), ("data_src:", sample.data_src)];
    extras
        .into_iter()
        .filter(|(_, value)| *value != 0)
        .try_for_each(|(name, value)| writeln!(out, "... {name} {value}"))?;
    writeln!(out, " ... thread: {}:{}", observation.task.comm, origin.tid.0 as i32)
}
