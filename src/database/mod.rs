//! Loading and [querying](query) tables in SQLite, MySQL, MariaDB and PostgreSQL.
//!
//! All that a run loads into one database is one transaction, which is committed with the run's files.
//!
//! Stages talk to a [`Database`]. It opens a `Session`, which is the transaction. The session has a `Target` for each
//! table, which checks values against the columns' [`Capacity`] and sends rows through the engine's `Driver`. The last
//! thing that the transaction writes is each table's [`receipts`].

mod address;
mod capacity;
mod catalog;
mod changes;
mod clearing;
mod commit;
mod commit_token;
mod condition;
mod connect;
mod driver;
mod engine;
mod foreign_key;
mod index;
mod insertion;
mod isolate;
mod lock;
mod lookup;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod postgres_columns;
mod postgres_literal;
#[cfg(feature = "postgres")]
mod postgres_tls;
mod query;
pub mod receipts;
mod relation;
mod session;
mod skipping;
#[cfg(feature = "sqlite")]
mod sqlite;
mod sqlite_view;
mod table;
mod target;
mod tls;
mod trial;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub use self::address::Address;
pub use self::capacity::Capacity;
pub use self::changes::{Change, History};
use self::commit::CommitStep;
pub use self::engine::Engine;
pub use self::lookup::{Key, Lookup};
pub use self::query::{Query, QueryError};
use self::receipts::{Filter, Receipts};
use self::session::Session;
pub use self::table::{Clearing, Table, TableColumn};
use crate::batch::{Column, Rejects};
use crate::diagnostic::{Result, RunError};

/// One database, shared by the stages that load it.
#[derive(Debug)]
pub struct Database {
    pub address: Address,
    /// The job's next database, which commits after this one.
    next: OnceLock<Arc<Database>>,
    follows_another: bool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    tables: Vec<Table>,
    session: Option<Session>,
    commit_steps: Vec<CommitStep>,
    /// Whether the transaction has been committed or rolled back.
    is_over: bool,
    /// The error that ended the session. Stages that use the database afterwards get the same error.
    error: Option<String>,
}

/// Identifies a table that was added to a [`Database`].
#[derive(Debug, Clone, Copy)]
pub struct TableId(usize);

/// What becomes of the other rows given to [`Database::load`] if one is rejected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnReject {
    KeepOthers,
    /// They are taken back but still count as accepted, so the transaction must not be committed after that.
    UndoOthers,
}

impl Database {
    /// `previous` is the job's database that commits just before this one, if it has one.
    pub fn new(address: Address, previous: Option<&Database>) -> Arc<Database> {
        let follows_another = previous.is_some();
        let database = Arc::new(Database { address, next: OnceLock::new(), follows_another, state: Mutex::default() });
        if let Some(previous) = previous {
            previous.next.get_or_init(|| database.clone());
        }
        database
    }

    /// Whether another of the job's databases commits before this one.
    pub fn follows_another(&self) -> bool {
        self.follows_another
    }

    /// Returns the job's database that commits last, and so decides the run, unless it is this one.
    pub fn last_database(&self) -> Option<&Database> {
        std::iter::successors(self.next.get(), |database| database.next.get()).last().map(Arc::as_ref)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Registers a table to load. All tables must be added before any is loaded.
    pub fn add(&self, table: Table) -> TableId {
        let tables = &mut self.state().tables;
        tables.push(table);
        TableId(tables.len() - 1)
    }

    /// Runs `work` in the session, which is opened on first use. An error ends the session, since the server may have
    /// ended the transaction, and would commit whatever came next.
    fn with_session<T>(&self, work: impl FnOnce(&mut Session) -> Result<T, String>) -> Result<T> {
        let mut state = self.state();
        if state.is_over {
            return Err(state.error.as_deref().map_or(RunError::Aborted, |why| self.run_error(why)));
        }
        state.session(&self.address).and_then(work).map_err(|why| {
            state.roll_back();
            self.run_error(state.error.insert(why))
        })
    }

    fn run_error(&self, why: &str) -> RunError {
        RunError::new(format!("{}: {why}", self.address))
    }

    /// Inserts `rows` in order, and rejects those that the table refuses or would alter. Returns those of the rejected
    /// rows that may be in conflict with other rows of the table. If the table takes changes, `changes` has one for each
    /// position of the columns.
    pub fn load(
        &self,
        table: TableId,
        columns: &[Arc<Column>],
        rows: &[u32],
        changes: &[Change],
        on_reject: OnReject,
        rejects: &mut Rejects,
    ) -> Result<Vec<u32>> {
        self.with_session(|session| {
            if on_reject == OnReject::KeepOthers {
                return session.load(table.0, columns, rows, changes, rejects);
            }
            session.set_savepoint()?;
            let conflicts = session.load(table.0, columns, rows, changes, rejects)?;
            if rejects.survivors(rows).len() < rows.len() {
                session.roll_back_to_savepoint()?;
            }
            session.release_savepoint()?;
            Ok(conflicts)
        })
    }

    /// Returns the rows, in order, that a history has taken since the last call, and whose keys have changed since.
    pub fn take_outdated(&self, table: TableId) -> Result<Vec<u32>> {
        self.with_session(|session| Ok(session.take_outdated(table.0)))
    }

    /// Returns SQL conditions that together select the table's rows in the [`Clearing::Scope`] of `rows`.
    pub fn scope_conditions(&self, table: TableId, columns: &[Arc<Column>], rows: &[u32]) -> Result<Vec<String>> {
        self.with_session(|session| Ok(session.scope_conditions(table.0, columns, rows)))
    }

    /// Deletes the table's rows that meet any of the [`Database::scope_conditions`].
    pub fn delete_scope(&self, table: TableId, conditions: Vec<String>) -> Result {
        self.with_session(|session| session.delete_scope(table.0, conditions))
    }

    /// Runs `work` on a table's receipts, unless this user can keep none. `work` must not call the database itself.
    pub fn with_receipts<T>(
        &self,
        table: TableId,
        work: impl FnOnce(&mut Receipts<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.with_session(|session| {
            session
                .receipts(table.0)
                .map(|mut receipts| work(&mut receipts))
                .transpose()
                .map_err(|error| error.to_string())
        })
    }

    /// Lets `work` ask a table about keys. `work` must not call the database itself.
    pub fn with_lookup<T>(&self, table: TableId, work: impl FnOnce(&mut Lookup<'_>) -> Result<T>) -> Result<T> {
        self.with_session(|session| work(&mut session.lookup(table.0)).map_err(|error| error.to_string()))
    }

    /// Whether the receipts of any of the tables have an entry that `filter` selects.
    pub fn has_entry(&self, filter: &Filter) -> Result<bool> {
        self.with_session(|session| session.has_entry(filter))
    }

    /// Returns why a rollback would leave some of the changes made so far, if it would.
    pub fn why_irreversible(&self) -> Result<Option<RunError>> {
        let why = self.with_session(|session| Ok(session.check_reversible().err()))?;
        Ok(why.map(|why| self.run_error(&why)))
    }

    /// Ends the load of a table, and returns the number of rows that it accepted.
    pub fn finish(&self, table: TableId) -> Result<u64> {
        self.with_session(|session| session.finish(table.0))
    }
}

/// A run that is abandoned leaves no rows, staged tables or locks.
impl Drop for Database {
    fn drop(&mut self) {
        self.state().roll_back();
    }
}

impl State {
    fn session(&mut self, address: &Address) -> Result<&mut Session, String> {
        match &mut self.session {
            Some(session) => Ok(session),
            vacant => {
                let session = vacant.insert(Session::connect(address)?);
                session.begin(std::mem::take(&mut self.tables))?;
                Ok(session)
            }
        }
    }

    fn end(&mut self) -> Option<Session> {
        self.is_over = true;
        // A step holds its stage's context, and through that the database itself.
        self.commit_steps.clear();
        self.session.take()
    }

    fn roll_back(&mut self) {
        if let Some(session) = self.end() {
            session.roll_back();
        }
    }
}

#[cfg(all(test, feature = "sqlite"))]
mod tests {
    use super::*;
    use crate::batch::Type;
    use crate::io::Participant;

    #[test]
    fn a_database_that_is_dropped_leaves_nothing_and_can_be_loaded_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/test.db");
        let load = || {
            let database = Database::new(Address::parse(&format!("sqlite:{}", path.display()), None).unwrap(), None);
            let table = database.add(Table {
                schema: None,
                name: "t".to_owned(),
                columns: vec![TableColumn { name: "n".to_owned(), kind: Type::Int, definition: None }],
                clearing: Clearing::Nothing,
                upserts: false,
                takes_changes: false,
                history: None,
                key: vec![0],
                indexes: Vec::new(),
                id: None,
                options: None,
                batch_rows: 1,
                is_trial: false,
            });
            let column = Arc::new(Column::from_ints(Type::Int, vec![1]));
            database.load(table, &[column], &[0], &[], OnReject::KeepOthers, &mut Rejects::new("")).unwrap();
            database
        };
        drop(load());
        assert!(!folder.path().join("new").exists());
        assert_eq!(load().commit().unwrap()[0].rows, 1);
    }
}
