//! Turns split fields into columns, a column at a time. Records and the values of a text column are both read this way.

use std::sync::Arc;

use super::dialect::Dialect;
use super::split;
use crate::batch::{Column, Extent, Purity, Rejects, Text, code};
use crate::diagnostic::quoted;
use crate::format::text::scan::Needles;
use crate::format::text::values::{ValueContext, decode_columns, read_column, rejected_among};
use crate::format::text::{Frame, FrameIndex};
use crate::hierarchy::decoder::{Decoded, OnBadValue};
use crate::hierarchy::fields::{FieldSpec, Shape};

/// Text whose fields have been found.
pub struct Fields<'a> {
    pub text: &'a Arc<Vec<u8>>,
    pub index: &'a FrameIndex,
    pub dialect: &'a Dialect,
    /// Appended to a message that a wrong delimiter could explain.
    pub advice: &'a str,
    pub plainness: Plainness,
    pub may_be_garbled: bool,
}

/// What is true of all fields in some text, so that they need not be looked at one by one.
#[derive(Debug, Clone, Copy)]
pub struct Plainness {
    /// Each is its own value, with nothing to trim or unquote.
    is_bare: bool,
    /// None holds a `"` or a line end.
    is_pure: bool,
    /// None holds one of those or the delimiter once it is unquoted.
    is_pure_inside: bool,
}

impl Plainness {
    pub fn of_records(text: &[u8], index: &FrameIndex, dialect: &Dialect) -> Plainness {
        let is_bare = split::is_bare(text, dialect);
        let has_usual_quote = dialect.quote == Some(b'"');
        let has_no_quote =
            (is_bare && has_usual_quote) || memchr::memchr2(b'"', dialect.quote.unwrap_or(b'"'), text).is_none();
        let may_hide_line_end =
            index.has_lone_cr || split::has_escape(text, dialect) || !dialect.continuation.is_empty();
        Plainness {
            is_bare,
            is_pure: has_no_quote && !may_hide_line_end,
            is_pure_inside: !index.may_hide_marks && !may_hide_line_end && has_usual_quote,
        }
    }

    /// `as_source` says that the values are split just as their records were.
    pub fn of_values(text: &Text, dialect: &Dialect, as_source: bool) -> Plainness {
        Plainness {
            is_bare: (as_source && text.purity == Purity::BareLine) || split::is_bare(&text.data, dialect),
            is_pure: !matches!(text.purity, Purity::Unknown | Purity::QuotedFields(_)),
            is_pure_inside: as_source
                && matches!(text.purity, Purity::QuotedFields(byte) if dialect.delimiter == [byte]),
        }
    }

    /// Whether a delimiter may stand inside `"`, or such a quote be out of order.
    pub fn may_hide_delimiter(self) -> bool {
        !self.is_pure && !self.is_pure_inside
    }
}

impl<'a> Fields<'a> {
    fn purity(&self, spec: &FieldSpec) -> Purity {
        let Plainness { is_bare, is_pure, is_pure_inside } = self.plainness;
        let Dialect { trim, quote, escape, .. } = *self.dialect;
        let is_trimmed = is_pure && trim && matches!(quote, None | Some(b'"')) && escape.is_none();
        match self.dialect.delimiter[..] {
            [delimiter] if is_trimmed && !spec.is_rest() => Purity::TrimmedField(delimiter),
            [delimiter] if !is_pure && is_pure_inside && spec.is_rest() => Purity::QuotedFields(delimiter),
            [delimiter] if (is_pure || is_pure_inside) && !spec.is_rest() => Purity::Field(delimiter),
            _ if !is_pure => Purity::Unknown,
            _ if is_bare => Purity::BareLine,
            _ => Purity::Line,
        }
    }

    #[inline]
    pub fn frame(&self, record: u32) -> &'a Frame {
        &self.index.frames[record as usize]
    }

    /// A field as it stands, with its spaces and quotes.
    #[inline]
    pub fn raw(&self, frame: &Frame, position: usize) -> &'a [u8] {
        &self.text[self.index.field(frame, position).range()]
    }

    /// Whether a field starts with a quote, which need not close.
    pub fn is_quoted(&self, frame: &Frame, position: usize) -> bool {
        self.dialect.quote.is_some_and(|quote| self.raw(frame, position).trim_ascii_start().starts_with(&[quote]))
    }

    /// A field without its spaces and outer quotes.
    #[inline]
    pub fn value(&self, frame: &Frame, position: usize) -> &'a [u8] {
        let field = self.index.field(frame, position);
        &self.text[if self.plainness.is_bare { field } else { split::unwrap(self.text, field, self.dialect).0 }.range()]
    }

    pub fn reject_bad_quote(&self, record: u32, shape: Option<&Shape>, rejects: &mut Rejects) {
        let position = self.frame(record).width() - 1;
        let value = self.raw(self.frame(record), position);
        let spec = shape.and_then(|shape| shape.reader_of(position)).filter(|spec| !spec.is_rest());
        let has_backslash = self.dialect.escape.is_none()
            && value.windows(2).any(|pair| pair[0] == b'\\' && Some(pair[1]) == self.dialect.quote);
        let advice = if has_backslash {
            "if a backslash escapes quotes here, set escape = '\\'"
        } else {
            "close it, and write a quote inside a field twice"
        };
        let message = format!("the quote in {} does not close at the end of its field; {advice}", quoted(value));
        rejects.add(record, code::BAD_QUOTE, spec.map_or("", |spec| &spec.name), value, &message);
    }

    /// As [`Decoder::decode`](crate::hierarchy::decoder::Decoder::decode). The fields of `records[n]` stand `shifts[n]`
    /// places further on than `shape` has them, unless `shifts` is empty.
    pub fn decode(&self, shape: &Shape, records: &[u32], shifts: &[usize], rejects: &mut Rejects) -> Decoded {
        let was_rejected = rejected_among(records, rejects);
        let decoded = decode_columns(shape, records, rejects, |spec, position, on_bad_value| {
            if spec.is_rest() && !self.dialect.continuation.is_empty() {
                read_column(spec, self.joined_rest(records, shifts, position), self.value_context(), on_bad_value)
            } else {
                self.column(spec, self.extents(spec, records, shifts, position), on_bad_value)
            }
        });
        if let Some(width) = shape.width.filter(|&width| self.index.widest > width || !shifts.is_empty()) {
            for (row, &record) in records.iter().enumerate() {
                if self.frame(record).width() > width && !was_rejected(row) {
                    self.reject_extra(shape, record, width + shifts.get(row).unwrap_or(&0), rejects);
                }
            }
        }
        decoded
    }

    fn value_context(&self) -> ValueContext<'a> {
        ValueContext {
            // Those who separate thousands with points write decimal commas, and so do not delimit with commas.
            points_are_decimal: self.dialect.delimiter == b",",
            may_be_garbled: self.may_be_garbled,
            advice: self.advice,
        }
    }

    fn reject_extra(&self, shape: &Shape, record: u32, width: usize, rejects: &mut Rejects) {
        let frame = self.frame(record);
        if let Some(extra) = (width..frame.width()).map(|at| self.value(frame, at)).find(|value| !value.is_empty()) {
            let last = (0..width).rev().find_map(|at| shape.reader_of(at)).map_or("the last one", |spec| &spec.name);
            let message = format!(
                "an extra field {} follows {last}; remove it, or quote a value that holds the delimiter",
                quoted(extra)
            );
            rejects.add(record, code::TOO_MANY_FIELDS, "", extra, &message);
        }
    }

    fn extents(&self, spec: &FieldSpec, records: &[u32], shifts: &[usize], position: usize) -> Vec<Extent> {
        let shifted = |(&record, shift): (&u32, &usize)| {
            let frame = self.frame(record);
            if spec.is_rest() {
                self.index.rest(frame, position + shift)
            } else {
                self.index.field(frame, position + shift)
            }
        };
        match shifts {
            [] if spec.is_rest() => self.index.rests(records, position),
            [] => self.index.column(records, position),
            _ => records.iter().zip(shifts).map(shifted).collect(),
        }
    }

    /// The rest of records that may go on over several lines, as if each were one line.
    fn joined_rest(&self, records: &[u32], shifts: &[usize], position: usize) -> Text {
        Text::build(records.len(), &Vec::from_iter(0..records.len() as u32), |row, out| {
            let fields = self.index.fields_of(self.frame(records[row]));
            for (count, field) in fields.iter().skip(position + shifts.get(row).unwrap_or(&0)).enumerate() {
                out.extend_from_slice(if count > 0 { &self.dialect.delimiter } else { &[] });
                out.extend_from_slice(&self.text[field.range()]);
            }
        })
    }

    /// The column that some fields make.
    pub fn column(&self, spec: &FieldSpec, fields: Vec<Extent>, on_bad_value: OnBadValue<'_>) -> Column {
        read_column(spec, self.unquoted(spec, fields), self.value_context(), on_bad_value)
    }

    fn unescaped(&self, spec: &FieldSpec, fields: &[Extent]) -> Text {
        let keeps_null = spec.null_if.iter().any(|null| null.as_bytes() == split::NULL_ESCAPE);
        Text::build(fields.len(), &Vec::from_iter(0..fields.len() as u32), |row, out| {
            if keeps_null && &self.text[fields[row].range()] == split::NULL_ESCAPE {
                out.extend_from_slice(split::NULL_ESCAPE);
            } else {
                split::unescape(self.text, fields[row], self.dialect, out);
            }
        })
    }

    /// The text shares the source's bytes, unless an escape or a doubled quote has to be undone.
    fn unquoted(&self, spec: &FieldSpec, mut extents: Vec<Extent>) -> Text {
        let purity = self.purity(spec);
        if self.plainness.is_bare || spec.is_rest() {
            return Text { data: self.text.clone(), extents, purity };
        } else if self.dialect.escape.is_some() {
            return self.unescaped(spec, &extents);
        }
        let quote = self.dialect.quote.unwrap_or_default();
        let quotes = Needles::new([quote; 4]);
        let has_doubled_quote = |&row: &usize| {
            let (inside, was_quoted) = split::unwrap(self.text, extents[row], self.dialect);
            was_quoted && quotes.any_in(self.text, inside)
        };
        let suspects = if self.index.may_have_doubled_quote { 0..extents.len() } else { 0..0 };
        let doubled: Vec<usize> = suspects.filter(has_doubled_quote).collect();
        split::unwrap_all(self.text, &mut extents, self.dialect);
        let text = Text { data: self.text.clone(), extents, purity };
        if doubled.is_empty() {
            return text;
        }
        let rows: Vec<u32> = (0..text.extents.len() as u32).collect();
        let mut doubled = doubled.into_iter().peekable();
        Text::build(rows.len(), &rows, |row, out| match doubled.next_if_eq(&row) {
            Some(_) => split::undouble(text.get(row), quote, out),
            None => out.extend_from_slice(text.get(row)),
        })
    }
}
