//! Keeps a late replay from undoing a later run.
//!
//! Each replayed row is compared with the [log](super::log) of the loads since its own night. It is rejected if one of
//! them replaced the table, replaced a scope that holds the row, upserted its key from a later line or night, or applied
//! a later snapshot of the same keys. The log also tells whether a row's own night has replaced its scope, or has left
//! that to the replay.

use std::sync::Arc;

use super::log::{Comparison, Effect, FORGOTTEN_REPLACE, FORGOTTEN_UPSERT, LoggedLoad, job_name};
use super::matching::{Matcher, Verdict, Verdicts};
use super::nights;
use super::target::LoadTarget;
use crate::batch::{Batch, Column, Rejects, code};
use crate::database::receipts::{Entry, Kind, Receipts};
use crate::diagnostic::Result;

/// The operator calls [`add`](Self::add) for each batch, then [`compare`](Self::compare), and then
/// [`judge`](Self::judge) for the same rows in the same order.
pub struct ReplayCheck {
    pub comparison: Comparison,
    own_effect: Effect,
    deletes_keys: bool,
    job: String,
    stage: String,
    /// The names of the loaded columns.
    columns: Vec<String>,
    /// The loads since the oldest night that is replayed, oldest first.
    loads: Vec<(Entry, LoggedLoad)>,
    /// The ids of the [`Kind::Forgotten`] entries.
    forgotten: Vec<String>,
    matcher: Matcher,
    verdicts: Option<Verdicts>,
}

/// What is to be done with a batch.
pub struct Judgement {
    pub rejects: Rejects,
    /// The rows whose scope still has the older rows that their own night should have deleted.
    pub unreplaced: Vec<u32>,
}

impl ReplayCheck {
    pub fn new(
        target: &LoadTarget,
        receipts: &mut Receipts<'_>,
        own_effect: &Effect,
        columns: &[String],
    ) -> Result<ReplayCheck> {
        let last_number = receipts.last_number()?;
        let mut comparison = Comparison { last_number, nights: nights::numbers_of_replayed(target, receipts)? };
        let replayed = target.files().filter(|(_, file)| file.excerpt.is_some());
        let oldest = replayed.map(|(index, _)| comparison.night_of(index)).min().unwrap_or(last_number);
        // A computed row gives 0 as its file, which may be a reference.
        if target.context.files.first().is_some_and(|file| file.excerpt.is_none()) {
            comparison.nights.insert(0, oldest);
        }
        let mut loads = Vec::new();
        for entry in receipts.select(&Kind::Load.all().after(oldest.saturating_sub(1)))? {
            let load: LoggedLoad = entry.parse()?;
            loads.push((entry, load));
        }
        let effects = loads.iter().map(|(_, load)| &load.effect);
        Ok(ReplayCheck {
            matcher: Matcher::new(&target.context.store, own_effect, effects, columns),
            comparison,
            own_effect: own_effect.clone(),
            deletes_keys: target.deletes_keys,
            job: job_name(&target.context.provenance),
            stage: target.context.name.clone(),
            columns: columns.to_vec(),
            loads,
            forgotten: receipts.select(&Kind::Forgotten.all())?.into_iter().map(|entry| entry.id).collect(),
            verdicts: None,
        })
    }

    /// Whether rows must be compared by their keys. If not, they can be judged at once, with no other call.
    pub fn compares_keys(&self) -> bool {
        self.matcher.has_keys()
    }

    pub fn add(&mut self, target: &LoadTarget, batch: &Batch, columns: &[Arc<Column>]) -> Result {
        target.receipts(|receipts| self.matcher.add_rows(receipts, &self.comparison, batch, columns))
    }

    pub fn compare(&mut self, target: &LoadTarget) -> Result {
        target.receipts(|receipts| self.matcher.add_marks(receipts, &self.loads))?;
        self.verdicts = Some(self.matcher.verdicts(target, &self.comparison, &self.loads)?);
        Ok(())
    }

    pub fn judge(&mut self, target: &LoadTarget, batch: &Batch, columns: &[Arc<Column>]) -> Result<Judgement> {
        let mut judged = JudgedBatch { columns, rejects: Rejects::new(&target.context.name) };
        let mut unmarked = Vec::new();
        for &row in &batch.rows {
            match self.verdicts.as_mut().map(Verdicts::next_row).transpose()?.flatten() {
                Some(Verdict::Superseded(why)) => judged.reject(row, &why),
                Some(Verdict::AlreadyReplaced) => {}
                None => unmarked.push(row),
            }
        }
        let file_of = |row: &u32| batch.record(*row as usize).file as usize;
        let unreplaced = target.receipts(|receipts| {
            for rows in batch.rows.chunk_by(|a, b| file_of(a) == file_of(b)) {
                self.judge_by_loads(receipts, &mut judged, file_of(&rows[0]), rows)?;
            }
            let mut unreplaced = Vec::new();
            for rows in judged.rejects.survivors(&unmarked).chunk_by(|a, b| file_of(a) == file_of(b)) {
                if self.may_replace(receipts, &mut judged, file_of(&rows[0]), rows)? {
                    unreplaced.extend(rows);
                }
            }
            Ok(unreplaced)
        })?;
        let mut excerpts = target.context.files.iter().filter_map(|file| file.excerpt.as_ref());
        let is_forced = excerpts.next().is_some_and(|excerpt| excerpt.is_forced);
        Ok(Judgement { rejects: if is_forced { judged.rejects.empty_like() } else { judged.rejects }, unreplaced })
    }

    /// Rejects those rows of one file that later loads have superseded by other means than keys.
    fn judge_by_loads(
        &self,
        receipts: &mut Receipts<'_>,
        judged: &mut JudgedBatch<'_>,
        file: usize,
        rows: &[u32],
    ) -> Result {
        let night = self.comparison.night_of(file);
        for (_, load) in self.loads.iter().rev().take_while(|(entry, _)| entry.number > night) {
            let (superseded, deed) = match &load.effect {
                Effect::Upsert(_) if self.is_later_snapshot(load, night) => {
                    (rows.to_vec(), "applied a snapshot that may hold this row's key")
                }
                Effect::Append | Effect::Upsert(_) => continue,
                Effect::ReplaceScope(_) if load.effect.columns(&self.columns).is_some() => continue,
                Effect::Replace => (rows.to_vec(), "replaced the table"),
                Effect::ReplaceWhere(Some(condition))
                    if let Some(meeting) = receipts.lookup().rows_meeting(condition, judged.columns, rows)? =>
                {
                    (meeting, "replaced a scope that holds this row")
                }
                Effect::ReplaceWhere(_) | Effect::ReplaceScope(_) => {
                    (rows.to_vec(), "replaced a scope that may hold this row")
                }
            };
            judged.reject_all(&superseded, &format!("a later run of {} {deed} at {}", load.job, load.time));
            if rows.iter().all(|&row| judged.rejects.has(row)) {
                return Ok(());
            }
        }
        let has_forgotten =
            |id: &str| !self.comparison.nights.contains_key(&file) && self.forgotten.iter().any(|known| known == id);
        if has_forgotten(FORGOTTEN_REPLACE) {
            judged.reject_all(rows, "the table has no receipt of this record's run, and may have been replaced since");
        } else if has_forgotten(FORGOTTEN_UPSERT) && self.deletes_keys {
            judged.reject_all(rows, "the table has no receipt of this record's run, and may have lost its key since");
        } else if has_forgotten(FORGOTTEN_UPSERT) && matches!(self.own_effect, Effect::Upsert(_)) {
            let present = self.rows_with_stored_keys(receipts, judged, rows)?;
            judged
                .reject_all(&present, "the table has no receipt of this record's run, and may have had its key since");
        }
        Ok(())
    }

    /// Whether a load has applied a later state of what was loaded in `night`. One job may load the snapshots of several
    /// branches into a table, and those have no keys in common.
    fn is_later_snapshot(&self, load: &LoggedLoad, night: u64) -> bool {
        if !load.is_snapshot || load.job != self.job {
            return false;
        }
        match self.loads.iter().find(|(entry, own)| entry.number == night && own.stage == self.stage) {
            Some((_, own)) if !own.sample.is_empty() && !load.sample.is_empty() => {
                own.sample.iter().any(|hash| load.sample.contains(hash))
            }
            Some(_) => load.stage == self.stage,
            None => true,
        }
    }

    /// Whether the replay is to delete the older rows in the scopes of `rows`, which no load has replaced since their
    /// night. It does not if that could delete what a load of another kind has added since, and rejects the rows instead.
    fn may_replace(
        &self,
        receipts: &mut Receipts<'_>,
        judged: &mut JudgedBatch<'_>,
        file: usize,
        rows: &[u32],
    ) -> Result<bool> {
        let night = self.comparison.night_of(file);
        let is_own_night =
            |(entry, load): &(Entry, LoggedLoad)| entry.number == night && load.effect == self.own_effect;
        if !matches!(self.own_effect, Effect::ReplaceScope(_)) || !self.loads.iter().any(is_own_night) {
            return Ok(false);
        }
        let other = self.loads.iter().rfind(|(entry, load)| entry.number >= night && load.effect != self.own_effect);
        let Some((_, other)) = other else { return Ok(true) };
        let present = self.rows_with_stored_keys(receipts, judged, rows)?;
        let why = format!(
            "the older rows in this row's scope are still to be replaced, but {} may have added to them at {}",
            other.job, other.time
        );
        judged.reject_all(&present, &why);
        Ok(false)
    }

    /// Returns those of `rows` whose key or scope some row of the table has.
    fn rows_with_stored_keys(
        &self,
        receipts: &mut Receipts<'_>,
        judged: &JudgedBatch<'_>,
        rows: &[u32],
    ) -> Result<Vec<u32>> {
        let Some(positions) = self.own_effect.columns(&self.columns) else { return Ok(Vec::new()) };
        let mut lookup = receipts.lookup();
        let keys = lookup.keys(&positions, judged.columns, rows, true);
        let stored = lookup.stored_hashes(&positions, &keys)?;
        Ok(keys.iter().zip(stored).filter_map(|(key, stored)| stored.map(|_| key.row)).collect())
    }
}

struct JudgedBatch<'a> {
    columns: &'a [Arc<Column>],
    rejects: Rejects,
}

impl JudgedBatch<'_> {
    /// A row gets only the first reason that is found.
    fn reject(&mut self, row: u32, why: &str) {
        if !self.rejects.has(row) {
            self.rejects.add(row, code::SUPERSEDED, "", b"", &format!("{why}; discard it, or replay with --force"));
        }
    }

    fn reject_all(&mut self, rows: &[u32], why: &str) {
        rows.iter().for_each(|&row| self.reject(row, why));
    }
}
