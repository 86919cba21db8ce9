//! A run of `lock contention -b`.

use oxperf_bpf::Kernel;
use oxperf_bpf::locks::contention::{Contention, Keys, Sum};
use oxperf_format::Result;

use crate::bpf;
use crate::driver::Driver;
use crate::target::{Target, process_of};
use crate::workload::{self, Exit};

/// Gives the sums, how many waits are missing from them, and how the command ended.
pub fn measure(
    kernel: &Kernel,
    keys: Keys,
    target: &Target,
    command: Option<&workload::Command>,
) -> Result<(Vec<Sum>, u64, Option<Exit>)> {
    target.check()?;
    let mut driver = Driver::new(command)?;
    if let (Target::Processes(ids) | Target::Threads(ids), None) = (target, command) {
        ids.iter()
            .filter_map(|id| workload::process_handle(process_of(*id)?).ok())
            .try_for_each(|handle| driver.watch_process(handle))?;
    }
    let audience = bpf::audience(
        kernel,
        target,
        driver.workload.as_ref().map(|workload| workload.pid),
        !matches!(target, Target::Threads(_)),
    )?;
    let contention = Contention::attach(kernel, keys, &audience)?;
    driver.start(&Default::default())?;
    while driver.wait()?.is_some() {}
    let (sums, missing) = contention.finish();
    Ok((sums, missing, driver.finish()))
}
