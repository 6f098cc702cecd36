//! Publishes a file that another process has written, by a hard link where that is possible and else by a copy.
//!
//! The file stays where it is, so a run that is undone loses nothing, and can be repeated.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{Claim, Publisher};
use crate::diagnostic::{IoContext, Result};
use crate::interrupt;
use crate::io::access;
use crate::io::journal::staged_path;

/// A copy can be interrupted after so many bytes.
const COPY_BYTES: u64 = 64 << 20;

impl Publisher {
    /// Makes the file at `source` the new content, with the access that a new file would have. That may let more users
    /// read `source`, so its folder must keep out those who may not.
    pub fn adopt(&self, claim: Claim, source: &Path) -> Result {
        let (shown, target) = self.state().map(|state| {
            let entry = &state.entries[claim.0];
            (entry.shown.clone(), entry.target.clone())
        })?;
        let file = File::open(source).cannot("read", source)?;
        let model = self.create(claim)?;
        if link(&file, source, &model, &target).unwrap_or(false) {
            return Ok(());
        }
        tracing::debug!("{} cannot be linked to {}, so it is copied", source.display(), shown.display());
        let mut copy = self.create(claim)?;
        while io::copy(&mut (&file).take(COPY_BYTES), &mut copy).cannot("write", &shown)? > 0 {
            interrupt::check()?;
        }
        copy.sync_all().cannot("write", &shown)
    }
}

/// Puts a link to `file` in the place of `model`, the empty file that is staged for `target`. Returns whether it has.
fn link(file: &File, path: &Path, model: &File, target: &Path) -> io::Result<bool> {
    let found = file.metadata()?;
    let wanted = model.metadata()?;
    let is_same = |other: Metadata| (other.dev(), other.ino()) == (found.dev(), found.ino());
    // An earlier run's link may have been moved elsewhere, and that file must keep its own access and content.
    let has_other_names = found.nlink() > 1 + u64::from(fs::metadata(target).is_ok_and(is_same));
    let staged = staged_path(target);
    if has_other_names || (found.dev(), found.uid()) != (wanted.dev(), wanted.uid()) || !access::copy(&staged, path)? {
        return Ok(false);
    }
    fs::remove_file(&staged)?;
    fs::hard_link(path, &staged).map(|()| true)
}
