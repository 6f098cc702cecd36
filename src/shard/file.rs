//! The one file that a shard leaves. It appears whole or not at all, so a shard may run twice, even at the same time.
//!
//! The first line names the release and the run. Frames follow, each with a kind, a length, two checksums and its
//! bytes. The last frame is the manifest, and the last eight bytes are its offset. Only the release that wrote a file
//! reads it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::Shard;
use super::identity::Identity;
use crate::batch::{RecordId, varint};
use crate::diagnostic::{IoContext, Result, RunError};
use crate::format::piece::PieceSummary;
use crate::io::{Digest, identity, stage_with_peers};
use crate::runtime::StageCounts;

const RELEASE: &str = concat!("stagerun shard 3 ", env!("CARGO_PKG_VERSION"), " ");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameKind {
    /// Rows that left this stage by this port.
    Rows(usize, usize),
    /// A watermark of this stage and port.
    Watermark(usize, usize),
    /// A block for the merging phase of this stage.
    Block(usize),
    /// The list of the part files that this stage has written, in place of its blocks.
    Parts(usize),
    /// The companion records of this source.
    Companions(usize),
    /// Rejected records that the merge may reject again.
    Rejected,
    /// The units that were rejected, and those that went to an output.
    Units,
    /// The records whose rows have ended in the shard, for the balance.
    Fates,
    Manifest,
}

impl FrameKind {
    fn numbers(self) -> [usize; 3] {
        match self {
            FrameKind::Rows(stage, port) => [0, stage, port],
            FrameKind::Watermark(stage, port) => [1, stage, port],
            FrameKind::Block(stage) => [2, stage, 0],
            FrameKind::Companions(source) => [3, source, 0],
            FrameKind::Rejected => [4, 0, 0],
            FrameKind::Units => [5, 0, 0],
            FrameKind::Fates => [6, 0, 0],
            FrameKind::Manifest => [7, 0, 0],
            FrameKind::Parts(stage) => [8, stage, 0],
        }
    }

    fn from_numbers([kind, owner, port]: [usize; 3]) -> Option<FrameKind> {
        let all = [
            FrameKind::Rows(owner, port),
            FrameKind::Watermark(owner, port),
            FrameKind::Block(owner),
            FrameKind::Companions(owner),
            FrameKind::Rejected,
            FrameKind::Units,
            FrameKind::Fates,
            FrameKind::Manifest,
            FrameKind::Parts(owner),
        ];
        all.get(kind).copied()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub identity: Identity,
    /// The counts of each stage that ran on the share.
    pub stages: Vec<(usize, StageCounts)>,
    /// For each source, its rejected records other than those of [`FrameKind::Rejected`].
    pub rejected: Vec<u64>,
    /// What the shard found in each piece of a file that it read, for the merge to audit.
    pub seams: Vec<PieceSummary>,
    /// The digests of the files that start in the shard, each with its position among the run's files.
    pub digests: Vec<(usize, Digest)>,
    /// The positions of the files that the shard read whole, and that had no records.
    pub without_records: Vec<usize>,
    /// The error that ended the shard, if a single run might not have met it. When it is set, the counts and pieces are
    /// empty.
    pub failure: Option<String>,
}

impl Shard {
    pub(super) fn path_in(self, folder: &Path) -> PathBuf {
        folder.join(format!("shard-{}-of-{}", self.number, self.of))
    }

    pub(super) fn named(name: &str) -> Option<Shard> {
        name.strip_prefix("shard-")?.replace("-of-", "/").parse().ok()
    }
}

pub fn put_record((file, line): RecordId, out: &mut Vec<u8>) {
    varint::put(out, file.into());
    varint::put(out, line);
}

pub fn take_record(input: &mut &[u8]) -> RecordId {
    (varint::take(input) as u32, varint::take(input))
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

fn frame_head(frame_kind: FrameKind, bytes: &[u8]) -> Vec<u8> {
    let numbers = frame_kind.numbers().into_iter().chain([bytes.len(), checksum(bytes) as usize]);
    let mut head: Vec<u8> = numbers.flat_map(|number| (number as u32).to_le_bytes()).collect();
    head.extend(checksum(&head).to_le_bytes());
    head
}

pub struct ShardWriter {
    path: PathBuf,
    /// This is `None` once the run is over, though a stage may still be running.
    file: Mutex<Option<BufWriter<NamedTempFile>>>,
}

impl ShardWriter {
    /// Creates a temporary file that is no more readable than any of `peers`.
    pub fn create(path: &Path, digest: &str, peers: &[PathBuf]) -> Result<ShardWriter> {
        let mut file = BufWriter::new(stage_with_peers(&identity(path), peers).cannot("write", path)?);
        writeln!(file, "{RELEASE}{digest}").cannot("write", path)?;
        Ok(ShardWriter { path: path.to_owned(), file: Mutex::new(Some(file)) })
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut Option<BufWriter<NamedTempFile>>) -> T) -> T {
        work(&mut self.file.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn put(&self, frame_kind: FrameKind, bytes: &[u8]) -> Result {
        let head = frame_head(frame_kind, bytes);
        self.with_file(|file| {
            let file = file.as_mut().ok_or(RunError::Aborted)?;
            file.write_all(&head).and_then(|()| file.write_all(bytes)).cannot("write", &self.path)
        })
    }

    /// Ends the file. It is first taken from the stages, since those of a failed run may still be adding frames.
    pub fn finish(&self, manifest: &Manifest) -> Result {
        let mut file = self.with_file(Option::take).ok_or(RunError::Aborted)?;
        let manifest = serde_json::to_vec(manifest).unwrap_or_default();
        let close = || {
            let offset = file.stream_position()?;
            file.write_all(&frame_head(FrameKind::Manifest, &manifest))?;
            file.write_all(&manifest)?;
            file.write_all(&offset.to_le_bytes())?;
            let file = file.into_inner()?;
            file.as_file().sync_all()?;
            Ok(file.persist(identity(&self.path))?)
        };
        close().map(drop).cannot("write", &self.path)
    }

    pub fn discard(&self) {
        self.with_file(Option::take);
    }
}

pub struct ShardReader {
    path: PathBuf,
    file: BufReader<File>,
    /// The digest of the [`Identity`] of the run that wrote the file.
    pub digest: String,
    bytes: Vec<u8>,
}

impl ShardReader {
    pub fn open(path: &Path) -> Result<ShardReader> {
        let mut file = BufReader::with_capacity(1024, File::open(path).cannot("read", path)?);
        let mut line = Vec::new();
        (&mut file).take(200).read_until(b'\n', &mut line).cannot("read", path)?;
        let unreadable = || {
            RunError::new(format!(
                "{} is damaged, or from another release of stagerun; run that shard again",
                path.display()
            ))
        };
        let digest = String::from_utf8_lossy(line.strip_prefix(RELEASE.as_bytes()).ok_or_else(unreadable)?)
            .trim_end()
            .to_owned();
        Ok(ShardReader { path: path.to_owned(), file, digest, bytes: Vec::new() })
    }

    fn or_damaged<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| {
            RunError::new(format!("{} is damaged ({error}); run that shard again", self.path.display()))
        })
    }

    pub fn manifest(mut self) -> Result<Manifest> {
        let mut read = || {
            let mut offset = [0; 8];
            self.file.seek(SeekFrom::End(-8)).and_then(|_| self.file.read_exact(&mut offset))?;
            self.file.seek(SeekFrom::Start(u64::from_le_bytes(offset)))?;
            self.read_frame(&|_| true)?;
            Ok(serde_json::from_slice(&self.bytes)?)
        };
        let manifest = read();
        self.or_damaged(manifest)
    }

    /// Calls `take` for each frame that is `wanted`, in order.
    pub fn for_each_frame(
        mut self,
        wanted: impl Fn(FrameKind) -> bool,
        mut take: impl FnMut(FrameKind, &[u8]) -> Result,
    ) -> Result {
        loop {
            let frame = self.read_frame(&wanted);
            match self.or_damaged(frame)? {
                FrameKind::Manifest => return Ok(()),
                frame_kind if wanted(frame_kind) => take(frame_kind, &self.bytes)?,
                _ => {}
            }
        }
    }

    /// Reads the next frame if it is wanted, and else passes over it.
    fn read_frame(&mut self, wanted: &dyn Fn(FrameKind) -> bool) -> io::Result<FrameKind> {
        let mut head = [[0; 4]; 6];
        let bad_checksum = || io::Error::other("a checksum is wrong");
        self.file.read_exact(head.as_flattened_mut())?;
        let [kind, owner, port, length, body_checksum, head_checksum] = head.map(u32::from_le_bytes);
        let frame_kind = FrameKind::from_numbers([kind, owner, port].map(|number| number as usize));
        let frame_kind =
            frame_kind.filter(|_| checksum(head[..5].as_flattened()) == head_checksum).ok_or_else(bad_checksum)?;
        if !wanted(frame_kind) {
            return self.file.seek_relative(length.into()).map(|()| frame_kind);
        }
        self.bytes.clear();
        (&mut self.file).take(length.into()).read_to_end(&mut self.bytes)?;
        if checksum(&self.bytes) == body_checksum { Ok(frame_kind) } else { Err(bad_checksum()) }
    }
}
