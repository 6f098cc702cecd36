//! What the hottest loops ask of the processor: wide instructions, masks of bits, and memory ahead of its turn.

use wide::i8x16;

/// Runs `work` with AVX2 and the bit instructions that came with it, on a processor that has them. Only code that is
/// inlined into `work` gains, so that and its helpers are `#[inline(always)]`.
#[inline(always)]
pub fn fastest<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// Asks for the memory of `item`, and does not wait for it.
#[inline(always)]
pub fn prefetch<T: Copy>(item: &T) {
    #[cfg(target_arch = "x86_64")]
    safe_arch::prefetch_t0(item);
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(*item);
}

/// Asks for the first and the last of `length` bytes, where `bytes` has them.
#[inline(always)]
pub fn prefetch_ends(bytes: &[u8], start: usize, length: usize) {
    bytes.get(start).into_iter().for_each(prefetch);
    bytes.get(start + length.saturating_sub(1)).into_iter().for_each(prefetch);
}

/// A bit for each byte of `block` that is `byte`.
#[inline(always)]
pub fn bits_of<const STEP: usize>(block: &[u8; STEP], byte: u8) -> u64 {
    bits_where(block, |part| part.simd_eq(i8x16::splat(byte.cast_signed())))
}

/// A bit for each byte that is a space or below, or not ASCII.
#[inline(always)]
pub fn unprintable_bits(block: &[u8; 64]) -> u64 {
    bits_where(block, |part| part.simd_lt(i8x16::splat(b'!'.cast_signed())))
}

#[inline(always)]
fn bits_where<const STEP: usize>(block: &[u8; STEP], test: impl Fn(i8x16) -> i8x16) -> u64 {
    let mut bits = 0;
    for (index, &part) in block.as_chunks::<16>().0.iter().enumerate() {
        bits |= u64::from(test(pulp::bytemuck::cast(part)).to_bitmask()) << (16 * index);
    }
    bits
}

/// Takes the lowest set bit, and gives its position.
#[inline(always)]
pub fn take_lowest(bits: &mut u64) -> usize {
    let position = bits.trailing_zeros() as usize;
    *bits &= bits.wrapping_sub(1);
    position
}

/// Puts the positions of the set bits, counted from `base`, at the start of `room`, and gives how many there are. That
/// has 64 places or more, and they are filled eight at a time, which spares most branches.
#[inline(always)]
pub fn spread(mut bits: u64, base: u32, room: &mut [u32]) -> usize {
    let count = bits.count_ones() as usize;
    for places in room[..64].as_chunks_mut::<8>().0 {
        for place in places {
            *place = base + take_lowest(&mut bits) as u32;
        }
        if bits == 0 {
            break;
        }
    }
    count
}

/// The positions of the items that are `wanted`.
pub fn positions_of<T: Copy + PartialEq>(items: &[T], wanted: T) -> Vec<u32> {
    fastest(
        #[inline(always)]
        || {
            let ((blocks, tail), mut positions, mut room) = (items.as_chunks::<64>(), Vec::new(), [0; 1024 + 64]);
            let (mut count, mut base) = (0, 0);
            for block in blocks {
                let mut hits = [0; 64];
                for (hit, &item) in hits.iter_mut().zip(block) {
                    *hit = if item == wanted { u8::MAX } else { 0 };
                }
                count += spread(bits_of(&hits, u8::MAX), base, &mut room[count..]);
                base += 64;
                if count > 1024 {
                    positions.reserve(items.len() - base as usize + count);
                    positions.extend_from_slice(&room[..std::mem::take(&mut count)]);
                }
            }
            positions.extend_from_slice(&room[..count]);
            positions.extend((base..).zip(tail).filter(|&(_, &item)| item == wanted).map(|(position, _)| position));
            positions
        },
    )
}

/// What `each` gives for the items, for work that is the same at every place and so can be done several at a time.
#[inline(always)]
pub fn map_wide<T: Copy, U>(items: &[T], each: impl Fn(T) -> U) -> Vec<U> {
    fastest(
        #[inline(always)]
        move || {
            let mut all = Vec::with_capacity(items.len());
            all.extend(items.iter().map(|&item| each(item)));
            all
        },
    )
}

/// `bytes` and then zeros.
#[cold]
pub fn padded<const STEP: usize>(bytes: &[u8]) -> [u8; STEP] {
    std::array::from_fn(|at| bytes.get(at).copied().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn positions_are_those_of_a_plain_search(items in prop::collection::vec(0..20u16, 0..3000), most in 0..20u16) {
            let items: Vec<u16> = items.into_iter().map(|item| item.min(most)).collect();
            let plain: Vec<u32> = (0..items.len() as u32).filter(|&at| items[at as usize] == most).collect();
            prop_assert_eq!(positions_of(&items, most), plain);
        }
    }
}
