//! Computes windows over groups of records on the workers.
//!
//! The groups that stand wholly within a batch need no other, so a worker takes them through all steps. Only the groups
//! at the two ends of a batch stay on the stage's thread.

use std::sync::Arc;

use super::windowed::{WindowedPlan, WindowedSteps};
use crate::batch::{Batch, RecordTypeId};
use crate::diagnostic::Result;
use crate::operator::{Deferred, Emitter, Operator};
use crate::window::group_of;
use crate::workers::{Pipeline, Workers};

pub struct GroupwiseSteps {
    plan: Arc<WindowedPlan>,
    /// For each window and source, the type of the headers that begin its groups.
    header_types: Vec<Vec<Option<RecordTypeId>>>,
    /// This has the rows since the last cut.
    open: WindowedSteps,
    /// Whether a whole batch is among those rows. They may then be too many to keep until their turn.
    is_open_long: bool,
    /// Each batch gives up to three of these.
    pending: Pipeline<Deferred>,
}

impl GroupwiseSteps {
    pub fn new(plan: Arc<WindowedPlan>, workers: &Workers) -> GroupwiseSteps {
        GroupwiseSteps {
            header_types: plan.steps.calls().map(|call| plan.groups.header_types(&call.window)).collect(),
            open: WindowedSteps::new(plan.clone()),
            is_open_long: false,
            pending: Pipeline::with_depth(workers, 3 * workers.count()),
            plan,
        }
    }

    /// Returns the first and the last place among a batch's rows at which a group of every window begins.
    fn outer_cuts(&self, batch: &Batch) -> Option<(usize, usize)> {
        let is_cut = |&place: &usize| {
            let [above, below] = [batch.rows[place - 1], batch.rows[place]];
            self.header_types.iter().all(|types| group_of(batch, above, types) != group_of(batch, below, types))
        };
        let first = (1..batch.rows.len()).find(is_cut)?;
        Some((first, (first..batch.rows.len()).rfind(is_cut)?))
    }

    fn send_pending(&mut self, pop: fn(&mut Pipeline<Deferred>) -> Option<Deferred>, out: &mut dyn Emitter) -> Result {
        std::iter::from_fn(|| pop(&mut self.pending)).try_for_each(|deferred| deferred.play(out))
    }
}

/// Gives some steps their last rows.
fn complete(mut steps: WindowedSteps, batch: Batch, out: &mut dyn Emitter) -> Result {
    steps.push(0, batch, out)?;
    steps.finish(out)
}

impl Operator for GroupwiseSteps {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        let Some((first, last)) = self.outer_cuts(&batch) else {
            self.is_open_long = true;
            self.send_pending(Pipeline::pop, out)?;
            return self.open.push(0, batch, out);
        };
        let ending = std::mem::replace(&mut self.open, WindowedSteps::new(self.plan.clone()));
        let head = batch.take(&batch.rows[..first]);
        let tail = batch.take(&batch.rows[last..]);
        if std::mem::take(&mut self.is_open_long) {
            complete(ending, head, out)?;
        } else {
            self.pending.push_done(Deferred::record(|out| complete(ending, head, out)));
        }
        if first < last {
            let steps = WindowedSteps::new(self.plan.clone());
            let middle = batch.select(batch.rows[first..last].to_vec());
            self.pending.submit(|| Deferred::record(|out| complete(steps, middle, out)));
        }
        self.pending.push_done(Deferred::record(|out| self.open.push(0, tail, out)));
        self.send_pending(Pipeline::pop_ready, out)
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        self.send_pending(Pipeline::pop, out)?;
        self.open.finish(out)
    }
}
