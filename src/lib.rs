//! A batch engine for hierarchical flat files.
//!
//! The product is the `stagerun` command. To run a job from a program instead, start with [`Job`]:
//!
//! ```no_run
#![doc = include_str!("../examples/run_job.rs")]
//! ```

#![cfg_attr(
    not(feature = "default"),
    allow(dead_code, unused_imports, reason = "shared code may serve only the features that are left out")
)]

// docs/architecture.md says what each module does, and which others it may import.
mod api;
mod batch;
mod cli;
mod config;
mod csv2table;
mod database;
mod diagnostic;
mod draft;
mod expr;
mod format;
mod hierarchy;
mod history;
mod init;
mod interrupt;
mod io;
mod job;
mod notify;
mod operator;
mod peek;
mod receipts;
mod rejects;
mod replay;
mod review;
mod runtime;
mod shard;
mod simd;
mod stages;
mod store;
mod watch;
mod window;
mod workers;

#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;

pub use api::{Error, Job, Report};
pub use cli::main;

/// Property tests give the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Fails if a generated page is out of date, unless `REWRITE_DOCS` is set, which rewrites it.
#[cfg(test)]
fn assert_page(name: &str, content: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name);
    if std::env::var_os("REWRITE_DOCS").is_some() {
        std::fs::write(&path, content).unwrap();
    }
    let is_current = std::fs::read_to_string(path).is_ok_and(|page| page == content);
    assert!(is_current, "docs/{name} is out of date; run `REWRITE_DOCS=1 cargo test`");
}
