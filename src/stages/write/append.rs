//! Appending: how a stage goes on with an older file, and what the file's receipts are told.

use std::path::Path;
use std::sync::Arc;

use crate::diagnostic::{IoContext, Result};
use crate::format::{Encoder, Resumed};
use crate::io::{
    ByteStream, Digest, OutputId, OutputRole, Outputs, Publisher, checkpoint, is_stream, require_no_unappended_rows,
};
use crate::receipts::{AppendedFiles, FileLedger, Ledger};

/// Has `output` continue the file at `path`, and says how to go on with it and what its digest is.
/// Returns `None` if there is nothing to go on from.
pub fn resume(
    path: &Path,
    encoder: &dyn Encoder,
    outputs: &mut Outputs,
    output: OutputId,
) -> Result<Option<(Resumed, Digest)>> {
    if is_stream(path) {
        return Ok(None);
    }
    require_no_unappended_rows(path)?;
    outputs.require_unchanged(output)?;
    outputs.expect_appends(output);
    if !path.try_exists().cannot("read", path)? {
        return Ok(None);
    }
    let checkpoint = checkpoint::load(path);
    let older = ByteStream::open(path)?;
    let resumed = match &checkpoint {
        Some(hasher) => encoder.resume_untouched(older, hasher.digest().bytes)?,
        None => encoder.resume(older)?,
    };
    let Some(resumed) = resumed else { return Ok(None) };
    let hasher = outputs.continue_older(output, checkpoint)?;
    outputs.put(output, &resumed.encoder.joint(hasher.tail()))?;
    Ok(Some((resumed, hasher.digest())))
}

/// Finishes a stage's files, and tells their receipts what has become of each. `older` gives the digest of the file that
/// one continues.
pub fn finish(
    outputs: &mut Outputs,
    appended: &Arc<AppendedFiles>,
    is_append: bool,
    role: OutputRole,
    publisher: &Arc<Publisher>,
    older: impl Fn(&Path) -> Option<Digest>,
) -> Result {
    // The receipts of earlier appends must learn that a file which is replaced has lost their rows.
    let voids_receipts = !is_append && publisher.replaces(role) && appended.has_receipts();
    outputs.finish_each(|path, digest| {
        if is_append || voids_receipts {
            appended.note(path, older(path), digest);
        }
    })?;
    if voids_receipts { FileLedger::open(appended.clone(), publisher)?.record(&mut std::iter::empty()) } else { Ok(()) }
}
