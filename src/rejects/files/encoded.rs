//! Writes reject files in two phases, so that shards do most of the work.
//!
//! A record's rows of reasons and its entry in the state file each start with its line in the reject file, which depends
//! on all records above it. A shard encodes everything else, and the merge puts the line in front.
//!
//! In a block, each record has its file and line in the source, its flags, its bytes, its packed reasons if its reject
//! file shows them, the rest of its entry, and the rest of each of its rows of reasons.

use std::sync::Arc;

use super::{Files, Sides, entry_of};
use crate::batch::value_format::write_int;
use crate::batch::{Chunk, Record, RecordId, fingerprint, reasons_in, varint};
use crate::diagnostic::{Result, RunError};
use crate::format::FileProfile;
use crate::operator::{SourceSpec, StageContext};
use crate::rejects::units::RejectedUnits;
use crate::rejects::{StateEntry, reasons};
use crate::store::{Block, Spool};

const CONTEXT: u64 = 1;
const MISFRAMED: u64 = 2;

/// The first phase, for sources whose records have no companions. It is given records in source order.
pub struct RecordEncoder {
    context: StageContext,
    /// For each source and record type, as in [`StateEntry`].
    levels: Vec<Vec<u8>>,
    units: RejectedUnits,
    file: Option<CurrentFile>,
    /// The last record, which may yet get reasons, and whether it belongs to a rejected unit.
    last: Option<(Record, bool)>,
    last_bytes: Vec<u8>,
    scratch: Vec<u8>,
    block: Vec<u8>,
    full_blocks: Vec<Block>,
    spool: Spool,
}

struct CurrentFile {
    index: u32,
    profile: Arc<FileProfile>,
    reasons: reasons::Rows,
    /// The lines of the headers that belong to an earlier shard, and stand above this one's records too.
    shared_lines: Vec<u64>,
}

impl CurrentFile {
    fn of(context: &StageContext, index: u32) -> Result<CurrentFile> {
        let piece = context.share.as_ref().and_then(|share| share.pieces.get(&(index as usize))?.as_ref());
        let headers = piece.iter().filter(|piece| piece.start.is_some()).flat_map(|piece| &piece.headers);
        Ok(CurrentFile {
            index,
            profile: super::profile_of(context, index as usize)?,
            reasons: reasons::Rows::of(&context.files[index as usize]),
            shared_lines: headers.map(|header| header.record.line).collect(),
        })
    }
}

impl RecordEncoder {
    pub fn new(context: &StageContext) -> RecordEncoder {
        RecordEncoder {
            context: context.clone(),
            levels: context.sources.iter().map(SourceSpec::header_levels).collect(),
            units: RejectedUnits::new(&context.sources),
            file: None,
            last: None,
            last_bytes: Vec::new(),
            scratch: Vec::new(),
            block: Vec::new(),
            full_blocks: Vec::new(),
            spool: Spool::new(&context.store),
        }
    }

    pub fn write(&mut self, chunk: &Chunk, record: &Record) -> Result {
        self.explain(&[])?;
        self.units.note_rejected(self.context.files[record.file as usize].source, record, chunk.parent_line(record));
        self.last = Some((*record, self.units.take(record)));
        chunk.bytes_of(record).clone_into(&mut self.last_bytes);
        Ok(())
    }

    /// Encodes the last record with its packed reasons.
    pub fn explain(&mut self, packed: &[u8]) -> Result {
        let Some((record, is_in_rejected_unit)) = self.last.take() else { return Ok(()) };
        let source_file = &self.context.files[record.file as usize];
        let file = match &mut self.file {
            Some(file) if file.index == record.file => file,
            other => other.insert(CurrentFile::of(&self.context, record.file)?),
        };
        // The merge may have written such a header without reasons by the time that it comes to this shard.
        if !packed.is_empty() && file.shared_lines.contains(&record.line) {
            let message =
                format!("{} line {}: a header that all shards share is rejected", source_file.label, record.line);
            return Err(RunError::of_row(message));
        }
        let codec = &file.profile.codec;
        let text = codec.text(&self.last_bytes);
        let fingerprint = fingerprint(&text);
        let entry = StateEntry {
            fingerprint,
            original: fingerprint,
            is_context: packed.is_empty() && !is_in_rejected_unit,
            is_misframed: reasons_in(packed).any(|reason| codec.is_framing_fault(reason.code)),
            ..entry_of(&record, &self.levels[source_file.source])
        };
        let flags = (CONTEXT * u64::from(entry.is_context)) | (MISFRAMED * u64::from(entry.is_misframed));
        for number in [record.file.into(), record.line, flags] {
            varint::put(&mut self.block, number);
        }
        varint::put_bytes(&mut self.block, &self.last_bytes);
        varint::put_bytes(&mut self.block, if codec.is_container() { packed } else { &[] });
        self.scratch.clear();
        entry.write_rest(&text, &mut self.scratch);
        varint::put_bytes(&mut self.block, &self.scratch);
        varint::put(&mut self.block, reasons_in(packed).count() as u64);
        for reason in reasons_in(packed) {
            self.scratch.clear();
            file.reasons.write_rest(record.line, reason, &mut self.scratch);
            varint::put_bytes(&mut self.block, &self.scratch);
        }
        if self.block.len() >= self.context.store.batch_bytes {
            self.full_blocks.push(self.spool.put(&self.block)?);
            self.block.clear();
        }
        Ok(())
    }

    /// Gives the blocks for [`Files::write_encoded`].
    pub fn finish(&mut self, emit: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        self.explain(&[])?;
        self.full_blocks.drain(..).try_for_each(|block| emit(&self.spool.take(block)?))?;
        emit(&self.block)
    }
}

/// One record of a block.
struct EncodedRecord<'a> {
    id: RecordId,
    flags: u64,
    bytes: &'a [u8],
    shown_reasons: &'a [u8],
    rest_of_entry: &'a [u8],
    reason_count: u64,
    /// It starts with the record's rows of reasons.
    reason_rows: &'a [u8],
}

impl<'a> EncodedRecord<'a> {
    fn take(block: &mut &'a [u8]) -> EncodedRecord<'a> {
        let record = EncodedRecord {
            id: (varint::take(block) as u32, varint::take(block)),
            flags: varint::take(block),
            bytes: varint::take_bytes(block),
            shown_reasons: varint::take_bytes(block),
            rest_of_entry: varint::take_bytes(block),
            reason_count: varint::take(block),
            reason_rows: block,
        };
        for _ in 0..record.reason_count {
            varint::take_bytes(block);
        }
        record
    }
}

impl Files {
    /// The second phase. It writes the records of a block that stand below `last`, and returns their number. Any others
    /// are headers that an earlier shard has given too.
    pub fn write_encoded(&mut self, mut block: &[u8], last: &mut RecordId) -> Result<u64> {
        let mut written = 0;
        while !block.is_empty() {
            let record = EncodedRecord::take(&mut block);
            if record.id > *last {
                *last = record.id;
                self.write_record(record)?;
                written += 1;
            }
        }
        Ok(written)
    }

    fn write_record(&mut self, mut record: EncodedRecord<'_>) -> Result {
        let index = record.id.0 as usize;
        let Some(line) = self.put(index, record.bytes)? else { return Ok(()) };
        let Some(open) = &mut self.open[index] else { return Ok(()) };
        let Some(Sides { reasons, state }) = open.sides else { return Ok(()) };
        if let Some((_, writer)) = open.writer.as_mut().filter(|_| !record.shown_reasons.is_empty()) {
            writer.explain(record.shown_reasons);
        }
        let is_context = record.flags & CONTEXT != 0;
        let is_misframed = record.flags & MISFRAMED != 0;
        open.closing.count(&StateEntry { is_context, is_misframed, ..StateEntry::default() });
        let is_first = open.count == 1;
        if is_first {
            self.begin_state(index)?;
        }
        self.outputs.write(reasons, |out| {
            for _ in 0..record.reason_count {
                write_int(line as i64, out);
                out.extend_from_slice(varint::take_bytes(&mut record.reason_rows));
            }
            record.reason_count
        })?;
        self.outputs.write(state, |out| {
            StateEntry::write_id(line, is_first, out);
            out.extend_from_slice(record.rest_of_entry);
            1
        })
    }
}
