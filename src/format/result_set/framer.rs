//! Finds the records of a result, or of its reject file.

use std::io::Read;
use std::sync::Arc;

use super::decoder::ResultDecoder;
use super::split::{Ending, FieldIndex, unquoted};
use crate::batch::Extent;
use crate::diagnostic::{IoContext, Result, RunError};
use crate::format::{FrameRequest, Framer, Frames};
use crate::hierarchy::MAX_RECORD;
use crate::io::ByteStream;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Header {
    pub bytes: Vec<u8>,
    pub names: Vec<String>,
}

pub struct ResultFramer {
    stream: ByteStream,
    /// The bytes that have been read, and not yet framed.
    pending: Vec<u8>,
    at_end: bool,
    /// The records of a reject file are numbered by their lines, and those of a result as its rows, from 1.
    is_reject_file: bool,
    lines_read: u64,
    /// With only one column, an empty line is a null.
    skips_empty_lines: bool,
}

impl ResultFramer {
    pub fn open(stream: ByteStream, is_reject_file: bool) -> Result<(ResultFramer, Header)> {
        let mut framer = ResultFramer {
            stream,
            pending: Vec::new(),
            at_end: false,
            is_reject_file,
            lines_read: 0,
            skips_empty_lines: false,
        };
        let header = framer.read_header()?;
        framer.skips_empty_lines = header.names.len() > 1;
        Ok((framer, header))
    }

    pub fn lines_read(&self) -> u64 {
        self.lines_read
    }

    fn read_header(&mut self) -> Result<Header> {
        self.read(BYTE_ORDER_MARK.len())?;
        if self.pending.is_empty() {
            return Ok(Header { bytes: Vec::new(), names: Vec::new() });
        }
        let start = if self.is_reject_file && self.pending == BYTE_ORDER_MARK { BYTE_ORDER_MARK.len() } else { 0 };
        let mut index = FieldIndex::default();
        let end = self.split_first(&mut index, start)?;
        let bytes = self.take(end);
        if self.is_reject_file {
            self.lines_read = count_lines(&bytes);
        }
        let name = |field: &Extent| String::from_utf8_lossy(&unquoted(&bytes[field.range()])).into_owned();
        Ok(Header { names: index.fields_of(0).iter().map(name).collect(), bytes })
    }

    fn read(&mut self, count: usize) -> Result {
        self.pending.reserve(count);
        let mut limited = self.stream.reader.by_ref().take(count as u64);
        self.at_end = limited.read_to_end(&mut self.pending).cannot("read", &self.stream.path)? < count;
        Ok(())
    }

    /// Reads on until the record at `start` is whole, and returns where it ends.
    fn split_first(&mut self, index: &mut FieldIndex, start: usize) -> Result<usize> {
        loop {
            match index.split(&self.pending, start, self.at_end) {
                Ending::At(end) if end - start <= MAX_RECORD => return Ok(end),
                Ending::Incomplete if self.pending.len() - start <= MAX_RECORD => {
                    self.read((self.pending.len() - start).max(1))?
                }
                Ending::BadQuote => return Err(self.error("has a quote that is not closed at the end of its field")),
                _ => return Err(self.error(&format!("is longer than {} MiB", MAX_RECORD >> 20))),
            }
        }
    }

    /// Makes an error about the next record.
    fn error(&self, fault: &str) -> RunError {
        let unit = if self.is_reject_file { "line" } else { "row" };
        RunError::new(format!("{}: {unit} {} {fault}", self.stream.path.display(), self.lines_read + 1))
    }

    fn take(&mut self, count: usize) -> Vec<u8> {
        self.stream.offset += count as u64;
        let rest = self.pending.split_off(count);
        std::mem::replace(&mut self.pending, rest)
    }
}

impl Framer for ResultFramer {
    fn next_chunk(&mut self, request: &FrameRequest<'_>) -> Result<Frames> {
        let mut index = FieldIndex::default();
        let mut records = Vec::new();
        let mut skipped_lines = 0;
        let mut start = 0;
        if !self.at_end && self.pending.len() < request.size {
            self.read(request.size)?;
        }
        loop {
            // A line end is up to two bytes.
            if records.is_empty() && !self.at_end && self.pending.len() - start < 2 {
                self.read(2)?;
            }
            let end = match self.pending[start..] {
                [] => break,
                [b'\r'] if !self.at_end => break,
                [b'\n' | b'\r', ..] if self.skips_empty_lines => {
                    start += if self.pending[start..].starts_with(b"\r\n") { 2 } else { 1 };
                    self.lines_read += 1;
                    skipped_lines += 1;
                    continue;
                }
                _ if records.is_empty() => self.split_first(&mut index, start)?,
                _ if start >= request.size => break,
                _ => match index.split(&self.pending, start, self.at_end) {
                    Ending::At(end) => end,
                    Ending::Incomplete | Ending::BadQuote => break,
                },
            };
            records.push(request.record(Extent::new(start, end), self.lines_read + 1));
            self.lines_read += if self.is_reject_file { count_lines(&self.pending[start..end]) } else { 1 };
            start = end;
        }
        let bytes = Arc::new(self.take(start));
        let decoder = Arc::new(ResultDecoder::new(bytes.clone(), &records, index));
        Ok(Frames { bytes, records, decoder, skipped_lines, is_last: self.at_end && self.pending.is_empty() })
    }

    fn offset(&self) -> u64 {
        self.stream.offset
    }
}

/// How many lines a record takes in a reject file.
pub fn count_lines(record: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', record).count() as u64 + u64::from(!record.ends_with(b"\n"))
}
