//! The merge's side of `--parts`. It numbers the parts of each output in shard order.

use std::path::Path;
use std::sync::Arc;

use super::{OutputLayout, PartFile, PartedStage};
use crate::batch::{Batch, FileStamp};
use crate::diagnostic::{IoContext, Result, RunError};
use crate::io::{Digest, OutputRole};
use crate::job::Plan;
use crate::operator::{Emitter, Operator, Sink, Stage, StageContext};
use crate::shard::file::FrameKind;
use crate::shard::merge::ShardFiles;
use crate::shard::placement::sides;

/// Gives each output that would be in parts a single one. This is for a merge that runs the whole job alone, whose
/// readers still look for parts.
pub fn write_single_parts(plan: &mut Plan, layout: OutputLayout) {
    let parted_stages = layout.parted_stages(plan, &sides(&plan.stages));
    for (stage, parted) in plan.stages.iter_mut().zip(parted_stages) {
        if let Some(parted) = parted {
            stage.bound.replace_with(move |_, context| parted.start_next_part(&context).map(Stage::Sink));
        }
    }
}

impl PartedStage {
    /// Starts a sink that writes the next part of each output for which it gets rows.
    fn start_next_part(&self, context: &StageContext) -> Result<Box<dyn Sink>> {
        let publisher = context.publisher.clone();
        let stage = context.name.clone();
        (self.start)(context.clone(), Box::new(move |whole| publisher.next_part(whole, &stage)))
    }
}

/// Stands in for a stage whose files are published in parts.
pub struct PartsOperator {
    index: usize,
    stage: PartedStage,
    /// It plays back the rows that the stage has rejected.
    playback: Box<dyn Operator>,
    shards: Arc<ShardFiles>,
    context: StageContext,
}

impl PartsOperator {
    pub fn start(
        index: usize,
        stage: PartedStage,
        playback: Box<dyn Operator>,
        shards: Arc<ShardFiles>,
        context: StageContext,
    ) -> Result<PartsOperator> {
        if let Some(whole) = &stage.fixed_path {
            context.publisher.divide(whole, &context.name)?;
        }
        Ok(PartsOperator { index, stage, playback, shards, context })
    }

    /// Publishes the parts of the shard whose file is at `path`, and returns whether it has any.
    fn publish_shard(&self, path: &Path) -> Result<bool> {
        let mut sink: Option<Box<dyn Sink>> = None;
        let mut has_parts = false;
        let is_wanted = |kind| [FrameKind::Parts(self.index), FrameKind::Block(self.index)].contains(&kind);
        self.shards.open(path)?.for_each_frame(is_wanted, |kind, bytes| {
            if kind == FrameKind::Block(self.index) {
                let started = sink.take().map_or_else(|| self.stage.start_next_part(&self.context), Ok)?;
                has_parts = true;
                return sink.insert(started).append(bytes);
            }
            let parts: Vec<PartFile> = serde_json::from_slice(bytes).map_err(Into::into).cannot("read", path)?;
            has_parts = !parts.is_empty();
            parts.iter().try_for_each(|part| part.publish(path, &self.context))
        })?;
        sink.map_or(Ok(()), |mut sink| sink.finish())?;
        Ok(has_parts)
    }
}

impl Operator for PartsOperator {
    fn push(&mut self, _: usize, _: Batch, _: &mut dyn Emitter) -> Result {
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        self.playback.finish(out)?;
        let mut has_parts = false;
        for path in &self.shards.paths {
            has_parts |= self.publish_shard(path)?;
        }
        // A path without placeholders gets a part even if no shard has a row.
        if has_parts { Ok(()) } else { self.stage.start_next_part(&self.context)?.finish() }
    }
}

impl PartFile {
    fn publish(&self, shard_file: &Path, context: &StageContext) -> Result {
        let publisher = &context.publisher;
        let path = shard_file.with_file_name(&self.path);
        if !self.is_intact(&path) {
            return Err(RunError::new(format!(
                "{} lists {}, which is gone or has changed; run that shard again",
                shard_file.display(),
                path.display()
            )));
        }
        let claim = publisher.claim(&publisher.next_part(&self.whole, &context.name)?, OutputRole::Data)?;
        publisher.adopt(claim, &path)?;
        if let Some(digest) = self.digest {
            publisher.note_digest(claim, digest)?;
        }
        publisher.complete(claim, self.rows)
    }

    /// The file is read only if its time has changed, as it does when a work folder is copied.
    fn is_intact(&self, path: &Path) -> bool {
        let has_same_content = || Digest::of_file(path).is_ok_and(|digest| Some(digest) == self.digest);
        let stamps = self.stamp.zip(FileStamp::of(path));
        stamps
            .is_some_and(|(then, now)| then.bytes == now.bytes && (then.modified == now.modified || has_same_content()))
    }
}
