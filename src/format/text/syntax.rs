//! What a text format implements to be read.

use std::sync::{Arc, OnceLock};

use super::chunk::TextChunk;
use super::excess::Excess;
use super::index::FrameIndex;
use super::line_ends;
use crate::batch::{Extent, RecordTypeId, short_fingerprint};
use crate::hierarchy::decoder::Decoder;
use crate::io::Encoding;

/// Says where the records and fields of one file's text are. The text is UTF-8, apart from bytes that could not be decoded.
///
/// The format makes one when it opens a file. The framer then calls [`split`](Self::split) on successive parts of the
/// text, perhaps on several at once and perhaps twice on one, so it may keep no state. Each chunk that results goes to
/// [`decoder`](Self::decoder).
pub trait Syntax: Sized + Send + Sync + 'static {
    type Decoder: TextDecoder;

    /// Adds to `index` the records that start from `start` up to `limit`, and returns the offset after the last whole
    /// one. Unless `at_end`, more text follows. [`FrameIndex::split_lines`] does this where each line is a record.
    fn split(
        &self,
        text: &[u8],
        start: usize,
        limit: usize,
        at_end: bool,
        index: &mut FrameIndex,
    ) -> Result<usize, Excess>;

    fn decoder(self: Arc<Self>, chunk: TextChunk) -> Self::Decoder;

    /// As [`FileCodec::is_like`](crate::format::FileCodec::is_like).
    fn is_like(&self, _other: &Self) -> bool {
        false
    }

    /// Whether a line may continue the record above it, so that a record is not whole until the next is in sight.
    fn has_continuations(&self) -> bool {
        false
    }

    /// What looks at each chunk in order before it is decoded, if anything does.
    fn frame_check(self: Arc<Self>) -> Option<Box<dyn FrameCheck>> {
        None
    }

    /// The lines, without their ends, that must follow so many records in a valid file.
    fn filler(&self, _records: u64) -> Vec<String> {
        Vec::new()
    }

    /// As [`FileCodec::is_framing_fault`](crate::format::FileCodec::is_framing_fault).
    fn is_framing_fault(&self, _code: &[u8]) -> bool {
        false
    }

    /// Why the file cannot be read in pieces, if it cannot.
    fn obstacle_to_cutting(&self) -> Option<&'static str> {
        None
    }

    /// Whether a line end may be a part of a value.
    fn may_span_lines(&self) -> bool {
        false
    }

    /// Whether the [`FrameCheck`] can judge a record, and those below it, without having seen the one above.
    fn may_start_piece(&self, _record: &[u8]) -> bool {
        true
    }

    /// Adds to `index` bytes that are known to be one record.
    fn split_one(&self, text: &[u8], bytes: Extent, index: &mut FrameIndex) {
        let start = bytes.start as usize;
        let end = bytes.end as usize;
        // A limit just past the start spares a syntax the cost of setting up for many records.
        let limit = if self.has_continuations() { end } else { end.min(start + 1) };
        index.keep_one(bytes, |index| _ = self.split(&text[..end], start, limit, true, index));
    }
}

/// A decoder that can also tell a file's last line from one that was cut.
///
/// Many files leave out empty fields at the end of a line, so a short line is normally read as if it had them. But if
/// the last line is the only short one of its type, it may have been cut, or be a footer.
pub trait TextDecoder: Decoder + 'static {
    /// False only if it is known that no new record of the chunk is short.
    fn may_have_short_records(&self) -> bool {
        false
    }

    /// Whether a short record is to be rejected if it turns out to be the file's last.
    fn looks_cut(&self, _record: u32, _kind: RecordTypeId, _is_only_short: bool) -> bool {
        false
    }
}

/// Looks at each chunk of a file in order, and may take lines out of it.
pub trait FrameCheck: Send {
    fn check(&mut self, text: &[u8], index: &mut FrameIndex, is_last: bool) -> Result<(), Conflict>;
}

/// Why a file cannot be read on.
pub enum Conflict {
    /// `lines_above` counts the lines of the chunk above the record that shows it.
    AtLine { lines_above: u32, message: String },
    /// The message follows the file's name.
    OfFile(String),
}

/// What the top of a text file has shown, whatever its format.
#[derive(Debug, PartialEq)]
pub struct TextFile {
    pub encoding: Encoding,
    /// The bytes above the first record: byte order mark, skipped lines and header row.
    pub preamble: Vec<u8>,
    /// The file's first line end, or nothing if its records have none.
    pub line_end: &'static str,
    /// Whether a CR with no LF after it ends a line. Otherwise it is part of a value.
    pub cr_ends_line: bool,
    /// Set where such a CR is part of a value only because the job does not say otherwise.
    pub doubts_lone_cr: bool,
    pub has_footer: bool,
    /// The bytes that `skip_footer` passes over. They are known once the file has been read to its end.
    pub footer: OnceLock<Vec<u8>>,
    /// Of a reject file: [`Excerpt::misframed`](crate::batch::Excerpt::misframed).
    pub misframed: Option<Arc<[u32]>>,
}

impl TextFile {
    pub fn new(encoding: Encoding) -> TextFile {
        TextFile {
            encoding,
            preamble: Vec::new(),
            line_end: "\n",
            cr_ends_line: true,
            doubts_lone_cr: false,
            has_footer: false,
            footer: OnceLock::new(),
            misframed: None,
        }
    }

    /// How many lines end in some of the file's bytes, and whether the last one does.
    #[inline]
    pub fn count_lines(&self, bytes: &[u8]) -> (u64, bool) {
        line_ends::count(self.encoding, self.cr_ends_line, bytes)
    }

    /// For a reject file, whether the first run rejected a record with this text for how it was framed.
    pub fn was_misframed(&self, text: &[u8]) -> Option<bool> {
        Some(self.misframed.as_ref()?.binary_search(&short_fingerprint(text)).is_ok())
    }
}
