//! What the partitions need of a batch. Its rows are either the stage's input, or the groups that a shard has summed up.

use std::sync::Arc;

use crate::batch::{Batch, Column, ColumnRef, Extent, Rejects, Text, Type, Value, varint};
use crate::diagnostic::Result;
use crate::expr::Aggregate;
use crate::store::{decode_columns, identity_keys, rows_by_partition};

pub struct GroupedRows {
    /// The number of the batch's first position. Later rows have higher numbers.
    pub first_number: u64,
    pub positions: usize,
    pub key_columns: Vec<Arc<Column>>,
    pub keys: Text,
    /// One for each total.
    pub inputs: Vec<TotalInput>,
    pub by_partition: Vec<Vec<u32>>,
}

pub struct TotalInput {
    pub values: Arc<Column>,
    /// How many values each row stands for. A row of the input stands for one or none.
    pub counts: Vec<i64>,
}

impl GroupedRows {
    /// A row for which any total cannot be computed is rejected, and counts in none.
    pub fn of_input(
        batch: &Batch,
        by: &[ColumnRef],
        totals: &[Aggregate],
        partitions: usize,
        rejects: &mut Rejects,
    ) -> Result<GroupedRows> {
        let mut inputs = Vec::new();
        for total in totals {
            let contribution = total.contribution(batch, rejects)?;
            let mut counts = vec![0; batch.positions()];
            for row in contribution.rows.iter().map(|&row| row as usize) {
                counts[row] = (total.takes_nulls() || !contribution.values.is_null(row)).into();
            }
            inputs.push(TotalInput { values: contribution.values, counts });
        }
        let key_columns = by.iter().map(|&column| batch.column(column)).collect();
        Ok(GroupedRows::new(key_columns, inputs, batch.positions(), &rejects.survivors(&batch.rows), partitions))
    }

    /// Decodes a shard's groups. Each follows its length, and has its key values, and a count and a value for each total.
    pub fn of_partial(block: &[u8], key_types: &[Type], totals: &[Aggregate], partitions: usize) -> GroupedRows {
        let mut groups = Vec::new();
        let mut rest = block;
        while !rest.is_empty() {
            let length = varint::take_bytes(&mut rest).len();
            groups.push(Extent::new(block.len() - rest.len() - length, block.len() - rest.len()));
        }
        let rows = Vec::from_iter(0..groups.len() as u32);
        let total_types = totals.iter().flat_map(|total| [Type::Int, total.partial_kind()]);
        let types = Vec::from_iter(key_types.iter().copied().chain(total_types));
        let mut columns = decode_columns(&types, &Arc::new(block.to_vec()), groups);
        let input = |[counts, values]: &[Arc<Column>; 2]| {
            let count = |row| if let Value::Int(count) = counts.get(row) { count } else { 0 };
            TotalInput { values: values.clone(), counts: (0..rows.len()).map(count).collect() }
        };
        let inputs = columns.split_off(key_types.len()).as_chunks().0.iter().map(input).collect();
        GroupedRows::new(columns, inputs, rows.len(), &rows, partitions)
    }

    fn new(
        key_columns: Vec<Arc<Column>>,
        inputs: Vec<TotalInput>,
        positions: usize,
        rows: &[u32],
        partitions: usize,
    ) -> GroupedRows {
        let keys = identity_keys(&key_columns, positions, rows);
        let by_partition = rows_by_partition(&keys, rows, partitions);
        GroupedRows { first_number: 0, positions, key_columns, keys, inputs, by_partition }
    }
}
