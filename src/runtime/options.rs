//! The resources that a run may use.

use std::path::PathBuf;
use std::sync::Arc;

use crate::store::Store;
use crate::workers::Workers;

#[derive(Debug, Clone)]
pub struct Options {
    pub memory: usize,
    pub temp_dir: PathBuf,
    /// The number of [`Workers`].
    pub threads: usize,
    pub batch_bytes: usize,
    /// How many batches a channel holds. Unless given, that depends on the job.
    pub channel_capacity: Option<usize>,
}

impl Options {
    pub const MIN_MEMORY: usize = 1 << 10;

    pub fn store(&self) -> Arc<Store> {
        Store::with_workers(self.memory, self.temp_dir.clone(), self.batch_bytes, Workers::new(self.threads))
    }
}

impl Default for Options {
    fn default() -> Options {
        Options {
            memory: 256 << 20,
            temp_dir: std::env::temp_dir(),
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            batch_bytes: 128 << 10,
            channel_capacity: None,
        }
    }
}
