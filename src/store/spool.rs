//! Blocks of bytes that stay in memory while the budget allows, and overflow to a temporary file.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Reservation, RowCodec, Store, TempFile};
use crate::batch::Batch;
use crate::diagnostic::Result;

/// One spool may fill the budget divided by this. Its blocks are written once and read once, which the operating
/// system's cache does nearly as well, so a small share costs little and leaves room for hash tables.
const BUDGET_DIVISOR: usize = 16;

#[derive(Debug)]
pub enum Block {
    InMemory(Box<[u8]>),
    Spilled { offset: u64, length: usize },
}

impl Block {
    pub fn size(&self) -> usize {
        match self {
            Block::InMemory(bytes) => bytes.len(),
            Block::Spilled { length, .. } => *length,
        }
    }
}

#[derive(Debug)]
pub struct Spool {
    store: Arc<Store>,
    reservation: Reservation,
    file: Option<TempFile>,
    end: u64,
}

impl Spool {
    pub fn new(store: &Arc<Store>) -> Spool {
        Spool { store: store.clone(), reservation: store.reserve(BUDGET_DIVISOR), file: None, end: 0 }
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<Block> {
        if self.reservation.try_resize(self.reservation.bytes() + bytes.len()) {
            return Ok(Block::InMemory(bytes.into()));
        }
        let offset = self.end;
        self.with_file_at(offset, |file| file.write_all(bytes))?;
        self.end += bytes.len() as u64;
        self.store.spilled_bytes.fetch_add(bytes.len() as u64, Relaxed);
        Ok(Block::Spilled { offset, length: bytes.len() })
    }

    pub fn take(&mut self, block: Block) -> Result<Vec<u8>> {
        let Block::InMemory(bytes) = block else { return self.copy(&block) };
        self.reservation.resize(self.reservation.bytes() - bytes.len());
        Ok(bytes.into())
    }

    pub fn copy(&mut self, block: &Block) -> Result<Vec<u8>> {
        match *block {
            Block::InMemory(ref bytes) => Ok(bytes.to_vec()),
            Block::Spilled { offset, length } => {
                let mut bytes = vec![0; length];
                self.with_file_at(offset, |file| file.read_exact(&mut bytes))?;
                Ok(bytes)
            }
        }
    }

    /// Runs `work` on the spill file at `offset`, creating the file on first use.
    fn with_file_at(&mut self, offset: u64, work: impl FnOnce(&mut TempFile) -> io::Result<()>) -> Result {
        let folder = &self.store.temp_dir;
        let attempt = || {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(TempFile::new_in(folder)?),
            };
            file.seek(SeekFrom::Start(offset))?;
            work(file)
        };
        attempt().map_err(|error| self.store.spill_error(&error))
    }
}

/// A first-in, first-out queue of rows. They are encoded, so that a few of them do not keep whole chunks alive.
pub struct RowQueue {
    spool: Spool,
    codec: RowCodec,
    blocks: VecDeque<Block>,
    tail: Vec<u8>,
}

impl RowQueue {
    pub fn new(store: &Arc<Store>, codec: RowCodec) -> RowQueue {
        RowQueue { spool: Spool::new(store), codec, blocks: VecDeque::new(), tail: Vec::new() }
    }

    pub fn push(&mut self, batch: &Batch) -> Result {
        for &row in &batch.rows {
            self.codec.encode(batch, row as usize, &mut self.tail);
            if self.tail.len() >= self.spool.store.batch_bytes {
                self.blocks.push_back(self.spool.put(&self.tail)?);
                self.tail.clear();
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty() && self.tail.is_empty()
    }

    pub fn pop(&mut self) -> Result<Option<Batch>> {
        self.pop_encoded().map(|bytes| self.codec.decode(&bytes))
    }

    /// Takes the next rows as its codec has encoded them.
    pub fn pop_encoded(&mut self) -> Result<Vec<u8>> {
        match self.blocks.pop_front() {
            Some(block) => self.spool.take(block),
            None => Ok(std::mem::take(&mut self.tail)),
        }
    }
}
