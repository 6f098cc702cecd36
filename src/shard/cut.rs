//! Where a file can be cut: before a record that closes all groups but the file's own.
//!
//! Two shards look for the cut between them independently, so the answer may depend on nothing but the file and the
//! job.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use crate::batch::{Files, Placement, Record, RecordTypeId, SourceFile};
use crate::diagnostic::{Result, RunError};
use crate::format::piece::Piece;
use crate::format::reader::{CarriedHeader, ReadChunk, Reader};
use crate::format::{Divisible, FileProfile};
use crate::hierarchy::chunk::RecordChunk;
use crate::hierarchy::tree::{Hierarchy, SKIPPED};
use crate::io::ByteStream;
use crate::io::compression::is_compressed;
use crate::io::layers::is_wrapped;
use crate::operator::SourceSpec;
use crate::workers::Workers;

const CHUNK_BYTES: usize = 16 << 10;
/// A first header that has no peer within so many bytes is taken for the file's own.
const HEADER_RANGE: u64 = 4 << 20;
/// How far above a range the search starts, to know the record before a cut.
const LOOK_BACK_BYTES: u64 = 8 << 10;

/// How many bytes a format is shown to find the start of a record.
const START_SEARCH_BYTES: u64 = 512 << 10;

/// The offset of a record, and its type.
pub type Cut = (u64, RecordTypeId);

pub struct Cutter<'a> {
    source: &'a SourceSpec,
    pub files: &'a Files,
    pub profile: Arc<FileProfile>,
    /// All records of the file.
    pub whole: Piece,
    /// The parent of the record types before which the file may be cut.
    level: Option<RecordTypeId>,
}

impl<'a> Cutter<'a> {
    /// Opens a file, and notes its profile.
    pub fn open(source: &'a SourceSpec, files: &'a Files, index: usize) -> Result<Cutter<'a>> {
        let file = &files[index];
        let input = source.open(files, index)?;
        let top = input.framer.offset();
        let bytes = top..file.stamp.map_or(top, |stamp| stamp.bytes.max(top));
        let is_guessed = input.profile.codec.clone().divisible().is_ok_and(|format| format.guesses_records());
        let whole = Piece {
            file: index as u32,
            bytes,
            lines: input.lines_above,
            headers: Vec::new(),
            start: None,
            end: None,
            is_guessed,
        };
        Ok(Cutter { source, files, profile: input.profile, whole, level: None })
    }

    pub fn file(&self) -> &'a SourceFile {
        &self.files[self.whole.file as usize]
    }

    /// Reads the file through to note its footer, which files of its records must end with.
    pub fn find_footer(&self) -> Result {
        if self.profile.codec.footer().is_none() {
            let index = self.whole.file as usize;
            let input = self.source.open(self.files, index)?;
            let mut reader = Reader::new(input.framer, self.files.clone(), self.whole.file, CHUNK_BYTES, None);
            while !reader.next_chunk(&Workers::new(1))?.is_last {}
        }
        Ok(())
    }

    /// How the file's format reads it in pieces.
    pub fn format(&self) -> Result<Arc<dyn Divisible>> {
        let not_divisible = |why| RunError::new(format!("{} cannot be read in pieces: {why}", self.file().label));
        self.profile.codec.clone().divisible().map_err(not_divisible)
    }

    pub fn reader(&self, piece: &Piece) -> Result<Reader> {
        piece.reader(self.files, self.format()?, CHUNK_BYTES, self.source.group_builder(&self.profile), Arc::default())
    }

    /// Settles the level at which to cut, or says why the file must be read whole.
    pub fn survey(mut self) -> Result<Cutter<'a>, &'static str> {
        let mut controls =
            self.source.record_types().into_iter().flat_map(|types| &types.types).flat_map(|layout| &layout.controls);
        if is_compressed(&self.file().path) || is_wrapped(&self.file().path) {
            return Err("it is packed");
        }
        self.profile.codec.clone().divisible()?;
        if !controls.all(|controls| controls.is_mergeable()) {
            return Err("a control adds up floats");
        }
        let Some(hierarchy) = &self.source.hierarchy else { return Ok(self) };
        while let Some((first, has_peer)) = self.first_below_headers(hierarchy) {
            let kind = first.record.kind;
            let record_type = hierarchy.get(kind);
            let is_divisible = record_type.has_children
                && !record_type.is_whole
                && !record_type.has_own_controls
                && !self.source.indivisible.contains(&kind);
            if has_peer || !is_divisible || record_type.parent != self.level {
                self.level = record_type.parent.filter(|_| !record_type.is_trailer);
                break;
            }
            self.level = Some(kind);
            self.whole.headers.push(first);
            // One envelope often holds just one other, whereas the first group of another file is seldom its only one.
            if !hierarchy.is_envelope(kind) {
                break;
            }
        }
        Ok(self)
    }

    /// The first record below the file's headers so far, if it is sound, and whether another stands beside it.
    fn first_below_headers(&self, hierarchy: &Hierarchy) -> Option<(CarriedHeader, bool)> {
        let above = self.whole.headers.last().map_or(0, |header| header.record.line);
        let mut first: Option<CarriedHeader> = None;
        let peer = self.search(&self.whole, self.whole.bytes.start + HEADER_RANGE, |records, index, _| {
            let record = records.chunk.record(index);
            let is_peer = first.is_some()
                && records.chunk.parent_line(record) == above
                && hierarchy.types.get(usize::from(record.kind)).is_some_and(|record_type| !record_type.is_trailer);
            if record.line > above {
                first.get_or_insert_with(|| CarriedHeader::of(&records.chunk, index));
            }
            is_peer
        });
        first.filter(|first| first.record.place == Placement::Sound).map(|first| (first, peer.is_some()))
    }

    /// The first cut in a range of offsets.
    pub fn find(&self, range: Range<u64>) -> Option<Cut> {
        let all = &self.whole.bytes;
        let format = self.format().ok()?;
        let unit = format.alignment() as u64;
        let from = all.start
            + range.start.saturating_sub(LOOK_BACK_BYTES).clamp(all.start, all.end).saturating_sub(all.start) / unit
                * unit;
        let from = if from > all.start { self.start_near(from)? } else { from };
        let piece = Piece { bytes: from..all.end, start: (from > all.start).then_some(0), ..self.whole.clone() };
        let mut previous = None;
        let mut text_above = Vec::new();
        let mut seen = 0;
        self.search(&piece, range.end, |records, index, (reader, offset)| {
            let record = records.chunk.record(index);
            let before = previous.replace(record.kind);
            seen += 1;
            // The first record may be only the end of one.
            let is_known = seen > if from > all.start { 2 } else { 1 };
            let text = records.decoder.text(index);
            let is_candidate = is_known && offset >= range.start && format.may_cut_between(&text_above, text);
            text.clone_into(&mut text_above);
            is_candidate
                && reader.groups.as_ref().is_none_or(|groups| {
                    self.may_cut(&groups.stack.hierarchy, before, record)
                        && groups.classifier.is_certain(&*records.decoder, index, record.kind)
                })
        })
    }

    /// Whether a record starts where a piece ends, if the file is read on from the offset `from` in that piece.
    pub fn confirms_end(&self, piece: &Piece, from: u64) -> bool {
        let end = piece.bytes.end;
        let rest = Piece { bytes: from..self.whole.bytes.end, start: Some(0), end: None, ..piece.clone() };
        self.search(&rest, end + 1, |_, _, (_, offset)| offset == end).is_some()
    }

    /// The first offset from `from` on at which the format's framer may start.
    fn start_near(&self, from: u64) -> Option<u64> {
        let end = self.whole.bytes.end.min(from + START_SEARCH_BYTES);
        let mut bytes = Vec::new();
        ByteStream::part(&self.file().path, from..end, Arc::default()).ok()?.reader.read_to_end(&mut bytes).ok()?;
        Some(from + self.format().ok()?.find_start(&bytes)? as u64)
    }

    fn may_cut(&self, hierarchy: &Hierarchy, before: Option<RecordTypeId>, record: &Record) -> bool {
        let type_of = |kind: RecordTypeId| hierarchy.types.get(usize::from(kind));
        let is_below =
            |kind: RecordTypeId, above: RecordTypeId| hierarchy.lineage(kind).any(|ancestor| ancestor == above);
        let is_at_level =
            type_of(record.kind).is_some_and(|record_type| record_type.parent == self.level && !record_type.is_trailer);
        // Whether another optional header is absent depends on all that stands above.
        let is_related = |kind: RecordTypeId| is_below(kind, record.kind) || is_below(record.kind, kind);
        let is_due = |kind: RecordTypeId| {
            hierarchy.get(kind).has_trailer && self.level.is_none_or(|level| !is_below(level, kind))
        };
        let awaits_trailer = || match before.and_then(|kind| Some((kind, type_of(kind)?))) {
            Some((kind, record_type)) => {
                hierarchy.lineage(kind).skip(2 * usize::from(record_type.is_trailer)).any(is_due)
            }
            None => hierarchy.kinds().any(is_due),
        };
        is_at_level
            && hierarchy.kinds().filter(|&kind| hierarchy.get(kind).is_optional).all(is_related)
            && !awaits_trailer()
    }

    /// Finds the first record above the offset `end` for which `is_wanted` holds. What cannot be read is left for its
    /// shard to report.
    fn search(
        &self,
        piece: &Piece,
        end: u64,
        mut is_wanted: impl FnMut(&RecordChunk, u32, (&Reader, u64)) -> bool,
    ) -> Option<Cut> {
        let mut reader = self.reader(piece).ok()?;
        loop {
            let ReadChunk { records, offset: base, is_last, .. } = reader.next_chunk(&Workers::new(1)).ok()?;
            for index in records.new.clone() {
                let record = records.chunk.record(index);
                let offset = base + u64::from(record.bytes.start);
                if offset >= end {
                    return None;
                } else if record.kind != SKIPPED && is_wanted(&records, index, (&reader, offset)) {
                    return Some((offset, record.kind));
                }
            }
            if is_last {
                return None;
            }
        }
    }
}
