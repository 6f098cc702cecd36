//! A column of text: extents in one shared buffer, which is usually the source's own bytes.

use std::ops::Range;
use std::sync::Arc;

use crate::simd::with_simd;

/// A range of bytes in a buffer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Extent {
    pub start: u32,
    pub end: u32,
}

impl Extent {
    #[inline]
    pub fn new(start: usize, end: usize) -> Extent {
        Extent { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[derive(Debug, Clone, Default)]
pub struct Text {
    pub data: Arc<Vec<u8>>,
    pub extents: Vec<Extent>,
    pub purity: Purity,
}

/// The special characters that a column's values are known not to contain, so that a writer need not scan for them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Purity {
    #[default]
    Unknown,
    /// The values hold no `"` and no line end.
    Line,
    /// The values hold no `"`, no line end, and nothing that their source would trim.
    BareLine,
    /// The values hold no `"`, no line end, and not this delimiter.
    Field(u8),
    /// The values are as for [`Purity::Field`], and have no spaces around them.
    TrimmedField(u8),
    /// Once a value is split at this delimiter and unquoted, each of its fields is a [`Purity::Field`].
    QuotedFields(u8),
}

impl Text {
    /// The size limit of one value, which is the same as that of a record.
    pub const MAX_BYTES: usize = 16 << 20;

    pub fn new(data: Arc<Vec<u8>>, extents: Vec<Extent>) -> Text {
        Text { data, extents, purity: Purity::Unknown }
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.data[self.extents[row].range()]
    }

    pub fn has_empty(&self) -> bool {
        with_simd(
            #[inline(always)]
            || self.extents.iter().fold(u32::MAX, |least, extent| least.min(extent.end - extent.start)) == 0,
        )
    }

    pub fn take(&self, rows: &[u32]) -> Text {
        let extents = rows.iter().map(|&row| self.extents[row as usize]).collect();
        Text { data: self.data.clone(), extents, purity: self.purity }
    }

    /// Builds a column of `length` values. Each of `rows` holds what `write` appends for it, and the others are empty.
    #[inline]
    pub fn build(length: usize, rows: &[u32], mut write: impl FnMut(usize, &mut Vec<u8>)) -> Text {
        let mut data = Vec::with_capacity(8 * rows.len());
        let mut extents = vec![Extent::default(); length];
        for &row in rows {
            let start = data.len();
            write(row as usize, &mut data);
            extents[row as usize] = Extent::new(start, data.len());
        }
        Text::new(Arc::new(data), extents)
    }
}
