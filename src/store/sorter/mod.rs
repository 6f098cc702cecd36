//! A stable external sort of keyed entries.
//!
//! Entries are sorted in runs of a few megabytes, while input is still arriving. Runs go to a spool, and are merged as
//! they are read. A run that continues the one before joins it, so ordered input is never merged.

mod entries;
mod merge;

use std::sync::Arc;

use self::entries::SortedRun;
pub use self::entries::{EntryBlock, SortedBlock};
use self::merge::{Merge, Run};
use super::spool::Spool;
use super::{Reservation, Store};
use crate::batch::varint;
use crate::diagnostic::Result;
use crate::workers::{Pipeline, Workers};

const MAX_RUN_BYTES: usize = 8 << 20;
const MAX_BLOCK_BYTES: usize = 64 << 10;
/// A range of keys must stay well within the 32 bits of an offset.
const MAX_MERGE_BYTES: usize = 1 << 30;
/// How many blocks make a range of keys, which then fits in the processor's cache.
const BLOCKS_PER_RANGE: usize = 8;
/// The most runs that are sorted at once. With more, each would have to be smaller.
const MAX_RUNS_AT_ONCE: usize = 16;

pub struct Sorter {
    spool: Spool,
    workers: Workers,
    /// The memory that its sizes are taken from.
    budget: usize,
    unsorted: EntryBlock,
    sorting: Pipeline<SortedRun>,
    runs: Runs,
    run_bytes: usize,
    block_bytes: usize,
    reservation: Reservation,
}

#[derive(Default)]
struct Runs {
    runs: Vec<Run>,
    last_key: Vec<u8>,
    largest_block: usize,
}

impl Runs {
    fn add(&mut self, SortedRun { blocks, last_key }: SortedRun, spool: &mut Spool) -> Result {
        let Some(first) = blocks.first() else { return Ok(()) };
        let continued = self.runs.pop_if(|_| *varint::take_bytes(&mut &first[..]) >= *self.last_key);
        let mut run = continued.unwrap_or_default();
        for block in blocks {
            self.largest_block = self.largest_block.max(block.len());
            run.push_back(spool.put(&block)?);
        }
        self.runs.push(run);
        self.last_key = last_key;
        Ok(())
    }
}

impl Sorter {
    /// Makes a sorter that works on the thread that calls it.
    pub fn new(store: &Arc<Store>) -> Sorter {
        Sorter::one_of(1, store)
    }

    /// Makes one of `count` sorters, which together take the memory of one.
    pub fn one_of(count: usize, store: &Arc<Store>) -> Sorter {
        Sorter::with(store, store.budget / count, Workers::new(1))
    }

    /// Makes a sorter that hands its work to the workers, and so must not be called by one of them.
    pub fn on_workers(store: &Arc<Store>) -> Sorter {
        Sorter::with(store, store.budget, store.workers.clone())
    }

    fn with(store: &Arc<Store>, budget: usize, workers: Workers) -> Sorter {
        let runs_at_once = workers.count().min(MAX_RUNS_AT_ONCE);
        let run_bytes = (budget / 32).min(budget / 8 / runs_at_once).clamp(256, MAX_RUN_BYTES);
        Sorter {
            spool: Spool::new(store),
            sorting: Pipeline::with_depth(&workers, runs_at_once),
            workers,
            budget,
            unsorted: EntryBlock::default(),
            runs: Runs::default(),
            run_bytes,
            block_bytes: (run_bytes / 64).min(MAX_BLOCK_BYTES),
            reservation: store.reserve(1),
        }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], payload: &[u8]) -> Result {
        self.unsorted.push(key, payload);
        if self.unsorted.size() >= self.run_bytes { self.end_run() } else { Ok(()) }
    }

    /// Adds entries that another thread has made.
    pub fn extend(&mut self, entries: &EntryBlock) -> Result {
        self.unsorted.extend(entries, 0..entries.len());
        if self.unsorted.size() >= self.run_bytes { self.end_run() } else { Ok(()) }
    }

    fn has_runs(&self) -> bool {
        !self.runs.runs.is_empty() || !self.sorting.is_empty()
    }

    /// Passes the payloads of the keys below `bound` to `emit`, in order, and forgets them. The caller promises that no
    /// later key is below `bound`. Once a run has been written, all entries wait for [`Sorter::finish`] instead.
    pub fn release(&mut self, bound: &[u8], mut emit: impl FnMut(&[u8]) -> Result) -> Result {
        if self.has_runs() || (0..self.unsorted.len()).all(|entry| self.unsorted.key(entry) >= bound) {
            return Ok(());
        }
        for (key, payload) in std::mem::take(&mut self.unsorted).sort().iter() {
            if key < bound { emit(payload)? } else { self.unsorted.push(key, payload) }
        }
        Ok(())
    }

    fn end_run(&mut self) -> Result {
        let entries = std::mem::take(&mut self.unsorted);
        let block_bytes = self.block_bytes;
        // If the blocks of all runs ended at like keys, some ranges would be empty and others huge.
        let first_bytes = block_bytes * (1 + (self.runs.runs.len() + self.sorting.len()) % 16) / 16;
        self.sorting.submit(move || entries.sort().into_run(first_bytes.max(1), block_bytes));
        while let Some(run) = self.sorting.pop_ready() {
            self.runs.add(run, &mut self.spool)?;
        }
        self.reservation.resize((1 + self.sorting.len()) * self.run_bytes);
        Ok(())
    }

    /// Passes all entries to `emit` in order, in blocks for [`Sorter::import_run`]. Each block starts with its last
    /// key.
    pub fn export_runs(&mut self, emit: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        let block_bytes = self.block_bytes;
        let export = |SortedRun { blocks, .. }| {
            blocks.into_iter().map(EntryBlock::parse).try_for_each(|block| {
                let mut exported = Vec::new();
                varint::put_bytes(&mut exported, block.key(block.len() - 1));
                exported.extend_from_slice(&block.bytes);
                emit(&exported)
            })
        };
        self.finish()?.for_each_block(move |block| block.into_run(block_bytes, block_bytes), export)
    }

    /// Adds a block that another sorter has exported. Among equal keys, its entries come after all earlier ones.
    pub fn import_run(&mut self, mut block: &[u8]) -> Result {
        let last_key = varint::take_bytes(&mut block).to_vec();
        self.runs.add(SortedRun { blocks: vec![block.to_vec()], last_key }, &mut self.spool)
    }

    /// Returns all entries in order, and leaves the sorter empty.
    pub fn finish(&mut self) -> Result<Sorted> {
        let first =
            if self.has_runs() { self.end_run().map(|()| None)? } else { Some(std::mem::take(&mut self.unsorted)) };
        while let Some(run) = self.sorting.pop() {
            self.runs.add(run, &mut self.spool)?;
        }
        let merge = self.merge()?;
        let empty = Sorter::with(self.spool.store(), self.budget, self.workers.clone());
        let Sorter { spool, workers, reservation, .. } = std::mem::replace(self, empty);
        let block = first.map(EntryBlock::sort).unwrap_or_default();
        let mut sorted = Sorted { block, place: 0, merge, spool, workers, _reservation: reservation };
        sorted.load().map(|()| sorted)
    }

    /// Starts the merge of all runs. If a block of each does not fit in memory, it first merges them into fewer.
    fn merge(&mut self) -> Result<Merge> {
        let Runs { mut runs, largest_block, .. } = std::mem::take(&mut self.runs);
        let block_bytes = self.block_bytes;
        let range_bytes = BLOCKS_PER_RANGE * block_bytes;
        let fan_in = ((self.budget / 8).min(MAX_MERGE_BYTES) / largest_block.max(1)).max(2);
        self.reservation.resize(runs.len().min(fan_in) * largest_block);
        while runs.len() > fan_in {
            let mut longer = Runs::default();
            while !runs.is_empty() {
                let mut merge =
                    Merge::new(runs.drain(..fan_in.min(runs.len())).collect(), range_bytes, &mut self.spool)?;
                while let Some(range) = merge.next_range(&mut self.spool)? {
                    self.sorting.submit(move || range.sort().into_run(block_bytes, block_bytes));
                    while let Some(run) = self.sorting.pop_ready() {
                        longer.add(run, &mut self.spool)?;
                    }
                }
            }
            while let Some(run) = self.sorting.pop() {
                longer.add(run, &mut self.spool)?;
            }
            runs = longer.runs;
        }
        Merge::new(runs, range_bytes, &mut self.spool)
    }
}

/// The entries of a finished sorter, which are merged as they are read.
pub struct Sorted {
    block: SortedBlock,
    /// The place in `block` of the first entry that is left.
    place: usize,
    merge: Merge,
    spool: Spool,
    workers: Workers,
    _reservation: Reservation,
}

impl Sorted {
    /// Returns the key and the payload of the first entry that is left.
    #[inline]
    pub fn peek(&self) -> Option<(&[u8], &[u8])> {
        self.block.get(self.place)
    }

    #[inline]
    pub fn advance(&mut self) -> Result {
        self.place += 1;
        self.load()
    }

    /// Goes on to the next range of keys, if the last has no entries left.
    #[inline]
    fn load(&mut self) -> Result {
        if self.place >= self.block.len()
            && let Some(range) = self.merge.next_range(&mut self.spool)?
        {
            self.block = range.sort();
            self.place = 0;
        }
        Ok(())
    }

    /// Passes what `convert` makes of each block of entries to `take`, in order. The sorter's workers do the converting.
    /// No entry must have been taken yet.
    pub fn for_each_block<T: Send + 'static>(
        mut self,
        convert: impl Fn(SortedBlock) -> T + Clone + Send + 'static,
        mut take: impl FnMut(T) -> Result,
    ) -> Result {
        let mut converting = Pipeline::new(&self.workers);
        converting.push_done(convert(self.block));
        while let Some(range) = self.merge.next_range(&mut self.spool)? {
            let convert = convert.clone();
            converting.submit(move || convert(range.sort()));
            std::iter::from_fn(|| converting.pop_ready()).try_for_each(&mut take)?;
        }
        std::iter::from_fn(|| converting.pop()).try_for_each(take)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(60))]

        #[test]
        fn any_budget_gives_a_stable_sort(
            mut keys in prop::collection::vec("(aaaaaaaaaa)?[\0ab]{0,3}", 0..600),
            budget in prop::sample::select(vec![1, 20_000, 1 << 30]),
            presorted in 0..600_usize,
            threads in 1..4_usize,
        ) {
            let presorted = presorted.min(keys.len());
            keys[..presorted].sort();
            let mut entries: Vec<(Vec<u8>, Vec<u8>)> = keys.iter().zip(0..).map(|(key, n)| (key.clone().into(), format!("{n}").into())).collect();
            let mut sorter = Sorter::on_workers(&Store::with_workers(budget, std::env::temp_dir(), 1, Workers::new(threads)));
            for (key, payload) in &entries { sorter.push(key, payload).unwrap(); }
            let mut sorted = sorter.finish().unwrap();
            let mut found = Vec::new();
            while let Some((key, payload)) = sorted.peek() {
                found.push((key.to_vec(), payload.to_vec()));
                sorted.advance().unwrap();
            }
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            prop_assert_eq!(found, entries);
        }

        #[test]
        fn releasing_early_changes_nothing(
            offsets in prop::collection::vec(0..30_u16, 0..600),
            budget in prop::sample::select(vec![1, 50_000, 1 << 30]),
        ) {
            let mut entries: Vec<(u16, u16)> = offsets.iter().zip(0..).map(|(offset, n)| (n / 2 + offset, n)).collect();
            let mut sorter = Sorter::new(&Store::new(budget, std::env::temp_dir(), 1));
            let mut found = Vec::new();
            for &(key, n) in &entries {
                sorter.push(&key.to_be_bytes(), &n.to_be_bytes()).unwrap();
                if n % 7 == 0 {
                    sorter.release(&(n / 2).to_be_bytes(), |payload| { found.extend_from_slice(payload); Ok(()) }).unwrap();
                }
            }
            prop_assert!(budget < 1 << 30 || entries.len() < 100 || !found.is_empty());
            let mut sorted = sorter.finish().unwrap();
            while let Some((_, payload)) = sorted.peek() {
                found.extend_from_slice(payload);
                sorted.advance().unwrap();
            }
            entries.sort_unstable();
            prop_assert_eq!(found, entries.iter().flat_map(|(_, n)| n.to_be_bytes()).collect::<Vec<u8>>());
        }
    }
}
