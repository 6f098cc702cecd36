//! Runs a pivot. One sort brings the cells of each group together, and a second puts the groups back in order.

use std::sync::Arc;

use ahash::AHashMap;

use crate::batch::{Batch, Column, ColumnRef, Rejects, Schema, Type, Value, code, varint};
use crate::diagnostic::{Result, quoted};
use crate::operator::{Emitter, Fate, Operator, StageContext, merged_records};
use crate::store::{RowCodec, Sorter, identity_keys, put_value, put_values};

pub struct PivotPlan {
    pub by: Vec<ColumnRef>,
    pub names_from: ColumnRef,
    pub values_from: ColumnRef,
    pub names: Vec<String>,
    pub input: Schema,
    /// The types of the output's columns.
    pub types: Vec<Type>,
}

pub struct PivotOperator {
    plan: PivotPlan,
    context: StageContext,
    /// The position of each name among the new columns, by the name in lower case.
    positions: AHashMap<String, u32>,
    record_codec: RowCodec,
    /// Each [`Cell`], sorted by its group's key and then by its position.
    cells: Sorter,
    rows_seen: u64,
}

/// An input row, in encoded parts.
struct Cell<'a> {
    /// The row's number in the input.
    number: u64,
    /// The position of its name.
    position: usize,
    by: &'a [u8],
    value: &'a [u8],
    all_values: &'a [u8],
    record: &'a [u8],
    /// The other records of a row that an earlier pivot has made.
    merged_records: &'a [u8],
}

impl<'a> Cell<'a> {
    fn decode(mut bytes: &'a [u8]) -> Cell<'a> {
        let number = varint::take(&mut bytes);
        let position = varint::take(&mut bytes) as usize;
        let [by, value, all_values, record, merged_records] = [(); 5].map(|()| varint::take_bytes(&mut bytes));
        Cell { number, position, by, value, all_values, record, merged_records }
    }
}

/// The cells of one group that are not duplicates.
#[derive(Default)]
struct Group {
    key: Vec<u8>,
    cells: Vec<Vec<u8>>,
}

impl PivotOperator {
    pub fn new(plan: PivotPlan, context: StageContext) -> PivotOperator {
        PivotOperator {
            positions: plan.names.iter().map(|name| name.to_lowercase()).zip(0..).collect(),
            record_codec: merged_records::codec(&context.files, context.usage.originals),
            cells: Sorter::on_workers(&context.store),
            rows_seen: 0,
            plan,
            context,
        }
    }

    fn position_of(&self, name: &[u8]) -> Option<u32> {
        let name = String::from_utf8_lossy(name);
        self.positions.get(&*name).or_else(|| self.positions.get(&name.trim().to_lowercase())).copied()
    }

    /// Encodes a group as a row whose origin is its first record, and adds it to `rows` under that record's number.
    fn add_row(&self, group: &Group, rows: &mut Sorter) -> Result {
        let cells: Vec<Cell<'_>> = group.cells.iter().map(|cell| Cell::decode(cell)).collect();
        let Some(first) = cells.iter().min_by_key(|cell| cell.number) else { return Ok(()) };
        let mut row = first.by.to_vec();
        let mut filled = cells.iter().peekable();
        for position in 0..self.plan.names.len() {
            match filled.next_if(|cell| cell.position == position) {
                Some(cell) => row.extend_from_slice(cell.value),
                None => put_value(Value::Null, &mut row),
            }
        }
        let mut others = Vec::new();
        for cell in &cells {
            others.extend_from_slice(if cell.record == first.record { &[] } else { cell.record });
            others.extend_from_slice(cell.merged_records);
        }
        put_value(Value::Text(merged_records::to_text(&others).as_bytes()), &mut row);
        row.extend_from_slice(first.record);
        rows.push(&first.number.to_be_bytes(), &row)
    }

    /// Rejects every row of a batch for the name that it has.
    fn reject(&self, batch: &Batch, code: &str, complaint: &str, out: &mut dyn Emitter) -> Result {
        let field = self.plan.input.field(self.plan.names_from).name;
        let names = batch.column(self.plan.names_from);
        let mut rejects = Rejects::new(&self.context.name);
        for &row in &batch.rows {
            let name = names.plain_bytes(row as usize);
            rejects.add(row, code, &field, &name, &format!("{field} {} {complaint}", quoted(&name)));
        }
        out.reject_from(batch, rejects)
    }
}

impl Operator for PivotOperator {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        let by: Vec<Arc<Column>> = self.plan.by.iter().map(|&column| batch.column(column)).collect();
        let [names, values] = [self.plan.names_from, self.plan.values_from].map(|column| batch.column(column));
        let groups = identity_keys(&by, batch.positions(), &batch.rows);
        let merged = merged_records::position(&self.plan.input);
        let mut unlisted = Vec::new();
        let [mut key, mut cell, mut part] = [(); 3].map(|()| Vec::new());
        for row in batch.rows.iter().map(|&row| row as usize) {
            let Some(position) = self.position_of(&names.plain_bytes(row)) else {
                unlisted.push(row as u32);
                continue;
            };
            key.clear();
            varint::put_bytes(&mut key, groups.get(row));
            key.extend_from_slice(&position.to_be_bytes());
            cell.clear();
            varint::put(&mut cell, self.rows_seen);
            varint::put(&mut cell, position.into());
            let mut put_part = |write: &dyn Fn(&mut Vec<u8>)| {
                part.clear();
                write(&mut part);
                varint::put_bytes(&mut cell, &part);
            };
            put_part(&|out| put_values(&by, row, out));
            put_part(&|out| put_value(values.get(row), out));
            put_part(&|out| put_values(&batch.columns, row, out));
            put_part(&|out| self.record_codec.encode(&batch, row, out));
            put_part(&|out| merged.into_iter().for_each(|at| merged_records::append_to(out, &batch, at, row)));
            self.cells.push(&key, &cell)?;
            self.rows_seen += 1;
        }
        // A record counts as delivered or rejected instead, if that is how the row of its group ends.
        out.settle(Fate::Consumed, &batch, &Batch::rows_except(&batch.rows, &unlisted))?;
        self.reject(&batch.select(unlisted), code::NOT_FOUND, "is not among the names to pivot", out)
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        let mut cells = self.cells.finish()?;
        let mut rows = Sorter::on_workers(&self.context.store);
        let mut duplicates = Sorter::on_workers(&self.context.store);
        let mut group = Group::default();
        let mut last_key = Vec::new();
        while let Some((key, cell)) = cells.peek() {
            let group_key = varint::take_bytes(&mut &key[..]);
            if group_key != group.key {
                self.add_row(&group, &mut rows)?;
                group = Group { key: group_key.to_vec(), cells: Vec::new() };
            }
            let cell = cell.to_vec();
            let repeats_last = key == last_key;
            key.clone_into(&mut last_key);
            cells.advance()?;
            if repeats_last || cells.peek().is_some_and(|(next, _)| next == last_key) {
                let Cell { number, all_values, record, .. } = Cell::decode(&cell);
                duplicates.push(&number.to_be_bytes(), &[all_values, record].concat())?;
            } else {
                group.cells.push(cell);
            }
        }
        self.add_row(&group, &mut rows)?;
        let context = &self.context;
        context.drain(duplicates.finish()?, &context.codec(self.plan.input.types()), |batch| {
            self.reject(&batch, code::DUPLICATE_KEY, "has several rows in its group", out)
        })?;
        context.drain(rows.finish()?, &context.codec(self.plan.types.clone()), |batch| out.send(0, batch))
    }
}
