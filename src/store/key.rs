//! Keys as bytes, so that one sorter and one hash table serve every type and any number of columns.

use std::sync::Arc;

use ahash::RandomState;

use crate::batch::{Batch, Column, ColumnRef, Meta, Text, Type, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SortKey {
    pub column: ColumnRef,
    pub descending: bool,
    pub nulls_last: bool,
}

impl SortKey {
    pub const SOURCE_ORDER: [SortKey; 2] =
        [SortKey::ascending(ColumnRef::Meta(Meta::File)), SortKey::ascending(ColumnRef::Meta(Meta::Line))];

    pub const fn ascending(column: ColumnRef) -> SortKey {
        SortKey { column, descending: false, nulls_last: false }
    }
}

/// Encodes each row's sort key as bytes that compare in the order that `keys` ask for.
pub fn sort_keys(batch: &Batch, keys: &[SortKey]) -> Text {
    let rank = |row: usize| batch.file(row).map_or(-1, |file| file.rank.into());
    // A replayed record that was added has no line in the source, and its place is what counts.
    let line = |row: usize| batch.record(row).line as i64;
    if keys == SortKey::SOURCE_ORDER {
        return Text::build(batch.positions(), &batch.rows, |row, out| put_source_key(rank(row), line(row), out));
    }
    let columns: Vec<Arc<Column>> = keys
        .iter()
        .map(|key| match key.column {
            ColumnRef::Meta(Meta::File) => {
                Arc::new(Column::from_ints(Type::Int, (0..batch.positions()).map(rank).collect()))
            }
            ColumnRef::Meta(Meta::Line) => {
                Arc::new(Column::from_ints(Type::Int, (0..batch.positions()).map(line).collect()))
            }
            column => batch.column(column),
        })
        .collect();
    Text::build(batch.positions(), &batch.rows, |row, out| {
        for (column, key) in columns.iter().zip(keys) {
            let start = out.len();
            let value = column.get(row);
            put_ordered(value, out);
            let is_reversed = if value == Value::Null { key.nulls_last } else { key.descending };
            if is_reversed {
                invert(&mut out[start..]);
            }
        }
    })
}

/// Flips every bit, which reverses the order in which keys sort.
#[inline]
fn invert(bytes: &mut [u8]) {
    for byte in bytes {
        *byte = !*byte;
    }
}

/// Appends the key by which [`SortKey::SOURCE_ORDER`] sorts a line of the file that has `rank`.
#[inline]
pub fn put_source_key(rank: i64, line: i64, out: &mut Vec<u8>) {
    put_ordered_int(rank, out);
    put_ordered_int(line, out);
}

/// Encodes the values of each of `rows` as bytes that are equal when the values are. Nulls are equal to each other.
pub fn identity_keys(columns: &[Arc<Column>], positions: usize, rows: &[u32]) -> Text {
    match columns {
        [column] if let Some(text) = column.text() => {
            if column.nulls.is_empty() {
                return text.clone();
            }
            // No text holds the byte 0xFF, so that byte can stand for null.
            Text::build(positions, rows, |row, out| {
                out.extend_from_slice(if column.is_null(row) { &[0xff] } else { text.get(row) })
            })
        }
        _ => Text::build(positions, rows, |row, out| {
            for column in columns {
                put_ordered(column.get(row), out);
            }
        }),
    }
}

/// Returns the one of `count` partitions that a key belongs to. It is the same for every table and shuffle of a run.
#[inline]
pub fn partition_of(key: &[u8], count: usize) -> usize {
    const HASHER: RandomState = RandomState::with_seeds(0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344);
    (((HASHER.hash_one(key) >> 32) * count as u64) >> 32) as usize
}

/// Divides `rows` among `count` partitions by their keys. Each part keeps their order.
pub fn rows_by_partition(keys: &Text, rows: &[u32], count: usize) -> Vec<Vec<u32>> {
    if count == 1 {
        return vec![rows.to_vec()];
    }
    let room = rows.len() / count + rows.len() / count / 4;
    let mut parts: Vec<Vec<u32>> = (0..count).map(|_| Vec::with_capacity(room)).collect();
    for &row in rows {
        parts[partition_of(keys.get(row as usize), count)].push(row);
    }
    parts
}

/// Appends bytes that sort as the value does. No value's bytes are a prefix of another's. Null is 0, and no other value
/// starts with 0 or 255.
#[inline]
pub fn put_ordered(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(0),
        Value::Text(text) => {
            // UTF-8 stops at 0xF4, which leaves room below for the end mark.
            out.extend(text.iter().map(|byte| byte.wrapping_add(2)));
            out.push(1);
        }
        Value::Int(int) => put_ordered_int(int, out),
        Value::Float(float) => {
            let bits = (float + 0.0).to_bits();
            out.push(1);
            out.extend_from_slice(&if float < 0.0 { !bits } else { bits | 1 << 63 }.to_be_bytes());
        }
        Value::Decimal(decimal) => {
            let (exponent, mantissa) = decimal.normalized();
            let start = out.len();
            out.extend_from_slice(&[0x80, exponent as u8 ^ 0x80]);
            out.extend_from_slice(&mantissa.to_be_bytes());
            if decimal.units() < 0 {
                invert(&mut out[start..]);
            }
        }
    }
}

/// Appends only the significant bytes, after their count, which keeps the keys of most rows within one word.
#[inline(always)]
fn put_ordered_int(int: i64, out: &mut Vec<u8>) {
    let length = 8 - (int ^ (int >> 63)).leading_zeros() as usize / 8;
    let mut bytes = [0; 9];
    bytes[0] = if int < 0 { 0x7f - length as u8 } else { 0x80 + length as u8 };
    bytes[1..].copy_from_slice(&int.wrapping_shl(64 - 8 * length as u32).to_be_bytes());
    let end = out.len() + 1 + length;
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::batch::Decimal;

    fn agree(a: Value<'_>, b: Value<'_>) -> bool {
        let bytes = |value| {
            let mut out = Vec::new();
            put_ordered(value, &mut out);
            out
        };
        let first = bytes(a);
        let second = bytes(b);
        first.cmp(&second) == a.compare(b)
            && (first == second || !first.starts_with(&second))
            && bytes(Value::Null) < first
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn keys_sort_as_their_values_do(
            ints in any::<[(i64, u8); 2]>(),
            texts in prop::array::uniform2("[\0ab\u{10ffff}]{0,3}"),
        ) {
            let [a, b] = ints.map(|(int, shift)| int >> (shift % 64));
            let [x, y] = [(a, ints[0].1), (b, ints[1].1)].map(|(units, scale)| Decimal::new(units.into(), scale % 5).unwrap());
            prop_assert!(agree(Value::Int(a), Value::Int(b)));
            prop_assert!(agree(Value::Decimal(x), Value::Decimal(y)));
            prop_assert!(agree(Value::Float(-x.to_float()), Value::Float(y.to_float())));
            prop_assert!(agree(Value::Text(texts[0].as_bytes()), Value::Text(texts[1].as_bytes())));
        }
    }
}
