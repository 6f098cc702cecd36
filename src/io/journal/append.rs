//! The step that adds a run's rows to the end of a file.
//!
//! A killed run may have added any part of its rows, and hours may pass before the next run finishes the step. Unless the
//! file's stamp is still the one that the run saw, the file is therefore read to learn what has happened to it. The
//! same is done if another program writes to the file while the rows are being added.
//!
//! | The file has | The step |
//! |---|---|
//! | its older bytes, and then all the new ones | has been done |
//! | its older bytes, and then some of the new ones | is done again |
//! | its older bytes, and then others | is done again, and the version that was found is kept under another name |
//! | lost its older bytes | cannot be done. The new bytes become `NAME.unappended`, which stops appends until it is removed |

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::claim::{copy_path, staged_path};
use super::extend::{Extension, check_signal, extend};
use super::step::keep_changed;
use crate::batch::FileStamp;
use crate::diagnostic::{Result, RunError};
use crate::io::{Digest, Hasher, compression, identity, with_suffix};

const BLOCK_BYTES: u64 = 128 << 10;
/// How many times the step starts before it gives way to a program that keeps changing the file.
const MAX_ATTEMPTS: u32 = 3;

/// The version of a file that a run's rows are to follow.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct OlderVersion {
    pub stamp: FileStamp,
    pub digest: Digest,
}

/// What follows the older bytes of a file.
enum Rest {
    AllNew,
    SomeNew,
    Foreign,
}

/// The staged file is removed last, so once the step has been done it fails with [`io::ErrorKind::NotFound`].
pub(super) fn append(target: &Path, older: &OlderVersion) -> io::Result<()> {
    for _ in 0..MAX_ATTEMPTS {
        if attempt(target, older)? == Extension::Done {
            return Ok(());
        }
    }
    Err(io::Error::other("another program keeps changing it"))
}

fn attempt(target: &Path, older: &OlderVersion) -> io::Result<Extension> {
    let staged = staged_path(target);
    let new_bytes = File::open(&staged)?;
    // A killed run may have left a part of a copy.
    let _ = fs::remove_file(copy_path(target));
    let (found, rest) = match FileStamp::of(target) {
        Some(found) if found == older.stamp => (found, Rest::SomeNew),
        Some(found) if found.bytes >= older.stamp.bytes && starts_with(target, older)? => {
            (found, compare_rest(target, older, new_bytes)?)
        }
        _ => {
            fs::rename(staged, unappended_path(target))?;
            tracing::warn!(
                "{}; if the file was moved away, first cut the moved file back to the {} bytes that it had before that run",
                unappended_error(target),
                older.stamp.bytes
            );
            return Ok(Extension::Done);
        }
    };
    let extension = match rest {
        Rest::AllNew => File::open(target)?.sync_all().map(|()| Extension::Done)?,
        Rest::SomeNew => extend(target, older.stamp.bytes, found.bytes)?,
        Rest::Foreign => {
            // Not every file system has hard links.
            keep_changed(target, |aside| fs::hard_link(target, aside).or_else(|_| fs::copy(target, aside).map(drop)))?;
            extend(target, older.stamp.bytes, found.bytes)?
        }
    };
    if extension == Extension::Done {
        fs::remove_file(staged)?;
    }
    Ok(extension)
}

/// Whether the target still starts with all the bytes of its older version.
fn starts_with(target: &Path, older: &OlderVersion) -> io::Result<bool> {
    let mut unpacked = compression::decompress(target, File::open(target)?.take(older.stamp.bytes))?;
    let mut hasher = Hasher::default();
    let mut block = Vec::new();
    loop {
        check_signal()?;
        match unpacked.by_ref().take(BLOCK_BYTES).read_to_end(&mut block) {
            Ok(0) => return Ok(hasher.digest() == older.digest),
            Ok(_) => hasher.update(&block),
            // The older version could be unpacked, so an error that is not the system's shows that this is another.
            Err(error) => return if error.raw_os_error().is_some() { Err(error) } else { Ok(false) },
        }
        block.clear();
    }
}

fn compare_rest(target: &Path, older: &OlderVersion, new_bytes: File) -> io::Result<Rest> {
    let mut file = File::open(target)?;
    file.seek(SeekFrom::Start(older.stamp.bytes))?;
    let mut found = BufReader::new(file).bytes();
    for expected in BufReader::new(new_bytes).bytes() {
        let Some(byte) = found.next() else { return Ok(Rest::SomeNew) };
        if byte? != expected? {
            return Ok(Rest::Foreign);
        }
    }
    Ok(Rest::AllNew)
}

fn unappended_path(target: &Path) -> PathBuf {
    with_suffix(target, ".unappended")
}

fn unappended_error(target: &Path) -> RunError {
    RunError::new(format!(
        "another program changed {} after a run was committed, so it may lack rows that its receipts say it has; \
         the run's rows are in {}, so add those that it lacks, and then remove that file",
        target.display(),
        unappended_path(target).display()
    ))
}

/// Fails if the rows of a committed run could not be added to the file at `path`, and nobody has seen to that yet.
pub fn require_no_unappended_rows(path: &Path) -> Result {
    let target = identity(path);
    if unappended_path(&target).exists() { Err(unappended_error(&target)) } else { Ok(()) }
}
