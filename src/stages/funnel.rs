//! Joins links end to end.
//!
//! ```text
//! a  b     b  c     a  b  c
//! 1  2  +  3  4  →  1  2
//!                      3  4
//! ```

use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::{Batch, ColumnMap, Field, Lineage, Watermark};
use crate::diagnostic::Result;
use crate::operator::{Binder, BoundStage, Emitter, Granularity, Link, Operator, OrderUse, StageConfig, Wiring};

/// Passes on all rows of each link in `from`, one link after another. Columns are matched by name, and are null where a
/// link lacks them. If a column differs in type between links, it gets a type that holds all values exactly, or else
/// becomes text.
///
/// ```toml
/// [[stage]]
/// name = "rejected"
/// type = "funnel"
/// from = ["input.reject", "known.reject"]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Funnel {}

impl StageConfig for Funnel {
    fn wiring(&self) -> Wiring<'_> {
        Wiring::Many
    }

    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let mut link = Link::union(binder.inputs);
        for field in binder.inputs.iter().flat_map(|input| &input.schema.fields) {
            match link.schema.position(&field.name).map(|position| &mut link.schema.fields[position]) {
                Some(united) => {
                    united.kind = united.kind.lossless_common(field.kind);
                    united.hidden &= field.hidden;
                    united.is_change |= field.is_change;
                    if united.lineage != field.lineage {
                        united.constant = None;
                        united.lineage = Lineage::unique();
                    }
                }
                None => link.schema.fields.push(Field { as_read: None, ..field.clone() }),
            }
        }
        let renamed = |input: &Link| {
            Vec::from_iter(input.snapshots.iter().map(|snapshot| snapshot.funnelled(&input.schema, &link.schema)))
        };
        link.snapshots = binder.inputs.iter().flat_map(renamed).collect();
        let column_map = |input: &Link| {
            link.schema.fields.iter().map(|field| (input.schema.position(&field.name), field.kind)).collect()
        };
        let operator = FunnelOperator {
            column_maps: binder.inputs.iter().map(column_map).collect(),
            watermarks: vec![Watermark::default(); binder.inputs.len()],
        };
        Some(
            BoundStage::operator(Granularity::Everything, |_| Ok(operator))
                .output(link)
                .looking_at(&[])
                .with_order_use(OrderUse::PortByPort),
        )
    }
}

struct FunnelOperator {
    /// For each input, how its columns become the output's.
    column_maps: Vec<ColumnMap>,
    /// The latest watermark of each input.
    watermarks: Vec<Watermark>,
}

impl Operator for FunnelOperator {
    fn push(&mut self, port: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        out.send(0, self.column_maps[port].apply(batch))
    }

    fn advance_watermark(&mut self, port: usize, watermark: Watermark, out: &mut dyn Emitter) -> Result {
        let earliest = |watermarks: &[Watermark]| watermarks.iter().copied().fold(Watermark::END, Watermark::least);
        let before = earliest(&self.watermarks);
        self.watermarks[port] = watermark;
        let after = earliest(&self.watermarks);
        if after == before { Ok(()) } else { out.send_watermark(after) }
    }
}
