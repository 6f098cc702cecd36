//! A column of text: extents in one shared buffer, which is usually the source's own bytes.

use std::ops::Range;
use std::sync::Arc;

use crate::simd::fastest;

/// Bytes of a buffer.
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

/// What the values are known to lack, which spares a later look for it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Purity {
    #[default]
    Unknown,
    /// They hold no `"` and no line end.
    Line,
    /// Nor anything that their source would trim.
    BareLine,
    /// No `"`, no line end, and not this delimiter.
    Field(u8),
    /// Split at this delimiter and unquoted, they are all [`Purity::Field`].
    QuotedFields(u8),
}

impl Text {
    /// The limit on one value, which is that on a record.
    pub const MAX_BYTES: usize = 16 << 20;

    pub fn new(data: Arc<Vec<u8>>, extents: Vec<Extent>) -> Text {
        Text { data, extents, purity: Purity::Unknown }
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.data[self.extents[row].range()]
    }

    pub fn has_empty(&self) -> bool {
        fastest(
            #[inline(always)]
            || self.extents.iter().fold(u32::MAX, |least, extent| least.min(extent.end - extent.start)) == 0,
        )
    }

    pub fn take(&self, rows: &[u32]) -> Text {
        let extents = rows.iter().map(|&row| self.extents[row as usize]).collect();
        Text { data: self.data.clone(), extents, purity: self.purity }
    }

    /// A column of `length` with what `write` appends at each of `rows`, and empty text elsewhere.
    #[inline]
    pub fn build(length: usize, rows: &[u32], mut write: impl FnMut(usize, &mut Vec<u8>)) -> Text {
        let (mut data, mut extents) = (Vec::with_capacity(8 * rows.len()), vec![Extent::default(); length]);
        for &row in rows {
            let start = data.len();
            write(row as usize, &mut data);
            extents[row as usize] = Extent::new(start, data.len());
        }
        Text::new(Arc::new(data), extents)
    }
}
