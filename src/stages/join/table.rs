//! The second link's rows by key, for one partition or for all.
//!
//! Each key has a *list* with the taken values of its rows, in their order. Only the start of a list is in the table.
//! The rest is in the [`Overflow`], so that a key with millions of rows costs no more memory than any other.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::batch::{Extent, Text, varint};
use crate::diagnostic::{Result, RunError};
use crate::store::{ABSENT, Entries, Heap, KeyTable, Pager, Shuffle, Sorter, Store};

/// How much of a list the table holds. Each row counts as its values and `ROW_BYTES` more.
const HELD_BYTES: usize = 1024;
const ROW_BYTES: usize = 32;
/// The size at which a piece of a list in the overflow is full.
const PIECE_BYTES: usize = 16 << 10;

/// One item of a list. It starts with a number, whose lowest bit tells which it is.
pub enum Item<'a> {
    /// The taken values of one row.
    Row(&'a [u8]),
    /// The place in the overflow of the key's other rows. Each piece there is a list of rows.
    More { offset: usize, pieces: u64 },
}

impl<'a> Item<'a> {
    #[inline]
    fn put(&self, list: &mut Vec<u8>) {
        match *self {
            Item::Row(values) => {
                varint::put(list, (values.len() as u64) << 1);
                list.extend_from_slice(values);
            }
            Item::More { offset, pieces } => {
                varint::put(list, pieces << 1 | 1);
                varint::put(list, offset as u64);
            }
        }
    }

    #[inline]
    pub fn take(list: &mut &'a [u8]) -> Item<'a> {
        match varint::take(list) {
            head if head & 1 == 0 => Item::Row(varint::take_exactly(list, (head >> 1) as usize)),
            head => Item::More { offset: varint::take(list) as usize, pieces: head >> 1 },
        }
    }
}

/// The ends of the lists that are too long for their tables.
pub struct Overflow {
    pager: Pager,
    heap: Mutex<Heap>,
    /// The most rows that any table holds for one key.
    longest_list: AtomicUsize,
}

impl Overflow {
    pub fn new(store: &Arc<Store>) -> Overflow {
        let pager = Pager::new(store);
        Overflow { heap: Mutex::new(pager.heap()), pager, longest_list: AtomicUsize::new(0) }
    }

    fn heap(&self) -> MutexGuard<'_, Heap> {
        self.heap.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_empty(&self) -> bool {
        self.heap().end() == 0
    }

    pub fn longest_list(&self) -> usize {
        self.longest_list.load(Relaxed)
    }

    /// Returns the piece at `offset`, and moves `offset` to the next.
    pub fn next_piece(&self, offset: &mut usize) -> Result<Vec<u8>> {
        let heap = self.heap();
        let piece = heap.get(*offset);
        *offset = heap.after(*offset);
        self.pager.check().map(|()| piece)
    }

    /// Stores rows that are sorted by the id of their key, and adds an item for each key to `lists`.
    fn store(&self, mut rows: Sorter, lists: &mut UnorderedLists) -> Result {
        let mut rows = rows.finish()?;
        let mut piece = Vec::new();
        while let Some(&id) = rows.peek().and_then(|(id, _)| id.first_chunk::<4>()) {
            let mut heap = self.heap();
            let offset = heap.end();
            let mut pieces = 0;
            while let Some((_, values)) = rows.peek().filter(|(key, _)| *key == id) {
                Item::Row(values).put(&mut piece);
                rows.advance()?;
                if piece.len() >= PIECE_BYTES || rows.peek().is_none_or(|(key, _)| key != id) {
                    heap.put(&piece);
                    piece.clear();
                    pieces += 1;
                }
            }
            lists.add(u32::from_be_bytes(id), &Item::More { offset, pieces });
        }
        self.pager.check()
    }
}

/// The items of all lists, as they come.
#[derive(Default)]
struct UnorderedLists {
    data: Vec<u8>,
    /// The id of each item's key, and the item's place in `data`.
    items: Vec<(u32, Extent)>,
}

impl UnorderedLists {
    #[inline]
    fn add(&mut self, id: u32, item: &Item<'_>) {
        let start = self.data.len();
        item.put(&mut self.data);
        self.items.push((id, Extent::new(start, self.data.len())));
    }

    /// Returns the most items that one of the ids from 0 up to `keys` has.
    fn longest(&self, keys: usize) -> usize {
        let mut lengths = vec![0_u8; keys];
        self.items.iter().for_each(|&(id, _)| lengths[id as usize] = lengths[id as usize].saturating_add(1));
        lengths.into_iter().max().map_or(0, usize::from)
    }

    /// Returns a list for each of the ids from 0 up to `keys`.
    fn into_lists(mut self, keys: usize) -> Result<Text> {
        if u32::try_from(self.data.len()).is_err() {
            return Err(RunError::new("the second link of a join is past the limit of 1 TB of taken values"));
        }
        if self.items.len() == keys && self.items.is_sorted_by_key(|&(id, _)| id) {
            return Ok(Text::new(Arc::new(self.data), self.items.into_iter().map(|(_, list)| list).collect()));
        }
        self.items.sort_by_key(|&(id, _)| id);
        let mut by_key = self.items.chunk_by(|a, b| a.0 == b.0);
        Ok(Text::build(keys, &Vec::from_iter(0..keys as u32), |_, list| {
            for (_, item) in by_key.next().unwrap_or_default() {
                list.extend_from_slice(&self.data[item.range()]);
            }
        }))
    }
}

pub struct MatchTable {
    keys: KeyTable,
    /// The list of each key, by its id.
    lists: Text,
    /// Whether each key has been found.
    is_matched: Vec<AtomicBool>,
}

impl MatchTable {
    /// Unless `keeps_all_rows`, a list has only the first row of its key.
    pub fn build(
        second: &Shuffle,
        partitions: Range<usize>,
        keeps_all_rows: bool,
        overflow: &Overflow,
    ) -> Result<MatchTable> {
        let mut keys = KeyTable::default();
        let mut lists = UnorderedLists::default();
        let mut list_bytes: Vec<u32> = Vec::new();
        let mut overflowing = Sorter::new(&overflow.pager.store);
        for partition in partitions {
            second.visit(partition, |entries| {
                let ids = keys.intern(&entries.keys, &entries.rows);
                list_bytes.resize(keys.count(), 0);
                for (row, id) in ids.into_iter().enumerate() {
                    let bytes = &mut list_bytes[id as usize];
                    if *bytes > 0 && !keeps_all_rows {
                        continue;
                    }
                    let values = entries.values.get(row);
                    *bytes = bytes.saturating_add((values.len() + ROW_BYTES) as u32);
                    if *bytes as usize <= HELD_BYTES {
                        lists.add(id, &Item::Row(values));
                    } else {
                        overflowing.push(&id.to_be_bytes(), values)?;
                    }
                }
                Ok(())
            })?;
        }
        overflow.store(overflowing, &mut lists)?;
        overflow.longest_list.fetch_max(lists.longest(keys.count()), Relaxed);
        let is_matched = std::iter::repeat_with(AtomicBool::default).take(keys.count()).collect();
        Ok(MatchTable { lists: lists.into_lists(keys.count())?, keys, is_matched })
    }

    /// Returns the list for each of the first link's entries. It is empty if the entry has no match.
    pub fn lists_for(&self, entries: &Entries) -> Text {
        let mut lists = vec![Extent::default(); entries.keys.extents.len()];
        for (&row, id) in entries.rows.iter().zip(self.keys.find(&entries.keys, &entries.rows)) {
            if id != ABSENT {
                lists[row as usize] = self.lists.extents[id as usize];
                // Threads that only read a flag do not take its cache line from each other.
                if !self.is_matched[id as usize].load(Relaxed) {
                    self.is_matched[id as usize].store(true, Relaxed);
                }
            }
        }
        Text::new(self.lists.data.clone(), lists)
    }

    /// Returns a text for each of the second link's entries, which is empty if nothing has matched the entry.
    pub fn match_marks(&self, entries: &Entries) -> Text {
        let mark = |id: u32| Extent::new(0, self.is_matched[id as usize].load(Relaxed).into());
        Text::new(Arc::new(vec![1]), self.keys.find(&entries.keys, &entries.rows).into_iter().map(mark).collect())
    }
}
