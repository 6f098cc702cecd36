//! Loads rows of which some are likely to be refused, where the server can skip those and say which they were.
//!
//! One statement then does the work of the many with which the [`Isolator`] finds each refused row. It is tried only
//! soon after a refusal, and is undone if it cannot account for every row.

use std::sync::Arc;

use super::driver::{Driver, Refusal};
use super::insertion::Insertion;
use super::isolate::Isolator;
use crate::batch::Column;

/// A server must be able to keep a warning for each row of a piece.
pub const MAX_PIECE_ROWS: usize = 8192;
/// After so many pieces without a refusal, the rows are taken to be clean again.
const CLEAN_PIECES: u32 = 4;

/// Chooses, for each piece of a table's rows, between skipping refused rows and isolating them.
#[derive(Debug)]
pub struct PieceLoader {
    isolator: Isolator,
    piece_rows: usize,
    /// How many pieces have been loaded since the last that had a refusal.
    clean_pieces: u32,
    /// How many pieces are left to the isolator before skipping is tried again.
    pause: u32,
    /// The pause after the next attempt that is undone. It doubles, since each is wasted work.
    next_pause: u32,
}

impl PieceLoader {
    pub fn new(max_rows: usize) -> PieceLoader {
        PieceLoader {
            isolator: Isolator::new(max_rows),
            piece_rows: max_rows.clamp(1, MAX_PIECE_ROWS),
            clean_pieces: CLEAN_PIECES,
            pause: 0,
            next_pause: 1,
        }
    }

    /// Inserts `rows` in order, and returns those that the database refuses.
    pub fn load(
        &mut self,
        driver: &mut dyn Driver,
        insertion: &Insertion,
        columns: &[Arc<Column>],
        rows: &[u32],
    ) -> Result<Vec<(u32, Refusal)>, String> {
        let mut refused = Vec::new();
        for piece in rows.chunks(self.piece_rows) {
            let before = refused.len();
            match self.try_skipping(|| driver.insert_skipping(insertion, columns, piece))? {
                Some(skipped) => refused.extend(skipped),
                None => self.isolator.load(piece, &mut |rows| driver.insert(insertion, columns, rows), &mut refused)?,
            }
            self.clean_pieces = if refused.len() > before { 0 } else { self.clean_pieces.saturating_add(1) };
        }
        Ok(refused)
    }

    fn try_skipping<T>(&mut self, insert: impl FnOnce() -> Result<Option<T>, String>) -> Result<Option<T>, String> {
        if self.clean_pieces >= CLEAN_PIECES || self.pause > 0 {
            self.pause = self.pause.saturating_sub(1);
            return Ok(None);
        }
        let skipped = insert()?;
        if skipped.is_some() {
            self.next_pause = 1;
        } else {
            self.pause = self.next_pause;
            self.next_pause = self.next_pause.saturating_mul(2);
        }
        Ok(skipped)
    }
}
