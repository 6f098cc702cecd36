//! The end of a run, at which the publisher commits its files together with its databases, or discards them.

use super::claimed::ClaimedFile;
use super::{OutputRole, PublishMode, Published, Publisher};
use crate::diagnostic::{IoContext, Result, RunError};
use crate::interrupt;
use crate::io::archive::Archiving;
use crate::io::journal::{Journal, Step, staged_path};
use crate::io::sync_batch::{SyncBatch, sync_folders};
use crate::io::{Loaded, access};

/// What a run has committed, and has left to the next run to put in place.
#[derive(Debug, Clone)]
pub struct UnfinishedCommit {
    pub outputs: Vec<Published>,
    pub tables: Vec<Loaded>,
}

impl Publisher {
    /// Rolls the databases back, and leaves them out of the commit.
    pub fn leave_databases(&self) -> Result {
        self.roll_back_databases();
        self.state()?.leaves_databases = true;
        Ok(())
    }

    /// Publishes the reject files and, `with_data`, all others and the databases. State files get their `ending`.
    pub fn commit(&self, with_data: bool, ending: &[u8]) -> Result<(Vec<Published>, Vec<Loaded>)> {
        let mut state = self.state()?;
        // A peer may have been made private while the run was under way.
        for position in 0..state.entries.len() {
            interrupt::check()?;
            let peers = state.peer_files(position, &self.inputs);
            let ClaimedFile { shown, target, .. } = &state.entries[position];
            access::restrict(&staged_path(target), &peers).cannot("write", shown)?;
        }
        let mut archiving = Archiving::default();
        let mut steps = Vec::new();
        let mut published = Vec::new();
        let mut entries: Vec<&ClaimedFile> = state
            .entries
            .iter()
            .filter(|entry| with_data || !matches!(entry.role, OutputRole::Data | OutputRole::Receipt))
            .collect();
        entries.sort_by_key(|entry| (entry.role != OutputRole::Data, &entry.shown));
        let mut synced = SyncBatch::default();
        for entry in &entries {
            interrupt::check()?;
            let target = entry.target.clone();
            let archived = entry.archive(with_data, &mut archiving)?;
            let rescue = entry.rescue(archived.is_some());
            if entry.role == OutputRole::State && entry.rows.is_some() {
                synced.add(entry.append(ending).cannot("write", &entry.shown)?, &entry.shown)?;
            }
            if !matches!(entry.role, OutputRole::Receipt | OutputRole::State)
                && (entry.rows.is_some() || archived.is_some())
            {
                let path = entry.shown.display().to_string();
                let rows = entry.rows.unwrap_or(0);
                published.push(Published {
                    path,
                    rows,
                    digest: entry.digest,
                    archived,
                    uploaded_to: state.uploads.copy_of(&target).filter(|_| entry.rows.is_some()),
                    is_data: entry.role == OutputRole::Data,
                    has_replaced: entry.found.is_some() || state.parts.has_older_files(&entry.shown),
                });
            }
            // A replay's file that got no rows replaces nothing.
            if entry.needs_unchanged && entry.rows.is_none() {
                continue;
            }
            steps.extend(rescue);
            steps.extend(match (entry.rows, entry.kept_bytes) {
                (Some(_), Some(kept_bytes)) => Some(Step::Extend { target, kept_bytes }),
                (Some(_), None) => Some(Step::Replace { target }),
                (None, _) => (!entry.is_kept).then_some(Step::Remove { target }),
            });
        }
        synced.finish()?;
        // A new folder could otherwise be gone after a power cut, with all that was synced in it.
        sync_folders(state.new_folders.iter().filter_map(|folder| folder.parent()));
        steps.splice(..0, archiving.steps);
        let steps = state.uploads.send(steps)?;
        for entry in &entries {
            entry.check_unchanged()?;
        }
        let steps = state.appends.revise(steps);
        let has_databases = !self.participants.is_empty() && !state.leaves_databases;
        let loaded = if with_data && self.publish_mode != PublishMode::Nothing && has_databases {
            self.commit_databases(&mut state.journal, steps)?
        } else {
            self.roll_back_databases();
            if let Some(journal) = &mut state.journal {
                journal.commit(steps)?;
            }
            Vec::new()
        };
        if let Err(error) = state.close() {
            if with_data {
                self.unfinished.get_or_init(|| UnfinishedCommit { outputs: published, tables: loaded });
            }
            return Err(error);
        }
        state.appends.finish().map(|()| (published, loaded))
    }

    /// Commits the databases. The last one's commit decides for the files too, so that no reject file says that a row
    /// was delivered when it was not.
    fn commit_databases(&self, run_journal: &mut Option<Journal>, steps: Vec<Step>) -> Result<Vec<Loaded>> {
        if let Some(journal) = run_journal
            && let Some(last) = self.participants.last()
        {
            journal.prepare(steps, last.name(), last.prepare()?)?;
        }
        let loaded = self.participants.iter().map(|participant| participant.commit()).collect::<Result<Vec<_>>>();
        self.roll_back_databases();
        let Some(journal) = run_journal else { return loaded.map(|loaded| loaded.concat()) };
        // A commit whose answer was lost may have happened all the same.
        match journal.settle(&self.participants, loaded.is_ok()) {
            Ok(true) => Ok(loaded.unwrap_or_default().concat()),
            Ok(false) => loaded.map(|loaded| loaded.concat()),
            Err(error) => {
                *run_journal = None;
                Err(RunError::new(format!(
                    "{}; the next run finishes or undoes this one",
                    loaded.err().unwrap_or(error)
                )))
            }
        }
    }

    fn roll_back_databases(&self) {
        for participant in &self.participants {
            participant.roll_back();
        }
    }

    /// Leaves everything as it was before the run, unless it is committed.
    pub fn discard(&self) {
        self.roll_back_databases();
        if let Ok(mut state) = self.state()
            && let Err(error) = state.close()
        {
            tracing::warn!("{error}");
        }
    }
}
