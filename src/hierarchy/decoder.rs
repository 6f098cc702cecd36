//! What a format must be able to say about the records that it has framed.

use std::ops::Range;
use std::sync::Arc;

use super::editor::Editor;
use super::embedded::EmbeddedDecoder;
use super::fields::{FieldSpec, Shape};
use super::tree::{Hierarchy, UNKNOWN};
use crate::batch::{Chunk, Column, Placement, RecordTypeId, Rejects};

/// Reads the fields of one chunk's records. A record is named by its index in the chunk.
///
/// The framer makes one for each chunk. If the source has record types, the reader first calls the methods about tags
/// and hidden headers, on its own thread. Later, on any thread, it calls [`reject_unreadable`](Self::reject_unreadable)
/// once, and then [`decode`](Self::decode) for the records of each type. A review calls the rest.
///
/// An implementer may assume that every index is one of the chunk's. It must not fail or panic on any bytes: a bad
/// record is a reason in `rejects`. A format without record types needs none of the methods that have defaults.
pub trait Decoder: Send + Sync {
    /// A record as UTF-8, with its line end. Bytes that the file's encoding lacks make it invalid UTF-8.
    fn text(&self, record: u32) -> &[u8];

    /// A record's text with the characters that its escapes stand for, so that a search can find them. `None` if it has
    /// no escapes that hide any.
    fn unescaped_text(&self, _record: u32) -> Option<Vec<u8>> {
        None
    }

    /// The values that [`text`](Self::text) does not spell, such as packed numbers, each followed by a space. A search
    /// looks at these too.
    fn numbers(&self, _record: u32, _kind: RecordTypeId) -> String {
        String::new()
    }

    /// Rejects the records that cannot be split into fields or turned into text. `shape_of` gives a record's shape, if
    /// it has one, and `records` leaves out those that are skipped.
    fn reject_unreadable<'a>(
        &self,
        records: &mut dyn Iterator<Item = u32>,
        shape_of: &dyn Fn(u32) -> Option<&'a Shape>,
        rejects: &mut Rejects,
    );

    /// Gives a column for each field of `shape`, with a row for each of `records`. Each faulty field is a reason under
    /// its record's index, unless that record was rejected before. Text that is not UTF-8 becomes null.
    fn decode(&self, shape: &Shape, records: &[u32], rejects: &mut Rejects) -> Decoded;

    fn editor(&self) -> &dyn Editor;

    /// What stands where a tag would, as [`Addressing`](super::declaration::Addressing) located it. `None` if damage to
    /// the record hides that place.
    fn tag(&self, _record: u32, _at: &Range<usize>) -> Option<&[u8]> {
        None
    }

    /// The types of the first `count` records, by their tags alone. A format overrides this only to be quicker.
    fn types_by_tag(&self, count: u32, at: &Range<usize>, hierarchy: &Hierarchy) -> Vec<RecordTypeId> {
        (0..count).map(|record| self.tag(record, at).map_or(UNKNOWN, |tag| hierarchy.kind_of(tag))).collect()
    }

    /// Whether [`hidden_header`](Self::hidden_header) could suspect any of the first records, which have these types.
    fn may_hide_headers(&self, _kinds: &[RecordTypeId]) -> bool {
        false
    }

    /// Whether a record seems to have swallowed a header, whose details would then go to the wrong parent.
    fn hidden_header(&self, _record: u32, _kind: RecordTypeId) -> Option<Suspicion> {
        None
    }

    /// Whether a record is too damaged for any `when` to recognise it, so that it must not be skipped as unknown.
    fn is_malformed(&self, _record: u32) -> bool {
        false
    }

    /// Whether a record has fewer fields or positions than its type, in a format whose later fields may then be shifted.
    fn is_short(&self, _record: u32, _kind: RecordTypeId) -> bool {
        false
    }

    /// Whether some record opens a value that does not close, so that the framer may have looked far below it.
    fn has_unclosed_value(&self) -> bool {
        false
    }

    /// What a record adds to the `lines()` of a control.
    fn line_count(&self, _record: u32) -> u64 {
        1
    }

    /// `None` for a format that supplies no embedded types.
    fn embedded(&self) -> Option<&dyn EmbeddedDecoder> {
        None
    }

    /// `None` for a format in which no field can repeat.
    fn repeats(&self) -> Option<&dyn RepeatDecoder> {
        None
    }

    /// A record's own name and fields, in a format whose records can be understood without a layout. `peek` shows these.
    fn describe(&self, _record: u32) -> Option<Description> {
        None
    }
}

/// A record as its format names it, such as an EDI segment with its tag and elements.
pub struct Description {
    pub name: String,
    /// The name and the text of each field.
    pub fields: Vec<(String, String)>,
}

/// The columns of some records.
#[derive(Default)]
pub struct Decoded {
    pub columns: Vec<Column>,
    /// The column and row of each value that is null only because it could not be read.
    pub unreadable: Vec<(usize, u32)>,
}

/// Is told of a faulty value: its row, a reason's code, its text, and a way to make the message.
pub type OnBadValue<'a> = &'a mut dyn FnMut(usize, &str, &[u8], &dyn Fn() -> String);

/// Reads a field that has many values in one record. `position` is that of its first value.
pub trait RepeatDecoder {
    /// How many values a record has room for.
    fn capacity(&self, record: u32, field: &FieldSpec, position: usize) -> usize;

    /// One column of the first `counts[n]` values of each `records[n]`.
    fn decode_values(
        &self,
        field: &FieldSpec,
        position: usize,
        records: &[u32],
        counts: &[usize],
        on_bad_value: OnBadValue<'_>,
    ) -> Column;

    /// As [`Decoder::decode`], for the fields after the repeated one, which has `counts[n]` values in `records[n]`.
    fn decode_after(&self, shape: &Shape, records: &[u32], counts: &[usize], rejects: &mut Rejects) -> Decoded;
}

/// How strongly a record is suspected of hiding a header.
pub enum Suspicion {
    Certain(Placement),
    /// It holds what looks like a header, which means nothing if the record is valid as it stands.
    IfFaulty,
}

/// Makes decoders for the records of one file once they have left the framer, as when they come back from a spool.
pub trait RecordCodec: Send + Sync {
    /// Each of the chunk's records has the bytes of exactly one record, as the framer bounded it.
    fn decoder(self: Arc<Self>, chunk: &Chunk) -> Arc<dyn Decoder>;
}

/// The format's part of the messages about records that are out of place.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Advice {
    /// Set if the file seems not to be what the job says. It is appended to a sentence, and starts with a semicolon.
    pub wrong_settings: String,
    /// The whole message for a record that is [`Placement::CutShort`].
    pub cut_short: &'static str,
    /// The whole message for a record that is [`Placement::QuotesHeader`]. `{tag}` stands for the record's tag.
    pub swallowed_header: &'static str,
}
