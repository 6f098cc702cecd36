//! The results of one function, in a queue that overflows to disk. Equal results in a row are stored once.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::batch::{Batch, Column, Type, Value, varint};
use crate::diagnostic::{Result, RunError};
use crate::store::{Block, Spool, Store, put_value, take_value};

const BLOCK_BYTES: usize = 64 << 10;
/// About how many bytes of results one batch may get.
const COLUMN_BYTES: usize = 512 << 10;

/// A block is a row of runs, each of which is a number of rows and their value.
pub struct Results {
    kind: Type,
    /// How many rows have a result that has not been taken.
    rows: u64,
    /// The block that is being read, and the offset of its next run.
    front: Vec<u8>,
    offset: usize,
    /// How many rows of that run have been taken.
    taken: u64,
    blocks: VecDeque<StoredRuns>,
    back: Vec<u8>,
    /// How many rows have been given a result, taken or not.
    pushed: u64,
    spool: Spool,
}

struct StoredRuns {
    block: Block,
    bytes: usize,
    /// How many rows have their results in this block or an earlier one.
    end: u64,
}

impl Results {
    pub fn new(kind: Type, store: &Arc<Store>) -> Results {
        let spool = Spool::new(store);
        Results {
            kind,
            rows: 0,
            front: Vec::new(),
            offset: 0,
            taken: 0,
            blocks: VecDeque::new(),
            back: Vec::new(),
            pushed: 0,
            spool,
        }
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Returns how many of the next rows one batch may have, unless their results are too few to matter.
    pub fn batch_limit(&self) -> Option<u64> {
        let mut bytes = 0;
        let last = self.blocks.iter().find(|stored| {
            bytes += stored.bytes;
            bytes >= COLUMN_BYTES
        })?;
        Some(last.end - (self.pushed - self.rows))
    }

    /// Gives the next `rows` rows their result.
    #[inline]
    pub fn push(&mut self, value: Value<'_>, rows: u64) -> Result {
        if rows == 0 {
            return Ok(());
        }
        self.rows += rows;
        self.pushed += rows;
        varint::put(&mut self.back, rows);
        put_value(value, &mut self.back);
        if self.back.len() >= BLOCK_BYTES {
            let block = self.spool.put(&self.back)?;
            self.blocks.push_back(StoredRuns { block, bytes: self.back.len(), end: self.pushed });
            self.back.clear();
        }
        Ok(())
    }

    /// Takes the result of the next rows, of which there are `most` or fewer, and returns it with their number.
    #[inline]
    pub fn take(&mut self, most: u64) -> Result<(Value<'_>, u64)> {
        if self.offset == self.front.len() {
            self.front = match self.blocks.pop_front() {
                Some(stored) => self.spool.take(stored.block)?,
                None => std::mem::take(&mut self.back),
            };
            self.offset = 0;
        }
        let mut rest = &self.front[self.offset..];
        let length = varint::take(&mut rest);
        let value = take_value(self.kind, &mut rest);
        let rows = most.min(length - self.taken);
        self.rows -= rows;
        self.taken += rows;
        if self.taken == length {
            self.offset = self.front.len() - rest.len();
            self.taken = 0;
        }
        Ok((value, rows))
    }

    /// Takes the results for the rows of a batch. There must be as many.
    pub fn take_column(&mut self, batch: &Batch) -> Result<Column> {
        let mut runs = Column::blank(self.kind, 1);
        let mut run_at = vec![0; batch.positions()];
        let mut rest = &batch.rows[..];
        while !rest.is_empty() && self.rows > 0 {
            if runs.is_full() {
                return Err(RunError::new("a window function makes more than 1 GiB of text for one batch of rows"));
            }
            let (value, rows) = self.take(rest.len() as u64)?;
            let (run, later) = rest.split_at(rows as usize);
            let number = runs.len() as u32;
            runs.push(value);
            run.iter().for_each(|&row| run_at[row as usize] = number);
            rest = later;
        }
        Ok(runs.take(&run_at))
    }
}
