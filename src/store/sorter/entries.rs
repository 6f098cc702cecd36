//! Entries that stand one after another in memory, and how to sort them there.

use std::ops::Range;

use crate::batch::varint;
use crate::simd::{padded, prefetch_ends};

/// How many bytes of a key are sorted as part of a number.
const PREFIX_BYTES: usize = 11;
/// How many entries before its turn one is fetched from memory.
const PREFETCH_DISTANCE: usize = 8;

/// Each entry is a key and a payload, and each of those follows its length.
#[derive(Default)]
pub struct EntryBlock {
    pub(super) bytes: Vec<u8>,
    starts: Vec<u32>,
}

impl EntryBlock {
    /// Finds the entries in the bytes of another block.
    pub(super) fn parse(bytes: Vec<u8>) -> EntryBlock {
        let mut starts = Vec::with_capacity(bytes.len() / 32);
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            starts.push((bytes.len() - rest.len()) as u32);
            varint::take_bytes(&mut rest);
            varint::take_bytes(&mut rest);
        }
        EntryBlock { bytes, starts }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], payload: &[u8]) {
        self.starts.push(self.bytes.len() as u32);
        varint::put_bytes(&mut self.bytes, key);
        varint::put_bytes(&mut self.bytes, payload);
    }

    /// Adds some of the entries of another block.
    #[inline]
    pub(super) fn extend(&mut self, other: &EntryBlock, entries: Range<usize>) {
        let bytes = other.start(entries.start)..other.start(entries.end);
        let shift = (self.bytes.len() as u32).wrapping_sub(bytes.start as u32);
        self.starts.extend(other.starts[entries].iter().map(|start| start.wrapping_add(shift)));
        self.bytes.extend_from_slice(&other.bytes[bytes]);
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len()
    }

    /// The memory that it takes while it is sorted.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.len() * (size_of::<u128>() + 2 * size_of::<u32>())
    }

    #[inline]
    fn start(&self, entry: usize) -> usize {
        self.starts.get(entry).map_or(self.bytes.len(), |&start| start as usize)
    }

    #[inline]
    pub(super) fn key(&self, entry: usize) -> &[u8] {
        varint::take_bytes(&mut &self.bytes[self.starts[entry] as usize..])
    }

    /// Returns the first of the entries from `from` on whose key is not `is_below`. They must be in order.
    pub(super) fn partition_point(&self, from: usize, is_below: impl Fn(&[u8]) -> bool) -> usize {
        let is_below = |&start: &u32| is_below(varint::take_bytes(&mut &self.bytes[start as usize..]));
        from + self.starts[from..].partition_point(is_below)
    }

    /// Sorts the entries. Those with equal keys keep their order.
    ///
    /// What is really sorted is a number for each entry. It holds the first bytes in which keys differ, how many of
    /// those the key has, and the entry's position. Only keys that are longer than that and tie are looked at again.
    pub(super) fn sort(self) -> SortedBlock {
        if (1..self.len()).all(|entry| self.key(entry - 1) <= self.key(entry)) {
            return SortedBlock { order: self.starts, bytes: self.bytes };
        }
        let mut common = self.key(0);
        for key in (1..self.len()).map(|entry| self.key(entry)) {
            common = &common[..common.iter().zip(key).take_while(|(a, b)| a == b).count()];
        }
        let mut slots: Vec<u128> = self.starts.iter().map(|&start| self.slot(start, common.len())).collect();
        slots.sort_unstable();
        let key = |slot: &u128| varint::take_bytes(&mut &self.bytes[*slot as u32 as usize..]);
        for tied in slots.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
            if tied.len() > 1 && usize::from((tied[0] >> 32) as u8) > PREFIX_BYTES {
                tied.sort_by(|a, b| key(a).cmp(key(b)));
            }
        }
        SortedBlock { order: slots.into_iter().map(|slot| slot as u32).collect(), bytes: self.bytes }
    }

    #[inline]
    fn slot(&self, start: u32, skipped: usize) -> u128 {
        let mut rest = &self.bytes[start as usize..];
        let length = varint::take(&mut rest) as usize - skipped;
        let rest = &rest[skipped..];
        let bytes = u128::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(|| padded(rest)));
        let prefix = bytes & !(u128::MAX >> (8 * length.min(PREFIX_BYTES)));
        prefix | (length.min(PREFIX_BYTES + 1) as u128) << 32 | u128::from(start)
    }
}

/// Entries, and their order by key.
#[derive(Default)]
pub struct SortedBlock {
    bytes: Vec<u8>,
    /// Where each entry starts, in order.
    order: Vec<u32>,
}

impl SortedBlock {
    pub(super) fn len(&self) -> usize {
        self.order.len()
    }

    /// Returns the key and the payload of the entry at a place in the order.
    #[inline]
    pub(super) fn get(&self, place: usize) -> Option<(&[u8], &[u8])> {
        let mut rest = &self.bytes[*self.order.get(place)? as usize..];
        Some((varint::take_bytes(&mut rest), varint::take_bytes(&mut rest)))
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        (0..self.order.len()).map_while(|place| {
            if let Some(&ahead) = self.order.get(place + PREFETCH_DISTANCE) {
                prefetch_ends(&self.bytes, ahead as usize, 48);
            }
            self.get(place)
        })
    }

    /// Cuts the entries into blocks of about `block_bytes`, in order. The first has about `first_bytes`.
    pub(super) fn into_run(self, first_bytes: usize, block_bytes: usize) -> SortedRun {
        let mut blocks = Vec::new();
        let mut block = Vec::new();
        let mut limit = first_bytes;
        for (key, payload) in self.iter() {
            if block.len() >= limit {
                blocks.push(std::mem::replace(&mut block, Vec::with_capacity(block_bytes + block_bytes / 16)));
                limit = block_bytes;
            }
            varint::put_bytes(&mut block, key);
            varint::put_bytes(&mut block, payload);
        }
        blocks.extend((!block.is_empty()).then_some(block));
        let last_key = self.order.len().checked_sub(1).and_then(|last| self.get(last)).unwrap_or_default().0.to_vec();
        SortedRun { blocks, last_key }
    }
}

/// Entries in order, as the bytes of some [`EntryBlock`]s.
pub(super) struct SortedRun {
    pub blocks: Vec<Vec<u8>>,
    pub last_key: Vec<u8>,
}
