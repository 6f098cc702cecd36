//! Spares the other spellings of a rejected key.
//!
//! A table may give back `abc` or `ABC  ` for the key `ABC`. If the row of `ABC` arrives, a load sees that the insert and
//! the delete are of one key. If that row is rejected, the load would get only the delete.

use std::sync::{Arc, Mutex, PoisonError};

use crate::batch::{Column, varint};
use crate::diagnostic::Result;
use crate::io::ContentHash;
use crate::store::{PagedHashSet, Pager, Store};

/// The rejected keys, in lower case and without trailing spaces.
pub struct RejectedSpellings {
    pager: Pager,
    hashes: Mutex<PagedHashSet>,
}

impl RejectedSpellings {
    pub fn new(store: &Arc<Store>) -> RejectedSpellings {
        let pager = Pager::new(store);
        RejectedSpellings { hashes: Mutex::new(PagedHashSet::new(&pager)), pager }
    }

    pub fn add(&self, keys: &[Arc<Column>], rows: &[u32]) {
        let mut hashes = self.hashes.lock().unwrap_or_else(PoisonError::into_inner);
        rows.iter().for_each(|&row| hashes.insert(folded_hash(keys, row)));
    }

    /// Takes out of `rows` those whose keys are spellings of a rejected one.
    pub fn spare(&self, keys: &[Arc<Column>], rows: &mut Vec<u32>) -> Result {
        let hashes = self.hashes.lock().unwrap_or_else(PoisonError::into_inner);
        if !hashes.is_empty() {
            rows.retain(|&row| !hashes.contains(folded_hash(keys, row)));
        }
        self.pager.check()
    }
}

fn folded_hash(keys: &[Arc<Column>], row: u32) -> u64 {
    let mut hashed = Vec::new();
    for key in keys {
        let folded = String::from_utf8_lossy(&key.plain_bytes(row as usize)).trim_end_matches(' ').to_lowercase();
        varint::put_bytes(&mut hashed, folded.as_bytes());
    }
    ContentHash::of(&hashed).short()
}
