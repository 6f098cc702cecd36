//! The keys that a load has upserted or deleted, or the scope values that it has replaced, as hashes with the places of
//! their rows.

use std::sync::Arc;

use ahash::AHashMap;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::target::LoadTarget;
use crate::batch::{Batch, Column, varint};
use crate::database::Key;
use crate::database::receipts::{Entry, Kind, Receipts};
use crate::diagnostic::Result;
use crate::interrupt;
use crate::store::{Block, Spool};

const BLOCK_BYTES: usize = 96 << 10;

/// Where a row stands among all that a table has been given. A later row is greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place<'a> {
    /// The number of the run that read the row's source. A replay leaves it as it is.
    pub night: u64,
    pub file: &'a str,
    pub line: u64,
}

/// The body of a [`Kind::Marks`] entry.
#[derive(Serialize, Deserialize)]
struct StoredBlock {
    /// Each is a night and a file.
    origins: Vec<(u64, String)>,
    /// Base64. A mark is eight bytes of hash, and then its position in `origins` and its line as varints.
    marks: String,
}

/// Passes each hash in an entry to `take`, with its place.
pub fn read(entry: &Entry, mut take: impl FnMut(u64, Place<'_>) -> Result) -> Result {
    let block: StoredBlock = entry.parse()?;
    let bytes = BASE64_STANDARD.decode(&block.marks).map_err(|error| entry.damaged(&error.to_string()))?;
    let mut rest = &bytes[..];
    while let Some((hash, origin, line)) = take_mark(&mut rest) {
        let (night, file) = block.origins.get(origin).ok_or_else(|| entry.damaged("a key has no origin"))?;
        take(hash, Place { night: *night, file, line })?;
    }
    Ok(())
}

fn put_mark(out: &mut Vec<u8>, hash: u64, origin: usize, line: u64) {
    out.extend_from_slice(&hash.to_le_bytes());
    varint::put(out, origin as u64);
    varint::put(out, line);
}

fn take_mark(input: &mut &[u8]) -> Option<(u64, usize, u64)> {
    let (hash, rest) = input.split_first_chunk()?;
    *input = rest;
    Some((u64::from_le_bytes(*hash), varint::take(input) as usize, varint::take(input)))
}

/// Collects a load's marks. Whether any reject needs them is known only at the commit, so until then they are spooled,
/// each with its file's position in the run and the condition of its [`Key`].
pub struct Marks {
    /// The positions of the key's columns among the loaded ones.
    columns: Vec<usize>,
    spool: Spool,
    blocks: Vec<Block>,
    tail: Vec<u8>,
    /// Whether the table may spell some of the keys differently.
    pub needs_spellings: bool,
}

impl Marks {
    pub fn new(target: &LoadTarget, columns: Vec<usize>) -> Marks {
        let spool = Spool::new(&target.context.store);
        Marks { columns, spool, blocks: Vec::new(), tail: Vec::new(), needs_spellings: false }
    }

    pub fn add(&mut self, target: &LoadTarget, batch: &Batch, columns: &[Arc<Column>], rows: &[u32]) -> Result {
        let keys = target.receipts(|receipts| {
            let lookup = receipts.lookup();
            self.needs_spellings = !lookup.is_exact(&self.columns);
            Ok(lookup.keys(&self.columns, columns, rows, self.needs_spellings))
        })?;
        for key in keys {
            let record = batch.record(key.row as usize);
            let line = batch.chunk.source_line(record);
            self.push(key.hash, record.file as usize, line, &key.condition)?;
            if let Some(folded) = key.folded {
                self.push(folded, record.file as usize, line, "")?;
            }
        }
        Ok(())
    }

    fn push(&mut self, hash: u64, file: usize, line: u64, condition: &str) -> Result {
        put_mark(&mut self.tail, hash, file, line);
        varint::put_bytes(&mut self.tail, condition.as_bytes());
        if self.tail.len() >= BLOCK_BYTES { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> Result {
        if !self.tail.is_empty() {
            self.blocks.push(self.spool.put(&self.tail)?);
            self.tail.clear();
        }
        Ok(())
    }

    /// Adds a mark for each key that the table spells differently.
    pub fn add_spellings(&mut self, receipts: &mut Receipts<'_>) -> Result {
        if !std::mem::take(&mut self.needs_spellings) {
            return Ok(());
        }
        self.end_block()?;
        for block in std::mem::take(&mut self.blocks) {
            interrupt::check()?;
            let bytes = self.spool.take(block)?;
            let mut rest = &bytes[..];
            let mut keys = Vec::new();
            let mut places = Vec::new();
            while let Some((hash, file, line)) = take_mark(&mut rest) {
                let condition = String::from_utf8_lossy(varint::take_bytes(&mut rest)).into_owned();
                // A mark with no condition is a further spelling already.
                if condition.is_empty() {
                    self.push(hash, file, line, "")?;
                    continue;
                }
                keys.push(Key { row: 0, hash, folded: None, condition });
                places.push((file, line));
            }
            let stored = receipts.lookup().stored_hashes(&self.columns, &keys)?;
            for ((key, (file, line)), stored) in keys.iter().zip(places).zip(stored) {
                for hash in key.hashes(stored) {
                    self.push(hash, file, line, "")?;
                }
            }
        }
        Ok(())
    }

    /// Stores the marks under `id`, and returns how many entries they take. `origin` gives the night and the name of the
    /// file at a position in the run.
    pub fn write(
        mut self,
        receipts: &mut Receipts<'_>,
        id: &str,
        origin: impl Fn(usize) -> (u64, String),
    ) -> Result<usize> {
        self.add_spellings(receipts)?;
        self.end_block()?;
        let count = self.blocks.len();
        for block in self.blocks {
            let bytes = self.spool.take(block)?;
            let mut rest = &bytes[..];
            let mut origins = Vec::new();
            let mut positions = AHashMap::new();
            let mut marks = Vec::with_capacity(bytes.len());
            while let Some((hash, file, line)) = take_mark(&mut rest) {
                varint::take_bytes(&mut rest);
                let position = positions.entry(file).or_insert_with(|| {
                    origins.push(origin(file));
                    origins.len() - 1
                });
                put_mark(&mut marks, hash, *position, line);
            }
            let block = StoredBlock { origins, marks: BASE64_STANDARD.encode(marks) };
            receipts.insert(Kind::Marks, [(id.to_owned(), serde_json::to_string(&block).unwrap_or_default())])?;
        }
        Ok(count)
    }
}
