//! How keys stand in the table: four to a cache line, to be compared at once.

use wide::u32x4;

use super::ABSENT;

pub const MAX_INLINE: usize = 11;
pub const LONG: u32 = 0xff << 24;
pub const SLOTS: usize = 4;

/// For each length of a short key: a mask of that many bytes, and what marks the length.
pub static SHORT: [[[u8; 16]; 2]; MAX_INLINE + 1] = {
    let (mut table, mut length) = ([[[0; 16]; 2]; MAX_INLINE + 1], 0);
    while length <= MAX_INLINE {
        table[length][0] = ((1_u128 << (8 * length)) - 1).to_le_bytes();
        table[length][1][MAX_INLINE] = length as u8 + 1;
        length += 1;
    }
    table
};

/// A short key's bytes and length. For a long one: where it is stored, in words of 8 bytes, and 56 bits of its hash
/// under [`LONG`]. The last word is never 0.
pub type Words = [u32; 3];

/// Its slots fill from the first. A key whose bucket is full goes to the next.
#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
pub struct Bucket {
    pub words: [[u32; SLOTS]; 3],
    pub ids: [u32; SLOTS],
}

pub const EMPTY: Bucket = Bucket { words: [[0; SLOTS]; 3], ids: [ABSENT; SLOTS] };

impl Bucket {
    #[inline(always)]
    fn same(&self, words: Words, word: usize) -> u32x4 {
        u32x4::from(self.words[word]).simd_eq(u32x4::splat(words[word]))
    }

    #[inline(always)]
    pub fn matching_all(&self, words: Words) -> u32x4 {
        self.same(words, 0) & self.same(words, 1) & self.same(words, 2)
    }

    /// A bit for each slot that has these words, or for a long key this hash.
    #[inline(always)]
    pub fn matching(&self, words: Words) -> u32 {
        (if words[2] < LONG { self.matching_all(words) } else { self.same(words, 1) & self.same(words, 2) })
            .to_bitmask()
    }

    pub fn slots(&self) -> impl Iterator<Item = (Words, u32)> {
        let [first, second, third] = &self.words;
        (0..SLOTS)
            .map(|slot| ([first[slot], second[slot], third[slot]], self.ids[slot]))
            .take_while(|own| own.1 != ABSENT)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Probe {
    pub words: Words,
    pub hash: u32,
}

impl Probe {
    /// Of a short key, as [`SHORT`] makes it. It is not yet hashed.
    #[inline(always)]
    pub fn of(bytes: [u8; 16]) -> Probe {
        let word = |at: usize| u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
        Probe { words: [word(0), word(4), word(8)], hash: 0 }
    }

    /// Two folded multiplications, as in the hasher itself, without its bookkeeping.
    #[inline(always)]
    pub fn hashed(&self, [a, b, c]: [u64; 3]) -> u32 {
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        let low = u64::from(self.words[1]) << 32 | u64::from(self.words[0]);
        fold(fold(low ^ a, u64::from(self.words[2]) ^ b), c) as u32
    }
}

/// Puts a key that is not yet there in the first free slot from its bucket on.
pub fn occupy(buckets: &mut [Bucket], probe: Probe, id: u32) {
    let mut position = probe.hash as usize & (buckets.len() - 1);
    while buckets[position].ids[SLOTS - 1] != ABSENT {
        position = (position + 1) & (buckets.len() - 1);
    }
    let bucket = &mut buckets[position];
    let slot = bucket.ids.iter().filter(|&&own| own != ABSENT).count();
    bucket.words.iter_mut().zip(probe.words).for_each(|(own, word)| own[slot] = word);
    bucket.ids[slot] = id;
}
