//! Writes each row's source record, byte for byte.

use schemars::JsonSchema;
use serde::Deserialize;

use super::on;
use crate::batch::Batch;
use crate::diagnostic::{At, Outcome};
use crate::stage::{Binder, Bound, Config, Count, OriginalFiles, OriginalsPlan, Out, Reach, Stage};

/// Writes each row's source record as it arrives, byte for byte, below the source's top lines. The reasons of rejected
/// rows go to `PATH.reasons.csv`. See [Rejects](rejects.md).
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
    /// One file serves one input file. For several, use `{@name}` or the source's captures.
    path: At<String>,
    /// Whether an older reject file that has other records moves to `archive/`.
    #[serde(default = "on")]
    archive: bool,
}

impl Config for WriteOriginal {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<Bound> {
        let plan = OriginalsPlan::bind(binder, &self.path, self.archive, binder.input())?;
        Some(Bound::new(Reach::Row, |setup| plan.start(&setup).map(Writing)).needing_originals())
    }
}

struct Writing(OriginalFiles);

impl Stage for Writing {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Out) -> Outcome {
        for row in batch.rows.iter().map(|&row| row as usize) {
            let line = self.0.write(&batch.chunk, batch.record(row))?;
            self.0.explain(batch.record(row), line, batch.reasons_of(row))?;
        }
        out.count(Count::Written, batch.rows.len() as u64);
        Ok(())
    }

    fn end(&mut self, _: &mut dyn Out) -> Outcome {
        self.0.finish()
    }
}
