//! Orders rows.
//!
//! ```text
//! part  qty                       part  qty
//! B064  4     by = ["qty desc"]   B221  19
//! B221  19           →            B064  4
//! ```

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::{Batch, ColumnRef, Schema, Text, Watermark};
use crate::diagnostic::{ConfigError, Result, Spanned};
use crate::operator::{
    Binder, BoundStage, Emitter, Granularity, Link, Operator, OrderUse, StageConfig, StageContext, TwoPhase,
};
use crate::store::{BatchBuilder, EntryBlock, RowCodec, SortKey, Sorter, put_source_key, sort_keys};
use crate::workers::{Pipeline, Workers};

/// Sorts rows. Numbers and dates are compared by value, and text by code point. Rows with equal keys keep their order.
/// What does not fit in memory goes to disk.
///
/// ```toml
/// [[stage]]
/// name = "largest_first"
/// type = "sort"
/// by = ["cust_no", "qty desc"]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sort {
    /// The columns to sort by, each of which may be followed by `desc`. Nulls come first in both directions, unless
    /// `nulls last` follows.
    by: Spanned<Vec<Spanned<String>>>,
}

impl StageConfig for Sort {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        binder.require_some(&self.by, "by");
        let keys: Vec<SortKey> = self
            .by
            .iter()
            .filter_map(|text| binder.keep(text.parse(|text| parse_sort_key(text, &input.schema))))
            .collect();
        let link = Link { order: keys.clone(), ..input.clone() };
        let types = input.schema.types();
        let sources = (keys == SortKey::SOURCE_ORDER && !link.computed).then(|| link.sources.clone());
        let start = |context: StageContext| {
            let is_read_in_order = |sources: &Vec<usize>| {
                let files = context.files.iter().filter(|file| sources.contains(&file.source));
                files.map(|file| file.rank).is_sorted_by(|a, b| a < b)
            };
            let ordered_sources = sources.filter(is_read_in_order).unwrap_or_default();
            // Rows that can leave early must be in the sorter by the time that their watermark comes.
            let (sorter, workers) = if ordered_sources.is_empty() {
                (Sorter::on_workers(&context.store), context.store.workers.clone())
            } else {
                (Sorter::new(&context.store), Workers::new(1))
            };
            let encoder = Arc::new(EntryEncoder { keys, codec: context.codec(types) });
            Ok(SortOperator { ordered_sources, encoder, encoding: Pipeline::new(&workers), sorter, context })
        };
        let columns: Vec<ColumnRef> = link.order.iter().map(|key| key.column).collect();
        Some(
            BoundStage::operator(Granularity::Everything, start)
                .output(link)
                .looking_at(&columns)
                .in_two_phases(true)
                .with_order_use(OrderUse::Sorts),
        )
    }
}

/// Parses a key such as `qty desc nulls last`. A column whose name ends in those words is taken whole.
fn parse_sort_key(text: &str, schema: &Schema) -> Result<SortKey, ConfigError> {
    let mut name = text.trim();
    let mut strip_suffix = |suffix: &str| {
        let found = schema.position(name).is_none() && name.to_ascii_lowercase().ends_with(suffix);
        if found {
            name = name[..name.len() - suffix.len()].trim_end();
        }
        found
    };
    let nulls_last = !strip_suffix(" nulls first") && strip_suffix(" nulls last");
    let descending = !strip_suffix(" asc") && strip_suffix(" desc");
    Ok(SortKey { column: schema.find(name)?, descending, nulls_last })
}

struct SortOperator {
    context: StageContext,
    /// The sources of the rows, if the sort order is the order in which they are read, and otherwise empty. Their rows
    /// can leave as soon as the watermark has passed them.
    ordered_sources: Vec<usize>,
    encoder: Arc<EntryEncoder>,
    encoding: Pipeline<EntryBlock>,
    sorter: Sorter,
}

/// Makes an entry of each row, on any thread.
struct EntryEncoder {
    keys: Vec<SortKey>,
    codec: RowCodec,
}

impl EntryEncoder {
    fn encode(&self, batch: &Batch) -> EntryBlock {
        let mut keys = sort_keys(batch, &self.keys);
        if batch.lane > 0 {
            // No key is a prefix of another, so appending the lane changes only the order of equal keys.
            keys = Text::build(batch.positions(), &batch.rows, |row, out| {
                out.extend_from_slice(keys.get(row));
                out.extend_from_slice(&batch.lane.to_be_bytes());
            });
        }
        let mut entries = EntryBlock::default();
        let mut encoded = Vec::new();
        for row in batch.rows.iter().map(|&row| row as usize) {
            encoded.clear();
            self.codec.encode(batch, row, &mut encoded);
            entries.push(keys.get(row), &encoded);
        }
        entries
    }
}

impl SortOperator {
    fn add_encoded(&mut self, pop: fn(&mut Pipeline<EntryBlock>) -> Option<EntryBlock>) -> Result {
        std::iter::from_fn(|| pop(&mut self.encoding)).try_for_each(|entries| self.sorter.extend(&entries))
    }
}

impl Operator for SortOperator {
    fn push(&mut self, _: usize, batch: Batch, _: &mut dyn Emitter) -> Result {
        let encoder = self.encoder.clone();
        self.encoding.submit(move || encoder.encode(&batch));
        self.add_encoded(Pipeline::pop_ready)
    }

    fn advance_watermark(&mut self, _: usize, watermark: Watermark, out: &mut dyn Emitter) -> Result {
        let (file, line) = watermark.record;
        let Some(file) =
            self.context.files.get(file as usize).filter(|file| self.ordered_sources.contains(&file.source))
        else {
            return Ok(());
        };
        let mut bound = Vec::new();
        let mut builder = BatchBuilder::new(&self.encoder.codec);
        let batch_bytes = self.context.store.batch_bytes;
        put_source_key(file.rank.into(), line as i64, &mut bound);
        self.sorter.release(&bound, |row| builder.fill(row, batch_bytes).map_or(Ok(()), |batch| out.send(0, batch)))?;
        builder.take().map_or(Ok(()), |batch| out.send(0, batch))
    }

    fn as_two_phase(&mut self) -> Option<&mut dyn TwoPhase> {
        Some(self)
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        self.add_encoded(Pipeline::pop)?;
        self.context.drain(self.sorter.finish()?, &self.encoder.codec, |batch| out.send(0, batch))
    }
}

impl TwoPhase for SortOperator {
    fn emit_partial(&mut self, emit: &mut dyn FnMut(&[u8]) -> Result, _: &mut dyn Emitter) -> Result {
        self.add_encoded(Pipeline::pop)?;
        self.sorter.export_runs(emit)
    }

    fn merge_partial(&mut self, block: &[u8]) -> Result {
        self.sorter.import_run(block)
    }
}
