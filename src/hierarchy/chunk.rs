//! A chunk of records that have their types and parents, together with the decoder for their fields.

use std::ops::Range;
use std::sync::Arc;

use super::decoder::{Decoder, RecordCodec};
use super::editor::RawRecord;
use super::fields::Shape;
use super::tree::SKIPPED;
use crate::batch::{Chunk, Record, Rejects, Watermark};

pub struct RecordChunk {
    pub chunk: Arc<Chunk>,
    pub decoder: Arc<dyn Decoder>,
    /// The records that no earlier chunk has. The others are the headers of groups that were open, outermost first.
    pub new: Range<u32>,
}

impl RecordChunk {
    /// Makes a decoder for records that were framed before.
    pub fn reopen(chunk: Arc<Chunk>, new: Range<u32>, codec: &Arc<dyn RecordCodec>) -> RecordChunk {
        RecordChunk { decoder: codec.clone().decoder(&chunk), chunk, new }
    }

    pub fn new_records(&self) -> &[Record] {
        &self.chunk.records[self.new.start as usize..self.new.end as usize]
    }

    pub fn raw(&self, index: u32) -> RawRecord<'_> {
        RawRecord { index, bytes: self.chunk.bytes_of(self.chunk.record(index)) }
    }

    /// All records, each after its parent.
    pub fn in_order(&self) -> impl Iterator<Item = u32> + use<> {
        carried(&self.chunk, &self.new).chain(self.new.clone())
    }

    /// The reader's position after this chunk. Skipped records belong to no group, and so are left out.
    pub fn watermark(&self) -> Option<Watermark> {
        let last = self.new.clone().rfind(|&index| self.chunk.record(index).kind != SKIPPED)?;
        let outermost = self.chunk.lineage(last).last()?;
        Some(Watermark { record: self.chunk.record(last).id(), ancestor: self.chunk.record(outermost).id() })
    }

    /// The record on a line, if the chunk has it.
    pub fn index_of(&self, line: u64) -> Option<u32> {
        index_of_line(&self.chunk, &self.new, line)
    }

    /// Has the decoder reject what it cannot read. `shape_of` is given each record.
    pub fn reject_unreadable<'a>(&self, shape_of: impl Fn(&Record) -> Option<&'a Shape>, rejects: &mut Rejects) {
        let all = 0..self.chunk.records.len() as u32;
        let mut records = all.filter(|&index| self.chunk.record(index).kind != SKIPPED);
        self.decoder.reject_unreadable(&mut records, &|index| shape_of(self.chunk.record(index)), rejects);
    }
}

/// The headers that earlier chunks have too, which are all of a chunk's records but the `new` ones.
fn carried(chunk: &Chunk, new: &Range<u32>) -> impl Iterator<Item = u32> + use<> {
    (0..new.start).chain(new.end..chunk.records.len() as u32)
}

/// Finds the record on a line, among a chunk's `new` records or the headers that it carries.
pub fn index_of_line(chunk: &Chunk, new: &Range<u32>, line: u64) -> Option<u32> {
    match chunk.records[new.start as usize..new.end as usize].binary_search_by_key(&line, |record| record.line) {
        Ok(position) => Some(new.start + position as u32),
        Err(_) => carried(chunk, new).find(|&index| chunk.record(index).line == line),
    }
}
