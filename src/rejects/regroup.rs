//! Makes written records into valid groups, by adding their companions and making the trailers add up.
//!
//! Records and the reader's log of companions are both in source order, so the two are merged. A companion is in the
//! log before any later record leaves the reader.

use std::collections::VecDeque;
use std::ops::Range;

use super::files::Files;
use crate::batch::{Chunk, Record, RecordId};
use crate::diagnostic::{Result, without_values};
use crate::hierarchy::companion::Companion;
use crate::hierarchy::trailers::TrailerWriter;
use crate::operator::StageContext;
use crate::store::Cursor;

pub struct RecordFiles {
    context: StageContext,
    files: Files,
    /// The position in each source's log of companions.
    logs: Vec<Cursor>,
    /// The file that is being written, if its records have companions.
    current: Option<CurrentFile>,
}

struct CurrentFile {
    file: u32,
    trailer_writer: TrailerWriter,
    /// The packed reasons of the records that wait in `trailer_writer`.
    reasons: Vec<u8>,
    /// For each of those records that has reasons: its number in `trailer_writer`, from 1, and its range of `reasons`.
    explained: VecDeque<(usize, Range<usize>)>,
}

impl RecordFiles {
    pub(super) fn new(context: &StageContext, files: Files) -> RecordFiles {
        RecordFiles {
            context: context.clone(),
            files,
            logs: context.companions.iter().map(|log| log.cursor()).collect(),
            current: None,
        }
    }

    #[inline]
    pub fn write(&mut self, chunk: &Chunk, record: &Record) -> Result {
        let source = self.context.files[record.file as usize].source;
        if self.current.as_ref().is_none_or(|current| current.file != record.file) {
            self.end_file()?;
            let file = &self.context.files[record.file as usize];
            let types =
                self.context.sources[file.source].record_types().filter(|types| types.hierarchy.has_companions());
            let Some((types, profile)) = types.and_then(|types| Some((types, self.context.profile(record.file)?)))
            else {
                self.files.units.note_rejected(source, record, chunk.parent_line(record));
                return self.files.write(record, chunk.bytes_of(record), false);
            };
            let trailer_writer = TrailerWriter::new(types.clone(), profile.codec.clone(), self.context.files.clone());
            self.current = Some(CurrentFile {
                file: record.file,
                trailer_writer,
                reasons: Vec::new(),
                explained: VecDeque::new(),
            });
        }
        let is_computed = self.catch_up(record.id())?;
        self.files.units.note_rejected(source, record, chunk.parent_line(record));
        if let Some(current) = &mut self.current {
            current.trailer_writer.push(record, chunk.parent_line(record), chunk.bytes_of(record), is_computed);
        }
        Ok(())
    }

    /// Gives the last record its reasons.
    #[inline]
    pub fn explain(&mut self, packed: &[u8]) -> Result {
        match &mut self.current {
            _ if packed.is_empty() => {}
            Some(current) => {
                current.explained.push_back((
                    current.trailer_writer.len(),
                    current.reasons.len()..current.reasons.len() + packed.len(),
                ));
                current.reasons.extend_from_slice(packed);
            }
            None => self.files.explain(packed)?,
        }
        Ok(())
    }

    /// Writes the records in a block of a [`RecordEncoder`](super::RecordEncoder) that stand below `last`, and returns
    /// their number.
    pub fn write_encoded(&mut self, block: &[u8], last: &mut RecordId) -> Result<u64> {
        self.files.write_encoded(block, last)
    }

    pub fn finish(&mut self) -> Result {
        self.end_file()?;
        self.files.finish()
    }

    /// Adds the companions that stand before a record. Says whether that is a trailer that may be computed again.
    fn catch_up(&mut self, next: RecordId) -> Result<bool> {
        let Some(current) = &mut self.current else { return Ok(false) };
        let log = &mut self.logs[self.context.files[current.file as usize].source];
        loop {
            if current.trailer_writer.bytes() >= self.context.store.batch_bytes {
                current.flush(&mut self.files, &self.context)?;
            }
            let block = log.peek()?;
            if block.is_empty() {
                return Ok(false);
            }
            let mut rest = block;
            let Companion { record, parent_line, brought_by, is_computed, bytes } = Companion::take(&mut rest);
            if record.id() > next {
                return Ok(false);
            }
            if record.file == current.file
                && record.id() < next
                && (brought_by == 0 || current.trailer_writer.is_open(brought_by))
            {
                self.files.units.note_companion(&record, parent_line);
                current.trailer_writer.push(&record, parent_line, bytes, is_computed);
            }
            let length = block.len() - rest.len();
            log.advance(length);
            if record.id() == next {
                return Ok(is_computed);
            }
        }
    }

    #[inline]
    fn end_file(&mut self) -> Result {
        let Some(file) = self.current.as_ref().map(|current| current.file) else { return Ok(()) };
        self.catch_up((file, u64::MAX))?;
        self.current.take().map_or(Ok(()), |mut current| current.flush(&mut self.files, &self.context))
    }
}

impl CurrentFile {
    fn flush(&mut self, files: &mut Files, context: &StageContext) -> Result {
        let mut number = 0;
        self.trailer_writer.flush(|record, bytes, is_computed| {
            number += 1;
            files.write(record, bytes, is_computed)?;
            let reasons = self.explained.pop_front_if(|(record_number, _)| *record_number == number);
            reasons.map_or(Ok(()), |(_, range)| files.explain(&self.reasons[range]))
        })?;
        self.reasons.clear();
        for (line, why) in self.trailer_writer.failures.drain(..) {
            tracing::warn!(
                "`{}` leaves the trailer of {} line {line} as it was: {}",
                context.name,
                context.files[self.file as usize].label,
                without_values(&why.to_string())
            );
        }
        Ok(())
    }
}
