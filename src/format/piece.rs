//! A piece of a file, which one shard reads while others read the rest.
//!
//! A piece is read as if everything above it were in order: the only open groups are those of the file's headers, which
//! are sound. The [`PieceSummary`] says whether the next piece may assume the same, and what the groups that all
//! pieces share add up to. If the pieces could give another result than one reading of the whole file, the summary
//! records a `doubt`, and none of the pieces is used.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::Divisible;
use super::reader::{CarriedHeader, ReadChunk, Reader};
use crate::batch::{Files, NO_PARENT, Placement, RecordTypeId};
use crate::diagnostic::Result;
use crate::hierarchy::MAX_RECORD;
use crate::hierarchy::builder::GroupBuilder;
use crate::hierarchy::chunk::RecordChunk;
use crate::hierarchy::stack::Cut;
use crate::hierarchy::totals::Sums;
use crate::hierarchy::tree::{Hierarchy, SKIPPED};
use crate::hierarchy::validator::{GroupValidator, SharedGroups};
use crate::io::{ByteStream, Meter};

/// How many of a file's bytes a value may have. In UTF-16 they may be twice as many as its text has.
const MAX_VALUE_BYTES: usize = 2 * MAX_RECORD;

/// What one shard reads.
#[derive(Debug, Default)]
pub struct Share {
    /// The shard's piece of each file, by the file's position. `None` stands for the whole file.
    pub pieces: BTreeMap<usize, Option<Piece>>,
    summaries: Mutex<Vec<PieceSummary>>,
}

impl Share {
    pub fn add_summary(&self, summary: PieceSummary) {
        self.summaries.lock().unwrap_or_else(PoisonError::into_inner).push(summary);
    }

    pub fn take_summaries(&self) -> Vec<PieceSummary> {
        std::mem::take(&mut self.summaries.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[derive(Debug, Clone)]
pub struct Piece {
    pub file: u32,
    pub bytes: Range<u64>,
    /// The number of lines above the piece.
    pub lines: u64,
    /// The file's own headers, below which the pieces are cut. The outermost is first.
    pub headers: Vec<CarriedHeader>,
    /// The type of the piece's first record, unless the file starts there.
    pub start: Option<RecordTypeId>,
    /// The type of the next piece's first record, unless the file ends there.
    pub end: Option<RecordTypeId>,
    /// Whether a cut may be inside a record, as [`Divisible::guesses_records`] explains.
    pub is_guessed: bool,
}

impl Piece {
    pub fn reader(
        &self,
        files: &Files,
        format: Arc<dyn Divisible>,
        chunk_bytes: usize,
        mut groups: Option<GroupBuilder>,
        meter: Meter,
    ) -> Result<Reader> {
        let bytes = ByteStream::part(&files[self.file as usize].path, self.bytes.clone(), meter)?;
        if let Some(groups) = &mut groups {
            let depth = self.headers.len();
            groups.stack.cut = self.end.map(|next| Cut { next, depth, is_clean: false, lingers: false });
        }
        let framer = format.framer(bytes, self.lines, self.end.is_none());
        let mut reader = Reader::new(framer, files.clone(), self.file, chunk_bytes, groups);
        if self.start.is_some() {
            reader.resume(&self.headers);
        }
        Ok(reader)
    }
}

/// What reading a piece has shown.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PieceSummary {
    pub file: u32,
    pub bytes: Range<u64>,
    pub records: u64,
    /// Why the pieces of this file cannot be used. The first reason is kept.
    pub doubt: Option<String>,
    /// Whether a closed group still lingers on the stack at the end of the piece.
    pub lingers: bool,
    /// The line of the first misplaced record that would stand under a group that lingers from an earlier piece.
    pub stray: Option<u64>,
    /// The offset and line of the first trailer of a shared group.
    pub tail: Option<(u64, u64)>,
    /// For each type, the count of the `GroupStack` at the end of the piece.
    pub counts: Vec<u64>,
    /// For each type, the totals of the [`GroupValidator`] at the end of the piece.
    pub sums: Vec<Sums>,
    /// An offset above which the records are the same whatever follows the piece. A record or a blank line starts there.
    #[serde(skip)]
    pub settled: u64,
    /// Whether a value that opens below `settled` might close in a later piece.
    #[serde(skip)]
    has_open_value: bool,
    /// The type that the next record must have.
    #[serde(skip)]
    expected: Option<RecordTypeId>,
}

impl PieceSummary {
    pub fn of(piece: &Piece) -> PieceSummary {
        PieceSummary {
            file: piece.file,
            bytes: piece.bytes.clone(),
            settled: piece.bytes.start,
            expected: piece.start,
            ..PieceSummary::default()
        }
    }

    fn doubt(&mut self, line: u64, what: &str) {
        self.doubt.get_or_insert_with(|| format!("line {line} {what}"));
    }

    /// Takes note of the next chunk of a piece.
    pub fn observe(&mut self, piece: &Piece, chunk: &ReadChunk, hierarchy: Option<&Hierarchy>) {
        self.records += chunk.records.new.len() as u64 - chunk.skipped_records;
        if !self.has_open_value && !chunk.records.new.is_empty() {
            let reach = chunk.offset + (chunk.records.chunk.bytes.len() + MAX_VALUE_BYTES) as u64;
            self.settled = chunk.offset;
            self.has_open_value = reach >= piece.bytes.end && chunk.records.decoder.has_unclosed_value();
        }
        if let Some(hierarchy) = hierarchy {
            self.observe_groups(piece, &chunk.records, chunk.offset, hierarchy);
        }
        // Whether the last line is the only short one depends on all the pieces.
        if let Some(last) = chunk.records.new_records().last().filter(|last| last.place == Placement::CutShort) {
            self.doubt(last.line, "may have been cut");
        }
        if chunk.is_last {
            let cut = chunk.groups.cut;
            if cut.is_some_and(|cut| !cut.is_clean) {
                let end = self.bytes.end;
                self.doubt.get_or_insert_with(|| format!("a damaged record above byte {end} bears on those below it"));
            }
            self.lingers = cut.is_some_and(|cut| cut.lingers);
            self.counts = chunk.groups.counts.clone();
        }
    }

    /// Looks at the records of a chunk that starts at `offset`.
    fn observe_groups(&mut self, piece: &Piece, records: &RecordChunk, offset: u64, hierarchy: &Hierarchy) {
        let is_shared = |line: u64| piece.headers.iter().any(|header| header.record.line == line);
        let innermost = piece.headers.last().map_or(0, |header| header.record.line);
        let new_records = &records.chunk.records[..records.new.end as usize];
        if let Some(first) = new_records.first()
            && self.expected.take().is_some_and(|kind| (first.kind, first.place) != (kind, Placement::Sound))
        {
            self.doubt(first.line, "is not the record that it seemed to be");
        }
        for record in new_records.iter().filter(|record| record.kind != SKIPPED) {
            let parent_line = records.chunk.parent_line(record);
            let is_outermost = record.parent == NO_PARENT || is_shared(parent_line);
            if !is_outermost || is_shared(record.line) {
                continue;
            }
            let is_trailer =
                hierarchy.types.get(usize::from(record.kind)).is_some_and(|record_type| record_type.is_trailer);
            if is_trailer && record.place == Placement::Sound {
                self.tail.get_or_insert((offset + u64::from(record.bytes.start), record.line));
            } else if self.tail.is_some() {
                self.doubt(record.line, "follows the file's trailer");
            } else if parent_line != innermost {
                self.doubt(
                    record.line,
                    "stands outside the group of the first header, which was taken for the file's own",
                );
            } else if record.place != Placement::Sound {
                self.stray.get_or_insert(record.line);
            }
        }
    }

    pub fn shared(&self, piece: &Piece) -> SharedGroups {
        SharedGroups {
            headers: piece.headers.iter().map(|header| header.record).collect(),
            until: self.tail.map_or(u64::MAX, |(_, line)| line),
        }
    }

    /// Takes note of the validator's state. This is called after each [`GroupValidator::add`].
    pub fn observe_validator(&mut self, validator: &GroupValidator, is_last: bool) {
        let headers = validator.shared.iter().flat_map(|shared| &shared.headers).map(|header| header.line);
        if let Some(rejected_group) = headers.chain([0]).find(|group| validator.verdicts.contains_key(group)) {
            self.doubt(
                self.tail.map_or(rejected_group, |(_, line)| line),
                "has a fault for which the whole file is rejected",
            );
        }
        if is_last {
            self.sums = validator.sums.clone();
        }
    }
}
