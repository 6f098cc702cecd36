//! Files in a source's own format, and what stands beside a reject file: its reasons, its state and its audit log.
//! `write_original` and `rebuild` both write these.

mod archive;
pub mod audit;
mod entries;
mod entry;
mod files;
pub mod matching;
mod open;
mod reasons;
mod regroup;
mod replay_audit;
mod sides;
pub mod sketch;
mod state;
mod units;

use std::path::PathBuf;

use ahash::AHashMap;

pub use self::archive::Archive;
pub use self::entries::{Entries, Place};
pub use self::entry::{StateEntry, shown_text};
use self::files::Files;
pub use self::files::RecordEncoder;
pub use self::open::{OpenRejects, open_rejects, paths_with_side_file, reject_files};
pub use self::reasons::{Reasons, RecordReason};
pub use self::regroup::RecordFiles;
pub use self::replay_audit::ReplayAudit;
pub use self::state::{RejectState, Replayed, RunSummary};
use crate::batch::SourceFile;
use crate::diagnostic::{Result, RunError};
use crate::io::OutputRole;
use crate::io::template::Template;
use crate::operator::{Binder, Link, SourceSpec, StageContext, TargetKeys};

pub struct RecordFilesPlan {
    template: Template,
    sources: Vec<usize>,
    role: OutputRole,
}

impl RecordFilesPlan {
    pub fn bind(binder: &mut Binder<'_>, keys: TargetKeys<'_>, archive: bool, link: &Link) -> Option<RecordFilesPlan> {
        binder.require_records(link);
        let template = binder.target_by_file(keys, link, link.holds_rejects)?;
        let role = match (link.holds_rejects, archive) {
            (false, _) => OutputRole::Data,
            (true, false) => OutputRole::Rejects,
            (true, true) => OutputRole::ArchivedRejects,
        };
        Some(RecordFilesPlan { template, sources: link.sources.clone(), role })
    }

    /// Whether shards can [encode](RecordEncoder) the records. A trailer must add up the records of all shards.
    pub fn is_two_phase(&self, sources: &[SourceSpec]) -> bool {
        let has_companions =
            |&source: &usize| sources[source].record_types().is_some_and(|types| types.hierarchy.has_companions());
        self.role != OutputRole::Data && !self.sources.iter().any(has_companions)
    }

    pub fn start(self, context: &StageContext) -> Result<RecordFiles> {
        let mut paths = vec![None; context.files.len()];
        let is_replay = context.files.iter().any(|file| file.excerpt.is_some());
        let mut owners: AHashMap<PathBuf, &SourceFile> = AHashMap::new();
        for index in self.sources.iter().flat_map(|&source| context.sources[source].files.clone()) {
            let file = &context.files[index];
            // In a replay, a source that is read only because it must be has its rejects already.
            if is_replay && file.excerpt.is_none() {
                continue;
            }
            if self.role != OutputRole::Data && context.keeps_rejects_of(index) {
                continue;
            }
            let replayed =
                file.excerpt.as_ref().filter(|_| self.role != OutputRole::Data).map(|_| Ok(file.path.clone()));
            let Some(path) = replayed.or_else(|| self.template.for_file(file)) else { continue };
            let path = path.map_err(|bad| RunError::new(format!("{}: {}", file.label, bad.message)))?;
            if let Some(other) = owners.insert(path.clone(), file) {
                return Err(RunError::new(format!(
                    "{} and {} would both go to {}, which can have the format of only one; \
                     tell them apart in the path of `{}` with {{@name}} or a capture",
                    other.label,
                    file.label,
                    path.display(),
                    context.name
                )));
            }
            paths[index] = Some(path);
        }
        Files::new(context, self.role, paths, self.template.fixed().is_some())
            .map(|files| RecordFiles::new(context, files))
    }
}
