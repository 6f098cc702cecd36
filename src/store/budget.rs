//! The memory that stages may hold, and where the rest goes. The budget makes stages spill; it never blocks them.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::diagnostic::RunError;
use crate::workers::Workers;

#[derive(Debug)]
pub struct Store {
    pub budget: usize,
    pub temp_dir: PathBuf,
    /// The size at which a batch is full.
    pub batch_bytes: usize,
    pub spilled_bytes: AtomicU64,
    pub workers: Workers,
    used: AtomicUsize,
}

impl Store {
    pub fn new(budget: usize, temp_dir: PathBuf, batch_bytes: usize) -> Arc<Store> {
        Store::with_workers(budget, temp_dir, batch_bytes, Workers::new(1))
    }

    pub fn with_workers(budget: usize, temp_dir: PathBuf, batch_bytes: usize, workers: Workers) -> Arc<Store> {
        Arc::new(Store {
            budget,
            temp_dir,
            batch_bytes,
            spilled_bytes: AtomicU64::new(0),
            workers,
            used: AtomicUsize::new(0),
        })
    }

    pub fn spill_error(&self, error: &io::Error) -> RunError {
        RunError::new(format!(
            "cannot spill to {}: {error}; make room there, or choose another --temp-dir",
            self.temp_dir.display()
        ))
    }

    /// Returns an empty reservation, which may grow to the budget divided by `divisor`.
    pub fn reserve(self: &Arc<Store>, divisor: usize) -> Reservation {
        Reservation { store: self.clone(), bytes: 0, limit: self.budget / divisor }
    }
}

/// Bytes counted against the budget until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    store: Arc<Store>,
    bytes: usize,
    limit: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Records what the owner now holds. Returns `false` if that is too much, and the owner should then hold no more.
    pub fn resize(&mut self, bytes: usize) -> bool {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        let used = self.store.used.fetch_add(change, Relaxed).wrapping_add(change);
        bytes <= self.limit && used <= self.store.budget
    }

    /// Grows to `bytes` if that is not too much, and returns whether it did.
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        let before = self.bytes;
        let fits = self.resize(bytes);
        if !fits {
            self.resize(before);
        }
        fits
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
