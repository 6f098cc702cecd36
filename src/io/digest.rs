//! The hash by which a file's content is known from one run to the next. It is XXH3-128, and since it is stored, it
//! must never change.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use twox_hash::XxHash3_128;

use super::ByteStream;
use crate::diagnostic::{IoContext, Result};
use crate::interrupt;

/// A block of this size stays in the cache between reading and hashing.
const BLOCK_BYTES: u64 = 128 << 10;

/// Its text is 32 hexadecimal digits, as `xxh128sum` prints them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContentHash(pub(super) u128);

impl ContentHash {
    pub const DIGITS: usize = 32;

    pub fn of(bytes: &[u8]) -> ContentHash {
        ContentHash(XxHash3_128::oneshot(bytes))
    }

    pub fn bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    /// Its text, for where many hashes are compared with stored ones.
    pub fn digits(self) -> [u8; ContentHash::DIGITS] {
        std::array::from_fn(|at| b"0123456789abcdef"[(self.0 >> (4 * (ContentHash::DIGITS - 1 - at))) as usize & 15])
    }

    /// The low half, for where many hashes are stored.
    pub fn short(self) -> u64 {
        self.0 as u64
    }
}

impl fmt::Display for ContentHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for ContentHash {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<ContentHash, Self::Err> {
        let number = u128::from_str_radix(text, 16).ok().filter(|_| text.len() == ContentHash::DIGITS);
        number.map(ContentHash).ok_or("a hash has 32 hexadecimal digits")
    }
}

impl Serialize for ContentHash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ContentHash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<ContentHash, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// The length and the hash of a file's bytes, unpacked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest {
    pub bytes: u64,
    pub hash: ContentHash,
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        Digest { bytes: bytes.len() as u64, hash: ContentHash::of(bytes) }
    }

    pub fn of_file(path: &Path) -> Result<Digest> {
        let mut hasher = Hasher::default();
        hasher.read_from(ByteStream::open(path)?.reader, path)?;
        Ok(hasher.digest())
    }
}

#[derive(Clone, Default)]
pub struct Hasher {
    state: XxHash3_128,
    bytes: u64,
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.state.write(bytes);
        self.bytes += bytes.len() as u64;
    }

    /// Adds all that `reader` gives of the file at `path`.
    pub fn read_from(&mut self, mut reader: impl Read, path: &Path) -> Result {
        let mut block = Vec::new();
        while reader.by_ref().take(BLOCK_BYTES).read_to_end(&mut block).cannot("read", path)? > 0 {
            interrupt::check()?;
            self.update(&block);
            block.clear();
        }
        Ok(())
    }

    /// Returns the digest of the bytes so far. More may be added afterwards.
    pub fn digest(&self) -> Digest {
        Digest { bytes: self.bytes, hash: ContentHash(self.state.finish_128()) }
    }
}

impl ByteStream {
    /// Hashes the stream as it is read, and sets `digest` when its end is reached.
    pub fn hashed_into(mut self, digest: Arc<OnceLock<Digest>>) -> ByteStream {
        self.reader = Box::new(HashingReader { reader: self.reader, hasher: Hasher::default(), digest });
        self.is_hashed = true;
        self
    }
}

struct HashingReader {
    reader: Box<dyn Read + Send>,
    hasher: Hasher,
    digest: Arc<OnceLock<Digest>>,
}

impl Read for HashingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        if count == 0 && !buffer.is_empty() {
            self.digest.get_or_init(|| self.hasher.digest());
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_xxh3_128_however_the_bytes_are_cut() {
        assert_eq!(ContentHash::of(b"").to_string(), "99aa06d3014798d86001c324468d497f");
        assert_eq!(&ContentHash::of(b"").digits(), b"99aa06d3014798d86001c324468d497f");
        let bytes: Vec<u8> = (0..5000_u32).map(|number| (number * 7) as u8).collect();
        for size in [1, 64, 255, 4999] {
            let mut hasher = Hasher::default();
            bytes.chunks(size).for_each(|part| hasher.update(part));
            assert_eq!(hasher.digest(), Digest::of(&bytes));
        }
    }
}
