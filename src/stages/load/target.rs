//! The table that a `load` stage fills, and its ledger of the inputs that it has had.

use std::cell::{Cell, OnceCell};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ahash::AHashSet;

use super::live_keys::Snapshots;
use super::unfinished::Unfinished;
use crate::batch::SourceFile;
use crate::database::receipts::{Entry, Kind, Receipts};
use crate::database::{Database, TableId};
use crate::diagnostic::{Result, RunError};
use crate::io::ContentHash;
use crate::operator::{Link, StageContext};
use crate::receipts::{Admission, Ledger, Marker, Receipt};

/// With more keys than this, it is quicker to list the keys of all of a table's receipts first.
const MAX_KEYS: usize = 5000;

/// What a stage's operator and its ledger share.
pub struct LoadTarget {
    pub context: StageContext,
    pub database: Arc<Database>,
    pub table: TableId,
    pub name: String,
    /// The link whose rows are loaded.
    pub input: Link,
    /// Whether a key that the table lacks may have been deleted by an earlier load.
    pub deletes_keys: bool,
    pub keeps_history: bool,
    pub snapshots: Snapshots,
    /// This is read once, so that the ledger and the operator agree on it.
    pub unfinished: OnceLock<Result<Unfinished>>,
    /// Whether the run has opened the table's ledger, so that a retry would pass its inputs over.
    pub has_ledger: AtomicBool,
}

impl LoadTarget {
    /// Runs `work` on the table's receipts. If the user may not keep any, it returns the default instead.
    pub fn receipts<T: Default>(&self, work: impl FnOnce(&mut Receipts<'_>) -> Result<T>) -> Result<T> {
        self.database.with_receipts(self.table, work).map(Option::unwrap_or_default)
    }

    /// The files whose rows may reach the table, each with its position among those of the run.
    pub fn files(&self) -> impl Iterator<Item = (usize, &SourceFile)> {
        let indices = self.input.sources.iter().flat_map(|&source| self.context.sources[source].files.clone());
        indices.map(|index| (index, &self.context.files[index]))
    }

    /// Whether the table has had a file, by its position in the run. `None` stands for the rows computed from all files.
    pub fn passes_over(&self, input: Option<usize>) -> bool {
        self.context.screen().is_some_and(|screen| match input {
            Some(index) => screen.inputs.contains_key(&index),
            None => !matches!(screen.computed, Admission::All),
        })
    }

    pub fn unfinished(&self) -> Result<&Unfinished> {
        self.unfinished.get_or_init(|| Unfinished::read(self)).as_ref().map_err(RunError::clone)
    }
}

/// Two runs that bring the same inputs take turns. If they share only some inputs, the second to commit fails.
pub struct TableLedger {
    target: Arc<LoadTarget>,
    /// The number of the last run that had committed when the receipts were first read.
    last_seen: Cell<Option<u64>>,
    /// The keys of all the table's receipts, once a run with many inputs has listed them.
    all_keys: OnceCell<AHashSet<ContentHash>>,
}

impl TableLedger {
    pub fn new(target: Arc<LoadTarget>) -> TableLedger {
        target.has_ledger.store(true, Relaxed);
        TableLedger { target, last_seen: Cell::new(None), all_keys: OnceCell::new() }
    }

    /// Returns the ids to look for, which are those of `keys` unless some are known to have no receipt.
    fn ids_of(&self, keys: &[ContentHash], receipts: &mut Receipts<'_>) -> Result<Vec<String>> {
        if keys.len() > MAX_KEYS && self.all_keys.get().is_none() {
            let ids = receipts.ids(&receipts.current(Kind::Input))?;
            self.all_keys.get_or_init(|| ids.filter_map(|id| id.parse().ok()).collect());
        }
        let may_be_found = |key: &&ContentHash| self.all_keys.get().is_none_or(|all| all.contains(*key));
        Ok(keys.iter().filter(may_be_found).map(ContentHash::to_string).collect())
    }

    /// Returns what removes the marker of `command`, unless the user may keep no receipts.
    fn marker(&self, command: ContentHash) -> Result<Option<Marker>> {
        let address = self.target.database.address.clone();
        let filter = Kind::Again.all().with_id(&command.to_string());
        let place = self.target.receipts(|receipts| Ok(Some(receipts.marker_place())))?;
        Ok(place.map(|place| Marker::removed_by(move || place.remove(&address, &filter))))
    }
}

impl Ledger for TableLedger {
    fn name(&self) -> String {
        format!("the table `{}` in {}", self.target.name, self.target.database.address)
    }

    fn find(&self, keys: &[ContentHash]) -> Result<Vec<Receipt>> {
        let mut found: Vec<Receipt> = self.target.receipts(|receipts| {
            // Another stage of this job deletes the rows of earlier runs, which must then be appended again.
            if receipts.is_cleared() {
                return Ok(Vec::new());
            }
            if self.last_seen.get().is_none() {
                receipts.reserve(&keys.iter().map(ContentHash::to_string).collect::<String>())?;
                self.last_seen.set(Some(receipts.last_number()?));
            }
            let filter = receipts.current(Kind::Input).with_ids(self.ids_of(keys, receipts)?);
            receipts.select(&filter)?.iter().map(parse).collect()
        })?;
        let unfinished = self.target.unfinished()?;
        found.retain(|receipt| !unfinished.resumes(receipt));
        Ok(found)
    }

    fn record(&self, new: &mut dyn Iterator<Item = Receipt>) -> Result {
        let new: Vec<NewReceipt> = new.map(NewReceipt::from).collect();
        let last_seen = self.last_seen.get();
        self.target.database.at_commit(self.target.table, move |receipts| {
            let number = receipts.lock()?;
            if let Some(last_seen) = last_seen.filter(|last_seen| last_seen + 1 < number) {
                let since = Kind::Input.all().after(last_seen).up_to(number - 1);
                for entry in receipts.select(&since.with_ids(new.iter().map(|receipt| receipt.key.to_string())))? {
                    check_rival(&parse(&entry)?, &new)?;
                }
            }
            receipts.insert(Kind::Input, new.into_iter().map(|receipt| (receipt.key.to_string(), receipt.json.into())))
        })
    }

    fn commits_last(&self) -> bool {
        self.target.database.last_database().is_none()
    }

    fn find_marker(&self, command: ContentHash) -> Result<Option<Marker>> {
        let filter = Kind::Again.all().with_id(&command.to_string());
        let entries = self.target.receipts(|receipts| receipts.select(&filter))?;
        if entries.is_empty() { Ok(None) } else { self.marker(command) }
    }

    fn add_marker(&self, command: ContentHash) -> Result<Option<Marker>> {
        let entry = (command.to_string(), String::new());
        self.target.database.at_commit(self.target.table, |receipts| receipts.insert(Kind::Again, [entry]))?;
        self.marker(command)
    }
}

/// A receipt that waits for the commit, in less memory than it would take whole.
struct NewReceipt {
    key: ContentHash,
    input: ContentHash,
    path: String,
    json: Box<str>,
}

impl From<Receipt> for NewReceipt {
    fn from(receipt: Receipt) -> NewReceipt {
        NewReceipt { json: receipt.to_json().into(), key: receipt.key, input: receipt.input.hash, path: receipt.path }
    }
}

fn parse(entry: &Entry) -> Result<Receipt> {
    Receipt::from_json(&entry.body).map_err(|why| RunError::new(format!("{} {why}", entry.describe())))
}

/// Fails if a run that committed while this one was under way has brought one of the same inputs.
fn check_rival(rival: &Receipt, new: &[NewReceipt]) -> Result {
    match new.iter().find(|receipt| receipt.input == rival.input.hash) {
        Some(receipt) => Err(RunError::new(format!(
            "another run has just loaded the content of {}, so this one loads nothing; run it again",
            receipt.path
        ))),
        None => Ok(()),
    }
}
