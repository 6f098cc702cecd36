//! Chunks that wait for the end of a group, since its trailer may yet reject it.
//!
//! The newest few wait as they are, which is enough for groups of an ordinary size. Older ones go to a spool as their
//! bytes and record table, which is far less than their rows would take, and are decoded again when their turn comes.
//! In a [speculative](Speculation) pass, the chunks of a long group stop waiting for it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::batch::{Chunk, Extent, Files, Record, varint};
use crate::diagnostic::{Result, RunError};
use crate::hierarchy::chunk::RecordChunk;
use crate::hierarchy::decoded::DecodedChunk;
use crate::hierarchy::verdicts::Verdicts;
use crate::operator::speculation::PresumedGroups;
use crate::operator::{Speculation, StageContext};
use crate::store::{Block, Spool};
use crate::workers::Pipeline;

const MAX_CHUNKS_IN_MEMORY: usize = 2;
/// A group is long once the chunks that wait for it fill the budget divided by this.
const LONG_GROUP_DIVISOR: usize = 64;

/// A chunk waits for the open groups whose headers stand on its last line or above it.
type LastLine = u64;

type Serialized = (LastLine, Vec<u8>);

/// A chunk that waits no longer.
pub enum Waited {
    InMemory(RecordChunk, DecodedChunk),
    /// It must be decoded again. The range has its new records.
    Spooled(Arc<Chunk>, Range<u32>),
}

pub struct WaitingChunks {
    files: Files,
    file: u32,
    spool: Spool,
    older: VecDeque<(LastLine, Block)>,
    /// The chunks between `older` and `newer`, of which the workers are making blocks.
    spooling: Pipeline<Serialized>,
    newer: VecDeque<(LastLine, RecordChunk, DecodedChunk)>,
    /// The outermost open group that is not presumed sound.
    awaited: Option<u64>,
    /// The size of the chunks that have waited for that group.
    awaited_bytes: usize,
    speculation: Option<Arc<Speculation>>,
    presumed: PresumedGroups,
}

impl WaitingChunks {
    pub fn new(context: &StageContext, file: u32) -> WaitingChunks {
        WaitingChunks {
            files: context.files.clone(),
            file,
            spool: Spool::new(&context.store),
            older: VecDeque::new(),
            spooling: Pipeline::new(&context.workers.for_streaming()),
            newer: VecDeque::new(),
            awaited: None,
            awaited_bytes: 0,
            speculation: context.speculation.clone(),
            presumed: PresumedGroups::default(),
        }
    }

    /// Adds a chunk, and moves the oldest one in memory to the spool if there are too many. `open` has the groups that
    /// may yet be rejected, outermost first.
    pub fn push(
        &mut self,
        open: &[u64],
        records: RecordChunk,
        decoded: DecodedChunk,
        verdicts: &mut Verdicts,
    ) -> Result {
        self.presumed.confirm(verdicts)?;
        self.presumed.retain(open);
        self.await_outermost(open, records.chunk.bytes.len());
        let last_line = records.in_order().last().map_or(0, |index| records.chunk.record(index).line);
        self.newer.push_back((last_line, records, decoded));
        let is_full = self.newer.len() > MAX_CHUNKS_IN_MEMORY;
        if let Some((last_line, oldest, decoded)) = self.newer.pop_front_if(|_| is_full) {
            let verdicts = take_verdicts(&oldest, verdicts)?;
            self.spooling.submit(move || {
                drop(decoded);
                (last_line, serialize(&oldest, &verdicts))
            });
        }
        self.spool_blocks(Pipeline::pop_ready)
    }

    /// Chooses the group to wait for, now that a chunk of `bytes` has been added.
    fn await_outermost(&mut self, open: &[u64], bytes: usize) {
        let outermost = open.iter().copied().find(|&group| !self.presumed.contains(group));
        self.awaited_bytes = if outermost == self.awaited { self.awaited_bytes + bytes } else { 0 };
        self.awaited = outermost;
        if let Some((group, speculation)) = outermost.zip(self.speculation.as_deref())
            && self.awaited_bytes > self.spool.store().budget / LONG_GROUP_DIVISOR
        {
            self.presumed.add(group, speculation);
            self.await_outermost(open, 0);
        }
    }

    fn spool_blocks(&mut self, pop: fn(&mut Pipeline<Serialized>) -> Option<Serialized>) -> Result {
        while let Some((last_line, bytes)) = pop(&mut self.spooling) {
            self.older.push_back((last_line, self.spool.put(&bytes)?));
        }
        Ok(())
    }

    /// Takes the oldest chunk, unless it must wait on.
    pub fn pop(&mut self, verdicts: &mut Verdicts) -> Result<Option<Waited>> {
        let awaited = self.awaited;
        let is_free = |last_line: LastLine| awaited.is_none_or(|group| last_line < group);
        if self.older.is_empty() {
            self.spool_blocks(Pipeline::pop)?;
        }
        let waited = if self.older.is_empty() {
            let free = self.newer.pop_front_if(|(last_line, ..)| is_free(*last_line));
            free.map(|(_, records, decoded)| Waited::InMemory(records, decoded))
        } else if let Some((_, block)) = self.older.pop_front_if(|(last_line, _)| is_free(*last_line)) {
            let block = self.spool.take(block)?;
            Some(self.deserialize(&block, verdicts)?)
        } else {
            None
        };
        self.presumed.confirm(verdicts).map(|()| waited)
    }

    /// Reverses [`serialize`], and puts the chunk's verdicts back before any that its groups have had since.
    fn deserialize(&self, mut block: &[u8], verdicts: &mut Verdicts) -> Result<Waited> {
        let input = &mut block;
        let stored: Verdicts =
            serde_json::from_slice(varint::take_bytes(input)).map_err(|error| RunError::new(error.to_string()))?;
        for (group, earlier) in stored {
            verdicts.entry(group).or_default().splice(..0, earlier);
        }
        let bytes = Arc::new(varint::take_bytes(input).to_vec());
        let new = 0..varint::take(input) as u32;
        let mut records = Vec::new();
        let mut previous = Record::NONE;
        while !input.is_empty() {
            let start = previous.bytes.end.wrapping_add(varint::take(input) as u32);
            let end = start + varint::take(input) as u32;
            let line = previous.line.wrapping_add(varint::take(input));
            let parent = (varint::take(input) as u32).wrapping_sub(1);
            let class = varint::take(input);
            previous =
                Record { bytes: Extent { start, end }, line, file: self.file, parent, ..Record::of_class(class) };
            records.push(previous);
        }
        let chunk = Chunk { files: self.files.clone(), bytes, records, one_file: true };
        Ok(Waited::Spooled(Arc::new(chunk), new))
    }
}

/// Takes out the verdicts on the groups that start in a chunk, which go to the spool with it.
fn take_verdicts(records: &RecordChunk, verdicts: &mut Verdicts) -> Result<Vec<u8>> {
    let RecordChunk { chunk, new, .. } = records;
    let first = chunk.records.first().map_or(1, |record| record.line);
    let last = new.clone().last().map_or(0, |index| chunk.record(index).line);
    let moved: Verdicts = verdicts.extract_if(first.., |&group, _| group <= last).collect();
    serde_json::to_vec(&moved).map_err(|error| RunError::new(error.to_string()))
}

/// Turns a chunk and its verdicts into a block for the spool.
fn serialize(RecordChunk { chunk, new, .. }: &RecordChunk, verdicts: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(2 * chunk.bytes.len());
    varint::put_bytes(&mut bytes, verdicts);
    varint::put_bytes(&mut bytes, &chunk.bytes);
    varint::put(&mut bytes, new.end.into());
    let mut previous = Record::NONE;
    for record in &chunk.records {
        varint::put(&mut bytes, record.bytes.start.wrapping_sub(previous.bytes.end).into());
        varint::put(&mut bytes, record.bytes.len() as u64);
        varint::put(&mut bytes, record.line.wrapping_sub(previous.line));
        varint::put(&mut bytes, record.parent.wrapping_add(1).into());
        varint::put(&mut bytes, record.class());
        previous = *record;
    }
    bytes
}
