//! Files that are no outputs of a job, written so that nobody sees half of one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::{identity, is_stream};
use crate::diagnostic::{IoContext, Outcome};
use crate::format::STANDARD_STREAM;

/// A file to rename to `target` once it is complete. Unlike a temporary file, it has the permissions of any new one.
pub fn stage_beside(target: &Path) -> io::Result<NamedTempFile> {
    let folder = target.parent().filter(|_| !target.is_dir()).ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(folder)?;
    tempfile::Builder::new().prefix(".stagerun-").make_in(folder, |path| File::create_new(path))
}

pub fn write_whole(path: &Path, content: &[u8]) -> Outcome {
    let write = || {
        if path == Path::new(STANDARD_STREAM) {
            return io::stdout().write_all(content);
        } else if is_stream(path) {
            return File::options().append(true).open(path)?.write_all(content);
        }
        let (target, mut staged) = (identity(path), stage_beside(&identity(path))?);
        staged.write_all(content)?;
        staged.persist(target).map(drop).map_err(|failed| failed.error)
    };
    write().cannot("write", path)
}
