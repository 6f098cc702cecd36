//! The history as a SQLite file.
//!
//! It has SQLite's rollback journal rather than a write-ahead log, so that it is one file, works on a network share, and
//! can be read by someone who may not write it.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, params};

use super::Filter;
use super::run::{Run, job_key};
use crate::diagnostic::{IoContext, Result, RunError};
use crate::io::identity;
use crate::runtime::Fates;

/// The letters `SRhi`, which tell a history from any other database.
const APPLICATION_ID: i32 = 0x5352_6869;
const VERSION: i32 = 1;
/// How long to wait for other runs that are writing.
const TIMEOUT: Duration = Duration::from_secs(10);

const SCHEMA: &str = "
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY,
        started INTEGER NOT NULL, -- microseconds since 1970
        job TEXT NOT NULL,
        run TEXT NOT NULL -- JSON
    );
    CREATE INDEX runs_by_time ON runs (started);
    CREATE TABLE fates (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        input INTEGER NOT NULL,
        first_line INTEGER NOT NULL,
        block BLOB NOT NULL,
        PRIMARY KEY (run, input, first_line)
    );";

pub struct Database {
    path: PathBuf,
    connection: Connection,
}

/// Gives an error of SQLite or of JSON the history's path.
fn failure<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> RunError {
    move |error| RunError::new(format!("cannot use {}: {error}", path.display()))
}

/// Whether a database has the tables of a history. It fails for one that has others, or is from a later release.
fn has_schema(connection: &Connection, path: &Path) -> Result<bool> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    let marks: (i32, i32, i64) = connection.query_row(sql, [], |row| row.try_into()).map_err(failure(path))?;
    match marks {
        (0, 0, 0) => Ok(false),
        (APPLICATION_ID, ..=VERSION, _) => Ok(true),
        (APPLICATION_ID, ..) => Err(failure(path)("it is from a later version of stagerun")),
        _ => Err(failure(path)("it is some other database, and not a history")),
    }
}

impl Database {
    fn connect(path: &Path, flags: OpenFlags) -> Result<Database> {
        let connect = || {
            // An absolute path cannot be taken for a URI or for `:memory:`.
            let connection = Connection::open_with_flags(identity(path), flags | OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            connection.busy_timeout(TIMEOUT)?;
            connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")?;
            Ok(connection)
        };
        Ok(Database { path: path.to_owned(), connection: connect().map_err(failure::<rusqlite::Error>(path))? })
    }

    /// Opens a history for [`insert`](Self::insert), which makes its tables if it is new.
    pub fn create(path: &Path) -> Result<Database> {
        Database::connect(path, OpenFlags::SQLITE_OPEN_CREATE)
    }

    /// Returns `None` if no run has been recorded there.
    pub fn open(path: &Path) -> Result<Option<Database>> {
        if !path.try_exists().cannot("read", path)? {
            return Ok(None);
        }
        let database = Database::connect(path, OpenFlags::empty())?;
        Ok(has_schema(&database.connection, path)?.then_some(database))
    }

    pub fn insert(&mut self, run: &Run, fates: Option<&Fates>) -> Result {
        let path = &self.path;
        let json = serde_json::to_string(run).map_err(failure(path))?;
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failure(path))?;
        if !has_schema(&transaction, path)? {
            let marks = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};");
            transaction.execute_batch(&(marks + SCHEMA)).map_err(failure(path))?;
        }
        let values = params![run.started.as_microsecond(), run.job, json];
        transaction.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?)", values).map_err(failure(path))?;
        let number = transaction.last_insert_rowid();
        if let Some(fates) = fates {
            let mut insert = transaction.prepare("INSERT INTO fates VALUES (?, ?, ?, ?)").map_err(failure(path))?;
            fates.for_each_block(|input, first_line, block| {
                insert.execute(params![number, input as i64, first_line as i64, block]).map(drop).map_err(failure(path))
            })?;
        }
        transaction.commit().map_err(failure(path))
    }

    pub fn for_each_run(&self, filter: &Filter, mut take: impl FnMut(Run) -> ControlFlow<()>) -> Result {
        let path = &self.path;
        let sql = "SELECT number, run FROM runs WHERE started >= ? AND job = coalesce(?, job)
                   ORDER BY started DESC, number DESC LIMIT ?";
        let values = params![
            filter.since.map_or(i64::MIN, Timestamp::as_microsecond),
            filter.job.as_deref().map(job_key),
            filter.limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(i64::MAX),
        ];
        let mut select = self.connection.prepare(sql).map_err(failure(path))?;
        for row in select.query_map(values, |row| row.try_into()).map_err(failure(path))? {
            if take(self.parse(row)?).is_break() {
                break;
            }
        }
        Ok(())
    }

    pub fn run(&self, number: i64) -> Result<Run> {
        self.parse(
            self.connection.query_row("SELECT number, run FROM runs WHERE number = ?", [number], |row| row.try_into()),
        )
    }

    fn parse(&self, row: rusqlite::Result<(i64, String)>) -> Result<Run> {
        let (number, json) = row.map_err(failure(&self.path))?;
        Ok(Run { number, ..serde_json::from_str(&json).map_err(failure(&self.path))? }.with_present_outcome())
    }

    /// Returns the block of a run's fates that would have a line of an input. It is empty if there is none.
    pub fn fates(&self, run: &Run, input: usize, line: u64) -> Result<Vec<u8>> {
        let sql = "SELECT block FROM fates WHERE run = ? AND input = ? AND first_line <= ?
                   ORDER BY first_line DESC LIMIT 1";
        let block = self.connection.query_row(sql, [run.number, input as i64, line as i64], |row| row.get(0));
        Ok(block.optional().map_err(failure(&self.path))?.unwrap_or_default())
    }

    /// Removes older runs, and gives their space back.
    pub fn remove(&mut self, job: Option<&Path>, before: Timestamp) -> Result<u64> {
        let sql = "DELETE FROM runs WHERE started < ? AND job = coalesce(?, job)";
        let values = params![before.as_microsecond(), job.map(job_key)];
        let removed = self.connection.execute(sql, values).map_err(failure(&self.path))?;
        if removed > 0 {
            self.connection.execute_batch("VACUUM").map_err(failure(&self.path))?;
        }
        Ok(removed as u64)
    }
}
