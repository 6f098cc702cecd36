//! Lets each shard drop its own duplicates. The merge then dedupes the rows that the shards have kept, which gives the
//! same rows as if it had seen all.

use super::KEPT;
use crate::batch::Batch;
use crate::diagnostic::Result;
use crate::operator::{Emitter, Operator, StageContext, TwoPhase, diverted};
use crate::store::{RowCodec, RowQueue};

pub struct TwoPhaseDedupe {
    dedupe: Box<dyn Operator>,
    is_partial: bool,
    codec: RowCodec,
    /// The rows that a shard has kept, on their way to the merge.
    kept: RowQueue,
}

impl TwoPhaseDedupe {
    pub fn new(dedupe: Box<dyn Operator>, codec: RowCodec, context: &StageContext) -> TwoPhaseDedupe {
        TwoPhaseDedupe { dedupe, is_partial: false, kept: RowQueue::new(&context.store, codec.clone()), codec }
    }
}

impl Operator for TwoPhaseDedupe {
    fn push(&mut self, port: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        if self.is_partial {
            return self.dedupe.push(port, batch, &mut kept_to_queue(&mut self.kept, out));
        }
        self.dedupe.push(port, batch, out)
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        while let Some(batch) = self.kept.pop()? {
            self.dedupe.push(0, batch, out)?;
        }
        self.dedupe.finish(out)
    }

    fn as_two_phase(&mut self) -> Option<&mut dyn TwoPhase> {
        Some(self)
    }
}

impl TwoPhase for TwoPhaseDedupe {
    fn start_partial(&mut self) {
        self.is_partial = true;
    }

    fn emit_partial(&mut self, emit: &mut dyn FnMut(&[u8]) -> Result, out: &mut dyn Emitter) -> Result {
        self.dedupe.finish(&mut kept_to_queue(&mut self.kept, out))?;
        while !self.kept.is_empty() {
            emit(&self.kept.pop_encoded()?)?;
        }
        Ok(())
    }

    fn merge_partial(&mut self, block: &[u8]) -> Result {
        self.codec.decode(block).map_or(Ok(()), |batch| self.kept.push(&batch))
    }
}

/// Puts the rows that are kept in a queue, and passes all else on.
fn kept_to_queue(queue: &mut RowQueue, out: &mut dyn Emitter) -> impl Emitter {
    diverted(out, |out, port, batch| if port == KEPT { queue.push(&batch) } else { out.send(port, batch) })
}
