//! The groups and their totals, within the memory budget.
//!
//! Groups live in a hash table for as long as it may grow. The rows of later groups are spilled: they are sorted by key
//! and summed up at the end, and those results are sorted back into order of first appearance. Either way the rows of a
//! group are added in input order, so the budget cannot change a result.
//!
//! If a total grows with its rows, as `count(DISTINCT)` does, all groups are spilled, and the sort brings equal values
//! together.

use std::sync::Arc;

use crate::batch::value_format::write_plain;
use crate::batch::{Batch, Column, Rejects, Schema, Text, varint};
use crate::diagnostic::{Result, RunError, quoted};
use crate::expr::{Accumulator, Aggregate, Contribution};
use crate::simd::prefetch;
use crate::store::{
    ABSENT, KeyTable, Reservation, Sorter, Store, identity_keys, put_ordered, put_value, put_values, take_value,
};
use crate::window::SortedTotal;

/// How many rows before its turn a total is fetched from memory.
const PREFETCH_DISTANCE: usize = 16;

pub struct Groups {
    keys: Schema,
    totals: Vec<Aggregate>,
    spilled_rows: u64,
    table: GroupTable,
    may_grow: bool,
    reservation: Reservation,
    /// The spilled rows, sorted by their group's key. A value for a DISTINCT total is a separate entry, whose sort key
    /// is the group's key, the total's number and the value.
    by_key: Sorter,
    /// The results of the spilled groups, sorted by the number of their first row.
    by_number: Sorter,
    /// For each total that is a median, the values of the spilled group that is being summed up.
    medians: Vec<Option<SortedTotal>>,
}

#[derive(Default)]
struct GroupTable {
    ids: KeyTable,
    /// Each group's key values, one after another.
    values: Vec<u8>,
    /// Each group's totals, one after another.
    accumulators: Vec<Accumulator>,
    heap_bytes: usize,
}

impl Groups {
    pub fn new(store: &Arc<Store>, keys: Schema, totals: Vec<Aggregate>) -> Groups {
        let may_grow = !totals.iter().any(Aggregate::grows);
        let reservation = store.reserve(1);
        let by_key = Sorter::new(store);
        let by_number = Sorter::new(store);
        let medians = totals.iter().map(|total| total.is_median.then(|| SortedTotal::new(store))).collect();
        Groups {
            keys,
            totals,
            medians,
            spilled_rows: 0,
            table: GroupTable::default(),
            may_grow,
            reservation,
            by_key,
            by_number,
        }
    }

    /// Adds rows to their groups. A row for which any total cannot be computed is rejected, and counts in none.
    pub fn add(&mut self, batch: &Batch, key_columns: &[Arc<Column>], rejects: &mut Rejects) -> Result {
        let contributions: Vec<Contribution> =
            self.totals.iter().map(|total| total.contribution(batch, rejects)).collect::<Result<_>>()?;
        let rows = rejects.survivors(&batch.rows);
        let keys = identity_keys(key_columns, batch.positions(), &rows);
        let table = &mut self.table;
        let width = self.totals.len();
        // The room that a large vector has to spare takes no memory until it is written.
        let accumulator_bytes = (table.ids.count() + rows.len()) * width * size_of::<Accumulator>();
        let bytes = table.ids.bytes_with(rows.len()) + table.values.len() + accumulator_bytes + table.heap_bytes;
        self.may_grow = self.may_grow && self.reservation.try_resize(bytes);

        let mut next_id = table.ids.count() as u32;
        let ids = if self.may_grow { table.ids.intern(&keys, &rows) } else { table.ids.find(&keys, &rows) };
        let mut id_at = vec![ABSENT; batch.positions()];
        let mut to_spill = Vec::new();
        for (&row, &id) in rows.iter().zip(&ids) {
            id_at[row as usize] = id;
            if id == next_id {
                put_values(key_columns, row as usize, &mut table.values);
                next_id += 1;
            } else if id == ABSENT {
                to_spill.push(row);
            }
        }
        table.accumulators.resize(table.ids.count() * width, Accumulator::default());
        for (index, (total, contribution)) in self.totals.iter().zip(&contributions).enumerate() {
            for row in contribution.rows.iter().map(|&row| row as usize).filter(|&row| id_at[row] != ABSENT) {
                let upcoming = id_at
                    .get(row + PREFETCH_DISTANCE)
                    .and_then(|&id| table.accumulators.get(id as usize * width + index));
                if let Some((first, last)) = upcoming.map(Accumulator::ends) {
                    prefetch(first);
                    prefetch(last);
                }
                let accumulator = &mut table.accumulators[id_at[row] as usize * width + index];
                table.heap_bytes -= accumulator.heap_bytes();
                total.add(accumulator, contribution.values.get(row));
                table.heap_bytes += accumulator.heap_bytes();
            }
        }
        self.spill(&to_spill, &keys, key_columns, &contributions)
    }

    fn spill(
        &mut self,
        rows: &[u32],
        keys: &Text,
        key_columns: &[Arc<Column>],
        contributions: &[Contribution],
    ) -> Result {
        let mut key = Vec::new();
        let mut payload = Vec::new();
        let mut part = Vec::new();
        let mut contributing: Vec<&[u32]> = contributions.iter().map(|contribution| &contribution.rows[..]).collect();
        for &row in rows {
            key.clear();
            varint::put_bytes(&mut key, keys.get(row as usize));
            let group_length = key.len();
            payload.clear();
            varint::put(&mut payload, self.spilled_rows);
            self.spilled_rows += 1;
            part.clear();
            put_values(key_columns, row as usize, &mut part);
            varint::put_bytes(&mut payload, &part);
            for (index, (contribution, contributing)) in contributions.iter().zip(&mut contributing).enumerate() {
                let value = contribution.values.get(row as usize);
                if !Batch::skip_to(contributing, row) {
                    continue;
                }
                if self.totals[index].distinct {
                    part.clear();
                    put_value(value, &mut part);
                    varint::put(&mut key, index as u64);
                    put_ordered(value, &mut key);
                    self.by_key.push(&key, &part)?;
                    key.truncate(group_length);
                } else {
                    varint::put(&mut payload, index as u64);
                    put_value(value, &mut payload);
                }
            }
            self.by_key.push(&key, &payload)?;
        }
        Ok(())
    }

    /// Calls `take` with the encoded key values and totals of each group, in order of first appearance.
    pub fn finish(&mut self, take: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        let table = std::mem::take(&mut self.table);
        let width = self.totals.len();
        if self.keys.fields.is_empty() && table.ids.count() == 0 && self.spilled_rows == 0 {
            return take(&self.results(&[], &vec![Accumulator::default(); width])?);
        }
        let mut rest = &table.values[..];
        for id in 0..table.ids.count() {
            let start = rest;
            for field in &self.keys.fields {
                take_value(field.kind, &mut rest);
            }
            let key_values = &start[..start.len() - rest.len()];
            take(&self.results(key_values, &table.accumulators[id * width..][..width])?)?;
        }
        drop(table);
        self.reservation.resize(0);
        self.aggregate_spilled()?;
        let mut sorted = self.by_number.finish()?;
        while let Some((_, results)) = sorted.peek() {
            take(results)?;
            sorted.advance()?;
        }
        Ok(())
    }

    fn aggregate_spilled(&mut self) -> Result {
        let mut sorted = self.by_key.finish()?;
        let mut group = Vec::new();
        let mut values = Vec::new();
        let mut last_distinct = Vec::new();
        while let Some((key, mut first)) = sorted.peek() {
            key.clone_into(&mut group);
            let number = varint::take(&mut first);
            varint::take_bytes(&mut first).clone_into(&mut values);
            let mut accumulators = vec![Accumulator::default(); self.totals.len()];
            last_distinct.clear();
            while let Some((mut tail, mut payload)) =
                sorted.peek().and_then(|(key, payload)| Some((key.strip_prefix(&group[..])?, payload)))
            {
                let mut add = |index: u64, payload: &mut &[u8]| {
                    let total = &self.totals[index as usize];
                    let value = take_value(total.input_kind(), payload);
                    match &mut self.medians[index as usize] {
                        Some(median) => median.add(value)?,
                        None => total.add(&mut accumulators[index as usize], value),
                    }
                    Ok::<(), RunError>(())
                };
                if tail.is_empty() {
                    varint::take(&mut payload);
                    varint::take_bytes(&mut payload);
                    while !payload.is_empty() {
                        add(varint::take(&mut payload), &mut payload)?;
                    }
                } else if tail != last_distinct {
                    tail.clone_into(&mut last_distinct);
                    add(varint::take(&mut tail), &mut payload)?;
                }
                sorted.advance()?;
            }
            for ((accumulator, total), median) in accumulators.iter_mut().zip(&self.totals).zip(&mut self.medians) {
                if let Some(median) = median {
                    *accumulator = median.finish(total)?;
                }
            }
            self.by_number.push(&number.to_be_bytes(), &self.results(&values, &accumulators)?)?;
        }
        Ok(())
    }

    fn results(&self, key_values: &[u8], accumulators: &[Accumulator]) -> Result<Vec<u8>> {
        let mut encoded = key_values.to_vec();
        for (total, accumulator) in self.totals.iter().zip(accumulators) {
            let value = total.result(accumulator).map_err(|error| self.total_error(key_values, &error))?;
            put_value(value, &mut encoded);
        }
        Ok(encoded)
    }

    fn total_error(&self, mut key_values: &[u8], error: &str) -> RunError {
        let keys = self.keys.fields.iter().map(|field| {
            let mut text = Vec::new();
            write_plain(field.kind, take_value(field.kind, &mut key_values), &mut text);
            format!(" for {} {}", field.name, quoted(&text))
        });
        RunError::new(format!("cannot compute a total{}: {error}", keys.collect::<String>()))
    }
}
