//! The publisher's dealings with files that are appended to. Where only the new bytes have been staged, the step that would
//! replace the file is exchanged for one that adds them to it. Once they are published, the file gets a checkpoint.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ahash::AHashMap;

use super::{Claim, Publisher};
use crate::batch::FileStamp;
use crate::diagnostic::Result;
use crate::interrupt;
use crate::io::journal::{OlderVersion, Step, require_no_unappended_rows, staged_path};
use crate::io::{Digest, ResumableHasher, checkpoint};

/// The files of a run that later runs may append to in place, each by its target.
#[derive(Debug, Default)]
pub struct Appends {
    files: AHashMap<PathBuf, AppendedFile>,
}

#[derive(Debug)]
struct AppendedFile {
    /// The version that the staged bytes follow. If this is `None`, they are the whole file.
    older: Option<OlderVersion>,
    /// The hash of the whole file, with the new rows.
    hasher: ResumableHasher,
    /// The inode and the length that the file will have. This is `None` unless the run's steps publish it.
    expected: Option<(u64, u64)>,
}

impl Appends {
    /// Returns the steps that publish the staged bytes, given those that would if each were a whole file.
    pub fn revise(&mut self, steps: Vec<Step>) -> Vec<Step> {
        steps.into_iter().filter_map(|step| self.revise_step(step)).collect()
    }

    fn revise_step(&mut self, step: Step) -> Option<Step> {
        let Some(file) = self.files.get_mut(step.target()) else { return Some(step) };
        let staged = FileStamp::of(&staged_path(step.target()));
        match (step, file.older) {
            // The step that appends sees for itself whether another program has changed the file.
            (Step::Rescue { .. }, Some(_)) => None,
            // Even no rows would add some bytes to a compressed file.
            (Step::Replace { .. }, Some(older)) if older.digest == file.hasher.digest() => {
                file.expected = Some((older.stamp.inode, older.stamp.bytes));
                None
            }
            (Step::Replace { target }, Some(older)) => {
                file.expected = staged.map(|staged| (older.stamp.inode, older.stamp.bytes + staged.bytes));
                Some(Step::Append { target, older })
            }
            (step @ Step::Replace { .. }, None) => {
                file.expected = staged.map(|staged| (staged.inode, staged.bytes));
                Some(step)
            }
            (step, _) => Some(step),
        }
    }

    /// Stores the checkpoints once the steps have been done. It fails if a file could not be given its rows.
    pub fn finish(&mut self) -> Result {
        for (target, file) in self.files.drain().filter(|(_, file)| file.expected.is_some()) {
            require_no_unappended_rows(&target)?;
            if interrupt::check_after_grace().is_ok()
                && let Err(error) = file.store_checkpoint(&target)
            {
                tracing::debug!("cannot write the checkpoint of {}: {error}", target.display());
            }
        }
        Ok(())
    }
}

impl AppendedFile {
    /// The claim has ended by now, so the file may already be somebody else's.
    fn store_checkpoint(&self, target: &Path) -> io::Result<()> {
        let file = File::open(target)?;
        let found = file.metadata()?;
        let is_as_published = self.expected == Some((found.ino(), found.len()));
        if is_as_published { checkpoint::store(target, &file, &self.hasher) } else { Ok(()) }
    }
}

impl Publisher {
    /// Records the hash of a whole file that is appended to. `older` is the digest of the bytes that have not been staged,
    /// if there are any.
    pub(in crate::io) fn note_append(&self, claim: Claim, older: Option<Digest>, hasher: ResumableHasher) -> Result {
        let state = &mut *self.state()?;
        let entry = &state.entries[claim.0];
        // A file that was not there at the claim has changed since, which keeps the run from committing.
        let older = older.zip(entry.found).map(|(digest, stamp)| OlderVersion { stamp, digest });
        state.appends.files.insert(entry.target.clone(), AppendedFile { older, hasher, expected: None });
        Ok(())
    }
}
