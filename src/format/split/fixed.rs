//! Framing for fixed width, where a record is a line, or so many characters, and has one field.

use super::{Excess, Split};
use crate::batch::{Extent, Fixed};
use crate::format::MAX_RECORD;
use crate::format::fixed::offset_of;

/// As [`super::Splitter::records`]. Filler counts as blank.
pub fn records(
    fixed: Fixed,
    text: &[u8],
    mut start: usize,
    limit: usize,
    at_end: bool,
    split: &mut Split,
) -> Result<usize, Excess> {
    while start < limit.min(text.len()) {
        let rest = &text[start..];
        // Seeing a little past the width shows a line end there, and that the last character is whole.
        let most = if fixed.unbroken { offset_of(rest, fixed.width) } else { rest.len() };
        let length = memchr::memchr2(b'\n', b'\r', &rest[..most]).unwrap_or(most);
        if length > MAX_RECORD {
            return Err(Excess::Bytes);
        } else if !at_end && length + 2 > rest.len() {
            break;
        }
        let line_end = match rest[length..] {
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => 0,
        };
        let content = rest[..length].trim_ascii_end();
        if content.is_empty()
            || (content.len() == fixed.width && content.iter().all(|&byte| Some(byte) == fixed.filler))
        {
            split.blank += 1;
        } else {
            split.fields.push(Extent::new(start, start + length));
            split.push_frame(Extent::new(start, start + length + line_end), split.fields.len() - 1, false);
        }
        (split.lines, start) = (split.lines + 1, start + length + line_end);
    }
    Ok(start)
}
