//! Puts new content after the first bytes of a target, without copying those where that can be avoided.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::claim::{copy_path, is_same_file, staged_path};
use crate::interrupt;
use crate::io::access;

const BUFFER_BYTES: usize = 128 << 10;
/// A whole file is copied in pieces of this size, so that a signal is noticed.
const COPY_PIECE_BYTES: u64 = 8 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum Extension {
    Done,
    /// Another program has changed the target meanwhile. The target keeps all that either has written to it.
    Disturbed,
}

/// Opens a file to add to it, unless that would change it under another name too, as in a backup made with `cp -l`. A user
/// may also be allowed to replace a file, but not to write to it.
fn open_in_place(path: &Path) -> Option<File> {
    let file = File::options().append(true).open(path).ok()?;
    file.metadata().is_ok_and(|found| found.nlink() == 1).then_some(file)
}

pub fn can_extend_in_place(path: &Path) -> bool {
    open_in_place(path).is_some()
}

/// Puts the new content in the place of all that follows the target's first `kept_bytes`. `found_bytes` is the length
/// that the caller has seen. After a failure, the target has none of the new content if that can be helped.
pub fn extend(target: &Path, kept_bytes: u64, found_bytes: u64) -> io::Result<Extension> {
    let staged = BufReader::with_capacity(BUFFER_BYTES, File::open(staged_path(target))?);
    let Some(file) = open_in_place(target) else {
        return replace(target, File::open(target)?.take(kept_bytes).chain(staged)).map(|()| Extension::Done);
    };
    let mut growing = GrowingFile { path: target, file, bytes: found_bytes };
    if !growing.is_undisturbed()? {
        return Ok(Extension::Disturbed);
    }
    if found_bytes != kept_bytes {
        growing.truncate(kept_bytes)?;
    }
    growing.add(staged).inspect_err(|_| {
        // Another program's bytes must stay, and the next run then keeps them aside.
        if growing.is_undisturbed().unwrap_or(false) {
            _ = growing.truncate(kept_bytes);
        }
    })
}

/// A file that is added to in place. No lock keeps other programs from it, so their writes are noticed by its length.
struct GrowingFile<'a> {
    path: &'a Path,
    file: File,
    /// The length that the file has if only this run writes to it.
    bytes: u64,
}

impl GrowingFile<'_> {
    fn is_undisturbed(&self) -> io::Result<bool> {
        Ok(self.file.metadata()?.len() == self.bytes && is_same_file(&self.file, self.path))
    }

    fn truncate(&mut self, bytes: u64) -> io::Result<()> {
        self.file.set_len(bytes).map(|()| self.bytes = bytes)
    }

    fn add(&mut self, mut content: impl BufRead) -> io::Result<Extension> {
        while self.is_undisturbed()? {
            let piece = content.fill_buf()?;
            if piece.is_empty() {
                self.file.sync_all()?;
                return Ok(if self.is_undisturbed()? { Extension::Done } else { Extension::Disturbed });
            }
            check_signal()?;
            match self.file.write(piece) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    content.consume(written);
                    self.bytes += written as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Extension::Disturbed)
    }
}

pub fn check_signal() -> io::Result<()> {
    interrupt::check_after_grace().map_err(|error| io::Error::other(error.to_string()))
}

/// A backup may have linked to the target since the run decided to extend it in place. It must then be copied after all.
fn replace(target: &Path, mut content: impl Read) -> io::Result<()> {
    let copy = copy_path(target);
    let _ = fs::remove_file(&copy);
    let mut file = access::create(&copy, target, &[target.to_owned()])?;
    let mut write = || {
        while io::copy(&mut content.by_ref().take(COPY_PIECE_BYTES), &mut file)? > 0 {
            check_signal()?;
        }
        file.sync_all()?;
        fs::rename(&copy, target)
    };
    write().inspect_err(|_| _ = fs::remove_file(&copy))
}
