//! Puts new content after the first bytes of a target, without copying those where that can be avoided.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::claim::{copy_path, staged_path};
use crate::io::access;

const BUFFER_BYTES: usize = 128 << 10;

/// Opens a file to add to it, unless that would change it under another name too, as in a backup made with `cp -l`. A user
/// may also be allowed to replace a file, but not to write to it.
fn open_in_place(path: &Path) -> Option<File> {
    let file = File::options().append(true).open(path).ok()?;
    file.metadata().is_ok_and(|found| found.nlink() == 1).then_some(file)
}

pub fn can_extend_in_place(path: &Path) -> bool {
    open_in_place(path).is_some()
}

/// Puts the new content in the place of all that follows the target's first `kept_bytes`. After a failure, the target
/// has none of the new content if that can be helped.
pub fn extend(target: &Path, kept_bytes: u64) -> io::Result<()> {
    let mut staged = BufReader::with_capacity(BUFFER_BYTES, File::open(staged_path(target))?);
    let Some(mut file) = open_in_place(target) else {
        return replace(target, File::open(target)?.take(kept_bytes).chain(staged));
    };
    if file.metadata()?.len() != kept_bytes {
        file.set_len(kept_bytes)?;
    }
    io::copy(&mut staged, &mut file).and_then(|_| file.sync_all()).inspect_err(|_| _ = file.set_len(kept_bytes))
}

/// A backup may have linked to the target since the run decided to extend it in place. It must then be copied after all.
fn replace(target: &Path, mut content: impl Read) -> io::Result<()> {
    let copy = copy_path(target);
    let _ = fs::remove_file(&copy);
    let mut file = access::create(&copy, target, &[target.to_owned()])?;
    let replaced =
        io::copy(&mut content, &mut file).and_then(|_| file.sync_all()).and_then(|()| fs::rename(&copy, target));
    replaced.inspect_err(|_| _ = fs::remove_file(&copy))
}
