//! Threads that all stages share for work that can be done on several batches at once.

use std::sync::OnceLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Enough for the deepest expression, even in a build that is not optimised.
pub const STACK_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub struct Workers {
    count: usize,
    /// Started by the first stage that has more than one batch, so that a small job never pays for it.
    pool: OnceLock<Option<ThreadPool>>,
}

impl Workers {
    /// With one, each stage does all its work on its own thread.
    pub fn new(count: usize) -> Workers {
        Workers { count: count.max(1), pool: OnceLock::new() }
    }

    /// How many batches are worth gathering.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The results are in the order of the items.
    pub fn map<T: Send, U: Send>(&self, items: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
        let start = || {
            ThreadPoolBuilder::new()
                .num_threads(self.count)
                .stack_size(STACK_BYTES)
                .thread_name(|_| "worker".into())
                .build()
                .ok()
        };
        match (items.len() > 1).then(|| self.pool.get_or_init(start)) {
            Some(Some(pool)) => pool.install(|| items.into_par_iter().map(work).collect()),
            _ => items.into_iter().map(work).collect(),
        }
    }
}
