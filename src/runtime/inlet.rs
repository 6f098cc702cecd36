//! Gives a stage its ports in order, each to its end, without deadlock.
//!
//! While a stage waits on one port, the producers of its later ports fill their channels and block. That is harmless
//! unless the wait depends on them, which takes a path between the two producers that does not lead through this
//! stage: a link that forks and meets again. So exactly those later ports are drained into a spool in the meantime.

use crossbeam_channel::{Receiver, Select};

use super::Message;
use crate::batch::Batch;
use crate::diagnostic::{Failure, Outcome};
use crate::job::Plan;
use crate::stage::Setup;
use crate::store::RowQueue;

pub struct Inlet {
    ports: Vec<Port>,
    any_order: bool,
    /// Whether each batch is marked with its port.
    mixes: bool,
    current: usize,
}

struct Port {
    /// `None` once the link has ended.
    receiver: Option<Receiver<Message>>,
    /// Ports whose producers are connected share this number.
    region: usize,
    waiting: RowQueue,
}

impl Inlet {
    pub fn new(plan: &Plan, stage: usize, receivers: Vec<Receiver<Message>>, setup: &Setup) -> Inlet {
        let (regions, own) = (regions_without(plan, stage), &plan.stages[stage]);
        let ports = own.inputs.iter().zip(receivers).map(|(input, receiver)| {
            let types = plan.stages[input.stage].bound.ports[input.port].link.schema.types();
            Port {
                receiver: Some(receiver),
                region: regions[input.stage],
                waiting: RowQueue::new(&setup.store, setup.codec(types)),
            }
        });
        let mixes = plan.mixes(stage);
        Inlet { ports: ports.collect(), any_order: own.bound.any_order || mixes, mixes, current: 0 }
    }

    pub fn next(&mut self) -> Outcome<Option<(usize, Message)>> {
        while let Some(port) = self.ports.get_mut(self.current) {
            if let Some(batch) = port.waiting.pop()? {
                return Ok(Some((self.current, Message::Rows(batch))));
            } else if port.receiver.is_none() {
                self.current += 1;
                continue;
            }
            let (from, message) = self.receive()?;
            self.ports[from].receiver.take_if(|_| matches!(message, Message::End));
            match message {
                Message::Rows(batch) if self.mixes => {
                    return Ok(Some((from, Message::Rows(Batch { lane: from as u32, ..batch }))));
                }
                _ if from == self.current || self.any_order => return Ok(Some((from, message))),
                Message::Rows(batch) => self.ports[from].waiting.push(&batch)?,
                Message::Reached(_) | Message::End => {}
            }
        }
        Ok(None)
    }

    fn receive(&self) -> Outcome<(usize, Message)> {
        let region = self.ports[self.current].region;
        let heard = self.ports.iter().enumerate().filter(|(_, port)| self.any_order || port.region == region);
        let heard: Vec<(usize, &Receiver<Message>)> =
            heard.filter_map(|(index, port)| Some((index, port.receiver.as_ref()?))).collect();
        let mut select = Select::new();
        heard.iter().for_each(|(_, receiver)| _ = select.recv(receiver));
        let ready = select.select();
        let (index, receiver) = heard[ready.index()];
        Ok((index, ready.recv(receiver).map_err(|_| Failure::Aborted)?))
    }
}

/// Numbers the parts into which the job falls without one stage, whichever way the links run.
fn regions_without(plan: &Plan, without: usize) -> Vec<usize> {
    let mut regions: Vec<usize> = (0..plan.stages.len()).collect();
    for (index, stage) in plan.stages.iter().enumerate().filter(|&(index, _)| index != without) {
        for input in stage.inputs.iter().filter(|input| input.stage != without) {
            let (kept, merged) = (regions[index], regions[input.stage]);
            regions.iter_mut().filter(|region| **region == merged).for_each(|region| *region = kept);
        }
    }
    regions
}
