//! Recognises a copy of an appended file that was taken while a run added its rows, and has been put back.
//!
//! Such a version is one that no run has seen. It starts with the version that some run found, and is shorter than the one
//! that this run left. If it ends inside a record, it lacks rows for certain. Otherwise it cannot be told from a file
//! in which somebody has deleted some of that run's rows.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use super::lineage::Append;
use crate::diagnostic::{IoContext, Result, RunError};
use crate::interrupt;
use crate::io::compression::is_compressed;
use crate::io::{ByteStream, Digest, Hasher};

const BLOCK_BYTES: u64 = 128 << 10;
/// The last bytes of a line in UTF-16, in the encodings that extend ASCII, and in EBCDIC.
const LINE_ENDS: [&[u8]; 6] = [b"\n\0", b"\0\n", b"\n", b"\r", b"\x15", b"\x25"];

/// An append, and the words that name its run in a message.
pub struct NamedAppend {
    pub append: Append,
    pub run: String,
}

/// Fails or warns if the file at `path` seems to have only a part of one append. `appends` are all those to the file,
/// oldest first. `present` is its digest, or `None` if it cannot be read to its end.
pub fn check(path: &Path, present: Option<Digest>, appends: &[NamedAppend]) -> Result {
    let is_known = |NamedAppend { append, .. }: &NamedAppend| [append.before, Some(append.after)].contains(&present);
    if present.is_some() && appends.iter().any(is_known) {
        return Ok(());
    }
    let length = present.map_or_else(|| readable_bytes(path), |present| Ok(present.bytes))?;
    for NamedAppend { append, run } in appends.iter().rev() {
        // A compressed member may be cut before its first byte can be unpacked, or after its last.
        let is_within = |before: &Digest| match present {
            Some(_) => before.bytes < length && length < append.after.bytes,
            None => before.bytes <= length && length <= append.after.bytes,
        };
        let Some(before) = append.before.filter(is_within) else { continue };
        let mut scan =
            Scan { path, reader: ByteStream::open(path)?.reader, hasher: Hasher::default(), tail: Vec::new() };
        scan.read_to(before.bytes)?;
        if scan.hasher.digest() != before {
            continue;
        }
        let ending = if present.is_some() { scan.ending(length, append.after)? } else { Ending::InsideRecord };
        let shown = path.display();
        let remedy = || {
            let length = stored_length(path, before.bytes).ok().flatten();
            let length = length.map_or(format!("{} bytes, unpacked", before.bytes), |bytes| format!("{bytes} bytes"));
            format!("truncate it to {length}, and run the inputs of that run and of later ones again")
        };
        match ending {
            Ending::Complete => {}
            Ending::InsideRecord => {
                return Err(RunError::new(format!(
                    "{shown} is cut short inside the rows of {run}, as a copy is that was taken during that run; {}",
                    remedy()
                )));
            }
            Ending::Unknown => tracing::warn!(
                "{shown} is shorter than {run} left it, and is taken to have been edited; \
                 if it is a copy that was taken during that run, {}",
                remedy()
            ),
        }
        break;
    }
    Ok(())
}

enum Ending {
    /// The file lacks only the end of its last line.
    Complete,
    InsideRecord,
    Unknown,
}

/// Reads a file from its start, and keeps its hash and its last bytes so far.
struct Scan<'a> {
    path: &'a Path,
    reader: Box<dyn Read + Send>,
    hasher: Hasher,
    tail: Vec<u8>,
}

impl Scan<'_> {
    fn read_to(&mut self, length: u64) -> Result {
        let mut rest = self.reader.by_ref().take(length.saturating_sub(self.hasher.digest().bytes));
        let mut block = Vec::new();
        while rest.by_ref().take(BLOCK_BYTES).read_to_end(&mut block).cannot("read", self.path)? > 0 {
            interrupt::check()?;
            self.hasher.update(&block);
            self.tail.append(&mut block);
            self.tail.drain(..self.tail.len().saturating_sub(2));
        }
        Ok(())
    }

    /// Reads on from the end of the older version, which shows how the file's records end. `after` is the version that
    /// the run left.
    fn ending(mut self, length: u64, after: Digest) -> Result<Ending> {
        let Some(line_end) = LINE_ENDS.into_iter().find(|end| self.tail.ends_with(end)) else {
            return Ok(Ending::Unknown);
        };
        self.read_to(length)?;
        let is_completed_by = |end: &[u8]| {
            let mut hasher = self.hasher.clone();
            hasher.update(end);
            hasher.digest() == after
        };
        Ok(if [line_end, b"\r\n"].into_iter().any(is_completed_by) {
            Ending::Complete
        } else if self.tail.ends_with(line_end) {
            Ending::Unknown
        } else {
            Ending::InsideRecord
        })
    }
}

/// Counts the bytes that can be unpacked before the first error.
fn readable_bytes(path: &Path) -> Result<u64> {
    let mut reader = ByteStream::open(path)?.reader;
    let mut block = vec![0; BLOCK_BYTES as usize];
    let mut bytes = 0;
    while let Ok(count @ 1..) = reader.read(&mut block) {
        interrupt::check()?;
        bytes += count as u64;
    }
    Ok(bytes)
}

/// Returns how many stored bytes hold the first `unpacked` bytes, or `None` if no compressed member ends there.
fn stored_length(path: &Path, unpacked: u64) -> io::Result<Option<u64>> {
    if !is_compressed(path) {
        return Ok(Some(unpacked));
    }
    let is_gzip = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    let mut file = BufReader::new(File::open(path)?);
    let mut bytes = 0;
    while bytes < unpacked && !file.fill_buf()?.is_empty() {
        bytes += if is_gzip {
            io::copy(&mut flate2::bufread::GzDecoder::new(&mut file), &mut io::sink())?
        } else {
            io::copy(&mut zstd::Decoder::with_buffer(&mut file)?.single_frame(), &mut io::sink())?
        };
    }
    (bytes == unpacked).then(|| file.stream_position()).transpose()
}
