//! A lookup whose reference does not fit in memory.
//!
//! The reference's rows and the input's keys are partitioned by key, while the input's rows wait in a queue. Each
//! partition is then looked up in memory. Its results are in the input's order, so each row takes the next result of
//! its partition.

use std::sync::Arc;

use ahash::RandomState;

use super::index::{ReferenceIndex, ambiguous_key_error};
use super::plan::LookupPlan;
use crate::batch::{Batch, Chunk, Extent, Record, RecordId, Text, varint};
use crate::diagnostic::{Result, quoted};
use crate::operator::StageContext;
use crate::store::{Partitions, RowQueue};

pub struct SpilledLookup {
    hasher: RandomState,
    /// The key, entry and source record of each reference row.
    reference: Partitions,
    /// The key and range value of each input row.
    probes: Partitions,
    /// The matches of each probe.
    results: Partitions,
    pub rows: RowQueue,
}

impl SpilledLookup {
    pub fn new(in_memory: Vec<ReferenceIndex>, plan: &LookupPlan, context: &StageContext) -> Result<SpilledLookup> {
        let reference = Partitions::new(&context.store);
        let probes = Partitions::new(&context.store);
        let results = Partitions::new(&context.store);
        let rows = RowQueue::new(&context.store, context.codec(plan.input_types.clone()));
        let mut spilled = SpilledLookup { hasher: RandomState::new(), reference, probes, results, rows };
        in_memory.into_iter().try_for_each(|index| index.drain(plan, |key, entry| spilled.add(key, entry, (0, 0))))?;
        Ok(spilled)
    }

    fn partition(&self, key: &[u8]) -> usize {
        self.hasher.hash_one(key) as usize % Partitions::COUNT
    }

    pub fn add(&mut self, key: &[u8], entry: &[u8], (file, line): RecordId) -> Result {
        let origin = (u128::from(file) << 64 | u128::from(line)).to_le_bytes();
        self.reference.push(self.partition(key), &[key, entry, &origin[..12]])
    }

    pub fn add_probe(&mut self, key: &[u8], value: &[u8]) -> Result {
        self.probes.push(self.partition(key), &[key, value])
    }

    /// Looks up every probe, one partition at a time.
    pub fn resolve(&mut self, plan: &LookupPlan, context: &StageContext) -> Result {
        let mut matches = Vec::new();
        let mut largest = 0;
        for partition in 0..Partitions::COUNT {
            let mut reference = ReferenceIndex::default();
            while let Some(([keys, entries, origins], rows)) = columns(self.reference.pop_block(partition)?) {
                let describe_key = |row| match &plan.keys[..] {
                    [key] if key.kind.is_text() => format!("{} {}", key.name, quoted(keys.get(row))),
                    _ => "its key".to_owned(),
                };
                let to_error =
                    |row| ambiguous_key_error(&describe_origin(origins.get(row), context), &describe_key(row));
                reference.add(&keys, &entries, &rows, plan).map_err(to_error)?;
            }
            reference.seal(plan);
            largest = largest.max(reference.bytes_with(0));
            while let Some(([keys, values], rows)) = columns(self.probes.pop_block(partition)?) {
                for (row, id) in reference.prefetch(&keys, &rows, plan).into_iter().enumerate() {
                    matches.clear();
                    reference.find(id, values.get(row), plan, &mut matches);
                    self.results.push(partition, &[&matches])?;
                }
            }
        }
        if largest > context.store.budget.max(1 << 20) {
            tracing::warn!(
                "`{}` held more than --memory, since {} has so many rows of one key",
                context.name,
                plan.reference_name
            );
        }
        Ok(())
    }

    /// Returns the matches of the next probe, which has this key.
    pub fn next_matches(&mut self, key: &[u8]) -> Result<&[u8]> {
        self.results.pop(self.partition(key))
    }
}

/// Splits a block, which has `N` strings to a row, into columns, and lists its rows. Returns `None` for an empty block.
fn columns<const N: usize>(block: Vec<u8>) -> Option<([Text; N], Vec<u32>)> {
    let data = Arc::new(block);
    let mut columns = [(); N].map(|()| Text::new(data.clone(), Vec::new()));
    let mut rest = &data[..];
    while !rest.is_empty() {
        for column in &mut columns {
            let length = varint::take_bytes(&mut rest).len();
            column.extents.push(Extent::new(data.len() - rest.len() - length, data.len() - rest.len()));
        }
    }
    let rows = (0..columns[0].extents.len() as u32).collect();
    (!data.is_empty()).then_some((columns, rows))
}

/// Names the file and line of an origin that [`SpilledLookup::add`] has encoded.
fn describe_origin(origin: &[u8], context: &StageContext) -> String {
    let origin = origin.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
    let record = Record { file: (origin >> 64) as u32, line: origin as u64, ..Record::NONE };
    let chunk = Chunk { files: context.files.clone(), bytes: Arc::default(), records: vec![record], one_file: true };
    Batch::new(Vec::new(), Arc::new(chunk), vec![0]).describe_origin(0)
}
