//! From a field as it stands to its value: without its spaces and quotes.

use crate::batch::{Dialect, Extent};

pub(super) const NO_BREAK_SPACE: [u8; 2] = [0xc2, 0xa0];

/// Without the spaces, tabs and non-breaking spaces around it.
#[inline]
pub fn trim(data: &[u8], extent: Extent) -> Extent {
    let (mut bytes, mut start) = (&data[extent.range()], extent.start as usize);
    while let [b' ' | b'\t', rest @ ..] | [0xc2, 0xa0, rest @ ..] = bytes {
        (start, bytes) = (start + bytes.len() - rest.len(), rest);
    }
    while let [rest @ .., b' ' | b'\t'] | [rest @ .., 0xc2, 0xa0] = bytes {
        bytes = rest;
    }
    Extent::new(start, start + bytes.len())
}

/// Whether every field of `data` is its own value, with nothing to trim or unquote.
pub fn is_bare(data: &[u8], dialect: &Dialect) -> bool {
    let tab = if dialect.delimiter == b"\t" { b' ' } else { b'\t' };
    dialect.quote.is_none_or(|quote| memchr::memchr(quote, data).is_none())
        && (!dialect.trim || memchr::memchr3(b' ', tab, NO_BREAK_SPACE[1], data).is_none())
}

/// A field without its spaces and quotes, and whether it was quoted. Doubled quotes inside it are still doubled.
#[inline(always)]
pub fn unwrap(data: &[u8], field: Extent, dialect: &Dialect) -> (Extent, bool) {
    match data[field.range()] {
        [first, .., last] if first == last && Some(first) == dialect.quote => {
            (Extent { start: field.start + 1, end: field.end - 1 }, true)
        }
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] => (field, false),
        _ => unwrap_padded(data, field, dialect),
    }
}

/// Unwraps each field where it is.
pub fn unwrap_all(data: &[u8], fields: &mut [Extent], dialect: &Dialect) {
    let Some(quote) = dialect.quote else {
        return fields.iter_mut().for_each(|field| *field = unwrap(data, *field, dialect).0);
    };
    for field in fields {
        match data[field.range()] {
            [first, .., last] if first == quote && last == quote => {
                (field.start, field.end) = (field.start + 1, field.end - 1)
            }
            _ => *field = unwrap(data, *field, dialect).0,
        }
    }
}

fn unwrap_padded(data: &[u8], field: Extent, dialect: &Dialect) -> (Extent, bool) {
    let field = if dialect.trim { trim(data, field) } else { field };
    match data[field.range()] {
        [first, .., last] if first == last && Some(first) == dialect.quote => {
            (Extent { start: field.start + 1, end: field.end - 1 }, true)
        }
        _ => (field, false),
    }
}

/// Appends the inside of a quoted field with each doubled quote made one.
pub fn undouble(mut inside: &[u8], quote: u8, out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(quote, inside) {
        out.extend_from_slice(&inside[..=at]);
        inside = inside.get(at + 2..).unwrap_or_default();
    }
    out.extend_from_slice(inside);
}

/// A field's value, for the few places that want it as a string.
pub fn value_of(data: &[u8], field: Extent, dialect: &Dialect) -> String {
    let (extent, quoted) = unwrap(data, field, dialect);
    let mut value = Vec::new();
    match dialect.quote.filter(|_| quoted) {
        Some(quote) => undouble(&data[extent.range()], quote, &mut value),
        None => value.extend_from_slice(&data[extent.range()]),
    }
    String::from_utf8_lossy(&value).into_owned()
}
