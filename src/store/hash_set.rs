//! A set of 64-bit hashes that may be larger than memory.

use super::{PagedVec, Pager};

const FIRST_SLOTS: usize = 64;

/// A table with linear probing, which is kept at most half full. Its owner must [check](Pager::check) the pager.
#[derive(Debug)]
pub struct PagedHashSet {
    pager: Pager,
    /// Zero marks a free slot.
    slots: PagedVec<u64>,
    capacity: usize,
    count: usize,
}

impl PagedHashSet {
    pub fn new(pager: &Pager) -> PagedHashSet {
        PagedHashSet { pager: pager.clone(), slots: pager.vec(), capacity: FIRST_SLOTS, count: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn contains(&self, hash: u64) -> bool {
        self.slots.get(self.slot_of(hash.max(1))) != 0
    }

    pub fn insert(&mut self, hash: u64) {
        let hash = hash.max(1);
        let slot = self.slot_of(hash);
        if self.slots.get(slot) == 0 {
            self.slots.set(slot, hash);
            self.count += 1;
        }
        if self.count * 2 > self.capacity {
            self.grow();
        }
    }

    /// Returns the slot that has a hash, or else the free one in which it belongs.
    fn slot_of(&self, hash: u64) -> usize {
        // The high bits choose the slot, so that growing goes through both tables in order.
        let mut slot = (hash >> (u64::BITS - self.capacity.ilog2())) as usize;
        while ![0, hash].contains(&self.slots.get(slot)) {
            slot = (slot + 1) % self.capacity;
        }
        slot
    }

    fn grow(&mut self) {
        let old = std::mem::replace(&mut self.slots, self.pager.vec());
        self.capacity *= 2;
        for hash in old.iter().filter(|&hash| hash != 0) {
            self.slots.set(self.slot_of(hash), hash);
        }
    }
}
