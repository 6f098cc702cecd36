//! A chunk of text whose records and fields have been found.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::index::{Frame, FrameIndex};
use crate::batch::{Extent, Rejects, code};
use crate::diagnostic::quoted;
use crate::io::Encoding;

const MAX_SPARE: usize = 32;

pub struct TextChunk {
    /// The chunk's bytes as UTF-8. A byte that the encoding lacks has become one that UTF-8 lacks.
    pub text: Arc<Vec<u8>>,
    /// It has a frame for each of the chunk's records.
    pub index: FrameIndex,
    pub encoding: Encoding,
    /// Whether any of the text is not UTF-8.
    pub is_garbled: bool,
    pub is_ascii: bool,
    spare: Option<SpareIndexes>,
}

/// The indexes of chunks that are done with, whose memory is used again.
#[derive(Clone, Default)]
pub(super) struct SpareIndexes(Arc<Mutex<Vec<FrameIndex>>>);

impl SpareIndexes {
    pub(super) fn take(&self) -> FrameIndex {
        let mut index = self.0.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        index.clear();
        index
    }
}

impl Drop for TextChunk {
    fn drop(&mut self) {
        if let Some(spare) = &self.spare {
            let mut spare = spare.0.lock().unwrap_or_else(PoisonError::into_inner);
            spare.push(std::mem::take(&mut self.index));
            spare.truncate(MAX_SPARE);
        }
    }
}

impl TextChunk {
    /// A chunk of one record in UTF-8, whose fields are not needed.
    pub fn of_record(text: &[u8]) -> TextChunk {
        let mut index = FrameIndex::default();
        index.keep_one(Extent::new(0, text.len()), |_| {});
        TextChunk::new(Arc::new(text.to_vec()), index, Encoding::UTF_8, None)
    }

    pub(super) fn new(
        text: Arc<Vec<u8>>,
        index: FrameIndex,
        encoding: Encoding,
        spare: Option<SpareIndexes>,
    ) -> TextChunk {
        let is_ascii = text.is_ascii();
        let is_garbled = !is_ascii && str::from_utf8(&text).is_err();
        TextChunk { text, index, encoding, is_garbled, is_ascii, spare }
    }

    #[inline]
    pub fn frame(&self, record: u32) -> &Frame {
        &self.index.frames[record as usize]
    }

    /// A record with its line end.
    #[inline]
    pub fn record_text(&self, record: u32) -> &[u8] {
        &self.text[self.frame(record).bytes.range()]
    }

    /// A record without its line end.
    pub fn content(&self, record: u32) -> Extent {
        let line_end = self.record_text(record).iter().rev().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        let bytes = self.frame(record).bytes;
        Extent { end: bytes.end - line_end as u32, ..bytes }
    }

    /// Where a part of the chunk's text is within a record's text.
    pub fn span(&self, record: u32, part: Extent) -> Range<usize> {
        let start = self.frame(record).bytes.start;
        part.start.saturating_sub(start) as usize..part.end.saturating_sub(start) as usize
    }

    /// Rejects a record because `value`, in the field `name`, has bytes that the encoding lacks.
    pub fn reject_garbled(&self, record: u32, name: &str, value: &[u8], rejects: &mut Rejects) {
        let encoding = self.encoding.name();
        let example = self.encoding.superset().map_or(String::new(), |name| format!(", such as {name}"));
        let message = format!(
            "{} has bytes that are not {encoding}; save the file as {encoding}, or set `encoding` to the file's own{example}",
            quoted(value)
        );
        rejects.add(record, code::BAD_ENCODING, name, value, &message);
    }
}
