//! Spares the other spellings of a rejected key.
//!
//! A table may give back `abc` or `ABC  ` for the key `ABC`. If the row of `ABC` arrives, whoever reads the changes
//! sees that the insert and the delete are of one key. If that row is rejected, they would get only the delete.

use std::sync::{Arc, Mutex, PoisonError};

use crate::batch::Column;
use crate::diagnostic::Result;
use crate::operator::folded_hash;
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
        rows.iter().for_each(|&row| hashes.insert(folded_hash(keys, row, &mut Vec::new())));
    }

    /// Takes out of `rows` those whose keys are spellings of a rejected one.
    pub fn spare(&self, keys: &[Arc<Column>], rows: &mut Vec<u32>) -> Result {
        let hashes = self.hashes.lock().unwrap_or_else(PoisonError::into_inner);
        if !hashes.is_empty() {
            rows.retain(|&row| !hashes.contains(folded_hash(keys, row, &mut Vec::new())));
        }
        self.pager.check()
    }
}
