//! Arrays that may be larger than memory. Each keeps some of its pages, and the rest are in a temporary file.
//!
//! Reading and writing cannot fail, so that an algorithm on these arrays reads as it would on vectors. Instead the
//! [`Pager`] keeps the first error, and lost items read as zeros. Its owner must call [`Pager::check`] before it acts on
//! any result.

use std::cell::RefCell;
use std::io;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use super::{Item, Store, TempFile};
use crate::diagnostic::{Result, RunError};

const PAGE_ITEMS: usize = 64;
const WORD_BYTES: usize = size_of::<u64>();
/// One array may fill the budget divided by this.
const BUDGET_DIVISOR: usize = 32;
const MAX_CACHE_BYTES: usize = 4 << 20;
const MIN_CACHED_PAGES: usize = 4;

/// Makes paged arrays, and keeps the first error of any of them.
#[derive(Debug, Clone)]
pub struct Pager {
    pub store: Arc<Store>,
    failure: Arc<OnceLock<RunError>>,
}

impl Pager {
    pub fn new(store: &Arc<Store>) -> Pager {
        Pager { store: store.clone(), failure: Arc::default() }
    }

    pub fn vec<T: Item>(&self) -> PagedVec<T> {
        let page_words = PAGE_ITEMS * T::WORDS;
        let cache_bytes = (self.store.budget / BUDGET_DIVISOR).min(MAX_CACHE_BYTES);
        let slots = 1 << (cache_bytes / (page_words * WORD_BYTES)).max(MIN_CACHED_PAGES).ilog2();
        let disk = Disk { pager: self.clone(), file: None, pages: 0 };
        let cache = Cache { pages: Vec::new(), slots, page_words, disk };
        PagedVec { cache: RefCell::new(cache), len: 0, item: PhantomData }
    }

    pub fn collect<T: Item>(&self, items: impl IntoIterator<Item = T>) -> PagedVec<T> {
        let mut vec = self.vec();
        items.into_iter().for_each(|item| vec.push(item));
        vec
    }

    pub fn heap(&self) -> Heap {
        Heap(self.vec())
    }

    /// Returns the value, or else keeps the error for [`check`](Self::check).
    pub fn keep<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failure.set(error)).ok()
    }

    pub fn check(&self) -> Result {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

/// An array without an end: an item that was never set is the one that zeros make.
#[derive(Debug)]
pub struct PagedVec<T> {
    cache: RefCell<Cache>,
    len: usize,
    item: PhantomData<T>,
}

impl<T: Item> PagedVec<T> {
    /// One more than the highest index that has been set.
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, index: usize) -> T {
        T::load(&self.cache.borrow_mut().page(index / PAGE_ITEMS).words[index % PAGE_ITEMS * T::WORDS..])
    }

    #[inline]
    pub fn set(&mut self, index: usize, item: T) {
        let page = self.cache.get_mut().page(index / PAGE_ITEMS);
        item.store(&mut page.words[index % PAGE_ITEMS * T::WORDS..]);
        page.is_changed = true;
        self.len = self.len.max(index + 1);
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        self.set(self.len, item);
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        (0..self.len).map(|index| self.get(index))
    }
}

/// Byte strings, each of which is found again by its offset.
#[derive(Debug)]
pub struct Heap(PagedVec<u64>);

impl Heap {
    pub fn put(&mut self, bytes: &[u8]) -> usize {
        let offset = self.0.len();
        self.0.push(bytes.len() as u64);
        for chunk in bytes.chunks(WORD_BYTES) {
            let mut word = [0; WORD_BYTES];
            word[..chunk.len()].copy_from_slice(chunk);
            self.0.push(u64::from_ne_bytes(word));
        }
        offset
    }

    /// Returns the offset that the next string will have.
    pub fn end(&self) -> usize {
        self.0.len()
    }

    /// Returns the offset of the string that was put after the one at `offset`.
    pub fn after(&self, offset: usize) -> usize {
        offset + 1 + (self.0.get(offset) as usize).div_ceil(WORD_BYTES)
    }

    pub fn get(&self, offset: usize) -> Vec<u8> {
        let length = self.0.get(offset) as usize;
        let end = (offset + 1).saturating_add(length.div_ceil(WORD_BYTES)).min(self.0.len());
        let mut bytes = Vec::with_capacity(end.saturating_sub(offset) * WORD_BYTES);
        for index in offset + 1..end {
            bytes.extend_from_slice(&self.0.get(index).to_ne_bytes());
        }
        bytes.truncate(length);
        bytes
    }
}

/// The pages that are in memory. A page's number decides which slot it takes.
#[derive(Debug)]
struct Cache {
    pages: Vec<Page>,
    /// This is a power of two.
    slots: usize,
    page_words: usize,
    disk: Disk,
}

#[derive(Debug, Default)]
struct Page {
    number: usize,
    /// This is empty until the slot is first used.
    words: Vec<u64>,
    is_changed: bool,
}

impl Cache {
    #[inline]
    fn page(&mut self, number: usize) -> &mut Page {
        let slot = number & (self.slots - 1);
        if slot >= self.pages.len() || self.pages[slot].number != number || self.pages[slot].words.is_empty() {
            self.swap_in(slot, number);
        }
        &mut self.pages[slot]
    }

    #[cold]
    fn swap_in(&mut self, slot: usize, number: usize) {
        self.pages.resize_with(self.pages.len().max(slot + 1), Page::default);
        let page = &mut self.pages[slot];
        let written = if page.is_changed { self.disk.write(page) } else { Ok(()) };
        *page = Page { number, words: vec![0; self.page_words], is_changed: false };
        let swapped = written.and_then(|()| self.disk.read(page));
        let pager = &self.disk.pager;
        pager.keep(swapped.map_err(|error| pager.store.spill_error(&error)));
    }
}

#[derive(Debug)]
struct Disk {
    pager: Pager,
    /// The file is made when the first page leaves memory.
    file: Option<TempFile>,
    /// The length of the file, in pages.
    pages: usize,
}

impl Disk {
    fn write(&mut self, page: &Page) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(TempFile::new_in(&self.pager.store.temp_dir)?),
        };
        let words: Vec<[u8; WORD_BYTES]> = page.words.iter().map(|word| word.to_ne_bytes()).collect();
        let bytes = words.as_flattened();
        file.write_all_at(bytes, (page.number * bytes.len()) as u64)?;
        self.pages = self.pages.max(page.number + 1);
        Ok(())
    }

    fn read(&self, page: &mut Page) -> io::Result<()> {
        let Some(file) = self.file.as_ref().filter(|_| page.number < self.pages) else { return Ok(()) };
        let mut bytes = vec![0; page.words.len() * WORD_BYTES];
        let offset = page.number * bytes.len();
        file.read_exact_at(&mut bytes, offset as u64)?;
        for (word, bytes) in page.words.iter_mut().zip(bytes.as_chunks().0) {
            *word = u64::from_ne_bytes(*bytes);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_and_strings_come_back_from_disk_in_any_order() {
        let pager = Pager::new(&Store::new(1, std::env::temp_dir(), 1));
        let mut offsets = pager.vec::<Option<usize>>();
        let mut heap = pager.heap();
        let text = |index: usize| index.to_string().repeat(index % 7).into_bytes();
        for index in (0..3_000).map(|step| step * 1_237 % 3_000) {
            offsets.set(2 * index, Some(heap.put(&text(index))));
        }
        for index in 0..3_000 {
            assert_eq!(offsets.get(2 * index).map(|offset| heap.get(offset)), Some(text(index)));
            assert_eq!(offsets.get(2 * index + 1), None);
        }
        pager.check().unwrap();
    }

    #[test]
    fn a_page_that_cannot_be_stored_is_an_error() {
        let pager = Pager::new(&Store::new(1, "/no/such/folder".into(), 1));
        pager.collect(0..1_000_u64);
        assert!(pager.check().unwrap_err().to_string().starts_with("cannot spill to /no/such/folder"));
    }
}
