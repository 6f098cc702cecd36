//! Outputs that continue an older file. Only their new bytes are staged, unless the older file must be copied.

use std::io::Read;
use std::path::Path;

use super::{OutputId, Outputs};
use crate::diagnostic::{IoContext, Result};
use crate::interrupt;
use crate::io::journal::can_extend_in_place;
use crate::io::layers::is_wrapped;
use crate::io::{ByteStream, Claim, Digest, Hasher, Publisher, ResumableHasher, identity};

const BLOCK_BYTES: u64 = 64 << 10;
/// A file with fewer bytes, unpacked, costs nothing to copy. It gets no checkpoint.
pub const MIN_IN_PLACE_BYTES: u64 = 64 << 10;

/// The hash of an output's whole file so far.
pub(super) enum OutputHasher {
    Plain(Box<Hasher>),
    /// The file is appended to, so a later run may need to go on with its hash.
    Resumable {
        hasher: Box<ResumableHasher>,
        /// The digest of the older bytes, if they stay in place and are not staged.
        older: Option<Digest>,
    },
}

impl Default for OutputHasher {
    fn default() -> OutputHasher {
        OutputHasher::Plain(Box::default())
    }
}

impl OutputHasher {
    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            OutputHasher::Plain(hasher) => hasher.update(bytes),
            OutputHasher::Resumable { hasher, .. } => hasher.update(bytes),
        }
    }

    /// Returns the digest of a file that is complete, and tells the publisher if it is appended to.
    pub fn finish(self, claim: Claim, publisher: &Publisher) -> Result<Digest> {
        let (hasher, older) = match self {
            OutputHasher::Plain(hasher) => return Ok(hasher.digest()),
            OutputHasher::Resumable { hasher, older } => (hasher, older),
        };
        let digest = hasher.digest();
        if digest.bytes >= MIN_IN_PLACE_BYTES {
            // A copy has no spare capacity.
            publisher.note_append(claim, older, ResumableHasher::clone(&hasher))?;
        }
        Ok(digest)
    }
}

/// Whether a file with this name can take more bytes at its end. An encrypted message cannot. The journal knows only the
/// name that a symbolic link leads to, so that must say the same of the file's compression.
fn can_grow(path: &Path) -> bool {
    !is_wrapped(path) && identity(path).extension() == path.extension()
}

/// Hashes a file, and shows its bytes to `visit`.
fn read_through(path: &Path, mut visit: impl FnMut(&[u8]) -> Result) -> Result<ResumableHasher> {
    let mut reader = ByteStream::open(path)?.reader;
    let mut hasher = ResumableHasher::default();
    let mut block = Vec::new();
    while reader.by_ref().take(BLOCK_BYTES).read_to_end(&mut block).cannot("read", path)? > 0 {
        interrupt::check()?;
        hasher.update(&block);
        visit(&block)?;
        block.clear();
    }
    Ok(hasher)
}

fn is_large(path: &Path) -> Result<bool> {
    let mut start = ByteStream::open(path)?.reader.take(MIN_IN_PLACE_BYTES);
    Ok(std::io::copy(&mut start, &mut std::io::sink()).cannot("read", path)? == MIN_IN_PLACE_BYTES)
}

impl Outputs {
    /// Says that later runs will append to a file. Nothing must have been written to it yet.
    pub fn expect_appends(&mut self, id: OutputId) {
        if can_grow(&self.outputs[id.0].path) {
            self.set_hasher(id, ResumableHasher::default(), None);
        }
    }

    /// Has a file start with the bytes of the older one, and returns the hash of those. `checkpoint` is that hash, if it is
    /// known. Nothing must have been written to the file yet.
    pub fn continue_older(&mut self, id: OutputId, checkpoint: Option<ResumableHasher>) -> Result<ResumableHasher> {
        let path = &self.outputs[id.0].path.clone();
        if !(can_grow(path) && can_extend_in_place(path) && is_large(path)?) {
            return read_through(path, |block| self.put(id, block));
        }
        let hasher = checkpoint.map_or_else(|| read_through(path, |_| Ok(())), Ok)?;
        self.set_hasher(id, hasher.clone(), Some(hasher.digest()));
        Ok(hasher)
    }

    fn set_hasher(&mut self, id: OutputId, hasher: ResumableHasher, older: Option<Digest>) {
        let hasher = OutputHasher::Resumable { hasher: Box::new(hasher), older };
        let output = &mut self.outputs[id.0];
        match &mut output.file {
            Some(file) => file.hasher = hasher,
            None => output.hasher = Some(hasher),
        }
    }
}
