//! Developer commands: `cargo xtask test`, `guest`, `bench` and `dist`.

#![forbid(unsafe_code)]

mod apt;
mod cargo;
mod guest;
mod process;
mod test;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Install what the tests need, and run every lint and test, in the guests too
    Test,
    /// Run the machine-wide tests in QEMU guests
    Guest(guest::Flags),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Test => test::run(),
        Task::Guest(flags) => guest::run(&flags),
    }
}
