//! `--parts`: each shard's rows of an output are published as a file of their own.
//!
//! A shard that is given `--parts` [writes](writer) finished files in the work folder, and the merge only
//! [publishes](publish) them. Any other shard leaves blocks of encoded rows, from which the merge writes the same files.

mod publish;
mod writer;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::publish::{PartsOperator, write_single_parts};
pub use self::writer::PartWriter;
use super::placement::Side;
use crate::batch::FileStamp;
use crate::io::remote::is_remote;
use crate::io::{Digest, is_stream};
use crate::job::Plan;
use crate::operator::StartPart;

/// How the outputs that the shards have encoded are published.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputLayout {
    WholeFiles,
    Parts,
}

/// A stage whose files are published in parts.
#[derive(Clone)]
pub struct PartedStage {
    start: StartPart,
    /// The stage's only path, if that has no placeholders.
    fixed_path: Option<PathBuf>,
}

impl OutputLayout {
    /// Returns an entry for each stage of a plan, which is `None` unless the stage's files are published in parts.
    pub(super) fn parted_stages(self, plan: &Plan, sides: &[Side]) -> Vec<Option<PartedStage>> {
        let parted = |index: usize| {
            let stage = &plan.stages[index];
            let start = stage.bound.start_part.clone()?;
            let target = plan.targets.iter().find(|target| target.stage == stage.name)?;
            let fixed_path = target.template.fixed();
            let is_local_file =
                !is_remote(Path::new(&target.template.text)) && !fixed_path.as_deref().is_some_and(is_stream);
            let is_wrapped = target.packing.is_zipped || target.packing.encryption.is_some();
            (self == OutputLayout::Parts && sides[index] == Side::Both && is_local_file && !is_wrapped)
                .then_some(PartedStage { start, fixed_path })
        };
        (0..plan.stages.len()).map(parted).collect()
    }
}

/// A finished file that a shard has left for the merge.
#[derive(Debug, Serialize, Deserialize)]
struct PartFile {
    /// The output that the file is a part of.
    whole: PathBuf,
    /// Where the file is, below the work folder.
    path: PathBuf,
    stamp: Option<FileStamp>,
    rows: u64,
    digest: Option<Digest>,
}
