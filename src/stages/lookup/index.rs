//! A lookup's reference rows, held compactly and indexed by key.

use std::sync::Arc;

use super::plan::{ColumnPair, Duplicates, LookupPlan};
use crate::batch::{Batch, Column, ColumnRef, Text, varint};
use crate::diagnostic::{Result, RunError, push_quoted};
use crate::store::{ABSENT, KeyTable, identity_keys, put_ordered, put_values};

/// The encoding of an open upper bound, which sorts after every value. An open lower bound is null, which sorts first.
const OPEN_END: &[u8] = &[0xff];

/// The offset of a row's entry in [`ReferenceIndex::data`].
type EntryOffset = usize;

#[derive(Default)]
pub struct ReferenceIndex {
    /// The keys. If the lookup keeps one row for each key, the entry of that row is the value of the key.
    pub keys: KeyTable,
    /// All entries in the order in which they came, if a key may have several rows.
    data: Vec<u8>,
    /// The key id and offset of each entry in `data`. Once sealed, they are sorted by key and then by lower bound.
    rows: Vec<(u32, EntryOffset)>,
    /// Where the rows of each key begin in `rows`.
    starts: Vec<usize>,
    /// For each of `rows`, the nearest earlier row of the same key that has a higher upper bound. It is counted from 1
    /// within the key, and 0 means that there is none. A search follows these to skip ranges that end too soon.
    wider: Vec<u32>,
}

/// One side's key columns, in the types in which they are compared.
pub struct Keys {
    pub columns: Vec<Arc<Column>>,
    pub bytes: Text,
    /// The rows whose key has no null.
    pub rows: Vec<u32>,
}

impl Keys {
    pub fn of(batch: &Batch, plan: &LookupPlan, side: fn(&ColumnPair) -> ColumnRef) -> Keys {
        let columns: Vec<Arc<Column>> =
            plan.keys.iter().map(|key| batch.column(side(key)).widen(key.kind, &batch.rows)).collect();
        let rows = Column::rows_without_null(&columns, &batch.rows);
        let compared = |column: &Arc<Column>| match column.text().filter(|_| plan.ignore_case) {
            Some(text) => Arc::new(Column::from_text(Text::build(batch.positions(), &rows, |row, out| {
                fold_case(text.get(row), out)
            }))),
            None => column.clone(),
        };
        let bytes = identity_keys(&columns.iter().map(compared).collect::<Vec<_>>(), batch.positions(), &rows);
        Keys { columns, bytes, rows }
    }

    /// Appends `part_no "B221"` for each column.
    pub fn describe(&self, plan: &LookupPlan, row: usize, message: &mut String) {
        for (position, (key, column)) in plan.keys.iter().zip(&self.columns).enumerate() {
            if position > 0 {
                message.push_str(" with ");
            }
            message.push_str(&key.name);
            message.push(' ');
            push_quoted(&column.plain_bytes(row), message);
        }
    }
}

/// Encodes an entry for each of the reference's `rows`: its two bounds if there is a range, and then the values that
/// are taken from it. Each part follows its length.
pub fn encode_entries(batch: &Batch, rows: &[u32], plan: &LookupPlan) -> Text {
    let taken: Vec<Arc<Column>> = plan.take.iter().map(|&(column, _)| batch.column(column)).collect();
    let bounds = plan.bounds.as_ref().map(|bounds| {
        [Some(bounds.from.reference), bounds.to]
            .map(|bound| bound.map(|bound| batch.column(bound).widen(bounds.from.kind, &batch.rows)))
    });
    let mut part = Vec::new();
    Text::build(batch.positions(), if plan.only_checks() { &[] } else { rows }, |row, out| {
        for (is_end, bound) in [false, true].into_iter().zip(bounds.iter().flatten()) {
            part.clear();
            match bound.as_ref().filter(|bound| !is_end || !bound.is_null(row)) {
                Some(bound) => put_ordered(bound.get(row), &mut part),
                None => part.extend_from_slice(OPEN_END),
            }
            varint::put_bytes(out, &part);
        }
        part.clear();
        put_values(&taken, row, &mut part);
        varint::put_bytes(out, &part);
    })
}

/// Moves past the bounds at the start of an entry, if it has any.
#[inline]
fn skip_bounds(entry: &mut &[u8], plan: &LookupPlan) {
    if plan.bounds.is_some() {
        varint::take_bytes(entry);
        varint::take_bytes(entry);
    }
}

fn fold_case(text: &[u8], out: &mut Vec<u8>) {
    if text.is_ascii() {
        out.extend(text.iter().map(u8::to_ascii_lowercase));
    } else {
        // Going through upper case makes `ß` equal to `SS`, and `ς` equal to `σ`.
        out.extend_from_slice(String::from_utf8_lossy(text).to_uppercase().to_lowercase().as_bytes());
    }
}

/// Returns the error for a key whose reference rows differ.
pub fn ambiguous_key_error(reference_name: &str, key: &str) -> RunError {
    RunError::of_row(format!(
        "{reference_name}: {key} matches several reference rows, and they differ; \
         remove the wrong one, or set the lookup's `duplicates` to \"first\", \"last\" or \"all\""
    ))
}

impl ReferenceIndex {
    /// Returns the peak memory of the index if `more` keys are added.
    pub fn bytes_with(&self, more: usize) -> usize {
        self.keys.bytes_with(more) + self.data.len() + size_of_val(&self.rows[..])
    }

    /// Adds rows, whose `entries` come from [`encode_entries`]. If `duplicates` is `fail`, the error is the first row
    /// that contradicts an earlier one.
    pub fn add(&mut self, keys: &Text, entries: &Text, rows: &[u32], plan: &LookupPlan) -> Result<(), usize> {
        let mut contradiction = None;
        if plan.only_checks() {
            self.keys.intern(keys, rows);
        } else if plan.has_one_row_per_key() {
            self.keys.insert(keys, entries, rows, |row, first| {
                let differs = entries.get(row) != first;
                if differs && plan.duplicates == Duplicates::Fail {
                    contradiction.get_or_insert(row);
                }
                differs && plan.duplicates == Duplicates::Last
            });
        } else {
            for (&row, id) in rows.iter().zip(self.keys.intern(keys, rows)) {
                self.rows.push((id, self.data.len()));
                self.data.extend_from_slice(entries.get(row as usize));
            }
        }
        contradiction.map_or(Ok(()), Err)
    }

    /// Calls `take` with the key and entry of each row. The rows of one key come in the order in which they were added.
    pub fn drain(mut self, plan: &LookupPlan, mut take: impl FnMut(&[u8], &[u8]) -> Result) -> Result {
        self.rows.sort_unstable();
        for (id, key) in self.keys.keys() {
            if plan.has_one_row_per_key() {
                take(&key, if plan.only_checks() { &[] } else { self.keys.value(id) })?;
                continue;
            }
            let first = self.rows.partition_point(|&(row_id, _)| row_id < id);
            for &(_, entry) in self.rows[first..].iter().take_while(|&&(row_id, _)| row_id == id) {
                take(&key, self.entry_bytes(entry, plan))?;
            }
        }
        Ok(())
    }

    /// Returns the ids of some rows' keys, and prefetches what [`ReferenceIndex::find`] will read for them.
    pub fn prefetch(&self, keys: &Text, rows: &[u32], plan: &LookupPlan) -> Vec<u32> {
        let ids = self.keys.find(keys, rows);
        if plan.has_one_row_per_key() && !plan.only_checks() {
            self.keys.prefetch_values(&ids);
        }
        ids
    }

    /// Prepares for [`ReferenceIndex::find`], once all rows are added.
    pub fn seal(&mut self, plan: &LookupPlan) {
        let mut rows = std::mem::take(&mut self.rows);
        rows.sort_by_key(|&(id, entry)| (id, plan.bounds.as_ref().map(|_| self.bounds(entry).0)));
        self.starts.push(0);
        for key_rows in rows.chunk_by(|a, b| a.0 == b.0) {
            self.starts.push(self.starts[self.starts.len() - 1] + key_rows.len());
            if plan.bounds.is_none() {
                continue;
            }
            let start = self.wider.len();
            for (position, &(_, entry)) in key_rows.iter().enumerate() {
                let mut wider = position;
                while wider > 0 && self.bounds(key_rows[wider - 1].1).1 <= self.bounds(entry).1 {
                    wider = self.wider[start + wider - 1] as usize;
                }
                self.wider.push(wider as u32);
            }
        }
        self.rows = rows;
    }

    fn bounds(&self, entry: EntryOffset) -> (&[u8], &[u8]) {
        let mut rest = &self.data[entry..];
        (varint::take_bytes(&mut rest), varint::take_bytes(&mut rest))
    }

    fn entry_bytes(&self, entry: EntryOffset, plan: &LookupPlan) -> &[u8] {
        let mut rest = &self.data[entry..];
        skip_bounds(&mut rest, plan);
        varint::take_bytes(&mut rest);
        &self.data[entry..self.data.len() - rest.len()]
    }

    /// Appends the taken values of each row of key `id` whose range holds `value`. The values of each row follow their
    /// length.
    #[inline]
    pub fn find(&self, id: u32, value: &[u8], plan: &LookupPlan, out: &mut Vec<u8>) {
        let append = |entry: EntryOffset| {
            let mut rest = self.entry_bytes(entry, plan);
            skip_bounds(&mut rest, plan);
            out.extend_from_slice(rest);
        };
        match id {
            _ if plan.has_one_row_per_key() => out.extend_from_slice(self.only_match(id, plan)),
            ABSENT => {}
            _ => self.matches(id, value, plan).into_iter().for_each(append),
        }
    }

    /// Returns what [`ReferenceIndex::find`] would append, for a lookup that keeps one row for each key.
    #[inline]
    pub fn only_match(&self, id: u32, plan: &LookupPlan) -> &[u8] {
        match id {
            ABSENT => &[],
            _ if plan.only_checks() => &[0],
            _ => self.keys.value(id),
        }
    }

    /// Returns the rows of key `id` whose range holds `value`, in the reference's order.
    fn matches(&self, id: u32, value: &[u8], plan: &LookupPlan) -> Vec<EntryOffset> {
        let start = self.starts[id as usize];
        let key_rows = &self.rows[start..self.starts[id as usize + 1]];
        let Some(bounds) = &plan.bounds else { return key_rows.iter().map(|&(_, entry)| entry).collect() };
        let begun = &key_rows[..key_rows.partition_point(|&(_, entry)| self.bounds(entry).0 <= value)];
        let reaches = |entry: EntryOffset| {
            if bounds.to_is_excluded { self.bounds(entry).1 > value } else { self.bounds(entry).1 >= value }
        };
        let highest_from = begun.last().map(|&(_, entry)| self.bounds(entry).0);
        let mut remaining = begun.len();
        let mut found = Vec::new();
        while let Some(&(_, entry)) = begun[..remaining].last() {
            // Without upper bounds, only the rows with the highest lower bound match.
            if bounds.to.is_none() && Some(self.bounds(entry).0) != highest_from {
                break;
            }
            if reaches(entry) {
                found.push(entry);
                remaining -= 1;
            } else {
                remaining = self.wider[start + remaining - 1] as usize;
            }
        }
        found.sort_unstable();
        found
    }
}
