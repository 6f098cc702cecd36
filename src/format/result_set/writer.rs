//! Writes the rows that a database gives, a value at a time, and hands them on in blocks.

use std::fmt::Display;
use std::io::Write;

use super::split::enclose;
use crate::batch::value_format::write_int;

const BLOCK_BYTES: usize = 64 << 10;
/// A decimal has room for 38 digits. A value with more places than this gives up its trailing zeros, so that they do
/// not take the room of its whole part.
const MAX_PADDED_PLACES: usize = 18;

pub struct RowWriter<'a> {
    block: Vec<u8>,
    /// Takes a block, and returns whether more are wanted.
    send: &'a mut dyn FnMut(Vec<u8>) -> bool,
    records: u64,
}

impl<'a> RowWriter<'a> {
    pub fn new(send: &'a mut dyn FnMut(Vec<u8>) -> bool) -> RowWriter<'a> {
        RowWriter { block: Vec::new(), send, records: 0 }
    }

    pub fn header(&mut self, names: &[String]) {
        names.iter().for_each(|name| self.text(name.as_bytes()));
        self.end_row();
    }

    /// How many rows stand below the header.
    pub fn rows(&self) -> u64 {
        self.records.saturating_sub(1)
    }

    /// Adds the value that `write` appends, which must need no quotes.
    #[inline]
    pub fn plain(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.block);
        self.block.push(b',');
    }

    #[inline]
    pub fn null(&mut self) {
        self.plain(|_| {});
    }

    #[inline]
    pub fn text(&mut self, text: &[u8]) {
        self.plain(|out| enclose(text, out));
    }

    #[inline]
    pub fn int(&mut self, int: i64) {
        self.plain(|out| write_int(int, out));
    }

    /// Adds the shortest digits that stand for a float. They have no exponent, so that a decimal column can take them.
    #[inline]
    pub fn float(&mut self, float: impl ryu::Float + Display) {
        let mut buffer = ryu::Buffer::new();
        match buffer.format(float).as_bytes() {
            digits if digits.contains(&b'e') => self.plain(|out| _ = write!(out, "{float}")),
            digits => self.plain(|out| out.extend_from_slice(digits)),
        }
    }

    #[inline]
    pub fn decimal(&mut self, mut digits: &[u8]) {
        let places = digits.iter().rev().position(|&byte| byte == b'.').unwrap_or(0);
        if places > MAX_PADDED_PLACES {
            while let Some(shorter) = digits.strip_suffix(b"0") {
                digits = shorter;
            }
            digits = digits.strip_suffix(b".").unwrap_or(digits);
        }
        self.plain(|out| out.extend_from_slice(digits));
    }

    /// Returns whether more rows are wanted.
    #[inline]
    pub fn end_row(&mut self) -> bool {
        self.block.pop();
        self.block.push(b'\n');
        self.records += 1;
        self.block.len() < BLOCK_BYTES || self.flush()
    }

    pub fn flush(&mut self) -> bool {
        (self.send)(std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK_BYTES + BLOCK_BYTES / 8)))
    }
}
