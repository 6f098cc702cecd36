//! Runs a lookup: takes in the reference, and then matches rows against it.

use std::sync::Arc;

use super::reference::{Entry, Keys, Reference, ambiguity};
use super::{Duplicates, Missing, Plan};
use crate::batch::{Batch, Column, Rejects, code};
use crate::diagnostic::{Failure, Outcome, quoted};
use crate::stage::{Count, Out, Setup, Stage};
use crate::store::{ABSENT, Reservation, put_ordered, take_value};

const REFERENCE_PORT: usize = 0;

pub struct Probing {
    plan: Plan,
    setup: Setup,
    reference: Reference,
    sealed: bool,
    held: Reservation,
}

/// One batch's keys and, for a range, its values.
struct Sought {
    keys: Keys,
    values: Option<Arc<Column>>,
}

impl Stage for Probing {
    fn push(&mut self, port: usize, batch: Batch, out: &mut dyn Out) -> Outcome {
        if port == REFERENCE_PORT {
            self.reference.add(&batch, &self.plan)?;
            if let Some(inquiry) = self.setup.inquiry.as_ref().filter(|_| self.plan.bounds.is_none()) {
                let keys = Keys::of(&batch, &self.plan, |key| key.theirs);
                inquiry.offer(&self.setup.name, &keys.columns, &keys.rows);
            }
            let (budget, before) = (self.setup.store.budget, self.held.bytes());
            self.held.resize(self.reference.bytes());
            if before <= budget && budget < self.held.bytes() {
                tracing::warn!(
                    "`{}` holds all of {} in memory, which takes more than --memory",
                    self.setup.name,
                    self.plan.place
                );
            }
            return Ok(());
        }
        if !std::mem::replace(&mut self.sealed, true) {
            self.reference.seal(&self.plan);
        }
        let values =
            self.plan.bounds.as_ref().map(|bounds| batch.column(bounds.from.own).widen(bounds.from.kind, &batch.rows));
        let sought = Sought { keys: Keys::of(&batch, &self.plan, |key| key.own), values };
        let mut ids = self.reference.keys.find(&sought.keys.bytes, &sought.keys.rows);
        if ids.len() < batch.rows.len() {
            let mut found = sought.keys.rows.iter().zip(ids).peekable();
            ids = batch
                .rows
                .iter()
                .map(|row| found.next_if(|(own, _)| *own == row).map_or(ABSENT, |(_, id)| id))
                .collect();
        }
        if self.plan.take.is_empty() && self.plan.has_one_row_a_key() {
            let (mut found, mut missing, mut start) = (Vec::with_capacity(ids.len()), Vec::new(), 0);
            for at in (0..ids.len()).filter(|&at| ids[at] == ABSENT) {
                found.extend_from_slice(&batch.rows[start..at]);
                missing.push(batch.rows[at]);
                start = at + 1;
            }
            found.extend_from_slice(&batch.rows[start..]);
            self.miss(&batch, &sought, &missing, out)?;
            return out.send(0, if self.plan.missing == Missing::Keep { batch } else { batch.select(found) });
        }
        self.join(&batch, &sought, &ids, out)
    }
}

impl Probing {
    pub fn new(plan: Plan, setup: Setup) -> Probing {
        Probing { plan, held: setup.store.reserve(1), setup, reference: Reference::default(), sealed: false }
    }

    fn join(&self, batch: &Batch, sought: &Sought, ids: &[u32], out: &mut dyn Out) -> Outcome {
        let (plan, reference) = (&self.plan, &self.reference);
        let (mut joined, mut joined_bytes, mut missing) = (Vec::new(), 0, Vec::new());
        let (mut value, mut found) = (Vec::new(), Vec::new());
        for (&row, &id) in batch.rows.iter().zip(ids) {
            value.clear();
            found.clear();
            if id != ABSENT && sought.values.as_ref().is_none_or(|values| !values.is_null(row as usize)) {
                sought.values.iter().for_each(|values| put_ordered(values.get(row as usize), &mut value));
                reference.matches(id, &value, plan, &mut found);
            }
            let chosen = match (&found[..], plan.duplicates) {
                ([], _) => {
                    missing.push(row);
                    joined.extend((plan.missing == Missing::Keep).then_some((row, None)));
                    continue;
                }
                ([first, others @ ..], Duplicates::Fail)
                    if others.iter().any(|&other| reference.taken(other, plan) != reference.taken(*first, plan)) =>
                {
                    let mut key = String::new();
                    self.describe(sought, row as usize, &mut key);
                    return Err(ambiguity(&batch.whereabouts(row as usize), &key));
                }
                (all, Duplicates::All) => all,
                (all, Duplicates::Last) => &all[all.len() - 1..],
                (all, Duplicates::First | Duplicates::Fail) => &all[..1],
            };
            for &entry in chosen {
                joined.push((row, Some(entry)));
                // Many matches, or wide ones, must not make a batch of any size.
                joined_bytes += 1 + reference.taken(entry, plan).len();
                if joined_bytes > 2 * self.setup.store.batch_bytes || joined.len() > batch.positions().max(1024) {
                    out.send(0, self.assemble(batch, &std::mem::take(&mut joined)))?;
                    joined_bytes = 0;
                }
            }
        }
        self.miss(batch, sought, &missing, out)?;
        out.send(0, self.assemble(batch, &joined))
    }

    fn assemble(&self, batch: &Batch, joined: &[(u32, Option<Entry>)]) -> Batch {
        let mut columns: Vec<Column> =
            self.plan.take.iter().map(|&(_, kind)| Column::blank(kind, joined.len())).collect();
        for (position, &(_, entry)) in joined.iter().enumerate() {
            // Nothing decodes as nulls.
            let mut values = entry.map_or(&[][..], |entry| self.reference.taken(entry, &self.plan));
            columns.iter_mut().for_each(|column| column.set(position, take_value(column.kind, &mut values)));
        }
        let mut assembled = batch.take(&joined.iter().map(|&(row, _)| row).collect::<Vec<_>>());
        assembled.columns.extend(columns.into_iter().map(Arc::new));
        assembled
    }

    /// Deals with the rows that have no match.
    fn miss(&self, batch: &Batch, sought: &Sought, rows: &[u32], out: &mut dyn Out) -> Outcome {
        if self.plan.missing == Missing::Drop {
            out.count(Count::Dropped, rows.len() as u64);
        }
        if matches!(self.plan.missing, Missing::Keep | Missing::Drop) {
            return Ok(());
        }
        let names = self
            .plan
            .keys
            .iter()
            .chain(self.plan.bounds.iter().map(|bounds| &bounds.from))
            .map(|pair| pair.name.as_str());
        let (field, mut rejects) = (names.collect::<Vec<_>>().join(", "), Rejects::new(&self.setup.name));
        let (mut message, mut value) = (String::new(), Vec::new());
        for &row in rows {
            message.clear();
            self.describe(sought, row as usize, &mut message);
            message.push_str(if sought.values.is_some() { " is in no range of " } else { " is not in " });
            message.push_str(&self.plan.place);
            if self.plan.missing == Missing::Fail {
                return Err(Failure::new(format!("{}: {message}", batch.whereabouts(row as usize))));
            }
            value.clear();
            for (position, column) in sought.keys.columns.iter().chain(&sought.values).enumerate() {
                value.extend_from_slice(if position > 0 { b", " } else { b"" });
                column.write_plain(row as usize, &mut value);
            }
            rejects.add(row, code::NOT_FOUND, &field, &value, &message);
        }
        out.reject_from(batch, rejects)
    }

    fn describe(&self, sought: &Sought, row: usize, message: &mut String) {
        sought.keys.describe(&self.plan, row, message);
        if let (Some(bounds), Some(values)) = (&self.plan.bounds, &sought.values) {
            let joint = if self.plan.keys.is_empty() { "" } else { " with " };
            message.push_str(&format!("{joint}{} {}", bounds.from.name, quoted(&values.plain(row))));
        }
    }
}
