//! Dedupe for input in any order.
//!
//! Rows stream through hash tables for as long as the keys fit in memory and it is clear at once whether a row is
//! kept. After that they wait in a queue. Their keys are sorted to find the row that each key keeps, the numbers of
//! those rows are sorted in turn, and the queue is read alongside that list.

use super::{Keep, send_kept_and_duplicates};
use crate::batch::{Batch, ColumnRef, Schema, Text, dedupe_reasons, varint};
use crate::diagnostic::Result;
use crate::operator::{Deferred, Emitter, Operator, StageContext};
use crate::store::{ABSENT, KeyTable, Reservation, RowQueue, Sorter, identity_keys, rows_by_partition};
use crate::workers::Workers;

pub struct UnorderedDedupeOperator {
    by: Vec<ColumnRef>,
    keep: Keep,
    streaming: bool,
    /// The keys that have streamed through, in a table for each partition.
    seen: Vec<KeyTable>,
    /// The batches that wait for the next wave.
    pending: Vec<Batch>,
    workers: Workers,
    reservation: Reservation,
    queue: RowQueue,
    queued: u64,
    /// The number and reasons of each queued row whose key was not seen while streaming, sorted by key.
    by_key: Sorter,
    /// The united reasons of each key, sorted by the number of the row that is kept.
    by_number: Sorter,
}

/// A batch with its keys, and its rows by the partitions of those.
struct KeyedBatch {
    batch: Batch,
    keys: Text,
    by_partition: Vec<Vec<u32>>,
}

impl UnorderedDedupeOperator {
    pub fn new(context: &StageContext, schema: &Schema, by: Vec<ColumnRef>, keep: Keep) -> UnorderedDedupeOperator {
        UnorderedDedupeOperator {
            by,
            keep,
            // Rejects cannot stream, since the row that is kept must get the reasons of its later duplicates.
            streaming: keep == Keep::First && !schema.rejected,
            seen: (0..context.workers.partitions()).map(|_| KeyTable::default()).collect(),
            pending: Vec::new(),
            workers: context.store.workers.clone(),
            reservation: context.store.reserve(2),
            queue: RowQueue::new(&context.store, context.codec(schema.types())),
            queued: 0,
            by_key: Sorter::on_workers(&context.store),
            by_number: Sorter::on_workers(&context.store),
        }
    }

    fn take_wave(&mut self, out: &mut dyn Emitter) -> Result {
        let wave = self.workers.map(std::mem::take(&mut self.pending), |batch| {
            let columns: Vec<_> = self.by.iter().map(|&column| batch.column(column)).collect();
            let keys = identity_keys(&columns, batch.positions(), &batch.rows);
            KeyedBatch { by_partition: rows_by_partition(&keys, &batch.rows, self.seen.len()), batch, keys }
        });
        let new_rows = |partition: usize| wave.iter().map(|keyed| keyed.by_partition[partition].len()).sum();
        let sizes = self.seen.iter().enumerate().map(|(partition, seen)| seen.bytes_with(new_rows(partition)));
        let bytes = sizes.fold(0, usize::saturating_add).min(usize::MAX / 2);
        self.streaming = self.streaming && self.reservation.try_resize(bytes);
        if self.streaming { self.stream(wave, out) } else { wave.iter().try_for_each(|keyed| self.enqueue(keyed)) }
    }

    fn stream(&mut self, wave: Vec<KeyedBatch>, out: &mut dyn Emitter) -> Result {
        let first_rows = |(partition, seen): (usize, &mut KeyTable)| {
            Vec::from_iter(wave.iter().map(|keyed| seen.insert_new(&keyed.keys, &keyed.by_partition[partition])))
        };
        let first_rows = self.workers.map(self.seen.iter_mut().enumerate().collect(), first_rows);
        let divide = |(number, KeyedBatch { batch, .. }): (usize, KeyedBatch)| {
            let mut is_kept = vec![false; batch.positions()];
            first_rows.iter().flat_map(|by_batch| &by_batch[number]).for_each(|&row| is_kept[row as usize] = true);
            let kept = Batch::rows_where(&batch.rows, |row| is_kept[row as usize]);
            Deferred::record(|out| send_kept_and_duplicates(&batch, kept, |_, _| {}, out))
        };
        let divided = self.workers.map(wave.into_iter().enumerate().collect(), divide);
        divided.into_iter().try_for_each(|deferred| deferred.play(out))
    }

    fn enqueue(&mut self, KeyedBatch { batch, keys, by_partition }: &KeyedBatch) -> Result {
        let mut is_new = vec![false; batch.positions()];
        for (seen, rows) in self.seen.iter().zip(by_partition) {
            rows.iter().zip(seen.find(keys, rows)).for_each(|(&row, id)| is_new[row as usize] = id == ABSENT);
        }
        let mut payload = Vec::new();
        for &row in &batch.rows {
            if is_new[row as usize] {
                payload.clear();
                varint::put(&mut payload, self.queued);
                payload.extend_from_slice(batch.reasons_of(row as usize));
                self.by_key.push(keys.get(row as usize), &payload)?;
            }
            self.queued += 1;
        }
        self.queue.push(batch)
    }

    fn choose_kept_rows(&mut self) -> Result {
        let mut sorted = self.by_key.finish()?;
        let mut key = Vec::new();
        let mut all_reasons = Vec::new();
        let mut united = Vec::new();
        while let Some((first, _)) = sorted.peek() {
            first.clone_into(&mut key);
            let mut chosen = None;
            while let Some((_, mut payload)) = sorted.peek().filter(|(next_key, _)| *next_key == key) {
                let number = varint::take(&mut payload);
                if chosen.is_none() || self.keep == Keep::Last {
                    chosen = Some(number);
                }
                all_reasons.extend_from_slice(payload);
                sorted.advance()?;
            }
            dedupe_reasons(&all_reasons, &mut united);
            self.by_number.push(&chosen.unwrap_or_default().to_be_bytes(), &united)?;
            all_reasons.clear();
            united.clear();
        }
        Ok(())
    }
}

impl Operator for UnorderedDedupeOperator {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        self.pending.push(batch);
        if self.pending.len() < self.workers.wave_batches() { Ok(()) } else { self.take_wave(out) }
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        self.take_wave(out)?;
        self.seen.clear();
        self.reservation.resize(0);
        self.choose_kept_rows()?;
        let mut chosen = self.by_number.finish()?;
        let mut number = 0_u64;
        while let Some(batch) = self.queue.pop()? {
            let mut kept = Vec::new();
            let mut reasons = Vec::new();
            for &row in &batch.rows {
                if let Some((_, united)) = chosen.peek().filter(|(kept_number, _)| *kept_number == number.to_be_bytes())
                {
                    kept.push(row);
                    varint::put_bytes(&mut reasons, united);
                    chosen.advance()?;
                }
                number += 1;
            }
            let mut reasons = &reasons[..];
            send_kept_and_duplicates(
                &batch,
                kept,
                |_, united| united.extend_from_slice(varint::take_bytes(&mut reasons)),
                out,
            )?;
        }
        Ok(())
    }
}
