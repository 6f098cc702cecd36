//! Sums up groups of rows.
//!
//! ```text
//! cust  qty     by = ["cust"]                    cust  qty
//! b     1       select = ["sum(qty) AS qty"]  →  b     11
//! a     2                                        a     2
//! b     10
//! ```

mod groups;
mod partition;
mod rows;
mod totals;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::groups::{Groups, Phase};
use self::rows::GroupedRows;
use crate::batch::{Batch, Column, ColumnRef, Field, Rejects, Schema, Type, varint};
use crate::diagnostic::{ConfigError, Result, RunError, Spanned};
use crate::expr::{self, Formula, Projection, Scope, Sql};
use crate::operator::{
    Binder, BoundStage, Emitter, Fate, Granularity, Link, Operator, StageConfig, StageContext, TwoPhase,
};
use crate::store::take_value;
use crate::workers::Workers;

/// Gives a row for each group, in order of first appearance, with the `by` columns and then the
/// [totals](expressions.md#totals). Its input need not be sorted, and what does not fit in memory goes to disk. Its
/// rows have no source record, so they cannot go to a reject file.
///
/// ```toml
/// [[stage]]
/// name = "totals"
/// type = "aggregate"
/// by = ["cust_no"]
/// select = ["sum(qty) AS qty", "count(DISTINCT part_no) AS parts", "round(avg(price), 2) AS price"]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Aggregate {
    /// The columns to group by. Nulls count as equal. With no columns the stage gives one row, even if its input is
    /// empty.
    #[serde(default)]
    by: Vec<Spanned<String>>,
    /// The columns to compute, each as `"expression AS name"`. An expression may use totals, the `by` columns and the
    /// names before it.
    #[serde(default)]
    select: Vec<Spanned<Sql>>,
}

impl StageConfig for Aggregate {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        let by = binder.columns(&self.by);
        if self.by.is_empty() && self.select.is_empty() {
            binder.error(ConfigError::new("an aggregate needs `by`, `select` or both"));
        }
        let key = |&column: &ColumnRef| Field { hidden: false, as_read: None, ..input.schema.field(column) };
        let keys = Schema::new(by.iter().map(key).collect());
        let tables = [expr::Table { name: String::new(), view_of: None, schema: input.schema.clone() }];
        let mut scope = Scope::new(&keys, binder.params).with_totals_over(&tables);
        let mut items = vec![Spanned { value: Sql("*".to_owned()), span: binder.span }];
        items.extend(self.select);
        let projection = scope.select(&items, &keys, binder.diagnostics)?;
        if by.len() != self.by.len() {
            return None;
        }

        let schema = Schema::new(projection.fields.clone());
        let link = Link { schema, computed: true, order: Vec::new(), ..input.clone() };
        let (positions, totals): (Vec<usize>, Vec<_>) = std::mem::take(&mut scope.totals).into_iter().unzip();
        let slots = (0..by.len()).chain(positions).map(|position| (position, scope.fields()[position].kind)).collect();
        let formulas = || totals.iter().flat_map(expr::Aggregate::formulas);
        let has_state = formulas().any(Formula::has_state);
        // A shard has nowhere to send the stage's rejects.
        let is_two_phase = totals.iter().all(expr::Aggregate::is_mergeable)
            && !has_state
            && !formulas().any(|formula| formula.may_fail);
        let start = move |context: StageContext| {
            Ok(AggregateOperator {
                by,
                workers: if has_state { Workers::new(1) } else { context.store.workers.clone() },
                pending: Vec::new(),
                groups: Groups::new(&context.store, keys, totals),
                results: ResultBuilder { context, slots, projection, columns: Vec::new(), rows: 0, bytes: 0 },
            })
        };
        let bound = BoundStage::operator(Granularity::Everything, start);
        Some(bound.output(link).rejecting(input).merging().mixing_values(has_state).in_two_phases(is_two_phase))
    }
}

struct AggregateOperator {
    by: Vec<ColumnRef>,
    /// The workers that compute the arguments of the totals.
    workers: Workers,
    /// The batches that wait for the next wave.
    pending: Vec<Batch>,
    groups: Groups,
    results: ResultBuilder,
}

impl AggregateOperator {
    fn add_wave(&mut self, out: &mut dyn Emitter) -> Result {
        let name = &self.results.context.name;
        let totals = &self.groups.totals;
        let partitions = self.groups.partition_count();
        let evaluate = |batch: Batch| {
            let mut rejects = Rejects::new(name);
            let rows = GroupedRows::of_input(&batch, &self.by, totals, partitions, &mut rejects);
            (batch, rejects, rows)
        };
        let mut wave = Vec::new();
        for (batch, rejects, rows) in self.workers.map(std::mem::take(&mut self.pending), evaluate) {
            wave.push(rows?);
            out.settle(Fate::Consumed, &batch, &rejects.survivors(&batch.rows))?;
            out.reject_from(&batch, rejects)?;
        }
        self.groups.add(wave)
    }
}

impl Operator for AggregateOperator {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        self.pending.push(batch);
        if self.pending.len() < self.results.context.workers.wave_batches() { Ok(()) } else { self.add_wave(out) }
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        self.add_wave(out)?;
        self.groups.finish(Phase::Final, &mut |values| self.results.push(values, out))?;
        self.results.flush(out)
    }

    fn as_two_phase(&mut self) -> Option<&mut dyn TwoPhase> {
        Some(self)
    }
}

impl TwoPhase for AggregateOperator {
    fn emit_partial(&mut self, emit: &mut dyn FnMut(&[u8]) -> Result, out: &mut dyn Emitter) -> Result {
        self.add_wave(out)?;
        let block_bytes = self.results.context.store.batch_bytes;
        let mut block = Vec::new();
        self.groups.finish(Phase::Partial, &mut |group| {
            varint::put_bytes(&mut block, group);
            if block.len() < block_bytes { Ok(()) } else { emit(&std::mem::take(&mut block)) }
        })?;
        emit(&block)
    }

    fn merge_partial(&mut self, block: &[u8]) -> Result {
        let Groups { keys, totals, .. } = &self.groups;
        self.groups.add(vec![GroupedRows::of_partial(block, &keys.types(), totals, self.groups.partition_count())])
    }
}

/// Gathers finished groups into batches.
struct ResultBuilder {
    context: StageContext,
    /// The position at which the projection expects each key column and then each total, with its type.
    slots: Vec<(usize, Type)>,
    projection: Projection,
    columns: Vec<Column>,
    rows: usize,
    bytes: usize,
}

impl ResultBuilder {
    fn push(&mut self, mut values: &[u8], out: &mut dyn Emitter) -> Result {
        if self.rows == 0 {
            self.columns = self.slots.iter().map(|&(_, kind)| Column::blank(kind, 0)).collect();
        }
        self.rows += 1;
        self.bytes += values.len();
        for column in &mut self.columns {
            column.push(take_value(column.kind, &mut values));
        }
        if self.bytes >= self.context.store.batch_bytes { self.flush(out) } else { Ok(()) }
    }

    fn flush(&mut self, out: &mut dyn Emitter) -> Result {
        if self.rows == 0 {
            return Ok(());
        }
        let mut batch = Batch::computed(&self.context.files, self.rows);
        let mut errors = Rejects::new("");
        for (column, &(position, _)) in self.columns.drain(..).zip(&self.slots) {
            batch.put_column(position, Arc::new(column));
        }
        self.rows = 0;
        self.bytes = 0;
        let results = self.projection.apply(batch, &mut errors)?;
        let Some(message) = errors.rows().min().and_then(|row| errors.message(row)) else {
            return out.send(0, results);
        };
        Err(RunError::new(format!(
            "`{}`: {message}\nA total has no record to reject, so this ends the run. To get null instead, use nullif or try.",
            self.context.name
        )))
    }
}
