//! Keeps units whole to the end of a run: if any stage rejects one record of a unit, no output gets any.
//!
//! A database may refuse the last line of an order after a file has taken the first, and no stage can take rows back.
//! So a pass through the job only notes which units were rejected and which reached an output. If a unit did both, the
//! pass is discarded and the job runs again. In that pass the source rejects the unit's valid records, and the faulty
//! ones travel on as before, so that each is rejected by the same stage for the same reason. None enters an output.
//! A stage that lets one unit affect another, such as a pivot or a window, counts as an output. The stages after it
//! therefore miss the faulty records, and repeat what they said of them in the earlier pass.
//! A unit that a table may have refused only because of another failed unit gets a new try instead; see [`Conflicts`].

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ahash::AHashMap;

use super::SourceSpec;
use super::conflicts::Conflicts;
use crate::batch::{Batch, Chunk, Record, RecordId, RecordTypeId, Rejects, code, varint};
use crate::diagnostic::{Result, RunError};
use crate::store::{Block, RecordSet, RowCodec, Spool, Store};

/// How many passes may give units a new try. After that a conflict stands, so that the run comes to an end.
const MAX_RETRY_PASSES: u32 = 10;

/// Which groups of a source are units.
#[derive(Debug, Clone, Default)]
pub struct UnitRule {
    /// The record types of the headers that begin a unit.
    pub headers: Vec<RecordTypeId>,
    /// The record types that have embedded ones. Outside those groups, each such record is a unit by itself.
    pub hosts: Vec<RecordTypeId>,
    /// Whether any record outside those groups is a unit by itself, as `whole_groups` has it.
    pub covers_all: bool,
}

impl UnitRule {
    pub fn of(source: &SourceSpec) -> UnitRule {
        let whole = source.hierarchy.iter().flat_map(|types| types.kinds().filter(|&kind| types.get(kind).is_whole));
        let mut headers: Vec<RecordTypeId> = whole.chain(source.whole_groups.iter().flatten().copied()).collect();
        headers.sort_unstable();
        headers.dedup();
        let hosts = source.hierarchy.iter().flat_map(|types| types.kinds().filter(|&kind| types.has_embedded(kind)));
        UnitRule { headers, hosts: hosts.collect(), covers_all: !source.whole_groups.is_empty() }
    }

    pub fn is_empty(&self) -> bool {
        self.headers.is_empty() && self.hosts.is_empty() && !self.covers_all
    }
}

/// What one pass has seen. A unit is known by its first record.
#[derive(Default)]
struct PassRecords {
    rejected_units: RecordSet,
    rejected_records: RecordSet,
    /// The units that have entered an output, which may then have refused them.
    output_units: RecordSet,
    output_records: RecordSet,
    /// The records of broken units that were stopped in front of an output.
    stopped_records: RecordSet,
    withheld_records: RecordSet,
    conflicts: Conflicts,
}

/// The rows that stages have refused, with their reasons, by stage and record. They are kept because a later pass may
/// not offer them to the stage again.
struct RefusedRows {
    spool: Spool,
    rows: AHashMap<(usize, RecordId), RefusedRecord>,
}

struct RefusedRecord {
    unit: RecordId,
    blocks: Vec<Block>,
}

/// Tracks which units one pass rejects and which it sends to an output.
pub struct Units {
    /// The rule of each source.
    rules: Vec<UnitRule>,
    /// The units that an earlier pass both rejected and sent to an output.
    broken: RecordSet,
    /// The records with no error of their own, which are withheld if their unit is broken.
    valid: RecordSet,
    /// The units that have been given a new try after a conflict.
    retried: RecordSet,
    earlier_passes: u32,
    seen: Mutex<PassRecords>,
    refused_rows: Arc<Mutex<RefusedRows>>,
    /// The conditions by which each `load` stage has deleted rows in any pass, by the stage's name.
    scopes: Arc<Mutex<AHashMap<String, Vec<String>>>>,
    /// Why this pass cannot be discarded, if it cannot.
    irreversible: Mutex<Option<RunError>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Units {
    /// Makes the units of a first pass, in which none is known to be broken.
    pub fn new(rules: Vec<UnitRule>, store: &Arc<Store>) -> Units {
        let refused_rows = Arc::new(Mutex::new(RefusedRows { spool: Spool::new(store), rows: AHashMap::new() }));
        Units {
            rules,
            broken: RecordSet::default(),
            valid: RecordSet::default(),
            retried: RecordSet::default(),
            earlier_passes: 0,
            seen: Mutex::default(),
            refused_rows,
            scopes: Arc::default(),
            irreversible: Mutex::default(),
        }
    }

    /// The first record of the unit that a record belongs to, if it belongs to one.
    fn unit_of<'a>(&self, chunk: &'a Chunk, index: u32) -> Option<&'a Record> {
        let record = chunk.record(index);
        let rule = &self.rules[chunk.file_of(record)?.source];
        let lineage = chunk.lineage(index).map(|index| chunk.record(index));
        let is_unit = rule.covers_all || rule.hosts.contains(&record.kind);
        lineage.filter(|header| rule.headers.contains(&header.kind)).last().or(is_unit.then_some(record))
    }

    /// Each row's record and unit, for the rows that belong to a unit.
    fn members<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = (RecordId, RecordId)> + 'a {
        let origins = batch.rows.iter().map(|&row| batch.origins[row as usize]);
        origins.filter_map(|index| Some((batch.chunk.record(index).id(), self.unit_of(&batch.chunk, index)?.id())))
    }

    pub fn note_rejected(&self, batch: &Batch) {
        let mut seen = lock(&self.seen);
        for (record, unit) in self.members(batch) {
            seen.rejected_records.insert(record);
            seen.rejected_units.insert(unit);
        }
    }

    pub fn note_output(&self, batch: &Batch) {
        let mut seen = lock(&self.seen);
        for (record, unit) in self.members(batch) {
            seen.output_records.insert(record);
            seen.output_units.insert(unit);
        }
    }

    pub fn note_stopped(&self, record: RecordId) {
        lock(&self.seen).stopped_records.insert(record);
    }

    /// Notes which rows a table holds now, and which it has refused as conflicts.
    pub fn note_loaded(&self, table: &str, stored: &Batch, conflicting: &Batch) {
        let mut seen = lock(&self.seen);
        let table = seen.conflicts.table(table);
        for (batch, units) in [(stored, &mut table.stored), (conflicting, &mut table.conflicting)] {
            for (_, unit) in self.members(batch) {
                units.insert(unit);
            }
        }
    }

    /// Returns a row's unit if that has been given a new try. Should it fail again, its rows must leave the table at
    /// once, so that they cause no further conflicts.
    pub fn retried_unit(&self, batch: &Batch, row: u32) -> Option<RecordId> {
        if self.retried.is_empty() {
            return None;
        }
        let unit = self.unit_of(&batch.chunk, batch.origins[row as usize])?.id();
        self.retried.contains(unit).then_some(unit)
    }

    /// Adds the scope that a stage had in earlier passes to its `conditions`. The older rows of a unit that is now
    /// withheld must still be deleted, because a replay only appends.
    pub fn whole_scope(&self, stage: &str, conditions: Vec<String>) -> Vec<String> {
        let mut scopes = lock(&self.scopes);
        let scope = scopes.entry(stage.to_owned()).or_default();
        scope.extend(conditions);
        scope.sort_unstable();
        scope.dedup();
        scope.clone()
    }

    /// Notes that an output cannot take back what it was given in this pass.
    pub fn note_irreversible(&self, why: RunError) {
        *lock(&self.irreversible) = Some(why);
    }

    /// Fails if another pass would repeat something that this one cannot take back.
    pub fn check_reversible(&self) -> Result {
        lock(&self.irreversible).take().map_or(Ok(()), Err)
    }

    /// Whether a record belongs to a unit that may not enter any output.
    pub fn is_broken(&self, chunk: &Chunk, index: u32) -> bool {
        self.is_in_any(chunk, index, &self.broken)
    }

    /// Whether a record belongs to one of some `units`.
    pub fn is_in_any(&self, chunk: &Chunk, index: u32, units: &RecordSet) -> bool {
        !units.is_empty() && self.unit_of(chunk, index).is_some_and(|unit| units.contains(unit.id()))
    }

    /// Returns the broken units that the windows of a stage still count, as they count any row that is rejected only
    /// afterwards. These are the units that the stage itself has rejected, and the single records that a later one has.
    /// If they were left out, a check such as that for a gap in a sequence would reject one more unit in each pass.
    pub fn counted_by_windows(&self, stage: usize, source_of: impl Fn(RecordId) -> usize) -> RecordSet {
        let mut counted = RecordSet::default();
        for (&(rejecter, _), &RefusedRecord { unit, .. }) in &lock(&self.refused_rows).rows {
            if rejecter == stage || (rejecter > stage && self.rules[source_of(unit)].headers.is_empty()) {
                counted.insert(unit);
            }
        }
        counted.intersection(&self.broken)
    }

    /// Returns the records of broken units that a stage has refused in earlier passes.
    pub fn faulty_records(&self, stage: usize) -> BTreeSet<RecordId> {
        let refused_rows = lock(&self.refused_rows);
        let faulty = refused_rows.rows.iter().filter(|((rejecter, record), refused)| {
            *rejecter == stage && self.broken.contains(refused.unit) && !self.valid.contains(*record)
        });
        faulty.map(|((_, record), _)| *record).collect()
    }

    /// Whether the source rejects a record only because of the rest of its unit.
    pub fn withholds(&self, chunk: &Chunk, index: u32) -> bool {
        self.is_broken(chunk, index) && self.valid.contains(chunk.record(index).id())
    }

    /// Rejects those of a chunk's records that are withheld.
    pub fn withhold(&self, chunk: &Chunk, records: std::ops::Range<u32>, rejects: &mut Rejects) {
        for index in records.filter(|&index| self.withholds(chunk, index)) {
            let record = chunk.record(index);
            let unit = self.unit_of(chunk, index).unwrap_or(record);
            lock(&self.seen).withheld_records.insert(record.id());
            rejects.add(index, code::GROUP_REJECTED, "", b"", &group_rejected(chunk, record, unit));
        }
    }

    /// Keeps the rows that a stage has refused, for later passes.
    pub fn keep_refused(&self, stage: usize, batch: &Batch, codec: &RowCodec) -> Result {
        let RefusedRows { spool, rows } = &mut *lock(&self.refused_rows);
        for row in batch.rows.iter().map(|&row| row as usize) {
            if let Some(unit) =
                self.unit_of(&batch.chunk, batch.origins[row]).filter(|unit| !self.broken.contains(unit.id()))
            {
                let mut encoded = Vec::new();
                codec.encode(batch, row, &mut encoded);
                let record = rows.entry((stage, batch.record(row).id()));
                record
                    .or_insert(RefusedRecord { unit: unit.id(), blocks: Vec::new() })
                    .blocks
                    .push(spool.put(&encoded)?);
            }
        }
        Ok(())
    }

    /// The rows of a record that a stage refused in an earlier pass, if it did.
    pub fn refused(&self, stage: usize, record: RecordId, codec: &RowCodec) -> Result<Option<Batch>> {
        let RefusedRows { spool, rows } = &mut *lock(&self.refused_rows);
        let mut encoded = Vec::new();
        for block in rows.get(&(stage, record)).into_iter().flat_map(|record| &record.blocks) {
            encoded.extend(spool.copy(block)?);
        }
        Ok(codec.decode(&encoded))
    }

    /// The units of the pass that must follow this one, or `None` if this one may be published.
    pub fn next_pass(&self) -> Option<Units> {
        let seen = std::mem::take(&mut *lock(&self.seen));
        let newly_broken = seen.rejected_units.intersection(&seen.output_units);
        // A faulty record may pass once its neighbours are withheld. It still needs a reason.
        let unexplained = seen.stopped_records.difference(&seen.rejected_records);
        if newly_broken.is_empty() && unexplained.is_empty() {
            return None;
        }
        let retried = self.units_to_retry(&seen.conflicts, &newly_broken);
        lock(&self.refused_rows).rows.retain(|_, record| !retried.contains(record.unit));
        let valid = seen.output_records.difference(&seen.rejected_records);
        Some(Units {
            rules: self.rules.clone(),
            broken: newly_broken.difference(&retried).union(&self.broken),
            valid: valid.union(&unexplained).union(&seen.withheld_records),
            retried: retried.union(&self.retried),
            earlier_passes: self.earlier_passes + 1,
            seen: Mutex::default(),
            refused_rows: self.refused_rows.clone(),
            scopes: self.scopes.clone(),
            irreversible: Mutex::default(),
        })
    }

    /// Chooses which of the units that have `failed` in this pass get a new try.
    fn units_to_retry(&self, conflicts: &Conflicts, failed: &RecordSet) -> RecordSet {
        if self.earlier_passes >= MAX_RETRY_PASSES {
            return RecordSet::default();
        }
        let doubtful = conflicts.doubtful_units(failed);
        // If the next pass would only repeat this one, the first of the units fails for good.
        let mut given_up = RecordSet::default();
        if failed.difference(&doubtful.intersection(&self.retried)).is_empty()
            && let Some(first) = doubtful.iter().min()
        {
            given_up.insert(first);
        }
        doubtful.difference(&given_up)
    }

    /// Encodes what the merge needs from a shard to see whether a unit was both rejected and sent to an output.
    pub fn export(&self) -> Vec<u8> {
        let seen = lock(&self.seen);
        let mut bytes = Vec::new();
        varint::put_bytes(&mut bytes, &seen.rejected_units.to_bytes());
        bytes.extend(seen.output_units.to_bytes());
        bytes
    }

    /// Adds what a shard has [exported](Self::export).
    pub fn import(&self, mut bytes: &[u8]) {
        let mut seen = lock(&self.seen);
        seen.rejected_units.insert_bytes(varint::take_bytes(&mut bytes));
        seen.output_units.insert_bytes(bytes);
    }
}

/// Returns the message for a valid record whose unit, which begins with `first`, is rejected.
pub fn group_rejected(chunk: &Chunk, record: &Record, first: &Record) -> String {
    if record.id() == first.id() {
        "another part of this record or its group was rejected; mend that".to_owned()
    } else {
        format!("another record of the group on line {} was rejected; mend that one", chunk.source_line(first))
    }
}
