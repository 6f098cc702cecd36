//! Runs one shard.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::file::{FrameKind, Manifest, ShardWriter, put_record};
use super::identity::Identity;
use super::part_files::{OutputLayout, PartWriter};
use super::placement::{Crossing, Side, crossings, divided_sources, sides};
use super::share::{NOTE_PREFIX, share};
use super::{Shard, audit};
use crate::batch::{Batch, LAST_RECORD, Watermark};
use crate::diagnostic::{Result, RunError};
use crate::format::piece::{Piece, Share};
use crate::io::{Digest, PublishMode};
use crate::job::Plan;
use crate::operator::{BatchEncoder, Emitter, NextInput, Operator, Sink, Stage, StageContext, TwoPhase};
use crate::runtime::{Execution, Observer, Options, Peers, Report, StageCounts};

/// A file that is cut is read once more to hash it, unless it is larger than this.
const MAX_HASHED_BYTES: u64 = 4 << 30;

/// Runs one shard, and leaves its file in `folder`. The report has the counts of this shard alone, and nothing is
/// published.
pub fn run(
    mut plan: Plan,
    shard: Shard,
    folder: &Path,
    layout: OutputLayout,
    options: &Options,
    observer: &mut dyn Observer,
) -> Report {
    plan.publish_mode = PublishMode::Nothing;
    plan.max_rejects = None;
    let mut execution = Execution::new(&mut plan, options);
    execution.is_partial = true;
    let result = drive(plan, shard, folder, layout, &mut execution, observer);
    execution.conclude(result)
}

fn drive(
    mut plan: Plan,
    shard: Shard,
    folder: &Path,
    layout: OutputLayout,
    execution: &mut Execution,
    observer: &mut dyn Observer,
) -> Result {
    let identity = Identity::of(&plan)?;
    let sides = sides(&plan.stages);
    let crossings = crossings(&plan, &sides);
    let sources: Vec<usize> = divided_sources(&plan.stages, &sides).collect();
    let line_counts_path = folder.join(format!("{NOTE_PREFIX}{}-{}", identity.digest(), shard.of));
    let share = Arc::new(share(&plan, sources.iter().copied(), shard, &line_counts_path)?);
    execution.input_bytes = execution.input_bytes.map(|total| total / shard.of);
    let peers = Peers::of_shard(&plan);
    let file = Arc::new(ShardWriter::create(&shard.path_in(folder), &identity.digest(), &peers)?);
    replace_stages(&mut plan, &sides, &crossings, &share, &file);
    let parts = PartWriter::start(&mut plan, layout, folder, shard, &identity.digest(), &peers)?;
    let manifest = Manifest {
        identity,
        stages: Vec::new(),
        rejected: Vec::new(),
        seams: Vec::new(),
        digests: Vec::new(),
        without_records: Vec::new(),
        failure: None,
    };
    let is_provisional = share.pieces.values().flatten().any(|piece| depends_on_others(piece, &plan));
    let result = match execution.drive(plan, observer) {
        Ok(()) => write_records(execution, &sources, &file).and_then(|rejected| {
            parts.iter().try_for_each(|parts| parts.finish(&file))?;
            file.finish(&Manifest {
                stages: counts(execution, &sides, &crossings),
                rejected,
                seams: audit::summaries(&share, &execution.shared)?,
                digests: digests(&share, &execution.shared)?,
                without_records: share
                    .pieces
                    .keys()
                    .copied()
                    .filter(|&index| execution.shared.has_no_records(index))
                    .collect(),
                ..manifest
            })?;
            parts.into_iter().for_each(PartWriter::keep);
            Ok(())
        }),
        Err(RunError::Row(message)) if is_provisional => {
            tracing::warn!(
                "{message}\nThe rest of the file may put that in another light, so the merge will run the whole job."
            );
            file.finish(&Manifest { failure: Some(message), ..manifest })
        }
        Err(error) => Err(error),
    };
    file.discard();
    result
}

/// Whether records in other pieces can reject those of this one, or give them other bounds or parents.
fn depends_on_others(piece: &Piece, plan: &Plan) -> bool {
    let hierarchy = plan.sources[plan.files[piece.file as usize].source].hierarchy.as_ref();
    piece.is_guessed
        || !piece.headers.is_empty()
        || hierarchy.is_some_and(|hierarchy| {
            hierarchy.validates_groups(None) || hierarchy.types.iter().any(|record_type| record_type.is_optional)
        })
}

/// Returns the digests of the files that start in the share, so that the merge need not read any input.
fn digests(share: &Share, context: &StageContext) -> Result<Vec<(usize, Digest)>> {
    let mut digests = Vec::new();
    for (&index, _) in share.pieces.iter().filter(|(_, piece)| piece.as_ref().is_none_or(|piece| piece.start.is_none()))
    {
        let file = &context.files[index];
        let source = &context.sources[file.source];
        if source.known_digest(index).is_some() || file.stamp.is_some_and(|stamp| stamp.bytes <= MAX_HASHED_BYTES) {
            digests.push((index, source.digest(&context.files, index)?));
        }
    }
    Ok(digests)
}

/// Returns the counts of the stages that ran on the share. The rows that cross to the merge are left out, since it
/// counts those as it plays them back.
fn counts(execution: &Execution, sides: &[Side], crossings: &[Crossing]) -> Vec<(usize, StageCounts)> {
    let counts_of = |stage: usize| {
        let mut counts = execution.counters.stages[stage].counts();
        for link in crossings.iter().filter(|link| link.stage == stage) {
            counts.sent[link.port] = 0;
        }
        (stage, counts)
    };
    (0..sides.len()).filter(|&stage| sides[stage].is_in_shards()).map(counts_of).collect()
}

fn replace_stages(
    plan: &mut Plan,
    sides: &[Side],
    crossings: &[Crossing],
    share: &Arc<Share>,
    file: &Arc<ShardWriter>,
) {
    for (index, (stage, side)) in plan.stages.iter_mut().zip(sides).enumerate() {
        let share = share.clone();
        let file = file.clone();
        match side {
            Side::Everywhere => {}
            Side::Shards => {
                stage.bound.replace_with(|start, context| start(StageContext { share: Some(share), ..context }))
            }
            Side::Both => {
                let has_outputs = !stage.bound.ports.is_empty();
                stage.bound.replace_with(move |start, context| {
                    let started = start(StageContext { share: Some(share), ..context })?;
                    Ok(first_phase(started, has_outputs, BlockWriter { stage: index, file }))
                });
            }
            Side::Merge => {
                let link = |input: usize| crossings.iter().find(|link| link.first_reader == (index, input)).cloned();
                let links = (0..stage.inputs.len()).map(|input| Some((link(input)?, Vec::new()))).collect();
                stage.bound.replace_with(move |_, context| {
                    Ok(Stage::Operator(Box::new(RecordingOperator {
                        links,
                        file,
                        batch_bytes: context.store.batch_bytes,
                    })))
                });
            }
        }
    }
}

/// Writes the companions, the units, the fates and the rejected records that were tracked one by one. Returns, for each
/// source, how many other records were rejected.
fn write_records(execution: &Execution, sources: &[usize], file: &ShardWriter) -> Result<Vec<u64>> {
    let StageContext { companions, files, .. } = &execution.shared;
    let counters = &execution.counters;
    let mut rejected = vec![0; companions.len()];
    for &source in sources {
        let mut cursor = companions[source].cursor();
        while let block @ [_, ..] = cursor.peek()? {
            file.put(FrameKind::Companions(source), block)?;
            let length = block.len();
            cursor.advance(length);
        }
        rejected[source] = counters.rejected[source].load(Relaxed);
    }
    if let Some(units) = &execution.shared.units {
        file.put(FrameKind::Units, &units.export())?;
    }
    execution.tally.export(&mut |block| file.put(FrameKind::Fates, block))?;
    let mut block = Vec::new();
    for record in counters.take_rejected_records().iter() {
        let source = files[record.0 as usize].source;
        if sources.contains(&source) {
            rejected[source] -= 1;
            put_record(record, &mut block);
        }
        if block.len() >= execution.shared.store.batch_bytes {
            file.put(FrameKind::Rejected, &std::mem::take(&mut block))?;
        }
    }
    file.put(FrameKind::Rejected, &block)?;
    Ok(rejected)
}

/// Makes a stage do only its first phase, and put the blocks in the shard's file.
fn first_phase(stage: Stage, has_outputs: bool, blocks: BlockWriter) -> Stage {
    match stage {
        Stage::Operator(mut operator) => {
            operator.as_two_phase().into_iter().for_each(TwoPhase::start_partial);
            Stage::Operator(Box::new(PartialOperator { operator, has_outputs, blocks }))
        }
        Stage::Sink(sink) => Stage::Sink(Box::new(EncodingSink { sink, blocks })),
        source @ Stage::Source(_) => source,
    }
}

/// Where the blocks of one stage go.
struct BlockWriter {
    stage: usize,
    file: Arc<ShardWriter>,
}

impl BlockWriter {
    fn put(&self, block: &[u8]) -> Result {
        self.file.put(FrameKind::Block(self.stage), block)
    }
}

struct PartialOperator {
    operator: Box<dyn Operator>,
    has_outputs: bool,
    blocks: BlockWriter,
}

impl Operator for PartialOperator {
    fn next_input(&self, first_open: usize) -> NextInput {
        self.operator.next_input(first_open)
    }

    /// A stage that has outputs might answer a watermark with rows, which only the merge may send.
    fn advance_watermark(&mut self, port: usize, watermark: Watermark, out: &mut dyn Emitter) -> Result {
        if self.has_outputs { Ok(()) } else { self.operator.advance_watermark(port, watermark, out) }
    }

    fn push(&mut self, port: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        self.operator.push(port, batch, out)
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        let emit = &mut |block: &[u8]| self.blocks.put(block);
        self.operator.as_two_phase().map_or(Ok(()), |operator| operator.emit_partial(emit, out))
    }
}

struct EncodingSink {
    sink: Box<dyn Sink>,
    blocks: BlockWriter,
}

impl Sink for EncodingSink {
    fn prepare(&mut self, batch: &Batch) -> Result<Arc<dyn BatchEncoder>> {
        self.sink.prepare(batch)
    }

    fn append(&mut self, block: &[u8]) -> Result {
        self.blocks.put(block)
    }

    fn finish(&mut self) -> Result {
        Ok(())
    }
}

/// Stands in for a stage of the merge, and keeps the rows that come to it from the shard's own stages.
struct RecordingOperator {
    /// For each input whose rows it records, the link and the encoded rows that are not yet written.
    links: Vec<Option<(Crossing, Vec<u8>)>>,
    file: Arc<ShardWriter>,
    batch_bytes: usize,
}

fn flush(file: &ShardWriter, link: &Crossing, rows: &mut Vec<u8>) -> Result {
    let written = if rows.is_empty() { Ok(()) } else { file.put(FrameKind::Rows(link.stage, link.port), rows) };
    rows.clear();
    written
}

impl Operator for RecordingOperator {
    fn next_input(&self, _: usize) -> NextInput {
        NextInput::Any
    }

    fn push(&mut self, port: usize, batch: Batch, _: &mut dyn Emitter) -> Result {
        let Some((link, rows)) = &mut self.links[port] else { return Ok(()) };
        for &row in &batch.rows {
            link.codec.encode(&batch, row as usize, rows);
            if rows.len() >= self.batch_bytes {
                flush(&self.file, link, rows)?;
            }
        }
        Ok(())
    }

    fn advance_watermark(&mut self, port: usize, watermark: Watermark, _: &mut dyn Emitter) -> Result {
        let Some((link, rows)) = &mut self.links[port] else { return Ok(()) };
        flush(&self.file, link, rows)?;
        // The link goes on in the next shard, so the end of this one is not recorded.
        if watermark.record == LAST_RECORD {
            return Ok(());
        }
        let mut encoded = Vec::new();
        put_record(watermark.record, &mut encoded);
        self.file.put(FrameKind::Watermark(link.stage, link.port), &encoded)
    }
}
