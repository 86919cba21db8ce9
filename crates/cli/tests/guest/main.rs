//! Tests that watch a whole machine. `cargo xtask guest` runs them, one after another, in an emulated one.

mod cgroups;
mod filters;
#[cfg(target_arch = "x86_64")]
mod locks;
mod machine;
#[cfg(target_arch = "aarch64")]
mod pmu;
#[path = "../support/mod.rs"]
mod support;
mod tracing;

use support::Lab;

fn lab() -> Lab {
    assert!(
        std::fs::read_to_string("/proc/cmdline").unwrap().contains("oxperf_guest"),
        "these tests run only under `cargo xtask guest`"
    );
    Lab::with_programs("/usr/bin")
}

#[cfg(target_arch = "x86_64")]
fn is_kernel_at_least(major: u32, minor: u32) -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut numbers = release.split('.').map(|part| part.parse().unwrap_or(0));
    (numbers.next().unwrap(), numbers.next().unwrap()) >= (major, minor)
}
