//! The rows of `stagerun_receipts`, and how to select them.

use std::ops::RangeInclusive;

use serde::de::DeserializeOwned;

use super::NAME;
use crate::database::Engine;
use crate::diagnostic::{Result, RunError};

/// How many ids one statement has.
const IDS_PER_STATEMENT: usize = 500;

/// What an entry records. The `load` stage defines the bodies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The number of the last run that committed to the table.
    Counter,
    /// A transaction whose run may still have files to publish.
    Commit,
    /// A run with `--again` that has committed, and has not ended.
    Again,
    /// The last run that gave the table a row. Without one, an empty table has lost nothing.
    Filled,
    /// The highest surrogate key that the table has had.
    Surrogate,
    /// The latest time at which a history has been loaded.
    Time,
    /// A run of a history whose time was before that.
    Late,
    /// An input that was appended.
    Input,
    /// A part of the list of an input's records that the table took, and passed on to other stages.
    PassedOn,
    /// A reject file that may still be open.
    Rejects,
    /// What a load did to the table's older rows.
    Load,
    /// A block of the keys or scope values that a load wrote.
    Marks,
    /// Loads that overwrote rows, and whose entries are gone.
    Forgotten,
    /// An input of a run that had another database still to commit.
    Unfinished,
    /// A part of the list of records that the table took from such an input.
    Taken,
    /// A run that had another database to commit before this one.
    Finished,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Counter => "counter",
            Kind::Commit => "commit",
            Kind::Again => "again",
            Kind::Filled => "filled",
            Kind::Surrogate => "surrogate",
            Kind::Time => "time",
            Kind::Late => "late",
            Kind::Input => "input",
            Kind::PassedOn => "passed_on",
            Kind::Rejects => "rejects",
            Kind::Load => "load",
            Kind::Marks => "marks",
            Kind::Forgotten => "forgotten",
            Kind::Unfinished => "unfinished",
            Kind::Taken => "taken",
            Kind::Finished => "finished",
        }
    }

    pub fn all(self) -> Filter {
        Filter { kind: self, ids: None, numbers: 0..=i64::MAX as u64, part: None }
    }
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub kind: Kind,
    pub id: String,
    /// The number of the run that it is about. Runs are numbered for each table, in the order of their commits.
    pub number: u64,
    pub body: String,
}

impl Entry {
    /// Reads a body that is JSON.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.body).map_err(|error| self.damaged(&error.to_string()))
    }

    pub fn damaged(&self, why: &str) -> RunError {
        RunError::new(format!("{} is damaged ({why}); restore that row from a backup", self.describe()))
    }

    pub fn describe(&self) -> String {
        format!(
            "the receipt in {NAME} with kind = '{}', id = '{}' and run = {}",
            self.kind.name(),
            self.id,
            self.number
        )
    }
}

/// Selects entries of one kind.
#[derive(Debug, Clone)]
pub struct Filter {
    pub(super) kind: Kind,
    ids: Option<Vec<String>>,
    numbers: RangeInclusive<u64>,
    part: Option<u64>,
}

impl Filter {
    pub fn with_id(self, id: &str) -> Filter {
        self.with_ids([id.to_owned()])
    }

    pub fn with_ids(self, ids: impl IntoIterator<Item = String>) -> Filter {
        let mut ids: Vec<String> = ids.into_iter().collect();
        ids.sort_unstable();
        ids.dedup();
        Filter { ids: Some(ids), ..self }
    }

    pub fn numbered(self, number: u64) -> Filter {
        Filter { numbers: number..=number, ..self }
    }

    pub fn up_to(self, number: u64) -> Filter {
        Filter { numbers: *self.numbers.start()..=number, ..self }
    }

    pub fn after(self, number: u64) -> Filter {
        Filter { numbers: number.saturating_add(1)..=*self.numbers.end(), ..self }
    }

    pub(super) fn with_part(self, part: u64) -> Filter {
        Filter { part: Some(part), ..self }
    }

    /// Returns SQL conditions that together select the entries of the table `target`.
    pub(super) fn conditions(&self, engine: Engine, target: &str) -> Vec<String> {
        let mut common = format!(
            "target = {} AND kind = '{}' AND run BETWEEN {} AND {}",
            engine.quote_text(target),
            self.kind.name(),
            self.numbers.start(),
            self.numbers.end()
        );
        common.extend(self.part.map(|part| format!(" AND part = {part}")));
        let Some(ids) = &self.ids else { return vec![common] };
        let with_ids = |ids: &[String]| {
            let quoted: Vec<String> = ids.iter().map(|id| engine.quote_text(id)).collect();
            format!("{common} AND id IN ({})", quoted.join(", "))
        };
        ids.chunks(IDS_PER_STATEMENT).map(with_ids).collect()
    }
}
