//! All entries of a state file, held within the memory budget so that they can be looked up and changed.

use std::path::Path;

use super::entry::StateEntry;
use super::sketch::Sketch;
use super::state::{Closing, RejectState, Replayed};
use crate::diagnostic::Result;
use crate::io::{OutputId, Outputs};
use crate::store::{Heap, PagedVec, Pager, Sorter};

/// An entry is named by its position. Those that are added get the positions after the stored ones.
pub struct Entries {
    /// Each entry, with the offset of its text.
    entries: PagedVec<(StateEntry, usize)>,
    texts: Heap,
    /// The sketch of the text of each stored entry.
    sketches: PagedVec<Sketch>,
    stored: usize,
    /// The positions of the added entries, sorted by where they are to be written.
    added: Sorter,
    last_id: u64,
}

/// Where an added entry stands among the others.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    /// The position of the stored entry that is to follow it.
    pub before: usize,
    /// Orders the entries that are added before the same one.
    pub rank: usize,
}

impl Entries {
    pub fn read(rejects: &Path, state: &RejectState, pager: &Pager) -> Result<Entries> {
        let mut entries = pager.vec();
        let mut texts = pager.heap();
        let mut sketches = pager.vec();
        let mut last_id = 0;
        state.read_entries(rejects, &mut |entry, text| {
            entries.push((entry, texts.put(text.as_bytes())));
            sketches.push(Sketch::of(text.as_bytes()));
            last_id = entry.id.max(last_id);
        })?;
        Ok(Entries { stored: entries.len(), entries, texts, sketches, added: Sorter::new(&pager.store), last_id })
    }

    /// How many entries the file has.
    pub fn stored(&self) -> usize {
        self.stored
    }

    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    pub fn get(&self, position: usize) -> StateEntry {
        self.entries.get(position).0
    }

    /// The text with which a record was rejected. It is empty if the record was added later, or stems from version 1.
    pub fn text(&self, position: usize) -> String {
        String::from_utf8(self.texts.get(self.entries.get(position).1)).unwrap_or_default()
    }

    /// The sketch of the text with which a stored record was rejected.
    pub fn sketch(&self, position: usize) -> Sketch {
        self.sketches.get(position)
    }

    pub fn set(&mut self, position: usize, entry: StateEntry) {
        self.entries.set(position, (entry, self.entries.get(position).1));
    }

    /// Adds an entry under a new id, and returns its position.
    pub fn add(&mut self, entry: StateEntry, place: Place) -> Result<usize> {
        let position = self.entries.len();
        self.last_id += 1;
        self.entries.push((StateEntry { id: self.last_id, ..entry }, self.texts.put(b"")));
        self.added.push([place.before, place.rank].map(usize::to_be_bytes).as_flattened(), &position.to_ne_bytes())?;
        Ok(position)
    }

    /// Writes the whole state file.
    pub fn write(mut self, state: &RejectState, outputs: &mut Outputs, output: OutputId) -> Result {
        outputs.put(output, &state.opening())?;
        let mut added = self.added.finish()?;
        let mut closing = Closing { footer: state.footer, digest: state.digest, ..Closing::default() };
        let mut is_first = true;
        let mut write = |position: usize| {
            let (entry, text) = self.entries.get(position);
            closing.count(&entry);
            outputs.write(output, |out| {
                entry.write(&self.texts.get(text), std::mem::take(&mut is_first), out);
                1
            })
        };
        for next in 0..=self.stored {
            while let Some((_, position)) = added.peek().filter(|(place, _)| place.starts_with(&next.to_be_bytes())) {
                write(usize::from_ne_bytes(position.try_into().unwrap_or_default()))?;
                added.advance()?;
            }
            if next < self.stored {
                write(next)?;
            }
        }
        outputs.put(output, &[closing.bytes(), Replayed::list(&state.replays), state.run.ending()].concat())
    }
}
