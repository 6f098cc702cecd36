//! The short way for text with no quotes. Fields and lines come straight from the bits of the scan, so nothing
//! branches on what a mark is. Whatever this cannot take, it leaves to the state machine.

use super::{Excess, Frame, Split, Splitter};
use crate::batch::Extent;
use crate::format::MAX_FIELDS;
use crate::format::scan::{bits_of, padded, take_lowest};

/// The most text that is framed before the number of fields in a line is looked at.
const MAX_WINDOW: usize = 1 << 20;

impl Splitter<'_> {
    /// Frames the whole lines from `start` up to `limit` or the first quote, and gives the offset after them.
    pub(super) fn plain_lines(&self, text: &[u8], start: usize, limit: usize, split: &mut Split) -> usize {
        let (&[delimiter], Some(window)) =
            (&self.dialect.delimiter[..], text.get(start..limit.min(start + MAX_WINDOW)))
        else {
            return start;
        };
        let window =
            &window[..self.dialect.quote.and_then(|quote| memchr::memchr(quote, window)).unwrap_or(window.len())];
        let window = &window[..memchr::memrchr(b'\n', window).map_or(0, |last| last + 1)];
        let crs = memchr::memchr_iter(b'\r', window).count();
        let (old_frames, old_fields) = (split.frames.len(), split.fields.len());
        let (lines, widest) = frame(window, start, delimiter, split);

        let mut crlfs = 0;
        for frame in split.frames[old_frames..].iter().take_while(|_| crs > 0) {
            let last = &mut split.fields[frame.first as usize + frame.width().max(1) - 1];
            let has_cr = text[last.range()].ends_with(b"\r");
            (last.end, crlfs) = (last.end - u32::from(has_cr), crlfs + usize::from(has_cr));
        }
        if crlfs < crs || widest > MAX_FIELDS {
            split.frames.truncate(old_frames);
            split.fields.truncate(old_fields);
            return start;
        }
        let mut frames = std::mem::take(&mut split.frames);
        let is_blank = |frame: &Frame| self.is_blank(text, frame.bytes.start as usize, split.fields_of(frame));
        if frames[old_frames..].iter().any(|frame| self.may_be_blank(text[frame.bytes.start as usize])) {
            let blank = frames.extract_if(old_frames.., |frame| is_blank(frame)).count();
            split.blank += blank as u32;
        }
        (split.frames, split.lines) = (frames, split.lines + lines);
        start + window.len()
    }

    /// Frames each value as a record, even if it is blank. A line end in it is a plain character. On an error,
    /// `split.frames` has those before the value.
    pub fn cells(&self, data: &[u8], cells: impl Iterator<Item = Extent>, split: &mut Split) -> Result<(), Excess> {
        let (delimiter, is_short) = (self.dialect.delimiter[0], self.dialect.delimiter.len() == 1);
        let quote = self.dialect.quote.unwrap_or(b'\n');
        for cell in cells {
            let (start, inside) = (cell.start as usize, (1 << cell.len().min(16)) - 1);
            let block = data[start..]
                .first_chunk::<16>()
                .filter(|&block| is_short && cell.len() <= 16 && bits_of(block, quote) & inside == 0);
            let Some(block) = block else {
                self.cell(data, cell, split)?;
                continue;
            };
            let (mut ends, first, mut field) =
                (bits_of(block, delimiter) & inside | (inside + 1), split.fields.len(), start);
            while ends != 0 {
                let end = start + take_lowest(&mut ends);
                split.fields.push(Extent::new(field, end));
                field = end + 1;
            }
            let count = (split.fields.len() - first) as u16;
            split.frames.push(Frame { bytes: cell, first: first as u32, count, bad_quote: false, line: 0 });
        }
        Ok(())
    }
}

/// Frames `window`, which is at `start` in the text and ends in LF. Gives its lines, and the most fields in one.
fn frame(window: &[u8], start: usize, delimiter: u8, split: &mut Split) -> (u32, usize) {
    let (blocks, tail) = window.as_chunks::<64>();
    let (mut field, mut record, mut first) = (start, start, split.fields.len());
    let (mut line, mut widest) = (split.lines, 0);
    for (base, block) in (start..).step_by(64).zip(blocks.iter().chain([&padded(tail)])) {
        let inside = u64::MAX.checked_shr((base + 64).saturating_sub(start + window.len()) as u32).unwrap_or(0);
        let mut line_ends = bits_of(block, b'\n');
        let (marks, before) = ((line_ends | bits_of(block, delimiter)) & inside, split.fields.len());
        let mut ends = marks;
        split.fields.extend((0..marks.count_ones()).map(|_| {
            let end = base + take_lowest(&mut ends);
            Extent::new(std::mem::replace(&mut field, end + 1), end)
        }));
        split.frames.extend((0..line_ends.count_ones()).map(|_| {
            let after = before + (marks & (line_ends ^ (line_ends - 1))).count_ones() as usize;
            let next = base + take_lowest(&mut line_ends) + 1;
            let frame = Frame {
                bytes: Extent::new(record, next),
                first: first as u32,
                count: (after - first) as u16,
                bad_quote: false,
                line,
            };
            (widest, record, first, line) = (widest.max(after - first), next, after, line + 1);
            frame
        }));
    }
    (line - split.lines, widest)
}
