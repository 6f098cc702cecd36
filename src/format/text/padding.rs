//! Bytes at the edges of a line that are no data: the byte order mark and the Ctrl-Z of files that were joined, NUL
//! padding, and the extra CR of a line end that was converted twice.

use crate::batch::Extent;
use crate::simd::{bits_of, with_simd};

pub const NO_BREAK_SPACE: [u8; 2] = [0xc2, 0xa0];
pub const CTRL_Z: u8 = 0x1a;
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The length of the padding at the start of `text`. A CR does not count here.
#[inline]
pub fn leading(text: &[u8]) -> usize {
    let mut rest = text;
    while let [0 | CTRL_Z, after @ ..] | [0xef, 0xbb, 0xbf, after @ ..] = rest {
        rest = after;
    }
    text.len() - rest.len()
}

/// The length of the Ctrl-Zs and byte order marks at the start of `text`. At fixed width, a NUL there may be a value.
pub fn file_marks(text: &[u8]) -> usize {
    text[..leading(text)].iter().take_while(|&&byte| byte != 0).count()
}

/// As [`leading`], where a CR alone ends no line, so that it is padding too.
#[inline]
pub fn leading_with_cr(text: &[u8]) -> usize {
    let mut length = leading(text);
    while text.get(length) == Some(&b'\r') {
        length += 1 + leading(&text[length + 1..]);
    }
    length
}

/// A line, given without its LF, without the padding at its end.
#[inline]
pub fn trim_end(mut line: &[u8]) -> &[u8] {
    while let [before @ .., 0 | CTRL_Z | b'\r'] | [before @ .., 0xef, 0xbb, 0xbf] = line {
        line = before;
    }
    line
}

/// The offset of the first NUL, Ctrl-Z or byte order mark.
pub fn find(text: &[u8]) -> Option<usize> {
    // Most text has none, and a test of all of it at once is quicker than a search.
    let may_start_padding = |byte: u8| (byte == 0) | (byte == CTRL_Z) | (byte == BYTE_ORDER_MARK[0]);
    let may_have_any = with_simd(
        #[inline(always)]
        || text.iter().fold(0, |found, &byte| found | u8::from(may_start_padding(byte))) != 0,
    );
    if !may_have_any {
        return None;
    }
    memchr::memchr3_iter(0, CTRL_Z, BYTE_ORDER_MARK[0], text).find(|&at| leading(&text[at..text.len().min(at + 3)]) > 0)
}

/// A field without the spaces, tabs and non-breaking spaces around it.
#[inline]
pub fn trim(data: &[u8], extent: Extent) -> Extent {
    let mut bytes = &data[extent.range()];
    let mut start = extent.start as usize;
    while let [b' ' | b'\t', rest @ ..] | [0xc2, 0xa0, rest @ ..] = bytes {
        start += bytes.len() - rest.len();
        bytes = rest;
    }
    while let [rest @ .., b' ' | b'\t'] | [rest @ .., 0xc2, 0xa0] = bytes {
        bytes = rest;
    }
    Extent::new(start, start + bytes.len())
}

/// Trims many fields. The spaces of a short one are found in one step, however many they are.
pub fn trim_all(data: &[u8], fields: &mut [Extent]) {
    const STEP: usize = 32;
    let may_be_blank = |byte: u8| byte == b'\t' || NO_BREAK_SPACE.contains(&byte);
    with_simd(
        #[inline(always)]
        || {
            for field in fields {
                if let Some(block) = data[field.start as usize..].first_chunk::<STEP>().filter(|_| field.len() <= STEP)
                {
                    let filled = !bits_of(block, b' ') & ((1 << field.len()) - 1);
                    let first = filled.trailing_zeros();
                    if let Some(last) = filled.checked_ilog2()
                        && !may_be_blank(block[first as usize % STEP])
                        && !may_be_blank(block[last as usize % STEP])
                    {
                        *field = Extent { start: field.start + first, end: field.start + last + 1 };
                        continue;
                    }
                }
                *field = trim(data, *field);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::batch::Text;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn fields_trimmed_together_are_those_trimmed_one_by_one(values in prop::collection::vec("[ \t\u{a0}aà]{0,40}| {0,9}a{0,9} {0,20}", 0..30)) {
            let rows: Vec<u32> = (0..values.len() as u32).collect();
            let text = Text::build(rows.len(), &rows, |row, out| out.extend_from_slice(values[row].as_bytes()));
            let mut fields = text.extents.clone();
            trim_all(&text.data, &mut fields);
            prop_assert_eq!(fields, Vec::from_iter(text.extents.iter().map(|&field| trim(&text.data, field))));
        }
    }
}
