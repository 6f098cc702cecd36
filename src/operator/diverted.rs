//! Lets a caller decide where the rows go that a stage sends.

use super::{Count, Emitter, Fate};
use crate::batch::{Batch, Watermark};
use crate::diagnostic::Result;

/// Gives each batch that is sent to `send`, with `out` and the port. All else goes straight to `out`.
pub fn diverted<E: Emitter + ?Sized>(out: &mut E, send: impl FnMut(&mut E, usize, Batch) -> Result) -> impl Emitter {
    Diverted { out, send }
}

struct Diverted<'a, E: ?Sized, F> {
    out: &'a mut E,
    send: F,
}

impl<E: Emitter + ?Sized, F: FnMut(&mut E, usize, Batch) -> Result> Emitter for Diverted<'_, E, F> {
    fn send(&mut self, port: usize, batch: Batch) -> Result {
        (self.send)(self.out, port, batch)
    }

    fn reject(&mut self, batch: Batch) -> Result {
        self.out.reject(batch)
    }

    fn settle(&mut self, fate: Fate, batch: &Batch, rows: &[u32]) -> Result {
        self.out.settle(fate, batch, rows)
    }

    fn count(&mut self, what: Count, number: u64) {
        self.out.count(what, number);
    }

    fn send_watermark(&mut self, watermark: Watermark) -> Result {
        self.out.send_watermark(watermark)
    }
}
