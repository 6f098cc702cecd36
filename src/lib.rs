//! A batch engine for hierarchical flat files.
//!
//! The product is the `stagerun` command. Each module imports only from those declared above it; see
//! `docs/architecture.md`.

mod diagnostic;

mod config;

mod batch;

mod format;

mod store;

mod stage;

mod stages;

mod job;

mod runtime;

mod cli;

pub use cli::main;

/// Property tests give the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
