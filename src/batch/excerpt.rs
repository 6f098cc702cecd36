//! What is known of a reject file that is read in place of its source.

use std::fmt::Debug;
use std::sync::{Arc, OnceLock};

use super::{FileStamp, RunStamp, Type};

/// What the run that wrote a reject file found out about its source.
#[derive(Debug, Default)]
pub struct Excerpt {
    /// The run that read the source.
    pub night: RunStamp,
    /// That run's `--now`, unless the replay is given another.
    pub now: i64,
    pub delimiter: Vec<u8>,
    pub usual_width: usize,
    pub stamp: Option<FileStamp>,
    /// The source's columns, where its files named them.
    pub columns: Vec<(String, Type)>,
    /// The [`short_fingerprint`]s of the records that were rejected for how they were framed, in sorted order.
    pub misframed: Arc<[u32]>,
    /// Whether trailers that failed are taken as they are.
    pub accepts_controls: bool,
    /// Whether the operator has overridden the refusals.
    pub is_forced: bool,
    /// This is set once the file's records have been matched with those that were written.
    pub marks: OnceLock<Box<dyn Marks>>,
}

/// Knows the records of a reject file as it now stands. Any thread may ask about any line, in any order.
pub trait Marks: Debug + Send + Sync {
    fn mark(&self, line: u64) -> RecordMark;
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RecordMark {
    pub line: u64,
    /// The record's line in the source, or 0 if it was added to the reject file later.
    pub source_line: u64,
    /// Whether the record is there only for the sake of other records. Its row, if it has one, has been delivered.
    pub is_context: bool,
    /// Whether the record is a trailer whose controls were right, or were computed.
    pub is_computed: bool,
    /// Whether the record has another text than it was rejected with, or was added.
    pub is_changed: bool,
}

impl Excerpt {
    pub fn mark(&self, line: u64) -> RecordMark {
        self.marks.get().map_or(RecordMark::default(), |marks| marks.mark(line))
    }
}

/// Tells a record's text from others', whatever line ends an editor gives it. It is stored, so it must never change.
///
/// The low half is the 32-bit FNV-1a hash, which is all that version 1 of the state file has. The high half is that of
/// the 64-bit FNV-1a hash.
#[inline]
pub fn fingerprint(text: &[u8]) -> u64 {
    let mut short: u32 = 0x811c_9dc5;
    let mut long: u64 = 0xcbf2_9ce4_8422_2325;
    for &byte in text.trim_ascii_end().iter().filter(|byte| !matches!(byte, b'\r' | b'\n')) {
        short = (short ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        long = (long ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    }
    (long & !u64::from(u32::MAX)) | u64::from(short)
}

/// The low half of a [`fingerprint`].
pub fn short_fingerprint(text: &[u8]) -> u32 {
    fingerprint(text) as u32
}
