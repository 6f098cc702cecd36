//! Stages that take rows and give rows.

use std::sync::Arc;

use super::Emitter;
use crate::batch::{Batch, Watermark};
use crate::diagnostic::Result;

/// A stage that takes batches of rows, such as `sort` or `lookup`.
///
/// The runtime calls it from one thread. Until all inputs have ended it asks [`next_input`](Self::next_input), waits
/// for that input, and calls [`push`](Self::push) or [`advance_watermark`](Self::advance_watermark). Then it calls
/// [`finish`](Self::finish) once. After an error it calls nothing more.
///
/// An implementer may assume that no batch is empty, and that each input's batches come in the order in which they were
/// sent. It must give the same rows however the input is cut into batches. It knows nothing of channels, threads or
/// other stages.
pub trait Operator: Send {
    /// Says which input it wants next. `first_open` is the first that has not ended. Inputs are numbered as
    /// [`Wiring`](super::Wiring) lists them.
    fn next_input(&self, first_open: usize) -> NextInput {
        NextInput::Port(first_open)
    }

    /// Takes rows from the input at `port`.
    fn push(&mut self, port: usize, batch: Batch, out: &mut dyn Emitter) -> Result;

    /// Learns of rows that were kept out of the input at `port`, as those of a rejected unit are.
    fn note_stopped(&mut self, _port: usize, _batch: &Batch) {}

    /// Learns that no later row from `port` stands before `watermark` in the source.
    fn advance_watermark(&mut self, _port: usize, _watermark: Watermark, _out: &mut dyn Emitter) -> Result {
        Ok(())
    }

    /// Gives the rows that it still holds.
    fn finish(&mut self, _out: &mut dyn Emitter) -> Result {
        Ok(())
    }

    /// Whether all results of a batch have been sent when `push` returns. If so, the runtime passes the watermarks of
    /// the last input on for it.
    fn is_streaming(&self) -> bool {
        self.as_row_operator().is_some()
    }

    /// Returns the operator as a [`RowOperator`] once it treats each batch of its last input independently.
    /// From then on the runtime may call `apply` on several threads, in place of `push`.
    fn as_row_operator(&self) -> Option<Arc<dyn RowOperator>> {
        None
    }

    /// Returns the operator as a [`TwoPhase`] if its work can be divided into a partial and a merging phase.
    fn as_two_phase(&mut self) -> Option<&mut dyn TwoPhase> {
        None
    }
}

/// The input that an operator wants to read next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NextInput {
    Port(usize),
    /// The operator takes whichever input has a batch ready. It must give the same result however its inputs
    /// interleave.
    Any,
}

/// An operator that holds no rows, such as `validate`.
///
/// Unless it [has state](Self::has_state), [`apply`](Self::apply) may run for several batches at once on the workers.
/// The runtime puts the results back in the order of the batches.
pub trait RowOperator: Send + Sync {
    fn apply(&self, batch: Batch, out: &mut dyn Emitter) -> Result;

    /// Whether a row's result depends on earlier rows, so that batches must be applied one at a time, in order.
    fn has_state(&self) -> bool {
        false
    }

    /// About how many values the results of a batch have, if the operator makes many rows of one. A worker holds all the
    /// results of its batch, so one that gives too many is applied on the stage's own thread, which sends them as they come.
    fn multiplied_values(&self, _batch: &Batch) -> usize {
        0
    }
}

/// Makes an [`Operator`] of a [`RowOperator`].
pub struct ByRow(Arc<dyn RowOperator>);

impl ByRow {
    pub fn new(operator: impl RowOperator + 'static) -> ByRow {
        ByRow(Arc::new(operator))
    }
}

impl Operator for ByRow {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        self.0.apply(batch, out)
    }

    fn is_streaming(&self) -> bool {
        true
    }

    fn as_row_operator(&self) -> Option<Arc<dyn RowOperator>> {
        (!self.0.has_state()).then(|| self.0.clone())
    }
}

/// An operator whose input can be divided among several instances.
///
/// Each partial instance is told that it [is one](Self::start_partial). It gets a consecutive part of the rows through
/// [`Operator::push`], and then
/// [`emit_partial`](Self::emit_partial) in place of [`Operator::finish`]. One merging instance gets all their blocks
/// through [`merge_partial`](Self::merge_partial), in the order of the parts, and then `finish`. The instances may run
/// on different machines, but always in the same release. A partial instance gets watermarks only if the stage has no
/// outputs.
pub trait TwoPhase {
    fn start_partial(&mut self) {}

    /// Gives blocks to `emit`. Rows may be settled with `out`, but none may be sent to a link that is read.
    fn emit_partial(&mut self, emit: &mut dyn FnMut(&[u8]) -> Result, out: &mut dyn Emitter) -> Result;

    fn merge_partial(&mut self, block: &[u8]) -> Result;
}
