//! Loading tables in SQLite, MySQL, MariaDB and PostgreSQL.
//!
//! All that a run loads into one database is one transaction, which is committed with the run's files.

mod address;
mod capacity;
mod driver;
mod engine;
mod isolate;
mod mysql;
mod postgres;
mod session;
mod sqlite;
mod table;
mod witness;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use self::address::Address;
pub use self::capacity::Capacity;
pub use self::engine::Engine;
use self::session::Session;
pub use self::table::{Clearing, Table, TableColumn};
use crate::batch::{Column, Rejects};
use crate::diagnostic::{Failure, Outcome};
use crate::store::{Loaded, Participant};

/// How long a run that has failed waits for a statement to end. After that the server rolls back when the process goes.
const PATIENCE: Duration = Duration::from_secs(2);

/// One database, shared by the stages that load it.
#[derive(Debug)]
pub struct Database {
    pub address: Address,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    tables: Vec<Table>,
    session: Option<Session>,
    is_over: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct TableId(usize);

impl Database {
    pub fn new(address: Address) -> Arc<Database> {
        Arc::new(Database { address, state: Mutex::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// All tables are added before any is loaded.
    pub fn add(&self, table: Table) -> TableId {
        let tables = &mut self.state().tables;
        tables.push(table);
        TableId(tables.len() - 1)
    }

    /// Connects and begins, unless that has been done.
    fn with_session<T>(&self, work: impl FnOnce(&mut Session) -> Result<T, String>) -> Outcome<T> {
        let State { tables, session, is_over } = &mut *self.state();
        let session = match session {
            _ if *is_over => return Err(Failure::Aborted),
            Some(session) => session,
            None => {
                let session = session.insert(Session::connect(&self.address).map_err(|why| self.failure(&why))?);
                session.begin(std::mem::take(tables)).map_err(|why| self.failure(&why))?;
                session
            }
        };
        work(session).map_err(|why| self.failure(&why))
    }

    fn failure(&self, why: &str) -> Failure {
        Failure::new(format!("{}: {why}", self.address))
    }

    /// Inserts `rows` in order, and rejects those that the table refuses or would alter.
    pub fn load(&self, table: TableId, columns: &[Arc<Column>], rows: &[u32], rejects: &mut Rejects<'_>) -> Outcome {
        self.with_session(|session| session.load(table.0, columns, rows, rejects))
    }

    /// Deletes the table's rows that are like any of `rows` in the columns of its [`Clearing::Alike`].
    pub fn delete_alike(&self, table: TableId, columns: &[Arc<Column>], rows: &[u32]) -> Outcome {
        self.with_session(|session| session.delete_alike(table.0, columns, rows))
    }

    /// Gives the number of rows that the table took.
    pub fn finish(&self, table: TableId) -> Outcome<u64> {
        self.with_session(|session| session.finish(table.0))
    }
}

impl Participant for Database {
    fn name(&self) -> String {
        self.address.identity()
    }

    fn prepare(&self) -> Outcome<String> {
        self.with_session(Session::prepare)
    }

    fn commit(&self) -> Outcome<Vec<Loaded>> {
        let session = self.state().end().ok_or(Failure::Aborted)?;
        session.commit().map_err(|why| self.failure(&format!("cannot commit: {why}")))
    }

    fn roll_back(&self) {
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            match self.state.try_lock() {
                Ok(mut state) => return state.end().map_or((), Session::roll_back),
                Err(_) => std::thread::sleep(Duration::from_micros(100)),
            }
        }
    }

    fn has_committed(&self, token: &str) -> Outcome<bool> {
        witness::ask(&self.address, token).map_err(|why| self.failure(&why))
    }

    fn forget(&self, token: &str) {
        witness::forget(&self.address, token).unwrap_or_else(|why| tracing::debug!("{}", self.failure(&why)));
    }
}

impl State {
    fn end(&mut self) -> Option<Session> {
        self.is_over = true;
        self.session.take()
    }
}
