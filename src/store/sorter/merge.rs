//! Merges sorted runs by cutting them into ranges of keys. The cutting is done in order and costs little, and each range
//! can then be sorted on any thread.
//!
//! The next block is always read from the run whose blocks so far end at the least key. All entries up to that key have
//! therefore been read, from every run, and they make the next range. Of equal keys, the earlier run's come first.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::entries::{EntryBlock, SortedBlock};
use crate::diagnostic::Result;
use crate::interrupt;
use crate::store::{Block, Spool};

pub type Run = VecDeque<Block>;

#[derive(Default)]
pub struct Merge {
    cursors: Vec<RunCursor>,
    /// The runs that have unread blocks, each by the last key that has been read from it.
    unread: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    /// How much is read for each range.
    range_bytes: usize,
}

struct RunCursor {
    unread: Run,
    /// The blocks that have entries left, and how many entries of the first have been taken.
    blocks: VecDeque<Arc<EntryBlock>>,
    taken: usize,
}

/// Parts of blocks, in the order of their runs.
pub struct KeyRange(Vec<(Arc<EntryBlock>, Range<usize>)>);

impl Merge {
    pub fn new(runs: Vec<Run>, range_bytes: usize, spool: &mut Spool) -> Result<Merge> {
        let cursors = runs.into_iter().map(|unread| RunCursor { unread, blocks: VecDeque::new(), taken: 0 }).collect();
        let mut merge = Merge { cursors, unread: BinaryHeap::new(), range_bytes };
        (0..merge.cursors.len()).try_for_each(|run| merge.read_block(run, spool).map(drop))?;
        Ok(merge)
    }

    /// Reads the next block of a run, and returns its size.
    fn read_block(&mut self, run: usize, spool: &mut Spool) -> Result<usize> {
        let cursor = &mut self.cursors[run];
        let Some(block) = cursor.unread.pop_front() else { return Ok(0) };
        let block = EntryBlock::parse(spool.take(block)?);
        if !cursor.unread.is_empty() {
            self.unread.push(Reverse((block.key(block.len() - 1).to_vec(), run)));
        }
        let size = block.bytes.len();
        cursor.blocks.push_back(Arc::new(block));
        Ok(size)
    }

    pub fn next_range(&mut self, spool: &mut Spool) -> Result<Option<KeyRange>> {
        interrupt::check()?;
        let mut read = 0;
        while read < self.range_bytes
            && let Some(Reverse((_, run))) = self.unread.pop()
        {
            read += self.read_block(run, spool)?;
        }
        let bound = self.unread.peek().map(|Reverse((key, run))| (&key[..], *run));
        let mut parts = Vec::new();
        for (run, cursor) in self.cursors.iter_mut().enumerate() {
            cursor.take_while(|key| bound.is_none_or(|bound| (key, run) <= bound), &mut parts);
        }
        Ok((!parts.is_empty()).then_some(KeyRange(parts)))
    }
}

impl RunCursor {
    fn take_while(&mut self, is_in_range: impl Fn(&[u8]) -> bool, parts: &mut Vec<(Arc<EntryBlock>, Range<usize>)>) {
        while let Some(block) = self.blocks.front() {
            let end = block.partition_point(self.taken, &is_in_range);
            if end > self.taken {
                parts.push((block.clone(), self.taken..end));
            }
            if end < block.len() {
                self.taken = end;
                return;
            }
            self.blocks.pop_front();
            self.taken = 0;
        }
    }
}

impl KeyRange {
    pub fn sort(self) -> SortedBlock {
        let mut all = EntryBlock::default();
        self.0.into_iter().for_each(|(block, entries)| all.extend(&block, entries));
        all.sort()
    }
}
