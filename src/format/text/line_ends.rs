//! Where lines end. LF and CRLF always end one. A CR alone does so only in a file whose lines end that way.

use super::excess::Excess;
use crate::hierarchy::MAX_RECORD;
use crate::io::Encoding;
use crate::io::charset::{count_lines, find_break, unit_width};

/// The reason for a line that may be several.
pub const LONE_CR: &str = "the line holds a CR with no LF, which may end a record; \
                       set lone_cr = \"line_end\" if it does, and lone_cr = \"text\" if it is part of a value";

/// The offset of the first byte that ends a line. That is the LF of a CRLF, unless a CR alone would do.
#[inline]
pub fn find(text: &[u8], cr_ends_line: bool) -> Option<usize> {
    if cr_ends_line { memchr::memchr2(b'\n', b'\r', text) } else { memchr::memchr(b'\n', text) }
}

/// The lines of `text`, without their ends.
pub fn lines(text: &[u8], cr_ends_line: bool) -> impl Iterator<Item = &[u8]> {
    let ended_by_lf = text.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    ended_by_lf.flat_map(move |line| line.split(move |&byte| cr_ends_line && byte == b'\r'))
}

/// The length of the line end after the first `length` bytes of `text`, or `None` if more text is needed to tell.
#[inline]
pub fn length_at(text: &[u8], length: usize, at_end: bool) -> Result<Option<usize>, Excess> {
    match text[length..] {
        _ if length > MAX_RECORD => Err(Excess::Bytes),
        [] | [_] if !at_end => Ok(None),
        [b'\r', b'\n', ..] => Ok(Some(2)),
        [b'\r' | b'\n', ..] => Ok(Some(1)),
        _ => Ok(Some(0)),
    }
}

/// Whether a record has its line end, as every record but a file's last must.
pub fn is_ended(record: &[u8]) -> bool {
    matches!(record.last(), Some(b'\n' | b'\r'))
}

/// How many lines of a record are not blank. A record counts for at least one.
pub fn count_filled(record: &[u8], cr_ends_line: bool) -> u64 {
    if memchr::memchr2(b'\n', b'\r', record.trim_ascii_end()).is_none() {
        return 1;
    }
    lines(record, cr_ends_line).filter(|line| !is_blank(line)).count().max(1) as u64
}

/// Whether a line has nothing but spaces, padding and the usual delimiters.
pub fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| b" \t,;|\r\n\0\x1a".contains(byte))
}

/// How many lines end in encoded bytes, and whether the last one does.
#[inline]
pub fn count(encoding: Encoding, cr_ends_line: bool, mut bytes: &[u8]) -> (u64, bool) {
    if cr_ends_line {
        return count_lines(encoding, bytes);
    }
    if unit_width(encoding) == 1 && !encoding.is_ebcdic() {
        // Most records are too short to be worth a search.
        let lines = match bytes.len() {
            ..32 => bytes.iter().filter(|&&byte| byte == b'\n').count(),
            _ => memchr::memchr_iter(b'\n', bytes).count(),
        };
        return (lines as u64, bytes.last().is_none_or(|&last| last == b'\n'));
    }
    let mut lines = 0;
    let mut is_ended = true;
    while let Some((at, byte)) = find_break(encoding, bytes) {
        is_ended = byte == b'\n';
        lines += u64::from(is_ended);
        bytes = &bytes[at + unit_width(encoding)..];
    }
    (lines, is_ended && bytes.is_empty())
}

/// The line end that a file uses, judged by its first lines.
///
/// The first line decides, so that a reject file, which has the same header row, is read as its source was. A first
/// line that is a record may hold a CR in a value, so there any later LF overrules it.
pub fn detect(sample: &[u8], quote: Option<u8>, starts_with_record: bool) -> &'static str {
    let breaks_outside = |quote: Option<u8>| {
        let mut is_quoted = false;
        (0..sample.len()).filter(move |&at| {
            is_quoted ^= Some(sample[at]) == quote;
            !is_quoted && matches!(sample[at], b'\n' | b'\r')
        })
    };
    let mut breaks = breaks_outside(quote.filter(|_| breaks_outside(quote).next().is_some()));
    let Some(first) = breaks.next() else { return "\n" };
    let is_lf = |&at: &usize| sample[at] == b'\n';
    let after_crs = (first..sample.len()).find(|&at| sample[at] != b'\r');
    match after_crs.filter(is_lf).or_else(|| breaks.find(is_lf).filter(|_| starts_with_record)) {
        Some(lf) if sample[..lf].ends_with(b"\r") => "\r\n",
        Some(_) => "\n",
        None => "\r",
    }
}
