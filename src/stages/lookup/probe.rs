//! Matches rows against a lookup's reference.

use std::sync::Arc;

use super::index::{Keys, ReferenceIndex, ambiguous_key_error};
use super::plan::{Duplicates, LookupPlan, Missing};
use crate::batch::{Batch, Column, Extent, Rejects, Type, code, varint};
use crate::diagnostic::{Result, RunError, quoted};
use crate::operator::{Emitter, Fate, RejectedMatches, RowOperator};
use crate::simd::positions_of;
use crate::store::{ABSENT, decode_columns, put_ordered, rows_by_partition};

/// How many keys are prefetched before their rows are joined. With more, their pages would fall out of the processor's
/// TLB.
const PREFETCH_ROWS: usize = 128;

pub struct Prober {
    pub plan: Arc<LookupPlan>,
    /// The name of the stage.
    pub name: String,
    pub batch_bytes: usize,
    /// An index for each partition of the keys. There are none if the reference has spilled.
    pub reference: Vec<ReferenceIndex>,
    pub rejected: Arc<RejectedMatches>,
}

/// One batch's keys and, for a range, its values.
pub struct Probes {
    pub keys: Keys,
    values: Option<Arc<Column>>,
}

impl Probes {
    /// Leaves out the rows with a null in their key or range value, since those match nothing.
    pub fn of(batch: &Batch, plan: &LookupPlan) -> Probes {
        let mut keys = Keys::of(batch, plan, |key| key.input);
        let values =
            plan.bounds.as_ref().map(|bounds| batch.column(bounds.from.input).widen(bounds.from.kind, &batch.rows));
        if let Some(values) = &values {
            keys.rows.retain(|&row| !values.is_null(row as usize));
        }
        Probes { keys, values }
    }

    #[inline]
    pub fn value<'a>(&self, row: u32, buffer: &'a mut Vec<u8>) -> &'a [u8] {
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

impl RowOperator for Prober {
    fn apply(&self, batch: Batch, out: &mut dyn Emitter) -> Result {
        let probes = Probes::of(&batch, &self.plan);
        let [reference] = &self.reference[..] else { return self.join_by_partition(&batch, &probes, out) };
        let mut buffer = Vec::new();
        let Keys { bytes: keys, rows: keyed_rows, .. } = &probes.keys;
        if self.plan.only_checks() && keyed_rows.len() == batch.rows.len() && self.rejected.is_empty() {
            return self.check_keys(batch, &probes, reference, out);
        }
        let mut ids = Vec::new();
        let find = |number: usize, row: u32, found: &mut Vec<u8>| {
            if number.is_multiple_of(PREFETCH_ROWS) {
                let end = keyed_rows.len().min(number + PREFETCH_ROWS);
                ids = reference.prefetch(keys, &keyed_rows[number..end], &self.plan);
            }
            reference.find(ids[number % PREFETCH_ROWS], probes.value(row, &mut buffer), &self.plan, found);
            Ok(())
        };
        self.join(&batch, &probes, find, out)
    }
}

impl Prober {
    /// Only a reference that has one row for each key is divided into partitions.
    fn join_by_partition(&self, batch: &Batch, probes: &Probes, out: &mut dyn Emitter) -> Result {
        let keys = &probes.keys.bytes;
        let mut matches: Vec<&[u8]> = vec![&[]; batch.positions()];
        for (reference, rows) in
            self.reference.iter().zip(rows_by_partition(keys, &probes.keys.rows, self.reference.len()))
        {
            for rows in rows.chunks(PREFETCH_ROWS) {
                for (&row, id) in rows.iter().zip(reference.prefetch(keys, rows, &self.plan)) {
                    matches[row as usize] = reference.only_match(id, &self.plan);
                }
            }
        }
        let find = |_, row: u32, found: &mut Vec<u8>| {
            found.extend_from_slice(matches[row as usize]);
            Ok(())
        };
        self.join(batch, probes, find, out)
    }

    /// The fast path for a lookup that takes no columns, on a batch in which every row has a key.
    fn check_keys(&self, batch: Batch, probes: &Probes, reference: &ReferenceIndex, out: &mut dyn Emitter) -> Result {
        let ids = reference.keys.find(&probes.keys.bytes, &probes.keys.rows);
        let mut found = Vec::with_capacity(ids.len());
        let mut missing = Vec::new();
        let mut start = 0;
        for at in positions_of(&ids, ABSENT).into_iter().map(|at| at as usize) {
            found.extend_from_slice(&batch.rows[start..at]);
            missing.push(batch.rows[at]);
            start = at + 1;
        }
        found.extend_from_slice(&batch.rows[start..]);
        self.handle_missing(&batch, probes, &missing, Rejects::new(&self.name), out)?;
        out.send(0, if self.plan.missing == Missing::Keep { batch } else { batch.select(found) })
    }

    /// Joins a batch to its matches, and sends the results. `find` is called for each row that has a key, with its
    /// number among those rows, and appends its matches as [`ReferenceIndex::find`] does.
    pub fn join(
        &self,
        batch: &Batch,
        probes: &Probes,
        mut find: impl FnMut(usize, u32, &mut Vec<u8>) -> Result,
        out: &mut dyn Emitter,
    ) -> Result {
        let mut joined = Joined::default();
        let mut missing = Vec::new();
        let mut doubts = self.rejected.doubts(&probes.keys.columns, &probes.keys.rows)?;
        let mut number = 0;
        for &row in &batch.rows {
            let start = joined.data.len();
            if probes.keys.rows.get(number) == Some(&row) {
                find(number, row, &mut joined.data)?;
                number += 1;
            }
            if doubts.rejects_row(row, joined.data.len() > start) {
                joined.data.truncate(start);
                continue;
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
            if joined.data.len() > 2 * self.batch_bytes {
                out.send(0, self.assemble(batch, std::mem::take(&mut joined)))?;
            }
        }
        self.handle_missing(batch, probes, &missing, doubts.rejects, out)?;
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

    /// Deals with the rows that have no match, and sends the batch's other `rejects` with them.
    fn handle_missing(
        &self,
        batch: &Batch,
        probes: &Probes,
        rows: &[u32],
        mut rejects: Rejects,
        out: &mut dyn Emitter,
    ) -> Result {
        if self.plan.missing == Missing::Drop {
            out.settle(Fate::Dropped, batch, rows)?;
        }
        if matches!(self.plan.missing, Missing::Keep | Missing::Drop) {
            return out.reject_from(batch, rejects);
        }
        let names = self
            .plan
            .keys
            .iter()
            .chain(self.plan.bounds.iter().map(|bounds| &bounds.from))
            .map(|pair| pair.name.as_str());
        let field = names.collect::<Vec<_>>().join(", ");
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
