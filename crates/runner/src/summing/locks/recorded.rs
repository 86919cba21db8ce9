//! Sums the waits of a recording, with what only the running kernel knows about their locks.

use super::config::{LockConfig, LockReport, needs_locks};
use oxperf_analysis::Analysis;
use oxperf_analysis::tracing::Durations;
use oxperf_analysis::tracing::locks::{self, KernelNames, Recorded, Wait};
use oxperf_base::{Address, Error, Machine, Result};
use oxperf_bpf::locks::{Names, OneLock, real_time};
use oxperf_capture::bpf;
use oxperf_events::Catalog;

/// Refuses a kernel whose waits cannot be recorded.
pub fn check_tracepoints(catalog: &Catalog) -> Result<()> {
    if catalog.tracefs()?.matching("lock", "contention_begin").is_empty() {
        return Err(Error::new("this kernel has no tracepoint `lock:contention_begin`")
            .help("it came with Linux 5.19; `oxperf lock contention -b` works without"));
    }
    Ok(())
}

/// Reads the whole recording. Samples that are lost or damaged are in the report's ledger.
pub fn read_waits(config: &LockConfig, analysis: &Analysis, machine: &Machine) -> Result<LockReport> {
    let query = config.query();
    let Recorded { mut waits, kernel } = locks::read(analysis)?;
    let is_running = kernel.as_ref().is_some_and(|kernel| needs_locks(&query) && kernel.is_running_kernel());
    let symbols = kernel.map_or(KernelNames::None, KernelNames::Recorded);
    for lock in &config.locks {
        check_known(lock, &symbols)?;
    }
    if symbols.address_of(real_time::TELLTALE).is_some() {
        waits = waits.into_iter().filter_map(|(wait, times)| Some((as_meant(wait, &symbols)?, times))).collect();
    }
    if needs_locks(&query) {
        // The locks that have no symbol can be found only while their kernel runs.
        match is_running.then(|| bpf::kernel(machine)) {
            Some(Ok(running)) => name_by_running_kernel(&mut waits, &Names::new(&running)),
            _ => name_by_symbols(&mut waits, &symbols),
        }
    }
    let mut rows = locks::summarize(waits, &symbols, &query);
    config.ranking.apply(&mut rows);
    Ok(LockReport { rows, ledger: analysis.ledger() })
}

fn check_known(lock: &OneLock, symbols: &KernelNames) -> Result<()> {
    let name = lock.name.as_str();
    let is_address = u64::from_str_radix(name.trim_start_matches("0x"), 16).is_ok();
    if matches!(name, "rq_lock" | "zone_lock") || is_address || symbols.address_of(name).is_some() {
        return Ok(());
    }
    Err(Error::new(format!("the recorded kernel has no lock `{name}`"))
        .help("`-l` shows the locks that were waited for"))
}

/// A real-time kernel reports the mutex inside a lock. This gives the wait for the lock itself, if it is one.
fn as_meant(wait: Wait, symbols: &KernelNames) -> Option<Wait> {
    let functions: Vec<String> = wait.stack.iter().filter_map(|address| Some(symbols.find(*address)?.name)).collect();
    let (lock, flags) = real_time::interpret(wait.lock.0, wait.flags, &functions)?;
    Some(Wait { lock: Address(lock), flags, ..wait })
}

fn name_by_running_kernel(waits: &mut [(Wait, Durations)], names: &Names) {
    for (wait, _) in waits {
        wait.lock_name = names.get(wait.lock.0).map(str::to_owned);
    }
}

fn name_by_symbols(waits: &mut [(Wait, Durations)], symbols: &KernelNames) {
    for (wait, _) in waits {
        wait.lock_name = symbols.find(wait.lock).filter(|place| place.bytes == 0).map(|place| place.name);
    }
}
