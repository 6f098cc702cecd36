//! Compares the two snapshots within one partition of their keys, and gives each row a verdict.

use std::cell::Cell;
use std::sync::Arc;

use crate::batch::{Extent, Text};
use crate::diagnostic::Result;
use crate::store::{Entries, KeyTable, Shuffle};

/// The value of a rejected row's entry is one byte of flags. This one says that the row may have another key than it should.
pub const DOUBTFUL: u8 = 1;
/// The rejected row would have been merged into the row of its key.
pub const ALTERS_ROW: u8 = 2;
/// The rejected row might have been chosen in place of the row of its key.
pub const REPLACES_ROW: u8 = 4;
/// The rejected row would have stood beside the other rows of its key.
pub const OWN_ROW: u8 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The row has no key.
    Keyless,
    /// The row gives no change.
    Unchanged,
    Insert,
    Update,
    Delete,
    /// Another row of the same snapshot has the key. In `before`, that row differs from this one.
    Duplicate,
    /// A row of the input that an earlier stage has rejected has the key.
    RejectedDuplicate,
    /// A rejected row has a doubtful key that `before` lacks, so it may stand for any other.
    Unknown,
    /// The same, for a row that would have been merged, so that any row of the input may be incomplete.
    UnknownPart,
    /// The row differs from that of `before`, but a rejected row should have been a part of it, or in its place.
    Incomplete,
}

impl Verdict {
    const ALL: [Verdict; 10] = [
        Verdict::Keyless,
        Verdict::Unchanged,
        Verdict::Insert,
        Verdict::Update,
        Verdict::Delete,
        Verdict::Duplicate,
        Verdict::RejectedDuplicate,
        Verdict::Unknown,
        Verdict::UnknownPart,
        Verdict::Incomplete,
    ];

    #[inline]
    pub fn of(answers: &Text, row: u32) -> Verdict {
        answers.get(row as usize).first().map_or(Verdict::Keyless, |&number| Verdict::ALL[usize::from(number)])
    }
}

/// What is known of one key.
#[derive(Clone, Default)]
struct KeyState {
    /// The place of the compared values of its first row in `before`, if it has one.
    before: Option<(usize, usize)>,
    rows_after: u8,
    /// Whether it must not be deleted, because its row was rejected or has been deleted already.
    is_spared: bool,
    is_incomplete: bool,
    has_rejected_row: bool,
}

#[derive(Default)]
struct Keys {
    ids: KeyTable,
    states: Vec<KeyState>,
    values: Vec<u8>,
}

impl Keys {
    /// Calls `see` with the state of each entry's key, the entry's values, and the values of all keys in `before`.
    #[inline]
    fn for_each(&mut self, entries: &Entries, mut see: impl FnMut(&mut KeyState, &[u8], &mut Vec<u8>)) {
        let ids = self.ids.intern(&entries.keys, &entries.rows);
        self.states.resize(self.ids.count(), KeyState::default());
        for (row, id) in ids.into_iter().enumerate() {
            see(&mut self.states[id as usize], entries.values.get(row), &mut self.values);
        }
    }

    /// Answers each entry with what `judge` makes of its key's state, its values, and the key's values in `before`.
    #[inline]
    fn judge(&mut self, entries: &Entries, judge: impl Fn(&mut KeyState, &[u8], Option<&[u8]>) -> Verdict) -> Text {
        let mut verdicts = Vec::with_capacity(entries.rows.len());
        self.for_each(entries, |state, values, stored| {
            let before = state.before.map(|(start, end)| &stored[start..end]);
            verdicts.push(judge(state, values, before) as u8);
        });
        let extents = (0..verdicts.len()).map(|row| Extent::new(row, row + 1)).collect();
        Text::new(Arc::new(verdicts), extents)
    }
}

/// Returns whether any key of the partition is gone.
pub fn compare(partition: usize, before: &Shuffle, after: &Shuffle, rejected: &Shuffle) -> Result<bool> {
    let mut keys = Keys::default();
    before.visit(partition, |entries| {
        keys.for_each(entries, |state, values, stored| {
            if state.before.is_none() {
                state.before = Some((stored.len(), stored.len() + values.len()));
                stored.extend_from_slice(values);
            }
        });
        Ok(())
    })?;
    after.visit(partition, |entries| {
        keys.for_each(entries, |state, _, _| state.rows_after = state.rows_after.saturating_add(1));
        Ok(())
    })?;
    rejected.answer(partition, |entries| keys.judge(entries, judge_rejected))?;
    after.answer(partition, |entries| keys.judge(entries, judge_after))?;
    let has_deletes = Cell::new(false);
    let judge = |state: &mut KeyState, values: &[u8], first: Option<&[u8]>| {
        let verdict = judge_before(state, values, first);
        has_deletes.set(has_deletes.get() || verdict == Verdict::Delete);
        verdict
    };
    before.answer(partition, |entries| keys.judge(entries, judge)).map(|()| has_deletes.get())
}

fn judge_rejected(state: &mut KeyState, flags: &[u8], before: Option<&[u8]>) -> Verdict {
    state.is_spared = true;
    let has = |flag: u8| flags.first().is_some_and(|flags| flags & flag != 0);
    state.is_incomplete |= has(ALTERS_ROW | REPLACES_ROW);
    state.has_rejected_row |= has(OWN_ROW);
    match before {
        // The other parts of its row bear out a new key.
        None if has(DOUBTFUL) && has(ALTERS_ROW) && state.rows_after == 0 => Verdict::UnknownPart,
        None if has(DOUBTFUL) && !has(ALTERS_ROW) => Verdict::Unknown,
        _ => Verdict::Unchanged,
    }
}

fn judge_after(state: &mut KeyState, values: &[u8], before: Option<&[u8]>) -> Verdict {
    match before {
        _ if state.rows_after > 1 => Verdict::Duplicate,
        _ if state.has_rejected_row => Verdict::RejectedDuplicate,
        None => Verdict::Insert,
        Some(before) if before == values => Verdict::Unchanged,
        Some(_) if state.is_incomplete => Verdict::Incomplete,
        Some(_) => Verdict::Update,
    }
}

fn judge_before(state: &mut KeyState, values: &[u8], first: Option<&[u8]>) -> Verdict {
    if first != Some(values) {
        Verdict::Duplicate
    } else if state.rows_after > 0 || std::mem::replace(&mut state.is_spared, true) {
        Verdict::Unchanged
    } else {
        Verdict::Delete
    }
}
