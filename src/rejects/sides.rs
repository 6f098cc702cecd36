//! What the side files say of some consecutive records of a reject file. It is gathered in order, and formatted on any
//! thread.

use std::ops::Range;

use super::{StateEntry, reasons};
use crate::batch::fingerprint;

/// The size at which the records are handed to a worker.
const FULL_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct SideNotes {
    /// Each entry still lacks its fingerprint. It comes with the places in `data` of its text and of its packed reasons.
    entries: Vec<(StateEntry, Range<usize>, Range<usize>)>,
    data: Vec<u8>,
}

/// The next bytes of a side file, and the number of rows in them.
pub type SideRows = (Vec<u8>, u64);

impl SideNotes {
    pub fn is_full(&self) -> bool {
        self.data.len() + self.entries.len() * size_of::<StateEntry>() >= FULL_BYTES
    }

    #[inline]
    pub fn add(&mut self, entry: StateEntry, text: &[u8]) {
        let start = self.data.len();
        self.data.extend_from_slice(text);
        self.entries.push((entry, start..self.data.len(), self.data.len()..self.data.len()));
    }

    /// Gives the last record reasons, and returns its entry.
    #[inline]
    pub fn explain(&mut self, packed: &[u8]) -> Option<&mut StateEntry> {
        let (entry, _, reasons) = self.entries.last_mut()?;
        self.data.extend_from_slice(packed);
        reasons.end = self.data.len();
        Some(entry)
    }

    pub fn entries(&self) -> impl Iterator<Item = &StateEntry> {
        self.entries.iter().map(|(entry, ..)| entry)
    }

    /// Returns the rows of the reasons file and of the state file. `is_first` says that no records come before these.
    pub fn format(self, mut reason_rows: reasons::Rows, is_first: bool) -> [SideRows; 2] {
        let mut reasons = (Vec::with_capacity(2 * self.data.len()), 0);
        let mut state = (Vec::with_capacity(64 * self.entries.len()), 0);
        for (entry, text, packed) in self.entries {
            let text = &self.data[text];
            let fingerprint = fingerprint(text);
            StateEntry { fingerprint, original: fingerprint, ..entry }.write(
                text,
                is_first && state.1 == 0,
                &mut state.0,
            );
            state.1 += 1;
            reasons.1 += reason_rows.write(entry.id, entry.source_line, &self.data[packed], &mut reasons.0);
        }
        [reasons, state]
    }
}
