//! Writes a shard's part files.
//!
//! Each attempt of a shard has a folder of its own, and nothing reads that until the shard's file names it. No file in
//! it is written again, so a retry can harm neither a merge that is under way nor a file that has been published.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ahash::AHashMap;
use tempfile::TempDir;

use super::{OutputLayout, PartFile, PartedStage};
use crate::batch::FileStamp;
use crate::diagnostic::{IoContext, Result};
use crate::io::compression::split_extensions;
use crate::io::{Inputs, PublishMode, Published, Publisher, share_folder};
use crate::job::Plan;
use crate::operator::{PartPath, Stage, StageContext};
use crate::shard::Shard;
use crate::shard::file::{FrameKind, ShardWriter};
use crate::shard::placement::sides;

/// Dropping it removes its files, unless they are [kept](Self::keep).
pub struct PartWriter {
    folder: TempDir,
    /// It publishes to `folder`, whereas the shard's own publisher publishes nothing.
    publisher: Arc<Publisher>,
    stages: Vec<StageFiles>,
}

struct StageFiles {
    stage: usize,
    has_fixed_path: bool,
    /// The files that the stage has opened.
    opened: Arc<Mutex<Vec<OpenedFile>>>,
}

struct OpenedFile {
    whole: PathBuf,
    name: String,
}

fn lock(opened: &Mutex<Vec<OpenedFile>>) -> MutexGuard<'_, Vec<OpenedFile>> {
    opened.lock().unwrap_or_else(PoisonError::into_inner)
}

impl PartWriter {
    /// Has the stages that are published in parts write their files in a new folder, if the plan has any. The folder is
    /// no more readable than any of `peers`, and `digest` names the run.
    pub fn start(
        plan: &mut Plan,
        layout: OutputLayout,
        work_folder: &Path,
        shard: Shard,
        digest: &str,
        peers: &[PathBuf],
    ) -> Result<Option<PartWriter>> {
        let mut writer = None;
        for (stage, parted) in layout.parted_stages(plan, &sides(&plan.stages)).into_iter().enumerate() {
            if let Some(parted) = parted {
                let created =
                    writer.take().map_or_else(|| PartWriter::create(work_folder, shard, digest, peers), Ok)?;
                writer.insert(created).take_over(plan, stage, parted);
            }
        }
        Ok(writer)
    }

    fn create(work_folder: &Path, shard: Shard, digest: &str, peers: &[PathBuf]) -> Result<PartWriter> {
        let of_shard = format!("parts-{}-of-{}.", shard.number, shard.of);
        let of_run = format!("{of_shard}{digest}.");
        // A work folder that is used every night would otherwise keep the parts of all nights.
        for entry in fs::read_dir(work_folder).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(|name| name.starts_with(&of_shard) && !name.starts_with(&of_run))
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(&of_run).permissions(private).tempdir_in(work_folder);
        let folder = folder.cannot("write in", work_folder)?;
        share_folder(folder.path(), peers).cannot("write in", work_folder)?;
        let publisher = Arc::new(Publisher::new(Inputs::default(), PublishMode::InPlace, Vec::new()));
        Ok(PartWriter { folder, publisher, stages: Vec::new() })
    }

    fn take_over(&mut self, plan: &mut Plan, stage: usize, parted: PartedStage) {
        let opened = Arc::<Mutex<Vec<OpenedFile>>>::default();
        self.stages.push(StageFiles { stage, has_fixed_path: parted.fixed_path.is_some(), opened: opened.clone() });
        let folder = self.folder.path().to_owned();
        let part_path: PartPath = Box::new(move |whole| {
            let mut opened = lock(&opened);
            // The extensions say how a file is compressed.
            let whole_name = whole.file_name().unwrap_or_default().to_string_lossy();
            let name = format!("{stage}-{}{}", opened.len(), split_extensions(&whole_name).1);
            let path = folder.join(&name);
            opened.push(OpenedFile { whole: whole.to_owned(), name });
            Ok(path)
        });
        let publisher = self.publisher.clone();
        plan.stages[stage].bound.replace_with(move |_, context| {
            (parted.start)(StageContext { publisher, ..context }, part_path).map(Stage::Sink)
        });
    }

    /// Lists the files in the shard's file, once all stages have finished.
    pub fn finish(&self, file: &ShardWriter) -> Result {
        let (published, _) = self.publisher.commit(true, &[])?;
        let by_path: AHashMap<&str, &Published> = published.iter().map(|file| (file.path.as_str(), file)).collect();
        let folder_name = Path::new(self.folder.path().file_name().unwrap_or_default());
        for StageFiles { stage, has_fixed_path, opened } in &self.stages {
            let mut parts = Vec::new();
            for OpenedFile { whole, name } in lock(opened).drain(..) {
                let path = self.folder.path().join(&name);
                let written = by_path.get(&*path.to_string_lossy()).ok_or(std::io::ErrorKind::NotFound.into());
                let &&Published { rows, digest, .. } = written.cannot("write", &path)?;
                // A path without placeholders is opened before any row comes.
                if rows > 0 || !has_fixed_path {
                    parts.push(PartFile {
                        whole,
                        path: folder_name.join(name),
                        stamp: FileStamp::of(&path),
                        rows,
                        digest,
                    });
                }
            }
            let list = serde_json::to_vec(&parts).map_err(Into::into).cannot("list", self.folder.path())?;
            file.put(FrameKind::Parts(*stage), &list)?;
        }
        Ok(())
    }

    /// Leaves the files for the merge.
    pub fn keep(mut self) {
        self.folder.disable_cleanup(true);
    }
}

impl Drop for PartWriter {
    /// A stage may still be running after another has failed, and must not write in the folder while that is removed.
    fn drop(&mut self) {
        self.publisher.discard();
    }
}
