//! The fast path for typed values. Each common type has a tight loop that reads the values that are plainly valid.

use crate::batch::value_format::parse_int;
use crate::batch::{Column, Decimal, Extent, Text, Type, Values};
use crate::hierarchy::fields::{FieldSpec, WhenEmpty};
use crate::simd::{positions_of, with_simd};

const ONES: u64 = 0x0101_0101_0101_0101;
/// Marks a number that the fast path could not read. All its bits are set, so it cannot be taken for digits, and
/// combining it with other numbers by `|` gives it again.
const UNREAD: i64 = -1;

/// Fills `column` with the values that are plainly valid, and returns the rows that need a closer look.
pub fn read_quickly(spec: &FieldSpec, text: &Text, column: &mut Column) -> Vec<usize> {
    let rows = 0..text.extents.len();
    let mut doubtful = Vec::new();
    match &mut column.values {
        Values::Text(_) if spec.when_empty == WhenEmpty::Keep => {}
        Values::Text(_) if !text.has_empty() => {}
        Values::Text(_) => doubtful.extend(rows.filter(|&row| text.extents[row].is_empty())),
        Values::Int(ints) if column.kind == Type::Int && spec.value_format.is_plain() => {
            doubtful = read_ints(text, ints)
        }
        Values::Int(days)
            if column.kind == Type::Date
                && let Some(picture) = spec.value_format.fast_date_parser() =>
        {
            for (row, (day, &extent)) in days.iter_mut().zip(&text.extents).enumerate() {
                match picture.read(&text.data[extent.range()]) {
                    Some(read) => *day = read,
                    None => doubtful.push(row),
                }
            }
        }
        Values::Decimal(decimals) if spec.value_format.is_plain() => {
            let scale = if let Type::Decimal(scale) = column.kind { scale } else { None };
            for (row, (decimal, &extent)) in decimals.iter_mut().zip(&text.extents).enumerate() {
                let has_scale = |read: &Decimal| scale.is_none_or(|scale| scale == read.scale());
                let read = scale
                    .and_then(|scale| short_decimal(&text.data, extent, scale))
                    .or_else(|| Decimal::parse(&text.data[extent.range()]).filter(has_scale));
                match read {
                    Some(read) => *decimal = read,
                    None => doubtful.push(row),
                }
            }
        }
        _ => {
            for row in rows {
                match spec.value_format.read(text.get(row)) {
                    Some(value) => column.set(row, value),
                    None => doubtful.push(row),
                }
            }
        }
    }
    doubtful
}

/// Fills `ints`, and returns the rows that do not hold a plain int. Up to eight digits are read as one word, with no
/// branch on how many there are.
fn read_ints(text: &Text, ints: &mut [i64]) -> Vec<usize> {
    let data = &text.data[..];
    let mut doubtful = Vec::new();
    let has_unread = with_simd(
        #[inline(always)]
        || {
            let ints = &mut *ints;
            let mut combined = 0;
            for (int, &extent) in ints.iter_mut().zip(&text.extents) {
                *int = digits_of(data, extent).map_or(UNREAD, u64::cast_signed);
            }
            // This loop is kept apart from the one above so that the compiler can vectorize it.
            for int in ints {
                *int = number_of(int.cast_unsigned());
                combined |= *int;
            }
            combined == UNREAD
        },
    );
    if has_unread {
        for row in positions_of(ints, UNREAD) {
            let row = row as usize;
            let int = long_int(data, text.extents[row]).or_else(|| parse_int(text.get(row)));
            if int.is_none() {
                doubtful.push(row);
            }
            ints[row] = int.unwrap_or(0);
        }
    }
    doubtful
}

/// Reads nine to sixteen digits as two words.
#[inline]
fn long_int(data: &[u8], extent: Extent) -> Option<i64> {
    let middle = extent.end.checked_sub(8).filter(|&middle| middle > extent.start)?;
    let high = number_of(digits_of(data, Extent { end: middle, ..extent })?);
    let low = number_of(digits_of(data, Extent { start: middle, ..extent })?);
    (high != UNREAD && low != UNREAD).then(|| high * 100_000_000 + low)
}

/// Reads up to eight bytes that are digits, a point, and `scale` more digits.
#[inline(always)]
fn short_decimal(data: &[u8], extent: Extent, scale: u8) -> Option<Decimal> {
    let word = digits_of(data, extent).filter(|_| extent.len() > usize::from(scale) + 1)?;
    let point = 8 * (7 - scale);
    let whole = word & ((1 << point) - 1);
    let units = number_of(word >> point >> 8 << 8 << point | whole << 8);
    ((word >> point) as u8 == b'.' ^ b'0' && units != UNREAD).then(|| Decimal::new(units.into(), scale))?
}

/// Loads one to eight bytes into a word, each as its distance from `0`, with the last in the highest place.
#[inline(always)]
fn digits_of(data: &[u8], extent: Extent) -> Option<u64> {
    let start = extent.start as usize;
    let missing = 8_u32.wrapping_sub(extent.end - extent.start);
    let word = u64::from_le_bytes(*data.get(start..start + 8)?.first_chunk()?);
    // Shifting drops what follows the number and leaves zeros before it.
    (missing < 8).then(|| (word ^ (0x30 * ONES)) << (8 * missing))
}

/// The number that a word from [`digits_of`] stands for, or [`UNREAD`] if one of its bytes is not a digit.
#[inline(always)]
fn number_of(digits: u64) -> i64 {
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100).wrapping_add(pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let number = (fours & 0xffff) * 10_000 + (fours >> 32);
    if (digits | digits.wrapping_add(0x76 * ONES)) & (0x80 * ONES) == 0 { number as i64 } else { UNREAD }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn ints_by_the_word_are_those_read_one_by_one(values in prop::collection::vec("[0-9]{0,20}|[-+0-9/: .é]{0,17}|-1", 0..200)) {
            let rows: Vec<u32> = (0..values.len() as u32).collect();
            let text = Text::build(rows.len(), &rows, |row, out| out.extend_from_slice(values[row].as_bytes()));
            let mut ints = vec![0; rows.len()];
            let doubtful = read_ints(&text, &mut ints);
            for (row, value) in values.iter().enumerate() {
                prop_assert_eq!((!doubtful.contains(&row)).then_some(ints[row]), parse_int(value.as_bytes()));
            }
        }

        #[test]
        fn a_decimal_read_as_a_word_is_the_one_that_is_parsed(value in "[0-9]{0,6}[.]?[0-9]{0,4}|[-0-9.,]{0,9}", scale in 0..9_u8) {
            let data = format!("{value}12345678");
            if let Some(read) = short_decimal(data.as_bytes(), Extent::new(0, value.len()), scale) {
                let parsed = Decimal::parse(value.as_bytes()).unwrap();
                prop_assert_eq!((read.units(), read.scale()), (parsed.units(), parsed.scale()));
            }
        }
    }
}
