//! Numbers and byte strings of variable length, for data that this process wrote and reads back.

/// The continuation bit of each of four bytes.
const CONTINUATION_BITS: u32 = 0x8080_8080;

#[inline(always)]
pub fn put(out: &mut Vec<u8>, number: u64) {
    if number < 0x80 { out.push(number as u8) } else { put_long(out, number) }
}

/// Writes seven bits to a byte, whose highest bit says that more bytes follow. Four bytes are made at a time.
#[inline]
fn put_long(out: &mut Vec<u8>, mut number: u64) {
    let spread = |bits: u32| bits & 0x7f | (bits & 0x3f80) << 1 | (bits & 0x1f_c000) << 2 | (bits & 0xfe0_0000) << 3;
    while number >= 1 << 28 {
        out.extend_from_slice(&(spread(number as u32) | CONTINUATION_BITS).to_le_bytes());
        number >>= 28;
    }
    let word = spread(number as u32);
    let last = (word | 1).ilog2() / 8;
    let end = out.len() + last as usize + 1;
    out.extend_from_slice(&(word | CONTINUATION_BITS & ((1 << (8 * last)) - 1)).to_le_bytes());
    out.truncate(end);
}

#[inline(always)]
pub fn take(input: &mut &[u8]) -> u64 {
    let (number, length) = match **input {
        [byte @ 0..0x80, ..] => (u64::from(byte), 1),
        _ => read_long(input),
    };
    *input = &input[length..];
    number
}

/// Returns the number at the start of `input`, and its length in bytes.
#[inline]
fn read_long(input: &[u8]) -> (u64, usize) {
    if let Some(word) =
        input.first_chunk().map(|&word| u32::from_le_bytes(word)).filter(|word| !word & CONTINUATION_BITS != 0)
    {
        let ends = !word & CONTINUATION_BITS;
        let encoded = word & (ends ^ (ends - 1));
        let number = encoded & 0x7f | encoded >> 1 & 0x3f80 | encoded >> 2 & 0x1f_c000 | encoded >> 3 & 0xfe0_0000;
        return (number.into(), ends.trailing_zeros() as usize / 8 + 1);
    }
    let length = input.iter().position(|&byte| byte < 0x80).map_or(input.len(), |last| last + 1);
    (input[..length].iter().rev().fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)), length)
}

#[inline(always)]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    if !bytes.is_empty() {
        out.extend_from_slice(bytes);
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_come_back_and_are_written_seven_bits_to_a_byte() {
        let numbers: Vec<u64> =
            (0..64).flat_map(|bits| [(1 << bits) - 1, 1 << bits, 0xdead_beef_1234_5678 >> bits]).collect();
        let mut all = Vec::new();
        let mut plain = Vec::new();
        for &number in &numbers {
            put(&mut all, number);
            let last = (number | 1).ilog2() / 7;
            plain.extend((0..=last).map(|at| (number >> (7 * at)) as u8 & 0x7f | u8::from(at < last) << 7));
        }
        assert_eq!(all, plain);
        let mut rest = &all[..];
        assert_eq!(numbers.iter().map(|_| take(&mut rest)).collect::<Vec<_>>(), numbers);
        assert_eq!((take(&mut &[0x81, 1][..]), take(&mut rest)), (129, 0));
    }
}
