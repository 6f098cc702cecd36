//! The rows that wait for the results of their windows.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::batch::{Batch, Column, Rejects};
use crate::diagnostic::Result;
use crate::store::{RowCodec, RowQueue, Store};

/// How many batches wait as they are. That is enough for a window over small groups.
const HELD_BATCHES: usize = 4;

/// A batch that a stage is working on. The rows that it has rejected so far stay with the batch, selected or not, so
/// that they leave in their order.
pub struct Work {
    pub batch: Batch,
    pub rejects: Rejects,
}

impl Work {
    /// Returns those of `rows` that are not rejected, with only the first `width` columns.
    pub fn survivors(&self, rows: &[u32], width: usize) -> Batch {
        let mut batch = self.batch.select(self.rejects.survivors(rows));
        batch.columns.truncate(width);
        batch
    }

    /// Keeps the first `count` rows and the rejects among them, and returns the others, if there are any.
    fn split_off(&mut self, count: u64) -> Option<Work> {
        let count = usize::try_from(count).ok()?;
        let first_left = *self.batch.rows.get(count)?;
        let [mut earlier, mut later] = [(); 2].map(|()| self.rejects.empty_like());
        earlier.merge(&self.rejects, |row| (row < first_left).then_some(row));
        later.merge(&self.rejects, |row| (row >= first_left).then_some(row));
        self.rejects = earlier;
        let rows = self.batch.rows.split_off(count);
        Some(Work { batch: self.batch.select(rows), rejects: later })
    }
}

pub struct Waiting {
    held: VecDeque<Work>,
    /// The rows behind those that are held. Each has its new reasons in a last column.
    queued: Option<(RowQueue, Rejects)>,
    store: Arc<Store>,
    codec: RowCodec,
}

impl Waiting {
    pub fn new(store: &Arc<Store>, codec: RowCodec) -> Waiting {
        Waiting { held: VecDeque::new(), queued: None, store: store.clone(), codec }
    }

    pub fn push(&mut self, work: Work) -> Result {
        if self.held.len() < HELD_BATCHES && self.queued.as_ref().is_none_or(|(queue, _)| queue.is_empty()) {
            self.held.push_back(work);
            return Ok(());
        }
        let Work { mut batch, rejects } = work;
        batch.rows.extend(rejects.rows());
        batch.rows.sort_unstable();
        batch.rows.dedup();
        let no_rejects = rejects.empty_like();
        batch.columns.push(Arc::new(Column::from_text(rejects.into_text(batch.positions()))));
        let (queue, _) = self.queued.get_or_insert_with(|| {
            let types = batch.columns.iter().map(|column| column.kind).collect();
            (RowQueue::new(&self.store, RowCodec { types, ..self.codec.clone() }), no_rejects)
        });
        queue.push(&batch)
    }

    /// Takes the first batch, unless it has more than `rows` rows that are not rejected. Any such rows past the first
    /// `limit` stay behind.
    pub fn pop_up_to(&mut self, rows: u64, limit: u64) -> Result<Option<Work>> {
        if self.held.is_empty()
            && let Some((queue, no_rejects)) = &mut self.queued
            && let Some(mut batch) = queue.pop()?
        {
            let mut rejects = no_rejects.empty_like();
            if let Some(reasons) = batch.columns.pop().as_deref().and_then(Column::text) {
                rejects.add_text(reasons);
            }
            batch.rows = rejects.survivors(&batch.rows);
            self.held.push_back(Work { batch, rejects });
        }
        let Some(mut work) = self.held.pop_front_if(|work| work.batch.rows.len() as u64 <= rows) else {
            return Ok(None);
        };
        if let Some(rest) = work.split_off(limit) {
            self.held.push_front(rest);
        }
        Ok(Some(work))
    }
}
