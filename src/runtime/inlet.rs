//! Gives a stage the input that it asks for, without deadlock.
//!
//! While a stage waits on one port, the producers of its other ports fill their channels and block. That is harmless
//! unless the awaited producer depends on them. This happens only if a path joins the two producers without leading
//! through this stage, as when a link forks and meets again. Exactly those other ports are therefore drained into a
//! spool in the meantime.

use crossbeam_channel::{Receiver, Select};

use super::message::Message;
use crate::batch::Batch;
use crate::diagnostic::{Result, RunError};
use crate::job::{InputRole, Plan};
use crate::operator::{NextInput, StageContext};
use crate::store::RowQueue;

pub struct Inlet {
    ports: Vec<InputPort>,
    /// Whether batches are taken from all ports as they come, each with its port as its lane.
    interleaves: bool,
}

struct InputPort {
    /// This is `None` once the link has ended.
    receiver: Option<Receiver<Message>>,
    /// Ports whose producers are connected share this number.
    region: usize,
    waiting: RowQueue,
}

impl InputPort {
    fn is_open(&self) -> bool {
        self.receiver.is_some() || !self.waiting.is_empty()
    }
}

impl Inlet {
    pub fn new(plan: &Plan, stage: usize, receivers: Vec<Receiver<Message>>, context: &StageContext) -> Inlet {
        let regions = regions_without(plan, stage);
        let ports = plan.stages[stage].inputs.iter().zip(receivers).map(|(input, receiver)| {
            let types = plan.stages[input.stage].bound.ports[input.port].link.schema.types();
            let mut codec = context.codec(types);
            // The keys of some rejects are read from their records.
            codec.usage.originals |= input.role == InputRole::RejectedKeys;
            InputPort {
                receiver: Some(receiver),
                region: regions[input.stage],
                waiting: RowQueue::new(&context.store, codec),
            }
        });
        Inlet { ports: ports.collect(), interleaves: plan.may_interleave(stage) }
    }

    /// The next message and its port, or `None` once all ports have ended. `choose` is given the first open port.
    pub fn next(&mut self, choose: impl Fn(usize) -> NextInput) -> Result<Option<(usize, Message)>> {
        while let Some(first_open) = self.ports.iter().position(InputPort::is_open) {
            let wanted = match choose(first_open) {
                _ if self.interleaves => None,
                NextInput::Port(port) if self.ports.get(port).is_some_and(InputPort::is_open) => Some(port),
                NextInput::Port(_) => Some(first_open),
                NextInput::Any => None,
            };
            let is_wanted = |port: usize| wanted.is_none_or(|wanted| wanted == port);
            if let Some(port) =
                (0..self.ports.len()).find(|&port| is_wanted(port) && !self.ports[port].waiting.is_empty())
                && let Some(batch) = self.ports[port].waiting.pop()?
            {
                return Ok(Some((port, Message::Rows(batch))));
            }
            let (from, message) = self.receive(wanted)?;
            if matches!(message, Message::End) {
                self.ports[from].receiver = None;
            }
            match message {
                Message::Rows(batch) if self.interleaves => {
                    return Ok(Some((from, Message::Rows(Batch { lane: from as u32, ..batch }))));
                }
                _ if is_wanted(from) => return Ok(Some((from, message))),
                Message::Rows(batch) => self.ports[from].waiting.push(&batch)?,
                // A stage takes outcomes only once it reads no other port.
                Message::Outcome(_) => return Ok(Some((from, message))),
                Message::Watermark(_) | Message::End => {}
            }
        }
        Ok(None)
    }

    /// Waits for the `wanted` port and the others of its region, or with `None` for any port.
    fn receive(&self, wanted: Option<usize>) -> Result<(usize, Message)> {
        let is_watched = |port: &InputPort| wanted.is_none_or(|wanted| port.region == self.ports[wanted].region);
        let watched = self.ports.iter().enumerate().filter(|(_, port)| is_watched(port));
        let watched: Vec<(usize, &Receiver<Message>)> =
            watched.filter_map(|(index, port)| Some((index, port.receiver.as_ref()?))).collect();
        let mut select = Select::new();
        for (_, receiver) in &watched {
            select.recv(receiver);
        }
        let ready = select.select();
        let (index, receiver) = watched[ready.index()];
        Ok((index, ready.recv(receiver).map_err(|_| RunError::Aborted)?))
    }
}

/// Numbers the connected parts into which the job falls without one stage. The direction of the links does not matter.
fn regions_without(plan: &Plan, without: usize) -> Vec<usize> {
    let mut regions: Vec<usize> = (0..plan.stages.len()).collect();
    for (index, stage) in plan.stages.iter().enumerate().filter(|&(index, _)| index != without) {
        for input in stage.inputs.iter().filter(|input| input.stage != without) {
            let kept = regions[index];
            let merged = regions[input.stage];
            for region in regions.iter_mut().filter(|region| **region == merged) {
                *region = kept;
            }
        }
    }
    regions
}
