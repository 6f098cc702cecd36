//! SQLite. Its bulk path is one prepared statement in one transaction, and a statement that fails undoes only itself.
//!
//! A trigger can skip a row, or fail and keep what it has done. So where there are triggers, each row has a savepoint.

use std::sync::Arc;

use rusqlite::config::DbConfig;
use rusqlite::types::{Value as SqliteValue, ValueRef};
use rusqlite::{Connection, Error, ErrorCode, OpenFlags, Row, Statement, ffi};

use super::driver::{Answer, AttemptError, Driver, Refusal, TIMEOUT};
use super::engine::write_value;
use super::insertion::Insertion;
use super::{Address, sqlite_view};
use crate::batch::{Column, Value};
use crate::diagnostic::shown_database_error;

/// The errors that the table's other rows may cause.
const CONFLICT_CODES: [i32; 4] = [
    ffi::SQLITE_CONSTRAINT_UNIQUE,
    ffi::SQLITE_CONSTRAINT_PRIMARYKEY,
    ffi::SQLITE_CONSTRAINT_ROWID,
    ffi::SQLITE_CONSTRAINT_TRIGGER,
];

struct Sqlite {
    connection: Connection,
}

/// A trigger's `RAISE` may hold a value. So may a general error, which repeats the statement or a function's argument.
pub fn error_message(error: Error) -> String {
    let code = match &error {
        _ if has_code(&error, &[ffi::SQLITE_CONSTRAINT_TRIGGER]) => ffi::SQLITE_CONSTRAINT_TRIGGER,
        Error::SqlInputError { .. } => ffi::SQLITE_ERROR,
        Error::SqliteFailure(_, Some(message)) if message.starts_with("no such ") => return error.to_string(),
        _ if has_code(&error, &[ffi::SQLITE_ERROR]) => ffi::SQLITE_ERROR,
        _ => return error.to_string(),
    };
    shown_database_error(error.to_string(), code)
}

pub fn connect(address: &Address) -> Result<Box<dyn Driver>, String> {
    let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_URI);
    let connection = Connection::open_with_flags(&address.database, flags).map_err(|error| error.to_string())?;
    // With less than EXTRA, a power cut may take back a commit on the strength of which files have been published.
    let settings = "PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA";
    let set = connection.busy_timeout(TIMEOUT).and_then(|()| connection.execute_batch(settings));
    set.map_err(|error| error.to_string())?;
    Ok(Box::new(Sqlite { connection }))
}

/// Runs a statement with a row's values as its parameters, and returns the number of rows that it changed.
fn run(statement: &mut Statement<'_>, columns: &[Arc<Column>], row: u32, text: &mut Vec<u8>) -> Result<usize, Error> {
    bind(statement, columns, row, text)?;
    statement.raw_execute()
}

fn bind(statement: &mut Statement<'_>, columns: &[Arc<Column>], row: u32, text: &mut Vec<u8>) -> Result<(), Error> {
    for (number, column) in (1..).zip(columns) {
        let value = match column.get(row as usize) {
            Value::Null => ValueRef::Null,
            Value::Text(text) => ValueRef::Text(text),
            Value::Float(float) => ValueRef::Real(float),
            Value::Int(int) if !column.kind.is_time() => ValueRef::Integer(int),
            Value::Decimal(number) if let Some(int) = number.to_int() => ValueRef::Integer(int),
            _ => {
                text.clear();
                write_value(column, row as usize, text);
                ValueRef::Text(text)
            }
        };
        statement.raw_bind_parameter(number, value)?;
    }
    Ok(())
}

fn has_code(error: &Error, codes: &[i32]) -> bool {
    error.sqlite_error().is_some_and(|error| codes.contains(&error.extended_code.get()))
}

fn text_of(row: &Row<'_>, column: usize) -> Result<String, Error> {
    Ok(match row.get(column)? {
        SqliteValue::Null => String::new(),
        SqliteValue::Integer(int) => int.to_string(),
        SqliteValue::Real(float) => float.to_string(),
        SqliteValue::Text(text) => text,
        SqliteValue::Blob(bytes) => bytes.escape_ascii().to_string(),
    })
}

impl Sqlite {
    fn command(&self, sql: &str) -> Result<(), Error> {
        self.connection.prepare_cached(sql)?.execute([]).map(drop)
    }

    fn rows(&self, sql: &str) -> Result<Vec<Vec<String>>, Error> {
        let mut statement = self.connection.prepare(sql)?;
        let width = statement.column_count();
        statement.query_map([], |row| (0..width).map(|column| text_of(row, column)).collect())?.collect()
    }

    /// Returns the refusal that an error amounts to, or else the error's message.
    fn refusal(&self, error: Error) -> Result<Refusal, String> {
        match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation) if self.connection.is_autocommit() => {
                Err(format!("a trigger rolled back the whole transaction: {}", error_message(error)))
            }
            Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch) => {
                Ok(Refusal { is_conflict: has_code(&error, &CONFLICT_CODES), ..Refusal::new(error.to_string()) })
            }
            _ => Err(error_message(error)),
        }
    }

    /// Inserts one row into a table or view with triggers. Unless the row is stored, nothing has changed.
    fn insert_with_triggers(
        &self,
        insertion: &Insertion,
        columns: &[Arc<Column>],
        row: u32,
    ) -> Result<Option<Refusal>, Error> {
        if insertion.relation.is_view {
            self.command(sqlite_view::FORGET_WRITES)?;
        }
        self.command("SAVEPOINT one_row")?;
        let stored = if insertion.relation.is_view {
            self.store_in_view(insertion, columns, row)
        } else {
            self.store_in_table(insertion, columns, row).map(|is_stored| (!is_stored).then(Refusal::skipped))
        };
        // A trigger's RAISE(ROLLBACK) takes the savepoint with the transaction.
        if !self.connection.is_autocommit() {
            if !matches!(stored, Ok(None)) {
                self.command("ROLLBACK TO one_row")?;
            }
            self.command("RELEASE one_row")?;
        }
        stored
    }

    /// A conflict clause on the statement would override those in the triggers, so it has none.
    fn store_in_table(&self, insertion: &Insertion, columns: &[Arc<Column>], row: u32) -> Result<bool, Error> {
        let send = |sql: &str| run(&mut *self.connection.prepare_cached(sql)?, columns, row, &mut Vec::new());
        if insertion.relation.has_conflict_clause {
            // A trial without the triggers finds the conflicts that the table would resolve silently.
            self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
            let trial = send(&insertion.with_parameters("INSERT OR ABORT"));
            self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, true)?;
            self.command("ROLLBACK TO one_row")?;
            if let Err(error) = trial
                && !has_code(&error, &[ffi::SQLITE_CONSTRAINT_FOREIGNKEY])
            {
                return Err(error);
            }
        }
        let changed = match send(&insertion.with_parameters("INSERT")) {
            // The update of an upsert overrides the triggers' clauses too, but a plain update does not.
            Err(error) if has_code(&error, &[ffi::SQLITE_CONSTRAINT_UNIQUE, ffi::SQLITE_CONSTRAINT_PRIMARYKEY]) => {
                match insertion.update_with_parameters().map(|update| send(&update)).transpose()? {
                    None | Some(0) => return Err(error),
                    Some(changed) => changed,
                }
            }
            changed => changed?,
        };
        Ok(changed > 0
            || (insertion.upserts() && self.connection.prepare(&insertion.search(columns, row))?.exists([])?))
    }

    fn store_in_view(
        &self,
        insertion: &Insertion,
        columns: &[Arc<Column>],
        row: u32,
    ) -> Result<Option<Refusal>, Error> {
        let view = &insertion.relation;
        // The statement returns nothing if a trigger gives up the row with RAISE(IGNORE).
        let send = |verb: &str| {
            let mut statement = self.connection.prepare_cached(&(insertion.with_parameters(verb) + " RETURNING 1"))?;
            bind(&mut statement, columns, row, &mut Vec::new())?;
            statement.raw_query().mapped(|_| Ok(())).try_fold(false, |_, returned| returned.map(|()| true))
        };
        let count_writes = || -> Result<(i64, i64), Error> {
            self.connection.prepare_cached(sqlite_view::COUNT_WRITES)?.query_row([&view.sql], |row| row.try_into())
        };
        // A trial that skips every conflict writes less than the real insert if a table resolves one silently.
        let mut writes_without_conflict = None;
        if view.destinations.iter().any(|table| table.has_conflict_clause) {
            if let Err(error) = send("INSERT OR IGNORE")
                && self.connection.is_autocommit()
            {
                return Err(error);
            }
            writes_without_conflict = Some(count_writes()?.1);
            self.command("ROLLBACK TO one_row")?;
        }
        let changes_before = self.connection.total_changes();
        let is_completed = send("INSERT")?;
        let (writes, writes_with_clause) = count_writes()?;
        // A virtual table is never among the destinations, since it cannot have triggers.
        let has_written =
            writes > 0 || (view.destinations.is_empty() && self.connection.total_changes() > changes_before);
        Ok(if !is_completed || !has_written {
            Some(Refusal::skipped())
        } else if writes_without_conflict.is_some_and(|trial| trial < writes_with_clause) {
            Some(Refusal::conflict("the ON CONFLICT clause of a table behind it would replace another row, or a null"))
        } else {
            None
        })
    }
}

impl Driver for Sqlite {
    fn execute(&mut self, sql: &str) -> Result<(), String> {
        self.connection.execute(sql, []).map(drop).map_err(error_message)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, String> {
        self.rows(sql).map_err(error_message)
    }

    fn attempt(&mut self, sql: &str) -> Result<Answer, AttemptError> {
        match self.rows(sql) {
            Ok(rows) => Ok(Answer { rows, changed: self.connection.changes() }),
            Err(error) => Err(AttemptError::Refused(self.refusal(error)?)),
        }
    }

    fn insert(
        &mut self,
        insertion: &Insertion,
        columns: &[Arc<Column>],
        rows: &[u32],
    ) -> Result<Option<Refusal>, String> {
        // ABORT overrides a table that would silently replace or ignore a row.
        let sql = insertion.with_parameters("INSERT OR ABORT");
        let mut statement = self.connection.prepare_cached(&sql).map_err(error_message)?;
        let mut text = Vec::new();
        for (position, &row) in rows.iter().enumerate() {
            let stored = if insertion.relation.has_triggers {
                self.insert_with_triggers(insertion, columns, row)
            } else {
                run(&mut statement, columns, row, &mut text).map(|_| None)
            };
            let refusal = match stored {
                Ok(None) => continue,
                Ok(Some(refusal)) => refusal,
                Err(error) => self.refusal(error)?,
            };
            return Ok(Some(Refusal { row: Some(position), keeps_earlier: true, ..refusal }));
        }
        Ok(None)
    }
}
