//! Rejects the rest of a group that has lost a row.
//!
//! ```text
//! H,1
//! L,P1,2     rejected: group_rejected
//! L,P2,x     rejected upstream
//! ```
//!
//! The stage observes the reject links above it. A reject may arrive at any time, so its rows wait until the end.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::{Batch, Record, RecordTypeId, Rejects, code};
use crate::diagnostic::{ConfigError, Result, Spanned};
use crate::operator::{
    Binder, BoundStage, Emitter, Granularity, NextInput, Operator, StageConfig, StageContext, Wiring, group_rejected,
};
use crate::store::{RecordSet, RowQueue};

/// Makes each group a [unit](layouts.md#units), which is delivered or rejected whole. If an earlier stage rejects one
/// row of a group, this stage rejects the others. Its rows therefore wait, on disk if need be, until its input ends. A
/// row that a rule drops, as `where` does, does not count as rejected.
///
/// ```toml
/// [[stage]]
/// name = "whole"
/// type = "whole_groups"
/// of = "order"
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WholeGroups {
    /// The record type or `carry_forward` stage whose headers begin the groups. Unless given, a group is the rows of
    /// one source record.
    of: Option<Spanned<String>>,
}

impl StageConfig for WholeGroups {
    fn wiring(&self) -> Wiring<'_> {
        Wiring::WithLosses
    }

    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        let rows_port = binder.inputs.len() - 1;
        binder.require_records(input);
        let sources = &binder.catalog.sources;
        let kind_in = |source: usize| sources[source].groups.iter().find(|(name, _)| Some(name) == self.of.as_deref());
        let header_types: Vec<Option<RecordTypeId>> =
            (0..sources.len()).map(|source| kind_in(source).map(|&(_, kind)| kind)).collect();
        if let Some(of) =
            self.of.as_ref().filter(|_| input.sources.iter().all(|&source| header_types[source].is_none()))
        {
            let known = input.sources.iter().flat_map(|&source| &sources[source].groups).map(|(name, _)| name.as_str());
            binder.diagnostics.add(ConfigError::unknown("record type or carry_forward stage", of, known).at(of.span));
        }
        for (source, kind) in binder.catalog.sources.iter_mut().zip(&header_types) {
            source.indivisible.extend(kind);
        }
        for &source in &input.sources {
            binder.catalog.sources[source].whole_groups.push(header_types[source]);
        }
        let types = input.schema.types();
        let start = move |context: StageContext| {
            let waiting = RowQueue::new(&context.store, context.codec(types));
            Ok(WholeGroupsOperator { context, rows_port, header_types, waiting, broken_groups: RecordSet::default() })
        };
        // Rows that are not in source order may come from headers, which several shards share.
        let granularity = if input.is_in_source_order() { Granularity::Group } else { Granularity::Everything };
        Some(BoundStage::operator(granularity, start).output(input.clone()).rejecting(input))
    }
}

struct WholeGroupsOperator {
    context: StageContext,
    /// The port of the rows. The ports before it carry the rejects of earlier stages.
    rows_port: usize,
    /// For each source, the type of record that heads a group.
    header_types: Vec<Option<RecordTypeId>>,
    waiting: RowQueue,
    broken_groups: RecordSet,
}

impl WholeGroupsOperator {
    /// Whether the source has rejected a row's record for the rest of its unit.
    fn is_withheld(&self, batch: &Batch, row: u32) -> bool {
        self.context.units.as_ref().is_some_and(|units| units.withholds(&batch.chunk, batch.origins[row as usize]))
    }

    /// Returns the header of a row's group, or the row's record if it is in no group.
    fn group_header<'a>(&self, batch: &'a Batch, row: u32) -> &'a Record {
        let origin = batch.origins[row as usize];
        let kind = batch.file(row as usize).and_then(|file| *self.header_types.get(file.source)?);
        batch.chunk.record(kind.and_then(|kind| batch.chunk.enclosing(origin, kind)).unwrap_or(origin))
    }
}

impl Operator for WholeGroupsOperator {
    fn next_input(&self, _: usize) -> NextInput {
        NextInput::Any
    }

    fn push(&mut self, port: usize, batch: Batch, _: &mut dyn Emitter) -> Result {
        if port == self.rows_port {
            return self.waiting.push(&batch);
        }
        for &row in &batch.rows {
            // The faulty rows of a withheld group must pass, to meet the later stage that rejects them.
            if !self.is_withheld(&batch, row) {
                self.broken_groups.insert(self.group_header(&batch, row).id());
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        while let Some(batch) = self.waiting.pop()? {
            let mut rejects = Rejects::new(&self.context.name);
            for &row in &batch.rows {
                let header = self.group_header(&batch, row);
                if self.broken_groups.contains(header.id()) && !self.is_withheld(&batch, row) {
                    let message = group_rejected(&batch.chunk, batch.record(row as usize), header);
                    rejects.add(row, code::GROUP_REJECTED, "", b"", &message);
                }
            }
            let passed = batch.select(rejects.survivors(&batch.rows));
            out.reject_from(&batch, rejects)?;
            out.send(0, passed)?;
        }
        Ok(())
    }
}
