//! Writes rows as a valid file in their source's format.
//!
//! ```text
//! 0004  B025      H,0002
//! 0002  B221   →  L,B221,19
//! 0004  B132      H,0004
//!                 L,B132,19
//!                 L,B025,12
//! ```
//!
//! Rows are sorted by their record, then by port, so the result does not depend on which port is quicker. In source
//! order, an ancestor that stands above the last record written is one of that record's too, and is written already.

use schemars::JsonSchema;
use serde::Deserialize;

use super::on;
use crate::batch::{Batch, Record, unite_reasons};
use crate::diagnostic::{At, Outcome};
use crate::stage::{
    Binder, Bound, Config, Count, Link, OriginalFiles, OriginalsPlan, Out, Reach, Setup, Stage, Wiring,
};
use crate::store::{RowCodec, Sorter};

/// Writes rows as their source records: each once, in source order, under the headers that they stood under. It is
/// `funnel`, `restore`, `sort`, `dedupe` and `write_original` in one. Give it `rejects_of` for a
/// [reject file](rejects.md), or any links in `from`, such as the accepted rows.
///
/// ```toml
/// [[stage]]
/// name = "rejects"
/// type = "rebuild"
/// rejects_of = "input"
/// path = "out/rejects/{@name}"
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rebuild {
    /// One file serves one input file. For several, use `{@name}` or the source's captures.
    path: At<String>,
    /// A `read` stage. Takes its rows from every reject link that no other stage reads.
    rejects_of: Option<At<String>>,
    /// Whether an older reject file that has other records moves to `archive/`.
    #[serde(default = "on")]
    archive: bool,
}

impl Config for Rebuild {
    fn wiring(&self) -> Wiring<'_> {
        self.rejects_of.as_ref().map_or(Wiring::Many, Wiring::RejectsOf)
    }

    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<Bound> {
        let mut link = Link::union(binder.inputs);
        if let Some(name) = &self.rejects_of {
            link.sources =
                binder.catalog.sources.iter().position(|source| source.name == name.value).into_iter().collect();
            (link.schema.rejected, link.computed) = (true, false);
        }
        let plan = OriginalsPlan::bind(binder, &self.path, self.archive, &link)?;
        let delivers = !link.schema.rejected;
        let start = |setup: Setup| {
            let (codec, sorter) = (setup.codec(Vec::new()), Sorter::new(&setup.store));
            Ok(Rebuilding { files: plan.start(&setup)?, sources: link.sources, codec, sorter, row: Vec::new(), setup })
        };
        Some(Bound::new(Reach::Everything, start).in_any_order().needing_originals().delivering(delivers))
    }
}

struct Rebuilding {
    setup: Setup,
    files: OriginalFiles,
    /// A reject link may also have rows of other sources, which are another stage's.
    sources: Vec<usize>,
    codec: RowCodec,
    sorter: Sorter,
    row: Vec<u8>,
}

impl Stage for Rebuilding {
    fn push(&mut self, port: usize, batch: Batch, _: &mut dyn Out) -> Outcome {
        let rows = batch.rows.iter().map(|&row| row as usize);
        for row in rows.filter(|&row| batch.file(row).is_some_and(|file| self.sources.contains(&file.source))) {
            let (file, line) = batch.record(row).id();
            self.row.clear();
            self.codec.encode(&batch, row, &mut self.row);
            self.sorter
                .push(&(u128::from(file) << 96 | u128::from(line) << 32 | port as u128).to_be_bytes(), &self.row)?;
        }
        Ok(())
    }

    fn end(&mut self, out: &mut dyn Out) -> Outcome {
        let mut tree =
            Tree { files: &mut self.files, last: Record::NONE, reasons: Vec::new(), united: Vec::new(), written: 0 };
        self.setup.drain(self.sorter.finish()?, &self.codec, |batch| tree.write(&batch))?;
        tree.explain_last()?;
        out.count(Count::Written, tree.written);
        self.files.finish()
    }
}

/// Writes rows that come in source order, and their ancestors, each once.
struct Tree<'a> {
    files: &'a mut OriginalFiles,
    /// The last record written, and its reasons so far.
    last: Record,
    reasons: Vec<u8>,
    united: Vec<u8>,
    written: u64,
}

impl Tree<'_> {
    fn write(&mut self, batch: &Batch) -> Outcome {
        let mut path = Vec::new();
        for row in batch.rows.iter().map(|&row| row as usize) {
            batch.chunk.path_to(batch.origins[row], &mut path);
            for record in path.iter().map(|&index| batch.chunk.record(index)) {
                if record.id() > self.last.id() {
                    self.explain_last()?;
                    self.files.write(&batch.chunk, record)?;
                    self.last = *record;
                    self.written += 1;
                }
            }
            self.reasons.extend_from_slice(batch.reasons_of(row));
        }
        Ok(())
    }

    fn explain_last(&mut self) -> Outcome {
        if self.reasons.is_empty() {
            return Ok(());
        }
        self.united.clear();
        unite_reasons(&self.reasons, &mut self.united);
        self.reasons.clear();
        self.files.explain(&self.united)
    }
}
