//! What is asked of a connection.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use super::{Address, Engine, mysql, postgres, sqlite};
use crate::batch::Column;

/// For a server to answer, or for another's lock to be given up.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Errors are in the server's words.
pub trait Driver: Send {
    fn execute(&mut self, sql: &str) -> Result<(), String>;

    /// Null is empty.
    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, String>;

    /// A refusal leaves the transaction usable. Any other error does not.
    fn insert(&mut self, into: &Insertion, columns: &[Arc<Column>], rows: &[u32]) -> Result<Option<Refusal>, String>;
}

impl Debug for dyn Driver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a connection")
    }
}

pub fn connect(address: &Address) -> Result<Box<dyn Driver>, String> {
    match address.engine {
        Engine::Sqlite => sqlite::connect(address),
        Engine::Mysql => mysql::connect(address),
        Engine::Postgres => postgres::connect(address),
    }
    .map_err(|why| address.cannot_connect(&why))
}

/// The parts of a statement that adds rows, as SQL.
#[derive(Debug, Default)]
pub struct Insertion {
    pub table: String,
    pub columns: String,
    /// Empty unless it upserts.
    pub on_conflict: String,
}

impl Insertion {
    pub fn with_values(&self, engine: Engine, columns: &[Arc<Column>], rows: &[u32]) -> String {
        let values = |&row: &u32| {
            columns.iter().map(|column| engine.literal(column, row as usize)).collect::<Vec<_>>().join(",")
        };
        let Insertion { table, columns: names, on_conflict } = self;
        format!(
            "INSERT INTO {table} ({names}) VALUES ({}){on_conflict}",
            rows.iter().map(values).collect::<Vec<_>>().join("),(")
        )
    }
}

/// Some row of a statement was refused for what it holds.
#[derive(Debug, Default)]
pub struct Refusal {
    pub message: String,
    /// Its position among the statement's rows, if the server says.
    pub row: Option<usize>,
    /// Whether the rows before it stay in the table. Otherwise none does.
    pub keeps_earlier: bool,
    /// What names its column, if anything does, other than the message.
    pub column: Option<String>,
}

/// The position of a row that `text` numbers from 1, after the last `words`.
pub fn row_after(text: &str, words: &str) -> Option<usize> {
    let number = text.rsplit_once(words)?.1.split(|each: char| !each.is_ascii_digit()).next()?;
    number.parse::<usize>().ok()?.checked_sub(1)
}
