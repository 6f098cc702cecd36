//! Writes each row's source record, byte for byte.
//!
//! ```text
//! part_no  qty
//! B221     19    →  L,B221,019
//! ```

use schemars::JsonSchema;
use serde::Deserialize;

use super::on;
use crate::batch::{Batch, RecordId};
use crate::diagnostic::{ConfigError, Result, Spanned};
use crate::operator::{
    Binder, BoundStage, Count, Emitter, Fate, Granularity, Operator, StageConfig, TargetKeys, WritePgp, merged_records,
};
use crate::rejects::{RecordFiles, RecordFilesPlan};

/// Writes each row's source record as it arrives, byte for byte, below the source's top lines. The reasons of rejected
/// rows go to `PATH.reasons.csv`. An EDI segment brings its whole transaction and its envelopes along. See [Rejects](rejects.md).
///
/// ```toml
/// [[stage]]
/// name = "rejects"
/// type = "write_original"
/// path = "out/orders.rej"
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteOriginal {
    /// The file to write. Each input file needs an output of its own, so with several inputs use `{@name}` or the
    /// source's captures in the path.
    path: Spanned<String>,
    /// Whether an older reject file that has records moves to `archive/`.
    #[serde(default = "on")]
    archive: bool,
    /// The keys that [encrypt and sign](encryption.md) the file. The rejects of an encrypted source are encrypted even without it.
    pgp: Option<Spanned<WritePgp>>,
}

impl StageConfig for WriteOriginal {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        let has_companions = |&source: &usize| {
            binder.catalog.sources[source].hierarchy.as_ref().is_some_and(|hierarchy| hierarchy.has_companions())
        };
        let merged_column = merged_records::folded_position(input);
        if input.sources.iter().any(has_companions) && (!input.is_in_source_order() || merged_column.is_some()) {
            let error = ConfigError::new("trailers and whole units can be written only for rows in source order");
            binder.error(error.help("sort by @file and @line first, or use a rebuild stage"));
        }
        let has_envelopes = |&source: &usize| {
            binder.catalog.sources[source].hierarchy.as_ref().is_some_and(|hierarchy| hierarchy.catch_all().is_some())
        };
        let adds_headers = input.sources.iter().any(has_envelopes);
        let keys = TargetKeys { path: &self.path, pgp: self.pgp.as_ref() };
        let plan = RecordFilesPlan::bind(binder, keys, self.archive, binder.input())?;
        Some(
            BoundStage::operator(Granularity::Everything, move |context| {
                plan.start(&context).map(|files| WriteOriginalOperator {
                    files,
                    merged_column,
                    adds_headers,
                    last: (0, 0),
                })
            })
            .needing_originals()
            .unfolding(binder.inputs)
            .delivering(!input.holds_rejects),
        )
    }
}

struct WriteOriginalOperator {
    files: RecordFiles,
    /// The position of the column of [`merged_records`].
    merged_column: Option<usize>,
    /// Whether records are valid only inside their envelopes. Each is then written once, below its headers.
    adds_headers: bool,
    last: RecordId,
}

impl Operator for WriteOriginalOperator {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        let batch = merged_records::unfold(batch, self.merged_column);
        let mut path = Vec::new();
        for row in batch.rows.iter().map(|&row| row as usize) {
            if self.adds_headers {
                batch.chunk.path_to(batch.origins[row], &mut path);
                for record in path.iter().map(|&index| batch.chunk.record(index)) {
                    if record.id() > self.last {
                        self.files.write(&batch.chunk, record)?;
                        self.last = record.id();
                    }
                }
            } else {
                self.files.write(&batch.chunk, batch.record(row))?;
            }
            self.files.explain(batch.reasons_of(row))?;
        }
        out.count(Count::Written, batch.rows.len() as u64);
        out.settle(Fate::Delivered, &batch, &batch.rows)
    }

    fn finish(&mut self, _: &mut dyn Emitter) -> Result {
        self.files.finish()
    }
}
