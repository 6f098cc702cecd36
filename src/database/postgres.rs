//! PostgreSQL. Rows go by `COPY` under a savepoint, or by `INSERT` where `COPY` cannot do the same.

use std::error::Error as _;
use std::io::Write;
use std::sync::Arc;

use ahash::AHashMap;
use postgres::config::SslMode;
use postgres::error::{DbError, SqlState};
use postgres::{Client, Config, Error, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::driver::{Answer, AttemptError, Driver, Refusal, TIMEOUT, row_after};
use super::engine::write_bulk_rows;
use super::insertion::Insertion;
use super::postgres_tls::client_config;
use super::{Address, Engine};
use crate::batch::Column;
use crate::diagnostic::shown_database_error;

/// SQLSTATEs that are about rows: one key twice in an upsert, data, constraints, a view's check, a value too large for an
/// index, and a trigger's `RAISE`.
const REFUSAL_STATES: [&str; 6] = ["21", "22", "23", "44", "54000", "P0001"];
/// SQLSTATEs that the table's other rows may cause: a unique index, an exclusion constraint, and a trigger's `RAISE`.
const CONFLICT_STATES: [&str; 3] = ["23505", "23P01", "P0001"];
/// SQLSTATEs whose messages never hold a value. They are about logins and connections, privileges, missing objects, locks,
/// and the server's resources.
const VALUELESS_STATES: [&str; 11] = ["08", "28", "3D", "3F", "42501", "42703", "42P01", "40P01", "55P03", "53", "57"];

struct Postgres {
    client: Client,
    /// The prepared `COPY` statements, by their SQL.
    copies: AHashMap<String, Statement>,
    savepoint: Savepoint,
}

/// Where the savepoint stands in the transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Savepoint {
    None,
    /// Statements have run since the savepoint was set.
    Behind,
    /// Nothing has changed since the savepoint was set.
    Current,
}

fn with_detail(error: &DbError) -> String {
    error.detail().map_or(error.message().to_owned(), |detail| format!("{}: {detail}", error.message()))
}

pub fn error_message(error: Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(db_error), _) => match db_error.code().code() {
            state if VALUELESS_STATES.iter().any(|start| state.starts_with(start)) => with_detail(db_error),
            state => shown_database_error(with_detail(db_error), state),
        },
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// Row security shares its SQLSTATE with a missing privilege, so it is known by the server's function that checks it.
fn is_about_rows(error: &DbError) -> bool {
    REFUSAL_STATES.iter().any(|start| error.code().code().starts_with(start))
        || error.routine() == Some("ExecWithCheckOptions")
}

/// Logs in, and starts a session in UTC.
pub fn open(address: &Address) -> Result<Client, String> {
    let quoted = |value: &str| value.replace('\\', "\\\\").replace('\'', "\\'");
    let settings: Vec<String> =
        address.settings.iter().map(|(key, value)| format!("{key}='{}'", quoted(value))).collect();
    let mut config: Config =
        format!("application_name=stagerun {}", settings.join(" ")).parse().map_err(error_message)?;
    config.host(address.socket.as_ref().unwrap_or(&address.host)).port(address.port).dbname(&address.database);
    config.keepalives_idle(2 * TIMEOUT).ssl_mode(match &address.tls {
        tls if tls.is_optional() => SslMode::Prefer,
        tls if tls.is_on() => SslMode::Require,
        _ => SslMode::Disable,
    });
    if let Some(user) = &address.user {
        config.user(user);
    }
    if let Some(password) = &address.password {
        config.password(password);
    }
    let mut client = config.connect(MakeRustlsConnect::new(client_config(&address.tls)?)).map_err(error_message)?;
    client
        .batch_execute(&format!("SET TimeZone = 'UTC'; SET lock_timeout = {}", TIMEOUT.as_millis()))
        .map_err(error_message)?;
    Ok(client)
}

pub fn connect(address: &Address) -> Result<Box<dyn Driver>, String> {
    Ok(Box::new(Postgres { client: open(address)?, copies: AHashMap::new(), savepoint: Savepoint::None }))
}

impl Postgres {
    fn answer(&mut self, sql: &str) -> Result<Answer, Error> {
        let mut answer = Answer::default();
        for message in self.client.simple_query(sql)? {
            match message {
                SimpleQueryMessage::Row(row) => answer
                    .rows
                    .push((0..row.len()).map(|column| row.get(column).unwrap_or_default().to_owned()).collect()),
                SimpleQueryMessage::CommandComplete(rows) => answer.changed += rows,
                _ => {}
            }
        }
        Ok(answer)
    }

    /// Runs statements, and returns the number of rows that they changed or found.
    fn count(&mut self, sql: &str) -> Result<u64, Error> {
        Ok(self.answer(sql)?.changed)
    }

    /// Counts the rows that the transaction has put into child tables. A row that a trigger routes to a child table is
    /// reported as skipped, though it is stored.
    fn routed_rows(&mut self, insertion: &Insertion) -> Result<u64, Error> {
        if !insertion.relation.routes_rows {
            return Ok(0);
        }
        let children: Vec<String> =
            insertion.relation.bases.iter().map(|table| Engine::Postgres.quote_text(table)).collect();
        let sql = format!(
            "SELECT sum(pg_stat_get_xact_tuples_inserted(heir))::bigint FROM unnest(ARRAY[{}]::regclass[]) heir",
            children.join(", ")
        );
        Ok(self.client.query_one(&sql, &[])?.try_get::<_, i64>(0)?.unsigned_abs())
    }

    /// Sends the rows, and returns whether the table has them all.
    fn store(&mut self, insertion: &Insertion, columns: &[Arc<Column>], rows: &[u32]) -> Result<bool, Error> {
        let routed_before = self.routed_rows(insertion)?;
        let stored = if insertion.relation.checks_per_statement {
            let statements: Vec<String> = rows.chunks(1).map(|row| insertion.with_values(columns, row)).collect();
            self.count(&statements.join(";"))?
        } else if insertion.supports_bulk {
            self.copy(insertion, columns, rows)?
        } else {
            self.count(&insertion.with_values(columns, rows))?
        };
        let stored = stored + self.routed_rows(insertion)?.saturating_sub(routed_before);
        Ok(match rows {
            _ if stored >= rows.len() as u64 || !insertion.relation.has_triggers => true,
            // An update that is skipped because it would change nothing has lost nothing.
            &[row] if insertion.upserts() => self.count(&insertion.search(columns, row)).is_ok_and(|found| found > 0),
            _ => false,
        })
    }

    fn undo(&mut self) -> Result<(), String> {
        self.execute("ROLLBACK TO rows")?;
        self.savepoint = Savepoint::Current;
        Ok(())
    }

    fn copy(&mut self, insertion: &Insertion, columns: &[Arc<Column>], rows: &[u32]) -> Result<u64, Error> {
        let sql = format!("COPY {} ({}) FROM STDIN", insertion.relation.sql, insertion.names());
        if !self.copies.contains_key(&sql) {
            self.copies.insert(sql.clone(), self.client.prepare(&sql)?);
        }
        let mut writer = self.client.copy_in(&self.copies[&sql])?;
        let mut lines = Vec::new();
        // The rows go in parts, so that the server works on one while the next is encoded.
        for rows in rows.chunks(512) {
            lines.clear();
            write_bulk_rows(columns, rows, &mut lines);
            if writer.write_all(&lines).and_then(|()| writer.flush()).is_err() {
                break;
            }
        }
        writer.finish()
    }
}

impl Driver for Postgres {
    fn execute(&mut self, sql: &str) -> Result<(), String> {
        if self.savepoint == Savepoint::Current {
            self.savepoint = Savepoint::Behind;
        }
        self.client.batch_execute(sql).map_err(error_message)
    }

    fn execute_if_allowed(&mut self, sql: &str) -> Result<bool, String> {
        match self.client.batch_execute(sql) {
            Err(error) if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => Ok(false),
            result => result.map(|()| true).map_err(error_message),
        }
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, String> {
        Ok(self.answer(sql).map_err(error_message)?.rows)
    }

    fn attempt(&mut self, sql: &str) -> Result<Answer, AttemptError> {
        // The caller's savepoint is older than that of `insert`, so releasing it or going back to it ends both.
        self.savepoint = Savepoint::None;
        self.answer(sql).map_err(|error| match error.as_db_error().filter(|error| is_about_rows(error)) {
            Some(db_error) => AttemptError::Refused(Refusal {
                column: db_error.column().map(str::to_owned),
                is_conflict: CONFLICT_STATES.contains(&db_error.code().code()),
                ..Refusal::new(with_detail(db_error))
            }),
            None => AttemptError::Failed(error_message(error)),
        })
    }

    fn insert(
        &mut self,
        insertion: &Insertion,
        columns: &[Arc<Column>],
        rows: &[u32],
    ) -> Result<Option<Refusal>, String> {
        match std::mem::replace(&mut self.savepoint, Savepoint::Behind) {
            Savepoint::None => self.execute("SAVEPOINT rows")?,
            Savepoint::Behind => self.execute("RELEASE rows; SAVEPOINT rows")?,
            Savepoint::Current => {}
        }
        let error = match self.store(insertion, columns, rows) {
            Ok(true) => return Ok(None),
            Ok(false) => {
                self.undo()?;
                return Ok(Some(Refusal::skipped()));
            }
            Err(error) => error,
        };
        let Some(db_error) = error.as_db_error().filter(|error| is_about_rows(error)) else {
            return Err(error_message(error));
        };
        // The context is `COPY table, line 3, column name: "value"`, in the server's language.
        let context =
            db_error.where_().and_then(|text| text.lines().find(|line| line.starts_with("COPY "))).unwrap_or_default();
        let place = context.split(": \"").next().unwrap_or_default();
        let column = db_error.column().or(place.split_once(", column ").map(|(_, name)| name)).map(str::to_owned);
        let row = row_after(place.split(", column ").next().unwrap_or_default(), ", line ");
        let is_conflict = CONFLICT_STATES.contains(&db_error.code().code());
        self.undo()?;
        Ok(Some(Refusal { message: with_detail(db_error), row, keeps_earlier: false, column, is_conflict }))
    }

    /// Savepoints nest, so that of `insert` is released first.
    fn control_savepoint(&mut self, sql: &str) -> Result<(), String> {
        if std::mem::replace(&mut self.savepoint, Savepoint::None) != Savepoint::None {
            self.execute("RELEASE rows")?;
        }
        self.execute(sql)
    }
}
