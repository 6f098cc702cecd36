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

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = RecordId> {
        let lines =
            |&(file, page): &RecordId| (page * PAGE_LINES..(page + 1) * PAGE_LINES).map(move |line| (file, line));
        self.pages.iter().flat_map(move |(page, words)| {
            lines(page).filter(|&record| words[locate(record).1] & locate(record).2 != 0)
        })
    }

    /// Whether it is new.
    pub fn insert(&mut self, record: RecordId) -> bool {
        let (page, word, bit) = locate(record);
        let word = &mut self.pages.entry(page).or_insert_with(|| Box::new([0; WORDS]))[word];
        std::mem::replace(word, *word | bit) & bit == 0
    }
}
