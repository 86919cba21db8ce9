//! `cargo xtask guest`: everything that watches a whole machine is tested on real kernels under QEMU.

mod arch;
mod initramfs;
mod kernel;
mod qemu;

use anyhow::Result;
pub use arch::Arch;
pub use initramfs::Initramfs;
pub use kernel::Series;
pub use qemu::Guest;

use crate::cargo;
use crate::process::{Run, command, folder};

pub const PACKAGES: &str = "binutils busybox-static cpio linux-perf qemu-system-x86";

#[derive(clap::Args, Default)]
pub struct Flags {
    #[arg(long, value_enum, default_value = "amd64")]
    arch: Arch,
    /// Boot only these kernels
    #[arg(long, value_enum, value_delimiter = ',')]
    kernel: Vec<Series>,
    /// Run this shell script instead of the tests
    #[arg(long, value_name = "SCRIPT")]
    run: Option<String>,
    /// Run only the tests whose names contain these
    filters: Vec<String>,
}

pub fn fetch_kernels() -> Result<()> {
    Series::ALL.iter().try_for_each(|series| series.image(Arch::Amd64).map(drop))
}

/// With perf, and the workloads whose behaviour is known.
pub fn furnished(name: &str, arch: Arch) -> Result<Initramfs> {
    arch.install_tools()?;
    let (files, workload) = (Initramfs::new(name, arch)?, folder(&format!("guest/{name}"))?.join("workload"));
    command(arch.c_compiler())
        .args(["-O2", "-g", "-pthread", "crates/cli/tests/programs/workload.c", "-o"])
        .arg(&workload)
        .run()?;
    files.add_program(&workload, "workload")?;
    files.add_perf().map(|()| files)
}

pub fn run(flags: &Flags) -> Result<()> {
    let files = furnished(flags.arch.debian_name(), flags.arch)?;
    let build = &mut flags.arch.cargo("test --workspace --locked --no-run --test guest")?;
    let [binary, tests] = cargo::executables(build, ["oxperf", "guest"])?;
    files.add_program(&binary, "oxperf")?;
    files.add_program(&tests, "guest-tests")?;
    let tests = format!(
        "uname -r; RUSTC_BOOTSTRAP=1 guest-tests -Z unstable-options --report-time --test-threads 1 {}",
        flags.filters.join(" ")
    );
    let usual = if flags.arch == Arch::Arm64 { &[Series::Trixie][..] } else { &Series::ALL };
    let kernels = if flags.kernel.is_empty() { usual } else { &flags.kernel };
    kernels.iter().try_for_each(|series| series.image(flags.arch).map(drop))?;
    files.add_kernel_modules()?;
    let initrd = &files.pack(flags.run.as_ref().unwrap_or(&tests))?;
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let boots: Vec<_> =
            kernels.iter().map(|kernel| scope.spawn(|| Guest::new(flags.arch, *kernel).boot(initrd))).collect();
        boots.into_iter().map(|boot| boot.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    outcomes
        .iter()
        .for_each(|outcome| println!("{}", outcome.as_ref().map_or_else(ToString::to_string, String::clone)));
    anyhow::ensure!(outcomes.iter().all(Result::is_ok), "a guest failed");
    Ok(())
}
