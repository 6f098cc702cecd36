//! Numbers distinct keys from 0, in order of first appearance, or else keeps a value for each.
//!
//! Finding a short key touches one cache line, and does not branch on collisions. Keys are hashed a group at a time,
//! and their buckets asked for ahead of their turn, so that the processor has work while it waits for memory.

mod bucket;

use std::borrow::Cow;

use ahash::RandomState;
use wide::u8x16;

use self::bucket::{Bucket, EMPTY, LONG, MAX_INLINE, Probe, SHORT, SLOTS, occupy};
use crate::batch::{Batch, Text, varint};
use crate::simd::{fastest, prefetch, prefetch_ends};

/// The id of a key that is not in the table.
pub const ABSENT: u32 = u32::MAX;
const GROUP: usize = 64;
/// From this many buckets on, memory counts for more than the odd second look.
const LARGE: usize = 1 << 18;
/// In bytes. That much of a value is fetched ahead.
const USUAL_VALUE: usize = 32;
/// So many keys or stored words fill a table. The other half of what 32 bits can count is room for a batch.
const FULL: usize = 1 << 31;

pub struct KeyTable {
    /// A power of two in length.
    buckets: Vec<Bucket>,
    /// Long keys and values, each after its length and from a new word of 8 bytes.
    stored: Vec<u8>,
    has_long_keys: bool,
    count: u32,
    hasher: RandomState,
    seeds: [u64; 3],
}

fn buckets_for(keys: usize) -> usize {
    let roomy = keys.div_ceil(2).next_power_of_two();
    if roomy <= LARGE { roomy } else { keys.div_ceil(3).next_power_of_two() }
}

impl Default for KeyTable {
    fn default() -> KeyTable {
        let hasher = RandomState::new();
        let seeds = [0, 1, 2].map(|number| hasher.hash_one(number) | 1);
        KeyTable {
            buckets: vec![EMPTY; buckets_for(GROUP)],
            stored: Vec::new(),
            has_long_keys: false,
            count: 0,
            hasher,
            seeds,
        }
    }
}

impl KeyTable {
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// What it takes at its peak if `more` keys are added, or more than any budget if it is full.
    pub fn bytes_with(&self, more: usize) -> usize {
        let needed = buckets_for(self.count() + more + GROUP);
        let buckets = if needed > self.buckets.len() { needed + needed / 2 } else { self.buckets.len() };
        let is_full = self.count().max(self.stored.len() / 8) >= FULL;
        if is_full { usize::MAX / 2 } else { buckets * size_of::<Bucket>() + self.stored.len() }
    }

    /// The id of each row's key, or [`ABSENT`].
    pub fn find(&self, keys: &Text, rows: &[u32]) -> Vec<u32> {
        let (mut ids, mut probes) = (vec![ABSENT; rows.len()], [Probe::default(); GROUP]);
        fastest(
            #[inline(always)]
            || {
                let (buckets, mask) = self.homes();
                for (rows, ids) in rows.chunks(GROUP).zip(ids.chunks_mut(GROUP)) {
                    self.prepare(keys, rows, &mut probes);
                    for ((id, row), probe) in ids.iter_mut().zip(rows).zip(&probes) {
                        *id = self.id_of(&buckets[probe.hash as usize & mask], probe, keys, row);
                    }
                }
            },
        );
        ids
    }

    /// The id of each row's key, adding those that are new.
    pub fn intern(&mut self, keys: &Text, rows: &[u32]) -> Vec<u32> {
        let mut ids = Vec::with_capacity(rows.len());
        self.probe_each(keys, rows, |table, probe, row, mut id| {
            if id == ABSENT {
                id = table.count;
                table.add(probe, keys.get(row), |_| id);
            }
            ids.push(id);
        });
        ids
    }

    /// In place of [`KeyTable::intern`]: keeps each row's value beside its key, where one fetch from memory brings
    /// both. The key's id then says where that is. If the key has a value, `replaces` is given the row and that.
    pub fn insert(&mut self, keys: &Text, values: &Text, rows: &[u32], mut replaces: impl FnMut(usize, &[u8]) -> bool) {
        self.probe_each(keys, rows, |table, probe, row, id| {
            if id == ABSENT {
                table.add(probe, keys.get(row), |table| table.store(values.get(row)));
            } else if replaces(row, table.value(id))
                && let Some((position, slot)) = table.locate(&probe, keys, row as u32)
            {
                table.buckets[position].ids[slot] = table.store(values.get(row));
            }
        });
    }

    /// What [`KeyTable::insert`] has kept.
    #[inline]
    pub fn value(&self, id: u32) -> &[u8] {
        varint::take_bytes(&mut &self.stored[8 * id as usize..])
    }

    /// Fetches the values of many keys at once, which is far quicker than waiting for each in its turn.
    pub fn prefetch_values(&self, ids: &[u32]) {
        ids.iter().for_each(|&id| prefetch_ends(&self.stored, 8 * id as usize, USUAL_VALUE));
    }

    /// Hands over each row with its key's id, when there is room to add that key.
    #[inline(always)]
    fn probe_each(&mut self, keys: &Text, rows: &[u32], mut take: impl FnMut(&mut KeyTable, Probe, usize, u32)) {
        let mut probes = [Probe::default(); GROUP];
        for rows in rows.chunks(GROUP) {
            if buckets_for(self.count() + GROUP) > self.buckets.len() {
                self.grow();
            }
            self.prepare(keys, rows, &mut probes);
            for (row, probe) in rows.iter().zip(&probes) {
                let id = self.id_of(self.home(probe), probe, keys, row);
                take(self, *probe, *row as usize, id);
            }
        }
    }

    fn add(&mut self, mut probe: Probe, key: &[u8], id: impl FnOnce(&mut KeyTable) -> u32) {
        if probe.words[2] >= LONG {
            (probe.words[0], self.has_long_keys) = (self.store(key), true);
        }
        let id = id(self);
        occupy(&mut self.buckets, probe, id);
        self.count += 1;
    }

    fn store(&mut self, bytes: &[u8]) -> u32 {
        let place = self.stored.len() / 8;
        varint::put_bytes(&mut self.stored, bytes);
        self.stored.extend_from_slice(&[0; 7]);
        self.stored.truncate(self.stored.len() / 8 * 8);
        place as u32
    }

    /// Each key with its id, in no order.
    pub fn keys(&self) -> impl Iterator<Item = (u32, Cow<'_, [u8]>)> {
        self.buckets.iter().flat_map(Bucket::slots).map(|(words, id)| {
            let bytes = words.map(u32::to_le_bytes).concat();
            let short = || bytes[..usize::from(bytes[MAX_INLINE]) - 1].to_vec().into();
            (id, if words[2] < LONG { short() } else { self.value(words[0]).into() })
        })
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

    #[inline(always)]
    fn home(&self, probe: &Probe) -> &Bucket {
        &self.buckets[probe.hash as usize & (self.buckets.len() - 1)]
    }

    /// The buckets, and the mask that makes a hash a position among them, in a form that needs no check of bounds.
    #[inline(always)]
    fn homes(&self) -> (&[Bucket], usize) {
        let mask = self.buckets.len() - 1;
        (&self.buckets[..=mask], mask)
    }

    #[inline(always)]
    fn prepare(&self, keys: &Text, rows: &[u32], probes: &mut [Probe; GROUP]) {
        let (data, extents, seeds, (buckets, mask)) = (&keys.data[..], &keys.extents[..], self.seeds, self.homes());
        for (probe, &row) in probes.iter_mut().zip(rows) {
            let (start, length) = (extents[row as usize].start as usize, extents[row as usize].len());
            let hash = match (data.get(start..start + 16).and_then(<[u8]>::first_chunk), SHORT.get(length)) {
                (Some(&block), Some(&[kept, mark])) => {
                    let bytes = u8x16::from_array(block) & u8x16::from_array(kept) | u8x16::from_array(mark);
                    *probe = Probe::of(bytes.to_array());
                    probe.hashed(seeds)
                }
                _ => {
                    *probe = self.other_probe(&data[start..start + length]);
                    probe.hash
                }
            };
            probe.hash = hash;
            prefetch(&buckets[hash as usize & mask].ids[0]);
        }
        // A long key takes a second look: at its bytes, which may span two cache lines, or else at the next bucket.
        for (probe, &row) in probes.iter().zip(rows).take_while(|_| self.has_long_keys) {
            let bucket = &buckets[probe.hash as usize & mask];
            match bucket.words[0].get(bucket.matching(probe.words).trailing_zeros() as usize) {
                Some(&place) => prefetch_ends(&self.stored, 8 * place as usize, 1 + extents[row as usize].len()),
                None => prefetch(&buckets[(probe.hash as usize + 1) & mask].ids[0]),
            }
        }
    }

    #[inline(never)]
    fn other_probe(&self, key: &[u8]) -> Probe {
        let probe = match SHORT.get(key.len()) {
            Some(&[_, mut bytes]) => {
                bytes[..key.len()].copy_from_slice(key);
                Probe::of(bytes)
            }
            None => {
                let hash = self.hasher.hash_one(key);
                Probe { words: [0, hash as u32, LONG | (hash >> 32) as u32], hash: 0 }
            }
        };
        Probe { hash: probe.hashed(self.seeds), ..probe }
    }

    #[inline(always)]
    fn id_of(&self, bucket: &Bucket, probe: &Probe, keys: &Text, row: &u32) -> u32 {
        // A long key's first word is where it is stored, which a probe does not know.
        match bucket.matching_all(probe.words).to_bitmask() {
            matching @ 1.. if probe.words[2] < LONG => bucket.ids[matching.trailing_zeros() as usize % SLOTS],
            _ => self.search(probe, keys, *row),
        }
    }

    #[inline(never)]
    fn search(&self, probe: &Probe, keys: &Text, row: u32) -> u32 {
        self.locate(probe, keys, row).map_or(ABSENT, |(position, slot)| self.buckets[position].ids[slot])
    }

    /// A key's bucket and slot.
    #[inline(always)]
    fn locate(&self, probe: &Probe, keys: &Text, row: u32) -> Option<(usize, usize)> {
        let (buckets, mask) = self.homes();
        let mut position = probe.hash as usize & mask;
        loop {
            let bucket = &buckets[position];
            let mut matching = bucket.matching(probe.words);
            while matching != 0 {
                let slot = matching.trailing_zeros() as usize % SLOTS;
                if probe.words[2] < LONG || self.value(bucket.words[0][slot]) == keys.get(row as usize) {
                    return Some((position, slot));
                }
                matching &= matching - 1;
            }
            if bucket.ids[SLOTS - 1] == ABSENT {
                return None;
            }
            position = (position + 1) & mask;
        }
    }

    fn grow(&mut self) {
        let mut buckets = vec![EMPTY; 2 * self.buckets.len()];
        for (words, id) in self.buckets.iter().flat_map(Bucket::slots) {
            let hash = Probe { words: if words[2] < LONG { words } else { [0, words[1], words[2]] }, hash: 0 }
                .hashed(self.seeds);
            occupy(&mut buckets, Probe { words, hash }, id);
        }
        self.buckets = buckets;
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

        #[test]
        fn values_are_those_of_a_plain_map(pairs in prop::collection::vec(("(a{11})?[ab]{0,7}", "[xy]{0,20}"), 0..600)) {
            let rows: Vec<u32> = (0..pairs.len() as u32).collect();
            let keys = Text::build(rows.len(), &rows, |row, out| out.extend(pairs[row].0.bytes()));
            let values = Text::build(rows.len(), &rows, |row, out| out.extend(pairs[row].1.bytes()));
            let mut table = KeyTable::default();
            table.insert(&keys, &values, &rows, |row, old| values.get(row) > old);
            for ((key, _), id) in pairs.iter().zip(table.find(&keys, &rows)) {
                let greatest = pairs.iter().filter(|pair| pair.0 == *key).map(|pair| pair.1.as_bytes()).max();
                prop_assert_eq!(Some(table.value(id)), greatest);
            }
        }
    }
}
