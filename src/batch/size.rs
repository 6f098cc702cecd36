//! Keeps batches small.
//!
//! Rows share their text, so a batch that repeats a long value is small until a stage writes or copies its rows. Each
//! worker may be doing that to a batch at the same time.

use super::Batch;

/// A batch whose rows have more bytes than this is cut into pieces.
const MAX_BYTES: usize = 1 << 20;
const PIECE_BYTES: usize = 256 << 10;
/// What a value that is not text counts as.
const NUMBER_BYTES: usize = 8;
/// One in so many rows is measured to tell whether a batch is too large.
const SAMPLE_STEP: usize = 61;
/// The most values in a batch that a stage makes.
const MAX_NEW_VALUES: usize = 1 << 16;

impl Batch {
    /// The most rows in a batch, for a stage that makes many rows of one.
    pub const MAX_NEW_ROWS: usize = 8192;

    /// How many such rows fill a batch, if they have so many `columns`.
    pub fn max_new_rows(columns: usize) -> usize {
        (MAX_NEW_VALUES / columns.max(1)).clamp(1, Batch::MAX_NEW_ROWS)
    }

    /// Whether it should be sent in [pieces](Self::pieces). That is judged by a sample, since every batch is asked.
    pub fn is_oversized(&self) -> bool {
        let sample = self.rows.iter().step_by(SAMPLE_STEP);
        let count = sample.len().max(1);
        let bytes: usize = sample.map(|&row| self.row_bytes(row)).sum();
        self.rows.len() > 1 && (bytes / count).saturating_mul(self.rows.len()) > MAX_BYTES
    }

    /// The same rows in the same order, in batches of a moderate size.
    pub fn pieces(&self) -> impl Iterator<Item = Batch> {
        let mut rest = &self.rows[..];
        std::iter::from_fn(move || {
            let mut bytes = 0;
            let fills_piece = |&row: &u32| {
                bytes += self.row_bytes(row);
                bytes >= PIECE_BYTES
            };
            let last = rest.iter().position(fills_piece).or(rest.len().checked_sub(1))?;
            rest.split_off(..=last).map(|rows| self.take(rows))
        })
    }

    fn row_bytes(&self, row: u32) -> usize {
        let lengths = self.columns.iter().map(|column| {
            let extent = column.text().and_then(|text| text.extents.get(row as usize));
            extent.map_or(NUMBER_BYTES, |extent| 1 + extent.len())
        });
        lengths.sum()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::batch::{Column, Extent, Files, Text, Type};

    fn repeating(length: usize, rows: usize) -> Batch {
        let text = Text::new(Arc::new(vec![b'x'; length]), vec![Extent::new(0, length); rows]);
        let columns = [Column::from_ints(Type::Int, (0..rows as i64).collect()), Column::from_text(text)];
        let files: Files = Arc::new([]);
        Batch { columns: columns.map(Arc::new).into(), ..Batch::computed(&files, rows) }
    }

    #[test]
    fn a_batch_that_repeats_a_long_value_is_cut_into_pieces_that_keep_its_rows() {
        assert!(!repeating(20, 8192).is_oversized() && !repeating(2 * MAX_BYTES, 1).is_oversized());
        for (length, rows) in [(2000, 8192), (2 * MAX_BYTES, 3)] {
            let batch = repeating(length, rows);
            assert!(batch.is_oversized() && batch.pieces().all(|piece| !piece.is_oversized()));
            let numbers = |batch: Batch| Vec::from_iter((0..batch.rows.len()).map(|row| batch.columns[0].plain(row)));
            assert_eq!(Vec::from_iter(batch.pieces().flat_map(numbers)), numbers(batch.clone()));
        }
    }
}
