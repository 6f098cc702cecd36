//! Writes gzip and zstd on the workers.
//!
//! The bytes are cut into blocks of a fixed size, and each is compressed by itself, so a file is the same with any number
//! of threads. In gzip, each block is flushed to a whole byte, and together they are one ordinary deflate stream. In zstd,
//! each is a frame, and that format defines the content of several frames as that of each in turn.

use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

use crate::workers::{Pipeline, Workers};

/// A block cannot refer to the one before it, which at this size costs gzip less than 1%.
const BLOCK_BYTES: usize = 512 << 10;
/// The header of RFC 1952 for deflate, with no name, no time and an unknown system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Zstd,
}

/// A compressed block, and for gzip the checksum of its plain bytes.
type Compressed = io::Result<(Vec<u8>, Crc)>;

pub struct BlockWriter<W> {
    codec: Codec,
    out: W,
    block: Vec<u8>,
    compressing: Pipeline<Compressed>,
    crc: Crc,
}

impl<W: Write> BlockWriter<W> {
    pub fn new(codec: Codec, mut out: W, workers: &Workers) -> io::Result<BlockWriter<W>> {
        if codec == Codec::Gzip {
            out.write_all(&GZIP_HEADER)?;
        }
        Ok(BlockWriter { codec, out, block: Vec::new(), compressing: Pipeline::new(workers), crc: Crc::new() })
    }

    pub fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (fitting, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - self.block.len()));
            self.block.extend_from_slice(fitting);
            bytes = rest;
            if self.block.len() == BLOCK_BYTES {
                let block = std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK_BYTES));
                let codec = self.codec;
                self.compressing.submit(move || codec.compress(&block, false));
                self.write_compressed(Pipeline::pop_ready)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.compressing.push_done(self.codec.compress(&self.block, true));
        self.write_compressed(Pipeline::pop)?;
        if self.codec == Codec::Gzip {
            self.out.write_all([self.crc.sum(), self.crc.amount()].map(u32::to_le_bytes).as_flattened())?;
        }
        Ok(self.out)
    }

    fn write_compressed(&mut self, pop: fn(&mut Pipeline<Compressed>) -> Option<Compressed>) -> io::Result<()> {
        while let Some((bytes, crc)) = pop(&mut self.compressing).transpose()? {
            self.out.write_all(&bytes)?;
            self.crc.combine(&crc);
        }
        Ok(())
    }
}

impl Codec {
    fn compress(self, block: &[u8], is_last: bool) -> Compressed {
        match self {
            Codec::Gzip => deflate(block, is_last),
            Codec::Zstd => Ok((zstd_frame(block)?, Crc::new())),
        }
    }
}

fn deflate(block: &[u8], is_last: bool) -> Compressed {
    let mut crc = Crc::new();
    crc.update(block);
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(block)?;
    if is_last { encoder.try_finish() } else { encoder.flush() }?;
    Ok((std::mem::take(encoder.get_mut()), crc))
}

fn zstd_frame(block: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    // Some readers take the size of the first frame for that of the file, and would stop there without a word.
    compressor.include_contentsize(false)?;
    compressor.compress(block)
}
