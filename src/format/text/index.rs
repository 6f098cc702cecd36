//! Where the records and fields of some text are. Nothing is copied: a field is an extent of the text.

use super::excess::Excess;
use super::holes::{EmptyLine, EmptyLines};
use super::{line_ends, padding};
use crate::batch::Extent;
use crate::hierarchy::MAX_FIELDS;

/// Where one record is.
#[derive(Debug, Clone, Copy)]
pub struct Frame {
    /// The record's bytes, with its line end.
    pub bytes: Extent,
    /// The position of the record's first field in [`FrameIndex::fields`].
    pub first: u32,
    /// The number of its fields, which is at least one.
    pub count: u16,
    /// Whether the last field opens a quote that does not close.
    pub bad_quote: bool,
    /// How many lines of the text stand above it.
    pub line: u32,
}

/// The records of a chunk, and what was noticed in splitting them.
#[derive(Debug, Default)]
pub struct FrameIndex {
    pub frames: Vec<Frame>,
    pub fields: Vec<Extent>,
    /// Lines of only spaces, padding and empty fields, which have no frame.
    pub blank: u32,
    pub lines: u32,
    /// No frame has more fields than this.
    pub widest: usize,
    pub has_bad_quote: bool,
    /// Whether some record has a line end inside a value.
    pub has_multiline: bool,
    /// Whether the text has a CR that ends no line.
    pub has_lone_cr: bool,
    /// Whether the text has any [`padding`].
    pub has_padding: bool,
    /// Whether some record below a header row of several names has only one field.
    pub has_single_field: bool,
    pub may_have_doubled_quote: bool,
    /// Whether some value may hold the delimiter, a quote or a line end. Known only where the dialect has a quote.
    pub may_hide_marks: bool,
}

impl FrameIndex {
    /// Empties the index, but keeps its memory.
    pub fn clear(&mut self) {
        self.frames.clear();
        self.fields.clear();
        *self = FrameIndex {
            frames: std::mem::take(&mut self.frames),
            fields: std::mem::take(&mut self.fields),
            ..FrameIndex::default()
        };
    }

    /// As [`Syntax::split`](super::Syntax::split), for a format in which a record is one line. Blank lines are passed
    /// over.
    ///
    /// `find_end` gives the length of the first line of some text, usually by [`line_ends::find`]. `split_fields` is given
    /// a line without its end, and adds the extents of its fields. If it adds none, the line counts as blank.
    pub fn split_lines(
        &mut self,
        text: &[u8],
        starts: std::ops::Range<usize>,
        at_end: bool,
        find_end: impl Fn(&[u8]) -> Option<usize>,
        split_fields: impl Fn(Extent, &mut Vec<Extent>),
    ) -> Result<usize, Excess> {
        let mut start = starts.start;
        let mut empty_lines = EmptyLines::new(text, at_end);
        let limit = starts.end.min(text.len());
        // The text from `start` to here is known to have no CR.
        let mut free_of_cr = start;
        while start < limit {
            let rest = &text[start..];
            let length = find_end(rest).unwrap_or(rest.len());
            let Some(line_end) = line_ends::length_at(rest, length, at_end)? else { break };
            let line = padding::trim_end(&rest[..length]);
            let first = self.fields.len();
            let content = Extent::new(start + padding::file_marks(line), start + line.len());
            if !text[content.range()].trim_ascii().is_empty() {
                split_fields(content, &mut self.fields);
            }
            match self.fields.len() - first {
                0 => match empty_lines.classify(start, start + length + line_end) {
                    EmptyLine::Blank => self.blank += 1,
                    EmptyLine::Hole => {
                        self.fields.push(Extent::new(start, start));
                        self.push_frame(Extent::new(start, start + length + line_end), first, false);
                    }
                    EmptyLine::Undecided => break,
                },
                1..=MAX_FIELDS => {
                    let end = start + line.len();
                    if free_of_cr < end {
                        let searched = &text[start..end.max(limit)];
                        free_of_cr = start + memchr::memchr(b'\r', searched).unwrap_or(searched.len());
                        self.has_lone_cr |= free_of_cr < end;
                    }
                    self.push_frame(Extent::new(start, start + length + line_end), first, false);
                }
                _ => return Err(Excess::Fields),
            }
            self.lines += 1;
            start += length + line_end;
        }
        self.has_padding |= padding::find(&text[starts.start..start]).is_some();
        Ok(start)
    }

    /// Calls `split`, and then makes sure that it has added exactly one frame, for `bytes`, and has counted no lines.
    pub(super) fn keep_one(&mut self, bytes: Extent, split: impl FnOnce(&mut FrameIndex)) {
        let frames = self.frames.len();
        let FrameIndex { blank, lines, .. } = *self;
        split(self);
        if self.frames.len() == frames {
            self.fields.push(Extent { start: bytes.start, end: bytes.start });
            self.push_frame(bytes, self.fields.len() - 1, false);
        }
        self.frames.truncate(frames + 1);
        self.blank = blank;
        self.lines = lines;
    }

    #[inline]
    pub fn fields_of(&self, frame: &Frame) -> &[Extent] {
        &self.fields[frame.first as usize..][..frame.count.into()]
    }

    /// A missing field is empty.
    #[inline]
    pub fn field(&self, frame: &Frame, position: usize) -> Extent {
        if position < frame.count.into() { self.fields[frame.first as usize + position] } else { Extent::default() }
    }

    /// From one field to the end of the last.
    #[inline]
    pub fn rest(&self, frame: &Frame, position: usize) -> Extent {
        let fields = self.fields_of(frame);
        let ends = fields.get(position).zip(fields.last());
        ends.map_or(Extent::default(), |(first, last)| Extent { start: first.start, end: last.end })
    }

    /// One field of each of `frames`.
    pub fn column(&self, frames: &[u32], position: usize) -> Vec<Extent> {
        self.pick_fields(frames, position, |first, _| *first)
    }

    /// From one field to the end of the last, for each of `frames`.
    pub fn rests(&self, frames: &[u32], position: usize) -> Vec<Extent> {
        self.pick_fields(frames, position, |first, last| Extent { start: first.start, end: last.end })
    }

    /// `pick` is given each frame's field at `position`, if it has one, and its last.
    #[inline(always)]
    fn pick_fields(&self, frames: &[u32], position: usize, pick: impl Fn(&Extent, &Extent) -> Extent) -> Vec<Extent> {
        let all_frames = &self.frames[..];
        let fields = &self.fields[..];
        let mut extents = vec![Extent::default(); frames.len()];
        for (extent, &index) in extents.iter_mut().zip(frames) {
            let frame = &all_frames[index as usize];
            let first = frame.first as usize;
            let wanted = first + position;
            let end = first + frame.width();
            if wanted < end && end <= fields.len() {
                *extent = pick(&fields[wanted], &fields[end - 1]);
            }
        }
        extents
    }

    /// Makes a frame of the fields from `first` on.
    #[inline(always)]
    pub fn push_frame(&mut self, bytes: Extent, first: usize, bad_quote: bool) {
        let count = self.fields.len() - first;
        self.widest = self.widest.max(count);
        self.has_bad_quote |= bad_quote;
        self.frames.push(Frame { bytes, first: first as u32, count: count as u16, bad_quote, line: self.lines });
    }
}

impl Frame {
    #[inline]
    pub fn width(&self) -> usize {
        self.count.into()
    }
}
