//! XXH3-128 with a state that can be stored, so that the digest of a growing file needs only its new bytes.
//!
//! `twox-hash` keeps its state private. This is therefore the part of the XXH3 specification that is about long inputs,
//! with the default secret and no seed. A short input is still whole in the state, and is left to that crate.

use super::{ContentHash, Digest};
use crate::simd::with_simd;

const STRIPE_BYTES: usize = 64;
const BLOCK_BYTES: usize = 16 * STRIPE_BYTES;
/// A part of this size stays in the cache between being copied and being hashed.
const PART_BYTES: usize = 8 * BLOCK_BYTES;

const PRIMES_32: [u64; 3] = [0x9e37_79b1, 0x85eb_ca77, 0xc2b2_ae3d];
const PRIMES_64: [u64; 5] =
    [0x9e37_79b1_85eb_ca87, 0xc2b2_ae3d_27d4_eb4f, 0x1656_67b1_9e37_79f9, 0x85eb_ca77_c2b2_ae63, 0x27d4_eb2f_1656_67c5];
const AVALANCHE_PRIME: u64 = 0x1656_6791_9e37_79f9;
const SECRET: &[u8; 192] = b"\
    \xb8\xfe\x6c\x39\x23\xa4\x4b\xbe\x7c\x01\x81\x2c\xf7\x21\xad\x1c\xde\xd4\x6d\xe9\x83\x90\x97\xdb\
    \x72\x40\xa4\xa4\xb7\xb3\x67\x1f\xcb\x79\xe6\x4e\xcc\xc0\xe5\x78\x82\x5a\xd0\x7d\xcc\xff\x72\x21\
    \xb8\x08\x46\x74\xf7\x43\x24\x8e\xe0\x35\x90\xe6\x81\x3a\x26\x4c\x3c\x28\x52\xbb\x91\xc3\x00\xcb\
    \x88\xd0\x65\x8b\x1b\x53\x2e\xa3\x71\x64\x48\x97\xa2\x0d\xf9\x4e\x38\x19\xef\x46\xa9\xde\xac\xd8\
    \xa8\xfa\x76\x3f\xe3\x9c\x34\x3f\xf9\xdc\xbb\xc7\xc7\x0b\x4f\x1d\x8a\x51\xe0\x4b\xcd\xb4\x59\x31\
    \xc8\x9f\x7e\xc9\xd9\x78\x73\x64\xea\xc5\xac\x83\x34\xd3\xeb\xc3\xc5\x81\xa0\xff\xfa\x13\x63\xeb\
    \x17\x0d\xdd\x51\xb7\xf0\xda\x49\xd3\x16\x55\x26\x29\xd4\x68\x9e\x2b\x16\xbe\x58\x7d\x47\xa1\xfc\
    \x8f\xf8\xb8\xd1\x7a\xd0\x31\xce\x45\xcb\x3a\x8f\x95\x16\x04\x28\xaf\xd7\xfb\xca\xbb\x4b\x40\x7e";

/// Where in the secret each step finds its 64 bytes.
const SCRAMBLE_SECRET: usize = 128;
const LAST_STRIPE_SECRET: usize = 121;
const LOW_HALF_SECRET: usize = 11;
const HIGH_HALF_SECRET: usize = 117;

type Lanes = [u64; 8];

#[derive(Debug, Clone)]
pub struct ResumableHasher {
    accumulators: Lanes,
    /// How many blocks have gone into the accumulators.
    blocks: u64,
    /// The bytes after those blocks. The last stripe is treated apart, so a block waits here until a stripe follows it.
    tail: Vec<u8>,
}

impl Default for ResumableHasher {
    fn default() -> ResumableHasher {
        let [a, b, c] = PRIMES_32;
        let [d, e, f, g, h] = PRIMES_64;
        ResumableHasher { accumulators: [c, d, e, f, g, b, h, a], blocks: 0, tail: Vec::new() }
    }
}

impl ResumableHasher {
    pub fn update(&mut self, bytes: &[u8]) {
        for part in bytes.chunks(PART_BYTES) {
            self.tail.extend_from_slice(part);
            let blocks = self.tail.len().saturating_sub(STRIPE_BYTES) / BLOCK_BYTES;
            self.accumulators = accumulate(self.accumulators, &self.tail[..blocks * BLOCK_BYTES]);
            self.tail.drain(..blocks * BLOCK_BYTES);
            self.blocks += blocks as u64;
        }
    }

    /// Returns the last bytes so far. They are at least 64, or else all.
    pub fn tail(&self) -> &[u8] {
        &self.tail
    }

    /// Returns the digest of the bytes so far. More may be added afterwards.
    pub fn digest(&self) -> Digest {
        if self.blocks == 0 {
            return Digest::of(&self.tail);
        }
        let bytes = self.blocks * BLOCK_BYTES as u64 + self.tail.len() as u64;
        let mut accumulators = accumulate(self.accumulators, &self.tail[..self.tail.len() - 1]);
        add_stripe(&mut accumulators, &self.tail[self.tail.len() - STRIPE_BYTES..], LAST_STRIPE_SECRET);
        let low = merge(accumulators, LOW_HALF_SECRET, bytes.wrapping_mul(PRIMES_64[0]));
        let high = merge(accumulators, HIGH_HALF_SECRET, !bytes.wrapping_mul(PRIMES_64[1]));
        Digest { bytes, hash: ContentHash(u128::from(high) << 64 | u128::from(low)) }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let numbers = self.accumulators.iter().chain([&self.blocks]).flat_map(|number| number.to_le_bytes());
        numbers.chain(self.tail.iter().copied()).collect()
    }

    /// Returns `None` for bytes that [`to_bytes`](Self::to_bytes) cannot have given for a long input.
    pub fn from_bytes(bytes: &[u8]) -> Option<ResumableHasher> {
        let (accumulators, rest) = bytes.split_at_checked(size_of::<Lanes>())?;
        let (blocks, tail) = rest.split_first_chunk()?;
        let blocks = u64::from_le_bytes(*blocks);
        let is_possible = tail.len() >= STRIPE_BYTES && blocks <= i64::MAX.cast_unsigned() / BLOCK_BYTES as u64;
        is_possible.then(|| ResumableHasher { accumulators: lanes(accumulators), blocks, tail: tail.to_vec() })
    }
}

/// Reads the first 64 bytes.
#[inline(always)]
fn lanes(bytes: &[u8]) -> Lanes {
    let (words, _) = bytes[..STRIPE_BYTES].as_chunks();
    std::array::from_fn(|lane| u64::from_le_bytes(words[lane]))
}

/// Adds the whole stripes of `bytes`, which start at the start of a block.
fn accumulate(mut accumulators: Lanes, bytes: &[u8]) -> Lanes {
    with_simd(
        #[inline(always)]
        move || {
            for block in bytes.chunks(BLOCK_BYTES) {
                for (number, stripe) in block.chunks_exact(STRIPE_BYTES).enumerate() {
                    add_stripe(&mut accumulators, stripe, 8 * number);
                }
                if block.len() == BLOCK_BYTES {
                    scramble(&mut accumulators);
                }
            }
            accumulators
        },
    )
}

#[inline(always)]
fn add_stripe(accumulators: &mut Lanes, stripe: &[u8], secret_offset: usize) {
    let words = lanes(stripe);
    let secret = lanes(&SECRET[secret_offset..]);
    for (lane, accumulator) in accumulators.iter_mut().enumerate() {
        let keyed = words[lane] ^ secret[lane];
        *accumulator = accumulator.wrapping_add(words[lane ^ 1]).wrapping_add((keyed & 0xffff_ffff) * (keyed >> 32));
    }
}

#[inline(always)]
fn scramble(accumulators: &mut Lanes) {
    for (accumulator, secret) in accumulators.iter_mut().zip(lanes(&SECRET[SCRAMBLE_SECRET..])) {
        *accumulator = (*accumulator ^ *accumulator >> 47 ^ secret).wrapping_mul(PRIMES_32[0]);
    }
}

/// Folds the accumulators into one half of the hash.
fn merge(accumulators: Lanes, secret_offset: usize, start: u64) -> u64 {
    let secret = lanes(&SECRET[secret_offset..]);
    let keyed = |lane: usize| u128::from(accumulators[lane] ^ secret[lane]);
    let products = [0, 2, 4, 6].map(|lane| keyed(lane) * keyed(lane + 1));
    let sum = products.iter().fold(start, |sum, product| sum.wrapping_add((product ^ product >> 64) as u64));
    let mixed = (sum ^ sum >> 37).wrapping_mul(AVALANCHE_PRIME);
    mixed ^ mixed >> 32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_state_goes_on_to_the_digest_of_the_whole_at_every_length() {
        let bytes: Vec<u8> = (0..3300_u32).map(|number| (number * number / 7) as u8).collect();
        let mut hasher = ResumableHasher::default();
        for length in 1..=bytes.len() {
            hasher.update(&bytes[length - 1..length]);
            assert_eq!(hasher.digest(), Digest::of(&bytes[..length]), "{length}");
            if length >= STRIPE_BYTES {
                hasher = ResumableHasher::from_bytes(&hasher.to_bytes()).unwrap();
            }
        }
    }
}
