//! Runs the fuzz target that `FUZZ_TARGET` names. See `fuzz/run`.
#![no_main]

use std::sync::LazyLock;

use stagerun::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|(own, _)| *own == name).expect("FUZZ_TARGET names no target").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
