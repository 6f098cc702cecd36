//! Reads the fields of fixed-width records.

use std::ops::Range;
use std::sync::Arc;

use super::positions;
use super::syntax::{FixedSyntax, from_position};
use crate::batch::{Column, Extent, Purity, RecordTypeId, Rejects, Text, code};
use crate::diagnostic::quoted;
use crate::format::text::values::{ValueContext, decode_columns, read_column, rejected_among};
use crate::format::text::{Excess, FrameCheck, FrameIndex, Syntax, TextChunk, TextDecoder, holes, line_ends, padding};
use crate::hierarchy::MAX_FIELDS;
use crate::hierarchy::decoder::{Decoded, Decoder, OnBadValue, RepeatDecoder, Suspicion};
use crate::hierarchy::editor::Editor;
use crate::hierarchy::fields::{FieldSpec, Shape};
use crate::simd::map_wide;

pub struct FixedDecoder {
    pub syntax: Arc<FixedSyntax>,
    pub chunk: TextChunk,
    /// What a writer may assume of the text of any field.
    purity: Purity,
    /// Whether the text lacks the delimiter that most outputs have.
    lacks_comma: bool,
    /// Whether the text is ASCII and every line has just the width, so that none is short, overlong or glued to another.
    is_regular: bool,
}

impl Syntax for FixedSyntax {
    type Decoder = FixedDecoder;

    fn is_like(&self, other: &Self) -> bool {
        self == other
    }

    fn split(
        &self,
        text: &[u8],
        start: usize,
        limit: usize,
        at_end: bool,
        index: &mut FrameIndex,
    ) -> Result<usize, Excess> {
        self.split_records(text, start, limit, at_end, index)
    }

    fn decoder(self: Arc<Self>, chunk: TextChunk) -> FixedDecoder {
        let is_pure = memchr::memchr(b'"', &chunk.text).is_none() && !chunk.index.has_lone_cr;
        let purity = if is_pure { Purity::Line } else { Purity::Unknown };
        let has_width = |line: &Extent| line.len() == self.geometry.width;
        let is_regular = chunk.is_ascii && !chunk.index.has_padding && chunk.index.fields.iter().all(has_width);
        let lacks_comma = memchr::memchr(b',', &chunk.text).is_none();
        FixedDecoder { syntax: self, chunk, purity, lacks_comma, is_regular }
    }

    fn frame_check(self: Arc<Self>) -> Option<Box<dyn FrameCheck>> {
        Some(Box::new(self.unit_check()?))
    }

    fn filler(&self, records: u64) -> Vec<String> {
        self.geometry.filler_lines(records)
    }

    fn obstacle_to_cutting(&self) -> Option<&'static str> {
        self.is_unbroken.then_some("it has no line ends")
    }
}

impl FixedDecoder {
    /// A record without its line end and padding.
    #[inline]
    pub fn line(&self, record: u32) -> Extent {
        self.chunk.index.field(self.chunk.frame(record), 0)
    }

    /// Some positions of a record, as far as it goes.
    #[inline]
    pub fn slice(&self, record: u32, at: &Range<usize>) -> Extent {
        positions::slice(&self.chunk.text, self.line(record), at, self.chunk.is_ascii, self.syntax.geometry.bytes_in)
    }

    /// The same positions of each of some `lines`.
    fn slices(&self, lines: &[Extent], at: &Range<usize>) -> Vec<Extent> {
        let slice =
            |line, is_ascii| positions::slice(&self.chunk.text, line, at, is_ascii, self.syntax.geometry.bytes_in);
        if self.chunk.is_ascii {
            map_wide(lines, |line| slice(line, true))
        } else {
            lines.iter().map(|&line| slice(line, false)).collect()
        }
    }

    #[inline]
    pub fn text_at(&self, record: u32, at: &Range<usize>) -> &[u8] {
        &self.chunk.text[self.slice(record, at).range()]
    }

    /// Whether a record has at least so many positions, which are more than none.
    pub fn reaches(&self, record: u32, width: usize) -> bool {
        !self.slice(record, &(width - 1..width)).is_empty()
    }

    /// A field without the spaces around it, if the job trims those.
    #[inline]
    pub fn trimmed(&self, field: Extent) -> Extent {
        if self.syntax.trim { padding::trim(&self.chunk.text, field) } else { field }
    }

    /// As [`holes::has_hole`]. In a record that has just its width, NULs are the values of empty fields.
    pub fn has_hole(&self, record: u32) -> bool {
        if !self.chunk.index.has_padding {
            return false;
        }
        let content = &self.chunk.text[self.chunk.content(record).range()];
        let content = &content[padding::file_marks(content)..];
        let fills_width = positions::fills_in_either_unit(content, self.syntax.geometry.width, self.chunk.encoding);
        let may_start_file = || {
            let outline = self.syntax.outlines.by_tag(|at| self.text_at(record, at).trim_ascii());
            outline.is_some_and(|outline| outline.starts_file)
        };
        (!fills_width || self.line(record).is_empty())
            && holes::has_hole(self.chunk.record_text(record), may_start_file)
    }

    fn column(&self, spec: &FieldSpec, mut fields: Vec<Extent>, on_bad_value: OnBadValue<'_>) -> Column {
        // Digits with zeros or spaces before them fill their place. If the line ends inside it, some are missing.
        let width = spec.at.as_ref().filter(|_| spec.value_format.kind().is_number()).map_or(0, Range::len);
        for (row, field) in fields.iter().enumerate().filter(|(_, field)| field.len() < width) {
            let value = &self.chunk.text[field.range()];
            if value.last().is_some_and(u8::is_ascii_digit)
                && (spec.value_format.is_implied() || (value.len() > 1 && matches!(value[0], b'0' | b' ')))
            {
                let message = || format!("{} {} is cut short by the end of the line", spec.name, quoted(value));
                on_bad_value(row, code::BAD_VALUE, value, &message);
            }
        }
        let is_trimmed = self.syntax.trim && !spec.is_rest();
        if is_trimmed {
            padding::trim_all(&self.chunk.text, &mut fields);
        }
        let purity = match self.purity {
            Purity::Line if is_trimmed && self.lacks_comma => Purity::TrimmedField(b','),
            purity => purity,
        };
        let text = Text { data: self.chunk.text.clone(), extents: fields, purity };
        let context = ValueContext { may_be_garbled: self.chunk.is_garbled, ..ValueContext::default() };
        read_column(spec, text, context, on_bad_value)
    }

    fn reject_overlong(&self, record: u32, rejects: &mut Rejects) {
        let width = self.syntax.geometry.width;
        let extra = self.text_at(record, &from_position(width)).trim_ascii();
        if !extra.is_empty() {
            let message =
                format!("{} stands past the width of {width}; the fields before it may have moved", quoted(extra));
            rejects.add(record, code::TOO_MANY_FIELDS, "", extra, &message);
        }
    }
}

impl Decoder for FixedDecoder {
    fn text(&self, record: u32) -> &[u8] {
        self.chunk.record_text(record)
    }

    fn reject_unreadable<'a>(
        &self,
        records: &mut dyn Iterator<Item = u32>,
        shape_of: &dyn Fn(u32) -> Option<&'a Shape>,
        rejects: &mut Rejects,
    ) {
        let may_be_ambiguous = self.may_have_ambiguous_records();
        if !self.chunk.is_garbled && !may_be_ambiguous && !self.chunk.index.has_padding {
            return;
        }
        for record in records {
            // A byte that is no character leaves all later positions in doubt, whichever field it is in.
            let line = &self.chunk.text[self.trimmed(self.line(record)).range()];
            if self.has_hole(record) {
                holes::reject(record, rejects);
            } else if self.chunk.is_garbled && str::from_utf8(line).is_err() {
                self.chunk.reject_garbled(record, "", line, rejects);
            } else if may_be_ambiguous {
                self.reject_if_ambiguous(record, shape_of(record), rejects);
            }
        }
    }

    fn decode(&self, shape: &Shape, records: &[u32], rejects: &mut Rejects) -> Decoded {
        let was_rejected = rejected_among(records, rejects);
        let lines = self.chunk.index.column(records, 0);
        let decoded = decode_columns(shape, records, rejects, |spec, _, on_bad_value| {
            self.column(spec, self.slices(&lines, &spec.at.clone().unwrap_or_default()), on_bad_value)
        });
        if shape.width.is_some() && !self.is_regular {
            for (_, &record) in records.iter().enumerate().filter(|&(row, _)| !was_rejected(row)) {
                self.reject_overlong(record, rejects);
            }
        }
        decoded
    }

    #[inline]
    fn is_short(&self, record: u32, kind: RecordTypeId) -> bool {
        self.syntax
            .complete_widths
            .get(usize::from(kind))
            .is_some_and(|&width| width > 0 && !self.reaches(record, width))
    }

    fn editor(&self) -> &dyn Editor {
        self
    }

    #[inline]
    fn tag(&self, record: u32, at: &Range<usize>) -> Option<&[u8]> {
        Some(self.text_at(record, at).trim_ascii())
    }

    fn may_hide_headers(&self, kinds: &[RecordTypeId]) -> bool {
        !self.is_regular && (0..).zip(kinds).any(|(record, &kind)| self.glued_header(record, kind).is_some())
    }

    fn hidden_header(&self, record: u32, kind: RecordTypeId) -> Option<Suspicion> {
        self.glued_header(record, kind)
    }

    fn line_count(&self, record: u32) -> u64 {
        line_ends::count_filled(self.text(record), !self.chunk.index.has_lone_cr)
    }

    fn repeats(&self) -> Option<&dyn RepeatDecoder> {
        Some(self)
    }
}

/// The values of a repeated field follow each other, and the other fields keep their positions.
impl RepeatDecoder for FixedDecoder {
    fn capacity(&self, _: u32, field: &FieldSpec, _: usize) -> usize {
        let room = |at: &Range<usize>| self.syntax.geometry.width.saturating_sub(at.start) / at.len();
        field.at.as_ref().map_or(0, room).min(MAX_FIELDS)
    }

    fn decode_values(
        &self,
        field: &FieldSpec,
        _: usize,
        records: &[u32],
        counts: &[usize],
        on_bad_value: OnBadValue<'_>,
    ) -> Column {
        let first = field.at.clone().unwrap_or_default();
        let value = |record, number: usize| {
            let shift = number * first.len();
            self.slice(record, &(first.start + shift..first.end + shift))
        };
        let values = records
            .iter()
            .zip(counts)
            .flat_map(|(&record, &count)| (0..count).map(move |number| value(record, number)));
        self.column(field, values.collect(), on_bad_value)
    }

    fn decode_after(&self, shape: &Shape, records: &[u32], _: &[usize], rejects: &mut Rejects) -> Decoded {
        self.decode(shape, records, rejects)
    }
}

impl TextDecoder for FixedDecoder {
    fn may_have_short_records(&self) -> bool {
        !self.is_regular || self.syntax.complete_widths.iter().any(|&width| width > self.syntax.geometry.width)
    }

    fn looks_cut(&self, record: u32, kind: RecordTypeId, is_only_short: bool) -> bool {
        let text = self.text(record);
        let is_cut = |at: &Range<usize>| !self.slice(record, at).is_empty() && !self.reaches(record, at.end);
        self.syntax.file.was_misframed(text).unwrap_or_else(|| {
            !line_ends::is_ended(text) && (is_only_short || self.syntax.numbers[usize::from(kind)].iter().any(is_cut))
        })
    }
}
