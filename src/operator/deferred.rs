//! Keeps what an operator gives on a worker, until the batches before have had their turn.

use super::{Count, Emitter, Fate};
use crate::batch::{Batch, Watermark};
use crate::diagnostic::Result;

pub struct Deferred {
    events: Vec<Event>,
    result: Result,
}

enum Event {
    Rows(usize, Batch),
    Rejects(Batch),
    Settled(Fate, Batch),
    Count(Count, u64),
    Watermark(Watermark),
}

impl Deferred {
    pub fn record(work: impl FnOnce(&mut dyn Emitter) -> Result) -> Deferred {
        let mut deferred = Deferred { events: Vec::new(), result: Ok(()) };
        deferred.result = work(&mut deferred);
        deferred
    }

    /// Returns each batch that was sent, with its port.
    pub fn sent(&self) -> impl Iterator<Item = (usize, &Batch)> {
        self.events
            .iter()
            .filter_map(|event| if let Event::Rows(port, batch) = event { Some((*port, batch)) } else { None })
    }

    /// Gives `out` all that was recorded, and then returns what the work did.
    pub fn play(self, out: &mut dyn Emitter) -> Result {
        for event in self.events {
            match event {
                Event::Rows(port, batch) => out.send(port, batch)?,
                Event::Rejects(batch) => out.reject(batch)?,
                Event::Settled(fate, batch) => out.settle(fate, &batch, &batch.rows)?,
                Event::Count(kind, number) => out.count(kind, number),
                Event::Watermark(watermark) => out.send_watermark(watermark)?,
            }
        }
        self.result
    }
}

impl Emitter for Deferred {
    fn send(&mut self, port: usize, batch: Batch) -> Result {
        self.events.push(Event::Rows(port, batch));
        Ok(())
    }

    fn reject(&mut self, batch: Batch) -> Result {
        self.events.push(Event::Rejects(batch));
        Ok(())
    }

    fn settle(&mut self, fate: Fate, batch: &Batch, rows: &[u32]) -> Result {
        self.events.push(Event::Settled(fate, batch.select(rows.to_vec())));
        Ok(())
    }

    fn count(&mut self, kind: Count, number: u64) {
        self.events.push(Event::Count(kind, number));
    }

    fn send_watermark(&mut self, watermark: Watermark) -> Result {
        self.events.push(Event::Watermark(watermark));
        Ok(())
    }
}
