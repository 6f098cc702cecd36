//! Takes the rows through the functions that share one window, in that window's order.

use std::sync::Arc;

use super::functions::{Boundary, Evaluator};
use super::results::Results;
use crate::batch::{Batch, Column, ColumnRef, RecordId, RecordTypeId, Rejects, Text, Type, Value, varint};
use crate::diagnostic::Result;
use crate::expr::{Contribution, WindowCall, WindowSpec};
use crate::interrupt;
use crate::store::{SortKey, Sorter, Store, identity_keys, put_value, sort_keys, take_value};

/// The groups of records that a stage's rows are in.
#[derive(Clone)]
pub struct Groups {
    /// For each source, the names of its groups and the types of their headers.
    pub by_source: Vec<Vec<(String, RecordTypeId)>>,
    /// Whether the rows of a group come one after another.
    pub are_contiguous: bool,
}

impl Groups {
    /// Whether rows come in the order of a window, so that it needs no sort.
    pub fn are_in_order_of(&self, window: &WindowSpec) -> bool {
        window.formulas().next().is_none() && (window.group.is_none() || self.are_contiguous)
    }

    /// Returns for each source the type of the headers that begin a window's groups.
    pub fn header_types(&self, window: &WindowSpec) -> Vec<Option<RecordTypeId>> {
        let header_type = |groups: &Vec<(String, RecordTypeId)>| {
            groups.iter().find(|(name, _)| Some(name) == window.group.as_ref()).map(|&(_, kind)| kind)
        };
        self.by_source.iter().map(header_type).collect()
    }
}

/// Returns the header of a row's group, given the [types of such headers](Groups::header_types). A row that is in no
/// such group is one by itself.
#[inline]
pub fn group_of(batch: &Batch, row: u32, header_types: &[Option<RecordTypeId>]) -> RecordId {
    header_of(batch, row, batch.file(row as usize).and_then(|file| header_types[file.source]))
}

#[inline(always)]
fn header_of(batch: &Batch, row: u32, kind: Option<RecordTypeId>) -> RecordId {
    let origin = batch.origins[row as usize];
    batch.chunk.record(kind.and_then(|kind| batch.chunk.enclosing(origin, kind)).unwrap_or(origin)).id()
}

pub struct Pass {
    evaluators: Vec<Evaluator>,
    header_types: Vec<Option<RecordTypeId>>,
    order: Order,
    store: Arc<Store>,
}

enum Order {
    AsRowsCome {
        last_group: Option<RecordId>,
    },
    /// An entry's key is the row's partition and then its place there. Its payload is the row's number and values.
    Sorted {
        sorter: Box<Sorter>,
        rows: u64,
    },
}

/// What a pass needs from the rows of a batch.
pub struct PassInput {
    /// The columns of `PARTITION BY`, and then those of `ORDER BY`.
    keys: Vec<Arc<Column>>,
    contributions: Vec<Contribution>,
}

impl Pass {
    /// There must be at least one call.
    pub fn new(calls: Vec<Arc<WindowCall>>, groups: &Groups, store: &Arc<Store>) -> Pass {
        let order = if groups.are_in_order_of(&calls[0].window) {
            Order::AsRowsCome { last_group: None }
        } else {
            Order::Sorted { sorter: Box::new(Sorter::on_workers(store)), rows: 0 }
        };
        let header_types = groups.header_types(&calls[0].window);
        let evaluators = calls.into_iter().map(|call| Evaluator::new(call, store)).collect();
        Pass { evaluators, header_types, order, store: store.clone() }
    }

    fn window(&self) -> &WindowSpec {
        &self.evaluators[0].call.window
    }

    pub fn evaluate(&self, batch: &Batch, rejects: &mut Rejects) -> Result<PassInput> {
        let keys = self.window().formulas().map(|key| key.column(batch, "", rejects)).collect::<Result<_>>()?;
        let calls = self.evaluators.iter().map(|evaluator| &evaluator.call);
        Ok(PassInput {
            keys,
            contributions: calls.map(|call| call.contribution(batch, rejects)).collect::<Result<_>>()?,
        })
    }

    /// Returns the header of each row's group.
    fn groups(&self, batch: &Batch) -> Vec<RecordId> {
        if self.window().group.is_none() {
            return vec![RecordId::default(); batch.rows.len()];
        }
        let source = batch.rows.first().and_then(|&row| batch.file(row as usize)).map(|file| file.source);
        match source.filter(|_| batch.chunk.one_file) {
            Some(source) => batch.rows.iter().map(|&row| header_of(batch, row, self.header_types[source])).collect(),
            None => batch.rows.iter().map(|&row| group_of(batch, row, &self.header_types)).collect(),
        }
    }

    /// Encodes each row's partition, after its length, and then the row's place in the partition's order.
    fn sort_keys(&self, batch: &Batch, columns: &[Arc<Column>]) -> Text {
        let window = self.window();
        let (partition_by, order_by) = columns.split_at(window.partition_by.len());
        let partitions = identity_keys(partition_by, batch.positions(), &batch.rows);
        let directions = window.order_by.iter().enumerate().map(|(position, order)| SortKey {
            column: ColumnRef::Data(position),
            descending: order.descending,
            nulls_last: order.nulls_last,
        });
        let places = sort_keys(&Batch { columns: order_by.to_vec(), ..batch.clone() }, &Vec::from_iter(directions));
        let mut groups = self.groups(batch).into_iter();
        let mut partition = Vec::new();
        Text::build(batch.positions(), &batch.rows, |row, key| {
            let (file, line) = groups.next().unwrap_or_default();
            partition.clear();
            varint::put(&mut partition, file.into());
            varint::put(&mut partition, line);
            partition.extend_from_slice(partitions.get(row));
            varint::put_bytes(key, &partition);
            key.extend_from_slice(places.get(row));
        })
    }

    pub fn add(&mut self, batch: &Batch, PassInput { keys, contributions }: PassInput) -> Result {
        if let Order::AsRowsCome { last_group } = self.order {
            return self.add_in_order(batch, &contributions, last_group);
        }
        let keys = self.sort_keys(batch, &keys);
        let Order::Sorted { sorter, rows } = &mut self.order else { return Ok(()) };
        let mut contributing: Vec<&[u32]> = contributions.iter().map(|contribution| &contribution.rows[..]).collect();
        let mut payload = Vec::new();
        for &row in &batch.rows {
            payload.clear();
            varint::put(&mut payload, *rows);
            *rows += 1;
            for (contribution, contributing) in contributions.iter().zip(&mut contributing) {
                let has_value = Batch::skip_to(contributing, row);
                payload.push(has_value.into());
                if has_value {
                    put_value(contribution.values.get(row as usize), &mut payload);
                }
            }
            sorter.push(keys.get(row as usize), &payload)?;
        }
        Ok(())
    }

    fn add_in_order(&mut self, batch: &Batch, contributions: &[Contribution], last_group: Option<RecordId>) -> Result {
        let groups = self.groups(batch);
        self.order = Order::AsRowsCome { last_group: groups.last().copied().or(last_group) };
        let places = Vec::from_iter(1..=groups.len() as u32);
        let ends = Batch::rows_where(&places, |end| groups.get(end as usize) != Some(&groups[end as usize - 1]));
        for (evaluator, Contribution { values, rows: contributing }) in self.evaluators.iter_mut().zip(contributions) {
            let do_all_contribute = *contributing == batch.rows;
            // A row may have been rejected for another function since it gave its value to this one.
            let mut remaining = &batch.rows[..];
            let mut contributing = if do_all_contribute {
                &contributing[..]
            } else {
                &Batch::rows_where(contributing, |row| Batch::skip_to(&mut remaining, row))[..]
            };
            let mut boundary =
                if groups.first() == last_group.as_ref() { Boundary::None } else { Boundary::NewPartition };
            let mut start = 0;
            for end in ends.iter().map(|&end| end as usize) {
                let rows = &batch.rows[start..end];
                let is_reached = |&row: &u32| row <= batch.rows[end - 1];
                let count = if do_all_contribute { rows.len() } else { contributing.partition_point(is_reached) };
                evaluator.add_peers(boundary, rows, &contributing[..count], values)?;
                contributing = &contributing[count..];
                boundary = Boundary::NewPartition;
                start = end;
            }
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result {
        let Order::Sorted { sorter, .. } = &mut self.order else {
            return self.evaluators.iter_mut().try_for_each(Evaluator::end_partition);
        };
        let mut sorted = sorter.finish()?;
        let mut numbers = Results::new(Type::Int, &self.store);
        let mut last_key = Vec::new();
        while let Some((key, mut payload)) = sorted.peek() {
            interrupt::check()?;
            let boundary = match varint::take_bytes(&mut &key[..]) == varint::take_bytes(&mut &last_key[..]) {
                false => Boundary::NewPartition,
                true if key == last_key => Boundary::None,
                true => Boundary::NewPeers,
            };
            key.clone_into(&mut last_key);
            numbers.push(Value::Int(varint::take(&mut payload) as i64), 1)?;
            for evaluator in &mut self.evaluators {
                let has_value = varint::take(&mut payload) == 1;
                evaluator.add(boundary, has_value.then(|| take_value(evaluator.call.input_kind(), &mut payload)))?;
            }
            sorted.advance()?;
        }
        drop(sorted);
        self.evaluators.iter_mut().try_for_each(Evaluator::end_partition)?;
        self.restore_order(numbers)
    }

    /// Sorts the results by the `numbers` of the rows that they are for.
    fn restore_order(&mut self, mut numbers: Results) -> Result {
        let mut by_number = Sorter::on_workers(&self.store);
        let mut values = Vec::new();
        while let (Value::Int(number), 1) = numbers.take(1)? {
            interrupt::check()?;
            values.clear();
            for evaluator in &mut self.evaluators {
                put_value(evaluator.results.take(1)?.0, &mut values);
            }
            by_number.push(&number.to_be_bytes(), &values)?;
        }
        let mut sorted = by_number.finish()?;
        while let Some((_, mut values)) = sorted.peek() {
            interrupt::check()?;
            for Evaluator { call, results, .. } in &mut self.evaluators {
                results.push(take_value(call.kind, &mut values), 1)?;
            }
            sorted.advance()?;
        }
        Ok(())
    }

    /// Returns how many of the rows that wait have all their results.
    pub fn ready_rows(&self) -> u64 {
        self.evaluators.iter().map(|evaluator| evaluator.results.rows()).min().unwrap_or(0)
    }

    /// Returns the most rows that the next batch may have, if their results are long.
    pub fn batch_limit(&self) -> Option<u64> {
        self.evaluators.iter().filter_map(|evaluator| evaluator.results.batch_limit()).min()
    }

    pub fn put_columns(&mut self, batch: &mut Batch) -> Result {
        for Evaluator { call, results, .. } in &mut self.evaluators {
            batch.put_column(call.position, Arc::new(results.take_column(batch)?));
        }
        Ok(())
    }
}
