//! Splits the next chunks of a file on the workers, on the guess that every line end ends a record.
//!
//! The text stays in the window until the framer takes the chunk. If a guess was wrong, the chunks after it are simply
//! dropped, and fewer are guessed at until the guesses are right again.

use std::sync::Arc;

use super::chunk::SpareIndexes;
use super::index::FrameIndex;
use super::syntax::Syntax;
use super::window::TextWindow;
use crate::batch::Record;
use crate::diagnostic::Result;
use crate::format::FrameRequest;
use crate::hierarchy::MAX_RECORD;
use crate::workers::{Pipeline, Workers};

/// The room that is left after a chunk's text and records, for the headers that are carried into it.
const SPARE_BYTES: usize = 512;
const SPARE_RECORDS: usize = 8;

/// Whole records from the start of the window.
pub struct SplitText {
    pub text: Vec<u8>,
    pub index: FrameIndex,
    /// A record for each frame, if so many lines stand above the text.
    pub records: Option<(u64, Vec<Record>)>,
}

pub struct SplitAhead {
    /// Each chunk comes with the length that was guessed for it.
    chunks: Pipeline<(usize, SplitText)>,
    /// The length of all those chunks, and the guess at the number of lines above their end.
    bytes: usize,
    lines: u64,
    /// How many chunks to have under way.
    wanted: usize,
}

impl SplitAhead {
    pub fn new(workers: &Workers) -> SplitAhead {
        SplitAhead { chunks: Pipeline::new(workers), bytes: 0, lines: 0, wanted: 1 }
    }

    /// Returns the next chunk, above which `lines` stand, unless the framer must split that itself.
    pub fn next<S: Syntax>(
        &mut self,
        (window, lines): (&mut TextWindow, u64),
        syntax: &Arc<S>,
        spare: &SpareIndexes,
        request: &FrameRequest<'_>,
    ) -> Result<Option<SplitText>> {
        let workers = request.workers.count();
        let size = request.size.min(MAX_RECORD / workers);
        if self.chunks.is_empty() {
            self.lines = lines;
        }
        while self.chunks.len() < self.wanted {
            window.fill(self.bytes + size + size / 8)?;
            let rest = &window.text()[self.bytes..];
            let Some(line_end) = rest.get(size..).and_then(|after| memchr::memchr(b'\n', after)) else { break };
            self.submit(&rest[..=size + line_end], syntax.clone(), spare.take(), request.file);
        }
        let Some((guess, split)) = self.chunks.pop() else { return Ok(None) };
        self.bytes -= guess;
        self.wanted = workers.min(2 * self.wanted);
        if split.text.len() < guess {
            self.chunks.clear();
            self.bytes = 0;
            self.wanted = 1;
        }
        Ok((!split.text.is_empty()).then_some(split))
    }

    fn submit<S: Syntax>(&mut self, lines: &[u8], syntax: Arc<S>, mut index: FrameIndex, file: u32) {
        let mut text = Vec::with_capacity(lines.len() + SPARE_BYTES);
        text.extend_from_slice(lines);
        let lines_above = self.lines;
        self.bytes += text.len();
        self.lines += memchr::memchr_iter(b'\n', &text).count() as u64;
        self.chunks.submit(move || {
            let guess = text.len();
            text.truncate(syntax.split(&text, 0, guess, false, &mut index).unwrap_or(0));
            let records = Some((lines_above, records_of(&index, lines_above, file)));
            (guess, SplitText { text, index, records })
        });
    }
}

/// Returns a record for each frame of a text that has `lines_above` it.
pub fn records_of(index: &FrameIndex, lines_above: u64, file: u32) -> Vec<Record> {
    let mut records = Vec::with_capacity(index.frames.len() + SPARE_RECORDS);
    let line = |lines_in_text: u32| lines_above + u64::from(lines_in_text) + 1;
    records.extend(index.frames.iter().map(|frame| Record {
        bytes: frame.bytes,
        line: line(frame.line),
        file,
        ..Record::NONE
    }));
    records
}
