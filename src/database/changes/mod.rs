//! Applies changes to a table by key: in place, or as new versions in a [history](dimension).
//!
//! As with inserting, the result is that of applying the rows one by one, in order. Rows go to the database in groups,
//! each under a savepoint. A group that is refused is undone and tried again in parts, so a rejected row changes nothing.

mod deletion;
mod dimension;
mod history;
mod same_value;
mod statements;
mod versions;

use std::sync::Arc;

use self::deletion::Deleter;
use self::dimension::Dimension;
pub use self::history::History;
use super::Engine;
use super::driver::{AttemptError, Driver, Refusal};
use super::index::Index;
use super::isolate::Isolator;
use super::receipts::{ReceiptTables, Receipts};
use super::target::Target;
use crate::batch::{Column, Rejects};
use crate::diagnostic::RunError;

/// What a row does to its key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Change {
    /// Whether the key is to go. Otherwise it is to have the row's values.
    pub is_delete: bool,
    /// When the change takes effect, as a timestamp.
    pub time: i64,
    /// The time of a later run that the table has had, and that may have overwritten the key's values.
    pub later_run: Option<i64>,
}

/// Applies the changes of one load. The session calls `prepare` and `apply` for each batch, and `record` at the commit.
#[derive(Debug)]
pub enum Applier {
    /// Any row that does not delete its key is upserted.
    InPlace(Deleter),
    History(Dimension),
}

impl Applier {
    /// Fails unless the table has what the load needs. `name` is the name under which it is filled.
    pub fn open(driver: &mut dyn Driver, target: &Target, name: &str) -> Result<Applier, String> {
        let table = &target.table;
        if target.insertion.relation.is_view {
            return Err("it is a view, and changes can be applied only to a table".to_owned());
        }
        let indexes = Index::all(driver, target.insertion.engine, table.schema.as_deref(), name)?;
        Ok(match &table.history {
            Some(history) => {
                history::check_table(driver, target, name, &indexes)?;
                Applier::History(Dimension::open(driver, target, history, &indexes)?)
            }
            None => Applier::InPlace(Deleter::open(driver, target, &indexes)?),
        })
    }

    /// Reads what depends on the run's earlier loads. `load` is this one's position among them.
    pub fn prepare(
        &mut self,
        driver: &mut dyn Driver,
        target: &Target,
        receipts: &mut ReceiptTables,
        load: usize,
    ) -> Result<(), String> {
        match self {
            Applier::History(dimension) if !dimension.has_started() => {
                let recorded = receipts.open(load, target, driver).map(history::recorded_surrogate).transpose();
                dimension.start(driver, target, recorded.map_err(|error| error.to_string())?.unwrap_or(0))
            }
            _ => Ok(()),
        }
    }

    /// Rejects the rows that would be altered or come too late, applies the rest, and returns those that the database
    /// refused.
    pub fn apply(
        &mut self,
        driver: &mut dyn Driver,
        target: &mut Target,
        columns: &[Arc<Column>],
        rows: &[u32],
        changes: &[Change],
        rejects: &mut Rejects,
    ) -> Result<Vec<(u32, Refusal)>, String> {
        let change_of = |row: &u32| changes[*row as usize];
        let rows = rejects.survivors(rows);
        // A deletion needs only its key, so its other values are no reason to reject it.
        let with_values: Vec<u32> = rows.iter().copied().filter(|row| !change_of(row).is_delete).collect();
        let fit = |position: usize| {
            let rows = if target.table.key.contains(&position) { &rows } else { &with_values };
            target.fit(position, columns, rows, rejects)
        };
        let fitted: Vec<Arc<Column>> = (0..columns.len()).map(fit).collect();
        let mut refused = Vec::new();
        for rows in rejects.survivors(&rows).chunk_by(|a, b| change_of(a) == change_of(b)) {
            let change = change_of(&rows[0]);
            let more = match self {
                Applier::InPlace(_) if !change.is_delete => {
                    refused.extend(target.load(driver, &fitted, rows, rejects)?);
                    continue;
                }
                Applier::InPlace(deleter) => deleter.delete(driver, target, &fitted, rows),
                Applier::History(dimension) => dimension.apply(driver, target, &fitted, rows, change, rejects),
            };
            let more = more.map_err(|why| format!("cannot load `{}`: {why}", target.table.name))?;
            target.accepted_rows += (rejects.survivors(rows).len() - more.len()) as u64;
            refused.extend(more);
        }
        Ok(refused)
    }

    /// Adds to the table's receipts what later loads must know.
    pub fn record(&self, receipts: &mut Receipts<'_>) -> Result<(), RunError> {
        let Applier::History(dimension) = self else { return Ok(()) };
        dimension.last_surrogate().map_or(Ok(()), |last| history::record_surrogate(receipts, last))
    }
}

/// Returns what splits a table's changes into groups. If `order_matters`, each group is one row.
fn isolator(target: &Target, order_matters: bool) -> Isolator {
    let insertion = &target.insertion;
    // A trigger sees what the rows before its own have done. In MySQL, `requires_insert` tells of triggers.
    let has_triggers =
        insertion.relation.has_triggers || (insertion.engine == Engine::Mysql && insertion.relation.requires_insert);
    let max_rows = match insertion.engine {
        _ if order_matters || has_triggers => 1,
        // SQLite has no round trips to save, and the time that it takes to compile a statement grows faster than its length.
        Engine::Sqlite => 16,
        Engine::Mysql | Engine::Postgres => 200,
    };
    Isolator::new(target.table.batch_rows.min(max_rows))
}

/// Runs `work`, and undoes all of it if the database refuses any part.
fn all_or_nothing(
    driver: &mut dyn Driver,
    work: impl FnOnce(&mut dyn Driver) -> Result<(), AttemptError>,
) -> Result<Option<Refusal>, String> {
    driver.control_savepoint("SAVEPOINT changes")?;
    let refusal = match work(driver) {
        Ok(()) => None,
        Err(AttemptError::Failed(why)) => return Err(why),
        Err(AttemptError::Refused(refusal)) => {
            driver.control_savepoint("ROLLBACK TO SAVEPOINT changes")?;
            driver.check_reversible()?;
            Some(refusal)
        }
    };
    driver.control_savepoint("RELEASE SAVEPOINT changes")?;
    Ok(refusal)
}
