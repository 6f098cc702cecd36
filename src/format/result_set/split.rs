//! The syntax of a result's records. A field has quotes if it is empty text, or holds a comma, a quote or a line end.

use std::borrow::Cow;
use std::ops::Range;

use crate::batch::Extent;

/// How a record ends.
pub enum Ending {
    /// The next record starts at this offset.
    At(usize),
    /// The bytes end before it is certain that the record does.
    Incomplete,
    BadQuote,
}

/// The fields of some records. Each field's extent includes its quotes.
#[derive(Default)]
pub struct FieldIndex {
    fields: Vec<Extent>,
    /// Each record's part of `fields`.
    records: Vec<Range<u32>>,
}

impl FieldIndex {
    #[inline]
    pub fn fields_of(&self, record: u32) -> &[Extent] {
        let fields = &self.records[record as usize];
        &self.fields[fields.start as usize..fields.end as usize]
    }

    /// Adds the record that starts at `start`, if it is whole. `at_end` says that no bytes are still to come.
    #[inline]
    pub fn split(&mut self, bytes: &[u8], start: usize, at_end: bool) -> Ending {
        let first = self.fields.len();
        let ending = self.push_fields(bytes, start, at_end);
        match ending {
            Ending::At(_) => self.records.push(first as u32..self.fields.len() as u32),
            Ending::Incomplete | Ending::BadQuote => self.fields.truncate(first),
        }
        ending
    }

    /// Adds a record that has no fields.
    pub fn push_empty(&mut self) {
        self.records.push(0..0);
    }

    #[inline]
    fn push_fields(&mut self, bytes: &[u8], mut start: usize, at_end: bool) -> Ending {
        loop {
            let length = match &bytes[start..] {
                [b'"', inside @ ..] => match closing_quote(inside) {
                    Some(position) => position + 2,
                    None if at_end => return Ending::BadQuote,
                    None => return Ending::Incomplete,
                },
                rest => rest.iter().position(|byte| matches!(byte, b',' | b'\n' | b'\r')).unwrap_or(rest.len()),
            };
            let end = start + length;
            self.fields.push(Extent::new(start, end));
            match bytes[end..] {
                [b',', ..] => start = end + 1,
                [] | [b'\r'] if !at_end => return Ending::Incomplete,
                [] => return Ending::At(end),
                [b'\r', b'\n', ..] => return Ending::At(end + 2),
                [b'\n' | b'\r', ..] => return Ending::At(end + 1),
                _ => return Ending::BadQuote,
            }
        }
    }
}

/// Finds the first quote that is not doubled.
fn closing_quote(inside: &[u8]) -> Option<usize> {
    let mut quotes = memchr::memchr_iter(b'"', inside);
    loop {
        let position = quotes.next()?;
        if inside.get(position + 1) != Some(&b'"') {
            return Some(position);
        }
        quotes.next();
    }
}

/// The text that a field stands for.
pub fn unquoted(field: &[u8]) -> Cow<'_, [u8]> {
    let [b'"', inside @ .., b'"'] = field else { return field.into() };
    if !inside.contains(&b'"') {
        return inside.into();
    }
    inside.split(|&byte| byte == b'"').step_by(2).collect::<Vec<_>>().join(&b'"').into()
}

/// Appends text as a field.
#[inline]
pub fn enclose(text: &[u8], out: &mut Vec<u8>) {
    let is_special = |found, byte: &u8| found | matches!(byte, b',' | b'"' | b'\n' | b'\r');
    if !text.iter().fold(text.is_empty(), is_special) {
        return out.extend_from_slice(text);
    }
    for part in text.split(|&byte| byte == b'"') {
        out.push(b'"');
        out.extend_from_slice(part);
        out.push(b'"');
    }
}
