//! Finds the few bytes that matter in delimited text, sixteen at a time.

use wide::u8x16;

use crate::batch::Extent;
use crate::simd::{padded, take_lowest};

/// Up to four bytes to look for.
#[derive(Debug, Clone, Copy)]
pub struct Needles([u8x16; 4]);

impl Needles {
    pub fn new(bytes: [u8; 4]) -> Needles {
        Needles(bytes.map(u8x16::splat))
    }

    /// Whether `data[extent]` holds a needle. A short extent costs one step.
    #[inline(always)]
    pub fn any_in(&self, data: &[u8], extent: Extent) -> bool {
        let within = |found: u32| u64::from(found) & ((1 << extent.len()) - 1) != 0;
        match data[extent.start as usize..].first_chunk::<32>().map(|block| block.as_chunks().0) {
            Some([block, _]) if extent.len() <= 16 => within(self.find(block)),
            Some([first, second]) if extent.len() <= 32 => within(self.find(first) | self.find(second) << 16),
            _ => self.any_in_long(data, extent),
        }
    }

    #[inline(never)]
    fn any_in_long(&self, data: &[u8], extent: Extent) -> bool {
        Marks::<16>::new(self, data, extent.start as usize, extent.end as usize).next().is_some()
    }

    /// A bit for each byte of `block` that is a needle.
    #[inline(always)]
    fn find(&self, block: &[u8; 16]) -> u32 {
        let block = u8x16::from_array(*block);
        let [a, b, c, d] = self.0;
        (block.simd_eq(a) | block.simd_eq(b) | block.simd_eq(c) | block.simd_eq(d)).to_bitmask()
    }
}

/// The positions of needles in `data[start..end]`, found `STEP` bytes at a time: a multiple of 16, up to 64.
pub struct Marks<'a, const STEP: usize> {
    needles: &'a Needles,
    data: &'a [u8],
    end: usize,
    /// The offset of the block that is being searched.
    base: usize,
    /// A bit for each needle in that block that has not been returned yet.
    bits: u64,
}

impl<'a, const STEP: usize> Marks<'a, STEP> {
    #[inline(always)]
    pub fn new(needles: &'a Needles, data: &'a [u8], start: usize, end: usize) -> Self {
        let mut marks = Marks { needles, data, end, base: start, bits: 0 };
        marks.seek(start);
        marks
    }

    /// Goes on from `start`, which may be before or after the current position.
    #[inline(always)]
    pub fn seek(&mut self, start: usize) {
        self.base = start;
        let rest = self.data.get(start..).unwrap_or_default();
        self.bits = match rest.first_chunk::<STEP>() {
            Some(block) => self.needles_in(block),
            None => self.needles_in(&padded(rest)),
        };
        if self.end < start + STEP {
            self.bits &= (1 << self.end.saturating_sub(start)) - 1;
        }
    }

    #[inline(always)]
    fn needles_in(&self, block: &[u8; STEP]) -> u64 {
        block.as_chunks::<16>().0.iter().rev().fold(0, |bits, part| bits << 16 | u64::from(self.needles.find(part)))
    }
}

impl<const STEP: usize> Iterator for Marks<'_, STEP> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.bits == 0 {
            if self.base + STEP >= self.end {
                return None;
            }
            self.seek(self.base + STEP);
        }
        Some(self.base + take_lowest(&mut self.bits))
    }
}
