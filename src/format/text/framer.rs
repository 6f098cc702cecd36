//! The framer of any text format.
//!
//! A file in another encoding than UTF-8 is split as UTF-8, and each record's bounds are then mapped back to the raw
//! bytes, which are what leaves the framer. With several workers, chunks are split [ahead](super::ahead).

use std::sync::Arc;

use super::ahead::{SplitAhead, SplitText, records_of};
use super::chunk::{SpareIndexes, TextChunk};
use super::excess::Excess;
use super::index::FrameIndex;
use super::line_ends;
use super::syntax::{Conflict, FrameCheck, Syntax, TextDecoder, TextFile};
use super::window::TextWindow;
use crate::batch::{Extent, Placement, Record};
use crate::diagnostic::{Result, RunError};
use crate::format::{FrameRequest, Framer, Frames};
use crate::hierarchy::MAX_RECORD;
use crate::hierarchy::decoder::Decoder;
use crate::io::Encoding;
use crate::io::charset::decode;

pub struct TextFramer<S: Syntax> {
    file: Arc<TextFile>,
    syntax: Arc<S>,
    window: TextWindow,
    /// The lines above the next chunk.
    lines: u64,
    /// False where another framer goes on from the end of this one's bytes.
    ends_file: bool,
    check: Option<Box<dyn FrameCheck>>,
    /// This is set if there are workers.
    ahead: Option<SplitAhead>,
    spare: SpareIndexes,
    /// The last chunk's decoder, until that chunk has been inspected.
    decoder: Option<Arc<S::Decoder>>,
    /// For each record type, how many of its records were short.
    short_counts: Vec<u64>,
}

impl<S: Syntax> TextFramer<S> {
    pub fn new(file: Arc<TextFile>, syntax: Arc<S>, window: TextWindow, lines: u64, ends_file: bool) -> TextFramer<S> {
        TextFramer {
            check: syntax.clone().frame_check(),
            file,
            syntax,
            window,
            lines,
            ends_file,
            ahead: None,
            spare: SpareIndexes::default(),
            decoder: None,
            short_counts: Vec::new(),
        }
    }

    /// Returns the next records, which a worker may have split already.
    fn next_text(&mut self, request: &FrameRequest<'_>) -> Result<SplitText> {
        let holds_back = request.needs_last || self.syntax.has_continuations();
        if request.workers.count() > 1 && !holds_back {
            let ahead = self.ahead.get_or_insert_with(|| SplitAhead::new(request.workers));
            if let Some(split) = ahead.next((&mut self.window, self.lines), &self.syntax, &self.spare, request)? {
                return Ok(split);
            }
        }
        let mut index = self.spare.take();
        let length = self.split_next(request.size, holds_back, &mut index)?;
        let mut text = Vec::with_capacity(length + request.carried.iter().map(|bytes| bytes.len()).sum::<usize>());
        text.extend_from_slice(&self.window.text()[..length]);
        Ok(SplitText { text, index, records: None })
    }

    /// Splits the next records, and returns their length. `holds_back` leaves the last record in sight for later.
    fn split_next(&mut self, size: usize, holds_back: bool, index: &mut FrameIndex) -> Result<usize> {
        let mut limit = size;
        let mut wanted = limit + limit / 64;
        loop {
            self.window.fill(wanted)?;
            let text = self.window.text();
            let length = self.split_up_to(limit, index)?;
            match index.frames[..] {
                _ if self.window.at_end() && length == text.len() => return Ok(length),
                _ if length == 0 => wanted = text.len() + text.len().clamp(1, MAX_RECORD / 2),
                [.., last] if holds_back && last.bytes.start > 0 => {
                    return self.split_up_to(last.bytes.start as usize, index);
                }
                [_] if holds_back && limit <= 4 * MAX_RECORD => {
                    limit = 2 * limit.max(length);
                    wanted = 2 * wanted.max(length);
                }
                _ => return Ok(length),
            }
        }
    }

    fn split_up_to(&self, limit: usize, index: &mut FrameIndex) -> Result<usize> {
        index.clear();
        let length = self.syntax.split(self.window.text(), 0, limit, self.window.at_end(), index);
        length.map_err(|excess: Excess| {
            self.error(Conflict::AtLine { lines_above: index.lines, message: excess.to_string() })
        })
    }

    fn error(&self, conflict: Conflict) -> RunError {
        let path = self.window.path().display();
        RunError::of_row(match conflict {
            Conflict::AtLine { lines_above, message } => {
                format!("{path} line {}: {message}", self.lines + u64::from(lines_above) + 1)
            }
            Conflict::OfFile(message) => format!("{path} {message}"),
        })
    }

    /// Fails if a file in another encoding starts within the next `length` bytes of text.
    fn refuse_foreign_bom(&self, length: usize) -> Result {
        let Some((offset, marked)) = self.window.find_foreign_bom(length) else { return Ok(()) };
        let (lines_above, _) = line_ends::count(Encoding::UTF_8, self.file.cr_ends_line, &self.window.text()[..offset]);
        let message = format!(
            "this line has the byte order mark of {marked}, but the file's encoding is {}, as when files are joined; \
             read those files separately, or save them in one encoding",
            self.file.encoding.name()
        );
        Err(self.error(Conflict::AtLine { lines_above: lines_above as u32, message }))
    }

    /// The records of `index`, with their bounds in the raw bytes. Those that a worker has `guessed` serve if it was right.
    fn records(&self, index: &FrameIndex, guessed: Option<(u64, Vec<Record>)>, file: u32) -> Vec<Record> {
        let guessed = guessed.filter(|(lines, records)| *lines == self.lines && records.len() == index.frames.len());
        let mut records = guessed.map_or_else(|| records_of(index, self.lines, file), |(_, records)| records);
        if self.window.is_transcoded() {
            let mut raw_offset = self.window.raw_offsets();
            for Record { bytes, .. } in &mut records {
                *bytes = Extent::new(raw_offset(bytes.start as usize), raw_offset(bytes.end as usize));
            }
        }
        records
    }

    /// Looks ahead without consuming anything.
    fn only_blank_lines_remain(&mut self) -> Result<bool> {
        let mut index = FrameIndex::default();
        let mut start = 0;
        loop {
            let text = self.window.text();
            let at_end = self.window.at_end();
            match self.syntax.split(text, start, text.len(), at_end, &mut index) {
                Ok(_) if index.frames.is_empty() && at_end => return Ok(true),
                Ok(end) if index.frames.is_empty() && end <= MAX_RECORD => start = end,
                _ => return Ok(false),
            }
            self.window.fill(2 * text.len() + 1)?;
        }
    }
}

impl<S: Syntax> Framer for TextFramer<S> {
    fn next_chunk(&mut self, request: &FrameRequest<'_>) -> Result<Frames> {
        let SplitText { mut text, mut index, records } = self.next_text(request)?;
        let length = text.len();
        let is_last = self.window.at_end() && length == self.window.text().len();
        self.refuse_foreign_bom(length)?;
        if let Some(check) = &mut self.check
            && let Err(conflict) = check.check(self.window.text(), &mut index, is_last && self.ends_file)
        {
            return Err(self.error(conflict));
        }
        let mut records = self.records(&index, records, request.file);
        self.lines += u64::from(index.lines);

        let is_transcoded = self.window.is_transcoded();
        let consumed = self.window.consume(length);
        let mut raw = is_transcoded.then(|| consumed.to_vec());
        for &header in request.carried {
            let start = text.len();
            match &mut raw {
                Some(raw) => {
                    raw.extend_from_slice(header);
                    decode(self.file.encoding, header, &mut text);
                }
                None => text.extend_from_slice(header),
            }
            self.syntax.split_one(&text, Extent::new(start, text.len()), &mut index);
            let end = raw.as_ref().unwrap_or(&text).len();
            records.push(request.record(Extent::new(end - header.len(), end), 0));
        }

        let mut skipped_lines = u64::from(index.blank);
        if is_last && self.file.has_footer {
            let (lines, is_ended) =
                self.file.count_lines(self.file.footer.get_or_init(|| self.window.footer().to_vec()));
            skipped_lines += lines + u64::from(!is_ended);
        }
        let text = Arc::new(text);
        let bytes = raw.map_or_else(|| text.clone(), Arc::new);
        let chunk = TextChunk::new(text, index, self.file.encoding, Some(self.spare.clone()));
        let decoder = self.decoder.insert(Arc::new(self.syntax.clone().decoder(chunk))).clone();
        Ok(Frames { bytes, records, decoder, skipped_lines, is_last })
    }

    fn inspect(&mut self, records: &mut [Record]) -> Result {
        let Some(decoder) = self.decoder.take().filter(|decoder| decoder.may_have_short_records()) else {
            return Ok(());
        };
        let mut last_short = None;
        for (index, record) in (0..).zip(&*records).filter(|(index, record)| decoder.is_short(*index, record.kind)) {
            let kind = usize::from(record.kind);
            self.short_counts.resize(self.short_counts.len().max(kind + 1), 0);
            self.short_counts[kind] += 1;
            last_short = Some(index);
        }
        if let Some(index) = last_short.filter(|&index| self.ends_file && index as usize + 1 == records.len())
            && let record = &mut records[index as usize]
            && record.place == Placement::Sound
            && decoder.looks_cut(index, record.kind, self.short_counts[usize::from(record.kind)] == 1)
            && self.only_blank_lines_remain()?
        {
            record.place = Placement::CutShort;
        }
        Ok(())
    }

    fn offset(&self) -> u64 {
        self.window.consumed
    }
}
