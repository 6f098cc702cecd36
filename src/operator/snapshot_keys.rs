//! Tells a `load` which keys are in the snapshot whose changes it applies.
//!
//! The changes alone do not say that, since they lack the unchanged rows and the rejected ones. A link therefore names
//! its [`Snapshot`]s, and a load asks each for the columns of its own key when it is bound. The change capture has
//! noted all of them by the time that it sends its first delete. A load of several snapshots waits for the end of all.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::StageContext;
use crate::batch::{Batch, Column, Field, Lineage, OwnedValue, Schema, Type};
use crate::diagnostic::Result;
use crate::io::ContentHash;
use crate::store::{RowCodec, RowQueue, RowUsage};

/// How many keys of each of the two snapshots a sample has.
const SAMPLE_KEYS: usize = 64;

/// The input of a change capture, as a link further down knows it.
#[derive(Clone)]
pub struct Snapshot {
    /// The name of the change capture.
    pub stage: String,
    /// The sources of its `before`, and so of its deletes.
    pub before_sources: Vec<usize>,
    columns: Vec<(Lineage, KeyPart)>,
    requests: Arc<Mutex<Vec<Arc<SnapshotKeys>>>>,
}

/// Where the values of one column of a key come from.
#[derive(Clone)]
enum KeyPart {
    /// The position of a column among those of the changes.
    Column(usize),
    Constant(Type, OwnedValue),
}

/// The keys of one snapshot, as one load has asked for them.
pub struct SnapshotKeys {
    parts: Vec<KeyPart>,
    /// Whether the load has other snapshots too, whose deletes may need these keys.
    is_one_of_several: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The keys of the groups [`KeyGroup::Changed`] and [`KeyGroup::Unchanged`].
    queues: [Option<RowQueue>; 2],
    /// The lowest hashes of the snapshot's keys, and of the earlier snapshot's.
    samples: [BTreeSet<u64>; 2],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyGroup {
    /// The keys that are new, changed or rejected.
    Changed,
    Unchanged,
    /// The keys of the earlier snapshot, which are only sampled.
    Before,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.stage)
    }
}

impl Snapshot {
    /// `fields` are the columns of the changes.
    pub fn new(stage: &str, before_sources: Vec<usize>, fields: &[Field]) -> Snapshot {
        let columns = fields.iter().enumerate().map(|(position, field)| (field.lineage, KeyPart::Column(position)));
        Snapshot { stage: stage.to_owned(), before_sources, columns: columns.collect(), requests: Arc::default() }
    }

    fn part(&self, field: &Field) -> Option<KeyPart> {
        let known = self.columns.iter().find(|(lineage, _)| *lineage == field.lineage).map(|(_, part)| part.clone());
        field.constant.clone().map(|value| KeyPart::Constant(field.kind, value)).or(known)
    }

    /// Returns the snapshot for the link that a funnel makes of `input` and others.
    pub fn funnelled(&self, input: &Schema, output: &Schema) -> Snapshot {
        let column = |field: &Field| Some((output.fields[output.position(&field.name)?].lineage, self.part(field)?));
        Snapshot { columns: input.fields.iter().filter_map(column).collect(), ..self.clone() }
    }

    /// Asks for the values that the snapshot's rows would have in `key`. The error is a column that does not tell.
    pub fn request<'a>(&self, key: &'a [Field], is_one_of_several: bool) -> Result<Arc<SnapshotKeys>, &'a Field> {
        let parts = key.iter().map(|field| self.part(field).ok_or(field)).collect::<Result<_, _>>()?;
        let keys = Arc::new(SnapshotKeys { parts, is_one_of_several, state: Mutex::default() });
        lock(&self.requests).push(keys.clone());
        Ok(keys)
    }

    pub fn requests(&self) -> Vec<Arc<SnapshotKeys>> {
        lock(&self.requests).clone()
    }
}

impl SnapshotKeys {
    /// Returns the positions, among the columns of the changes, of those that [`add`](Self::add) is to be given.
    pub fn positions(&self) -> Vec<usize> {
        let position = |part: &KeyPart| if let KeyPart::Column(position) = part { Some(*position) } else { None };
        self.parts.iter().filter_map(position).collect()
    }

    /// Notes the keys of some rows. They are only sampled, unless this snapshot `may_delete` a key or is one of several.
    pub fn add(&self, group: KeyGroup, mut batch: Batch, may_delete: bool, context: &StageContext) -> Result {
        batch.rows = Column::rows_without_null(&batch.columns, &batch.rows);
        for (position, part) in self.parts.iter().enumerate() {
            if let KeyPart::Constant(kind, value) = part {
                let mut column = Column::blank(*kind, 1);
                column.set(0, value.get());
                batch.columns.insert(position, Arc::new(column.take(&vec![0; batch.positions()])));
            }
        }
        let mut buffer = Vec::new();
        let hashes: Vec<u64> = batch.rows.iter().map(|&row| folded_hash(&batch.columns, row, &mut buffer)).collect();
        let State { queues, samples } = &mut *lock(&self.state);
        let sample = &mut samples[usize::from(group == KeyGroup::Before)];
        for hash in hashes {
            if sample.len() < SAMPLE_KEYS {
                sample.insert(hash);
            } else if sample.last() > Some(&hash) && sample.insert(hash) {
                sample.pop_last();
            }
        }
        let may_be_needed = may_delete || self.is_one_of_several;
        let Some(queue) = queues.get_mut(group as usize).filter(|_| may_be_needed) else { return Ok(()) };
        let new_queue = || {
            let codec = context.codec(batch.columns.iter().map(|column| column.kind).collect());
            RowQueue::new(&context.store, RowCodec { usage: RowUsage { values: true, originals: false }, ..codec })
        };
        queue.get_or_insert_with(new_queue).push(&Batch { reasons: None, ..batch.clone() })
    }

    /// Takes some of the keys of a group, in no particular order.
    pub fn pop(&self, group: KeyGroup) -> Result<Option<Batch>> {
        lock(&self.state).queues.get_mut(group as usize).and_then(Option::as_mut).map_or(Ok(None), RowQueue::pop)
    }

    /// Returns the hashes of some keys of both snapshots. Two samples of much the same keys have most hashes in common.
    pub fn sample(&self) -> Vec<u64> {
        let [after, before] = &lock(&self.state).samples;
        after.union(before).copied().collect()
    }
}

/// Hashes a key in lower case and without trailing spaces. Receipts store these hashes, so they must not change.
pub fn folded_hash(keys: &[Arc<Column>], row: u32, buffer: &mut Vec<u8>) -> u64 {
    buffer.clear();
    for key in keys {
        let start = buffer.len();
        key.write_plain(row as usize, buffer);
        if buffer[start..].is_ascii() {
            buffer[start..].make_ascii_lowercase();
        } else {
            let folded = String::from_utf8_lossy(&buffer.split_off(start)).to_lowercase();
            buffer.extend_from_slice(folded.as_bytes());
        }
        while buffer.pop_if(|byte| *byte == b' ').is_some() {}
        // No text holds this byte.
        buffer.push(0xff);
    }
    ContentHash::of(buffer).short()
}
