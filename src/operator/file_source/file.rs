//! Turns the chunks of one file into rows. They are decoded on any thread, and then validated and sent in order.

use std::sync::Arc;

use super::waiting::{Waited, WaitingChunks};
use crate::batch::{Batch, Column, Extent, FileStamp, Rejects, SourceFile, Text, Type};
use crate::diagnostic::{Result, RunError, counted};
use crate::format::FileProfile;
use crate::format::piece::{Piece, PieceSummary};
use crate::format::reader::ReadChunk;
use crate::hierarchy::chunk::RecordChunk;
use crate::hierarchy::decoded::DecodedChunk;
use crate::hierarchy::decoder::RecordCodec;
use crate::hierarchy::flat;
use crate::hierarchy::record_types::RecordTypes;
use crate::hierarchy::tree::OnUnknown;
use crate::hierarchy::validator::GroupValidator;
use crate::io::partition;
use crate::operator::{Count, Emitter, Fate, SourceSpec, Split, StageContext};
use crate::workers::Pipeline;

/// How often the reader tells later stages its position.
const CHUNKS_PER_WATERMARK: usize = 8;

/// What all splits of a file share.
pub struct FileInProgress {
    pub context: StageContext,
    /// The file's position among the run's files.
    pub index: usize,
    pub profile: Arc<FileProfile>,
    /// Set if other shards read the rest of the file.
    pub piece: Option<Piece>,
    pub lines_skipped_at_top: u64,
}

pub struct ChunkSplit {
    pub file: Arc<FileInProgress>,
    pub chunk: ReadChunk,
}

pub struct DecodedSplit {
    pub split: ChunkSplit,
    outcome: Outcome,
}

enum Outcome {
    Settled(Rows),
    /// The end of a group may yet reject records that are sound by themselves.
    Unsettled(DecodedChunk),
}

#[derive(Default)]
struct Rows {
    rejected: Option<Batch>,
    /// One batch for each output port.
    sound: Vec<Batch>,
    /// Sound records that give no row.
    rowless: Vec<(Fate, Batch)>,
}

/// A chunk that waits no longer, with its rows.
type Released = Result<(RecordChunk, Rows)>;

impl Split for ChunkSplit {
    type Decoded = DecodedSplit;

    fn decode(self) -> Result<DecodedSplit> {
        let ChunkSplit { file, chunk: ReadChunk { records, .. } } = &self;
        let outcome = match file.source().record_types() {
            Some(types) if types.hierarchy.has_group_rules() => {
                let mut decoded = file.decode(records, types)?;
                // How much of a piece's chunk counts is known only in order.
                if file.piece.is_none() {
                    decoded.add_up_controls(records)?;
                }
                Outcome::Unsettled(decoded)
            }
            Some(types) => Outcome::Settled(file.rows_by_type(records, types, file.decode(records, types)?)),
            None => Outcome::Settled(file.flat_rows(records)),
        };
        Ok(DecodedSplit { split: self, outcome })
    }
}

impl FileInProgress {
    fn file(&self) -> &SourceFile {
        &self.context.files[self.index]
    }

    fn source(&self) -> &SourceSpec {
        &self.context.sources[self.file().source]
    }

    fn decode(&self, records: &RecordChunk, types: &Arc<RecordTypes>) -> Result<DecodedChunk> {
        DecodedChunk::new(records, types, &self.profile.advice, Rejects::new(&self.context.name))
    }

    fn resume(&self, waited: Waited, types: &Arc<RecordTypes>) -> Result<(RecordChunk, DecodedChunk)> {
        match waited {
            Waited::InMemory(records, decoded) => Ok((records, decoded)),
            Waited::Spooled(chunk, new) => {
                let codec: Arc<dyn RecordCodec> = self.profile.codec.clone();
                let records = RecordChunk::reopen(chunk, new, &codec);
                self.decode(&records, types).map(|decoded| (records, decoded))
            }
        }
    }

    fn rows_by_type(&self, records: &RecordChunk, types: &RecordTypes, mut decoded: DecodedChunk) -> Rows {
        let sends_withheld = self.source().has_windows;
        if !sends_withheld {
            self.withhold_broken_units(records, &mut decoded.rejects);
        }
        let ports = types.hierarchy.kinds().zip(&self.context.read_ports);
        let sound = ports.map(|(kind, &is_read)| decoded.sound(kind, is_read)).collect();
        if sends_withheld {
            self.withhold_broken_units(records, &mut decoded.rejects);
        }
        let read_kinds = types.hierarchy.kinds().filter(|&kind| self.context.read_ports[usize::from(kind)]);
        let rowless = read_kinds.filter_map(|kind| {
            let fate = if types.hierarchy.get(kind).has_children { Fate::Framing } else { Fate::Dropped };
            Some((fate, decoded.without_values(kind)?))
        });
        Rows { rejected: decoded.rejected(), sound, rowless: rowless.collect() }
    }

    fn flat_rows(&self, records: &RecordChunk) -> Rows {
        let Some(shape) = &self.profile.shape else { return Rows::default() };
        let mut rejects = Rejects::new(&self.context.name);
        self.withhold_broken_units(records, &mut rejects);
        let may_skip = self.source().unknown == OnUnknown::Skip;
        let rows = |rejects| flat::rows(records, shape, &self.profile.advice, may_skip, rejects);
        let with_withheld = (self.source().has_windows && !rejects.is_empty()).then(|| rows(rejects.empty_like()).0);
        let (sound, rejected) = rows(rejects);
        let sound = with_withheld.unwrap_or(sound);
        Rows { rejected, sound: vec![sound], rowless: Vec::new() }
    }

    /// Rejects the sound records of the units that an earlier pass found broken.
    fn withhold_broken_units(&self, records: &RecordChunk, rejects: &mut Rejects) {
        if let Some(units) = &self.context.units {
            units.withhold(&records.chunk, records.new.clone(), rejects);
        }
    }

    fn with_captures(&self, mut batch: Batch) -> Batch {
        let rows = batch.positions();
        let repeated = |value: String| {
            let extents = vec![Extent::new(0, value.len()); rows];
            Column::from_text(Text::new(Arc::new(value.into()), extents))
        };
        for (_, captured) in &self.file().captures {
            let value = if self.profile.codec.is_partitioned() {
                partition::captured_value(&self.file().label, captured)
            } else {
                Some(captured.clone())
            };
            batch.columns.push(Arc::new(value.map_or_else(|| Column::null(Type::Text, rows), repeated)));
        }
        batch
    }
}

/// Does what must be done in order with the decoded chunks of one file.
pub struct FileEmitter {
    file: Arc<FileInProgress>,
    /// Set if the file is read in pieces.
    summary: Option<PieceSummary>,
    /// Created for the first chunk whose groups must be validated.
    validation: Option<(GroupValidator, WaitingChunks)>,
    /// The chunks that have waited, and whose rows the workers are making.
    released: Pipeline<Released>,
    records: u64,
    chunks_sent: usize,
}

impl FileEmitter {
    pub fn new(file: Arc<FileInProgress>, out: &mut dyn Emitter) -> FileEmitter {
        out.count(Count::Skipped, file.lines_skipped_at_top);
        let summary = file.piece.as_ref().map(PieceSummary::of);
        let released = Pipeline::new(&file.context.workers.for_streaming());
        FileEmitter { file, summary, validation: None, released, records: 0, chunks_sent: 0 }
    }

    pub fn emit(&mut self, DecodedSplit { split, outcome }: DecodedSplit, out: &mut dyn Emitter) -> Result {
        let chunk = split.chunk;
        let records = chunk.records.new.len() as u64 - chunk.skipped_records;
        self.records += records;
        out.count(Count::Records, records);
        out.count(Count::Skipped, chunk.skipped_records + chunk.skipped_lines);
        out.count(Count::EmptyGroups, chunk.groups.empty_groups);
        if let (Some(summary), Some(piece)) = (&mut self.summary, &self.file.piece) {
            summary.observe(piece, &chunk, self.file.source().hierarchy.as_ref());
        }
        match outcome {
            Outcome::Settled(rows) => self.send(&chunk.records, rows, out),
            Outcome::Unsettled(decoded) => self.validate(chunk, decoded, out),
        }
    }

    /// Checks the groups that end in a chunk, and sends the chunks that no longer wait for the end of any.
    fn validate(&mut self, chunk: ReadChunk, decoded: DecodedChunk, out: &mut dyn Emitter) -> Result {
        let file = self.file.clone();
        let context = &file.context;
        let Some(types) = file.source().record_types() else { return Ok(()) };
        let (mut validator, mut waiting) = self.validation.take().unwrap_or_else(|| {
            let validator = GroupValidator::new(types.clone(), context.files.clone(), file.index as u32);
            (validator, WaitingChunks::new(context, file.index as u32))
        });
        validator.shared = self.summary.as_ref().zip(file.piece.as_ref()).map(|(summary, piece)| summary.shared(piece));
        let mut companions = (context.usage.originals || file.source().is_acknowledged).then(Vec::new);
        validator.add(&chunk.records, &decoded, &chunk.groups, chunk.is_last, companions.as_mut())?;
        if let Some(summary) = &mut self.summary {
            summary.observe_validator(&validator, chunk.is_last);
        }
        if let Some(companions) = companions {
            context.companions[file.file().source].append(&companions)?;
        }
        let mut open = awaited_groups(&chunk, types, &validator);
        if !open.is_empty() && out.preview().is_some_and(|preview| !preview.may_wait(chunk.offset)) {
            open.clear();
        }
        waiting.push(&open, chunk.records, decoded, &mut validator.verdicts)?;
        while let Some(waited) = waiting.pop(&mut validator.verdicts)? {
            let verdicts = match &waited {
                Waited::InMemory(records, _) => validator.verdicts_on(&records.chunk, &records.new),
                Waited::Spooled(chunk, new) => validator.verdicts_on(chunk, new),
            };
            let file = file.clone();
            let types = types.clone();
            self.released.submit(move || {
                let (records, mut decoded) = file.resume(waited, &types)?;
                verdicts.apply(&records, &mut decoded.rejects);
                let rows = file.rows_by_type(&records, &types, decoded);
                Ok((records, rows))
            });
            self.send_released(Pipeline::pop_ready, out)?;
        }
        self.validation = Some((validator, waiting));
        // A preview stops the source once it has seen enough, so it must see each chunk at once.
        if out.preview().is_some() { self.send_released(Pipeline::pop, out) } else { Ok(()) }
    }

    fn send_released(&mut self, pop: fn(&mut Pipeline<Released>) -> Option<Released>, out: &mut dyn Emitter) -> Result {
        while let Some((records, rows)) = pop(&mut self.released).transpose()? {
            self.send(&records, rows, out)?;
        }
        Ok(())
    }

    fn send(&mut self, records: &RecordChunk, rows: Rows, out: &mut dyn Emitter) -> Result {
        if let Some(preview) = out.preview() {
            preview.show(records, &self.file.profile, rows.rejected.as_ref())?;
        }
        if let Some(batch) = rows.rejected {
            out.reject(self.file.with_captures(batch))?;
        }
        for (port, batch) in rows.sound.into_iter().enumerate() {
            out.send(port, self.file.with_captures(batch))?;
        }
        for (fate, batch) in rows.rowless {
            out.settle(fate, &batch, &batch.rows)?;
        }
        self.chunks_sent += 1;
        match records.watermark() {
            Some(watermark) if self.chunks_sent.is_multiple_of(CHUNKS_PER_WATERMARK) => out.send_watermark(watermark),
            _ => Ok(()),
        }
    }

    /// Checks the file as a whole, after its last chunk.
    pub fn finish(mut self, out: &mut dyn Emitter) -> Result {
        self.send_released(Pipeline::pop, out)?;
        let file = self.file.file();
        if let (Some(share), Some(summary)) = (&self.file.context.share, self.summary) {
            share.add_summary(summary);
        }
        // A file that was moved away meanwhile has been read whole.
        if file.stamp.zip(FileStamp::of(&file.path)).is_some_and(|(before, after)| before != after) {
            return Err(RunError::new(format!(
                "{} changed while the job was running; run it again once the file is complete",
                file.path.display()
            )));
        }
        if self.records == 0 && self.file.piece.is_none() {
            self.file.source().note_no_records(self.file.index);
        }
        let min_records = self.file.source().min_records.unwrap_or(0);
        if self.records < min_records && file.excerpt.is_none() && self.file.piece.is_none() {
            let records = counted(self.records, "record");
            return Err(RunError::new(format!("{} has {records}, and min_records is {min_records}", file.label)));
        }
        Ok(())
    }
}

/// Returns the groups that are still open after a chunk, and may be rejected for what comes at their ends. Each is the
/// line of its header, which is 0 for the file, and the outermost comes first.
fn awaited_groups(chunk: &ReadChunk, types: &RecordTypes, validator: &GroupValidator) -> Vec<u64> {
    if chunk.is_last {
        return Vec::new();
    }
    let is_awaited = |header| types.hierarchy.validates_groups(header) && !validator.is_shared(header);
    let file = (is_awaited(None) && !chunk.groups.has_ended).then_some(0);
    let headers = chunk.groups.open.iter().map(|&index| chunk.records.chunk.record(index));
    file.into_iter().chain(headers.filter(|header| is_awaited(Some(header.kind))).map(|header| header.line)).collect()
}
