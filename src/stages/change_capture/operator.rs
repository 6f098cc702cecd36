//! Runs a change capture: shuffles both snapshots and the rejected keys, compares them, and sends the changes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use super::compare::{Verdict, compare};
use super::plan::{CapturePlan, Snapshot};
use super::spellings::RejectedSpellings;
use crate::batch::{Batch, Column, RecordId, Rejects, Text, Value, code};
use crate::diagnostic::{Result, RunError, counted};
use crate::operator::{Emitter, Fate, NextInput, Operator, ShuffledInput, StageContext};
use crate::store::{Entries, identity_keys};

const CHANGES: usize = 0;
const UNCHANGED: usize = 1;

pub struct ChangeCaptureOperator {
    before: ShuffledInput,
    after: ShuffledInput,
    rejected: ShuffledInput,
    /// Whether the input has had any row. A rejected one does not count, since it may be a sender's error message.
    has_input: bool,
    changes: Changes,
}

/// Turns verdicts into rows, on any thread.
struct Changes {
    plan: Arc<CapturePlan>,
    context: StageContext,
    /// The rejected rows whose keys could not be read. While there are any, nothing is deleted.
    unread_keys: RowTally,
    /// Those of them that would have been merged with others. While there are any, nothing is updated either.
    unread_parts: RowTally,
    /// The updates that were dropped, because their rows may be incomplete.
    withheld_updates: AtomicU64,
    rejected_spellings: RejectedSpellings,
    keyless_before: RowTally,
    withheld_deletes: AtomicU64,
}

/// Counts some rows, and remembers where the first of them stands in its source.
#[derive(Default)]
struct RowTally {
    count: AtomicU64,
    first: Mutex<Option<(RecordId, String)>>,
}

impl ChangeCaptureOperator {
    pub fn new(plan: CapturePlan, context: StageContext) -> ChangeCaptureOperator {
        let plan = Arc::new(plan);
        let shuffled = |snapshot: fn(&CapturePlan) -> &Snapshot| {
            let plan = plan.clone();
            let codec = context.codec(snapshot(&plan).types.clone());
            ShuffledInput::new(&context, codec, move |batch| snapshot(&plan).entries(batch))
        };
        ChangeCaptureOperator {
            before: shuffled(|plan| &plan.before),
            after: shuffled(|plan| &plan.after),
            rejected: ShuffledInput::new(&context, context.codec_of_origins(), rejected_entries),
            has_input: false,
            changes: Changes {
                rejected_spellings: RejectedSpellings::new(&context.store),
                plan,
                context,
                unread_keys: RowTally::default(),
                unread_parts: RowTally::default(),
                withheld_updates: AtomicU64::new(0),
                keyless_before: RowTally::default(),
                withheld_deletes: AtomicU64::new(0),
            },
        }
    }

    /// Fails if the input is empty, as a failed transfer leaves it, unless the job says that it may be.
    fn require_input(&self) -> Result {
        let Changes { plan, context, .. } = &self.changes;
        context.refuse_empty_files(&plan.after.sources, "would take all its rows for deleted")?;
        self.require_records()?;
        let mut sources = plan.after.sources.iter().map(|&source| &context.sources[source]);
        match sources.find(|source| source.min_records != Some(0)).filter(|_| !self.has_input) {
            None => Ok(()),
            Some(source) => Err(RunError::new(format!(
                "no accepted row has come to `{}`, so it would take every key for deleted; \
                 if the snapshot may be empty, set min_records = 0 on `{}`",
                context.name, source.name
            ))),
        }
    }

    /// Fails if one of the snapshot's files has only a header, since the keys that it should have would be deleted.
    fn require_records(&self) -> Result {
        let Changes { plan, context, .. } = &self.changes;
        let sources = plan.after.sources.iter().map(|&source| &context.sources[source]);
        for source in sources.filter(|source| self.has_input && source.min_records.is_none() && source.query.is_none())
        {
            if let Some(index) = source.files.clone().find(|&index| source.has_no_records(index)) {
                return Err(RunError::new(format!(
                    "{} has no records, so `{}` would take the keys that it had for deleted; \
                     if it may have none, set min_records = 0 on `{}`",
                    context.files[index].label, context.name, source.name
                )));
            }
        }
        Ok(())
    }
}

/// Makes entries of the rows that a [`Loss`](super::rejected_keys::Loss) has read.
fn rejected_entries(batch: &Batch) -> Entries {
    let (keys, flags) = batch.columns.split_at(batch.columns.len() - 1);
    let values = Text::build(batch.positions(), &batch.rows, |row, out| {
        if let Value::Int(flags) = flags[0].get(row) {
            out.push(flags as u8);
        }
    });
    Entries { keys: identity_keys(keys, batch.positions(), &batch.rows), values, rows: batch.rows.clone() }
}

impl Operator for ChangeCaptureOperator {
    fn next_input(&self, _: usize) -> NextInput {
        NextInput::Any
    }

    /// The reject links come first, then `before`, and then the input.
    fn push(&mut self, port: usize, batch: Batch, _: &mut dyn Emitter) -> Result {
        let Changes { plan, context, unread_keys, unread_parts, rejected_spellings, .. } = &self.changes;
        if port == plan.losses.len() {
            return self.before.push(batch);
        }
        let Some(loss) = plan.losses.get(port) else {
            self.has_input |= !batch.rows.is_empty();
            return self.after.push(batch);
        };
        let Some(keys) = loss.read(&batch, &plan.key_fields, context) else { return Ok(()) };
        unread_keys.add(&batch, &keys.unread);
        if loss.alters_rows {
            unread_parts.add(&batch, &keys.unread);
        }
        rejected_spellings.add(&keys.read.columns[..plan.key_fields.len()], &keys.read.rows);
        self.rejected.push(keys.read)
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        let has_keys_to_lose = self.before.flush()?.table_bytes().iter().any(|&bytes| bytes > 0);
        if has_keys_to_lose && !self.changes.context.adds_to_earlier_run() {
            self.require_input()?;
        }
        let changes = &self.changes;
        let [before, after, rejected] = [self.before.flush()?, self.after.flush()?, self.rejected.flush()?];
        changes
            .context
            .for_each_partition(&[before, after], |partition| compare(partition, before, after, rejected))?;
        self.rejected.drain(out, |batch, verdicts, _| {
            let parts = rows_judged(&batch, &verdicts, Verdict::UnknownPart);
            changes.unread_parts.add(&batch, &parts);
            changes.unread_keys.add(&batch, &parts);
            changes.unread_keys.add(&batch, &rows_judged(&batch, &verdicts, Verdict::Unknown));
            Ok(())
        })?;
        self.after.drain(out, |batch, verdicts, out| changes.send_after(batch, &verdicts, out))?;
        self.before.drain(out, |batch, verdicts, out| changes.send_before(batch, &verdicts, out))?;
        changes.warn();
        Ok(())
    }
}

fn rows_judged(batch: &Batch, verdicts: &Text, verdict: Verdict) -> Vec<u32> {
    Batch::rows_where(&batch.rows, |row| Verdict::of(verdicts, row) == verdict)
}

impl Changes {
    fn send_after(&self, batch: Batch, verdicts: &Text, out: &mut dyn Emitter) -> Result {
        let unchanged = rows_judged(&batch, verdicts, Verdict::Unchanged);
        let changed = Batch::rows_except(&batch.rows, &unchanged);
        let keys = self.plan.after.keys.columns(&batch);
        let mut rejects = Rejects::new(&self.context.name);
        for &row in &changed {
            match Verdict::of(verdicts, row) {
                Verdict::Keyless => {
                    let name = self.plan.key_name();
                    rejects.add(row, code::MISSING_VALUE, &name, b"", &format!("the key {name} needs a value"));
                    self.unread_keys.add(&batch, &[row]);
                }
                Verdict::Duplicate => {
                    self.rejected_spellings.add(&keys, &[row]);
                    let value: Vec<Vec<u8>> = keys.iter().map(|key| key.plain(row as usize)).collect();
                    let message = format!("several rows have {}", self.plan.describe_key(&keys, row as usize));
                    rejects.add(row, code::DUPLICATE_KEY, &self.plan.key_name(), &value.join(&b", "[..]), &message);
                }
                _ => {}
            }
        }
        let has_unread_parts = self.unread_parts.count.load(Relaxed) > 0;
        let withheld = Batch::rows_where(&changed, |row| match Verdict::of(verdicts, row) {
            Verdict::Incomplete => true,
            Verdict::Update => has_unread_parts,
            _ => false,
        });
        self.withheld_updates.fetch_add(withheld.len() as u64, Relaxed);
        out.settle(Fate::Dropped, &batch, &withheld)?;
        let changed = rejects.survivors(&Batch::rows_except(&changed, &withheld));
        out.reject_from(&batch, rejects)?;
        out.send(UNCHANGED, batch.select(unchanged))?;
        send_changes(&self.plan.after, &batch, &changed, verdicts, out)
    }

    fn send_before(&self, batch: Batch, verdicts: &Text, out: &mut dyn Emitter) -> Result {
        if let Some(&row) = rows_judged(&batch, verdicts, Verdict::Duplicate).first() {
            return Err(RunError::of_row(format!(
                "{}: {} is a duplicate key in the `before` of `{}`, and its rows differ; \
                 leave out the older one, as a dedupe stage can",
                batch.describe_origin(row as usize),
                self.plan.describe_key(&self.plan.before.keys.columns(&batch), row as usize),
                self.context.name
            )));
        }
        let keyless = rows_judged(&batch, verdicts, Verdict::Keyless);
        self.keyless_before.add(&batch, &keyless);
        out.settle(Fate::Dropped, &batch, &keyless)?;
        let mut deleted = rows_judged(&batch, verdicts, Verdict::Delete);
        if self.context.adds_to_earlier_run() {
            deleted.clear();
        } else if self.unread_keys.count.load(Relaxed) > 0 {
            self.withheld_deletes.fetch_add(std::mem::take(&mut deleted).len() as u64, Relaxed);
        } else if !deleted.is_empty() {
            self.rejected_spellings.spare(&self.plan.before.keys.columns(&batch), &mut deleted)?;
        }
        out.settle(Fate::Consumed, &batch, &Batch::rows_except(&Batch::rows_except(&batch.rows, &keyless), &deleted))?;
        send_changes(&self.plan.before, &batch, &deleted, verdicts, out)
    }

    fn warn(&self) {
        let name = &self.context.name;
        let withheld = self.withheld_deletes.load(Relaxed);
        if let Some(first) = self.unread_keys.first().filter(|_| withheld > 0) {
            tracing::warn!(
                "`{name}` deletes nothing, though its input lacks {}, because it cannot read the key of {}, \
                 starting at {first}",
                counted(withheld, "key"),
                counted(self.unread_keys.count.load(Relaxed), "rejected row")
            );
        }
        let updates = self.withheld_updates.load(Relaxed);
        let updates = (updates > 0).then(|| counted(updates, "update"));
        match (updates, self.unread_parts.first()) {
            (Some(updates), Some(first)) => tracing::warn!(
                "`{name}` leaves out {updates}, because a rejected row could be a part of any; the first is at {first}"
            ),
            (Some(updates), None) => {
                tracing::warn!("`{name}` leaves out {updates} whose values lack the rows that were rejected");
            }
            (None, _) => {}
        }
        if let Some(first) = self.keyless_before.first() {
            let rows = counted(self.keyless_before.count.load(Relaxed), "row");
            tracing::warn!("`{name}` passes over {rows} without a key in its `before`, starting at {first}");
        }
    }
}

/// Sends some rows of a snapshot, each with the word for its verdict.
fn send_changes(snapshot: &Snapshot, batch: &Batch, rows: &[u32], verdicts: &Text, out: &mut dyn Emitter) -> Result {
    let mut changes = snapshot.output.apply(batch.take(rows));
    let words = Text::build(rows.len(), &changes.rows, |position, word| {
        word.extend_from_slice(match Verdict::of(verdicts, rows[position]) {
            Verdict::Insert => b"insert",
            Verdict::Update => b"update",
            _ => b"delete",
        });
    });
    changes.columns.push(Arc::new(Column::from_text(words)));
    out.send(CHANGES, changes)
}

impl RowTally {
    fn add(&self, batch: &Batch, rows: &[u32]) {
        let Some(row) = rows.iter().map(|&row| row as usize).min_by_key(|&row| batch.record(row).id()) else { return };
        self.count.fetch_add(rows.len() as u64, Relaxed);
        let mut first = self.first.lock().unwrap_or_else(PoisonError::into_inner);
        if first.as_ref().is_none_or(|(known, _)| batch.record(row).id() < *known) {
            *first = Some((batch.record(row).id(), batch.describe_origin(row)));
        }
    }

    fn first(&self) -> Option<String> {
        self.first.lock().unwrap_or_else(PoisonError::into_inner).clone().map(|(_, place)| place)
    }
}
