//! A column of text: extents in one shared buffer, which is usually the source's own bytes.

use std::ops::Range;
use std::sync::Arc;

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
}

impl Text {
    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.data[self.extents[row].range()]
    }

    pub fn take(&self, rows: &[u32]) -> Text {
        Text { data: self.data.clone(), extents: rows.iter().map(|&row| self.extents[row as usize]).collect() }
    }

    /// A column of `length` with what `write` appends at each of `rows`, and empty text elsewhere.
    pub fn build(length: usize, rows: &[u32], mut write: impl FnMut(usize, &mut Vec<u8>)) -> Text {
        let mut builder = TextBuilder::with_len(length);
        for &row in rows {
            builder.write(row as usize, |data| write(row as usize, data));
        }
        builder.finish()
    }
}

/// Makes text with a buffer of its own.
#[derive(Debug, Default)]
pub struct TextBuilder {
    data: Vec<u8>,
    extents: Vec<Extent>,
}

impl TextBuilder {
    pub fn with_len(length: usize) -> TextBuilder {
        TextBuilder { data: Vec::new(), extents: vec![Extent::default(); length] }
    }

    /// Sets a row to what `write` appends.
    #[inline]
    pub fn write<T>(&mut self, row: usize, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = self.data.len();
        let result = write(&mut self.data);
        self.extents[row] = Extent::new(start, self.data.len());
        result
    }

    pub fn finish(self) -> Text {
        Text { data: Arc::new(self.data), extents: self.extents }
    }
}
