//! Numbers distinct keys from 0, in order of first appearance.
//!
//! A short key lives in its slot, so finding it touches one cache line. Keys are hashed a group at a time, and
//! each one's slot is asked for some keys ahead of its turn, so that the processor has work while it waits for memory.

use ahash::RandomState;

use crate::batch::{Batch, Text, varint};

/// The id of a key that is not in the table.
pub const ABSENT: u32 = u32::MAX;

const MAX_INLINE: usize = 11;
const LONG: u32 = 0xff << 24;
const AHEAD: usize = 16;
const GROUP: usize = 128;

/// For each length, the bits of that many bytes.
const MASKS: [u128; MAX_INLINE + 1] = {
    let (mut masks, mut length) = ([0; MAX_INLINE + 1], 0);
    while length <= MAX_INLINE {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

/// A short key's bytes and length; or, for a long one, where it is stored, 24 bits of its hash and [`LONG`].
#[derive(Debug, Clone, Copy)]
struct Slot {
    low: u64,
    high: u32,
    id: u32,
}

const EMPTY: Slot = Slot { low: 0, high: 0, id: ABSENT };

#[derive(Debug, Clone, Copy, Default)]
struct Probe {
    low: u64,
    high: u32,
    hash: u32,
}

pub struct KeyTable {
    /// A power of two in length, and at most half full.
    slots: Vec<Slot>,
    long_keys: Vec<u8>,
    count: u32,
    hasher: RandomState,
    seeds: [u64; 3],
}

#[inline(always)]
fn prefetch(slots: &[Slot], probe: &Probe) {
    let slot = &slots[probe.hash as usize & (slots.len() - 1)];
    #[cfg(target_arch = "x86_64")]
    safe_arch::prefetch_t0(slot);
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(slot.id);
}

impl Default for KeyTable {
    fn default() -> KeyTable {
        let hasher = RandomState::new();
        let seeds = [0, 1, 2].map(|number| hasher.hash_one(number) | 1);
        KeyTable { slots: vec![EMPTY; 2 * GROUP], long_keys: Vec::new(), count: 0, hasher, seeds }
    }
}

impl KeyTable {
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// What it takes at its peak if `more` keys are added.
    pub fn bytes_with(&self, more: usize) -> usize {
        let needed = (2 * (self.count() + more + GROUP)).next_power_of_two();
        let slots = if needed > self.slots.len() { needed + needed / 2 } else { self.slots.len() };
        slots * size_of::<Slot>() + self.long_keys.len()
    }

    /// The id of each row's key, or [`ABSENT`].
    pub fn find(&self, keys: &Text, rows: &[u32]) -> Vec<u32> {
        let (mut ids, mut probes) = (Vec::with_capacity(rows.len()), [Probe::default(); GROUP + AHEAD]);
        let slots = &self.slots[..];
        for rows in rows.chunks(GROUP) {
            self.prepare(keys, rows, &mut probes);
            ids.extend(rows.iter().zip(&probes).zip(&probes[AHEAD..]).map(|((&row, probe), later)| {
                prefetch(slots, later);
                slots[self.position(slots, probe, keys, row)].id
            }));
        }
        ids
    }

    /// The id of each row's key, adding those that are new.
    pub fn intern(&mut self, keys: &Text, rows: &[u32]) -> Vec<u32> {
        let (mut ids, mut probes) = (Vec::with_capacity(rows.len()), [Probe::default(); GROUP + AHEAD]);
        for rows in rows.chunks(GROUP) {
            if 2 * (self.count() + GROUP) > self.slots.len() {
                self.grow();
            }
            self.prepare(keys, rows, &mut probes);
            for ((&row, probe), later) in rows.iter().zip(&probes).zip(&probes[AHEAD..]) {
                prefetch(&self.slots, later);
                let position = self.position(&self.slots, probe, keys, row);
                if self.slots[position].id == ABSENT {
                    let low = if probe.high < LONG { probe.low } else { self.long_keys.len() as u64 };
                    if probe.high >= LONG {
                        varint::put_bytes(&mut self.long_keys, keys.get(row as usize));
                    }
                    self.slots[position] = Slot { low, high: probe.high, id: self.count };
                    self.count += 1;
                }
                ids.push(self.slots[position].id);
            }
        }
        ids
    }

    /// Adds the keys of `rows`, and gives the rows that were the first to have theirs.
    pub fn firsts(&mut self, keys: &Text, rows: &[u32]) -> Vec<u32> {
        let mut next_id = self.count;
        let mut ids = self.intern(keys, rows).into_iter();
        Batch::rows_where(rows, |_| {
            let is_new = ids.next() == Some(next_id);
            next_id += u32::from(is_new);
            is_new
        })
    }

    #[inline]
    fn prepare(&self, keys: &Text, rows: &[u32], probes: &mut [Probe]) {
        let (data, extents) = (&keys.data[..], &keys.extents[..]);
        for (probe, &row) in probes.iter_mut().zip(rows) {
            let (start, length) = (extents[row as usize].start as usize, extents[row as usize].len());
            match (data.get(start..start + 16).and_then(<[u8]>::first_chunk), MASKS.get(length)) {
                (Some(&block), Some(mask)) => *probe = self.inline_probe(u128::from_le_bytes(block) & mask, length),
                _ => self.other_probe(&data[start..start + length], probe),
            }
        }
        probes[..AHEAD].iter().for_each(|probe| prefetch(&self.slots, probe));
    }

    #[inline(never)]
    fn other_probe(&self, key: &[u8], probe: &mut Probe) {
        *probe = match key.len() {
            ..=MAX_INLINE => {
                self.inline_probe(key.iter().rev().fold(0, |bytes, &byte| bytes << 8 | u128::from(byte)), key.len())
            }
            _ => self.long_probe(key),
        };
    }

    #[inline(always)]
    fn inline_probe(&self, bytes: u128, length: usize) -> Probe {
        self.short_probe(bytes as u64, (bytes >> 64) as u32 | (length as u32 + 1) << 24)
    }

    /// Two folded multiplications, as in the hasher itself, without its bookkeeping.
    #[inline(always)]
    fn short_probe(&self, low: u64, high: u32) -> Probe {
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        let [a, b, c] = self.seeds;
        Probe { low, high, hash: fold(fold(low ^ a, u64::from(high) ^ b), c) as u32 }
    }

    fn long_probe(&self, key: &[u8]) -> Probe {
        let hash = self.hasher.hash_one(key);
        Probe { low: 0, high: LONG | (hash >> 40) as u32, hash: hash as u32 }
    }

    fn long_key(&self, slot: Slot) -> &[u8] {
        varint::take_bytes(&mut &self.long_keys[slot.low as usize..])
    }

    /// The slot that holds the key, or the empty one where it belongs.
    #[inline(always)]
    fn position(&self, slots: &[Slot], probe: &Probe, keys: &Text, row: u32) -> usize {
        let mask = slots.len() - 1;
        let mut position = probe.hash as usize & mask;
        loop {
            let slot = slots[position];
            let same = || {
                if probe.high < LONG { slot.low == probe.low } else { self.long_key(slot) == keys.get(row as usize) }
            };
            if (slot.high == probe.high && same()) || slot.id == ABSENT {
                return position;
            }
            position = (position + 1) & mask;
        }
    }

    fn grow(&mut self) {
        let mut slots = vec![EMPTY; 2 * self.slots.len()];
        let mask = slots.len() - 1;
        for &slot in self.slots.iter().filter(|slot| slot.id != ABSENT) {
            let probe = if slot.high < LONG {
                self.short_probe(slot.low, slot.high)
            } else {
                self.long_probe(self.long_key(slot))
            };
            let mut position = probe.hash as usize & mask;
            while slots[position].id != ABSENT {
                position = (position + 1) & mask;
            }
            slots[position] = slot;
        }
        self.slots = slots;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(40))]

        #[test]
        fn ids_are_those_of_a_plain_search(keys in prop::collection::vec("[\0a]{0,14}", 0..1000)) {
            let rows: Vec<u32> = (0..keys.len() as u32).collect();
            let text = Text::build(keys.len(), &rows, |row, out| out.extend_from_slice(keys[row].as_bytes()));
            let (added, mut distinct, mut table) = (keys.len() / 2, Vec::new(), KeyTable::default());
            for key in &keys[..added] {
                if !distinct.contains(&key) {
                    distinct.push(key);
                }
            }
            let id = |key| distinct.iter().position(|&known| known == key).map_or(ABSENT, |id| id as u32);
            let expected: Vec<u32> = keys.iter().map(id).collect();
            prop_assert_eq!(&table.intern(&text, &rows[..added]), &expected[..added]);
            prop_assert_eq!(table.find(&text, &rows), expected);
        }
    }
}
