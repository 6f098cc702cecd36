//! Runs a lookup: takes in the reference, and then has rows matched against it.

use std::sync::Arc;

use super::index::{Keys, ReferenceIndex, ambiguous_key_error, encode_entries};
use super::plan::{Duplicates, LookupPlan, Missing};
use super::probe::{Prober, Probes};
use super::spilled::SpilledLookup;
use crate::batch::{Batch, Text};
use crate::diagnostic::Result;
use crate::operator::{Emitter, Fate, Operator, RejectedMatches, RowOperator, StageContext};
use crate::store::{Reservation, rows_by_partition};

const REFERENCE_PORT: usize = 0;

pub struct LookupOperator {
    plan: Arc<LookupPlan>,
    context: StageContext,
    /// The reference's batches that wait for the next wave.
    pending: Vec<Batch>,
    /// An index for each partition of the keys, from the first wave on.
    reference: Vec<ReferenceIndex>,
    reservation: Reservation,
    /// This takes the place of `reference` once that is too large.
    spilled: Option<SpilledLookup>,
    has_reference_rows: bool,
    rejected: Arc<RejectedMatches>,
    /// This is set once the reference has ended.
    prober: Option<Arc<Prober>>,
}

/// A batch of the reference, ready for its partitions.
struct ReferenceRows {
    batch: Batch,
    keys: Keys,
    entries: Text,
    by_partition: Vec<Vec<u32>>,
}

impl LookupOperator {
    pub fn new(plan: LookupPlan, context: StageContext) -> LookupOperator {
        let key_names = plan.keys.iter().map(|key| key.name.clone()).collect();
        let rejected = RejectedMatches::new(plan.matching(), &plan.reference_keys, key_names, false, &context);
        LookupOperator {
            rejected: Arc::new(rejected.ignoring_case(plan.ignore_case)),
            plan: Arc::new(plan),
            pending: Vec::new(),
            reference: Vec::new(),
            reservation: context.store.reserve(1),
            spilled: None,
            has_reference_rows: false,
            prober: None,
            context,
        }
    }

    /// Adds the pending batches to the reference. One that `is_all` there at once is small, and is not partitioned.
    fn add_wave(&mut self, is_all: bool) -> Result {
        let plan = &*self.plan;
        let workers = &self.context.workers;
        if self.reference.is_empty() && self.spilled.is_none() {
            let partitions = if is_all || !plan.has_one_row_per_key() { 1 } else { workers.partitions() };
            self.reference.resize_with(partitions, ReferenceIndex::default);
        }
        let partitions = self.reference.len().max(1);
        let wave = workers.map(std::mem::take(&mut self.pending), |batch| {
            let keys = Keys::of(&batch, plan, |key| key.reference);
            let entries = encode_entries(&batch, &keys.rows, plan);
            ReferenceRows { by_partition: rows_by_partition(&keys.bytes, &keys.rows, partitions), batch, keys, entries }
        });
        if let Some(trial) = self.context.trial.as_ref().filter(|_| plan.bounds.is_none()) {
            wave.iter()
                .for_each(|rows| trial.suggestions.offer(&self.context.name, &rows.keys.columns, &rows.keys.rows));
        }
        let new_rows = |partition: usize| wave.iter().map(|rows| rows.by_partition[partition].len()).sum();
        let sizes = self.reference.iter().enumerate().map(|(partition, index)| index.bytes_with(new_rows(partition)));
        if self.spilled.is_none() && !self.reservation.resize(sizes.fold(0, usize::saturating_add).min(usize::MAX / 2))
        {
            self.spilled = Some(SpilledLookup::new(std::mem::take(&mut self.reference), plan, &self.context)?);
            self.reservation.resize(0);
        }
        let Some(spilled) = &mut self.spilled else { return self.index(&wave) };
        for ReferenceRows { batch, keys, entries, .. } in &wave {
            for row in keys.rows.iter().map(|&row| row as usize) {
                spilled.add(keys.bytes.get(row), entries.get(row), batch.record(row).id())?;
            }
        }
        Ok(())
    }

    fn index(&mut self, wave: &[ReferenceRows]) -> Result {
        let plan = &*self.plan;
        let first_contradiction = |(partition, index): (usize, &mut ReferenceIndex)| {
            wave.iter().enumerate().find_map(|(number, rows)| {
                let row = index.add(&rows.keys.bytes, &rows.entries, &rows.by_partition[partition], plan).err()?;
                Some((number, row))
            })
        };
        let contradictions =
            self.context.workers.map(self.reference.iter_mut().enumerate().collect(), first_contradiction);
        let Some((number, row)) = contradictions.into_iter().flatten().min() else { return Ok(()) };
        let mut key = String::new();
        wave[number].keys.describe(plan, row, &mut key);
        Err(ambiguous_key_error(&wave[number].batch.describe_origin(row), &key))
    }

    /// Fails if the reference is empty, as a failed transfer leaves it, unless the job says that it may be.
    fn require_reference(&self) -> Result {
        let LookupPlan { missing, reference_name, reference_sources, .. } = &*self.plan;
        let sources = || reference_sources.iter().map(|&source| &self.context.sources[source]);
        if !self.has_reference_rows
            && matches!(missing, Missing::Reject | Missing::Drop)
            && !sources().any(|source| source.may_be_empty())
            && let Some(source) = sources().next()
        {
            let harm = format!("{reference_name} has no rows, so `{}` would find none of its keys", self.context.name);
            return Err(source.refusal_of_empty(&harm));
        }
        if self.plan.matching().accepts_none {
            self.context.refuse_empty_files(reference_sources, "would match nothing with it")?;
        }
        Ok(())
    }

    /// Returns the prober. The first call ends the reference.
    fn prober(&mut self) -> Result<Arc<Prober>> {
        if let Some(prober) = &self.prober {
            return Ok(prober.clone());
        }
        self.add_wave(true)?;
        self.reference.iter_mut().for_each(|index| index.seal(&self.plan));
        let prober = Prober {
            plan: self.plan.clone(),
            name: self.context.name.clone(),
            batch_bytes: self.context.store.batch_bytes,
            reference: std::mem::take(&mut self.reference),
            rejected: self.rejected.clone(),
        };
        Ok(self.prober.insert(Arc::new(prober)).clone())
    }
}

impl Operator for LookupOperator {
    fn push(&mut self, port: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        if port == REFERENCE_PORT {
            self.has_reference_rows = true;
            out.settle(Fate::Consumed, &batch, &batch.rows)?;
            self.pending.push(batch);
            return if self.pending.len() < self.context.workers.wave_batches() {
                Ok(())
            } else {
                self.add_wave(false)
            };
        }
        if port <= self.context.losses.len() {
            self.rejected.add_rejects(port - 1, &batch);
            return Ok(());
        }
        if self.prober.is_none() {
            self.require_reference()?;
        }
        let prober = self.prober()?;
        let Some(spilled) = &mut self.spilled else { return prober.apply(batch, out) };
        let probes = Probes::of(&batch, &self.plan);
        let mut buffer = Vec::new();
        for &row in &probes.keys.rows {
            spilled.add_probe(probes.keys.bytes.get(row as usize), probes.value(row, &mut buffer))?;
        }
        spilled.rows.push(&batch)
    }

    fn note_stopped(&mut self, _: usize, batch: &Batch) {
        let keys = Keys::of(batch, &self.plan, |key| key.reference);
        self.rejected.add_stopped(&keys.columns, &keys.rows);
    }

    /// With `duplicates = "all"` a batch could give any number of rows, which is too many to hold on a worker.
    fn as_row_operator(&self) -> Option<Arc<dyn RowOperator>> {
        let prober = self.prober.clone().filter(|_| self.is_streaming() && self.plan.duplicates != Duplicates::All)?;
        Some(prober)
    }

    fn is_streaming(&self) -> bool {
        self.spilled.is_none()
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        let prober = self.prober()?;
        let Some(mut spilled) = self.spilled.take() else { return Ok(()) };
        spilled.resolve(&self.plan, &self.context)?;
        while let Some(batch) = spilled.rows.pop()? {
            let probes = Probes::of(&batch, &self.plan);
            let find = |_, row: u32, found: &mut Vec<u8>| {
                found.extend_from_slice(spilled.next_matches(probes.keys.bytes.get(row as usize))?);
                Ok(())
            };
            prober.join(&batch, &probes, find, out)?;
        }
        Ok(())
    }
}
