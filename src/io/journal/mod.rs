//! Claims on output files, and the journal from which a killed run is finished or undone.
//!
//! Beside each target `NAME` stand `.NAME.stagerun-new`, its next content, and `.NAME.stagerun-claim`, whose first line
//! names the journal of the run that owns it. A run's first claim is its journal, and the only file that it keeps
//! open and locked, so it can own any number of targets. A journal that can be locked belongs to a run that is dead.
//!
//! The journal lists each target before it is claimed. Its last line, written once all content is on disk, lists the
//! renames. With that line the run has happened, and anyone may repeat the renames; without it, it has not. If the
//! run loads a database, a line before it lists them too, and is what the database [decides](super::participant) on.

mod append;
mod claim;
mod extend;
mod recovery;
mod step;
#[cfg(test)]
mod tests;
mod unfinished;
mod upload;

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::append::{OlderVersion, require_no_unappended_rows};
use self::claim::{Lock, Owner, claim_path, is_same_file, journal_of, lock, owner_of, upload_path};
pub use self::claim::{checkpoint_path, is_claimed, is_reserved, staged_path};
pub use self::extend::can_extend_in_place;
pub use self::step::Step;
pub use self::unfinished::{awaits_publishing, require_fully_published};
pub use self::upload::Upload;
use super::Participants;
use super::sync_batch::sync_folders;
use crate::diagnostic::{IoContext, Result, RunError};
use crate::interrupt;

/// Version 2 adds [`Step::Extend`], version 3 the steps on servers, and version 4 [`Step::Append`].
const VERSION: u32 = 4;
/// How many times, a millisecond apart, a claim that is locked but has no owner is tried again.
const MAX_LOCK_RETRIES: u32 = 100;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum JournalLine<'a> {
    Target(PathBuf),
    Prepare(Cow<'a, PreparedSteps>),
    Commit(Cow<'a, [Step]>),
}

/// Steps that are to be done if a database has committed.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct PreparedSteps {
    steps: Vec<Step>,
    database: String,
    token: String,
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn append(file: &File, line: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    serde_json::to_writer(&mut out, line)?;
    out.write_all(b"\n")?;
    out.flush()
}

#[derive(Debug)]
pub struct Journal {
    path: PathBuf,
    /// The journal's path as its claims give it. This differs from `path` once its folders have been moved.
    name: PathBuf,
    file: File,
    targets: Vec<PathBuf>,
    prepared: Option<PreparedSteps>,
    steps: Vec<Step>,
}

impl Journal {
    /// Claims `target`, an absolute path, for the run whose journal is in `run_journal`. The first claim starts that
    /// journal.
    pub fn claim(
        run_journal: &mut Option<Journal>,
        target: &Path,
        shown: &Path,
        participants: &Participants,
    ) -> Result {
        if let Some(journal) = run_journal {
            append(&journal.file, &JournalLine::Target(target.to_owned())).cannot("write", shown)?;
            journal.targets.push(target.to_owned());
        }
        let claim = claim_path(target);
        let name = run_journal.as_ref().map_or(&claim, |journal| &journal.path).clone();
        let file = Journal::take_over(&claim, &name, shown, participants)?;
        let written = file.set_len(0).and_then(|()| append(&file, &Owner { version: VERSION, journal: name.clone() }));
        let started =
            if run_journal.is_none() { append(&file, &JournalLine::Target(target.to_owned())) } else { Ok(()) };
        if let Err(error) = written.and(started) {
            let _ = fs::remove_file(&claim);
            return Err(error).cannot("write", shown);
        }
        run_journal.get_or_insert(Journal {
            path: claim,
            name,
            file,
            targets: vec![target.to_owned()],
            prepared: None,
            steps: Vec::new(),
        });
        Ok(())
    }

    /// Locks a claim for the run whose journal is `run_journal`, first recovering any dead run that the claim belongs
    /// to.
    fn take_over(claim: &Path, run_journal: &Path, shown: &Path, participants: &Participants) -> Result<File> {
        let busy = || RunError::new(format!("another run is writing {}; wait for it to end", shown.display()));
        let mut retries = 0;
        loop {
            let file = match lock(claim, true).cannot("write", shown)? {
                Lock::Held(file) => file,
                // Another run may only be clearing it away.
                Lock::Busy if owner_of(claim).is_none() && retries < MAX_LOCK_RETRIES => {
                    retries += 1;
                    std::thread::sleep(Duration::from_millis(1));
                    continue;
                }
                Lock::Busy => return Err(busy()),
                Lock::Gone => continue,
            };
            match journal_of(claim) {
                Some(other) if other == claim => Journal::recover(other, file, participants)?,
                Some(other) if other != run_journal => match lock(&other, false).cannot("open", &other)? {
                    Lock::Held(dead) => Journal::recover(other, dead, participants)?,
                    Lock::Busy => return Err(busy()),
                    Lock::Gone => return Ok(file),
                },
                _ => return Ok(file),
            }
        }
    }

    /// Whether this run owns `target`. A claim is not synced, so after a power cut it may be empty.
    fn owns(&self, target: &Path) -> bool {
        let claim = claim_path(target);
        owner_of(&claim).map_or_else(|| claim.exists() && !self.steps.is_empty(), |owner| owner.journal == self.name)
    }

    /// Records the steps. After this the run has happened, whatever becomes of the process.
    pub fn commit(&mut self, steps: Vec<Step>) -> Result {
        self.check(&steps)?;
        self.record(&JournalLine::Commit(Cow::Borrowed(&steps)))?;
        self.steps = steps;
        Ok(())
    }

    /// Records steps that depend on a database. After this the run has happened if the transaction that `token` stands
    /// for is committed.
    pub fn prepare(&mut self, steps: Vec<Step>, database: String, token: String) -> Result {
        self.check(&steps)?;
        let prepared = PreparedSteps { steps, database, token };
        self.record(&JournalLine::Prepare(Cow::Borrowed(&prepared)))?;
        self.prepared = Some(prepared);
        Ok(())
    }

    /// Commits the prepared steps if the database has committed, and returns whether it has. The database is asked
    /// unless `is_known_committed` is set.
    pub fn settle(&mut self, participants: &Participants, is_known_committed: bool) -> Result<bool> {
        let Some(PreparedSteps { steps, database, token }) = self.prepared.take() else { return Ok(false) };
        let participant = participants.iter().find(|participant| participant.name() == database);
        let unknown = || {
            RunError::new(format!(
                "a run that wrote {} was killed while it committed to {database}; run that job again, which finds out whether it did",
                self.targets.first().unwrap_or(&self.path).display()
            ))
        };
        if self.steps.is_empty() && (is_known_committed || participant.ok_or_else(unknown)?.has_committed(&token)?) {
            self.record(&JournalLine::Commit(Cow::Borrowed(&steps)))?;
            self.steps = steps;
        }
        if let Some(participant) = participant {
            participant.forget(&token);
        }
        Ok(!self.steps.is_empty())
    }

    fn record(&mut self, line: &JournalLine<'_>) -> Result {
        let before = self.file.metadata().cannot("write", &self.path)?.len();
        let written = append(&self.file, line).and_then(|()| self.file.sync_all());
        if written.is_err() {
            let _ = self.file.set_len(before);
        }
        written.cannot("write", &self.path)
    }

    fn check(&self, steps: &[Step]) -> Result {
        // Whatever could stop a step must show now, while the run can still fail cleanly.
        let mut archives = ahash::AHashSet::new();
        for step in steps {
            interrupt::check()?;
            match step {
                Step::Archive { to, .. } if archives.insert(to.parent()) => {
                    let folder = to.parent().unwrap_or(to);
                    fs::create_dir_all(folder)
                        .and_then(|()| tempfile::tempfile_in(folder))
                        .cannot("archive rejects in", folder)?;
                }
                Step::Replace { target } | Step::Extend { target, .. } | Step::Append { target, .. }
                    if !self.owns(target) || !staged_path(target).exists() =>
                {
                    return Err(RunError::new(format!(
                        "the hidden files beside {} were removed while the run wrote it",
                        target.display()
                    )));
                }
                _ => {}
            }
        }
        self.sync_folders();
        Ok(())
    }

    /// Does what was committed, if anything, and clears up. After a failure the journal stays for the next run.
    pub fn close(self) -> Result {
        self.publish()?;
        // The outputs are in place, and whoever took this for a failure would run the job again.
        if let Err(error) = self.clear_up() {
            tracing::warn!("{error}; the next run clears up");
        }
        Ok(())
    }

    fn publish(&self) -> Result {
        for step in &self.steps {
            interrupt::check_after_grace()
                .map_err(|error| RunError::new(format!("{error}; the next run finishes publishing")))?;
            let target = step.target();
            let done = if self.owns(target) { step.apply() } else { Ok(()) };
            ignore_not_found(done).map_err(|error| {
                RunError::new(format!("cannot publish {}: {error}; the next run finishes publishing", target.display()))
            })?;
        }
        if !self.steps.is_empty() {
            self.sync_folders();
        }
        Ok(())
    }

    fn clear_up(self) -> Result {
        // The journal is the first target's claim, and goes last.
        for target in self.targets.iter().rev().filter(|target| self.owns(target)) {
            interrupt::check_after_grace()?;
            Upload::abort(target).cannot("read", &upload_path(target))?;
            for path in [upload_path(target), staged_path(target), claim_path(target)] {
                ignore_not_found(fs::remove_file(&path)).cannot("remove", &path)?;
            }
        }
        if is_same_file(&self.file, &self.path) {
            fs::remove_file(&self.path).cannot("remove", &self.path)
        } else {
            Ok(())
        }
    }

    /// Syncs the folders of the targets, and those that steps move files to.
    fn sync_folders(&self) {
        let archived =
            self.steps.iter().filter_map(|step| if let Step::Archive { to, .. } = step { Some(to) } else { None });
        sync_folders(archived.chain(&self.targets).filter_map(|path| path.parent()));
    }
}
