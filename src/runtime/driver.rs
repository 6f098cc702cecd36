//! The loop of one stage's thread, which receives messages and has the stage process them, on this thread or on the
//! workers.

use std::time::Instant;

use super::counters;
use super::gate::{Gate, GatedRows};
use super::inlet::Inlet;
use super::message::Message;
use super::outlet::Outlet;
use crate::batch::{Batch, Watermark};
use crate::diagnostic::Result;
use crate::operator::{Count, Deferred, Emitter, Fate, NextInput, Stage, StageContext};

pub struct Driver {
    stage: Stage,
    inlet: Inlet,
    outlet: Outlet,
    pub context: StageContext,
    /// This is set for a stage that some rows may not enter.
    gate: Option<Gate>,
    /// Batches that wait until there is one for each worker.
    pending: Vec<Batch>,
    /// The watermark to pass on once the results of the pending batches have been sent.
    pending_watermark: Option<Watermark>,
}

impl Driver {
    pub fn new(stage: Stage, inlet: Inlet, outlet: Outlet, context: StageContext, gate: Option<Gate>) -> Driver {
        Driver { stage, inlet, outlet, context, gate, pending: Vec::new(), pending_watermark: None }
    }

    pub fn run(mut self) -> Result {
        let mut since = Instant::now();
        loop {
            let next = self.inlet.next(|first_open| match &self.stage {
                Stage::Operator(operator) => operator.next_input(first_open),
                Stage::Source(_) | Stage::Sink(_) => NextInput::Port(first_open),
            });
            counters::lap(&self.outlet.counts().waiting, &mut since);
            let has_ended = match next? {
                Some((port, message)) => self.handle_message(port, message).map(|()| false),
                None => self.finish().map(|()| true),
            };
            counters::lap(&self.outlet.counts().working, &mut since);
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
            Message::Watermark(watermark) => {
                let is_streaming = self.advance_watermark(port, watermark)?;
                self.pending_watermark = (is_streaming && self.is_last_port(port)).then_some(watermark);
            }
            Message::End => {
                self.advance_watermark(port, Watermark::END)?;
            }
        }
        let waits_for_more = (1..self.context.workers.count()).contains(&self.pending.len());
        if waits_for_more { Ok(()) } else { self.flush() }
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
                self.flush()?;
                self.outlet.pass_rejects(batch)
            }
            GatedRows::Bypassed(batch) => {
                self.outlet.pass_over(&batch)?;
                self.outlet.send(0, batch)
            }
            GatedRows::Stopped(batch) => {
                self.outlet.count(Count::Dropped, batch.rows.len() as u64);
                self.outlet.pass_over(&batch)
            }
        }
    }

    /// Gives a batch to the stage at once, or leaves it for the workers.
    fn push(&mut self, port: usize, batch: Batch) -> Result {
        let may_use_workers = self.is_last_port(port) && self.context.workers.count() > 1;
        match &mut self.stage {
            Stage::Operator(operator) if may_use_workers && operator.as_row_operator().is_some() => {}
            Stage::Operator(operator) => return operator.push(port, batch, &mut self.outlet),
            Stage::Sink(sink) => sink.prepare(&batch)?,
            Stage::Source(_) => return Ok(()),
        }
        self.pending.push(batch);
        Ok(())
    }

    /// Has the workers do the pending batches, and sends the results in order.
    fn flush(&mut self) -> Result {
        let batches = std::mem::take(&mut self.pending);
        match &mut self.stage {
            Stage::Operator(operator) if let Some(operator) = operator.as_row_operator() => {
                let apply = |batch| Deferred::record(|out| operator.apply(batch, out));
                for deferred in self.context.workers.map(batches, apply) {
                    deferred.play(&mut self.outlet)?;
                }
            }
            Stage::Sink(sink) => {
                for (encoded, batch) in self.context.workers.map(batches, |batch| (sink.encode(&batch), batch)) {
                    let encoded = encoded?;
                    if !encoded.passed_over.is_empty() {
                        self.outlet.count(Count::Dropped, encoded.passed_over.len() as u64);
                        self.outlet.pass_over(&batch.select(encoded.passed_over))?;
                    }
                    self.outlet.count(Count::Written, encoded.rows.len() as u64);
                    self.outlet.settle(Fate::Delivered, &batch, &encoded.rows)?;
                    if let Some(rejected) = encoded.rejected {
                        self.outlet.reject(rejected)?;
                    }
                    for block in &encoded.blocks {
                        sink.append(block)?;
                    }
                }
            }
            Stage::Operator(_) | Stage::Source(_) => {}
        }
        if let Some(watermark) = self.pending_watermark.take() {
            self.outlet.send_watermark(watermark)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result {
        self.flush()?;
        match &mut self.stage {
            Stage::Source(source) => source.run(&self.context.workers, &mut self.outlet),
            Stage::Operator(operator) => operator.finish(&mut self.outlet),
            Stage::Sink(sink) => sink.finish(),
        }
    }
}
