//! Writes gzip on the workers.
//!
//! The bytes are cut into blocks of a fixed size, and each is deflated by itself and flushed to a whole byte. Together
//! they are one ordinary deflate stream, which is the same with any number of threads.

use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

use crate::workers::{Pipeline, Workers};

/// A block cannot refer to the one before it, which at this size costs less than 1%.
const BLOCK_BYTES: usize = 512 << 10;
/// The header of RFC 1952 for deflate, with no name, no time and an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// A deflated block, and the checksum of its plain bytes.
type Deflated = io::Result<(Vec<u8>, Crc)>;

pub struct GzipWriter<W> {
    out: W,
    block: Vec<u8>,
    deflating: Pipeline<Deflated>,
    crc: Crc,
}

impl<W: Write> GzipWriter<W> {
    pub fn new(mut out: W, workers: &Workers) -> io::Result<GzipWriter<W>> {
        out.write_all(&HEADER)?;
        Ok(GzipWriter { out, block: Vec::new(), deflating: Pipeline::new(workers), crc: Crc::new() })
    }

    pub fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (fitting, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - self.block.len()));
            self.block.extend_from_slice(fitting);
            bytes = rest;
            if self.block.len() == BLOCK_BYTES {
                let block = std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK_BYTES));
                self.deflating.submit(move || deflate(&block, false));
                self.write_deflated(Pipeline::pop_ready)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.deflating.push_done(deflate(&self.block, true));
        self.write_deflated(Pipeline::pop)?;
        self.out.write_all([self.crc.sum(), self.crc.amount()].map(u32::to_le_bytes).as_flattened())?;
        Ok(self.out)
    }

    fn write_deflated(&mut self, pop: fn(&mut Pipeline<Deflated>) -> Option<Deflated>) -> io::Result<()> {
        while let Some((bytes, crc)) = pop(&mut self.deflating).transpose()? {
            self.out.write_all(&bytes)?;
            self.crc.combine(&crc);
        }
        Ok(())
    }
}

fn deflate(block: &[u8], is_last: bool) -> Deflated {
    let mut crc = Crc::new();
    crc.update(block);
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(block)?;
    if is_last { encoder.try_finish() } else { encoder.flush() }?;
    Ok((std::mem::take(encoder.get_mut()), crc))
}
