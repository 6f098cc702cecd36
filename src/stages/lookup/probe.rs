//! Runs a lookup: takes in the reference, and then matches rows against it.

use std::sync::Arc;

use super::index::{Keys, ReferenceIndex, ambiguous_key_error, encode_entries};
use super::plan::{Duplicates, LookupPlan, Missing};
use super::spilled::SpilledLookup;
use crate::batch::{Batch, Column, Extent, Rejects, Type, code, varint};
use crate::diagnostic::{Result, RunError, quoted};
use crate::operator::{Emitter, Fate, Operator, RowOperator, StageContext};
use crate::simd::positions_of;
use crate::store::{ABSENT, Reservation, decode_columns, put_ordered};

const REFERENCE_PORT: usize = 0;
/// How many keys are prefetched before their rows are joined. With more, their pages would fall out of the processor's
/// TLB.
const PREFETCH_ROWS: usize = 128;

pub struct LookupOperator {
    plan: LookupPlan,
    context: StageContext,
    reference: ReferenceIndex,
    reservation: Reservation,
    /// This takes the place of `reference` once that is too large.
    spilled: Option<SpilledLookup>,
    has_reference_rows: bool,
    is_sealed: bool,
}

/// One batch's keys and, for a range, its values.
struct Probes {
    keys: Keys,
    values: Option<Arc<Column>>,
}

impl Probes {
    /// Leaves out the rows with a null in their key or range value, since those match nothing.
    fn of(batch: &Batch, plan: &LookupPlan) -> Probes {
        let mut keys = Keys::of(batch, plan, |key| key.input);
        let values =
            plan.bounds.as_ref().map(|bounds| batch.column(bounds.from.input).widen(bounds.from.kind, &batch.rows));
        if let Some(values) = &values {
            keys.rows.retain(|&row| !values.is_null(row as usize));
        }
        Probes { keys, values }
    }

    #[inline]
    fn value<'a>(&self, row: u32, buffer: &'a mut Vec<u8>) -> &'a [u8] {
        buffer.clear();
        if let Some(values) = &self.values {
            put_ordered(values.get(row as usize), buffer);
        }
        buffer
    }
}

/// Rows with what they take from the reference, which is in `data`.
#[derive(Default)]
struct Joined {
    rows: Vec<u32>,
    taken: Vec<Extent>,
    data: Vec<u8>,
}

impl Operator for LookupOperator {
    fn push(&mut self, port: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        if port == REFERENCE_PORT {
            self.has_reference_rows = true;
            self.add_reference_rows(&batch)?;
            return out.settle(Fate::Consumed, &batch, &batch.rows);
        }
        if self.plan.needs_reference && !self.has_reference_rows {
            return Err(RunError::new(format!(
                "{} has no rows, so `{}` would find none of its keys; if that may be so, set min_records = 0 on the \
                 stage that reads it",
                self.plan.reference_name, self.context.name
            )));
        }
        if !self.is_sealed {
            self.is_sealed = true;
            self.reference.seal(&self.plan);
        }
        let Some(spilled) = &mut self.spilled else { return self.apply(batch, out) };
        let probes = Probes::of(&batch, &self.plan);
        let mut buffer = Vec::new();
        for &row in &probes.keys.rows {
            spilled.add_probe(probes.keys.bytes.get(row as usize), probes.value(row, &mut buffer))?;
        }
        spilled.rows.push(&batch)
    }

    /// With `duplicates = "all"` a batch could give any number of rows, which is too many to hold on a worker.
    fn as_row_operator(&self) -> Option<&dyn RowOperator> {
        (self.is_sealed && self.is_streaming() && self.plan.duplicates != Duplicates::All).then_some(self)
    }

    fn is_streaming(&self) -> bool {
        self.spilled.is_none()
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        let Some(mut spilled) = self.spilled.take() else { return Ok(()) };
        spilled.resolve(&self.plan, &self.context)?;
        while let Some(batch) = spilled.rows.pop()? {
            let probes = Probes::of(&batch, &self.plan);
            let find = |_, row: u32, found: &mut Vec<u8>| {
                found.extend_from_slice(spilled.next_matches(probes.keys.bytes.get(row as usize))?);
                Ok(())
            };
            self.join(&batch, &probes, find, out)?;
        }
        Ok(())
    }
}

impl RowOperator for LookupOperator {
    fn apply(&self, batch: Batch, out: &mut dyn Emitter) -> Result {
        let probes = Probes::of(&batch, &self.plan);
        let mut buffer = Vec::new();
        let Keys { bytes: keys, rows: keyed_rows, .. } = &probes.keys;
        if self.plan.only_checks() && keyed_rows.len() == batch.rows.len() {
            return self.check_keys(batch, &probes, out);
        }
        let mut ids = Vec::new();
        let find = |number: usize, row: u32, found: &mut Vec<u8>| {
            if number.is_multiple_of(PREFETCH_ROWS) {
                let end = keyed_rows.len().min(number + PREFETCH_ROWS);
                ids = self.reference.prefetch(keys, &keyed_rows[number..end], &self.plan);
            }
            self.reference.find(ids[number % PREFETCH_ROWS], probes.value(row, &mut buffer), &self.plan, found);
            Ok(())
        };
        self.join(&batch, &probes, find, out)
    }
}

impl LookupOperator {
    pub fn new(plan: LookupPlan, context: StageContext) -> LookupOperator {
        let reservation = context.store.reserve(1);
        LookupOperator {
            plan,
            context,
            reference: ReferenceIndex::default(),
            reservation,
            spilled: None,
            has_reference_rows: false,
            is_sealed: false,
        }
    }

    fn add_reference_rows(&mut self, batch: &Batch) -> Result {
        let plan = &self.plan;
        let keys = Keys::of(batch, &self.plan, |key| key.reference);
        let entries = encode_entries(batch, &keys.rows, plan);
        if let Some(trial) = self.context.trial.as_ref().filter(|_| plan.bounds.is_none()) {
            trial.suggestions.offer(&self.context.name, &keys.columns, &keys.rows);
        }
        if self.spilled.is_none() && !self.reservation.resize(self.reference.bytes_with(keys.rows.len())) {
            self.spilled = Some(SpilledLookup::new(std::mem::take(&mut self.reference), plan, &self.context)?);
            self.reservation.resize(0);
        }
        let mut rows = keys.rows.iter().map(|&row| row as usize);
        match &mut self.spilled {
            Some(spilled) => {
                rows.try_for_each(|row| spilled.add(keys.bytes.get(row), entries.get(row), batch.record(row).id()))
            }
            None => self.reference.add(&keys.bytes, &entries, &keys.rows, plan).map_err(|row| {
                let mut key = String::new();
                keys.describe(plan, row, &mut key);
                ambiguous_key_error(&batch.describe_origin(row), &key)
            }),
        }
    }

    /// The fast path for a lookup that takes no columns, on a batch in which every row has a key.
    fn check_keys(&self, batch: Batch, probes: &Probes, out: &mut dyn Emitter) -> Result {
        let ids = self.reference.keys.find(&probes.keys.bytes, &probes.keys.rows);
        let mut found = Vec::with_capacity(ids.len());
        let mut missing = Vec::new();
        let mut start = 0;
        for at in positions_of(&ids, ABSENT).into_iter().map(|at| at as usize) {
            found.extend_from_slice(&batch.rows[start..at]);
            missing.push(batch.rows[at]);
            start = at + 1;
        }
        found.extend_from_slice(&batch.rows[start..]);
        self.handle_missing(&batch, probes, &missing, out)?;
        out.send(0, if self.plan.missing == Missing::Keep { batch } else { batch.select(found) })
    }

    /// Joins a batch to its matches, and sends the results. `find` is called for each row that has a key, with its
    /// number among those rows, and appends its matches as [`ReferenceIndex::find`] does.
    fn join(
        &self,
        batch: &Batch,
        probes: &Probes,
        mut find: impl FnMut(usize, u32, &mut Vec<u8>) -> Result,
        out: &mut dyn Emitter,
    ) -> Result {
        let mut joined = Joined::default();
        let mut missing = Vec::new();
        let mut number = 0;
        for &row in &batch.rows {
            let start = joined.data.len();
            if probes.keys.rows.get(number) == Some(&row) {
                find(number, row, &mut joined.data)?;
                number += 1;
            }
            if !self.choose_matches(row, start, &mut joined) {
                let mut key = String::new();
                self.describe(probes, row as usize, &mut key);
                return Err(ambiguous_key_error(&batch.describe_origin(row as usize), &key));
            }
            if joined.data.len() == start {
                missing.push(row);
            }
            // Many matches, or wide ones, must not make a batch grow without limit.
            if joined.data.len() > 2 * self.context.store.batch_bytes {
                out.send(0, self.assemble(batch, std::mem::take(&mut joined)))?;
            }
        }
        self.handle_missing(batch, probes, &missing, out)?;
        out.send(0, self.assemble(batch, joined))
    }

    /// Joins a row to the matches that `duplicates` picks from those at `data[start..]`. Returns `false` if they
    /// contradict each other.
    #[inline]
    fn choose_matches(&self, row: u32, start: usize, Joined { rows, taken, data }: &mut Joined) -> bool {
        let mut rest = &data[start..];
        let first = taken.len();
        if rest.is_empty() && self.plan.missing == Missing::Keep {
            // An empty extent decodes as nulls.
            taken.push(Extent::default());
        }
        while !rest.is_empty() {
            let values = varint::take_bytes(&mut rest);
            let extent = Extent::new(data.len() - rest.len() - values.len(), data.len() - rest.len());
            match (taken.get_mut(first), self.plan.duplicates) {
                (None, _) | (_, Duplicates::All) => taken.push(extent),
                (Some(chosen), Duplicates::Last) => *chosen = extent,
                (Some(chosen), Duplicates::Fail) if data[chosen.range()] != *values => return false,
                (Some(_), Duplicates::First | Duplicates::Fail) => {}
            }
        }
        rows.resize(taken.len(), row);
        true
    }

    fn assemble(&self, batch: &Batch, Joined { rows, taken, data }: Joined) -> Batch {
        let types: Vec<Type> = self.plan.take.iter().map(|&(_, kind)| kind).collect();
        let mut assembled = batch.take(&rows);
        assembled.columns.extend(decode_columns(&types, &Arc::new(data), taken));
        assembled
    }

    /// Deals with the rows that have no match.
    fn handle_missing(&self, batch: &Batch, probes: &Probes, rows: &[u32], out: &mut dyn Emitter) -> Result {
        if self.plan.missing == Missing::Drop {
            out.settle(Fate::Dropped, batch, rows)?;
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
        let field = names.collect::<Vec<_>>().join(", ");
        let mut rejects = Rejects::new(&self.context.name);
        let relation = if probes.values.is_some() { " is in no range of " } else { " is not in " };
        let ending = [relation, &self.plan.reference_name].concat();
        let mut message = String::new();
        let mut value = Vec::new();
        for &row in rows {
            message.clear();
            self.describe(probes, row as usize, &mut message);
            message.push_str(&ending);
            if self.plan.missing == Missing::Fail {
                return Err(RunError::of_row(format!("{}: {message}", batch.describe_origin(row as usize))));
            }
            value.clear();
            for (position, column) in probes.keys.columns.iter().chain(&probes.values).enumerate() {
                if position > 0 {
                    value.extend_from_slice(b", ");
                }
                column.write_plain(row as usize, &mut value);
            }
            rejects.add(row, code::NOT_FOUND, &field, &value, &message);
        }
        out.reject_from(batch, rejects)
    }

    fn describe(&self, probes: &Probes, row: usize, message: &mut String) {
        probes.keys.describe(&self.plan, row, message);
        if let (Some(bounds), Some(values)) = (&self.plan.bounds, &probes.values) {
            let separator = if self.plan.keys.is_empty() { "" } else { " with " };
            message.push_str(&format!("{separator}{} {}", bounds.from.name, quoted(&values.plain(row))));
        }
    }
}
