//! What each shard reads.
//!
//! The input files, one after another, are divided into equal ranges of bytes. A shard takes the files that start in its
//! range. Of a file that started earlier it takes the part from the first cut in its range, and it reads on to the next
//! shard's cut.

use std::fs;
use std::ops::Range;
use std::path::Path;

use super::Shard;
use super::cut::{Cut, Cutter};
use crate::diagnostic::Result;
use crate::format::piece::{Piece, Share};
use crate::io::{ByteStream, Meter, write_atomically};
use crate::job::Plan;

/// The start of the name of each note in which a shard tells the others its number of lines.
pub const NOTE_PREFIX: &str = ".lines-";

/// A file that reaches into the ranges of several shards.
struct Division<'a> {
    cutter: Cutter<'a>,
    /// The shard in whose range the file starts.
    first: u64,
    /// For that shard and each later one, its range as offsets in this file.
    ranges: Vec<Range<u64>>,
}

/// Works out what `shard` reads. Shards tell each other their numbers of lines in files that are named by adding an
/// extension to `notes`.
pub fn share(plan: &Plan, sources: impl Iterator<Item = usize>, shard: Shard, notes: &Path) -> Result<Share> {
    let mut files: Vec<usize> = sources.flat_map(|source| plan.sources[source].files.clone()).collect();
    files.sort_unstable();
    let size = |index: usize| plan.files[index].stamp.map_or(0, |stamp| stamp.bytes);
    // One more byte gives an empty file at the end a range too.
    let total = 1 + files.iter().map(|&index| u128::from(size(index))).sum::<u128>();
    let ends: Vec<u64> =
        (1..=shard.of).map(|number| (total * u128::from(number) / u128::from(shard.of)) as u64).collect();
    let owner = |offset: u64| 1 + ends.partition_point(|&end| end <= offset) as u64;
    let mut share = Share::default();
    let mut next = 0;
    for index in files {
        let base = next;
        let size = size(index);
        next += size;
        let first = owner(base);
        let last = owner(base + size.saturating_sub(1));
        if !(first..=last).contains(&shard.number) {
            continue;
        }
        let opened = (first < last).then(|| Cutter::open(&plan.sources[plan.files[index].source], &plan.files, index));
        let cutter = match opened.transpose()?.map(Cutter::survey) {
            Some(Ok(cutter)) => cutter,
            _ if first != shard.number => continue,
            obstacle => {
                if let Some(Err(why)) = obstacle {
                    tracing::info!("{} goes whole to this shard, since {why}", plan.files[index].label);
                }
                share.pieces.insert(index, None);
                continue;
            }
        };
        let end_of = |number: u64| ends[number as usize - 1] - base;
        let ranges = (first..=last).map(|number| if number == first { 0 } else { end_of(number - 1) }..end_of(number));
        let division = Division { cutter, first, ranges: ranges.collect() };
        if let Some(piece) = division.piece(shard.number) {
            let is_whole = piece.start.is_none() && piece.end.is_none();
            share
                .pieces
                .insert(index, (!is_whole).then(|| division.with_line_count(piece, shard.number, notes)).transpose()?);
        }
    }
    Ok(share)
}

/// Removes the notes of all runs from a work folder. A shard that still needs one counts those lines again.
pub fn remove_notes(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(NOTE_PREFIX.as_bytes()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

impl Division<'_> {
    /// A shard's piece, if its range has a cut. Its `lines` are still those of the whole file.
    fn piece(&self, shard: u64) -> Option<Piece> {
        let whole = &self.cutter.whole;
        let position = (shard - self.first) as usize;
        let start: Option<Cut> =
            if position == 0 { None } else { Some(self.cutter.find(self.ranges[position].clone())?) };
        let end = self.ranges[position + 1..].iter().find_map(|range| self.cutter.find(range.clone()));
        Some(Piece {
            bytes: start.map_or(whole.bytes.start, |(offset, _)| offset)
                ..end.map_or(whole.bytes.end, |(offset, _)| offset),
            start: start.map(|(_, kind)| kind),
            end: end.map(|(_, kind)| kind),
            ..whole.clone()
        })
    }

    /// Sets the number of lines above a piece. A shard first counts its lines and leaves a note of them for later
    /// shards. It counts the lines of an earlier shard only if that has left no note.
    fn with_line_count(&self, mut piece: Piece, shard: u64, notes: &Path) -> Result<Piece> {
        let lines_of = |shard: u64| -> Result<u64> {
            let note = notes.with_extension(format!("{}-{shard}", piece.file));
            if let Some(lines) = fs::read_to_string(&note).ok().and_then(|text| text.strip_suffix('\n')?.parse().ok()) {
                return Ok(lines);
            }
            let file = self.cutter.file();
            let bytes = self.piece(shard).map_or(0..0, |piece| piece.bytes);
            let lines = self.cutter.format()?.count_lines(ByteStream::part(&file.path, bytes, Meter::default())?)?;
            write_atomically(&note, format!("{lines}\n").as_bytes()).map(|()| lines)
        };
        if piece.end.is_some() {
            lines_of(shard)?;
        }
        piece.lines += (self.first..shard).rev().map(lines_of).sum::<Result<u64>>()?;
        Ok(piece)
    }
}
