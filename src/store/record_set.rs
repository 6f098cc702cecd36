//! A set of source records, at one bit a line.

use ahash::AHashMap;

use crate::batch::RecordId;

const WORDS: usize = 64;
const PAGE_LINES: u64 = 64 * WORDS as u64;

#[derive(Debug, Default)]
pub struct RecordSet {
    pages: AHashMap<RecordId, Box<[u64; WORDS]>>,
}

fn locate((file, line): RecordId) -> (RecordId, usize, u64) {
    ((file, line / PAGE_LINES), (line % PAGE_LINES / 64) as usize, 1 << (line % 64))
}

impl RecordSet {
    pub fn contains(&self, record: RecordId) -> bool {
        let (page, word, bit) = locate(record);
        self.pages.get(&page).is_some_and(|words| words[word] & bit != 0)
    }

    /// Whether it is new.
    pub fn insert(&mut self, record: RecordId) -> bool {
        let (page, word, bit) = locate(record);
        let word = &mut self.pages.entry(page).or_insert_with(|| Box::new([0; WORDS]))[word];
        std::mem::replace(word, *word | bit) & bit == 0
    }
}
