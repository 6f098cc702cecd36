//! Runs the stages that need all the rows, from the files that the shards have left, and publishes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::cut::Cutter;
use super::file::{FrameKind, Manifest, ShardReader, take_record};
use super::identity::Identity;
use super::part_files::{OutputLayout, PartsOperator, write_single_parts};
use super::placement::{Crossing, Side, crossings, divided_sources, sides};
use super::share::remove_notes;
use super::{Shard, audit};
use crate::batch::{Batch, RecordId, Watermark};
use crate::diagnostic::{IoContext, Result, RunError, counted, listed};
use crate::format::piece::PieceSummary;
use crate::job::{Plan, Rerun};
use crate::operator::{Emitter, Operator, Stage};
use crate::runtime::{self, Execution, Observer, Options, Report};

const FALLBACK_WARNING: &str = "the shards cannot be used, so the merge runs the whole job alone";

/// The files of all shards, in order.
pub struct ShardFiles {
    pub paths: Vec<PathBuf>,
    digest: String,
}

pub fn merge(
    mut plan: Plan,
    folder: &Path,
    layout: OutputLayout,
    options: &Options,
    observer: &mut dyn Observer,
) -> Report {
    let rerun = Rerun::of(&plan);
    let mut execution = Execution::new(&mut plan, options);
    let result = load_shards(&mut plan, folder, layout, &mut execution).and_then(|()| execution.drive(plan, observer));
    if result.is_err() || execution.next_pass().is_none() {
        return execution.conclude(result);
    }
    tracing::warn!("{FALLBACK_WARNING}: a part of a unit was rejected, and its other records must be left out");
    match execution.discard().and_then(|()| rerun.plan()) {
        Ok(plan) => runtime::run_adapted(plan, &|plan| write_single_parts(plan, layout), options, observer),
        Err(error) => execution.conclude(Err(error)),
    }
}

/// Loads what the shards have done. If their results cannot be trusted, the plan keeps its stages, and so runs the whole
/// job.
fn load_shards(plan: &mut Plan, folder: &Path, layout: OutputLayout, execution: &mut Execution) -> Result {
    let identity = Identity::of(plan)?;
    let sides = sides(&plan.stages);
    let shards = Arc::new(ShardFiles { paths: find_shard_files(folder)?, digest: identity.digest() });
    let manifests: Vec<Manifest> =
        shards.paths.iter().map(|path| read_manifest(path, &identity)).collect::<Result<_>>()?;
    remove_notes(folder);
    if let Some(reason) = audit_shards(plan, &sides, &manifests)? {
        tracing::warn!("{FALLBACK_WARNING}: {reason}");
        write_single_parts(plan, layout);
        return Ok(());
    }
    let counters = &execution.counters;
    let context = &execution.shared;
    for manifest in &manifests {
        for (stage, counts) in &manifest.stages {
            counters.stages[*stage].add(counts);
        }
        for (total, more) in counters.rejected.iter().zip(&manifest.rejected) {
            total.fetch_add(*more, Relaxed);
        }
    }
    shards.for_each_frame(
        |frame_kind| matches!(frame_kind, FrameKind::Companions(_) | FrameKind::Rejected),
        |frame_kind, mut bytes| {
            if let FrameKind::Companions(source) = frame_kind {
                return context.companions[source].append(bytes);
            }
            while !bytes.is_empty() {
                let record = take_record(&mut bytes);
                counters.note_record(context.files[record.0 as usize].source, record);
            }
            Ok(())
        },
    )?;
    shards.for_each_frame(|frame_kind| frame_kind == FrameKind::Fates, |_, block| execution.tally.import(block))?;
    if let Some(units) = &context.units {
        shards.for_each_frame(
            |frame_kind| frame_kind == FrameKind::Units,
            |_, bytes| {
                units.import(bytes);
                Ok(())
            },
        )?;
    }
    for &(index, digest) in manifests.iter().flat_map(|manifest| &manifest.digests) {
        plan.sources[plan.files[index].source].note_digest(index, digest);
    }
    execution.input_bytes = None;
    replace_stages(plan, &sides, layout, &shards);
    Ok(())
}

fn find_shard_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let names = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>).cannot("read", folder)?;
    let mut found: Vec<Shard> = names.iter().filter_map(|entry| Shard::named(entry.file_name().to_str()?)).collect();
    found.sort_by_key(|shard| (shard.of, shard.number));
    let problem = match (found.first(), found.last()) {
        (Some(first), Some(last)) if first.of != last.of => {
            format!("has shards of {} and of {}; give each run a work folder of its own", first.of, last.of)
        }
        (Some(&Shard { of, .. }), _) => {
            let is_missing = |shard: &Shard| found.binary_search_by_key(&shard.number, |found| found.number).is_err();
            let missing: Vec<String> =
                (1..=of).map(|number| Shard { number, of }).filter(is_missing).map(|shard| shard.to_string()).collect();
            if missing.is_empty() {
                return Ok(found.iter().map(|shard| shard.path_in(folder)).collect());
            }
            format!(
                "lacks {}: {}; run each with --shard, and merge again",
                counted(missing.len() as u64, "shard"),
                listed(&missing)
            )
        }
        _ => "has no shards; run each with --shard K/N and this --work-dir".to_owned(),
    };
    Err(RunError::new(format!("{} {problem}", folder.display())))
}

fn read_manifest(path: &Path, identity: &Identity) -> Result<Manifest> {
    let manifest = ShardReader::open(path)?.manifest()?;
    match identity.difference(&manifest.identity) {
        Some(how) => Err(RunError::new(format!("{} was made {how}; run the shards again", path.display()))),
        None => Ok(manifest),
    }
}

/// Returns the reason why the shards' results cannot be used, if there is one. It audits the files that were cut, and
/// opens every divided file, since writing its records needs its layout.
fn audit_shards(plan: &Plan, sides: &[Side], manifests: &[Manifest]) -> Result<Option<String>> {
    if let Some(error) = manifests.iter().find_map(|manifest| manifest.failure.as_ref()) {
        return Ok(Some(format!("one of them ended at {error}")));
    }
    let mut pieces: BTreeMap<usize, Vec<&PieceSummary>> = BTreeMap::new();
    for piece in manifests.iter().flat_map(|manifest| &manifest.seams) {
        pieces.entry(piece.file as usize).or_default().push(piece);
    }
    for source in divided_sources(&plan.stages, sides).map(|source| &plan.sources[source]) {
        for index in source.files.clone() {
            let cutter = Cutter::open(source, &plan.files, index)?;
            cutter.find_footer()?;
            if let Some(pieces) = pieces.get(&index)
                && let Some(reason) = audit::doubt(source, cutter, pieces)?
            {
                return Ok(Some(format!("in {}, {reason}", plan.files[index].label)));
            }
            let has_empty_pieces =
                pieces.get(&index).is_some_and(|pieces| pieces.iter().all(|piece| piece.records == 0));
            if has_empty_pieces || manifests.iter().any(|manifest| manifest.without_records.contains(&index)) {
                source.note_no_records(index);
            }
        }
    }
    Ok(None)
}

fn replace_stages(plan: &mut Plan, sides: &[Side], layout: OutputLayout, shards: &Arc<ShardFiles>) {
    let crossings = crossings(plan, sides);
    let mut parted_stages = layout.parted_stages(plan, sides);
    for (index, (stage, &side)) in plan.stages.iter_mut().zip(sides).enumerate() {
        if !side.is_in_shards() {
            continue;
        }
        // A stand-in waits for no other stand-in. It takes its reference only so that those rows are counted as read.
        stage.inputs.retain(|input| input.role.is_stated() && !sides[input.stage].is_in_shards());
        let links = crossings.iter().filter(|link| link.stage == index).map(|link| (link.clone(), (0, 0))).collect();
        let shards = shards.clone();
        let parted = parted_stages[index].take();
        stage.bound.replace_with(move |start, context| {
            if let Some(parted) = parted {
                let playback = Box::new(PlaybackOperator { index, links, second_phase: None, shards: shards.clone() });
                return Ok(Stage::Operator(Box::new(PartsOperator::start(index, parted, playback, shards, context)?)));
            }
            let second_phase = if side == Side::Both { Some(start(context)?) } else { None };
            Ok(Stage::Operator(Box::new(PlaybackOperator { index, links, second_phase, shards })))
        });
    }
}

impl ShardFiles {
    fn for_each_frame(
        &self,
        wanted: impl Fn(FrameKind) -> bool,
        mut take: impl FnMut(FrameKind, &[u8]) -> Result,
    ) -> Result {
        self.paths.iter().try_for_each(|path| self.open(path)?.for_each_frame(&wanted, &mut take))
    }

    /// Opens one of the files.
    pub fn open(&self, path: &Path) -> Result<ShardReader> {
        let reader = ShardReader::open(path)?;
        if reader.digest != self.digest {
            return Err(RunError::new(format!(
                "another run has replaced {}; give each a work folder of its own",
                path.display()
            )));
        }
        Ok(reader)
    }
}

/// Stands in for a stage of the shards, and gives what it gave there.
struct PlaybackOperator {
    index: usize,
    /// The links that lead to the merge, each with its latest watermark.
    links: Vec<(Crossing, RecordId)>,
    second_phase: Option<Stage>,
    shards: Arc<ShardFiles>,
}

impl Operator for PlaybackOperator {
    fn push(&mut self, _: usize, _: Batch, _: &mut dyn Emitter) -> Result {
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        let PlaybackOperator { index, links, second_phase, shards } = self;
        if links.is_empty() && second_phase.is_none() {
            return Ok(());
        }
        let has_second_phase = second_phase.is_some();
        let is_for_this_stage = |frame_kind| match frame_kind {
            FrameKind::Rows(stage, _) | FrameKind::Watermark(stage, _) => stage == *index,
            FrameKind::Block(stage) | FrameKind::Parts(stage) => stage == *index && has_second_phase,
            _ => false,
        };
        shards.for_each_frame(is_for_this_stage, |frame_kind, mut bytes| match frame_kind {
            FrameKind::Rows(_, port) => {
                let batch =
                    links.iter().find(|(link, _)| link.port == port).and_then(|(link, _)| link.codec.decode(bytes));
                batch.map_or(Ok(()), |batch| out.send(port, batch))
            }
            FrameKind::Watermark(_, port) => {
                for (_, watermark) in links.iter_mut().filter(|(link, _)| link.port == port) {
                    *watermark = take_record(&mut bytes);
                }
                let record = links.iter().map(|&(_, watermark)| watermark).min().unwrap_or_default();
                out.send_watermark(Watermark { record, ancestor: (record.0, 0) })
            }
            FrameKind::Parts(_) => Err(RunError::new(
                "a shard was run with --parts; give the merge --parts too, or run the shards again without it",
            )),
            _ => match second_phase {
                Some(Stage::Operator(operator)) => {
                    operator.as_two_phase().map_or(Ok(()), |operator| operator.merge_partial(bytes))
                }
                Some(Stage::Sink(sink)) => sink.append(bytes),
                Some(Stage::Source(_)) | None => Ok(()),
            },
        })?;
        match second_phase {
            Some(Stage::Operator(operator)) => operator.finish(out),
            Some(Stage::Sink(sink)) => sink.finish(),
            Some(Stage::Source(_)) | None => Ok(()),
        }
    }
}
