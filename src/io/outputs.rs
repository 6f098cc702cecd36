//! The files that one stage writes, which may be more than the process can have open.
//!
//! The first few are written as their bytes come. The bytes of the others wait in a spool, and those files are written
//! one after another at the end.

mod appending;
mod zipped;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::appending::MIN_IN_PLACE_BYTES;
use self::appending::OutputHasher;
use super::compression::Compressor;
use super::held_streams::stream_name;
use super::layers::{FileWriter, Packing, PgpName};
use super::pgp::Encryption;
use super::publish::Claim;
use super::sync_batch::SyncBatch;
use super::{Digest, OutputRole, PublishMode, Publisher, is_stream};
use crate::diagnostic::{IoContext, Result, RunError};
use crate::store::{Block, Spool, Store};
use crate::workers::Workers;

const MAX_OPEN: usize = 8;
const FLUSH_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OutputId(usize);

struct Output {
    path: PathBuf,
    /// The claim on the file. A stream has none.
    claim: Option<Claim>,
    encryption: Option<Arc<Encryption>>,
    file: Option<Box<OpenOutput>>,
    /// The hash that the file is to start with once it is open, if it is appended to.
    hasher: Option<OutputHasher>,
    buffer: Vec<u8>,
    spooled: Vec<Block>,
    rows: u64,
    is_withdrawn: bool,
}

/// A file that is being written, and the hash of its bytes so far.
struct OpenOutput {
    file: Compressor<FileWriter>,
    hasher: OutputHasher,
}

pub struct Outputs {
    publisher: Arc<Publisher>,
    packing: Packing,
    archives: zipped::Archives,
    spool: Spool,
    outputs: Vec<Output>,
    /// The capacity of the buffers of the files that are not open.
    buffered: usize,
    max_buffered: usize,
}

impl Outputs {
    pub fn new(store: &Arc<Store>, publisher: &Arc<Publisher>) -> Outputs {
        let max_buffered = (store.budget / 16).min(16 << 20);
        Outputs {
            publisher: publisher.clone(),
            packing: Packing::default(),
            archives: zipped::Archives::new(),
            spool: Spool::new(store),
            outputs: Vec::new(),
            buffered: 0,
            max_buffered,
        }
    }

    /// Sets how the files that are opened from now on are packed.
    pub fn pack(&mut self, packing: Packing) {
        if self.publisher.publish_mode != PublishMode::Nothing {
            self.packing = packing;
        }
    }

    /// How many files are written as their bytes come.
    fn max_open(&self) -> usize {
        if self.packing.is_zipped { 0 } else { MAX_OPEN }
    }

    pub fn open(&mut self, path: &Path, role: OutputRole) -> Result<OutputId> {
        self.open_for_records(path, role, None)
    }

    /// Works like [`Outputs::open`] for a file that may repeat the records of `input`.
    pub fn open_for_records(&mut self, path: &Path, role: OutputRole, input: Option<&Path>) -> Result<OutputId> {
        let path = if self.publisher.publish_mode == PublishMode::Nothing { Path::new("/dev/null") } else { path };
        let encryption = self.packing.encryption_of(path);
        if encryption.is_none() && role != OutputRole::Data && PgpName::of(path) == Some(PgpName::Binary) {
            return Err(RunError::new(format!("cannot write {}: the job no longer encrypts it", path.display())));
        }
        let claim = if self.packing.is_zipped {
            self.claim_archive_of(path, role).map(|()| None)?
        } else {
            (!is_stream(path)).then(|| self.publisher.claim(path, role)).transpose()?
        };
        if let Some(claim) = claim.filter(|_| role == OutputRole::State) {
            self.publisher.note_encryption(claim, encryption.clone())?;
        }
        if let Some((claim, input)) = claim.zip(input) {
            self.publisher.repeat_input(claim, input)?;
        }
        let mut output = Output {
            path: path.to_owned(),
            claim,
            encryption,
            file: None,
            hasher: None,
            buffer: Vec::new(),
            spooled: Vec::new(),
            rows: 0,
            is_withdrawn: false,
        };
        // Opening a pipe waits for its reader, so that is left until there is something to write.
        if self.outputs.len() < MAX_OPEN && claim.is_some() {
            output.file = Some(output.take_file(&self.publisher, &self.spool.store().workers)?);
        }
        self.outputs.push(output);
        Ok(OutputId(self.outputs.len() - 1))
    }

    /// Adds the bytes that `write` appends. `write` returns how many rows they are.
    #[inline]
    pub fn write(&mut self, id: OutputId, write: impl FnOnce(&mut Vec<u8>) -> u64) -> Result {
        let is_spooled = id.0 >= self.max_open();
        let output = &mut self.outputs[id.0];
        let before = output.buffer.capacity();
        output.rows += write(&mut output.buffer);
        if is_spooled {
            self.buffered += output.buffer.capacity().saturating_sub(before);
            return if self.buffered > self.max_buffered { self.spill() } else { Ok(()) };
        }
        if output.buffer.len() >= FLUSH_BYTES {
            let file = output.take_file(&self.publisher, &self.spool.store().workers)?;
            output.file.insert(file).write_all(&output.buffer).cannot("write", output.shown())?;
            output.buffer.clear();
        }
        Ok(())
    }

    /// Adds bytes that are not rows, such as a header.
    pub fn put(&mut self, id: OutputId, bytes: &[u8]) -> Result {
        self.put_rows(id, bytes, 0)
    }

    /// Adds rows that are already encoded. A large slice goes straight to an open file, with no copy.
    pub fn put_rows(&mut self, id: OutputId, bytes: &[u8], rows: u64) -> Result {
        let output = &mut self.outputs[id.0];
        if let Some(file) = output.file.as_mut().filter(|_| bytes.len() >= FLUSH_BYTES / 2) {
            let written = file.write_all(&output.buffer).and_then(|()| file.write_all(bytes));
            output.buffer.clear();
            output.rows += rows;
            return written.cannot("write", output.shown());
        }
        self.write(id, |buffer| {
            buffer.extend_from_slice(bytes);
            rows
        })
    }

    /// Makes the run fail if the older file changes, appears or goes before the new one takes its place.
    pub fn require_unchanged(&self, id: OutputId) -> Result {
        self.outputs[id.0].claim.map_or(Ok(()), |claim| self.publisher.require_unchanged(claim))
    }

    /// Has a file uploaded as well, if it is the stand-in of a remote one.
    pub fn upload_copy(&self, id: OutputId) -> Result {
        self.outputs[id.0].claim.map_or(Ok(()), |claim| self.publisher.upload_copy(claim))
    }

    /// Cancels a file, so that it is not written after all.
    pub fn withdraw(&mut self, id: OutputId) {
        self.outputs[id.0].is_withdrawn = true;
    }

    fn spill(&mut self) -> Result {
        let max_open = self.max_open();
        for output in self.outputs.iter_mut().skip(max_open).filter(|output| !output.buffer.is_empty()) {
            output.spooled.push(self.spool.put(&std::mem::take(&mut output.buffer))?);
        }
        self.buffered = 0;
        Ok(())
    }

    /// Writes what is left, and waits until the disk has it.
    pub fn finish(&mut self) -> Result {
        self.finish_each(|_, _| {})
    }

    /// Works like [`Outputs::finish`], and tells `note` the path and the digest of each file.
    pub fn finish_each(&mut self, mut note: impl FnMut(&Path, Digest)) -> Result {
        if self.packing.is_zipped {
            return self.finish_archives();
        }
        let mut synced = SyncBatch::default();
        for mut output in self.outputs.drain(..).filter(|output| !output.is_withdrawn) {
            let mut file = output.take_file(&self.publisher, &self.spool.store().workers)?;
            for block in std::mem::take(&mut output.spooled) {
                file.write_all(&self.spool.take(block)?).cannot("write", output.shown())?;
            }
            let finished = file.write_all(&output.buffer).and_then(|()| file.finish());
            let (file, hasher) = finished.cannot("write", output.shown())?;
            if let Some(claim) = output.claim {
                if let Some(file) = file {
                    synced.add(file, output.shown())?;
                }
                let digest = hasher.finish(claim, &self.publisher)?;
                note(&output.path, digest);
                self.publisher.note_digest(claim, digest)?;
                self.publisher.complete(claim, output.rows)?;
            }
        }
        synced.finish()
    }
}

impl Output {
    fn shown(&self) -> &Path {
        stream_name(&self.path)
    }

    fn take_file(&mut self, publisher: &Publisher, workers: &Workers) -> Result<Box<OpenOutput>> {
        let file = match (self.file.take(), self.claim) {
            (Some(file), _) => return Ok(file),
            (None, Some(claim)) => Ok(publisher.create_writer(claim)?),
            (None, None) => publisher.open_stream(&self.path),
        };
        let file = file.and_then(|file| file.encrypted(self.encryption.as_ref(), &self.path));
        let file = file.and_then(|file| Compressor::new(&self.path, file, workers)).cannot("write", self.shown())?;
        Ok(Box::new(OpenOutput { file, hasher: self.hasher.take().unwrap_or_default() }))
    }
}

impl OpenOutput {
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.file.write_all(bytes)
    }

    fn finish(self) -> io::Result<(Option<File>, OutputHasher)> {
        Ok((self.file.finish()?.finish()?, self.hasher))
    }
}
