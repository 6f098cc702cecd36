//! Compares a reject file with what was written: which records give rows, and which edits need a second look.
//!
//! A record gives no row only if it has the very text of one that went out before. Any other record is delivered, unless
//! that might deliver a row twice, garble it or give it another parent. Then the replay is refused, naming the line.
//!
//! `old` is the position of a record as it was written, and `new` that of a record as it now stands. All arrays are
//! paged and all searches are sorts, so a file of any size is compared within the memory budget.

mod join;
mod loose;
mod objections;
mod older_copies;
mod pairing;
mod side;
mod status;

pub use self::join::{Repeats, equal_pairs};
pub use self::loose::{loose_fingerprint, words_fingerprint};
use self::pairing::Pairing;
use self::side::{Side, Signature};
use self::status::Status;
use super::sketch::Sketch;
use super::{Entries, RejectState, StateEntry};
use crate::batch::RecordMark;
use crate::diagnostic::counted;
use crate::store::{Item, PagedVec, Pager};

const SHOWN_LINES: usize = 5;

/// One record of a reject file as it now stands.
#[derive(Debug, Clone, Copy)]
pub struct ScannedRecord {
    pub line: u64,
    pub fingerprint: u64,
    pub loose_fingerprint: u64,
    pub sketch: Sketch,
    /// A header's level, from 1. It is 0 for any other record.
    pub level: u8,
    /// How many headers it stands under.
    pub depth: u8,
    pub is_trailer: bool,
    /// Whether records of its type go to an output as rows of their own.
    pub gives_rows: bool,
    /// Whether it has characters in UTF-8, in a file that has another encoding.
    pub looks_recoded: bool,
}

impl Item for ScannedRecord {
    const WORDS: usize = 5;

    fn load(words: &[u64]) -> ScannedRecord {
        let facts = words[3].to_le_bytes();
        ScannedRecord {
            line: words[0],
            fingerprint: words[1],
            loose_fingerprint: words[2],
            sketch: Sketch(words[4]),
            level: facts[0],
            depth: facts[1],
            is_trailer: facts[2] != 0,
            gives_rows: facts[3] != 0,
            looks_recoded: facts[4] != 0,
        }
    }

    fn store(self, words: &mut [u64]) {
        let ScannedRecord { line, fingerprint, loose_fingerprint, sketch, level, depth, .. } = self;
        let facts = [level, depth, self.is_trailer.into(), self.gives_rows.into(), self.looks_recoded.into(), 0, 0, 0];
        words[..Self::WORDS].copy_from_slice(&[
            line,
            fingerprint,
            loose_fingerprint,
            u64::from_le_bytes(facts),
            sketch.0,
        ]);
    }
}

pub struct Comparison {
    pub state: RejectState,
    pub entries: Entries,
    /// For each old record, the position of its entry. A discarded record has an entry, and is no old record.
    positions: PagedVec<usize>,
    records: PagedVec<ScannedRecord>,
    pairing: Pairing,
    /// For each new record, whether it is certainly as stagerun last wrote it.
    unchanged: PagedVec<bool>,
    statuses: PagedVec<Status>,
    pager: Pager,
}

impl Comparison {
    /// No result may be used unless the check of `pager` passes afterwards.
    pub fn new(state: RejectState, entries: Entries, records: PagedVec<ScannedRecord>, pager: &Pager) -> Comparison {
        let positions = pager.collect((0..entries.stored()).filter(|&position| !entries.get(position).is_discarded));
        let old = positions.iter().map(|position| Signature::of(entries.get(position), entries.sketch(position)));
        let new = records.iter().map(|record| Signature {
            fingerprint: state.as_stored(record.fingerprint),
            sketch: record.sketch,
            level: record.level,
            is_trailer: record.is_trailer,
        });
        let pairing = Pairing::new(Side::new(old, pager), Side::new(new, pager), pager);
        let unchanged = pager.collect((0..records.len()).map(|new| {
            let fingerprint = pairing.new.node(new).fingerprint;
            let entry = pairing.new.partner(new).map(|old| entries.get(positions.get(old)));
            entry.is_some_and(|entry| fingerprint == if entry.is_guessed { entry.original } else { entry.fingerprint })
        }));
        let statuses = pager.vec();
        let mut comparison =
            Comparison { state, entries, positions, records, pairing, unchanged, statuses, pager: pager.clone() };
        comparison.statuses = comparison.find_statuses();
        comparison
    }

    /// How many records the file now has.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    fn written(&self, old: usize) -> StateEntry {
        self.entries.get(self.positions.get(old))
    }

    /// The position among the entries of the one that a record is paired with.
    pub fn position_of(&self, new: usize) -> Option<usize> {
        self.pairing.new.partner(new).map(|old| self.positions.get(old))
    }

    pub fn entry_of(&self, new: usize) -> Option<StateEntry> {
        self.position_of(new).map(|position| self.entries.get(position))
    }

    /// Whether a record is certainly as stagerun last wrote it.
    pub fn is_unchanged(&self, new: usize) -> bool {
        self.unchanged.get(new)
    }

    /// Whether it is known, and not only guessed, which record this is.
    pub fn is_certain(&self, new: usize) -> bool {
        self.is_unchanged(new) && self.statuses.get(new) != Status::Doubtful
    }

    /// What the run is to know of a record. A changed trailer is checked, and a doubtful record is delivered.
    pub fn mark(&self, new: usize) -> RecordMark {
        let entry = self.entry_of(new).unwrap_or_default();
        let record = self.records.get(new);
        let is_changed = self.state.as_stored(record.fingerprint) != entry.original;
        RecordMark {
            line: record.line,
            source_line: entry.source_line,
            is_context: self.statuses.get(new) == Status::Context,
            is_computed: entry.is_computed && !is_changed,
            is_changed,
        }
    }

    /// The positions of the entries that no record of the file is paired with.
    pub fn missing(&self) -> impl Iterator<Item = usize> {
        self.pairing.old.unpaired().map(|old| self.positions.get(old))
    }

    /// The positions among the entries of the rejected records that an editor has removed.
    pub fn removed(&self) -> impl Iterator<Item = usize> {
        self.missing().filter(|&position| !self.entries.get(position).is_context)
    }

    /// Says which rejected records are gone, if any are.
    pub fn removals(&self) -> Option<String> {
        let lines = named(self.removed().map(|position| self.entries.get(position).source_line))?;
        Some(format!("no longer has {} (source {lines})", counted(self.removed().count() as u64, "rejected record")))
    }
}

/// Names the first few lines, as in `line 3, 7`.
fn named(mut lines: impl Iterator<Item = u64>) -> Option<String> {
    let shown: Vec<String> = lines.by_ref().take(SHOWN_LINES).map(|line| line.to_string()).collect();
    let more = if shown.len() == SHOWN_LINES && lines.next().is_some() { ", …" } else { "" };
    (!shown.is_empty()).then(|| format!("line {}{more}", shown.join(", ")))
}
