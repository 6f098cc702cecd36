//! Reads the fields of delimited records.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::fields::{Fields, Plainness};
use super::header_rows::HeaderCheck;
use super::split::Splitter;
use super::syntax::DelimitedSyntax;
use super::{ambiguous, footers, hidden_headers};
use crate::batch::{Column, Extent, RecordTypeId, Rejects, code};
use crate::format::text::{Excess, Frame, FrameCheck, FrameIndex, Syntax, TextChunk, TextDecoder, holes, line_ends};
use crate::hierarchy::decoder::{Decoded, Decoder, OnBadValue, RepeatDecoder, Suspicion};
use crate::hierarchy::editor::Editor;
use crate::hierarchy::fields::{FieldSpec, Shape};
use crate::hierarchy::tree::{Hierarchy, UNKNOWN};
use crate::simd::positions_of;

pub struct DelimitedDecoder {
    pub syntax: Arc<DelimitedSyntax>,
    pub chunk: TextChunk,
    plainness: Plainness,
    /// Set once it is known that each new record has just the fields of its type, which spares a second look.
    is_regular: AtomicBool,
}

impl Syntax for DelimitedSyntax {
    type Decoder = DelimitedDecoder;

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
        Splitter::new(&self.dialect).records(text, start, limit, at_end, index)
    }

    fn decoder(self: Arc<Self>, chunk: TextChunk) -> DelimitedDecoder {
        let plainness = Plainness::of_records(&chunk.text, &chunk.index, &self.dialect);
        DelimitedDecoder { syntax: self, chunk, plainness, is_regular: AtomicBool::new(false) }
    }

    fn has_continuations(&self) -> bool {
        !self.dialect.continuation.is_empty()
    }

    fn frame_check(self: Arc<Self>) -> Option<Box<dyn FrameCheck>> {
        Some(Box::new(HeaderCheck::new(self)?))
    }

    fn is_framing_fault(&self, reason: &[u8]) -> bool {
        self.dialect.multiline && reason == code::BAD_QUOTE.as_bytes()
    }

    fn obstacle_to_cutting(&self) -> Option<&'static str> {
        (self.expected.overlong_width > 0).then_some("its records have more fields than its header row")
    }

    fn may_span_lines(&self) -> bool {
        self.dialect.multiline && (self.dialect.quote.is_some() || self.dialect.escape.is_some())
    }

    /// Below a header row, lines of one field may be a footer, which must be seen whole and below a full record.
    fn may_start_piece(&self, record: &[u8]) -> bool {
        let mut index = FrameIndex::default();
        self.split_one(record, Extent::new(0, record.len()), &mut index);
        self.expected.names.len() < 2 || index.frames.iter().all(|frame| frame.width() > 1)
    }
}

impl DelimitedDecoder {
    #[inline]
    pub fn split_fields(&self) -> Fields<'_> {
        Fields {
            text: &self.chunk.text,
            index: &self.chunk.index,
            dialect: &self.syntax.dialect,
            advice: &self.syntax.advice,
            plainness: self.plainness,
            may_be_garbled: self.chunk.is_garbled,
        }
    }

    /// The types of `frames` whose first field is one letter or digit, which needs no closer look. The others are
    /// [`UNKNOWN`].
    fn types_by_first_byte(&self, frames: &[Frame], hierarchy: &Hierarchy) -> Vec<RecordTypeId> {
        let &[delimiter] = &self.syntax.dialect.delimiter[..] else { return vec![UNKNOWN; frames.len()] };
        let text = &self.chunk.text[..];
        let quote = self.syntax.dialect.quote;
        let mut kinds = [UNKNOWN; 256];
        for tag in
            (b'0'..=b'z').filter(|&byte| byte.is_ascii_alphanumeric() && byte != delimiter && Some(byte) != quote)
        {
            kinds[usize::from(tag)] = hierarchy.kind_of(&[tag]);
        }
        let quoted = quote.map_or(u32::MAX, |quote| u32::from_le_bytes([quote, 0, quote, delimiter]));
        let kind = move |frame: &Frame| {
            let start = frame.bytes.start as usize;
            match text.get(start..start + 4).and_then(<[u8]>::first_chunk::<4>) {
                Some(&[tag, next, ..]) if next == delimiter => kinds[usize::from(tag)],
                Some(&start) if u32::from_le_bytes(start) & !0xff00 == quoted => kinds[usize::from(start[1])],
                _ => UNKNOWN,
            }
        };
        frames.iter().map(kind).collect()
    }
}

/// Whether a quote that does not close has swallowed the field at `position`.
#[inline]
fn is_swallowed(frame: &Frame, position: usize) -> bool {
    frame.bad_quote && frame.width() - 1 <= position
}

impl Decoder for DelimitedDecoder {
    fn text(&self, record: u32) -> &[u8] {
        self.chunk.record_text(record)
    }

    fn reject_unreadable<'a>(
        &self,
        records: &mut dyn Iterator<Item = u32>,
        shape_of: &dyn Fn(u32) -> Option<&'a Shape>,
        rejects: &mut Rejects,
    ) {
        let fields = self.split_fields();
        let may_be_ambiguous = ambiguous::may_occur(fields.index, &self.syntax);
        if !self.chunk.is_garbled && !fields.index.has_bad_quote && !fields.index.has_padding && !may_be_ambiguous {
            return;
        }
        for record in records {
            let frame = fields.frame(record);
            let shape = shape_of(record);
            // Bad bytes in a field that the job leaves out do no harm.
            let is_read = |position: usize| {
                shape.is_none_or(|shape| {
                    shape.reader_of(position).is_some() || shape.width.is_some_and(|width| position >= width)
                })
            };
            let is_garbled =
                |&position: &usize| str::from_utf8(fields.value(frame, position)).is_err() && is_read(position);
            if hidden_headers::has_hole(&fields, &self.syntax.outlines, frame) {
                holes::reject(record, rejects);
            } else if frame.bad_quote {
                fields.reject_bad_quote(record, shape, rejects);
            } else if self.chunk.is_garbled
                && let Some(position) = (0..frame.width()).find(is_garbled)
            {
                let name = shape.and_then(|shape| shape.reader_of(position)).map_or("", |spec| &spec.name);
                self.chunk.reject_garbled(record, name, fields.value(frame, position), rejects);
            } else if may_be_ambiguous {
                ambiguous::reject(&fields, record, shape, &self.syntax, rejects);
            }
        }
    }

    fn decode(&self, shape: &Shape, records: &[u32], rejects: &mut Rejects) -> Decoded {
        self.split_fields().decode(shape, records, &[], rejects)
    }

    #[inline]
    fn is_short(&self, record: u32, kind: RecordTypeId) -> bool {
        let frame = self.chunk.frame(record);
        let width = self.syntax.expected.widths.get(usize::from(kind));
        // A footer that is known by its words is rejected anyway, and says nothing about the other records.
        width.is_some_and(|&width| frame.width() < width)
            && !(self.chunk.index.has_single_field && footers::is_footer(&self.chunk.text, frame))
    }

    fn editor(&self) -> &dyn Editor {
        self
    }

    fn tag(&self, record: u32, at: &Range<usize>) -> Option<&[u8]> {
        let frame = self.chunk.frame(record);
        (!is_swallowed(frame, at.start)).then(|| self.split_fields().value(frame, at.start))
    }

    fn types_by_tag(&self, count: u32, at: &Range<usize>, hierarchy: &Hierarchy) -> Vec<RecordTypeId> {
        let fields = self.split_fields();
        let frames = &fields.index.frames[..count as usize];
        let mut kinds =
            if at.start == 0 { self.types_by_first_byte(frames, hierarchy) } else { vec![UNKNOWN; frames.len()] };
        for record in positions_of(&kinds, UNKNOWN).into_iter().map(|record| record as usize) {
            kinds[record] = hierarchy.kind_of(fields.value(&frames[record], at.start));
        }
        if fields.index.has_bad_quote {
            for (kind, _) in kinds.iter_mut().zip(frames).filter(|(_, frame)| is_swallowed(frame, at.start)) {
                *kind = UNKNOWN;
            }
        }
        kinds
    }

    /// Usually a record that has just the fields of its type needs no closer look.
    fn may_hide_headers(&self, kinds: &[RecordTypeId]) -> bool {
        let fields = self.split_fields();
        let index = fields.index;
        let needs_every_record = index.has_multiline
            || index.has_padding
            || index.has_bad_quote
            || index.has_lone_cr
            || self.syntax.has_repeats;
        let widths = if needs_every_record { &[] } else { &self.syntax.expected.widths[..] };
        let is_irregular =
            |&(frame, &kind): &(&Frame, &RecordTypeId)| widths.get(usize::from(kind)) != Some(&frame.width());
        let records = || index.frames.iter().zip(kinds);
        // This first loop has no call in it, and so is much the quicker.
        let is_regular = !records().any(|record| is_irregular(&record));
        let is_suspect = |(frame, &kind)| hidden_headers::suspect(&fields, &self.syntax, frame, kind).is_some();
        if !is_regular && records().filter(is_irregular).any(is_suspect) {
            return true;
        }
        if !needs_every_record && hidden_headers::any_at_usual_width(&fields, &self.syntax, kinds) {
            return true;
        }
        self.is_regular.store(is_regular, Relaxed);
        false
    }

    fn hidden_header(&self, record: u32, kind: RecordTypeId) -> Option<Suspicion> {
        hidden_headers::suspect(&self.split_fields(), &self.syntax, self.chunk.frame(record), kind)
    }

    fn has_unclosed_value(&self) -> bool {
        self.chunk.index.has_bad_quote
    }

    fn line_count(&self, record: u32) -> u64 {
        line_ends::count_filled(self.text(record), !self.chunk.index.has_lone_cr)
    }

    fn repeats(&self) -> Option<&dyn RepeatDecoder> {
        Some(self)
    }
}

/// Each value of a repeated field is a field of the record, so the later fields move along.
impl RepeatDecoder for DelimitedDecoder {
    fn capacity(&self, record: u32, _: &FieldSpec, position: usize) -> usize {
        self.chunk.frame(record).width().saturating_sub(position)
    }

    fn decode_values(
        &self,
        field: &FieldSpec,
        position: usize,
        records: &[u32],
        counts: &[usize],
        on_bad_value: OnBadValue<'_>,
    ) -> Column {
        let mut values = Vec::new();
        for (&record, &count) in records.iter().zip(counts) {
            values.extend((position..position + count).map(|at| self.chunk.index.field(self.chunk.frame(record), at)));
        }
        self.split_fields().column(field, values, on_bad_value)
    }

    fn decode_after(&self, shape: &Shape, records: &[u32], counts: &[usize], rejects: &mut Rejects) -> Decoded {
        self.split_fields().decode(shape, records, counts, rejects)
    }
}

impl TextDecoder for DelimitedDecoder {
    fn may_have_short_records(&self) -> bool {
        !self.is_regular.load(Relaxed)
    }

    fn looks_cut(&self, record: u32, _: RecordTypeId, is_only_short: bool) -> bool {
        let frame = self.chunk.frame(record);
        let text = self.text(record);
        let terminator = &self.syntax.dialect.terminator;
        if frame.bad_quote || (!terminator.is_empty() && text.trim_ascii_end().ends_with(terminator)) {
            return false;
        }
        let has_tags = !self.syntax.outlines.types.is_empty();
        let may_be_footer = frame.width() == 1 && !has_tags;
        self.syntax.file.was_misframed(text).unwrap_or(is_only_short && (!line_ends::is_ended(text) || may_be_footer))
    }
}
