//! MySQL and MariaDB.
//!
//! `LOAD DATA LOCAL` turns errors into warnings and goes on, so a statement that gives any is undone. Short stretches
//! go by `INSERT`, whose errors can be trusted. So does everything if the server has `local_infile` off.

use std::io::Write;
use std::sync::Arc;

use mysql::prelude::Queryable;
use mysql::{Conn, Error, LocalInfileHandler, OptsBuilder, Row, SslOpts};

use super::driver::{Driver, Insertion, PATIENCE, Refusal, row_after};
use super::engine::tabulate;
use super::{Address, Engine};
use crate::batch::Column;

const FEWEST_FOR_BULK: usize = 512;
/// Errors about a row's values whose SQLSTATE does not say so: cut, incorrect, in no partition, against a check.
const DATA_ERRORS: [u16; 5] = [1265, 1366, 1526, 3819, 3854];
/// Warnings that are not about a row: deprecated syntax, and a statement that is unsafe to log.
const HARMLESS: [u16; 3] = [1287, 1681, 1592];
/// From the subquery that keeps an upsert off the wrong row.
const OTHER_KEY: u16 = 1242;

struct Mysql {
    connection: Conn,
    may_bulk_load: bool,
    /// Whether the savepoint is where the transaction now stands.
    is_saved: bool,
}

fn words(error: Error) -> String {
    match error {
        Error::MySqlError(error) => error.message,
        Error::IoError(error) => error.to_string(),
        Error::DriverError(error) => error.to_string(),
        Error::CodecError(error) => error.to_string(),
        other => other.to_string(),
    }
}

pub fn connect(address: &Address) -> Result<Box<dyn Driver>, String> {
    let settings = format!(
        "SET NAMES utf8mb4, sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', sql_notes = 1, \
         max_error_count = 65535, autocommit = 1, lock_wait_timeout = {}",
        PATIENCE.as_secs()
    );
    let options = OptsBuilder::new()
        .ip_or_hostname(Some(&address.host))
        .tcp_port(address.port)
        .socket(address.socket.as_ref())
        .prefer_socket(false)
        .user(address.user.as_ref())
        .pass(address.password.as_ref())
        .db_name(Some(&address.database))
        .ssl_opts(address.uses_tls.then(|| SslOpts::default().with_root_cert_path(address.root_certificate.clone())))
        .tcp_connect_timeout(Some(PATIENCE))
        .tcp_keepalive_time_ms(Some(60_000))
        .init(vec![settings]);
    let mut connection = Conn::new(options).map_err(words)?;
    let may_bulk_load = connection.query_first("SELECT @@local_infile").map_err(words)? == Some(true);
    Ok(Box::new(Mysql { connection, may_bulk_load, is_saved: false }))
}

impl Mysql {
    /// The server gets these rows, whichever file it asks for.
    fn bulk_load(&mut self, into: &Insertion, columns: &[Arc<Column>], rows: &[u32]) -> Result<(), Error> {
        let mut lines = Vec::new();
        tabulate(columns, rows, &mut lines);
        self.connection.set_local_infile_handler(Some(LocalInfileHandler::new(move |_, out| out.write_all(&lines))));
        let Insertion { table, columns, .. } = into;
        self.connection
            .query_drop(format!("LOAD DATA LOCAL INFILE 'rows' INTO TABLE {table} CHARACTER SET utf8mb4 ({columns})"))
    }

    fn first_warning(&mut self) -> Result<Option<String>, String> {
        let warnings: Vec<(String, u16, String)> = self.connection.query("SHOW WARNINGS").map_err(words)?;
        Ok(warnings.into_iter().find(|(_, code, _)| !HARMLESS.contains(code)).map(|(.., message)| message))
    }
}

impl Driver for Mysql {
    fn execute(&mut self, sql: &str) -> Result<(), String> {
        self.is_saved = false;
        self.connection.query_drop(sql).map_err(words)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, String> {
        let texts = |row: Row| {
            (0..row.len()).map(|column| row.get_opt(column).and_then(Result::ok).unwrap_or_default()).collect()
        };
        self.connection.query_map(sql, texts).map_err(words)
    }

    fn insert(&mut self, into: &Insertion, columns: &[Arc<Column>], rows: &[u32]) -> Result<Option<Refusal>, String> {
        if !self.is_saved {
            self.execute("SAVEPOINT rows_")?;
        }
        let is_bulk = self.may_bulk_load && into.on_conflict.is_empty() && rows.len() >= FEWEST_FOR_BULK;
        let result = match is_bulk {
            true => self.bulk_load(into, columns, rows),
            false => self.connection.query_drop(into.with_values(Engine::Mysql, columns, rows)),
        };
        let message = match result {
            Ok(()) => {
                let warning = if self.connection.warnings() > 0 { self.first_warning()? } else { None };
                self.is_saved = false;
                let Some(warning) = warning else { return Ok(None) };
                self.execute("ROLLBACK TO SAVEPOINT rows_")?;
                warning
            }
            Err(Error::MySqlError(error)) if error.code == OTHER_KEY => {
                "a row with another key has the same value in a unique column".to_owned()
            }
            Err(Error::MySqlError(error))
                if ["22", "23", "44", "45"].iter().any(|class| error.state.starts_with(class))
                    || DATA_ERRORS.contains(&error.code) =>
            {
                error.message
            }
            Err(error) => return Err(words(error)),
        };
        self.is_saved = true;
        let place = message.rsplit_once(" at row ").filter(|(_, number)| number.parse::<usize>().is_ok());
        Ok(Some(Refusal {
            // What a bulk load says is only a warning, and a row gets the error.
            row: place.and_then(|_| row_after(&message, " at row ")).filter(|_| !is_bulk),
            message: place.map_or(message.as_str(), |(words, _)| words).to_owned(),
            ..Refusal::default()
        }))
    }
}
