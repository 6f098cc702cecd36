//! MySQL and MariaDB.
//!
//! `LOAD DATA LOCAL` turns errors into warnings and goes on, so a statement with a warning is undone, unless
//! [`ignoring`] can account for each. Short batches go by `INSERT`, whose errors can be trusted. So do rows for which
//! `LOAD DATA` would store something else, and everything if the server has `local_infile` off.

mod ignoring;

use std::io::Write;
use std::sync::Arc;

use mysql::prelude::Queryable;
use mysql::{ClientIdentity, Conn, DriverError, Error, LocalInfileHandler, MySqlError, OptsBuilder, Row, SslOpts};

use super::Address;
use super::driver::{Answer, AttemptError, Driver, Refusal, TIMEOUT, row_after};
use super::engine::write_bulk_rows;
use super::insertion::{Field, Insertion};
use super::skipping::MAX_PIECE_ROWS;
use super::tls::Verification;
use crate::batch::Column;
use crate::diagnostic::shown_database_error;

const MIN_BULK_ROWS: usize = 512;
/// Errors about a row's values whose SQLSTATE does not say so: cut, incorrect, in no partition, against a check or
/// a view's condition, and a trigger's `SIGNAL`.
const DATA_ERRORS: [u16; 10] = [1265, 1300, 1366, 1369, 1526, 1644, 1977, 3819, 3854, 3988];
/// The errors for comparing a column with text that its character set lacks.
const COLLATION_ERRORS: [u16; 3] = [1267, 1270, 1271];
/// Warnings that are not about a row: deprecated syntax, and a statement that is unsafe to log.
const HARMLESS_WARNINGS: [u16; 3] = [1287, 1681, 1592];
/// The error from the subquery that keeps an upsert from updating a row with another key.
const OTHER_KEY_ERROR: u16 = 1242;
/// The errors that the table's other rows may cause: two for a duplicate, a trigger's `SIGNAL`, and the one above.
const CONFLICT_ERRORS: [u16; 4] = [1062, 1586, 1644, OTHER_KEY_ERROR];
/// The errors for a missing privilege on a database, a table or a column.
const DENIED_ERRORS: [u16; 3] = [1044, 1142, 1143];
/// The errors whose messages never hold a value. They are about logins and connections, privileges, missing tables and
/// columns, locks, and a full table.
const VALUELESS_ERRORS: [u16; 14] =
    [1040, 1044, 1045, 1049, 1130, 1698, 3159, 1142, 1143, 1054, 1146, 1205, 1213, 1114];
/// The warning that a rollback has left changes in a table without transactions.
const INCOMPLETE_ROLLBACK_WARNING: u16 = 1196;

struct Mysql {
    connection: Conn,
    may_bulk_load: bool,
    /// Whether the server can say which row an error or a warning is about.
    numbers_rows: bool,
    /// Whether a bulk load may be left to skip rows. It is cleared if their numbers could not be confirmed.
    may_bulk_skip: bool,
    /// The server closes the connection on a longer statement.
    max_packet: usize,
    /// Whether the savepoint is where the transaction now stands.
    is_at_savepoint: bool,
}

pub fn error_message(error: Error) -> String {
    match error {
        Error::MySqlError(error) if VALUELESS_ERRORS.contains(&error.code) => error.message,
        Error::MySqlError(error) => shown_database_error(error.message, error.code),
        Error::IoError(error) => error.to_string(),
        Error::DriverError(error) => error.to_string(),
        Error::CodecError(error) => error.to_string(),
        other => other.to_string(),
    }
}

fn is_about_rows(error: &MySqlError) -> bool {
    ["22", "23", "44", "45"].iter().any(|class| error.state.starts_with(class)) || DATA_ERRORS.contains(&error.code)
}

fn texts(row: Row) -> Vec<String> {
    (0..row.len()).map(|column| row.get_opt(column).and_then(Result::ok).unwrap_or_default()).collect()
}

/// Logs in, and starts a session in UTC.
pub fn open(address: &Address) -> Result<Conn, String> {
    // From version 11.6.2, MariaDB would otherwise fail a locking read of receipts that another run has just written.
    let settings = format!(
        "SET NAMES utf8mb4, sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', sql_notes = 1, \
         autocommit = 1, time_zone = '+00:00', foreign_key_checks = 1, unique_checks = 1, \
         lock_wait_timeout = {0}, innodb_lock_wait_timeout = {0} /*M!110602 , innodb_snapshot_isolation = 0 */ \
         /*M!100700 , max_error_count = {MAX_PIECE_ROWS} */",
        TIMEOUT.as_secs()
    );
    let options = OptsBuilder::new()
        .ip_or_hostname(Some(&address.host))
        .tcp_port(address.port)
        .socket(address.socket.as_ref())
        .prefer_socket(false)
        .user(address.user.as_ref())
        .pass(address.password.as_ref())
        .db_name(Some(&address.database))
        .tcp_keepalive_time_ms(Some(60_000))
        .init(vec![settings]);
    let tls = &address.tls;
    let identity = tls.certificate.clone().zip(tls.key.clone());
    let ssl = SslOpts::default()
        .with_root_cert_path(tls.root_certificate.clone())
        .with_client_identity(identity.map(|(certificate, key)| ClientIdentity::new(certificate, key)))
        .with_danger_skip_domain_validation(tls.verification() != Verification::Everything)
        .with_danger_accept_invalid_certs(tls.verification() == Verification::Nothing);
    let connected = match Conn::new(options.clone().ssl_opts(tls.is_on().then_some(ssl))) {
        Err(Error::DriverError(DriverError::TlsNotSupported)) if tls.is_optional() => Conn::new(options),
        connected => connected,
    };
    connected.map_err(error_message)
}

pub fn connect(address: &Address) -> Result<Box<dyn Driver>, String> {
    let mut connection = open(address)?;
    // A bulk load is judged by its warnings, and MySQL lets only an administrator change how many are kept.
    let limits = "SELECT @@local_infile AND @@max_error_count >= 64, @@max_allowed_packet, FALSE /*M!100700 OR TRUE */";
    let limits = connection.query_first(limits).map_err(error_message)?;
    let (may_bulk_load, max_packet, numbers_rows) = limits.ok_or("the server does not give its settings")?;
    Ok(Box::new(Mysql {
        connection,
        may_bulk_load,
        numbers_rows,
        may_bulk_skip: true,
        max_packet,
        is_at_savepoint: false,
    }))
}

impl Mysql {
    /// Returns the rows as text for `LOAD DATA`, if that treats them as `INSERT` would.
    fn bulk_lines(&self, insertion: &Insertion, columns: &[Arc<Column>], rows: &[u32]) -> Option<Vec<u8>> {
        let lacks_value = |(field, column): (&Field, &Arc<Column>)| {
            field.stored.is_required && rows.iter().any(|&row| column.is_null(row as usize))
        };
        if !self.may_bulk_load
            || !insertion.supports_bulk
            || rows.len() < MIN_BULK_ROWS
            || insertion.fields.iter().zip(columns).any(lacks_value)
        {
            return None;
        }
        let mut lines = Vec::new();
        write_bulk_rows(columns, rows, &mut lines);
        // Quoting a row for a statement makes it three times as long at most.
        let longest = self.max_packet.saturating_sub(insertion.head().len()) / 4;
        let is_short = lines.len() < longest || lines.split(|&byte| byte == b'\n').all(|line| line.len() < longest);
        is_short.then_some(lines)
    }

    /// Runs `LOAD DATA`. The server gets `lines` whichever file it asks for, so it cannot read a local file.
    fn bulk_load(&mut self, insertion: &Insertion, lines: Vec<u8>) -> Result<(), Error> {
        self.connection.set_local_infile_handler(Some(LocalInfileHandler::new(move |_, out| out.write_all(&lines))));
        self.connection.query_drop(format!(
            "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {} CHARACTER SET utf8mb4 ({})",
            insertion.relation.sql,
            insertion.names()
        ))
    }

    fn refuse_if_too_long(&self, statement: &str) -> Option<Refusal> {
        let limit = self.max_packet;
        (!self.fits_packet(statement))
            .then(|| Refusal::new(format!("it is over the server's max_allowed_packet of {limit} bytes")))
    }

    fn warnings(&mut self) -> Result<Vec<(u16, String)>, String> {
        if self.connection.warnings() == 0 {
            return Ok(Vec::new());
        }
        let without_level = |(_, code, message): (String, u16, String)| (code, message);
        self.connection.query_map("SHOW WARNINGS", without_level).map_err(error_message)
    }

    /// A packet starts with a byte for its command.
    fn fits_packet(&self, statement: &str) -> bool {
        statement.len() + 1 < self.max_packet
    }

    fn set_savepoint(&mut self) -> Result<(), String> {
        if self.is_at_savepoint { Ok(()) } else { self.execute("SAVEPOINT rows_") }
    }

    /// Goes back to the savepoint. It is an error if some changes remain, since they would be made again.
    fn undo(&mut self) -> Result<(), String> {
        self.execute("ROLLBACK TO SAVEPOINT rows_")?;
        if self.warnings()?.iter().any(|&(code, _)| code == INCOMPLETE_ROLLBACK_WARNING) {
            return Err(
                "rows must be taken back, but a trigger has written to a table that has no transactions, such \
                        as a MyISAM table; remove this run's rows from that table, and give it ENGINE=InnoDB"
                    .to_owned(),
            );
        }
        Ok(())
    }

    fn first_warning(&mut self) -> Result<Option<String>, String> {
        let mut warnings = self.warnings()?.into_iter();
        Ok(warnings.find(|(code, _)| !HARMLESS_WARNINGS.contains(code)).map(|(_, message)| message))
    }
}

impl Driver for Mysql {
    fn execute(&mut self, sql: &str) -> Result<(), String> {
        self.is_at_savepoint = false;
        self.connection.query_drop(sql).map_err(error_message)
    }

    fn execute_if_allowed(&mut self, sql: &str) -> Result<bool, String> {
        match self.connection.query_drop(sql) {
            Err(Error::MySqlError(error)) if DENIED_ERRORS.contains(&error.code) => Ok(false),
            result => result.map(|()| true).map_err(error_message),
        }
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, String> {
        self.connection.query_map(sql, texts).map_err(error_message)
    }

    fn attempt(&mut self, sql: &str) -> Result<Answer, AttemptError> {
        self.is_at_savepoint = false;
        if let Some(refusal) = self.refuse_if_too_long(sql) {
            return Err(AttemptError::Refused(refusal));
        }
        let rows = self.connection.query_map(sql, texts).map_err(|error| match error {
            Error::MySqlError(error) if is_about_rows(&error) || COLLATION_ERRORS.contains(&error.code) => {
                let is_conflict = CONFLICT_ERRORS.contains(&error.code);
                AttemptError::Refused(Refusal { is_conflict, ..Refusal::new(error.message) })
            }
            error => AttemptError::Failed(error_message(error)),
        })?;
        let changed = self.connection.affected_rows();
        match self.first_warning()? {
            Some(warning) => Err(AttemptError::Refused(Refusal::new(warning))),
            None => Ok(Answer { rows, changed }),
        }
    }

    fn insert(
        &mut self,
        insertion: &Insertion,
        columns: &[Arc<Column>],
        rows: &[u32],
    ) -> Result<Option<Refusal>, String> {
        self.set_savepoint()?;
        let lines = self.bulk_lines(insertion, columns, rows);
        let is_bulk = lines.is_some();
        let result = match lines {
            Some(lines) => self.bulk_load(insertion, lines),
            None => {
                let statement = insertion.with_values(columns, rows);
                if let Some(refusal) = self.refuse_if_too_long(&statement) {
                    return Ok(Some(refusal));
                }
                self.connection.query_drop(statement)
            }
        };
        let has_failed = result.is_err();
        let is_conflict = matches!(&result, Err(Error::MySqlError(error)) if CONFLICT_ERRORS.contains(&error.code));
        let message = match result {
            Ok(()) => {
                let has_skipped = !insertion.upserts() && self.connection.affected_rows() < rows.len() as u64;
                let warning = self.first_warning()?.or_else(|| has_skipped.then(|| Refusal::skipped().message));
                self.is_at_savepoint = false;
                let Some(warning) = warning else { return Ok(None) };
                warning
            }
            Err(Error::MySqlError(error)) if error.code == OTHER_KEY_ERROR => {
                "a row with another key has the same value in a unique column".to_owned()
            }
            Err(Error::MySqlError(error)) if is_about_rows(&error) => error.message,
            Err(error) => return Err(error_message(error)),
        };
        // The number would be that of a trigger's own statement, and for a few rows it saves nothing.
        let asks_for_row = has_failed && self.numbers_rows && !insertion.relation.requires_insert && rows.len() > 4;
        let failed_row = if asks_for_row { self.rows_of_conditions(&[1])?.pop().flatten() } else { None };
        // A statement that fails undoes itself, but only a rollback tells whether that holds for its triggers too.
        if !has_failed || insertion.relation.requires_insert {
            self.undo()?;
        }
        self.is_at_savepoint = true;
        let place = message.rsplit_once(" at row ").filter(|(_, number)| number.parse::<usize>().is_ok());
        Ok(Some(Refusal {
            // A bulk load only warns, so its row number is ignored. The rows are retried until an `INSERT` fails.
            row: place.and_then(|_| row_after(&message, " at row ")).or(failed_row).filter(|_| !is_bulk),
            message: place.map_or(message.as_str(), |(before, _)| before).to_owned(),
            is_conflict,
            ..Refusal::default()
        }))
    }

    fn insert_skipping(
        &mut self,
        insertion: &Insertion,
        columns: &[Arc<Column>],
        rows: &[u32],
    ) -> Result<Option<Vec<(u32, Refusal)>>, String> {
        self.insert_ignoring(insertion, columns, rows)
    }

    fn check_reversible(&mut self) -> Result<(), String> {
        self.execute("SAVEPOINT rows_")?;
        self.undo()
    }
}
