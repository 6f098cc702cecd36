//! A lookup's reference rows, held compactly and indexed by key.

use std::sync::Arc;

use super::{Duplicates, Pair, Plan};
use crate::batch::{Batch, Column, ColumnRef, Text, varint};
use crate::diagnostic::{Failure, Outcome, quoted};
use crate::store::{KeyTable, identity_keys, put_ordered, put_values};

/// An open upper bound, which sorts after every value. An open lower one is null, which sorts before.
const OPEN_END: &[u8] = &[0xff];

/// Where in [`Reference::data`] a row is: its bounds if there is a range, and then what is taken from it.
pub type Entry = usize;

#[derive(Default)]
pub struct Reference {
    pub keys: KeyTable,
    data: Vec<u8>,
    /// Where a key has one row, its entry.
    single: Vec<Entry>,
    /// Otherwise all entries by key and then by lower bound, and where each key's begin.
    several: Vec<(u32, Entry)>,
    starts: Vec<usize>,
    /// For each of `several`, the nearest before it of its key that has a higher upper bound, counted from 1 within the
    /// key, or 0. A search goes back by these past ranges that end too soon.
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
    pub fn of(batch: &Batch, plan: &Plan, side: fn(&Pair) -> ColumnRef) -> Keys {
        let columns: Vec<Arc<Column>> =
            plan.keys.iter().map(|key| batch.column(side(key)).widen(key.kind, &batch.rows)).collect();
        let rows = match columns.iter().all(|column| column.nulls.is_empty()) {
            true => batch.rows.clone(),
            false => Batch::rows_where(&batch.rows, |row| !columns.iter().any(|column| column.is_null(row as usize))),
        };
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
    pub fn describe(&self, plan: &Plan, row: usize, message: &mut String) {
        for (position, (key, column)) in plan.keys.iter().zip(&self.columns).enumerate() {
            message.push_str(if position > 0 { " with " } else { "" });
            message.push_str(&key.name);
            message.push(' ');
            message.push_str(&column.text().map_or_else(|| quoted(&column.plain(row)), |text| quoted(text.get(row))));
        }
    }
}

fn fold_case(text: &[u8], out: &mut Vec<u8>) {
    match text.is_ascii() {
        true => out.extend(text.iter().map(u8::to_ascii_lowercase)),
        // By way of upper case, `ß` meets `SS` and `ς` meets `σ`.
        false => out.extend_from_slice(String::from_utf8_lossy(text).to_uppercase().to_lowercase().as_bytes()),
    }
}

/// The failure for a key whose rows differ.
pub fn ambiguity(place: &str, key: &str) -> Failure {
    Failure::new(format!(
        "{place}: {key} matches several reference rows, and they differ; \
         remove the wrong one, or set the lookup's `duplicates` to \"first\", \"last\" or \"all\""
    ))
}

impl Reference {
    pub fn bytes(&self) -> usize {
        self.keys.bytes_with(0) + self.data.len() + size_of_val(&self.single[..]) + size_of_val(&self.several[..])
    }

    pub fn add(&mut self, batch: &Batch, plan: &Plan) -> Outcome {
        let keys = Keys::of(batch, plan, |key| key.theirs);
        let ids = self.keys.intern(&keys.bytes, &keys.rows);
        if plan.take.is_empty() && plan.has_one_row_a_key() {
            return Ok(());
        }
        let taken: Vec<Arc<Column>> = plan.take.iter().map(|&(column, _)| batch.column(column)).collect();
        let bounds = plan.bounds.as_ref().map(|bounds| {
            [Some(bounds.from.theirs), bounds.to]
                .map(|bound| bound.map(|bound| batch.column(bound).widen(bounds.from.kind, &batch.rows)))
        });
        let mut part = Vec::new();
        for (row, id) in keys.rows.iter().map(|&row| row as usize).zip(ids) {
            let entry = self.data.len();
            for (is_end, bound) in [false, true].into_iter().zip(bounds.iter().flatten()) {
                part.clear();
                match bound.as_ref().filter(|bound| !is_end || !bound.is_null(row)) {
                    Some(bound) => put_ordered(bound.get(row), &mut part),
                    None => part.extend_from_slice(OPEN_END),
                }
                varint::put_bytes(&mut self.data, &part);
            }
            part.clear();
            put_values(&taken, row, &mut part);
            match self.single.get(id as usize) {
                _ if !plan.has_one_row_a_key() => self.several.push((id, entry)),
                None => self.single.push(entry),
                Some(_) if plan.duplicates == Duplicates::Last => self.single[id as usize] = entry,
                Some(&first) if plan.duplicates == Duplicates::First || self.taken(first, plan) == part => continue,
                Some(_) => {
                    let mut key = String::new();
                    keys.describe(plan, row, &mut key);
                    return Err(ambiguity(&batch.whereabouts(row), &key));
                }
            }
            varint::put_bytes(&mut self.data, &part);
        }
        Ok(())
    }

    /// Prepares for [`Reference::matches`], once all rows are added.
    pub fn seal(&mut self, plan: &Plan) {
        let mut several = std::mem::take(&mut self.several);
        several.sort_by_key(|&(id, entry)| (id, plan.bounds.as_ref().map(|_| self.bounds(entry).0)));
        self.starts.push(0);
        for own in several.chunk_by(|a, b| a.0 == b.0) {
            self.starts.push(self.starts[self.starts.len() - 1] + own.len());
            let start = self.wider.len();
            for (position, &(_, entry)) in own.iter().enumerate().filter(|_| plan.bounds.is_some()) {
                let mut wider = position;
                while wider > 0 && self.bounds(own[wider - 1].1).1 <= self.bounds(entry).1 {
                    wider = self.wider[start + wider - 1] as usize;
                }
                self.wider.push(wider as u32);
            }
        }
        self.several = several;
    }

    fn bounds(&self, entry: Entry) -> (&[u8], &[u8]) {
        let mut rest = &self.data[entry..];
        (varint::take_bytes(&mut rest), varint::take_bytes(&mut rest))
    }

    /// The values that are taken from a row, encoded.
    #[inline]
    pub fn taken(&self, entry: Entry, plan: &Plan) -> &[u8] {
        let mut rest = &self.data[entry..];
        if plan.bounds.is_some() {
            varint::take_bytes(&mut rest);
            varint::take_bytes(&mut rest);
        }
        varint::take_bytes(&mut rest)
    }

    /// Sets `found` to the rows of key `id` whose range holds `value`, in the reference's order.
    #[inline]
    pub fn matches(&self, id: u32, value: &[u8], plan: &Plan, found: &mut Vec<Entry>) {
        found.clear();
        if plan.has_one_row_a_key() {
            return found.push(self.single[id as usize]);
        }
        let start = self.starts[id as usize];
        let own = &self.several[start..self.starts[id as usize + 1]];
        let Some(bounds) = &plan.bounds else { return found.extend(own.iter().map(|&(_, entry)| entry)) };
        let begun = &own[..own.partition_point(|&(_, entry)| self.bounds(entry).0 <= value)];
        let reaches = |entry: Entry| {
            if bounds.to_is_excluded { self.bounds(entry).1 > value } else { self.bounds(entry).1 >= value }
        };
        let latest = begun.last().map(|&(_, entry)| self.bounds(entry).0);
        let mut left = begun.len();
        while let Some(&(_, entry)) =
            begun[..left].last().filter(|own| bounds.to.is_some() || Some(self.bounds(own.1).0) == latest)
        {
            found.extend(reaches(entry).then_some(entry));
            left = if reaches(entry) { left - 1 } else { self.wider[start + left - 1] as usize };
        }
        found.sort_unstable();
    }
}

impl Plan {
    pub fn has_one_row_a_key(&self) -> bool {
        self.bounds.is_none() && self.duplicates != Duplicates::All
    }
}
