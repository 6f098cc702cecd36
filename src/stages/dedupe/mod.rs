//! Keeps one row of each key.
//!
//! ```text
//! id  v     by = ["id"]     id  v
//! 1   a     keep = "last"   2   b
//! 2   b          →          1   c
//! 1   c
//! ```

mod adjacent;
mod two_phase;
mod unordered;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::adjacent::AdjacentDedupeOperator;
use self::two_phase::TwoPhaseDedupe;
use self::unordered::UnorderedDedupeOperator;
use crate::batch::{Batch, Text};
use crate::diagnostic::{Result, Spanned};
use crate::operator::{Binder, BoundStage, Emitter, Granularity, IfUnread, Operator, StageConfig, StageContext};

const KEPT: usize = 0;
const DUPLICATES: usize = 1;

/// Keeps one row of each key, in the order of its input, which need not be sorted. The other rows go to the link
/// `STAGE.duplicates`, and are counted as dropped if nothing reads it. Nulls count as equal. If the rows are rejects,
/// the one that is kept gets the reasons of all.
///
/// ```toml
/// [[stage]]
/// name = "latest"
/// type = "dedupe"
/// by = ["part_no"]
/// keep = "last"
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dedupe {
    /// The columns of the key.
    by: Spanned<Vec<Spanned<String>>>,
    /// Which row of a key to keep.
    #[serde(default)]
    keep: Keep,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Keep {
    #[default]
    First,
    Last,
}

impl StageConfig for Dedupe {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        binder.require_some(&self.by, "by");
        let input = binder.input();
        let by = binder.columns(&self.by);
        let keep = self.keep;
        let key_columns = by.clone();
        let is_grouped = input.is_grouped_by(&by);
        let schema = input.schema.clone();
        let start = move |context: StageContext| {
            let dedupe: Box<dyn Operator> = if is_grouped {
                Box::new(AdjacentDedupeOperator::new(&by, keep))
            } else {
                Box::new(UnorderedDedupeOperator::new(&context, &schema, by, keep))
            };
            Ok(TwoPhaseDedupe::new(dedupe, context.codec(schema.types()), &context))
        };
        Some(
            BoundStage::operator(Granularity::Everything, start)
                .in_two_phases(!is_grouped)
                .output(input.clone())
                .port("duplicates", input.clone(), IfUnread::Drop)
                .looking_at(&key_columns)
                .merging(),
        )
    }
}

/// Sends the rows of `batch` that are not `kept` as duplicates, and the others with the reasons that `unite` appends.
fn send_kept_and_duplicates(
    batch: &Batch,
    kept: Vec<u32>,
    unite: impl FnMut(usize, &mut Vec<u8>),
    out: &mut dyn Emitter,
) -> Result {
    out.send(DUPLICATES, batch.select(Batch::rows_except(&batch.rows, &kept)))?;
    let reasons = Some(Text::build(batch.positions(), &kept, unite)).filter(|reasons| !reasons.data.is_empty());
    out.send(KEPT, Batch { reasons: reasons.map(Arc::new), ..batch.select(kept) })
}
