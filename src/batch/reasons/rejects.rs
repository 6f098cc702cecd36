//! The rows that a stage rejects from one batch.

use std::sync::Arc;

use super::reason::{Reason, reasons_in};
use crate::batch::{Batch, Extent, Text};

/// The most bytes of a value that a reason repeats. The reject file has all of it.
const MAX_VALUE_BYTES: usize = 1000;
/// When fewer than one in this many records are rejected, they are copied to a chunk of their own.
const SPARSE_RATIO: usize = 4;

/// Collects the reasons that one stage finds in one batch, in any order of rows.
#[derive(Debug)]
pub struct Rejects {
    stage: String,
    packed: Vec<u8>,
    /// The row of each reason, and the reason's extent in `packed`.
    entries: Vec<(u32, Extent)>,
    /// Whether each row is rejected. Rows past the end of this vector are not.
    is_rejected: Vec<bool>,
}

impl Rejects {
    pub fn new(stage: &str) -> Rejects {
        Rejects { stage: stage.to_owned(), packed: Vec::new(), entries: Vec::new(), is_rejected: Vec::new() }
    }

    /// Adds a reason. `row` is a position in a batch or, for a decoder, the index of a record in its chunk.
    #[inline(never)]
    pub fn add(&mut self, row: u32, code: &str, field: &str, value: &[u8], message: &str) {
        let shown;
        let value = if value.len() <= MAX_VALUE_BYTES && value.is_ascii() {
            value
        } else {
            shown = String::from_utf8_lossy(value);
            &shown.as_bytes()[..shown.floor_char_boundary(MAX_VALUE_BYTES)]
        };
        let [stage, code, field, message] = [&self.stage, code, field, message].map(str::as_bytes);
        let start = self.packed.len();
        Reason { stage, code, field, value, message }.pack(&mut self.packed);
        self.add_entry(row, Extent::new(start, self.packed.len()));
    }

    fn add_entry(&mut self, row: u32, reason: Extent) {
        self.entries.push((row, reason));
        if self.is_rejected.len() <= row as usize {
            self.is_rejected.resize((row as usize + 1).next_multiple_of(1024), false);
        }
        self.is_rejected[row as usize] = true;
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn has(&self, row: u32) -> bool {
        self.is_rejected.get(row as usize) == Some(&true)
    }

    /// Returns the rows that have a reason, in any order and perhaps repeated.
    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.entries.iter().map(|&(row, _)| row)
    }

    /// Returns the message of a row's first reason.
    pub fn message(&self, row: u32) -> Option<String> {
        let &(_, reason) = self.entries.iter().find(|(rejected, _)| *rejected == row)?;
        reasons_in(&self.packed[reason.range()])
            .next()
            .map(|reason| String::from_utf8_lossy(reason.message).into_owned())
    }

    /// Returns those of `rows` that have not been rejected.
    pub fn survivors(&self, rows: &[u32]) -> Vec<u32> {
        if self.is_empty() { rows.to_vec() } else { Batch::rows_where(rows, |row| !self.has(row)) }
    }

    /// Returns an empty collection for the same stage.
    pub fn empty_like(&self) -> Rejects {
        Rejects::new(&self.stage)
    }

    /// Adds reasons that were found under other row numbers. `row` maps each number, or returns `None` to drop the
    /// reason.
    pub fn merge(&mut self, other: &Rejects, row: impl Fn(u32) -> Option<u32>) {
        for (row, reason) in other.entries.iter().filter_map(|&(old, reason)| Some((row(old)?, reason))) {
            let start = self.packed.len();
            self.packed.extend_from_slice(&other.packed[reason.range()]);
            self.add_entry(row, Extent::new(start, self.packed.len()));
        }
    }

    /// Returns the packed reasons of each of `positions` rows, for [`Rejects::add_text`].
    pub fn into_text(mut self, positions: usize) -> Text {
        self.entries.sort_by_key(|&(row, _)| row);
        let mut by_row = self.entries.chunk_by(|a, b| a.0 == b.0);
        let rows: Vec<u32> = by_row.clone().map(|reasons| reasons[0].0).collect();
        Text::build(positions, &rows, |_, out| {
            for (_, reason) in by_row.next().unwrap_or_default() {
                out.extend_from_slice(&self.packed[reason.range()]);
            }
        })
    }

    /// Adds the packed reasons that a text has for each row.
    pub fn add_text(&mut self, reasons: &Text) {
        for row in (0..reasons.extents.len()).filter(|&row| !reasons.extents[row].is_empty()) {
            let start = self.packed.len();
            self.packed.extend_from_slice(reasons.get(row));
            self.add_entry(row as u32, Extent::new(start, self.packed.len()));
        }
    }

    /// Returns the rejected rows of `batch`, each with the reasons that it came with and then its new ones.
    pub fn of(mut self, batch: &Batch) -> Batch {
        self.entries.sort_by_key(|&(row, _)| row);
        let rows: Vec<u32> = self.entries.chunk_by(|a, b| a.0 == b.0).map(|reasons| reasons[0].0).collect();
        let mut rejected = batch.take(&rows);
        // Without the copy, a few rows would keep the whole chunk alive, and later stages would miss the cache on each
        // of them.
        if SPARSE_RATIO * rows.len() < batch.chunk.records.len() {
            rejected.chunk = Arc::new(batch.chunk.excerpt(Arc::make_mut(&mut rejected.origins).as_mut_slice()));
        }
        let is_as_packed = rejected.reasons.is_none() && rows.len() == self.entries.len();
        let reasons = if is_as_packed {
            Text::new(Arc::new(self.packed), self.entries.iter().map(|&(_, reason)| reason).collect())
        } else {
            let mut by_row = self.entries.chunk_by(|a, b| a.0 == b.0);
            Text::build(rows.len(), &rejected.rows, |row, out| {
                out.extend_from_slice(rejected.reasons_of(row));
                for (_, reason) in by_row.next().unwrap_or_default() {
                    out.extend_from_slice(&self.packed[reason.range()]);
                }
            })
        };
        rejected.reasons = Some(Arc::new(reasons));
        rejected
    }
}
