//! Takes what a stage gives: counts it, sends it to every reader, and lets no reject vanish.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};

use super::Message;
use super::tally::{self, StageTally, Tally};
use crate::batch::{Batch, Progress};
use crate::diagnostic::{Failure, Outcome};
use crate::job::{Plan, Planned, Reading};
use crate::stage::{Count, IfUnread, Out};

pub struct Outlet {
    stage: usize,
    name: String,
    ports: Vec<Port>,
    reject_port: Option<usize>,
    fate: Fate,
    may_reject_twice: bool,
    source_names: Vec<String>,
    tally: Arc<Tally>,
    left: Vec<Vec<u8>>,
}

struct Port {
    senders: Vec<Sender<Message>>,
    if_unread: IfUnread,
}

/// What becomes of a stage's rejects.
enum Fate {
    Read,
    Dropped,
    /// Those of these sources are read. Any other fails the run.
    ReadFor(Vec<usize>),
}

impl Outlet {
    pub fn for_each_stage(plan: &Plan, tally: &Arc<Tally>) -> Vec<Outlet> {
        let outlet = |((index, stage), may_reject_twice): ((usize, &Planned), bool)| {
            let readings =
                || stage.reject_port().into_iter().flat_map(|port| Planned::readers(&plan.stages, index, port));
            let fate = match stage.drops_rejects {
                true => Fate::Dropped,
                false if readings().any(Reading::takes_all) => Fate::Read,
                false => Fate::ReadFor(
                    readings()
                        .filter_map(|each| if let Reading::RejectsOf(source) = each { Some(source) } else { None })
                        .collect(),
                ),
            };
            Outlet {
                stage: index,
                name: stage.name.clone(),
                ports: stage
                    .bound
                    .ports
                    .iter()
                    .map(|port| Port { senders: Vec::new(), if_unread: port.if_unread })
                    .collect(),
                reject_port: stage.reject_port(),
                fate,
                may_reject_twice: may_reject_twice || plan.inquiry.is_some(),
                source_names: plan.sources.iter().map(|source| source.name.clone()).collect(),
                tally: tally.clone(),
                left: Vec::new(),
            }
        };
        plan.stages.iter().enumerate().zip(plan.may_reject_twice()).map(outlet).collect()
    }

    pub fn connect(&mut self, port: usize, capacity: usize) -> Receiver<Message> {
        let (sender, receiver) = crossbeam_channel::bounded(capacity);
        self.ports[port].senders.push(sender);
        receiver
    }

    pub fn counts(&self) -> &StageTally {
        &self.tally.stages[self.stage]
    }

    /// What the stage has given to [`Out::leave`] since the last call.
    pub fn take_left(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.left)
    }

    pub fn end(self) -> Outcome {
        self.ports.iter().try_for_each(|port| self.tell(port, Message::End))
    }

    fn tell(&self, port: &Port, message: Message) -> Outcome {
        let (mut since, copies) = (Instant::now(), std::iter::repeat_n(message, port.senders.len()));
        let sent = port.senders.iter().zip(copies).all(|(sender, message)| sender.send(message).is_ok());
        tally::lap(&self.counts().blocked, &mut since);
        if sent { Ok(()) } else { Err(Failure::Aborted) }
    }

    fn unread_reject(&self, batch: &Batch, row: usize) -> Failure {
        let mut messages = Vec::new();
        batch.write_messages(row, &mut messages);
        let keeper = match batch.file(row) {
            Some(file) => format!("add a rebuild stage with rejects_of = \"{}\"", self.source_names[file.source]),
            None => "write that link to a file".to_owned(),
        };
        Failure::of_row(format!(
            "{}: {}\nNothing reads `{name}.reject`, so this ends the run. To keep such rows, {keeper}; \
             to drop them, set on_reject = \"drop\" on `{name}`.",
            batch.whereabouts(row),
            String::from_utf8_lossy(&messages),
            name = self.name,
        ))
    }
}

impl Out for Outlet {
    fn send(&mut self, port: usize, batch: Batch) -> Outcome {
        let (rows, counts) = (batch.rows.len() as u64, &self.tally.stages[self.stage]);
        counts.sent[port].fetch_add(rows, Relaxed);
        let Port { senders, if_unread } = &self.ports[port];
        if senders.is_empty() && *if_unread != IfUnread::Ignore {
            counts.counted[Count::Dropped as usize].fetch_add(rows, Relaxed);
        }
        if rows == 0 { Ok(()) } else { self.tell(&self.ports[port], Message::Rows(batch)) }
    }

    fn reject(&mut self, batch: Batch) -> Outcome {
        self.tally.note_rejects(self.stage, &self.name, &batch, self.may_reject_twice);
        match &self.fate {
            Fate::Read => {}
            Fate::Dropped => self.count(Count::Dropped, batch.rows.len() as u64),
            Fate::ReadFor(sources) => {
                let is_unread = |row: &usize| batch.file(*row).is_none_or(|file| !sources.contains(&file.source));
                if let Some(row) = batch.rows.iter().map(|&row| row as usize).find(is_unread) {
                    return Err(self.unread_reject(&batch, row));
                }
            }
        }
        self.send(self.reject_port.ok_or_else(|| self.unread_reject(&batch, batch.rows[0] as usize))?, batch)
    }

    fn count(&mut self, what: Count, number: u64) {
        self.tally.stages[self.stage].counted[what as usize].fetch_add(number, Relaxed);
    }

    fn leave(&mut self, block: Vec<u8>) -> Outcome {
        self.left.push(block);
        Ok(())
    }

    fn reach(&mut self, progress: Progress) -> Outcome {
        self.ports.iter().try_for_each(|port| self.tell(port, Message::Reached(progress)))
    }

    fn is_read(&self, port: usize) -> bool {
        !self.ports[port].senders.is_empty()
    }
}
