//! Finishes or undoes a run that is dead, from its journal.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use super::claim::{CLAIM_SUFFIX, Lock, Owner, is_empty_claim, is_reserved, journal_of, lock, owner_of};
use super::{Journal, JournalLine, Step, VERSION};
use crate::diagnostic::{IoContext, Result, RunError};
use crate::interrupt;
use crate::io::{Participants, identity};

impl Journal {
    /// Finishes or undoes every dead run that has a claim in `folder`.
    pub fn sweep(folder: &Path, participants: &Participants) -> Result {
        let is_claim = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().ends_with(CLAIM_SUFFIX.as_bytes());
        for claim in
            fs::read_dir(folder).into_iter().flatten().flatten().filter(is_claim).map(|entry| identity(&entry.path()))
        {
            interrupt::check()?;
            if let Some(journal) = journal_of(&claim)
                && let Ok(Lock::Held(dead)) = lock(&journal, false)
            {
                Journal::recover(journal, dead, participants)?;
            }
            // A run that was killed before it could write a claim's first line has written nothing else for that
            // target.
            if is_empty_claim(&claim)
                && let Ok(Lock::Held(_held)) = lock(&claim, false)
                && is_empty_claim(&claim)
            {
                let _ = fs::remove_file(&claim);
            }
        }
        Ok(())
    }

    pub(super) fn recover(path: PathBuf, mut file: File, participants: &Participants) -> Result {
        let owner = owner_of(&path).unwrap_or(Owner { version: VERSION, journal: path.clone() });
        if !is_reserved(&path) || owner.version > VERSION {
            return Err(RunError::new(format!(
                "{} is no journal that this version of stagerun can finish",
                path.display()
            )));
        }
        file.rewind().cannot("read", &path)?;
        let lines = BufReader::new(&file).split(b'\n').collect::<io::Result<Vec<_>>>().cannot("read", &path)?;
        let mut dead =
            Journal { path, name: owner.journal, file, targets: Vec::new(), prepared: None, steps: Vec::new() };
        // A line that was cut short was never acted on.
        for line in lines.iter().filter_map(|line| serde_json::from_slice(line).ok()) {
            match line {
                JournalLine::Target(target) => dead.targets.push(target),
                JournalLine::Prepare(prepared) => dead.prepared = Some(prepared.into_owned()),
                JournalLine::Commit(steps) => dead.steps = steps.into_owned(),
            }
        }
        // A line may have been cut short, and the next must not run on from it.
        (&dead.file).write_all(b"\n").ok();
        dead.settle(participants, false)?;
        dead.follow_move();
        let verb = if dead.steps.is_empty() { "undoing" } else { "finishing" };
        tracing::warn!(
            "{verb} a run that was killed while it wrote {}",
            dead.targets.first().unwrap_or(&dead.path).display()
        );
        dead.publish()?;
        dead.clear_up()
    }

    fn follow_move(&mut self) {
        follow_move(
            &self.name,
            &self.path,
            self.targets.iter_mut().chain(self.steps.iter_mut().flat_map(Step::paths_mut)),
        );
    }
}

/// If a journal that was written at `then` is at another path `now`, assumes that the files in the same folders have
/// moved with it.
pub(super) fn follow_move<'a>(then: &Path, now: &Path, paths: impl Iterator<Item = &'a mut PathBuf>) {
    let shared = now.components().rev().zip(then.components().rev()).take_while(|(a, b)| a == b).count();
    let Some((new, old)) = now.ancestors().nth(shared).zip(then.ancestors().nth(shared)) else { return };
    for path in paths {
        *path = path.strip_prefix(old).map_or(path.clone(), |rest| new.join(rest));
    }
}
