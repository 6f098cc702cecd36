//! Finds a job's reject files, and among them those whose records are still open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::RejectState;
use crate::batch::{Excerpt, FileStamp, RunStamp};
use crate::diagnostic::{Result, RunError};
use crate::interrupt;
use crate::io::compression::is_empty_file;
use crate::io::pattern::{Match, Pattern};
use crate::io::template::Template;
use crate::io::{
    ARCHIVE_FOLDER, ArchivedName, REASONS_SUFFIX, STATE_SUFFIX, identity, is_superseded, matches_as_written,
    reject_file_of,
};
use crate::operator::{InputFile, Provenance, Target};

/// A reject file with records that have been neither replayed nor discarded.
#[derive(Debug, Clone)]
pub struct OpenRejects {
    pub path: PathBuf,
    pub is_archived: bool,
    /// The `read` stage.
    pub source: String,
    pub source_file: String,
    /// How many records were open when stagerun last wrote the file.
    pub count: u64,
    /// How many have been edited in a review, and wait for a replay.
    pub edited: u64,
    pub night: RunStamp,
}

/// Lists the open rejects of a job, oldest first. A file whose state cannot be read is left out with a warning.
pub fn open_rejects(targets: &[Target], job: &Provenance) -> Vec<OpenRejects> {
    let mut open = Vec::new();
    for is_archived in [true, false] {
        let paths = reject_files(targets, is_archived).unwrap_or_else(|error| {
            tracing::warn!("cannot look for open rejects: {error}");
            Vec::new()
        });
        let paths = paths.into_iter().take_while(|_| !interrupt::is_interrupted());
        open.extend(paths.filter_map(|path| OpenRejects::of(path, is_archived, job)));
    }
    open.sort_by_key(|file| file.night.time);
    open
}

impl OpenRejects {
    pub fn of(path: PathBuf, is_archived: bool, job: &Provenance) -> Option<OpenRejects> {
        if is_empty_file(&path).unwrap_or(false) {
            return None;
        }
        let state = RejectState::read(&path).inspect_err(|error| tracing::warn!("{error}")).ok()?;
        let is_open = state.open > 0 && state.is_of_job(job) && (!is_archived || state.can_be_replayed_late(&path));
        let RejectState { source, file, open, edited, night, .. } = state;
        is_open.then_some(OpenRejects { path, is_archived, source, source_file: file.path, count: open, edited, night })
    }
}

impl RejectState {
    /// A job may have been edited or moved, but not both renamed and edited.
    pub fn is_of_job(&self, job: &Provenance) -> bool {
        let then = &self.made_by;
        let has_moved = || then.job.file_name() == job.job.file_name() && !then.job.exists();
        then.digest == job.digest || identity(&then.job) == job.job || has_moved()
    }

    /// The reject file at `path` as its source is to read it. `adjust` may change what is known of it.
    pub fn into_input(
        self,
        path: &Path,
        stamp: Option<FileStamp>,
        adjust: impl FnOnce(&mut Excerpt),
    ) -> Result<InputFile> {
        let misframed = self.misframed(path)?.into();
        let RejectState { file: origin, night, made_by, .. } = self;
        let mut excerpt = Excerpt {
            night,
            now: made_by.now,
            columns: origin.typed_columns(),
            delimiter: origin.delimiter.into(),
            usual_width: origin.usual_width,
            stamp: origin.stamp,
            misframed,
            ..Excerpt::default()
        };
        adjust(&mut excerpt);
        let found = InputFile::new(Match { path: path.to_owned(), captures: origin.captures }, stamp);
        Ok(InputFile { label: origin.path, name: origin.name, excerpt: Some(Arc::new(excerpt)), ..found })
    }

    /// Whether an archived file still stands for its records. It does not if a later run has read its input again, or
    /// if its own run delivered nothing.
    pub fn can_be_replayed_late(&self, archived: &Path) -> bool {
        self.run.delivered && !is_superseded(archived)
    }
}

/// Lists the reject files that stand at the targets' paths, or else those that have been archived from there. Where a
/// path has placeholders, they are recognised by their side files, since the sources may be gone.
pub fn reject_files(targets: &[Target], is_archived: bool) -> Result<Vec<PathBuf>> {
    let mut paths = paths_with_side_file(targets, is_archived, STATE_SUFFIX)?;
    if !is_archived {
        paths.extend(paths_with_side_file(targets, false, REASONS_SUFFIX)?);
        paths.extend(reject_templates(targets).filter_map(Template::fixed));
    }
    paths.sort();
    paths.dedup();
    paths.retain(|path| path.is_file());
    Ok(paths)
}

/// Lists the paths of reject files that have a side file with this suffix, whether or not they are still there.
pub fn paths_with_side_file(targets: &[Target], is_archived: bool, suffix: &str) -> Result<Vec<PathBuf>> {
    let pattern = |text: &str| Pattern::new(text).map_err(|error| RunError::new(error.to_string()));
    let mut paths = Vec::new();
    for template in reject_templates(targets) {
        let text = template.as_pattern();
        let own = pattern(&text)?;
        let is_own = |path: &PathBuf| {
            !is_archived || ArchivedName::parse(path).is_some_and(|name| matches_as_written(&own, &name.original))
        };
        let folder = &text[..text.rfind('/').map_or(0, |slash| slash + 1)];
        let names = if is_archived { format!("{folder}{ARCHIVE_FOLDER}/*") } else { text.clone() };
        let sides = pattern(&(names + suffix))?.matches()?.into_iter().filter(|side| side.path.exists());
        paths.extend(sides.filter_map(|side| reject_file_of(&side.path)).filter(is_own));
    }
    Ok(paths)
}

fn reject_templates(targets: &[Target]) -> impl Iterator<Item = &Template> {
    let templates = targets.iter().filter(|target| target.with_reasons).map(|target| &*target.template);
    templates.filter(|template| !template.is_standard_output())
}
