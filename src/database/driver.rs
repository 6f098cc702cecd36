//! The interface that each engine's connection implements.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use super::insertion::Insertion;
use crate::batch::Column;

/// How long to wait for a server to answer, or for another session to release a lock.
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// A connection to a database.
///
/// A `Session` calls it from one thread at a time. It prepares the tables with `execute` and `query`, calls `insert`
/// for each batch, and ends with `COMMIT` or `ROLLBACK`; other statements may come between two inserts. Recovery after
/// a crash uses only `execute` and `query`.
///
/// An implementer may assume that `insert` is called inside a transaction, with one column for each field of the
/// insertion, and with values that `Capacity::fit` has passed. An error is the server's message, to which the caller
/// adds the context.
pub trait Driver: Send {
    fn execute(&mut self, sql: &str) -> Result<(), String>;

    /// Runs a statement, and returns `false` if the user lacks a privilege for it. That ends a transaction in PostgreSQL.
    fn execute_if_allowed(&mut self, sql: &str) -> Result<bool, String> {
        self.execute(sql).map(|()| true)
    }

    /// Returns the result as rows of text, in which a null is an empty string.
    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, String>;

    /// Inserts `rows` of `columns`. A refusal leaves the transaction usable, but an error does not.
    fn insert(
        &mut self,
        insertion: &Insertion,
        columns: &[Arc<Column>],
        rows: &[u32],
    ) -> Result<Option<Refusal>, String>;

    /// Runs a statement that has the values of rows as literals, and which the database may therefore refuse. After a
    /// refusal, the caller must go back to a savepoint that it has set with `control_savepoint`.
    fn attempt(&mut self, sql: &str) -> Result<Answer, AttemptError>;

    /// Inserts `rows` in one statement that skips those which `insert` would refuse one by one, and returns these. It returns
    /// `None`, with nothing inserted, if it cannot be sure of that result.
    fn insert_skipping(
        &mut self,
        _insertion: &Insertion,
        _columns: &[Arc<Column>],
        _rows: &[u32],
    ) -> Result<Option<Vec<(u32, Refusal)>>, String> {
        Ok(None)
    }

    /// Runs a statement that sets, releases or goes back to a savepoint, around which `insert` may be called.
    fn control_savepoint(&mut self, sql: &str) -> Result<(), String> {
        self.execute(sql)
    }

    /// Fails if a rollback would leave some of the transaction's changes. It leaves the transaction usable.
    fn check_reversible(&mut self) -> Result<(), String> {
        Ok(())
    }
}

impl Debug for dyn Driver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a connection")
    }
}

/// The result of [`Driver::attempt`].
#[derive(Debug, Default)]
pub struct Answer {
    /// What a query found, as [`Driver::query`] gives it.
    pub rows: Vec<Vec<String>>,
    /// How many rows any other statement changed. MySQL does not count a row that had the new values already.
    pub changed: u64,
}

#[derive(Debug)]
pub enum AttemptError {
    Refused(Refusal),
    /// The error is not about the rows, and ends the transaction.
    Failed(String),
}

impl From<String> for AttemptError {
    fn from(why: String) -> AttemptError {
        AttemptError::Failed(why)
    }
}

/// The database's refusal of a statement because of the values in one of its rows.
#[derive(Debug, Default)]
pub struct Refusal {
    pub message: String,
    /// The refused row's position in the statement, if the server reports it.
    pub row: Option<usize>,
    /// Whether the rows before the refused one stay in the table. Otherwise the whole statement is undone.
    pub keeps_earlier: bool,
    /// The column at fault, if the server reports it apart from the message.
    pub column: Option<String>,
    /// Whether the table's other rows may be the cause, as with a unique index or a trigger.
    pub is_conflict: bool,
}

impl Refusal {
    pub fn new(message: impl Into<String>) -> Refusal {
        Refusal { message: message.into(), ..Refusal::default() }
    }

    pub fn conflict(message: impl Into<String>) -> Refusal {
        Refusal { is_conflict: true, ..Refusal::new(message) }
    }

    /// Returns the refusal for a statement that succeeded, but stored fewer rows than it was given.
    pub fn skipped() -> Refusal {
        Refusal::conflict("a trigger or rule skipped it")
    }
}

/// Runs a query in the transaction, which stays usable. It returns `None` if the query fails.
pub fn try_query(driver: &mut dyn Driver, engine: Engine, sql: &str) -> Result<Option<Vec<Vec<String>>>, String> {
    if engine != Engine::Postgres {
        return Ok(driver.query(sql).ok());
    }
    driver.control_savepoint("SAVEPOINT trial")?;
    let rows = driver.query(sql).ok();
    driver.control_savepoint("ROLLBACK TO trial; RELEASE trial")?;
    Ok(rows)
}

/// Reads the row number that follows the last `prefix` in `text`. Servers count from 1, and the result counts from 0.
pub fn row_after(text: &str, prefix: &str) -> Option<usize> {
    let number = text.rsplit_once(prefix)?.1.split(|character: char| !character.is_ascii_digit()).next()?;
    number.parse::<usize>().ok()?.checked_sub(1)
}

/// Reads a boolean as any engine returns it.
pub fn is_true(value: &str) -> bool {
    matches!(value, "1" | "t")
}
