//! Running a job's query, on a connection of its own that cannot write.
//!
//! Each engine has a [`Client`], which gives the types of a result's columns and writes its rows as text. No client
//! judges a value. One that does not fit its column is written as the database would show it, and rejected when it is read.

#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_values;
#[cfg(feature = "sqlite")]
mod sqlite;
mod statement;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use self::statement::Statement;
use super::{Address, Engine, connect};
use crate::batch::{Schema, Type};
use crate::diagnostic::ConfigError;
use crate::format::RowWriter;

/// How long a run that has failed waits for a server to stop its query.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);
const CANCEL_INTERVAL: Duration = Duration::from_millis(50);

/// Stops the statement that a client is running. It is called from another thread.
type Cancel = Box<dyn Fn() + Send>;

/// A connection that can only read. It is used for one call of `describe` or `fetch`.
trait Client: Send {
    /// Returns the name and the type of each column.
    fn describe(&mut self, statement: &Statement) -> Result<Vec<(String, Type)>, QueryError>;

    /// Writes the header and then the rows, for as long as they are wanted.
    fn fetch(&mut self, statement: &Statement, out: &mut RowWriter<'_>) -> Result<(), QueryError>;

    fn canceller(&self, address: &Address) -> Cancel;
}

pub struct QueryError {
    pub message: String,
    /// Set if the cause is that a table does not exist. It may have its schema before it.
    pub missing_table: Option<String>,
}

impl From<String> for QueryError {
    fn from(message: String) -> QueryError {
        QueryError { message, missing_table: None }
    }
}

impl QueryError {
    fn not_a_query() -> QueryError {
        "`sql` must be one statement that gives rows and changes nothing".to_owned().into()
    }

    /// `cast` is the SQL that turns the column into a type that can be held.
    fn unsupported_type(column: &str, kind: &str, cast: &str) -> QueryError {
        format!("the column `{column}` has the type {kind}, which stagerun cannot hold; select {cast} in its place")
            .into()
    }
}

pub struct Query {
    pub address: Address,
    statement: Statement,
    progress: Mutex<Progress>,
}

enum Progress {
    Idle,
    Fetching(Cancel),
    Cancelled,
}

impl Query {
    /// `value` gives the value of each `${name}` in `sql`.
    pub fn new(
        address: Address,
        sql: &str,
        value: impl Fn(&str) -> Result<String, ConfigError>,
    ) -> Result<Query, ConfigError> {
        Ok(Query {
            statement: Statement::new(sql, address.engine, value)?,
            address,
            progress: Mutex::new(Progress::Idle),
        })
    }

    /// Returns the name and the type of each column.
    pub fn describe(&self) -> Result<Vec<(String, Type)>, QueryError> {
        self.connect()?.describe(&self.statement)
    }

    /// Writes the header and then the rows. The connection is closed, and its locks are released, when this returns.
    pub fn fetch(&self, out: &mut RowWriter<'_>) -> Result<(), QueryError> {
        let mut client = self.connect()?;
        match &mut *self.progress() {
            Progress::Cancelled => return Err("the query was stopped".to_owned().into()),
            progress => *progress = Progress::Fetching(client.canceller(&self.address)),
        }
        let result = client.fetch(&self.statement, out);
        *self.progress() = Progress::Idle;
        result
    }

    /// Stops a [`fetch`](Self::fetch) on another thread, or keeps it from starting. A server would otherwise work on.
    pub fn cancel(self: &Arc<Self>) {
        let Progress::Fetching(cancel) = std::mem::replace(&mut *self.progress(), Progress::Cancelled) else { return };
        let (done, has_ended) = mpsc::channel();
        let deadline = Instant::now() + CANCEL_TIMEOUT;
        let query = self.clone();
        // A request that comes between two steps of a fetch has no effect, so it is repeated.
        let insist = move || {
            while matches!(*query.progress(), Progress::Cancelled) && Instant::now() < deadline {
                cancel();
                thread::sleep(CANCEL_INTERVAL);
            }
            _ = done.send(());
        };
        // The server may not answer, so the requests are made on a thread that can be left behind.
        if thread::Builder::new().name("cancel".to_owned()).spawn(insist).is_ok() {
            _ = has_ended.recv_timeout(CANCEL_TIMEOUT);
        }
    }

    /// Whether the query surely has no rows if one of its tables has none.
    pub fn is_plain_selection(&self) -> bool {
        self.statement.is_plain_selection
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn connect(&self) -> Result<Box<dyn Client>, String> {
        match self.address.engine {
            #[cfg(feature = "sqlite")]
            Engine::Sqlite => connect::connect_with(sqlite::connect, &self.address),
            #[cfg(feature = "mysql")]
            Engine::Mysql => connect::connect_with(mysql::connect, &self.address),
            #[cfg(feature = "postgres")]
            Engine::Postgres => connect::connect_with(postgres::connect, &self.address),
            #[cfg(not(all(feature = "sqlite", feature = "mysql", feature = "postgres")))]
            engine => Err(connect::connector(engine).err().unwrap_or_default()),
        }
    }
}

/// Checks that a result has columns, and that a job can name each of them.
fn check_names(names: &[String]) -> Result<(), QueryError> {
    if names.is_empty() {
        return Err(QueryError::not_a_query());
    }
    for (position, name) in names.iter().map(|name| name.trim()).enumerate() {
        if matches!(name, "" | "?" | "?column?") || name.starts_with('@') {
            return Err(format!("column {} of the result needs a name; give it one with AS", position + 1).into());
        }
        if names[..position].iter().any(|earlier| Schema::same_name(earlier.trim(), name)) {
            return Err(format!("two columns of the result are named `{name}`; give one another name with AS").into());
        }
    }
    Ok(())
}
