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
//! Rows are sorted by their record and then by port, so the result does not depend on which port is quicker. In source
//! order, an ancestor that comes before the last record written is an ancestor of that record too, so it has been
//! written already.
//!
//! Rows wait in memory until the watermark of every port has passed them. If one port lags so far that too many wait,
//! the remaining rows go through the external sort.

use schemars::JsonSchema;
use serde::Deserialize;

use super::on;
use crate::batch::{Batch, Record, RecordId, Watermark, dedupe_reasons};
use crate::diagnostic::{Result, Spanned};
use crate::operator::{
    Binder, BoundStage, Count, Emitter, Fate, Granularity, Link, NextInput, Operator, StageConfig, StageContext,
    TargetKeys, TwoPhase, Wiring, WritePgp, merged_records,
};
use crate::rejects::{RecordEncoder, RecordFiles, RecordFilesPlan};
use crate::store::{Reservation, RowCodec, Sorter};

/// Writes the source record of each row once, in source order, under the headers that it had in the input. It does the
/// work of `funnel`, `restore`, `sort`, `dedupe` and `write_original` in one stage. Set `rejects_of` to write a [reject
/// file](rejects.md), or list any links in `from`, such as that of the accepted rows.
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
    /// The file to write. Each input file needs an output of its own, so with several inputs use `{@name}` or the
    /// source's captures in the path.
    path: Spanned<String>,
    /// The name of a `read` stage. Its records are taken from every reject link, except links whose rows are handled by
    /// later stages or dropped.
    rejects_of: Option<Spanned<String>>,
    /// Whether an older reject file that has records moves to `archive/`.
    #[serde(default = "on")]
    archive: bool,
    /// The keys that [encrypt and sign](encryption.md) the file. The rejects of an encrypted source are encrypted even without it.
    pgp: Option<Spanned<WritePgp>>,
}

impl StageConfig for Rebuild {
    fn wiring(&self) -> Wiring<'_> {
        self.rejects_of.as_ref().map_or(Wiring::Many, Wiring::RejectsOf)
    }

    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let mut link = Link::union(binder.inputs);
        link.holds_rejects = self.rejects_of.is_some() || binder.inputs.iter().any(|input| input.holds_rejects);
        if let Some(source) = binder.named_source {
            link.sources = vec![source];
            link.computed = false;
        }
        let keys = TargetKeys { path: &self.path, pgp: self.pgp.as_ref() };
        let plan = RecordFilesPlan::bind(binder, keys, self.archive, &link)?;
        let delivers = !link.holds_rejects;
        let is_two_phase = plan.is_two_phase(&binder.catalog.sources);
        let merged_columns = binder.inputs.iter().map(merged_records::folded_position).collect();
        let start = |context: StageContext| {
            let files = plan.start(&context)?;
            Ok(RebuildOperator {
                writer: TreeWriter {
                    files,
                    encoder: context.share.is_some().then(|| RecordEncoder::new(&context)),
                    last: Record::NONE.id(),
                    reasons: Vec::new(),
                    united_reasons: Vec::new(),
                    path: Vec::new(),
                    written: 0,
                },
                sources: link.sources,
                merged_columns,
                codec: context.codec(Vec::new()),
                watermarks: vec![(0, 0); context.ports],
                waiting: Some(Waiting { batches: Vec::new(), reservation: context.store.reserve(8) }),
                sorter: Sorter::new(&context.store),
                context,
            })
        };
        let bound = BoundStage::operator(Granularity::Everything, start).in_two_phases(is_two_phase);
        Some(bound.needing_originals().unfolding(binder.inputs).delivering(delivers))
    }
}

struct RebuildOperator {
    context: StageContext,
    writer: TreeWriter,
    /// The sources whose rows are written. A reject link may also carry rows of other sources, which another stage
    /// writes.
    sources: Vec<usize>,
    /// For each port, the position of the column of [`merged_records`].
    merged_columns: Vec<Option<usize>>,
    codec: RowCodec,
    /// The record that the watermark of each port has reached.
    watermarks: Vec<RecordId>,
    /// This is `None` once the sorter has taken over.
    waiting: Option<Waiting>,
    sorter: Sorter,
}

/// The rows that wait in memory for the watermarks.
struct Waiting {
    /// Each batch comes with its port.
    batches: Vec<(usize, Batch)>,
    reservation: Reservation,
}

/// Returns how much memory some batches without columns keep alive.
fn retained_bytes(batches: &[(usize, Batch)]) -> usize {
    let batch_bytes = |(_, batch): &(usize, Batch)| {
        let reasons = batch.reasons.as_ref().map_or(0, |text| text.data.capacity() + size_of_val(&text.extents[..]));
        let records = batch.chunk.bytes.capacity() + batch.chunk.records.capacity() * size_of::<Record>();
        size_of::<Batch>() + size_of::<u32>() * (batch.rows.capacity() + batch.positions()) + reasons + records
    };
    batches.iter().map(batch_bytes).sum()
}

impl Operator for RebuildOperator {
    fn next_input(&self, _: usize) -> NextInput {
        NextInput::Any
    }

    fn push(&mut self, port: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        let batch = merged_records::unfold(batch, self.merged_columns[port]);
        let is_wanted = |row: u32| batch.file(row as usize).is_some_and(|file| self.sources.contains(&file.source));
        let wanted = Batch { columns: Vec::new(), ..batch.select(Batch::rows_where(&batch.rows, is_wanted)) };
        out.settle(Fate::Delivered, &wanted, &wanted.rows)?;
        let mut batches = vec![(port, wanted)];
        if let Some(waiting) = &mut self.waiting {
            let fits = waiting.reservation.resize(waiting.reservation.bytes() + retained_bytes(&batches));
            waiting.batches.append(&mut batches);
            if fits {
                return Ok(());
            }
            batches = std::mem::take(&mut waiting.batches);
            self.waiting = None;
        }
        let mut encoded = Vec::new();
        for (port, batch) in &batches {
            for row in batch.rows.iter().map(|&row| row as usize) {
                let (file, line) = batch.record(row).id();
                encoded.clear();
                self.codec.encode(batch, row, &mut encoded);
                let key = u128::from(file) << 96 | u128::from(line) << 32 | *port as u128;
                self.sorter.push(&key.to_be_bytes(), &encoded)?;
            }
        }
        Ok(())
    }

    fn advance_watermark(&mut self, port: usize, watermark: Watermark, out: &mut dyn Emitter) -> Result {
        let before = self.watermarks.iter().copied().min();
        self.watermarks[port] = watermark.record;
        let passed = self.watermarks.iter().copied().min().filter(|&passed| Some(passed) > before);
        let Some(passed) = passed else { return Ok(()) };
        let Some(Waiting { batches, reservation }) = &mut self.waiting else { return Ok(()) };
        let mut due = Vec::new();
        for (index, (port, batch)) in batches.iter_mut().enumerate() {
            let id = |row: u32| batch.chunk.record(batch.origins[row as usize]).id();
            due.extend(batch.rows.extract_if(.., |row| id(*row) < passed).map(|row| (id(row), *port, index, row)));
        }
        due.sort();
        for (.., index, row) in due {
            self.writer.write(&batches[index].1, row)?;
        }
        out.count(Count::Written, std::mem::take(&mut self.writer.written));
        batches.retain(|(_, batch)| !batch.rows.is_empty());
        reservation.resize(retained_bytes(batches));
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        self.write_sorted()?;
        out.count(Count::Written, self.writer.written);
        self.writer.files.finish()
    }

    fn as_two_phase(&mut self) -> Option<&mut dyn TwoPhase> {
        Some(self)
    }
}

impl RebuildOperator {
    /// Writes the rows that the sorter has taken, which are the last.
    fn write_sorted(&mut self) -> Result {
        let write = |batch: Batch| batch.rows.iter().try_for_each(|&row| self.writer.write(&batch, row));
        self.context.drain(self.sorter.finish()?, &self.codec, write)?;
        self.writer.write_reasons()
    }
}

impl TwoPhase for RebuildOperator {
    fn emit_partial(&mut self, emit: &mut dyn FnMut(&[u8]) -> Result, _: &mut dyn Emitter) -> Result {
        self.write_sorted()?;
        self.writer.encoder.as_mut().map_or(Ok(()), |encoder| encoder.finish(emit))
    }

    fn merge_partial(&mut self, block: &[u8]) -> Result {
        let TreeWriter { files, last, written, .. } = &mut self.writer;
        *written += files.write_encoded(block, last)?;
        Ok(())
    }
}

/// Writes rows that come in source order, and their ancestors, each once.
struct TreeWriter {
    files: RecordFiles,
    /// In a shard, this takes the records in place of `files`.
    encoder: Option<RecordEncoder>,
    /// The last record written.
    last: RecordId,
    /// The reasons that have been gathered for the last record.
    reasons: Vec<u8>,
    united_reasons: Vec<u8>,
    path: Vec<u32>,
    /// How many records have been written and not yet reported to the counters.
    written: u64,
}

impl TreeWriter {
    fn write(&mut self, batch: &Batch, row: u32) -> Result {
        batch.chunk.path_to(batch.origins[row as usize], &mut self.path);
        for depth in 0..self.path.len() {
            let record = batch.chunk.record(self.path[depth]);
            if record.id() > self.last {
                self.write_reasons()?;
                self.last = record.id();
                if let Some(encoder) = &mut self.encoder {
                    encoder.write(&batch.chunk, record)?;
                } else {
                    self.files.write(&batch.chunk, record)?;
                    self.written += 1;
                }
            }
        }
        self.reasons.extend_from_slice(batch.reasons_of(row as usize));
        Ok(())
    }

    fn write_reasons(&mut self) -> Result {
        if self.reasons.is_empty() {
            return Ok(());
        }
        self.united_reasons.clear();
        dedupe_reasons(&self.reasons, &mut self.united_reasons);
        self.reasons.clear();
        match &mut self.encoder {
            Some(encoder) => encoder.explain(&self.united_reasons),
            None => self.files.explain(&self.united_reasons),
        }
    }
}
