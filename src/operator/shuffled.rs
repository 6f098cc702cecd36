//! Runs a [`Shuffle`] of one input on the workers.

use std::sync::Arc;

use super::{Deferred, Emitter, StageContext};
use crate::batch::{Batch, Text};
use crate::diagnostic::Result;
use crate::store::{Entries, RowCodec, Shuffle};
use crate::workers::Workers;

/// How many batches each worker is given at a time.
const BATCHES_PER_WORKER: usize = 2;

/// The rows of one input. A stage pushes them all, answers for each partition, and then drains them.
pub struct ShuffledInput {
    shuffle: Shuffle,
    entries_of: Box<dyn Fn(&Batch) -> Entries + Send + Sync>,
    pending: Vec<Batch>,
    workers: Arc<Workers>,
}

impl ShuffledInput {
    pub fn new(
        context: &StageContext,
        codec: RowCodec,
        entries_of: impl Fn(&Batch) -> Entries + Send + Sync + 'static,
    ) -> ShuffledInput {
        ShuffledInput {
            shuffle: Shuffle::new(&context.store, codec),
            entries_of: Box::new(entries_of),
            pending: Vec::new(),
            workers: context.workers.clone(),
        }
    }

    pub fn push(&mut self, batch: Batch) -> Result {
        self.pending.push(batch);
        if self.pending.len() >= BATCHES_PER_WORKER * self.workers.count() {
            self.flush()?;
        }
        Ok(())
    }

    /// Returns the shuffle, with all rows that have been pushed.
    pub fn flush(&mut self) -> Result<&Shuffle> {
        let pack = |batch: Batch| self.shuffle.pack(&batch, &(self.entries_of)(&batch));
        for packed in self.workers.map(std::mem::take(&mut self.pending), pack) {
            self.shuffle.push(packed)?;
        }
        Ok(&self.shuffle)
    }

    /// Calls `work` on any thread with each batch and its answers. What it gives reaches `out` in order.
    pub fn drain(
        &mut self,
        out: &mut dyn Emitter,
        work: impl Fn(Batch, Text, &mut dyn Emitter) -> Result + Send + Sync,
    ) -> Result {
        loop {
            let popped = std::iter::from_fn(|| self.shuffle.pop().transpose());
            let batches: Vec<_> = popped.take(BATCHES_PER_WORKER * self.workers.count()).collect::<Result<_>>()?;
            if batches.is_empty() {
                return Ok(());
            }
            let unpack_and_work = |answered| {
                let unpacked = self.shuffle.unpack(answered);
                Deferred::record(|out| unpacked.map_or(Ok(()), |(batch, answers)| work(batch, answers, out)))
            };
            self.workers.map(batches, unpack_and_work).into_iter().try_for_each(|deferred| deferred.play(out))?;
        }
    }

    /// Works like [`drain`](Self::drain), for work that gives too many rows to hold.
    pub fn drain_on_this_thread(&mut self, mut work: impl FnMut(Batch, Text) -> Result) -> Result {
        while let Some(answered) = self.shuffle.pop()? {
            self.shuffle.unpack(answered).map_or(Ok(()), |(batch, answers)| work(batch, answers))?;
        }
        Ok(())
    }
}

impl StageContext {
    /// Calls `resolve` for each partition, on as many threads as the budget has room for. Each thread is taken to hold
    /// a table of its partition's entries in `tabled`.
    pub fn for_each_partition(&self, tabled: &[&Shuffle], resolve: impl Fn(usize) -> Result + Send + Sync) -> Result {
        let bytes = |partition: usize| tabled.iter().map(|shuffle| shuffle.table_bytes()[partition]).sum();
        let largest: usize = (0..Shuffle::PARTITIONS).map(bytes).max().unwrap_or(0);
        let threads = (self.store.budget / 2 / largest.max(1)).clamp(1, self.workers.count());
        let resolve_share = |first: usize| (first..Shuffle::PARTITIONS).step_by(threads).try_for_each(&resolve);
        self.workers.map((0..threads).collect(), resolve_share).into_iter().collect()
    }
}
