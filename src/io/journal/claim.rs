//! The hidden files beside a target, and the locks on claims.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub const CLAIM_SUFFIX: &str = ".stagerun-claim";
const STAGED_SUFFIX: &str = ".stagerun-new";
const COPY_SUFFIX: &str = ".stagerun-copy";
const CHECKPOINT_SUFFIX: &str = ".stagerun-checkpoint";
const UPLOAD_SUFFIX: &str = ".stagerun-upload";

/// The first line of a claim, which names the journal of the run that owns it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Owner {
    pub version: u32,
    pub journal: PathBuf,
}

fn hidden_sibling(target: &Path, suffix: &str) -> PathBuf {
    target.with_file_name(OsString::from_iter([".".as_ref(), target.file_name().unwrap_or_default(), suffix.as_ref()]))
}

pub fn staged_path(target: &Path) -> PathBuf {
    hidden_sibling(target, STAGED_SUFFIX)
}

pub fn upload_path(target: &Path) -> PathBuf {
    hidden_sibling(target, UPLOAD_SUFFIX)
}

pub fn copy_path(target: &Path) -> PathBuf {
    hidden_sibling(target, COPY_SUFFIX)
}

pub fn checkpoint_path(target: &Path) -> PathBuf {
    hidden_sibling(target, CHECKPOINT_SUFFIX)
}

pub fn claim_path(target: &Path) -> PathBuf {
    hidden_sibling(target, CLAIM_SUFFIX)
}

pub fn is_claimed(target: &Path) -> bool {
    claim_path(target).exists()
}

pub fn is_reserved(target: &Path) -> bool {
    [CLAIM_SUFFIX, STAGED_SUFFIX, COPY_SUFFIX, CHECKPOINT_SUFFIX, UPLOAD_SUFFIX]
        .iter()
        .any(|suffix| target.as_os_str().as_encoded_bytes().ends_with(suffix.as_bytes()))
}

pub fn owner_of(claim: &Path) -> Option<Owner> {
    serde_json::from_str(&BufReader::new(File::open(claim).ok()?).lines().next()?.ok()?).ok()
}

/// Finds the journal of the run that owns a claim. A claim with more than one line is itself that journal, wherever it
/// has been moved.
pub fn journal_of(claim: &Path) -> Option<PathBuf> {
    let is_journal = BufReader::new(File::open(claim).ok()?).lines().nth(1).is_some();
    owner_of(claim).map(|owner| if is_journal { claim.to_owned() } else { owner.journal })
}

/// Whether a claim is empty, and has no new content beside it.
pub fn is_empty_claim(claim: &Path) -> bool {
    fs::metadata(claim).is_ok_and(|found| found.len() == 0) && !claim.with_extension(&STAGED_SUFFIX[1..]).exists()
}

pub enum Lock {
    Held(File),
    Busy,
    /// The file was removed before the lock was taken.
    Gone,
}

pub fn lock(path: &Path, create: bool) -> io::Result<Lock> {
    let file = match File::options().read(true).append(true).create(create).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !create => return Ok(Lock::Gone),
        file => file?,
    };
    match file.try_lock() {
        Ok(()) if is_same_file(&file, path) => Ok(Lock::Held(file)),
        Ok(()) => Ok(Lock::Gone),
        Err(TryLockError::WouldBlock) => Ok(Lock::Busy),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub fn is_same_file(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), fs::metadata(path)), (Ok(a), Ok(b)) if (a.dev(), a.ino()) == (b.dev(), b.ino()))
}
