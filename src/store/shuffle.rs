//! Lets a stage look at all rows of a key together, and then have the rows back in their own order.
//!
//! The rows wait in a queue, and only an *entry* for each, which is its key and some values, goes to the partition of
//! that key. The stage works through one partition at a time, and gives each entry an *answer*. A partition keeps its
//! entries in the order of their rows, so a row that leaves the queue takes the next answer of its partition.
//!
//! The entries of one batch and one partition travel together as a *segment*, and so do their answers. All that must
//! be done in order is therefore to copy segments, and the work for each row can be done on any thread.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::key::partition_of;
use super::{Block, Partitions, RowCodec, Spool, Store};
use crate::batch::{Batch, Extent, Text, varint};
use crate::diagnostic::Result;
use crate::interrupt;

/// The route of a row that has no key. Any other route is the number of a partition.
const NO_KEY: u8 = u8::MAX;
/// What a hash table needs for an entry, besides two copies of its bytes.
const TABLE_BYTES_PER_ENTRY: usize = 96;

/// Keys and values, which have a meaning only at `rows`.
pub struct Entries {
    pub keys: Text,
    pub values: Text,
    pub rows: Vec<u32>,
}

pub struct Shuffle {
    codec: RowCodec,
    spool: Spool,
    /// A block for each batch, with the routes of its rows and then the rows.
    waiting: VecDeque<Block>,
    entries: Mutex<Partitions>,
    answers: Mutex<Partitions>,
    table_bytes: Vec<usize>,
}

/// A batch that is ready to be [pushed](Shuffle::push).
pub struct Packed {
    block: Vec<u8>,
    segments: Vec<u8>,
    /// For each partition that has a segment: its number, its number of entries, and its place in `segments`.
    places: Vec<(usize, usize, Range<usize>)>,
}

/// A batch that has left the queue, and is yet to be [unpacked](Shuffle::unpack).
pub struct Answered {
    block: Vec<u8>,
    segments: Vec<u8>,
    /// Where the answers of each partition start in `segments`.
    starts: Vec<usize>,
}

fn lock(partitions: &Mutex<Partitions>) -> MutexGuard<'_, Partitions> {
    partitions.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shuffle {
    pub const PARTITIONS: usize = NO_KEY as usize;

    pub fn new(store: &Arc<Store>, codec: RowCodec) -> Shuffle {
        Shuffle {
            codec,
            spool: Spool::new(store),
            waiting: VecDeque::new(),
            entries: Mutex::new(Partitions::new(store)),
            answers: Mutex::new(Partitions::new(store)),
            table_bytes: vec![0; Shuffle::PARTITIONS],
        }
    }

    /// Estimates for each partition how much memory a table of its entries takes.
    pub fn table_bytes(&self) -> &[usize] {
        &self.table_bytes
    }

    /// A row of the batch that has no entry gets an empty answer.
    pub fn pack(&self, batch: &Batch, entries: &Entries) -> Packed {
        let mut route_at = vec![NO_KEY; batch.positions()];
        let mut ends = [0; Shuffle::PARTITIONS];
        for &row in &entries.rows {
            let partition = partition_of(entries.keys.get(row as usize), Shuffle::PARTITIONS);
            route_at[row as usize] = partition as u8;
            ends[partition] += 1;
        }
        let counts = ends;
        let mut start = 0;
        for end in &mut ends {
            start += std::mem::replace(end, start);
        }
        let mut by_partition = vec![0; entries.rows.len()];
        for &row in &entries.rows {
            let end = &mut ends[usize::from(route_at[row as usize])];
            by_partition[*end] = row as usize;
            *end += 1;
        }

        let mut segments = Vec::with_capacity(entries.values.data.len() + 16 * entries.rows.len());
        let mut places = Vec::new();
        for (partition, (count, end)) in counts.into_iter().zip(ends).enumerate().filter(|(_, (count, _))| *count > 0) {
            let start = segments.len();
            for &row in &by_partition[end - count..end] {
                varint::put_bytes(&mut segments, entries.keys.get(row));
                varint::put_bytes(&mut segments, entries.values.get(row));
            }
            places.push((partition, count, start..segments.len()));
        }
        let mut block = Vec::with_capacity(32 * batch.rows.len());
        varint::put(&mut block, batch.rows.len() as u64);
        block.extend(batch.rows.iter().map(|&row| route_at[row as usize]));
        for &row in &batch.rows {
            self.codec.encode(batch, row as usize, &mut block);
        }
        Packed { block, segments, places }
    }

    pub fn push(&mut self, packed: Packed) -> Result {
        self.waiting.push_back(self.spool.put(&packed.block)?);
        let mut entries = lock(&self.entries);
        for (partition, count, place) in packed.places {
            self.table_bytes[partition] += 2 * place.len() + count * TABLE_BYTES_PER_ENTRY;
            entries.push(partition, &[&packed.segments[place]])?;
        }
        Ok(())
    }

    /// Shows a partition's entries, some at a time and in order. They stay where they are.
    pub fn visit(&self, partition: usize, mut see: impl FnMut(&Entries) -> Result) -> Result {
        for index in 0.. {
            interrupt::check()?;
            let Some(block) = lock(&self.entries).copy_block(partition, index)? else { break };
            see(&parse(block).0)?;
        }
        Ok(())
    }

    /// Takes a partition's entries, some at a time and in order. `answer` gives a text for each of their rows.
    pub fn answer(&self, partition: usize, mut answer: impl FnMut(&Entries) -> Text) -> Result {
        let mut segment = Vec::new();
        loop {
            let block = lock(&self.entries).pop_block(partition)?;
            if block.is_empty() {
                return Ok(());
            }
            let (entries, segment_ends) = parse(block);
            let answers = answer(&entries);
            let mut start = 0;
            for end in segment_ends {
                segment.clear();
                (start..end).for_each(|row| varint::put_bytes(&mut segment, answers.get(row)));
                lock(&self.answers).push(partition, &[&segment])?;
                start = end;
            }
        }
    }

    /// Takes the next batch from the queue. All partitions must have been answered.
    pub fn pop(&mut self) -> Result<Option<Answered>> {
        let Some(block) = self.waiting.pop_front() else { return Ok(None) };
        let block = self.spool.take(block)?;
        let mut is_used = [false; Shuffle::PARTITIONS + 1];
        for &route in varint::take_bytes(&mut &block[..]) {
            is_used[usize::from(route)] = true;
        }
        let mut answers = lock(&self.answers);
        let mut segments = Vec::new();
        let mut starts = vec![0; Shuffle::PARTITIONS];
        for partition in (0..Shuffle::PARTITIONS).filter(|&partition| is_used[partition]) {
            starts[partition] = segments.len();
            segments.extend_from_slice(answers.pop(partition)?);
        }
        Ok(Some(Answered { block, segments, starts }))
    }

    /// Returns the rows of a batch, and the answer for each.
    pub fn unpack(&self, Answered { block, segments, mut starts }: Answered) -> Option<(Batch, Text)> {
        let mut rows = &block[..];
        let next_answer = |&route: &u8| {
            let Some(start) = starts.get_mut(usize::from(route)) else { return Extent::default() };
            next_string(&segments, start)
        };
        let extents = varint::take_bytes(&mut rows).iter().map(next_answer).collect();
        Some((self.codec.decode(rows)?, Text::new(Arc::new(segments), extents)))
    }
}

/// Returns the place of the string that follows its length at `offset`, and moves `offset` past it.
#[inline]
fn next_string(bytes: &[u8], offset: &mut usize) -> Extent {
    let mut rest = &bytes[*offset..];
    let length = varint::take_bytes(&mut rest).len();
    *offset = bytes.len() - rest.len();
    Extent::new(*offset - length, *offset)
}

/// Returns the entries in a block of segments, and the number of the entry after each segment.
fn parse(block: Vec<u8>) -> (Entries, Vec<usize>) {
    let mut keys = Vec::with_capacity(block.len() / 16);
    let mut values = Vec::with_capacity(block.len() / 16);
    let mut segment_ends = Vec::new();
    let mut offset = 0;
    while offset < block.len() {
        let mut next = next_string(&block, &mut offset).start as usize;
        while next < offset {
            keys.push(next_string(&block, &mut next));
            values.push(next_string(&block, &mut next));
        }
        segment_ends.push(keys.len());
    }
    let rows = (0..keys.len() as u32).collect();
    let data = Arc::new(block);
    (Entries { keys: Text::new(data.clone(), keys), values: Text::new(data, values), rows }, segment_ends)
}
