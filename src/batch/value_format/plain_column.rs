//! Writing a whole column in its plain format.
//!
//! Each value is written into a slot of a fixed size, so that none has to wait for the length of the one before it.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crate::batch::decimal::{EIGHT_ZEROS, eight_digits};
use crate::batch::{Column, Extent, Text, Type, Values, calendar};
use crate::simd::{map_wide, with_simd};

/// This has room for a sign, sixteen digits and a point, and for writing the last of them as a word.
type Slot = [u8; 24];
/// Room at the end of the text lets the last values be copied by the block too.
const SPARE_SLOTS: usize = 2;

/// Writes the given rows of a column as text. Each common type has a loop of its own, for speed.
pub fn to_plain_text(column: &Column, rows: &[u32]) -> Text {
    let mut text = match (&column.values, column.kind) {
        (Values::Int(ints), Type::Int) if rows.len() >= 256 && are_small(ints) => small_ints_to_text(ints),
        (Values::Int(ints), Type::Int) => fill_slots(
            column,
            rows,
            #[inline(always)]
            |row, slot| put_number(ints[row], 0, slot),
        ),
        (Values::Int(days), Type::Date) => fill_slots(
            column,
            rows,
            #[inline(always)]
            |row, slot| Some(put_date(days[row], slot)),
        ),
        (Values::Decimal(decimals), _) => fill_slots(
            column,
            rows,
            #[inline(always)]
            |row, slot| put_number(decimals[row].units().try_into().ok()?, decimals[row].scale().into(), slot),
        ),
        _ => return Text::build(column.len(), rows, |row, out| column.write_plain(row, out)),
    };
    for (extent, _) in text.extents.iter_mut().zip(&column.nulls).filter(|(_, is_null)| **is_null) {
        *extent = Extent::default();
    }
    text
}

/// `put` writes a row's value into a slot, and says where in it. It gives `None` for a value that does not fit.
#[inline(always)]
fn fill_slots(column: &Column, rows: &[u32], put: impl Fn(usize, &mut Slot) -> Option<Range<usize>>) -> Text {
    let mut data = vec![0; (rows.len() + SPARE_SLOTS) * size_of::<Slot>()];
    let mut extents = vec![Extent::default(); column.len()];
    let mut too_long = Vec::new();
    with_simd(
        #[inline(always)]
        || {
            for (number, (slot, &row)) in data.as_chunks_mut().0.iter_mut().zip(rows).enumerate() {
                let offset = number * size_of::<Slot>();
                match put(row as usize, slot) {
                    Some(place) => extents[row as usize] = Extent::new(offset + place.start, offset + place.end),
                    None => too_long.push(row as usize),
                }
            }
        },
    );
    for row in too_long {
        let start = data.len();
        column.write_plain(row, &mut data);
        extents[row] = Extent::new(start, data.len());
    }
    Text::new(Arc::new(data), extents)
}

/// Writes a number of up to sixteen digits, of which fewer than eight are `places`.
#[inline(always)]
fn put_number(units: i64, places: usize, slot: &mut Slot) -> Option<Range<usize>> {
    let magnitude = units.unsigned_abs();
    if magnitude >= 10_u64.pow(16) || places >= 8 {
        return None;
    }
    let (high, low) = match u32::try_from(magnitude) {
        Ok(short @ ..100_000_000) => (0, eight_digits(short)),
        _ => (eight_digits((magnitude / 100_000_000) as u32), eight_digits((magnitude % 100_000_000) as u32)),
    };
    let zeros = ((u128::from(low) << 64 | u128::from(high)).trailing_zeros() as usize / 8).min(15 - places);
    slot[1..9].copy_from_slice(&(high | EIGHT_ZEROS).to_le_bytes());
    slot[9..17].copy_from_slice(&(low | EIGHT_ZEROS).to_le_bytes());
    if places > 0 {
        let fraction = (low | EIGHT_ZEROS) >> (64 - 8 * places);
        slot[17 - places..][..8].copy_from_slice(&(fraction << 8 | u64::from(b'.')).to_le_bytes());
    }
    let end = 17 + usize::from(places > 0);
    if units >= 0 {
        return Some(zeros + 1..end);
    }
    slot[zeros] = b'-';
    Some(zeros..end)
}

#[inline(always)]
fn put_date(days: i64, slot: &mut Slot) -> Range<usize> {
    let [year, month, day] = calendar::parts_of(days);
    let digits = eight_digits(year * 10_000 + month * 100 + day) | EIGHT_ZEROS;
    let [y1, y2, y3, y4, m1, m2, d1, d2] = digits.to_le_bytes();
    slot[..10].copy_from_slice(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]);
    0..10
}

fn are_small(ints: &[i64]) -> bool {
    ints.iter().fold(0, |bits, &int| bits | int as u64) < 1 << 13
}

/// The text of small ints just points into a shared table of digits.
fn small_ints_to_text(ints: &[i64]) -> Text {
    static TABLE: LazyLock<Arc<Vec<u8>>> = LazyLock::new(|| {
        let digits = |int: u32| [int / 1000, int / 100, int / 10, int].map(|digit| b'0' + (digit % 10) as u8);
        Arc::new((0..10_000).flat_map(digits).collect())
    });
    let extent = |int: i64| {
        let int = int as u32;
        let end = 4 * int + 4;
        Extent { start: end - 1 - u32::from(int > 9) - u32::from(int > 99) - u32::from(int > 999), end }
    };
    Text::new(TABLE.clone(), map_wide(ints, extent))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::batch::{Decimal, Value};

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn a_column_is_written_as_its_values_are_one_by_one(
            numbers in prop::collection::vec((any::<i64>(), 0..64_u32, 0..10_u8), 1..400),
            least_shift in 0..56_u32,
        ) {
            for kind in [Type::Int, Type::Date, Type::Decimal(None)] {
                let mut column = Column::blank(kind, 0);
                for &(bits, shift, scale) in &numbers {
                    let int = if least_shift > 50 { bits & 0xfff } else { bits >> shift.max(least_shift) };
                    column.push(match kind {
                        _ if bits % 11 == 0 => Value::Null,
                        Type::Decimal(_) => Value::Decimal(Decimal::new(int.into(), scale).unwrap()),
                        _ => Value::Int(int),
                    });
                }
                let rows: Vec<u32> = (0..numbers.len() as u32).filter(|row| row % 7 != 3).collect();
                let text = to_plain_text(&column, &rows);
                for row in rows {
                    prop_assert_eq!(text.get(row as usize), column.plain(row as usize));
                }
            }
        }
    }
}
