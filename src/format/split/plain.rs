//! The short way for ordinary text. Fields and lines come straight from the bits of the scan, so nothing
//! branches on what a mark is. Whatever this cannot take, it leaves to the state machine.

use super::{Excess, Frame, Split, Splitter};
use crate::batch::Extent;
use crate::format::MAX_FIELDS;
use crate::format::scan::{bits_of, padded, take_lowest};

/// The most text that is framed before the number of fields in a line is looked at.
const MAX_WINDOW: usize = 1 << 20;
const MIN_WINDOW: usize = 16;

impl Splitter<'_> {
    /// Frames the whole lines from `start` up to `limit` or the first that has an unusual quote, and gives the offset after them.
    pub(super) fn plain_lines(&self, text: &[u8], start: usize, limit: usize, split: &mut Split) -> usize {
        let Some(window) = text
            .get(start..limit.min(start + MAX_WINDOW))
            .filter(|window| self.dialect.delimiter.len() == 1 && window.len() >= MIN_WINDOW)
        else {
            return start;
        };
        let window = &window[..memchr::memrchr(b'\n', window).map_or(0, |last| last + 1)];
        let (old_frames, old_fields) = (split.frames.len(), split.fields.len());
        let (lines, widest, may_have_blank) =
            match self.dialect.quote.filter(|&quote| memchr::memchr(quote, window).is_some()) {
                Some(quote) => self.frame(text, start, window.len(), Some(Quotes::new(quote)), split),
                None => self.frame(text, start, window.len(), None, split),
            };
        let window = &text[start..split.frames[old_frames..].last().map_or(start, |last| last.bytes.end as usize)];
        let crs = memchr::memchr_iter(b'\r', window).count();

        let mut crlfs = 0;
        for frame in split.frames[old_frames..].iter().take_while(|_| crs > 0) {
            let last = &mut split.fields[frame.first as usize + frame.width().max(1) - 1];
            let has_cr = text[last.range()].ends_with(b"\r");
            (last.end, crlfs) = (last.end - u32::from(has_cr), crlfs + usize::from(has_cr));
        }
        if crlfs < crs || widest > MAX_FIELDS {
            split.frames.truncate(old_frames);
            split.fields.truncate(old_fields);
            return start;
        }
        let mut frames = std::mem::take(&mut split.frames);
        let is_blank = |frame: &Frame| self.is_blank(text, frame.bytes.start as usize, split.fields_of(frame));
        if may_have_blank {
            let blank = frames.extract_if(old_frames.., |frame| is_blank(frame)).count();
            split.blank += blank as u32;
        }
        (split.frames, split.lines, split.widest) = (frames, split.lines + lines, split.widest.max(widest));
        start + window.len()
    }

    /// Frames each value as a record, even if it is blank. A line end in it is a plain character. On an error,
    /// `split.frames` has those before the value.
    pub fn cells(&self, data: &[u8], cells: impl Iterator<Item = Extent>, split: &mut Split) -> Result<(), Excess> {
        let (delimiter, is_short) = (self.dialect.delimiter[0], self.dialect.delimiter.len() == 1);
        let quote = self.dialect.quote.unwrap_or(b'\n');
        for cell in cells {
            let (start, inside) = (cell.start as usize, (1 << cell.len().min(16)) - 1);
            let block = data[start..]
                .first_chunk::<16>()
                .filter(|&block| is_short && cell.len() <= 16 && bits_of(block, quote) & inside == 0);
            let Some(block) = block else {
                self.cell(data, cell, split)?;
                continue;
            };
            let (mut ends, first, mut field) =
                (bits_of(block, delimiter) & inside | (inside + 1), split.fields.len(), start);
            while ends != 0 {
                let end = start + take_lowest(&mut ends);
                split.fields.push(Extent::new(field, end));
                field = end + 1;
            }
            split.push_frame(cell, first, false);
        }
        Ok(())
    }

    /// Frames `length` bytes, which end in LF. Gives their lines, the most fields in one, and whether any may be blank.
    #[inline(always)]
    fn frame(
        &self,
        text: &[u8],
        start: usize,
        length: usize,
        mut quotes: Option<Quotes>,
        split: &mut Split,
    ) -> (u32, usize, bool) {
        let (delimiter, (blocks, tail)) = (self.dialect.delimiter[0], text[start..start + length].as_chunks::<64>());
        let (mut field, mut first) = (start as u32, split.fields.len() as u32);
        // For each line, the number of fields up to its end. The masks on indices spare the bounds checks.
        let (mut ends, mut found, mut found_ends) = (Vec::with_capacity(length / 8), [Extent::default(); 64], [0; 64]);
        for (base, block) in (start as u32..).step_by(64).zip(blocks.iter().chain([&padded(tail)])) {
            let inside = u64::MAX.checked_shr((base + 64).saturating_sub((start + length) as u32)).unwrap_or(0);
            let (line_ends, before) = (bits_of(block, b'\n'), split.fields.len() as u32);
            let (mut marks, mut fields, mut lines) = ((line_ends | bits_of(block, delimiter)) & inside, 0, 0);
            if let Some(quotes) = &mut quotes {
                let Some(outside) = quotes.pass(block, marks, line_ends) else { break };
                marks = outside;
            }
            while marks != 0 {
                let bit = take_lowest(&mut marks) as u32;
                found[fields % 64] = Extent { start: std::mem::replace(&mut field, base + bit + 1), end: base + bit };
                fields += 1;
                found_ends[lines % 64] = before + fields as u32;
                lines += (line_ends >> bit & 1) as usize;
            }
            append(&mut split.fields, &found, fields);
            append(&mut ends, &found_ends, lines);
        }
        split.fields.truncate(ends.last().map_or(first, |&end| end) as usize);
        split.may_have_doubled_quote |= quotes.is_some_and(|quotes| quotes.doubled != 0);
        let (fields, mut record, mut widest, mut may_have_blank) = (&split.fields[..], start as u32, 0, false);
        let doubtful: [bool; 256] = std::array::from_fn(|byte| self.may_be_blank(byte as u8));
        split.frames.extend(ends.iter().zip(split.lines..).map(|(&end, line)| {
            let bytes = Extent { start: record, end: fields[end as usize - 1].end + 1 };
            let frame = Frame { bytes, first, count: (end - first) as u16, bad_quote: false, line };
            may_have_blank |= doubtful[usize::from(text[record as usize])];
            (widest, record, first) = (widest.max(end - first), bytes.end, end);
            frame
        }));
        (ends.len() as u32, widest as usize, may_have_blank)
    }
}

/// Follows quotes from block to block. Each field is a bit that says what the last byte of the block before was.
struct Quotes {
    quote: u8,
    inside: u64,
    separator: u64,
    closing: u64,
    doubled: u64,
}

impl Quotes {
    fn new(quote: u8) -> Quotes {
        Quotes { quote, inside: 0, separator: 1, closing: 0, doubled: 0 }
    }

    /// Those of `marks` that are outside quotes. `None` unless each quote opens at the start of a field and closes at
    /// its end on the same line, or is one of a doubled pair.
    #[inline(always)]
    fn pass(&mut self, block: &[u8; 64], marks: u64, line_ends: u64) -> Option<u64> {
        let quotes = bits_of(block, self.quote);
        let inside = between_pairs(quotes) ^ self.inside.wrapping_neg();
        let (opening, closing, outside) = (quotes & inside, quotes & !inside, marks & !inside);
        let (after_separator, after_closing) = (outside << 1 | self.separator, closing << 1 | self.closing);
        let misplaced = (opening & !(after_separator | after_closing))
            | (after_closing & !(outside | opening | bits_of(block, b'\r')));
        self.doubled |= opening & after_closing;
        (self.inside, self.separator, self.closing) = (inside >> 63, outside >> 63, closing >> 63);
        (misplaced | (line_ends & inside) == 0).then_some(outside)
    }
}

/// The bits from each first of a pair up to the second, which is left out.
#[inline(always)]
fn between_pairs(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].iter().fold(bits, |bits, shift| bits ^ (bits << shift))
}

/// Appends the first `count` of `items`. Copying a fixed number and cutting afterwards needs no call.
#[inline(always)]
fn append<T: Copy>(out: &mut Vec<T>, items: &[T; 64], count: usize) {
    let end = out.len() + count;
    if count <= 24 {
        out.extend_from_slice(&items[..24])
    } else {
        out.extend_from_slice(items)
    }
    out.truncate(end);
}

/// Splits values straight into `width` columns, unless one is long, has more fields than that, or has an unusual quote.
pub fn short_cells(
    data: &[u8],
    cells: &[Extent],
    delimiter: u8,
    quote: Option<u8>,
    width: usize,
) -> Option<Vec<Vec<Extent>>> {
    fn marks<const STEP: usize>(data: &[u8], cells: &[Extent], delimiter: u8, quote: Option<u8>) -> Option<Vec<u64>> {
        let bits = |cell: &Extent, byte: u8| {
            let rest = &data[cell.start as usize..];
            let bits = rest
                .first_chunk::<STEP>()
                .map_or_else(|| bits_of::<STEP>(&padded(rest), byte), |block| bits_of(block, byte));
            bits & ((1 << cell.len()) - 1)
        };
        let Some(quote) = quote else { return Some(cells.iter().map(|cell| bits(cell, delimiter)).collect()) };
        let mut misplaced = 0;
        let outside = |cell: &Extent| {
            let (quotes, end) = (bits(cell, quote), 1 << cell.len());
            let inside = between_pairs(quotes);
            let marks = bits(cell, delimiter) & !inside;
            misplaced |=
                (quotes & inside & !(marks << 1 | 1)) | ((quotes & !inside) << 1 & !(marks | end)) | (inside & end);
            marks
        };
        Some(cells.iter().map(outside).collect()).filter(|_| misplaced == 0)
    }
    let mut marks = match cells.iter().fold(0, |longest, cell| longest | cell.len()) {
        ..16 => marks::<16>(data, cells, delimiter, quote)?,
        16..64 => marks::<64>(data, cells, delimiter, quote)?,
        _ => return None,
    };
    let (mut left, mut columns) = (cells.to_vec(), Vec::new());
    for _ in 1..width {
        let take = |((cell, left), marks): ((&Extent, &mut Extent), &mut u64)| {
            let end = cell.end.min(cell.start + take_lowest(marks) as u32);
            Extent { start: std::mem::replace(&mut left.start, cell.end.min(end + 1)), end }
        };
        columns.push(cells.iter().zip(&mut left).zip(&mut marks).map(take).collect());
    }
    columns.push(left);
    (marks.iter().fold(0, |more, marks| more | marks) == 0).then_some(columns)
}
