//! Reads, unpacks and hashes an input on a thread of its own.

use std::io::{self, Cursor, Read};

use super::ByteStream;
use crate::diagnostic::{IoContext, Result};
use crate::workers::run_ahead;

const BLOCK_BYTES: usize = 128 << 10;

impl ByteStream {
    /// Has a new thread stay up to about `bytes` ahead of whoever reads the stream.
    pub fn read_ahead(mut self, bytes: usize) -> Result<ByteStream> {
        let mut reader = Some(self.reader);
        let next_block = move || {
            let mut block = Vec::with_capacity(BLOCK_BYTES);
            let read = reader.as_mut()?.take(BLOCK_BYTES as u64).read_to_end(&mut block);
            reader.take_if(|_| read.is_err() || block.len() < BLOCK_BYTES);
            Some((block, read.err()))
        };
        let blocks = run_ahead("read ahead", bytes.div_ceil(BLOCK_BYTES), std::iter::from_fn(next_block));
        let blocks = blocks.cannot("read", &self.path)?;
        self.reader = Box::new(Blocks { blocks, block: Cursor::default(), error: None });
        Ok(self)
    }
}

/// Reads blocks, each of which comes with the error that has cut it short, if one has.
struct Blocks<I> {
    blocks: I,
    block: Cursor<Vec<u8>>,
    error: Option<io::Error>,
}

impl<I: Iterator<Item = (Vec<u8>, Option<io::Error>)>> Read for Blocks<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.position() == self.block.get_ref().len() as u64 {
            self.error.take().map_or(Ok(()), Err)?;
            let Some((block, error)) = self.blocks.next() else { return Ok(0) };
            self.block = Cursor::new(block);
            self.error = error;
        }
        self.block.read(buffer)
    }
}
