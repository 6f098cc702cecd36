//! The groups whose keys are in one partition, and their totals, within the memory budget.
//!
//! Groups live in a hash table for as long as it may grow. The rows of later groups are spilled: they are sorted by key
//! and summed up at the end. Either way the rows of a group are added in input order, so the budget cannot change a
//! result.
//!
//! If a total grows with its rows, as `count(DISTINCT)` does, all groups are spilled, and the sort brings equal values
//! together.

use std::sync::Arc;

use super::rows::GroupedRows;
use super::totals::TotalTable;
use crate::batch::{Batch, Type, varint};
use crate::diagnostic::Result;
use crate::expr::{Accumulator, Aggregate};
use crate::store::{ABSENT, KeyTable, Reservation, Sorter, Store, put_ordered, put_value, put_values, take_value};
use crate::window::SortedTotal;

/// Takes a finished group: the number of its first row, its encoded key values, and its totals.
pub type TakeGroup<'a> = &'a mut dyn FnMut(u64, &[u8], &[Accumulator]) -> Result;

pub struct Partition {
    totals: Arc<[Aggregate]>,
    table: GroupTable,
    may_grow: bool,
    reservation: Reservation,
    /// The spilled rows, sorted by their group's key. A value for a DISTINCT total is a separate entry, whose sort key
    /// is the group's key, the total's number and the value.
    spilled: Sorter,
    /// The type of the spilled values of each total.
    spilled_types: Vec<Type>,
    /// For each total that is a median, the values of the spilled group that is being summed up.
    medians: Vec<Option<SortedTotal>>,
}

struct GroupTable {
    ids: KeyTable,
    /// For each group, the number of its first row, and then its key values after their length.
    firsts: Vec<u8>,
    totals: TotalTable,
}

impl GroupTable {
    fn new(totals: &Arc<[Aggregate]>) -> GroupTable {
        GroupTable { ids: KeyTable::default(), firsts: Vec::new(), totals: TotalTable::new(totals.clone()) }
    }
}

impl Partition {
    /// Makes one of `count` partitions.
    pub fn new(totals: Arc<[Aggregate]>, count: usize, store: &Arc<Store>) -> Partition {
        Partition {
            table: GroupTable::new(&totals),
            may_grow: !totals.iter().any(Aggregate::grows),
            reservation: store.reserve(1),
            spilled: Sorter::one_of(count, store),
            spilled_types: Vec::new(),
            medians: totals.iter().map(|total| total.is_median.then(|| SortedTotal::new(store))).collect(),
            totals,
        }
    }

    /// Adds some `rows` of a batch to their groups.
    pub fn add(&mut self, batch: &GroupedRows, rows: &[u32]) -> Result {
        let GroupTable { ids, firsts, totals } = &mut self.table;
        let bytes = ids.bytes_with(rows.len()) + firsts.len() + totals.bytes_with(ids.count() + rows.len());
        self.may_grow = self.may_grow && self.reservation.try_resize(bytes);
        if !self.may_grow {
            let mut groups = ids.find(&batch.keys, rows);
            let mut found = groups.iter();
            let known = Batch::rows_where(rows, |_| found.next() != Some(&ABSENT));
            groups.retain(|&group| group != ABSENT);
            totals.add(&batch.inputs, &known, &groups);
            return self.spill(batch, &Batch::rows_except(rows, &known));
        }
        let mut next_group = ids.count() as u32;
        let groups = ids.intern(&batch.keys, rows);
        let mut scratch = Vec::new();
        for (&row, &group) in rows.iter().zip(&groups) {
            if group == next_group {
                put_first(batch, row as usize, &mut scratch, firsts);
                next_group += 1;
            }
        }
        totals.resize(ids.count());
        totals.add(&batch.inputs, rows, &groups);
        Ok(())
    }

    fn spill(&mut self, batch: &GroupedRows, rows: &[u32]) -> Result {
        if self.spilled_types.is_empty() {
            self.spilled_types = batch.inputs.iter().map(|input| input.values.kind).collect();
        }
        let mut key = Vec::new();
        let mut payload = Vec::new();
        let mut scratch = Vec::new();
        for row in rows.iter().map(|&row| row as usize) {
            key.clear();
            varint::put_bytes(&mut key, batch.keys.get(row));
            let group_length = key.len();
            payload.clear();
            put_first(batch, row, &mut scratch, &mut payload);
            for (index, input) in batch.inputs.iter().enumerate().filter(|(_, input)| input.counts[row] > 0) {
                let value = input.values.get(row);
                if self.totals[index].distinct {
                    scratch.clear();
                    put_value(value, &mut scratch);
                    varint::put(&mut key, index as u64);
                    put_ordered(value, &mut key);
                    self.spilled.push(&key, &scratch)?;
                    key.truncate(group_length);
                } else {
                    varint::put(&mut payload, index as u64);
                    varint::put(&mut payload, input.counts[row] as u64);
                    put_value(value, &mut payload);
                }
            }
            self.spilled.push(&key, &payload)?;
        }
        Ok(())
    }

    /// Gives each group to `take`, in no particular order.
    pub fn finish(mut self, take: TakeGroup<'_>) -> Result {
        let mut table = std::mem::replace(&mut self.table, GroupTable::new(&self.totals));
        let mut accumulators = Vec::new();
        let mut firsts = &table.firsts[..];
        for id in 0..table.ids.count() {
            table.totals.take(id, &mut accumulators);
            take(varint::take(&mut firsts), varint::take_bytes(&mut firsts), &accumulators)?;
        }
        drop(table);
        self.reservation.resize(0);
        self.finish_spilled(take)
    }

    fn finish_spilled(&mut self, take: TakeGroup<'_>) -> Result {
        let mut sorted = self.spilled.finish()?;
        let mut group = Vec::new();
        let mut key_values = Vec::new();
        let mut last_distinct = Vec::new();
        while let Some((key, mut first)) = sorted.peek() {
            key.clone_into(&mut group);
            let number = varint::take(&mut first);
            varint::take_bytes(&mut first).clone_into(&mut key_values);
            let mut accumulators = vec![Accumulator::default(); self.totals.len()];
            last_distinct.clear();
            while let Some((mut tail, mut payload)) =
                sorted.peek().and_then(|(key, payload)| Some((key.strip_prefix(&group[..])?, payload)))
            {
                if tail.is_empty() {
                    varint::take(&mut payload);
                    varint::take_bytes(&mut payload);
                    while !payload.is_empty() {
                        let index = varint::take(&mut payload) as usize;
                        self.add_spilled(index, varint::take(&mut payload), &mut payload, &mut accumulators)?;
                    }
                } else if tail != last_distinct {
                    tail.clone_into(&mut last_distinct);
                    self.add_spilled(varint::take(&mut tail) as usize, 1, &mut payload, &mut accumulators)?;
                }
                sorted.advance()?;
            }
            for ((accumulator, total), median) in accumulators.iter_mut().zip(&*self.totals).zip(&mut self.medians) {
                if let Some(median) = median {
                    *accumulator = median.finish(total)?;
                }
            }
            take(number, &key_values, &accumulators)?;
        }
        Ok(())
    }

    /// Takes a value from the front of `payload`, and adds it to the total at `index`.
    fn add_spilled(&mut self, index: usize, count: u64, payload: &mut &[u8], totals: &mut [Accumulator]) -> Result {
        let value = take_value(self.spilled_types[index], payload);
        match &mut self.medians[index] {
            Some(median) => median.add(value)?,
            None => self.totals[index].add_many(&mut totals[index], value, count),
        }
        Ok(())
    }
}

/// Appends what a group keeps of its first row: the row's number, and its key values after their length.
fn put_first(batch: &GroupedRows, row: usize, scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
    scratch.clear();
    put_values(&batch.key_columns, row, scratch);
    varint::put(out, batch.first_number + row as u64);
    varint::put_bytes(out, scratch);
}
