//! Threads that all stages share for work that can be done on several batches at once.
//!
//! Work reaches them in two ways. A [`Pipeline`] takes tasks one by one and gives their results in order, so that no
//! worker waits for another. [`Workers::map`] takes them all at once, and suits work that borrows from its caller.

mod ahead;
mod pipeline;

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

pub use self::ahead::run_ahead;
pub use self::pipeline::Pipeline;

/// The stack size of a thread. It is enough for the deepest expression, even in a build that is not optimised.
pub const STACK_BYTES: usize = 8 << 20;
/// The most partitions, and batches in a wave, that a stage makes. More would hold too much memory for what they gain.
const MAX_PARTITIONS: usize = 32;
const MIN_WAVE_BATCHES: usize = 16;

#[derive(Debug, Clone)]
pub struct Workers {
    count: usize,
    /// The pool is started by the first stage that has more than one batch, so a small job never pays for it.
    pool: Arc<OnceLock<Option<ThreadPool>>>,
}

impl Workers {
    /// With a `count` of one, each stage does all its work on its own thread.
    pub fn new(count: usize) -> Workers {
        Workers { count: count.max(1), pool: Arc::default() }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Returns the workers for stages that stream. Those run side by side, which alone keeps two cores busy.
    pub fn for_streaming(&self) -> Workers {
        if self.count > 2 { self.clone() } else { Workers::new(1) }
    }

    /// Into how many partitions a stage divides a table of keys, so that the workers can fill them side by side.
    pub fn partitions(&self) -> usize {
        self.count.min(MAX_PARTITIONS)
    }

    /// How many batches such a stage gathers before it has the partitions take them.
    pub fn wave_batches(&self) -> usize {
        if self.count == 1 { 1 } else { self.partitions().max(MIN_WAVE_BATCHES) }
    }

    /// Returns `None` if all work is to be done by the caller, which is also so if no thread can be started.
    fn pool(&self) -> Option<&ThreadPool> {
        let builder = ThreadPoolBuilder::new().num_threads(self.count).stack_size(STACK_BYTES);
        let start = || builder.thread_name(|_| "worker".into()).build().ok();
        (self.count > 1).then(|| self.pool.get_or_init(start).as_ref()).flatten()
    }

    /// Applies `work` to the items in parallel. The results are in the order of the items.
    pub fn map<T: Send, U: Send>(&self, items: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
        if items.len() > 1
            && let Some(pool) = self.pool()
        {
            return pool.install(|| items.into_par_iter().map(work).collect());
        }
        items.into_iter().map(work).collect()
    }
}
