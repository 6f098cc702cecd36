//! Lets one worker take a batch through a run of stages that work by row, while the batch is in its cache.
//!
//! A worker that has applied one stage goes on to apply the next to the rows that came out. Those results travel with
//! the rows. The next stage's thread therefore still gets every batch in order, and counts and sends as it always does,
//! but finds the work done.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::outlet::Outlet;
use crate::batch::{Batch, Watermark};
use crate::diagnostic::Result;
use crate::job::{Input, Plan};
use crate::operator::{BatchEncoder, Deferred, Emitter, Encoded, RowOperator, diverted};

/// The most values that the results of one batch may have while they wait on a worker.
const MAX_WAITING_VALUES: usize = 1 << 17;

/// What any thread can do with a batch for a stage.
#[derive(Clone)]
pub enum RowWork {
    Apply(Arc<dyn RowOperator>),
    Encode(Arc<dyn BatchEncoder>),
}

impl RowWork {
    /// Whether a worker may hold all the results of a batch.
    pub fn fits_on_worker(&self, batch: &Batch) -> bool {
        match self {
            RowWork::Apply(operator) => operator.multiplied_values(batch) <= MAX_WAITING_VALUES,
            RowWork::Encode(_) => true,
        }
    }
}

/// What is left for the stage's thread to do, once a worker has done its part. The duration is what that part took.
pub enum Outcome {
    /// This has the next stage's outcome for each batch that was sent, if that is known.
    Applied(Deferred, VecDeque<Option<Outcome>>, Duration),
    Encoded(Batch, Result<Encoded>, Duration),
    Watermark(Watermark),
}

/// A stage, as the workers see it.
pub struct FusedStage {
    /// The stage sets this once it treats all further batches of its last input alike.
    pub work: OnceLock<RowWork>,
    /// For each of its ports, the stage that alone reads it, if that is its last input.
    readers: Vec<Option<Arc<FusedStage>>>,
}

impl FusedStage {
    pub fn for_each_stage(plan: &Plan) -> Vec<Arc<FusedStage>> {
        let mut later: VecDeque<Arc<FusedStage>> = VecDeque::new();
        for (index, stage) in plan.stages.iter().enumerate().rev() {
            let only_reader = |port: usize| {
                let reads = |input: &Input| (input.stage, input.port) == (index, port);
                let readers = plan.stages[index + 1..].iter().zip(&later);
                let mut readings = readers.flat_map(|(reader, fused)| {
                    let positions = (0..reader.inputs.len()).filter(|&position| reads(&reader.inputs[position]));
                    positions.map(|position| (position + 1 == reader.inputs.len()).then(|| fused.clone()))
                });
                readings.next().flatten().filter(|_| readings.next().is_none())
            };
            let readers = (0..stage.bound.ports.len()).map(only_reader).collect();
            later.push_front(Arc::new(FusedStage { work: OnceLock::new(), readers }));
        }
        later.into()
    }

    /// Does the stage's `work` on a batch, and then that of the stages after it, as far as they allow.
    pub fn run(&self, work: &RowWork, batch: Batch) -> Outcome {
        let started = Instant::now();
        let operator = match work {
            RowWork::Apply(operator) => operator,
            RowWork::Encode(encoder) => {
                let encoded = encoder.encode(&batch);
                return Outcome::Encoded(batch, encoded, started.elapsed());
            }
        };
        let deferred = Deferred::record(|out| operator.apply(batch, out));
        let spent = started.elapsed();
        // A stage such as `explode` may make many batches of one, and the results for all of them would fill the memory.
        let ports: Vec<usize> = deferred.sent().map(|(port, _)| port).collect();
        if (1..ports.len()).any(|position| ports[..position].contains(&ports[position])) {
            return Outcome::Applied(deferred, VecDeque::new(), spent);
        }
        let go_on = |(port, batch): (usize, &Batch)| {
            let reader = self.readers[port].as_ref().filter(|_| !batch.rows.is_empty())?;
            let work = reader.work.get().filter(|work| !batch.is_oversized() && work.fits_on_worker(batch))?;
            Some(reader.run(work, batch.clone()))
        };
        let later = deferred.sent().map(go_on).collect();
        Outcome::Applied(deferred, later, spent)
    }
}

/// Sends each batch with the next stage's outcome for it.
pub fn fused_outlet(outlet: &mut Outlet, mut outcomes: VecDeque<Option<Outcome>>) -> impl Emitter {
    diverted(outlet, move |outlet, port, batch| match outcomes.pop_front().flatten() {
        Some(outcome) => outlet.send_outcome(port, &batch, outcome),
        None => outlet.send(port, batch),
    })
}
