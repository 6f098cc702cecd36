//! The changes that a committed run makes to its targets.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Upload;
use super::append::{OlderVersion, append};
use super::claim::staged_path;
use super::extend::{Extension, extend};
use crate::batch::FileStamp;
use crate::io::{remote, with_suffix};

/// One change to a target. Doing a step again changes nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Archive {
        target: PathBuf,
        to: PathBuf,
    },
    /// Moves the target aside if another program has written to it since the commit, which may be long ago.
    Rescue {
        target: PathBuf,
        expected: Option<FileStamp>,
        /// Whether the target is then to be removed, rather than replaced.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_removed: bool,
    },
    Replace {
        target: PathBuf,
    },
    /// Puts the new content in the place of all that follows the target's first `kept_bytes`.
    Extend {
        target: PathBuf,
        kept_bytes: u64,
    },
    /// Adds the new content to the end of a target that other programs may change too.
    Append {
        target: PathBuf,
        older: OlderVersion,
    },
    Remove {
        target: PathBuf,
    },
    /// Completes the upload for which the target is the stand-in.
    Upload {
        target: PathBuf,
    },
    /// Moves a remote file from one URL to another.
    Move {
        target: PathBuf,
        from: PathBuf,
        to: PathBuf,
    },
}

impl Step {
    pub fn target(&self) -> &Path {
        let (Step::Archive { target, .. }
        | Step::Rescue { target, .. }
        | Step::Replace { target }
        | Step::Extend { target, .. }
        | Step::Append { target, .. }
        | Step::Remove { target }
        | Step::Upload { target }
        | Step::Move { target, .. }) = self;
        target
    }

    pub(super) fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        match self {
            Step::Archive { target, to } => vec![target, to],
            Step::Rescue { target, .. }
            | Step::Replace { target }
            | Step::Extend { target, .. }
            | Step::Append { target, .. }
            | Step::Remove { target }
            | Step::Upload { target }
            | Step::Move { target, .. } => vec![target],
        }
    }

    /// A step that has been done already may fail with [`io::ErrorKind::NotFound`].
    pub(super) fn apply(&self) -> io::Result<()> {
        match self {
            Step::Archive { to, .. } if to.exists() => Ok(()),
            Step::Archive { target, to } => {
                fs::create_dir_all(to.parent().unwrap_or(to)).and_then(|()| fs::rename(target, to))
            }
            // The new content is in place, and whoever has changed that has lost nothing.
            Step::Rescue { target, is_removed: false, .. } if !staged_path(target).exists() => Ok(()),
            Step::Rescue { target, expected, .. } => rescue(target, *expected),
            Step::Replace { target } => fs::rename(staged_path(target), target),
            Step::Extend { target, kept_bytes } => match extend(target, *kept_bytes, fs::metadata(target)?.len())? {
                Extension::Done => Ok(()),
                Extension::Disturbed => Err(io::Error::other("another program is writing to it")),
            },
            Step::Append { target, older } => append(target, older),
            Step::Remove { target } => fs::remove_file(target),
            // No error of a server may be taken to say that the step has been done.
            Step::Upload { target } => Upload::complete(target).map_err(io::Error::other),
            Step::Move { from, to, .. } => remote::rename(from, to).map_err(io::Error::other),
        }
    }
}

fn rescue(target: &Path, expected: Option<FileStamp>) -> io::Result<()> {
    // A folder that was moved to another disk has other inodes.
    let content = |stamp: FileStamp| (stamp.bytes, stamp.modified);
    let found = FileStamp::of(target).map(content);
    if found.is_none() || found == expected.map(content) {
        return Ok(());
    }
    keep_changed(target, |aside| fs::rename(target, aside))
}

/// Has `keep` put a version that another program has written at a free name beside the target.
pub(super) fn keep_changed(target: &Path, keep: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let mut names = (1..).map(|number| with_suffix(target, &format!(".changed-{number}")));
    let aside = names.find(|path| !path.exists()).unwrap_or_default();
    keep(&aside)?;
    tracing::warn!(
        "another program changed {} after the run was committed; that version is now {}",
        target.display(),
        aside.display()
    );
    Ok(())
}
