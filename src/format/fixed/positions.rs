//! Positions in a line of UTF-8, which count characters or the bytes of the file's encoding, and values placed at them.

use std::ops::Range;

use crate::batch::Extent;
use crate::hierarchy::fields::FieldSpec;
use crate::io::Encoding;

fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

/// The length of the text that fills the first `positions`. It never divides a character.
#[inline]
pub fn offset(text: &[u8], positions: usize, bytes_in: Option<Encoding>) -> usize {
    match (bytes_in, text.get(..positions + 1)) {
        (Some(encoding), _) => byte_offset(text, positions, encoding).unwrap_or_else(|after| after),
        (None, Some(start)) if start.is_ascii() => positions,
        (None, _) => (0..text.len()).filter(|&at| starts_character(text[at])).nth(positions).unwrap_or(text.len()),
    }
}

/// The length of the text that takes `bytes` in `encoding`. If a character straddles that place, the error is the offset
/// after it.
pub fn byte_offset(text: &[u8], bytes: usize, encoding: Encoding) -> Result<usize, usize> {
    let lengths = text.utf8_chunks().flat_map(|chunk| {
        let valid = chunk.valid().chars().map(move |character| (character.len_utf8(), encoding.byte_length(character)));
        valid.chain(chunk.invalid().iter().map(|_| (1, 1)))
    });
    let mut offset = 0;
    let mut counted = 0;
    for (in_text, in_encoding) in lengths {
        if counted >= bytes {
            break;
        }
        offset += in_text;
        counted += in_encoding;
    }
    if counted > bytes { Err(offset) } else { Ok(offset) }
}

/// How many positions some text fills.
pub fn count(text: &[u8], bytes_in: Option<Encoding>) -> usize {
    match bytes_in {
        Some(encoding) => String::from_utf8_lossy(text).chars().map(|character| encoding.byte_length(character)).sum(),
        None => text.iter().filter(|&&byte| starts_character(byte)).count(),
    }
}

/// Whether a line has exactly `width` characters, or exactly `width` bytes in `encoding`.
pub fn fills_in_either_unit(line: &[u8], width: usize, encoding: Encoding) -> bool {
    count(line, None) == width || (encoding.is_ascii_compatible() && count(line, Some(encoding)) == width)
}

/// The part of a line at some positions, as far as the line goes.
#[inline(always)]
pub fn slice(data: &[u8], line: Extent, at: &Range<usize>, is_ascii: bool, bytes_in: Option<Encoding>) -> Extent {
    let [start, end] = if is_ascii {
        [at.start.min(line.len()), at.end.min(line.len())]
    } else {
        [at.start, at.end].map(|positions| offset(&data[line.range()], positions, bytes_in))
    };
    Extent::new(line.start as usize + start, line.start as usize + end)
}

/// The room for a value, and what fills the rest of it.
#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub width: usize,
    /// What stands before the value. With none, spaces follow it.
    pub fill: Option<u8>,
    pub bytes_in: Option<Encoding>,
}

impl Slot {
    /// Unless the field has a `fill`, digits get zeros before them, and a number with a picture gets spaces.
    pub fn of(spec: &FieldSpec, bytes_in: Option<Encoding>) -> Slot {
        let format = &spec.value_format;
        let usual = if format.is_plain() || format.is_implied() { b'0' } else { b' ' };
        let fill = spec.fill.or(format.kind().is_number().then_some(usual));
        Slot { width: spec.at.as_ref().map_or(0, Range::len), fill, bytes_in }
    }

    /// The error ends a sentence about the value.
    pub fn put(&self, value: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let too_long = || format!("is longer than its {} positions", self.width);
        let room = self.width.checked_sub(count(value, self.bytes_in)).ok_or_else(too_long)?;
        if memchr::memchr2(b'\n', b'\r', value).is_some() {
            return Err("holds a line end".to_owned());
        }
        let (fill, place) = match (self.fill, value) {
            (None, _) | (_, []) => (b' ', value.len()),
            (Some(b'0'), [b'-' | b'+', ..]) => (b'0', 1),
            (Some(fill), _) => (fill, 0),
        };
        out.extend_from_slice(&value[..place]);
        out.resize(out.len() + room, fill);
        out.extend_from_slice(&value[place..]);
        Ok(())
    }
}
