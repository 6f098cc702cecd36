//! The running totals of the groups in a table.
//!
//! With many groups, the time goes into fetching their totals from memory. Counts and exact sums are therefore packed
//! into a few words, of which those of one group stand together. Any other total has an [`Accumulator`].

use std::sync::Arc;

use super::rows::TotalInput;
use crate::batch::Decimal;
use crate::expr::{Accumulator, Aggregate};
use crate::simd::prefetch;

/// How many rows before its turn a group's total is fetched from memory.
const PREFETCH_DISTANCE: usize = 16;

pub struct TotalTable {
    totals: Arc<[Aggregate]>,
    places: Vec<Place>,
    words: Vec<u64>,
    words_per_group: usize,
    accumulators: Vec<Accumulator>,
    accumulators_per_group: usize,
    heap_bytes: usize,
}

/// Where a total stands among the words or the accumulators of a group.
#[derive(Clone, Copy)]
enum Place {
    Count(usize),
    Sum(usize),
    Accumulator(usize),
}

/// The units of a sum in two words, and then its count above a byte for its scale. All zeros are the sum of no values.
type PackedSum = [u64; 3];
/// A sum that has overflowed has this scale, which no decimal has.
const OVERFLOWED: u8 = u8::MAX;

#[inline(always)]
fn unpack([low, high, tail]: PackedSum) -> (u64, Option<Decimal>) {
    (tail >> 8, Decimal::new(i128::from(high) << 64 | i128::from(low), tail as u8))
}

#[inline(always)]
fn pack(count: u64, sum: Option<Decimal>) -> PackedSum {
    let (units, scale) = sum.map_or((0, OVERFLOWED), |sum| (sum.units(), sum.scale()));
    [units as u64, (units >> 64) as u64, count << 8 | u64::from(scale)]
}

impl TotalTable {
    pub fn new(totals: Arc<[Aggregate]>) -> TotalTable {
        let mut words_per_group = 0;
        let mut accumulators_per_group = 0;
        let claim = |used: &mut usize, more: usize| std::mem::replace(used, *used + more);
        let place = |total: &Aggregate| match total {
            _ if total.is_count() => Place::Count(claim(&mut words_per_group, 1)),
            _ if total.adds_exactly() => Place::Sum(claim(&mut words_per_group, PackedSum::default().len())),
            _ => Place::Accumulator(claim(&mut accumulators_per_group, 1)),
        };
        let places = totals.iter().map(place).collect();
        let (words, accumulators) = Default::default();
        TotalTable { totals, places, words, words_per_group, accumulators, accumulators_per_group, heap_bytes: 0 }
    }

    /// Returns how much memory it takes with so many groups. The room that a large vector has to spare takes none.
    pub fn bytes_with(&self, groups: usize) -> usize {
        let per_group =
            self.words_per_group * size_of::<u64>() + self.accumulators_per_group * size_of::<Accumulator>();
        groups * per_group + self.heap_bytes
    }

    pub fn resize(&mut self, groups: usize) {
        self.words.resize(groups * self.words_per_group, 0);
        self.accumulators.resize(groups * self.accumulators_per_group, Accumulator::default());
    }

    /// Adds each of `rows` to the group whose number stands at the same place in `groups`.
    pub fn add(&mut self, inputs: &[TotalInput], rows: &[u32], groups: &[u32]) {
        for ((total, &place), TotalInput { values, counts }) in self.totals.iter().zip(&self.places).zip(inputs) {
            let count = |row: usize| counts[row] as u64;
            let words = (&mut self.words[..], self.words_per_group);
            match place {
                Place::Count(at) => {
                    update_each(words, at, rows, groups, prefetch, |[counted], row| *counted += count(row));
                }
                Place::Sum(at) => update_each(words, at, rows, groups, prefetch, |packed, row| {
                    if let Some(more) = values.get(row).to_decimal().filter(|_| count(row) > 0) {
                        let (counted, sum) = unpack(*packed);
                        *packed = pack(counted + count(row), sum.and_then(|sum| sum.add(more)));
                    }
                }),
                Place::Accumulator(at) => {
                    let accumulators = (&mut self.accumulators[..], self.accumulators_per_group);
                    update_each(accumulators, at, rows, groups, Accumulator::prefetch, |[accumulator], row| {
                        self.heap_bytes -= accumulator.heap_bytes();
                        total.add_many(accumulator, values.get(row), count(row));
                        self.heap_bytes += accumulator.heap_bytes();
                    });
                }
            }
        }
    }

    /// Moves the totals of a group to `out`.
    pub fn take(&mut self, group: usize, out: &mut Vec<Accumulator>) {
        let words = &self.words[group * self.words_per_group..];
        let accumulators = &mut self.accumulators[group * self.accumulators_per_group..];
        out.clear();
        out.extend(self.places.iter().map(|&place| match place {
            Place::Count(at) => Accumulator::counted(words[at]),
            Place::Sum(at) => {
                let (count, sum) = unpack([words[at], words[at + 1], words[at + 2]]);
                Accumulator::summed(count, sum)
            }
            Place::Accumulator(at) => std::mem::take(&mut accumulators[at]),
        }));
    }
}

/// Calls `update` with each row, and with the items that stand from `at` on among those of its group.
#[inline(always)]
fn update_each<T, const ITEMS: usize>(
    (items, per_group): (&mut [T], usize),
    at: usize,
    rows: &[u32],
    groups: &[u32],
    prefetch: impl Fn(&T),
    mut update: impl FnMut(&mut [T; ITEMS], usize),
) {
    for (place, (&row, &group)) in rows.iter().zip(groups).enumerate() {
        if let Some(&upcoming) = groups.get(place + PREFETCH_DISTANCE) {
            prefetch(&items[upcoming as usize * per_group + at]);
            prefetch(&items[(upcoming as usize + 1) * per_group - 1]);
        }
        if let Some(own) = items[group as usize * per_group + at..].first_chunk_mut() {
            update(own, row as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_sum_comes_back_with_its_count_and_places() {
        let nines = format!("-0.{}", "9".repeat(38));
        for text in ["0", "-1", "12.50", "18446744073709551616", &nines] {
            let sum = Decimal::parse(text.as_bytes()).unwrap();
            let (count, unpacked) = unpack(pack(1 << 40, Some(sum)));
            assert_eq!((count, unpacked, unpacked.map(Decimal::scale)), (1 << 40, Some(sum), Some(sum.scale())));
        }
        assert_eq!(unpack(pack(3, None)), (3, None));
    }
}
