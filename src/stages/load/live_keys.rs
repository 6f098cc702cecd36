//! Keeps a captured `delete` from taking away a row that the same run has found to be live.
//!
//! ```text
//! id   change      table, which ignores case
//! ABC  insert   +  abc                        →  abc
//! abc  delete
//! ```
//!
//! A `change_capture` compares keys by their bytes, and by all of its own key columns. The table may take two of those
//! keys for one. The snapshot then still has that key, and the delete does not apply.
//!
//! The keys of inserts and updates are only spooled, so that a run without deletes asks the table nothing.

use std::sync::Arc;

use super::target::LoadTarget;
use crate::batch::{Column, varint};
use crate::database::{Key, Lookup};
use crate::diagnostic::Result;
use crate::interrupt;
use crate::store::{Block, PagedHashSet, Pager, Spool, Store};

const BLOCK_BYTES: usize = 96 << 10;

pub struct LiveKeys {
    /// The positions of the key's columns among the loaded ones.
    columns: Vec<usize>,
    /// The keys that are not in the sets yet.
    spool: Spool,
    blocks: Vec<Block>,
    tail: Vec<u8>,
    pager: Pager,
    /// The live keys, in each spelling that the table has for them.
    stored: PagedHashSet,
    /// The live keys that select no row, in lower case and unpadded. A unique index with a collation of its own may have
    /// matched such a key all the same.
    unmatched: PagedHashSet,
}

impl LiveKeys {
    pub fn new(store: &Arc<Store>, columns: Vec<usize>) -> LiveKeys {
        let pager = Pager::new(store);
        LiveKeys {
            columns,
            spool: Spool::new(store),
            blocks: Vec::new(),
            tail: Vec::new(),
            stored: PagedHashSet::new(&pager),
            unmatched: PagedHashSet::new(&pager),
            pager,
        }
    }

    /// Notes the keys of inserts and updates. A row that the table refuses is in the snapshot too, and so counts.
    pub fn add(&mut self, target: &LoadTarget, columns: &[Arc<Column>], rows: &[u32]) -> Result {
        let keys = target.database.with_lookup(target.table, |lookup| {
            Ok(lookup.keys(&self.columns, columns, rows, !lookup.is_exact(&self.columns)))
        })?;
        for key in keys {
            self.tail.extend_from_slice(&key.hash.to_le_bytes());
            self.tail.extend_from_slice(&key.folded_hash().to_le_bytes());
            varint::put_bytes(&mut self.tail, key.condition.as_bytes());
            if self.tail.len() >= BLOCK_BYTES {
                self.blocks.push(self.spool.put(&self.tail)?);
                self.tail.clear();
            }
        }
        Ok(())
    }

    /// Returns those of some deletes whose keys are live. The rows that were added must have been loaded by now.
    pub fn find(&mut self, target: &LoadTarget, columns: &[Arc<Column>], deletes: &[u32]) -> Result<Vec<u32>> {
        for block in std::mem::take(&mut self.blocks) {
            interrupt::check()?;
            let bytes = self.spool.take(block)?;
            target.database.with_lookup(target.table, |lookup| self.resolve(lookup, &bytes))?;
        }
        let tail = std::mem::take(&mut self.tail);
        let live = target.database.with_lookup(target.table, |lookup| {
            self.resolve(lookup, &tail)?;
            let is_exact = lookup.is_exact(&self.columns);
            let keys = lookup.keys(&self.columns, columns, deletes, !is_exact);
            let stored = if is_exact { vec![None; keys.len()] } else { lookup.stored_hashes(&self.columns, &keys)? };
            let is_live = |(key, stored): &(&Key, Option<u64>)| {
                self.stored.contains(stored.unwrap_or(key.hash)) || self.unmatched.contains(key.folded_hash())
            };
            Ok(keys.iter().zip(stored).filter(is_live).map(|(key, _)| key.row).collect())
        })?;
        self.pager.check().map(|()| live)
    }

    /// Moves some spooled keys to the sets.
    fn resolve(&mut self, lookup: &mut Lookup<'_>, mut spooled: &[u8]) -> Result {
        let mut keys: Vec<Key> = std::iter::from_fn(|| take_key(&mut spooled)).collect();
        if lookup.is_exact(&self.columns) {
            keys.iter().for_each(|key| self.stored.insert(key.hash));
            return Ok(());
        }
        let spellings = lookup.all_stored_hashes(&self.columns, &keys)?;
        spellings.iter().for_each(|&hash| self.stored.insert(hash));
        keys.retain(|key| !spellings.contains(&key.hash));
        let stored = lookup.stored_hashes(&self.columns, &keys)?;
        for (key, _) in keys.iter().zip(stored).filter(|(_, stored)| stored.is_none()) {
            self.unmatched.insert(key.folded_hash());
        }
        Ok(())
    }
}

fn take_key(input: &mut &[u8]) -> Option<Key> {
    let (hash, rest) = input.split_first_chunk()?;
    let (folded, rest) = rest.split_first_chunk()?;
    *input = rest;
    let condition = String::from_utf8_lossy(varint::take_bytes(input)).into_owned();
    Some(Key { row: 0, hash: u64::from_le_bytes(*hash), folded: Some(u64::from_le_bytes(*folded)), condition })
}
