//! What each load did to a table's older rows, which is kept for as long as a late replay could undo it.
//!
//! The log is complete from the oldest run with open rejects on. Of the loads before that, only a note remains that some
//! of them overwrote rows.

use ahash::AHashMap;
use serde::{Deserialize, Serialize};

use super::marks::Marks;
use super::nights;
use super::target::LoadTarget;
use crate::database::receipts::{Entry, Kind, Receipts};
use crate::database::{Clearing, Table};
use crate::diagnostic::{Result, RunError};
use crate::io::ContentHash;
use crate::operator::Provenance;

/// The ids of the two [`Kind::Forgotten`] entries.
pub const FORGOTTEN_UPSERT: &str = "upsert";
pub const FORGOTTEN_REPLACE: &str = "replace";

/// What a load does to older rows. Columns are named in lower case, and sorted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Append,
    /// Each row decides what becomes of its key, as it also does in the modes `apply` and `history`.
    Upsert(Vec<String>),
    Replace,
    ReplaceScope(Vec<String>),
    /// The condition is left out if it holds a secret.
    ReplaceWhere(Option<String>),
}

impl Effect {
    pub fn of(table: &Table, has_secret_scope: bool) -> Effect {
        let names = |positions: &[usize]| {
            let mut names: Vec<String> = table.names(positions).map(|name| name.to_lowercase()).collect();
            names.sort();
            names
        };
        match &table.clearing {
            Clearing::Nothing if table.upserts || table.takes_changes => Effect::Upsert(names(&table.key)),
            Clearing::Nothing => Effect::Append,
            Clearing::Everything | Clearing::Recreate => Effect::Replace,
            Clearing::Scope(positions) => Effect::ReplaceScope(names(positions)),
            Clearing::Where(condition) => Effect::ReplaceWhere((!has_secret_scope).then(|| condition.clone())),
        }
    }

    /// Returns the positions among the `loaded` columns of those that the effect goes by, if it has some and they are
    /// all there.
    pub fn columns(&self, loaded: &[String]) -> Option<Vec<usize>> {
        let (Effect::Upsert(names) | Effect::ReplaceScope(names)) = self else { return None };
        names.iter().map(|name| loaded.iter().position(|column| column.to_lowercase() == *name)).collect()
    }

    fn forgotten_as(&self) -> Option<&'static str> {
        match self {
            Effect::Append => None,
            Effect::Upsert(_) => Some(FORGOTTEN_UPSERT),
            Effect::Replace | Effect::ReplaceScope(_) | Effect::ReplaceWhere(_) => Some(FORGOTTEN_REPLACE),
        }
    }
}

/// The body of a [`Kind::Load`] entry. Its marks have the same id.
#[derive(Debug, Serialize, Deserialize)]
pub struct LoggedLoad {
    pub job: String,
    pub time: String,
    pub effect: Effect,
    pub mark_entries: usize,
    /// Whether it applied the changes of a whole snapshot, and so has also confirmed the keys that it left alone.
    #[serde(default)]
    pub is_snapshot: bool,
    #[serde(default)]
    pub stage: String,
    /// The hashes of some keys of that snapshot, and of the one before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sample: Vec<u64>,
}

/// What a replay found when it compared its rows with the log.
#[derive(Debug, Clone, Default)]
pub struct Comparison {
    /// The number of the last run that had committed by then.
    pub last_number: u64,
    /// The result of [`nights::numbers_of_replayed`].
    pub nights: AHashMap<usize, u64>,
}

impl Comparison {
    /// A night that the table has no record of is older than all that it has.
    pub fn night_of(&self, file: usize) -> u64 {
        self.nights.get(&file).copied().unwrap_or(0)
    }
}

/// A load that is about to be committed.
pub struct NewLoad {
    pub effect: Effect,
    pub marks: Option<Marks>,
    /// This is set in a replay.
    pub comparison: Option<Comparison>,
}

impl NewLoad {
    /// Adds the load to the log if any reject is open, and removes what no reject needs any more.
    pub fn write(mut self, target: &LoadTarget, receipts: &mut Receipts<'_>) -> Result {
        let run = &target.context.provenance.run;
        let own_rejects = nights::of_this_run(target);
        // Asking for spellings takes a while, and other runs should not wait for it.
        if let Some(marks) = self.marks.as_mut().filter(|marks| marks.needs_spellings)
            && (!own_rejects.is_empty() || nights::oldest_open(receipts, run, None)?.is_some())
        {
            marks.add_spellings(receipts)?;
        }
        let number = receipts.lock()?;
        if number == 1 {
            nights::adopt_older(target, receipts)?;
        }
        // A replay removes nothing, since it may yet fail to publish its reject files.
        if let Some(comparison) = &self.comparison {
            let since = receipts.select(&Kind::Load.all().after(comparison.last_number).up_to(number - 1))?;
            if effects(&since)?.iter().any(|effect| *effect != Effect::Append) {
                return Err(RunError::new(format!(
                    "another run changed rows of `{}` during the replay, so this one loads nothing; replay again",
                    target.name
                )));
            }
            return self.add_to_log(target, receipts, number);
        }
        receipts.insert(Kind::Rejects, own_rejects)?;
        nights::renumber_standing(target, receipts)?;
        let oldest_open = nights::oldest_open(receipts, run, Some(number))?;
        if let Some(last_unneeded) = oldest_open.unwrap_or(number).checked_sub(1) {
            let mut forgotten = effects(&receipts.select(&Kind::Load.all().up_to(last_unneeded))?)?;
            forgotten.extend(oldest_open.is_none().then(|| self.effect.clone()));
            forget(receipts, &forgotten, last_unneeded)?;
        }
        if oldest_open.is_some() { self.add_to_log(target, receipts, number) } else { Ok(()) }
    }

    fn add_to_log(self, target: &LoadTarget, receipts: &mut Receipts<'_>, number: u64) -> Result {
        let context = &target.context;
        let provenance = &context.provenance;
        let id = ContentHash::of(format!("{} {}", provenance.run.id, context.name).as_bytes()).to_string();
        let origin = |index: usize| {
            let night = self.comparison.as_ref().map_or(number, |comparison| comparison.night_of(index));
            (night, context.files.get(index).map(|file| file.label.clone()).unwrap_or_default())
        };
        let snapshots = if self.comparison.is_none() { &target.snapshots.keys[..] } else { &[] };
        let load = LoggedLoad {
            stage: context.name.clone(),
            sample: snapshots.iter().flat_map(|keys| keys.sample()).collect(),
            job: job_name(provenance),
            is_snapshot: self.comparison.is_none() && target.input.schema.fields.iter().any(|field| field.is_change),
            time: provenance.run.timestamp().strftime("%Y-%m-%d %H:%M:%S UTC").to_string(),
            effect: self.effect,
            mark_entries: self.marks.map_or(Ok(0), |marks| marks.write(receipts, &id, origin))?,
        };
        receipts.insert(Kind::Load, [(id, serde_json::to_string(&load).unwrap_or_default())])
    }
}

pub fn job_name(provenance: &Provenance) -> String {
    provenance.job.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn effects(loads: &[Entry]) -> Result<Vec<Effect>> {
    loads.iter().map(|entry| Ok(entry.parse::<LoggedLoad>()?.effect)).collect()
}

/// Removes the log up to a run, and notes which kinds of overwriting are no longer in it.
fn forget(receipts: &mut Receipts<'_>, effects: &[Effect], last_number: u64) -> Result {
    for kind in [Kind::Rejects, Kind::Late, Kind::Load, Kind::Marks] {
        receipts.delete(&kind.all().up_to(last_number))?;
    }
    for id in [FORGOTTEN_UPSERT, FORGOTTEN_REPLACE] {
        if effects.iter().any(|effect| effect.forgotten_as() == Some(id)) {
            receipts.delete(&Kind::Forgotten.all().with_id(id))?;
            receipts.insert(Kind::Forgotten, [(id.to_owned(), String::new())])?;
        }
    }
    Ok(())
}
