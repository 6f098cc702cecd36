//! The loop of one stage's thread, which receives messages and has the stage process them, on this thread or on the
//! workers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::counters;
use super::fusion::{FusedStage, Outcome, RowWork, fused_outlet};
use super::gate::{Gate, GatedRows};
use super::inlet::Inlet;
use super::message::Message;
use super::outlet::Outlet;
use crate::batch::{Batch, Watermark};
use crate::diagnostic::Result;
use crate::operator::{Count, Emitter, Encoded, Fate, NextInput, Stage, StageContext};
use crate::workers::{Pipeline, Workers};

pub struct Driver {
    stage: Stage,
    inlet: Inlet,
    outlet: Outlet,
    pub context: StageContext,
    /// This is set for a stage that some rows may not enter.
    gate: Option<Gate>,
    workers: Workers,
    fused: Arc<FusedStage>,
    /// The batches that are with the workers, and the watermarks between them.
    pending: Pipeline<Outcome>,
    /// The thread's time up to this has been counted.
    since: Instant,
}

impl Driver {
    pub fn new(
        stage: Stage,
        inlet: Inlet,
        outlet: Outlet,
        context: StageContext,
        gate: Option<Gate>,
        fused: Arc<FusedStage>,
    ) -> Driver {
        let workers = context.workers.for_streaming();
        Driver {
            stage,
            inlet,
            outlet,
            context,
            gate,
            pending: Pipeline::new(&workers),
            workers,
            fused,
            since: Instant::now(),
        }
    }

    pub fn run(mut self) -> Result {
        self.since = Instant::now();
        loop {
            let next = self.inlet.next(|first_open| match &self.stage {
                Stage::Operator(operator) => operator.next_input(first_open),
                Stage::Source(_) | Stage::Sink(_) => NextInput::Port(first_open),
            });
            counters::lap(&self.outlet.counts().waiting, &mut self.since);
            let has_ended = match next? {
                Some((port, message)) => self.handle_message(port, message).map(|()| false),
                None => self.finish().map(|()| true),
            };
            counters::lap(&self.outlet.counts().working, &mut self.since);
            if has_ended? {
                return self.outlet.end();
            }
        }
    }

    fn handle_message(&mut self, port: usize, message: Message) -> Result {
        match message {
            Message::Rows(batch) => match self.gate.as_mut().filter(|gate| gate.ports.contains(&port)) {
                Some(gate) => {
                    for part in gate.divide(batch)? {
                        self.handle_gated(port, part)?;
                    }
                }
                None => self.push(port, batch)?,
            },
            Message::Outcome(outcome) => self.pending.push_done(*outcome),
            Message::Watermark(watermark) => {
                if self.advance_watermark(port, watermark)? && self.is_last_port(port) {
                    self.pending.push_done(Outcome::Watermark(watermark));
                }
            }
            Message::End => {
                self.advance_watermark(port, Watermark::END)?;
            }
        }
        self.send_outcomes(Pipeline::pop_ready)
    }

    fn is_last_port(&self, port: usize) -> bool {
        port + 1 == self.context.ports
    }

    /// Returns whether the stage is streaming, so that the watermark holds for its results too.
    fn advance_watermark(&mut self, port: usize, watermark: Watermark) -> Result<bool> {
        let Stage::Operator(operator) = &mut self.stage else { return Ok(true) };
        operator.advance_watermark(port, watermark, &mut self.outlet)?;
        Ok(operator.is_streaming())
    }

    fn handle_gated(&mut self, port: usize, part: GatedRows) -> Result {
        match part {
            GatedRows::Admitted(batch) => self.push(port, batch),
            GatedRows::Refused(batch) => {
                self.send_outcomes(Pipeline::pop)?;
                self.outlet.pass_rejects(batch)
            }
            GatedRows::Bypassed(batch) => {
                self.outlet.pass_over(&batch)?;
                self.outlet.send(0, batch)
            }
            GatedRows::Stopped(batch) => {
                if let Stage::Operator(operator) = &mut self.stage {
                    operator.note_stopped(port, &batch);
                }
                self.outlet.count(Count::Dropped, batch.rows.len() as u64);
                self.outlet.pass_over(&batch)
            }
        }
    }

    /// Gives a batch to the stage at once, or to a worker.
    fn push(&mut self, port: usize, batch: Batch) -> Result {
        let may_use_workers = self.is_last_port(port) && self.workers.count() > 1;
        let (work, is_fixed) = match &mut self.stage {
            Stage::Operator(operator) if may_use_workers && let Some(rows) = operator.as_row_operator() => {
                (RowWork::Apply(rows), true)
            }
            Stage::Operator(operator) => return operator.push(port, batch, &mut self.outlet),
            Stage::Sink(sink) => (RowWork::Encode(sink.prepare(&batch)?), sink.has_fixed_encoder()),
            Stage::Source(_) => return Ok(()),
        };
        if is_fixed && self.gate.is_none() {
            self.fused.work.get_or_init(|| work.clone());
        }
        if let RowWork::Apply(operator) = &work
            && !work.fits_on_worker(&batch)
        {
            self.send_outcomes(Pipeline::pop)?;
            return operator.apply(batch, &mut self.outlet);
        }
        let fused = self.fused.clone();
        counters::lap(&self.outlet.counts().working, &mut self.since);
        self.pending.submit(move || fused.run(&work, batch));
        // If the task has run on this thread, its outcome says whose time that was.
        self.since = Instant::now();
        Ok(())
    }

    /// Deals with the outcomes that `pop` gives, which are in the order of the input.
    fn send_outcomes(&mut self, pop: fn(&mut Pipeline<Outcome>) -> Option<Outcome>) -> Result {
        while !self.pending.is_empty() {
            counters::lap(&self.outlet.counts().working, &mut self.since);
            let outcome = pop(&mut self.pending);
            counters::lap(&self.outlet.counts().waiting, &mut self.since);
            if let Some(Outcome::Applied(.., spent) | Outcome::Encoded(.., spent)) = &outcome {
                self.outlet.counts().working.fetch_add(spent.as_nanos() as u64, Relaxed);
            }
            match outcome {
                Some(Outcome::Applied(deferred, outcomes, _)) => {
                    deferred.play(&mut fused_outlet(&mut self.outlet, outcomes))?
                }
                Some(Outcome::Encoded(batch, encoded, _)) => self.append(&batch, encoded?)?,
                Some(Outcome::Watermark(watermark)) => self.outlet.send_watermark(watermark)?,
                None => break,
            }
        }
        Ok(())
    }

    fn append(&mut self, batch: &Batch, encoded: Encoded) -> Result {
        if !encoded.passed_over.is_empty() {
            self.outlet.count(Count::Dropped, encoded.passed_over.len() as u64);
            self.outlet.pass_over(&batch.select(encoded.passed_over))?;
        }
        self.outlet.count(Count::Written, encoded.rows.len() as u64);
        self.outlet.settle(Fate::Delivered, batch, &encoded.rows)?;
        if let Some(rejected) = encoded.rejected {
            self.outlet.reject(rejected)?;
        }
        let Stage::Sink(sink) = &mut self.stage else { return Ok(()) };
        encoded.blocks.iter().try_for_each(|block| sink.append(block))
    }

    fn finish(&mut self) -> Result {
        self.send_outcomes(Pipeline::pop)?;
        match &mut self.stage {
            Stage::Source(source) => source.run(&self.workers, &mut self.outlet),
            Stage::Operator(operator) => operator.finish(&mut self.outlet),
            Stage::Sink(sink) => sink.finish(),
        }
    }
}
