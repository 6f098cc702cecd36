//! SQLite. Its bulk path is one prepared statement in one transaction, and a statement that fails undoes only itself.

use std::sync::Arc;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::Address;
use super::driver::{Driver, Insertion, PATIENCE, Refusal};
use super::engine::spell;
use crate::batch::{Column, Value};

struct Sqlite(Connection);

pub fn connect(address: &Address) -> Result<Box<dyn Driver>, String> {
    let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_URI);
    let connection = Connection::open_with_flags(&address.database, flags).map_err(|error| error.to_string())?;
    let set = connection.busy_timeout(PATIENCE).and_then(|()| connection.execute_batch("PRAGMA foreign_keys = ON"));
    set.map_err(|error| error.to_string())?;
    Ok(Box::new(Sqlite(connection)))
}

impl Driver for Sqlite {
    fn execute(&mut self, sql: &str) -> Result<(), String> {
        self.0.execute(sql, []).map(drop).map_err(|error| error.to_string())
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, String> {
        let all = || -> rusqlite::Result<_> {
            let mut statement = self.0.prepare(sql)?;
            let width = statement.column_count();
            statement.query_map([], |row| (0..width).map(|column| row.get(column)).collect())?.collect()
        };
        all().map_err(|error| error.to_string())
    }

    fn insert(&mut self, into: &Insertion, columns: &[Arc<Column>], rows: &[u32]) -> Result<Option<Refusal>, String> {
        let Insertion { table, columns: names, on_conflict } = into;
        // ABORT overrides a table that would replace or ignore a row in silence.
        let sql = format!(
            "INSERT OR ABORT INTO {table} ({names}) VALUES ({}){on_conflict}",
            vec!["?"; columns.len()].join(",")
        );
        let (mut statement, mut spelt) = (self.0.prepare_cached(&sql).map_err(|error| error.to_string())?, Vec::new());
        for (position, row) in rows.iter().map(|&row| row as usize).enumerate() {
            for (number, column) in (1..).zip(columns) {
                let value = match column.get(row) {
                    Value::Null => ValueRef::Null,
                    Value::Text(text) => ValueRef::Text(text),
                    Value::Float(float) => ValueRef::Real(float),
                    Value::Int(int) if !column.kind.is_time() => ValueRef::Integer(int),
                    Value::Decimal(number) if let Some(int) = number.to_int() => ValueRef::Integer(int),
                    _ => {
                        spelt.clear();
                        spell(column, row, &mut spelt);
                        ValueRef::Text(&spelt)
                    }
                };
                statement.raw_bind_parameter(number, value).map_err(|error| error.to_string())?;
            }
            let Err(error) = statement.raw_execute() else { continue };
            let is_refusal =
                matches!(error.sqlite_error_code(), Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch));
            let message = error.to_string();
            return match is_refusal && !self.0.is_autocommit() {
                true => Ok(Some(Refusal { message, row: Some(position), keeps_earlier: true, column: None })),
                false => Err(message),
            };
        }
        Ok(None)
    }
}
