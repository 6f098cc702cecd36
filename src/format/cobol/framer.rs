//! Reads a file a chunk of whole records at a time.

use std::io::Read;
use std::sync::Arc;

use super::codec::CobolCodec;
use super::decoder::CobolDecoder;
use super::diagnosis;
use super::framing::{Frame, Framing, Scanner};
use crate::batch::Extent;
use crate::diagnostic::{IoContext, Result, RunError};
use crate::format::{FrameRequest, Framer, Frames};
use crate::hierarchy::MAX_RECORD;
use crate::io::ByteStream;

/// How much of a file is looked at to see whether it is what the job says.
const SAMPLE_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct CobolFramer {
    pub codec: Arc<CobolCodec>,
    /// Its `offset` is that of `pending`.
    stream: ByteStream,
    /// The bytes that have been read, and are in no chunk yet.
    pending: Vec<u8>,
    at_end: bool,
    position: Position,
}

/// How far the pending bytes have been framed.
#[derive(Clone, Copy)]
struct Position {
    scanner: Scanner,
    offset: usize,
    /// The records and empty lines of the file above `offset`.
    lines: u64,
    empty_lines: u64,
}

/// The first records of the pending bytes, each with its number.
struct Framed {
    records: Vec<(Extent, u64)>,
    end: Position,
    is_last: bool,
}

impl CobolFramer {
    pub fn new(codec: Arc<CobolCodec>, stream: ByteStream, lines_above: u64) -> CobolFramer {
        let position =
            Position { scanner: Scanner::new(codec.layout.framing), offset: 0, lines: lines_above, empty_lines: 0 };
        CobolFramer { codec, stream, pending: Vec::new(), at_end: false, position }
    }

    fn fill(&mut self, wanted: usize) -> Result {
        let missing = wanted.saturating_sub(self.pending.len());
        if missing > 0 && !self.at_end {
            self.pending.reserve(missing);
            let read = (&mut self.stream.reader).take(missing as u64).read_to_end(&mut self.pending);
            self.at_end = read.cannot("read", &self.stream.path)? < missing;
        }
        Ok(())
    }

    /// Passes the mark that an editor has put before lines of text, and returns it.
    pub fn skip_byte_order_mark(&mut self) -> Result<Vec<u8>> {
        self.fill(BYTE_ORDER_MARK.len())?;
        let layout = &self.codec.layout;
        let is_text = layout.framing == Framing::Lines && !layout.alphabet.encoding.is_ebcdic();
        let length = if is_text && self.pending.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        self.stream.offset += length as u64;
        Ok(self.pending.drain(..length).collect())
    }

    /// The first bytes of the file, and whether they are all of it.
    pub fn sample(&mut self) -> Result<(&[u8], bool)> {
        self.fill(SAMPLE_BYTES.max(4 * self.codec.layout.record_length))?;
        Ok((&self.pending, self.at_end))
    }

    /// Frames about `size` bytes. With `needs_last`, the result ends before a record unless it ends the file.
    fn frame(&mut self, size: usize, needs_last: bool) -> Result<Framed> {
        let layout = self.codec.layout.clone();
        // A short line is padded when it is decoded, so it weighs as much as a whole one.
        let least_weight = if layout.framing == Framing::Lines { layout.record_length } else { 1 };
        let mut records = Vec::new();
        let mut weight = 0;
        let mut end = self.position;
        self.fill(size + layout.record_length + 8)?;
        loop {
            if weight >= size.max(1) && !needs_last {
                return Ok(Framed { records, end, is_last: false });
            }
            let before = end;
            let frame = end.scanner.next(&layout, &self.pending[end.offset..], self.at_end);
            match frame.map_err(|fault| self.error(&end, &fault))? {
                Frame::Record(_) if weight >= size.max(1) => {
                    return Ok(Framed { records, end: before, is_last: false });
                }
                Frame::Record(length) => {
                    end.lines += 1;
                    records.push((Extent::new(end.offset, end.offset + length), end.lines));
                    end.offset += length;
                    weight += length.max(least_weight);
                }
                Frame::Padding(length) => end.offset += length,
                Frame::EmptyLine(length) => {
                    end.lines += 1;
                    end.empty_lines += 1;
                    end.offset += length;
                }
                Frame::Unknown if self.at_end => return Ok(Framed { records, end, is_last: true }),
                Frame::Unknown if !records.is_empty() && !needs_last => {
                    return Ok(Framed { records, end, is_last: false });
                }
                Frame::Unknown if self.pending.len() > size + MAX_RECORD => {
                    return Err(
                        self.error(&end, &format!("no record ends within the limit of {} MiB", MAX_RECORD >> 20))
                    );
                }
                Frame::Unknown => self.fill(2 * self.pending.len() + 1)?,
            }
        }
    }

    fn error(&self, at: &Position, fault: &str) -> RunError {
        let offset = self.stream.offset + at.offset as u64;
        let size = self.at_end.then_some(self.stream.offset + self.pending.len() as u64);
        let advice = diagnosis::framing_advice(&self.codec.layout, at.lines, size);
        let path = self.stream.path.display();
        RunError::new(format!("{path} record {}, at offset {offset}: {fault}; {advice}", at.lines + 1))
    }

    /// Takes the pending bytes up to `end`.
    fn consume(&mut self, end: Position) -> Vec<u8> {
        let rest = self.pending.split_off(end.offset);
        self.stream.offset += end.offset as u64;
        self.position = Position { offset: 0, empty_lines: 0, ..end };
        std::mem::replace(&mut self.pending, rest)
    }

    /// Passes all records. Returns the number of the last line, and whether only whole lines or records were there.
    pub fn skip_all(&mut self) -> Result<(u64, bool)> {
        loop {
            let Framed { records, end, is_last } = self.frame(SAMPLE_BYTES, false)?;
            let is_padded = end.offset > records.last().map_or(0, |(last, _)| last.end as usize);
            self.consume(end);
            if is_last {
                return Ok((end.lines, !is_padded || self.codec.layout.framing == Framing::Lines));
            }
        }
    }

    /// Fails unless the file starts with records that are framed as the layout says.
    pub fn check_first_records(&mut self) -> Result {
        self.frame(SAMPLE_BYTES, false).map(drop)
    }
}

impl Framer for CobolFramer {
    fn next_chunk(&mut self, request: &FrameRequest<'_>) -> Result<Frames> {
        let Framed { records, end, is_last } = self.frame(request.size, request.needs_last)?;
        let mut bytes = self.consume(end);
        let mut records: Vec<_> = records.into_iter().map(|(extent, line)| request.record(extent, line)).collect();
        for header in request.carried {
            records.push(request.record(Extent::new(bytes.len(), bytes.len() + header.len()), 0));
            bytes.extend_from_slice(header);
        }
        let bytes = Arc::new(bytes);
        let decoder = Arc::new(CobolDecoder::new(self.codec.clone(), &bytes, &records));
        Ok(Frames { bytes, records, decoder, skipped_lines: end.empty_lines, is_last })
    }

    fn offset(&self) -> u64 {
        self.stream.offset
    }
}
