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
//! The table is asked about the snapshot's keys only once a delete has come. Most of them are unchanged, and it is asked
//! about those only if one could be a spelling of a deleted key.

use std::sync::Arc;

use super::target::LoadTarget;
use crate::batch::{Batch, Column, Type, varint};
use crate::database::{Key, Lookup};
use crate::diagnostic::Result;
use crate::interrupt;
use crate::operator::{KeyGroup, SnapshotKeys};
use crate::store::{Block, PagedHashSet, Pager, Spool, Store};

/// The snapshots whose changes a load applies.
#[derive(Clone, Default)]
pub struct Snapshots {
    pub keys: Vec<Arc<SnapshotKeys>>,
    /// The sources that their deletes come from.
    pub before_sources: Vec<usize>,
}

pub struct LiveKeys {
    snapshots: Snapshots,
    /// The positions of the key's columns among the loaded ones.
    columns: Vec<usize>,
    /// The unchanged keys that the table has not been asked about. All are ASCII.
    spool: Spool,
    blocks: Vec<Block>,
    /// The same keys, in lower case and unpadded.
    spooled: PagedHashSet,
    pager: Pager,
    /// The live keys, in each spelling that the table has for them.
    stored: PagedHashSet,
    /// The live keys that select no row, in lower case and unpadded. A unique index with a collation of its own may have
    /// matched such a key all the same.
    unmatched: PagedHashSet,
}

impl LiveKeys {
    pub fn new(store: &Arc<Store>, snapshots: Snapshots, columns: Vec<usize>) -> LiveKeys {
        let pager = Pager::new(store);
        LiveKeys {
            snapshots,
            columns,
            spool: Spool::new(store),
            blocks: Vec::new(),
            spooled: PagedHashSet::new(&pager),
            stored: PagedHashSet::new(&pager),
            unmatched: PagedHashSet::new(&pager),
            pager,
        }
    }

    /// Returns those of some deletes whose keys are live. The rows before them must have been loaded by now.
    pub fn find(&mut self, target: &LoadTarget, deletes: &Batch, columns: &[Arc<Column>]) -> Result<Vec<u32>> {
        let is_captured = |row: u32| {
            deletes.file(row as usize).is_none_or(|file| self.snapshots.before_sources.contains(&file.source))
        };
        let deletes = Batch::rows_where(&deletes.rows, is_captured);
        let types: Vec<Type> = columns.iter().map(|column| column.kind).collect();
        for snapshot in self.snapshots.keys.clone() {
            for group in [KeyGroup::Changed, KeyGroup::Unchanged] {
                while let Some(keys) = snapshot.pop(group)? {
                    interrupt::check()?;
                    target.database.with_lookup(target.table, |lookup| self.add(lookup, group, &keys, &types))?;
                }
            }
        }
        let live = target.database.with_lookup(target.table, |lookup| {
            let is_exact = lookup.is_exact(&self.columns);
            let keys = lookup.keys(&self.columns, columns, &deletes, !is_exact);
            if keys.iter().any(|key| !key.condition.is_ascii() || self.spooled.contains(key.folded_hash())) {
                self.resolve_spooled(lookup)?;
            }
            let stored = if is_exact { vec![None; keys.len()] } else { lookup.stored_hashes(&self.columns, &keys)? };
            let is_live = |(key, stored): &(&Key, Option<u64>)| {
                self.stored.contains(stored.unwrap_or(key.hash)) || self.unmatched.contains(key.folded_hash())
            };
            Ok(keys.iter().zip(stored).filter(is_live).map(|(key, _)| key.row).collect())
        })?;
        self.pager.check().map(|()| live)
    }

    /// Takes some keys of a snapshot. `types` are those of the loaded columns.
    fn add(&mut self, lookup: &mut Lookup<'_>, group: KeyGroup, batch: &Batch, types: &[Type]) -> Result {
        // Only the key's columns are looked at.
        let mut columns: Vec<Arc<Column>> = types.iter().map(|&kind| Arc::new(Column::null(kind, 0))).collect();
        for (&position, key) in self.columns.iter().zip(&batch.columns) {
            columns[position] = key.widen(types[position], &batch.rows);
        }
        let is_exact = lookup.is_exact(&self.columns);
        let mut keys = lookup.keys(&self.columns, &columns, &batch.rows, !is_exact);
        if is_exact {
            keys.iter().for_each(|key| self.stored.insert(key.hash));
            return Ok(());
        }
        let mut block = Vec::new();
        for key in keys.extract_if(.., |key| group == KeyGroup::Unchanged && key.condition.is_ascii()) {
            self.spooled.insert(key.folded_hash());
            block.extend_from_slice(&key.hash.to_le_bytes());
            block.extend_from_slice(&key.folded_hash().to_le_bytes());
            varint::put_bytes(&mut block, key.condition.as_bytes());
        }
        if !block.is_empty() {
            self.blocks.push(self.spool.put(&block)?);
        }
        self.resolve(lookup, keys)
    }

    fn resolve_spooled(&mut self, lookup: &mut Lookup<'_>) -> Result {
        for block in std::mem::take(&mut self.blocks) {
            interrupt::check()?;
            let bytes = self.spool.take(block)?;
            let mut rest = &bytes[..];
            self.resolve(lookup, std::iter::from_fn(|| take_key(&mut rest)).collect())?;
        }
        Ok(())
    }

    /// Asks the table how it spells some live keys.
    fn resolve(&mut self, lookup: &mut Lookup<'_>, mut keys: Vec<Key>) -> Result {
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
