//! Runs a change capture: shuffles both snapshots and the rejected keys, compares them, and sends the changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::compare::{ALTERS_ROW, DOUBTFUL, OWN_ROW, REPLACES_ROW, Verdict, compare};
use super::plan::{CapturePlan, Side};
use super::requests::KeyRequest;
use super::spellings::RejectedSpellings;
use crate::batch::{Batch, Column, Rejects, Text, Type, Value, code};
use crate::diagnostic::{Result, RunError, counted};
use crate::operator::{Emitter, Fate, KeyGroup, KeyReader, NextInput, Operator, RowTally, ShuffledInput, StageContext};
use crate::store::{Entries, identity_keys};

const CHANGES: usize = 0;
const UNCHANGED: usize = 1;

pub struct ChangeCaptureOperator {
    before: ShuffledInput,
    after: ShuffledInput,
    rejected: ShuffledInput,
    /// One for each reject link above the input.
    readers: Vec<KeyReader>,
    /// Whether the input has had any row. A rejected one does not count, since it may be a sender's error message.
    has_input: bool,
    changes: Changes,
}

/// Turns verdicts into rows, on any thread.
struct Changes {
    plan: Arc<CapturePlan>,
    context: StageContext,
    requests: Vec<KeyRequest>,
    /// Whether the input lacks any key of `before`.
    has_deletes: AtomicBool,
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

impl ChangeCaptureOperator {
    pub fn new(plan: CapturePlan, context: StageContext) -> ChangeCaptureOperator {
        let plan = Arc::new(plan);
        let shuffled = |snapshot: fn(&CapturePlan) -> &Side| {
            let plan = plan.clone();
            let codec = context.codec(snapshot(&plan).types.clone());
            ShuffledInput::new(&context, codec, move |batch| snapshot(&plan).entries(batch))
        };
        ChangeCaptureOperator {
            before: shuffled(|plan| &plan.before),
            after: shuffled(|plan| &plan.after),
            rejected: ShuffledInput::new(&context, context.codec_of_origins(), rejected_entries),
            readers: KeyReader::for_each_loss(&plan.key_fields, &context),
            has_input: false,
            changes: Changes {
                requests: KeyRequest::all(&plan, &context),
                has_deletes: AtomicBool::new(false),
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
        if self.has_input {
            return context
                .refuse_files_without_records(&plan.after.sources, "would take the keys that it had for deleted");
        }
        let mut sources = plan.after.sources.iter().map(|&source| &context.sources[source]);
        let harm = format!("no accepted row has come to `{}`, so it would take every key for deleted", context.name);
        sources.find(|source| !source.may_be_empty()).map_or(Ok(()), |source| Err(source.refusal_of_empty(&harm)))
    }
}

/// Adds a column with the flags of a [comparison](super::compare) to the keys of some rejected rows.
fn with_flags(mut keys: Batch, doubtful: &[u32], reader: &KeyReader) -> Batch {
    let effect = &reader.loss.effect;
    let mut flags = vec![0; keys.positions()];
    for &row in &keys.rows {
        flags[row as usize] = i64::from(match effect.is_merged {
            true if effect.alters_rows => ALTERS_ROW,
            _ if !reader.loss.is_kept || !reader.gives_row(&keys, row) => 0,
            true => REPLACES_ROW,
            false => OWN_ROW,
        });
    }
    doubtful.iter().for_each(|&row| flags[row as usize] |= i64::from(DOUBTFUL));
    keys.columns.push(Arc::new(Column::from_ints(Type::Int, flags)));
    keys
}

/// Makes entries of the rows that [`with_flags`] has given.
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

    /// `before` comes first, then the reject links, and then the input.
    fn push(&mut self, port: usize, batch: Batch, _: &mut dyn Emitter) -> Result {
        let Changes { context, requests, unread_keys, unread_parts, rejected_spellings, .. } = &self.changes;
        let Some(position) = port.checked_sub(1) else { return self.before.push(batch) };
        let Some(reader) = self.readers.get(position) else {
            self.has_input |= !batch.rows.is_empty();
            return self.after.push(batch);
        };
        requests.iter().try_for_each(|request| request.add_rejects(position, &batch))?;
        let keys = reader.read(&batch, context);
        unread_keys.add(&batch, &keys.unread);
        if reader.loss.effect.alters_rows {
            unread_parts.add(&batch, &keys.unread);
        }
        rejected_spellings.add(&keys.read.columns, &keys.read.rows);
        self.rejected.push(with_flags(keys.read, &keys.doubtful, reader))
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        let has_keys_to_lose = self.before.flush()?.table_bytes().iter().any(|&bytes| bytes > 0);
        if has_keys_to_lose && !self.changes.context.adds_to_earlier_run() {
            self.require_input()?;
        }
        let changes = &self.changes;
        let [before, after, rejected] = [self.before.flush()?, self.after.flush()?, self.rejected.flush()?];
        changes.context.for_each_partition(&[before, after], |partition| {
            let has_deletes = compare(partition, before, after, rejected)?;
            changes.has_deletes.fetch_or(has_deletes && !changes.context.adds_to_earlier_run(), Relaxed);
            Ok(())
        })?;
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
    fn note_keys(&self, group: KeyGroup, side: &Side, batch: &Batch, rows: &[u32]) -> Result {
        let has_deletes = self.has_deletes.load(Relaxed);
        self.requests.iter().try_for_each(|request| request.add(group, side, batch.select(rows.to_vec()), has_deletes))
    }

    fn send_after(&self, batch: Batch, verdicts: &Text, out: &mut dyn Emitter) -> Result {
        let unchanged = rows_judged(&batch, verdicts, Verdict::Unchanged);
        let changed = Batch::rows_except(&batch.rows, &unchanged);
        self.note_keys(KeyGroup::Unchanged, &self.plan.after, &batch, &unchanged)?;
        self.note_keys(KeyGroup::Changed, &self.plan.after, &batch, &changed)?;
        let keys = self.plan.after.keys.columns(&batch);
        let mut rejects = Rejects::new(&self.context.name);
        for &row in &changed {
            match Verdict::of(verdicts, row) {
                Verdict::Keyless => {
                    let name = self.plan.key_name();
                    rejects.add(row, code::MISSING_VALUE, &name, b"", &format!("the key {name} needs a value"));
                    self.unread_keys.add(&batch, &[row]);
                }
                verdict @ (Verdict::Duplicate | Verdict::RejectedDuplicate) => {
                    self.rejected_spellings.add(&keys, &[row]);
                    let value: Vec<Vec<u8>> = keys.iter().map(|key| key.plain(row as usize)).collect();
                    let mut message = format!("several rows have {}", self.plan.describe_key(&keys, row as usize));
                    if verdict == Verdict::RejectedDuplicate {
                        message += ", counting one that an earlier stage has rejected";
                    }
                    rejects.add(row, code::DUPLICATE_KEY, &self.plan.key_name(), &value.join(&b", "[..]), &message);
                }
                _ => {}
            }
        }
        let has_unread_parts = self.unread_parts.count() > 0;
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
        self.note_keys(KeyGroup::Before, &self.plan.before, &batch, &batch.rows)?;
        let keyless = rows_judged(&batch, verdicts, Verdict::Keyless);
        self.keyless_before.add(&batch, &keyless);
        out.settle(Fate::Dropped, &batch, &keyless)?;
        let mut deleted = rows_judged(&batch, verdicts, Verdict::Delete);
        if self.context.adds_to_earlier_run() {
            deleted.clear();
        } else if self.unread_keys.count() > 0 {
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
                counted(self.unread_keys.count(), "rejected row")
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
            let rows = counted(self.keyless_before.count(), "row");
            tracing::warn!("`{name}` passes over {rows} without a key in its `before`, starting at {first}");
        }
    }
}

/// Sends some rows of a snapshot, each with the word for its verdict.
fn send_changes(snapshot: &Side, batch: &Batch, rows: &[u32], verdicts: &Text, out: &mut dyn Emitter) -> Result {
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
