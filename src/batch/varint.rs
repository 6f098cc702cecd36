//! Numbers and byte strings of variable length, for data that this process wrote and reads back.

#[inline]
pub fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline(always)]
pub fn take(input: &mut &[u8]) -> u64 {
    let number;
    (number, *input) = match *input {
        [byte @ 0..0x80, rest @ ..] => (u64::from(*byte), rest),
        long => take_long(long),
    };
    number
}

fn take_long(input: &[u8]) -> (u64, &[u8]) {
    let mut number = 0;
    for (at, &byte) in input.iter().enumerate() {
        number |= u64::from(byte & 0x7f).wrapping_shl(7 * at as u32);
        if byte < 0x80 {
            return (number, &input[at + 1..]);
        }
    }
    (number, &[])
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline(always)]
pub fn take_bytes<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let length = take(input) as usize;
    take_exactly(input, length)
}

#[inline]
pub fn take_exactly<'a>(input: &mut &'a [u8], length: usize) -> &'a [u8] {
    let (bytes, rest) = input.split_at(length.min(input.len()));
    *input = rest;
    bytes
}
