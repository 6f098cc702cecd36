//! Takes what a stage gives: counts it, records where rows end, sends the rest to every reader, and lets no reject
//! vanish.

use std::iter::{once, repeat_n, repeat_with};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};

use super::balance::{Recorder, Tally};
use super::counters::{self, Counters, RejectCounting, StageCounters};
use super::earlier_rejects::EarlierRejects;
use super::fusion::Outcome;
use super::message::Message;
use crate::batch::{Batch, RecordId, Watermark, reasons_in};
use crate::diagnostic::{Result, RunError, shown_reason};
use crate::job::{InputRole, Plan, PlannedStage, RejectFate};
use crate::operator::{Count, Emitter, Fate, IfUnread, Port, REJECT, Units, merged_records};
use crate::store::RowCodec;

pub struct Outlet {
    stage: usize,
    name: String,
    ports: Vec<OutputPort>,
    reject_port: Option<usize>,
    /// The position of the column of [`merged_records`] on the reject link, if it has one.
    merged_column: Option<usize>,
    /// The position of that column in the rows that the stage delivers.
    delivered_merged_column: Option<usize>,
    reject_readers: RejectReaders,
    /// This is `None` if the stage's rejects are handled, and so do not count as rejects of the run.
    counting: Option<RejectCounting>,
    units: Option<Arc<Units>>,
    /// This is set in a job with units, for a stage whose refused rows a later pass may need.
    pub refusal_codec: Option<RowCodec>,
    pub earlier_rejects: Option<EarlierRejects>,
    source_names: Vec<String>,
    counters: Arc<Counters>,
    /// This is `None` for a stage that takes only rejects, whose records have their fate already.
    recorder: Option<Recorder>,
}

struct OutputPort {
    senders: Vec<Sender<Message>>,
    /// What becomes of its rows if nothing reads it, unless they have been settled before.
    fate_if_unread: Option<Fate>,
}

/// Who reads a stage's rejects.
enum RejectReaders {
    /// Some stage reads all of them.
    ForAll,
    /// The job drops them.
    Dropped,
    /// Only the rejects of these sources are read. Any other fails the run.
    ForSources(Vec<usize>),
}

impl Outlet {
    pub fn for_each_stage(
        plan: &Plan,
        counters: &Arc<Counters>,
        tally: &Arc<Tally>,
        units: &Option<Arc<Units>>,
    ) -> Vec<Outlet> {
        let outlet = |((index, stage), may_reject_twice): ((usize, &PlannedStage), bool)| {
            let roles =
                || stage.reject_port().into_iter().flat_map(|port| PlannedStage::readers(&plan.stages, index, port));
            let reject_readers = match stage.reject_fate {
                RejectFate::Dropped => RejectReaders::Dropped,
                _ if roles().any(InputRole::takes_all) => RejectReaders::ForAll,
                _ => {
                    let source_of = |role| match role {
                        InputRole::RejectsOf(source) => Some(source),
                        _ => None,
                    };
                    RejectReaders::ForSources(roles().filter_map(source_of).collect())
                }
            };
            let counting = if stage.reject_fate == RejectFate::Handled {
                None
            } else if stage.takes_rejects {
                Some(RejectCounting::AlreadyCounted)
            } else if may_reject_twice {
                Some(RejectCounting::IfNew)
            } else {
                Some(RejectCounting::EveryRow)
            };
            let port = |port: &Port| {
                let fate_if_unread = match port.if_unread {
                    IfUnread::Ignore => (stage.inputs.is_empty() && port.name != REJECT).then_some(Fate::Framing),
                    IfUnread::Error | IfUnread::Warn | IfUnread::Drop => Some(Fate::Dropped),
                };
                OutputPort { senders: Vec::new(), fate_if_unread }
            };
            Outlet {
                stage: index,
                name: stage.name.clone(),
                ports: stage.bound.ports.iter().map(port).collect(),
                reject_port: stage.reject_port(),
                merged_column: stage
                    .reject_port()
                    .and_then(|port| merged_records::position(&stage.bound.ports[port].link.schema)),
                delivered_merged_column: plan.delivered_merged_column(stage),
                reject_readers,
                counting,
                units: units.clone(),
                refusal_codec: None,
                earlier_rejects: None,
                source_names: plan.sources.iter().map(|source| source.name.clone()).collect(),
                counters: counters.clone(),
                recorder: (!stage.takes_rejects).then(|| Recorder::new(plan, stage, tally)),
            }
        };
        plan.stages.iter().enumerate().zip(plan.may_reject_twice()).map(outlet).collect()
    }

    pub fn connect(&mut self, port: usize, capacity: usize) -> Receiver<Message> {
        let (sender, receiver) = crossbeam_channel::bounded(capacity);
        self.ports[port].senders.push(sender);
        receiver
    }

    pub fn counts(&self) -> &StageCounters {
        &self.counters.stages[self.stage]
    }

    pub fn end(mut self) -> Result {
        self.repeat_rejects(None)?;
        self.recorder.as_mut().map_or(Ok(()), Recorder::flush)?;
        self.ports.iter().try_for_each(|port| self.broadcast(port, repeat_with(|| Message::End)))
    }

    fn broadcast(&self, port: &OutputPort, copies: impl Iterator<Item = Message>) -> Result {
        let mut since = Instant::now();
        let sent = port.senders.iter().zip(copies).all(|(sender, message)| sender.send(message).is_ok());
        counters::lap(&self.counts().blocked, &mut since);
        if sent { Ok(()) } else { Err(RunError::Aborted) }
    }

    /// Sends, in place of a batch, what the one stage that reads the port has made of it.
    pub fn send_outcome(&mut self, port: usize, batch: &Batch, outcome: Outcome) -> Result {
        self.counts().sent[port].fetch_add(batch.rows.len() as u64, Relaxed);
        self.broadcast(&self.ports[port], once(Message::Outcome(Box::new(outcome))))
    }

    fn record(&mut self, fate: Fate, batch: &Batch, rows: &[u32]) -> Result {
        self.recorder.as_mut().map_or(Ok(()), |recorder| recorder.record(fate, batch, rows))
    }

    /// Records rows that may not enter the stage. Those of a reject file's context records only frame others.
    pub fn pass_over(&mut self, batch: &Batch) -> Result {
        let is_context = |row: u32| {
            let excerpt = batch.file(row as usize).and_then(|file| file.excerpt.as_ref());
            excerpt.is_some_and(|excerpt| excerpt.mark(batch.record(row as usize).line).is_context)
        };
        let context_rows = Batch::rows_where(&batch.rows, is_context);
        self.record(Fate::Framing, batch, &context_rows)?;
        self.record(Fate::Dropped, batch, &Batch::rows_except(&batch.rows, &context_rows))
    }

    /// Sends rejected rows on, and before them any rejects of earlier passes that belong there.
    pub fn pass_rejects(&mut self, batch: Batch) -> Result {
        let Some(earlier) = self.earlier_rejects.as_mut().filter(|earlier| !earlier.is_empty()) else {
            return self.send_rejects(batch);
        };
        let id = |row: u32| batch.record(row as usize).id();
        batch.rows.iter().for_each(|&row| earlier.note_rejected(id(row)));
        if !earlier.keeps_order {
            return self.send_rejects(batch);
        }
        batch.rows.iter().try_for_each(|&row| {
            self.repeat_rejects(Some(id(row)))?;
            self.send_rejects(batch.select(vec![row]))
        })
    }

    /// Sends the rejects of earlier passes that stand before `limit`, or else all of them.
    fn repeat_rejects(&mut self, limit: Option<RecordId>) -> Result {
        while let Some(batch) = self.earlier_rejects.as_mut().map_or(Ok(None), |earlier| earlier.pop(limit))? {
            self.send_rejects(batch)?;
        }
        Ok(())
    }

    /// Counts rejected rows, and sends them to the reject port.
    fn send_rejects(&mut self, batch: Batch) -> Result {
        if let Some(counting) = self.counting {
            self.counters.note_rejects(self.stage, &self.name, &batch, counting);
            self.record(Fate::Rejected, &batch, &batch.rows)?;
            if let Some(units) = &self.units {
                units.note_rejected(&batch);
            }
        }
        match &self.reject_readers {
            RejectReaders::ForAll => {}
            RejectReaders::Dropped => self.count(Count::Dropped, batch.rows.len() as u64),
            RejectReaders::ForSources(sources) => {
                let is_unread = |row: &usize| batch.file(*row).is_none_or(|file| !sources.contains(&file.source));
                if let Some(row) = batch.rows.iter().map(|&row| row as usize).find(is_unread) {
                    return Err(self.unread_reject_error(&batch, row));
                }
            }
        }
        let port = self.reject_port.ok_or_else(|| self.unread_reject_error(&batch, batch.rows[0] as usize))?;
        self.send(port, batch)
    }

    fn unread_reject_error(&self, batch: &Batch, row: usize) -> RunError {
        let mut messages = Vec::new();
        batch.write_messages(row, &mut messages);
        let first = reasons_in(batch.reasons_of(row)).next();
        let [code, field] = first.map_or([&[][..]; 2], |first| [first.code, first.field]).map(String::from_utf8_lossy);
        let advice = match batch.file(row) {
            Some(file) => format!("add a rebuild stage with rejects_of = \"{}\"", self.source_names[file.source]),
            None => "write that link to a file".to_owned(),
        };
        RunError::of_row(format!(
            "{}: {}\nNothing reads `{name}.reject`, so this ends the run. To keep such rows, {advice}; \
             to drop them, set on_reject = \"drop\" on `{name}`.",
            batch.describe_origin(row),
            shown_reason(&String::from_utf8_lossy(&messages), &code, &field),
            name = self.name,
        ))
    }
}

impl Emitter for Outlet {
    fn send(&mut self, port: usize, batch: Batch) -> Result {
        let rows = batch.rows.len() as u64;
        self.counts().sent[port].fetch_add(rows, Relaxed);
        if let Some(fate) = self.ports[port].fate_if_unread.filter(|_| self.ports[port].senders.is_empty()) {
            return self.settle(fate, &batch, &batch.rows);
        }
        let port = &self.ports[port];
        let send = |batch| self.broadcast(port, repeat_n(batch, port.senders.len()).map(Message::Rows));
        match rows {
            0 => Ok(()),
            _ if batch.is_oversized() => batch.pieces().try_for_each(send),
            _ => send(batch),
        }
    }

    fn reject(&mut self, batch: Batch) -> Result {
        let batch = merged_records::unfold(batch, self.merged_column.filter(|_| self.counting.is_some()));
        if let Some((units, codec)) = self.units.as_ref().zip(self.refusal_codec.as_ref()) {
            units.keep_refused(self.stage, &batch, codec)?;
        }
        self.pass_rejects(batch)
    }

    fn settle(&mut self, fate: Fate, batch: &Batch, rows: &[u32]) -> Result {
        if fate == Fate::Dropped {
            self.count(Count::Dropped, rows.len() as u64);
        }
        match merged_records::records_of(batch, rows, self.delivered_merged_column.filter(|_| fate == Fate::Delivered))
        {
            Some(records) => self.record(fate, &records, &records.rows),
            None => self.record(fate, batch, rows),
        }
    }

    fn count(&mut self, kind: Count, number: u64) {
        self.counters.stages[self.stage].counted[kind as usize].fetch_add(number, Relaxed);
    }

    fn send_watermark(&mut self, watermark: Watermark) -> Result {
        // The rejects that are yet to be repeated may stand before it.
        if self.earlier_rejects.as_ref().is_some_and(|earlier| !earlier.is_empty()) {
            return Ok(());
        }
        self.ports.iter().try_for_each(|port| self.broadcast(port, repeat_with(|| Message::Watermark(watermark))))
    }
}
