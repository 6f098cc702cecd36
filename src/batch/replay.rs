//! What is known of a reject file that is read in place of its source.

use std::sync::OnceLock;

use super::Stamp;

/// What the run that wrote it found out about the source.
#[derive(Debug, Default)]
pub struct Replay {
    pub delimiter: Vec<u8>,
    pub usual_width: usize,
    pub stamp: Option<Stamp>,
    /// The source's columns, where its files named them.
    pub columns: Vec<String>,
    /// The [`fingerprint`]s of the records that had a quote which does not close, in order.
    pub broken_quotes: Vec<u32>,
    /// Whether trailers that failed are taken as they are.
    pub accepts_controls: bool,
    /// For each of its records as it now stands, in order.
    pub marks: OnceLock<Vec<Mark>>,
    /// The fingerprints of what this replay and earlier ones were given, in order.
    pub given: OnceLock<Vec<u32>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark {
    pub line: u64,
    /// 0 for a record that was added since.
    pub source_line: u64,
    /// It stands there for the sake of other records. Its own row, if it has one, has been delivered.
    pub is_context: bool,
    /// It is a trailer whose controls were right, or were computed.
    pub is_computed: bool,
    pub is_changed: bool,
}

impl Replay {
    pub fn mark(&self, line: u64) -> Mark {
        let marks = self.marks.get().map_or(&[][..], Vec::as_slice);
        marks.binary_search_by_key(&line, |mark| mark.line).map_or(Mark::default(), |at| marks[at])
    }
}

/// Tells a record's text from others', whatever line ends an editor gives it. It is stored, so it is FNV-1a for good.
#[inline]
pub fn fingerprint(text: &[u8]) -> u32 {
    let bytes = text.trim_ascii_end().iter().filter(|byte| !matches!(byte, b'\r' | b'\n'));
    bytes.fold(0x811c_9dc5, |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
