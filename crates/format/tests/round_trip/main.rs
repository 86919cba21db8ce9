//! What is written is read back. The inputs are random, from a fixed seed.

mod features;
mod files;
mod records;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
