//! Queues of byte strings, one for each partition of the keys, so that a table too large for memory can be built one
//! partition at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Block, Spool, Store};
use crate::batch::varint;
use crate::diagnostic::Result;

pub struct Partitions {
    spool: Spool,
    queues: Vec<Queue>,
    block_bytes: usize,
}

#[derive(Default)]
struct Queue {
    /// The block that is being read, of which `offset` bytes are consumed.
    front: Vec<u8>,
    offset: usize,
    blocks: VecDeque<Block>,
    back: Vec<u8>,
}

impl Partitions {
    pub const COUNT: usize = 256;

    pub fn new(store: &Arc<Store>) -> Partitions {
        let queues = (0..Partitions::COUNT).map(|_| Queue::default()).collect();
        Partitions {
            spool: Spool::new(store),
            queues,
            block_bytes: (store.budget / 32 / Partitions::COUNT).min(32 << 10),
        }
    }

    /// Adds strings that stay together in one block.
    #[inline]
    pub fn push(&mut self, partition: usize, strings: &[&[u8]]) -> Result {
        let queue = &mut self.queues[partition];
        for string in strings {
            varint::put_bytes(&mut queue.back, string);
        }
        if queue.back.len() + 256 >= self.block_bytes {
            queue.blocks.push_back(self.spool.put(&queue.back)?);
            queue.back.clear();
        }
        Ok(())
    }

    /// Takes the next block of strings, each after its length. The block is empty once there are no more.
    pub fn pop_block(&mut self, partition: usize) -> Result<Vec<u8>> {
        let queue = &mut self.queues[partition];
        match queue.blocks.pop_front() {
            Some(block) => self.spool.take(block),
            None => Ok(std::mem::take(&mut queue.back)),
        }
    }

    /// Returns the block at `index` among those of a partition, and leaves it there.
    pub fn copy_block(&mut self, partition: usize, index: usize) -> Result<Option<Vec<u8>>> {
        let queue = &self.queues[partition];
        match queue.blocks.get(index) {
            Some(block) => self.spool.copy(block).map(Some),
            None => Ok((index == queue.blocks.len() && !queue.back.is_empty()).then(|| queue.back.clone())),
        }
    }

    #[inline]
    pub fn pop(&mut self, partition: usize) -> Result<&[u8]> {
        if self.queues[partition].offset == self.queues[partition].front.len() {
            self.queues[partition].front = self.pop_block(partition)?;
            self.queues[partition].offset = 0;
        }
        let Queue { front, offset, .. } = &mut self.queues[partition];
        let mut rest = &front[*offset..];
        let string = varint::take_bytes(&mut rest);
        *offset = front.len() - rest.len();
        Ok(string)
    }
}
