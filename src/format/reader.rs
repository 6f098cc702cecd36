//! Reads a file a chunk at a time: frames its records, and places them in their groups.
//!
//! The headers of the groups that are still open are appended to the next chunk and framed again with it. Each chunk
//! thus holds every ancestor of its records, and nothing refers back to an earlier one.

use std::collections::VecDeque;
use std::sync::Arc;

use super::MAX_RECORD;
use super::classify::Classifier;
use super::convert::{Framed, Traits};
use super::hierarchy::{SKIPPED, UNKNOWN, Unknown};
use super::input::Input;
use super::nest::Nest;
use super::placed::Placed;
use super::split::{Excess, Frame, Split, Splitter};
use crate::batch::{Chunk, Extent, Files, Layout, NO_PARENT, Place, Record};
use crate::diagnostic::{Failure, Outcome};
use crate::workers::Workers;

const MOST_SPARE: usize = 8;

pub struct Reader<'a> {
    input: Input,
    files: &'a Files,
    pub file: u32,
    layout: &'a Layout,
    chunk_bytes: usize,
    lines: u64,
    /// Records that are [`SKIPPED`].
    pub skipped: u64,
    pub groups: Option<Groups<'a>>,
    carried: Vec<Carried>,
    /// The next chunks, framed already, each with its length.
    ahead: VecDeque<(usize, Split)>,
    spare: Vec<Split>,
}

/// What it takes to place records.
pub struct Groups<'a> {
    pub classifier: Classifier<'a>,
    pub nest: Nest<'a>,
    pub unknown: Unknown,
}

/// An open group's header, on its way to the next chunk.
#[derive(Debug, Clone)]
pub struct Carried {
    pub record: Record,
    text: Vec<u8>,
    raw: Vec<u8>,
}

impl Carried {
    pub fn of(placed: &Placed, index: u32) -> Carried {
        let record = placed.chunk.record(index);
        let text = placed.text[placed.split.frames[index as usize].bytes.range()].to_vec();
        Carried { record: *record, text, raw: placed.chunk.bytes_of(record).to_vec() }
    }
}

impl<'a> Reader<'a> {
    /// `input` stands at the first record, below `lines` others.
    pub fn new(
        input: Input,
        files: &'a Files,
        file: u32,
        lines: u64,
        chunk_bytes: usize,
        groups: Option<Groups<'a>>,
    ) -> Reader<'a> {
        let layout = files[file as usize].layout();
        Reader {
            input,
            files,
            file,
            layout,
            chunk_bytes,
            lines,
            skipped: 0,
            groups,
            carried: Vec::new(),
            ahead: VecDeque::new(),
            spare: Vec::new(),
        }
    }

    /// The next chunk, and whether it is the last. That one closes all groups, and may have no records of its own.
    pub fn next_chunk(&mut self) -> Outcome<(Placed, bool)> {
        let (length, mut split) = self.ahead.pop_front().map_or_else(|| self.frame(), Ok)?;
        let is_last = self.input.at_end() && length == self.input.text().len();
        let (mut records, own) = (self.records(&split), 0..split.frames.len() as u32);
        self.lines += u64::from(split.lines);

        let mut text = Vec::with_capacity(length + self.carried_bytes());
        text.extend_from_slice(&self.input.text()[..length]);
        let mut raw = self.input.is_transcoded().then_some(Vec::new());
        let consumed = self.input.consume(length);
        raw.iter_mut().for_each(|raw| raw.extend_from_slice(consumed));
        let mut parent = NO_PARENT;
        for (carried, group) in self.carried.iter().zip(self.groups.iter_mut().flat_map(|own| &mut own.nest.stack)) {
            text.extend_from_slice(&carried.text);
            Splitter::new(&self.layout.dialect).one(
                &text,
                Extent::new(text.len() - carried.text.len(), text.len()),
                &mut split,
            );
            raw.iter_mut().for_each(|raw| raw.extend_from_slice(&carried.raw));
            let end = raw.as_ref().unwrap_or(&text).len();
            group.index = records.len() as u32;
            records.push(Record { bytes: Extent::new(end - carried.raw.len(), end), parent, ..carried.record });
            parent = group.index;
        }

        let (traits, text) = (Traits::of_records(&text, &split, &self.layout.dialect), Arc::new(text));
        let bytes = raw.map_or_else(|| text.clone(), Arc::new);
        if let Some(groups) = &mut self.groups {
            let framed = Framed::new(&text, &split, &self.layout.dialect, "", traits);
            self.skipped += groups.place(&framed, &mut records, own.end as usize, is_last)?;
        }
        let chunk = Arc::new(Chunk { files: self.files.clone(), bytes, records, one_file: true });
        let placed = Placed { text, split, traits, chunk, own };
        let open = self.groups.iter().flat_map(|own| &own.nest.stack);
        self.carried = open.map(|group| Carried::of(&placed, group.index)).collect();
        Ok((placed, is_last))
    }

    /// Says that the input stands inside the group of a header that has no parent.
    pub fn resume(&mut self, header: &Carried) {
        self.groups.iter_mut().for_each(|own| own.nest.resume(header.record.kind));
        self.carried = vec![header.clone()];
    }

    /// Where in the file the next chunk starts.
    pub fn offset(&self) -> usize {
        self.input.consumed
    }

    /// Takes back a chunk that is done with, to use its room again.
    pub fn recycle(&mut self, placed: Placed) {
        self.spare.push(placed.split);
        self.spare.truncate(MOST_SPARE);
    }

    fn carried_bytes(&self) -> usize {
        self.carried.iter().map(|each| each.text.len()).sum()
    }

    /// Whether a record is not understood until the next one is in sight.
    fn holds_back(&self) -> bool {
        !self.layout.dialect.continuation.is_empty()
            || self.groups.as_ref().is_some_and(|own| own.classifier.needs_last)
    }

    /// Copying large headers into every small chunk would take quadratic time.
    fn chunk_bytes(&self) -> usize {
        self.chunk_bytes.max(self.carried_bytes())
    }

    /// Frames a chunk on each worker, guessing that every line end ends a record. Those after a wrong guess are dropped.
    pub fn frame_ahead(&mut self, workers: &Workers) -> Outcome {
        if workers.count() == 1 || self.holds_back() || !self.ahead.is_empty() {
            return Ok(());
        }
        let (size, dialect) = (self.chunk_bytes().min(MAX_RECORD / workers.count()), &self.layout.dialect);
        self.input.fill((workers.count() + 1) * size)?;
        let mut rest = self.input.text();
        let pieces = std::iter::from_fn(|| {
            let length = size + memchr::memchr(b'\n', rest.get(size..)?)? + 1;
            Some((rest.split_off(..length)?, self.spare.pop().unwrap_or_default()))
        });
        let framed = workers.map(pieces.take(workers.count()).collect(), |(piece, mut split): (&[u8], Split)| {
            split.clear();
            let length = Splitter::new(dialect).records(piece, 0, piece.len(), false, &mut split);
            (length.unwrap_or(0), piece.len(), split)
        });
        for (length, guess, split) in framed.into_iter().take_while(|&(length, ..)| length > 0) {
            self.ahead.push_back((length, split));
            if length < guess {
                break;
            }
        }
        Ok(())
    }

    fn frame(&mut self) -> Outcome<(usize, Split)> {
        let mut split = self.spare.pop().unwrap_or_default();
        Ok((self.frame_into(&mut split)?, split))
    }

    /// Frames the next records, and gives their length.
    fn frame_into(&mut self, split: &mut Split) -> Outcome<usize> {
        let (splitter, holds_back, mut limit) =
            (Splitter::new(&self.layout.dialect), self.holds_back(), self.chunk_bytes());
        let mut wanted = limit + limit / 64;
        loop {
            self.input.fill(wanted)?;
            split.clear();
            let (text, at_end) = (self.input.text(), self.input.at_end());
            let length =
                splitter.records(text, 0, limit, at_end, split).map_err(|excess| self.refuse(excess, split))?;
            match split.frames[..] {
                _ if at_end && length == text.len() => return Ok(length),
                _ if length == 0 => wanted = text.len() + text.len().clamp(1, MAX_RECORD / 2),
                [.., last] if holds_back && last.bytes.start > 0 => {
                    split.clear();
                    return splitter
                        .records(text, 0, last.bytes.start as usize, at_end, split)
                        .map_err(|excess| self.refuse(excess, split));
                }
                [_] if holds_back && limit <= 4 * MAX_RECORD => {
                    (limit, wanted) = (2 * limit.max(length), 2 * wanted.max(length))
                }
                _ => return Ok(length),
            }
        }
    }

    fn refuse(&self, excess: Excess, split: &Split) -> Failure {
        let line = self.lines + u64::from(split.lines) + 1;
        Failure::new(format!("{} line {line}: {excess}", self.input.path().display()))
    }

    fn records(&self, split: &Split) -> Vec<Record> {
        let mut records: Vec<Record> = Vec::with_capacity(split.frames.len() + self.carried.len());
        let (file, first_line) = (self.file, self.lines + 1);
        let record = |frame: &Frame| Record {
            bytes: frame.bytes,
            line: first_line + u64::from(frame.line),
            file,
            ..Record::NONE
        };
        records.extend(split.frames.iter().map(record));
        if self.input.is_transcoded() {
            let mut raw_offset = self.input.raw_offsets();
            for Record { bytes, .. } in &mut records {
                *bytes = Extent::new(raw_offset(bytes.start as usize), raw_offset(bytes.end as usize));
            }
        }
        records
    }
}

impl Groups<'_> {
    /// Gives each of the first `own` records its type, parent and place. Returns how many are skipped.
    fn place(&mut self, framed: &Framed<'_>, records: &mut [Record], own: usize, is_last: bool) -> Outcome<u64> {
        let (kinds, mut skipped) = (self.classifier.by_tag(framed, own), 0);
        if !kinds.as_ref().is_some_and(|kinds| self.nest.place_all(kinds, records)) {
            for index in 0..own {
                let kind = match &kinds {
                    Some(kinds) => kinds[index],
                    None => self.classifier.by_rules(
                        framed,
                        records,
                        index as u32,
                        is_last && index + 1 == own && self.nest.cut.is_none(),
                        &self.nest,
                    )?,
                };
                let record = &mut records[index];
                (record.kind, (record.parent, record.place)) = match (kind, self.unknown) {
                    (UNKNOWN, Unknown::Skip) if self.classifier.is_foreign(framed, index as u32) => {
                        (SKIPPED, (NO_PARENT, Place::Sound))
                    }
                    (UNKNOWN, unknown) => (kind, self.nest.place_unknown(unknown != Unknown::Reject)),
                    _ => (kind, self.nest.place(kind, index as u32)),
                };
                skipped += u64::from(record.kind == SKIPPED);
            }
        }
        if is_last {
            self.nest.end();
        }
        Ok(skipped)
    }
}
