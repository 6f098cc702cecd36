//! A set of source records, at one bit a line.

use ahash::AHashMap;

use super::LinePage;
use crate::batch::{Batch, RecordId, varint};

/// With fewer than one row for this many of a chunk's records, it is quicker to look at each row's record.
const SPARSE_RATIO: usize = 16;

/// A file, and the number of a page of its lines.
pub type PageId = (u32, u64);

#[derive(Debug, Clone, Default)]
pub struct RecordSet {
    /// The position of each page in `pages`.
    positions: AHashMap<PageId, usize>,
    pages: Vec<LinePage>,
}

/// Returns a record's page, and its line in that page.
#[inline]
fn locate((file, line): RecordId) -> (PageId, u64) {
    ((file, line / LinePage::LINES), line % LinePage::LINES)
}

impl RecordSet {
    pub fn contains(&self, record: RecordId) -> bool {
        let (id, line) = locate(record);
        self.get(id).contains(line)
    }

    fn get(&self, id: PageId) -> &LinePage {
        self.positions.get(&id).map_or(&LinePage::EMPTY, |&position| &self.pages[position])
    }

    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// Roughly how much memory the set holds.
    pub fn bytes(&self) -> usize {
        self.pages.len() * size_of::<LinePage>()
    }

    pub fn union(mut self, other: &RecordSet) -> RecordSet {
        for (id, page) in other.pages() {
            self.page(id).add(page);
        }
        self
    }

    pub fn intersection(&self, other: &RecordSet) -> RecordSet {
        self.masked(other, LinePage::intersection)
    }

    pub fn difference(&self, other: &RecordSet) -> RecordSet {
        self.masked(other, |page, mask| page.intersection(&mask.complement()))
    }

    fn masked(&self, other: &RecordSet, apply: fn(&LinePage, &LinePage) -> LinePage) -> RecordSet {
        let mut masked = RecordSet::default();
        for (id, page) in self.pages() {
            let page = apply(page, other.get(id));
            if page != LinePage::EMPTY {
                *masked.page(id) = page;
            }
        }
        masked
    }

    /// Returns a page, to which the caller must add a line.
    fn page(&mut self, id: PageId) -> &mut LinePage {
        let position = self.position_of(id);
        &mut self.pages[position]
    }

    #[inline]
    fn position_of(&mut self, id: PageId) -> usize {
        self.positions.get(&id).copied().unwrap_or_else(|| {
            self.positions.insert(id, self.pages.len());
            self.pages.push(LinePage::EMPTY);
            self.pages.len() - 1
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut encoded = Vec::new();
        for ((file, number), page) in self.pages() {
            varint::put(&mut bytes, file.into());
            varint::put(&mut bytes, number);
            encoded.clear();
            page.encode(&mut encoded);
            varint::put_bytes(&mut bytes, &encoded);
        }
        bytes
    }

    /// Adds the records that [`RecordSet::to_bytes`] wrote.
    pub fn insert_bytes(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let id = (varint::take(&mut bytes) as u32, varint::take(&mut bytes));
            if let Some(page) = LinePage::decode(varint::take_bytes(&mut bytes)) {
                self.page(id).add(&page);
            }
        }
    }

    /// Returns the pages, in no particular order.
    pub fn pages(&self) -> impl Iterator<Item = (PageId, &LinePage)> {
        self.positions.iter().map(|(&id, &position)| (id, &self.pages[position]))
    }

    /// Returns the records, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = RecordId> {
        self.pages()
            .flat_map(|((file, number), page)| page.lines().map(move |line| (file, number * LinePage::LINES + line)))
    }

    /// Adds a record, and returns whether it is new.
    pub fn insert(&mut self, record: RecordId) -> bool {
        let (id, line) = locate(record);
        self.page(id).insert(line)
    }

    /// Adds the records of some rows. Rows that have none, such as totals, are passed over.
    pub fn insert_rows(&mut self, batch: &Batch, rows: &[u32]) {
        let records = rows.iter().map(|&row| batch.record(row as usize).id()).filter(|&(_, line)| line > 0);
        self.insert_words(records.map(locate).map(|(id, line)| (id, line, 1 << (line % 64))));
    }

    /// Sets bits in the word that holds each given line.
    ///
    /// After a sort each line is in another page. The words are therefore all found first, and can then be fetched from
    /// memory side by side.
    #[inline]
    fn insert_words(&mut self, words: impl Iterator<Item = (PageId, u64, u64)>) {
        let mut words = words.map(|(id, line, bits)| ((id, line as usize / 64), bits)).peekable();
        let mut found = Vec::new();
        while let Some((place @ (id, word), mut bits)) = words.next() {
            while let Some((_, more)) = words.next_if(|(next, _)| *next == place) {
                bits |= more;
            }
            found.push((self.position_of(id), word, bits));
        }
        for (position, word, bits) in found {
            self.pages[position].0[word] |= bits;
        }
    }

    /// Does what [`insert_rows`](Self::insert_rows) does, for a batch that is in source order.
    ///
    /// The records of its chunk are then in order too. They usually stand on consecutive lines, so that a record's index
    /// tells its line. That saves reading the records, which another core has written.
    pub fn insert_ordered_rows(&mut self, batch: &Batch, rows: &[u32]) {
        /// The flags have this margin at each end, so that they can be cut where the words of a page begin.
        const MARGIN: usize = 64;
        let records = &batch.chunk.records;
        if !batch.chunk.one_file || rows.len() * SPARSE_RATIO < records.len() {
            return self.insert_rows(batch, rows);
        }
        let mut flags = vec![0; records.len() + 2 * MARGIN];
        let by_record = &mut flags[MARGIN..];
        let origins = &batch.origins[..];
        for &row in rows {
            by_record[origins[row as usize] as usize] = 1;
        }
        let Some((first, last)) = memchr::memchr(1, by_record).zip(memchr::memrchr(1, by_record)) else { return };
        let (file, line) = records[first].id();
        if line == 0 || records[last].line != line + (last - first) as u64 {
            return self.insert_rows(batch, rows);
        }
        let lead = line % 64;
        let words = flags[MARGIN + first - lead as usize..].as_chunks().0.iter().map(pack);
        let places = (line - lead..).step_by(64).map(|line| locate((file, line)));
        let words = places.zip(words).filter(|&(_, word)| word != 0);
        self.insert_words(words.map(|((id, line), word)| (id, line, word)));
    }
}

/// Makes a bit of each flag, which is 0 or 1.
fn pack(flags: &[u8; 64]) -> u64 {
    /// Multiplying by this gathers the lowest bits of eight bytes in the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let eights = flags.as_chunks::<8>().0;
    u64::from_le_bytes(std::array::from_fn(|at| (u64::from_le_bytes(eights[at]).wrapping_mul(GATHER) >> 56) as u8))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::batch::{Chunk, Record};

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn rows_in_order_add_exactly_their_records(
            first in 3900..4200_u64,
            is_selected in prop::collection::vec(any::<bool>(), 1..300),
            blank_line_before in 0..600_u64,
        ) {
            let line = |index: u64| first + index + u64::from(index >= blank_line_before);
            let count = is_selected.len() as u32;
            let records = (0..count).map(|index| Record { line: line(index.into()), ..Record::NONE }).collect();
            let chunk = Chunk { files: Arc::new([]), bytes: Arc::default(), records, one_file: true };
            let batch = Batch::new(Vec::new(), Arc::new(chunk), (0..count).collect());
            let rows = Batch::rows_where(&batch.rows, |row| is_selected[row as usize]);
            let mut set = RecordSet::default();
            set.insert_ordered_rows(&batch, &rows);
            let expected: BTreeSet<RecordId> = rows.iter().map(|&row| (0, line(row.into()))).collect();
            prop_assert_eq!(set.iter().collect::<BTreeSet<_>>(), expected);
        }
    }
}
