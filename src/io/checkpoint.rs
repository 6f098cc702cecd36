//! The hidden file `.NAME.stagerun-checkpoint`, which saves the next append from reading the file `NAME` to its end.
//!
//! A checkpoint holds the state of the file's hash, as the last run left it. It is only a cache: without one that fits,
//! the file is read. It is therefore written after the commit, and is never synced.
//!
//! The state includes the file's last bytes, unpacked, and may outlive the file. So it is encrypted with a key that is made
//! of the file's stamp and its last stored bytes. That key also ties it to one version of the file, since under any other
//! its checksum is wrong.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use aes::Aes256;
use ctr::Ctr128BE;
use ctr::cipher::{KeyIvInit, StreamCipher};
use sha2::{Digest, Sha256};

use super::journal::checkpoint_path;
use super::{ContentHash, ResumableHasher, access, identity};

/// This is part of the key, so a checkpoint in another layout does not fit.
const VERSION: u32 = 1;
/// How many of the file's last bytes are part of the key.
const KEY_BYTES: u64 = 4 << 10;
/// No checkpoint is longer than this.
const MAX_BYTES: u64 = 4 << 10;

/// Returns the state of the hash of the file at `path`, unless something has touched the file since a run published it.
pub fn load(path: &Path) -> Option<ResumableHasher> {
    let target = identity(path);
    let mut bytes = Vec::new();
    File::open(checkpoint_path(&target)).ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    cipher_of(&File::open(target).ok()?).ok()?.apply_keystream(&mut bytes);
    let (state, checksum) = bytes.split_last_chunk()?;
    ResumableHasher::from_bytes(state).filter(|_| ContentHash::of(state).bytes() == *checksum)
}

/// Stores the state of the hash of `file`, which is open at `target`.
pub(super) fn store(target: &Path, file: &File, hasher: &ResumableHasher) -> io::Result<()> {
    let mut bytes = hasher.to_bytes();
    bytes.extend(ContentHash::of(&bytes).bytes());
    cipher_of(file)?.apply_keystream(&mut bytes);
    let path = checkpoint_path(target);
    // The older checkpoint may have a hard link in a backup, so it is not overwritten.
    let _ = fs::remove_file(&path);
    access::create(&path, target, &[PathBuf::from(target)])?.write_all(&bytes)
}

/// A program can set a file's modification time back, but not the time at which its status changed.
fn cipher_of(file: &File) -> io::Result<Ctr128BE<Aes256>> {
    let found = file.metadata()?;
    let times = [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()];
    let mut last_bytes = vec![0; found.len().min(KEY_BYTES) as usize];
    file.read_exact_at(&mut last_bytes, found.len().saturating_sub(KEY_BYTES))?;
    let key = Sha256::new()
        .chain_update(VERSION.to_le_bytes())
        .chain_update([found.len(), found.ino()].map(u64::to_le_bytes).as_flattened())
        .chain_update(times.map(i64::to_le_bytes).as_flattened())
        .chain_update(last_bytes)
        .finalize();
    Ok(Ctr128BE::new(&<[u8; 32]>::from(key).into(), &[0; 16].into()))
}
