//! Counts some rows for a message, on any thread.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::batch::{Batch, RecordId};

/// Counts some rows, and remembers where the first of them stands in its source.
#[derive(Default)]
pub struct RowTally {
    count: AtomicU64,
    first: Mutex<Option<(RecordId, String)>>,
}

impl RowTally {
    pub fn add(&self, batch: &Batch, rows: &[u32]) {
        let Some(row) = rows.iter().map(|&row| row as usize).min_by_key(|&row| batch.record(row).id()) else { return };
        self.count.fetch_add(rows.len() as u64, Relaxed);
        let mut first = self.first.lock().unwrap_or_else(PoisonError::into_inner);
        if first.as_ref().is_none_or(|(known, _)| batch.record(row).id() < *known) {
            *first = Some((batch.record(row).id(), batch.describe_origin(row)));
        }
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    pub fn first(&self) -> Option<String> {
        self.first.lock().unwrap_or_else(PoisonError::into_inner).clone().map(|(_, place)| place)
    }
}
