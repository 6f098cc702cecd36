//! Turns each row back into the source records that it came from.
//!
//! ```text
//! cust_no  part_no     @line  record
//! 0002     B221     →  1      H,0002
//!                      3      L,B221,19
//! ```

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::{Batch, Extent, Watermark};
use crate::diagnostic::Result;
use crate::operator::{
    Binder, BoundStage, Emitter, Granularity, Link, Operator, OrderUse, StageConfig, merged_records,
};

/// Turns each row into the source records of its headers, followed by its own record. All of these rows have the
/// original row's columns, and each has its own `@file` and `@line`. Reasons stay with the record that they belong to.
/// `rebuild` does this and the steps that usually follow.
///
/// ```toml
/// [[stage]]
/// name = "originals"
/// type = "restore"
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {}

impl StageConfig for Restore {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        binder.require_records(binder.input());
        let link = Link { order: Vec::new(), ..binder.input().clone() };
        let operator = RestoreOperator { merged_column: merged_records::folded_position(&link) };
        Some(
            BoundStage::operator(Granularity::Row, |_| Ok(operator))
                .output(link)
                .repeating(true)
                .looking_at(&[])
                .unfolding(binder.inputs)
                .with_order_use(OrderUse::Ignored),
        )
    }
}

struct RestoreOperator {
    /// The position of the column of [`merged_records`].
    merged_column: Option<usize>,
}

impl Operator for RestoreOperator {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        let batch = merged_records::unfold(batch, self.merged_column);
        let mut rows = Vec::new();
        let mut origins = Vec::new();
        let mut path = Vec::new();
        for &row in &batch.rows {
            batch.chunk.path_to(batch.origins[row as usize], &mut path);
            origins.extend_from_slice(&path);
            rows.resize(origins.len(), row);
        }
        let mut restored = batch.take(&rows);
        if let Some(reasons) = restored.reasons.as_mut().map(Arc::make_mut) {
            for ((reasons, row_origin), origin) in reasons.extents.iter_mut().zip(restored.origins.iter()).zip(&origins)
            {
                // The reasons belong to the row's record, and not to its ancestors.
                if row_origin != origin {
                    *reasons = Extent::default();
                }
            }
        }
        out.send(0, Batch { origins: Arc::new(origins), ..restored })
    }

    fn advance_watermark(&mut self, _: usize, watermark: Watermark, out: &mut dyn Emitter) -> Result {
        out.send_watermark(Watermark { record: watermark.ancestor, ..watermark })
    }
}
