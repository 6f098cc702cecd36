//! A summary of a record's words, which tells how far an edit has taken it from another record.

use crate::batch::fingerprint;
use crate::store::Item;

/// Each word flips a few bits, so the words that two records share cancel out, however long the records are.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sketch(pub u64);

impl Sketch {
    pub fn of(text: &[u8]) -> Sketch {
        let words = text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let bits = |word| {
            let hash = fingerprint(word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            1 << (hash >> 58) | 1 << (hash >> 52 & 63) | 1 << (hash >> 46 & 63)
        };
        Sketch(words.fold(0, |sketch, word| sketch ^ bits(word)))
    }

    /// Grows with the number of words that only one of two records has.
    pub fn distance(self, other: Sketch) -> u32 {
        (self.0 ^ other.0).count_ones()
    }
}

impl Item for Sketch {
    const WORDS: usize = 1;

    fn load(words: &[u64]) -> Sketch {
        Sketch(words[0])
    }

    fn store(self, words: &mut [u64]) {
        words[0] = self.0;
    }
}
