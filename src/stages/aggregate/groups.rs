//! All groups of an aggregate. They are divided among partitions by key, so that the workers can add to them side by
//! side, and are put back in order of first appearance at the end.

use std::sync::{Arc, Mutex, PoisonError};

use super::partition::Partition;
use super::rows::GroupedRows;
use crate::batch::value_format::write_plain;
use crate::batch::{Schema, Value};
use crate::diagnostic::{Result, RunError, quoted};
use crate::expr::{Accumulator, Aggregate};
use crate::store::{EntryBlock, Sorter, Store, put_value, take_value};

/// A partition hands over its finished groups in blocks of this size.
const BLOCK_BYTES: usize = 256 << 10;

pub struct Groups {
    pub keys: Schema,
    pub totals: Arc<[Aggregate]>,
    partitions: Vec<Partition>,
    /// The number that the next batch's first position gets.
    next_number: u64,
    store: Arc<Store>,
}

/// How a group's totals are encoded.
#[derive(Clone, Copy)]
pub enum Phase {
    /// Each is a count and a value, for [`GroupedRows::of_partial`].
    Partial,
    Final,
}

impl Groups {
    pub fn new(store: &Arc<Store>, keys: Schema, totals: Vec<Aggregate>) -> Groups {
        let totals: Arc<[Aggregate]> = totals.into();
        let count = if keys.fields.is_empty() { 1 } else { store.workers.partitions() };
        let partitions = (0..count).map(|_| Partition::new(totals.clone(), count, store)).collect();
        Groups { keys, totals, partitions, next_number: 0, store: store.clone() }
    }

    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    pub fn add(&mut self, mut wave: Vec<GroupedRows>) -> Result {
        for batch in &mut wave {
            batch.first_number = self.next_number;
            self.next_number += batch.positions as u64;
        }
        let add_to = |(number, partition): (usize, &mut Partition)| {
            wave.iter().try_for_each(|batch| partition.add(batch, &batch.by_partition[number]))
        };
        self.store.workers.map(self.partitions.iter_mut().enumerate().collect(), add_to).into_iter().collect()
    }

    /// Calls `take` with the encoded key values and totals of each group, in order of first appearance.
    pub fn finish(&mut self, phase: Phase, take: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        let by_number = Mutex::new(Sorter::new(&self.store));
        let hand_over = |block: EntryBlock| by_number.lock().unwrap_or_else(PoisonError::into_inner).extend(&block);
        let partitions = std::mem::take(&mut self.partitions);
        let finish = |partition: Partition| {
            let mut block = EntryBlock::default();
            let mut encoded = Vec::new();
            partition.finish(&mut |number, key_values, accumulators| {
                self.encode(phase, key_values, accumulators, &mut encoded)?;
                block.push(&number.to_be_bytes(), &encoded);
                if block.size() < BLOCK_BYTES { Ok(()) } else { hand_over(std::mem::take(&mut block)) }
            })?;
            hand_over(block)
        };
        self.store.workers.map(partitions, finish).into_iter().collect::<Result>()?;

        let mut sorted = by_number.into_inner().unwrap_or_else(PoisonError::into_inner).finish()?;
        if self.keys.fields.is_empty() && sorted.peek().is_none() {
            let mut encoded = Vec::new();
            self.encode(phase, &[], &vec![Accumulator::default(); self.totals.len()], &mut encoded)?;
            return take(&encoded);
        }
        while let Some((_, group)) = sorted.peek() {
            take(group)?;
            sorted.advance()?;
        }
        Ok(())
    }

    fn encode(&self, phase: Phase, key_values: &[u8], accumulators: &[Accumulator], encoded: &mut Vec<u8>) -> Result {
        key_values.clone_into(encoded);
        for (total, accumulator) in self.totals.iter().zip(accumulators) {
            match phase {
                Phase::Final => {
                    put_value(total.result(accumulator).map_err(|error| self.total_error(key_values, &error))?, encoded)
                }
                Phase::Partial => {
                    let (count, value) =
                        total.partial(accumulator).map_err(|error| self.total_error(key_values, &error))?;
                    put_value(Value::Int(count as i64), encoded);
                    put_value(value, encoded);
                }
            }
        }
        Ok(())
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
