//! PostgreSQL. Rows go by `COPY` under a savepoint, or by `INSERT` to upsert.

use std::error::Error as _;
use std::io::Write;
use std::sync::Arc;

use ahash::AHashMap;
use postgres::config::SslMode;
use postgres::{Client, Config, Error, SimpleQueryMessage, Statement};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::driver::{Driver, Insertion, PATIENCE, Refusal, row_after};
use super::engine::tabulate;
use super::{Address, Engine};
use crate::batch::Column;

/// SQLSTATEs that are about rows: one key twice in an upsert, data, constraints, a view's check, a value too large for an
/// index, and a trigger's `RAISE`.
const REFUSALS: [&str; 6] = ["21", "22", "23", "44", "54000", "P0001"];

struct Postgres {
    client: Client,
    copies: AHashMap<String, Statement>,
    savepoint: Savepoint,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Savepoint {
    None,
    Behind,
    Current,
}

fn words(error: Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(own), _) => {
            own.detail().map_or(own.message().to_owned(), |detail| format!("{}: {detail}", own.message()))
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

fn trusted(address: &Address) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &address.root_certificate {
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        None if address.uses_tls => rustls_native_certs::load_native_certs().certs,
        None => Vec::new(),
    });
    Ok(roots)
}

#[allow(deprecated, reason = "the provider that replaces ring is a far larger C build")]
pub fn connect(address: &Address) -> Result<Box<dyn Driver>, String> {
    let mut config = Config::new();
    config.host(address.socket.as_ref().unwrap_or(&address.host)).port(address.port).dbname(&address.database);
    config.ssl_mode(if address.uses_tls { SslMode::Require } else { SslMode::Disable });
    config.application_name("stagerun").connect_timeout(PATIENCE).keepalives_idle(2 * PATIENCE);
    address.user.iter().for_each(|user| _ = config.user(user));
    address.password.iter().for_each(|password| _ = config.password(password));
    let tls = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(trusted(address)?)
        .with_no_client_auth();
    let mut client = config.connect(MakeRustlsConnect::new(tls)).map_err(words)?;
    client.batch_execute(&format!("SET lock_timeout = {}", PATIENCE.as_millis())).map_err(words)?;
    Ok(Box::new(Postgres { client, copies: AHashMap::new(), savepoint: Savepoint::None }))
}

impl Postgres {
    fn copy(&mut self, into: &Insertion, columns: &[Arc<Column>], rows: &[u32]) -> Result<(), Error> {
        let sql = format!("COPY {} ({}) FROM STDIN", into.table, into.columns);
        if !self.copies.contains_key(&sql) {
            self.copies.insert(sql.clone(), self.client.prepare(&sql)?);
        }
        let (mut writer, mut lines) = (self.client.copy_in(&self.copies[&sql])?, Vec::new());
        // In parts, so that the server starts on the first while the next is spelt.
        for rows in rows.chunks(512) {
            lines.clear();
            tabulate(columns, rows, &mut lines);
            if writer.write_all(&lines).and_then(|()| writer.flush()).is_err() {
                break;
            }
        }
        writer.finish().map(drop)
    }
}

impl Driver for Postgres {
    fn execute(&mut self, sql: &str) -> Result<(), String> {
        if self.savepoint == Savepoint::Current {
            self.savepoint = Savepoint::Behind;
        }
        self.client.batch_execute(sql).map_err(words)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, String> {
        let texts = |message: SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|column| row.get(column).unwrap_or_default().to_owned()).collect())
            }
            _ => None,
        };
        Ok(self.client.simple_query(sql).map_err(words)?.into_iter().filter_map(texts).collect())
    }

    fn insert(&mut self, into: &Insertion, columns: &[Arc<Column>], rows: &[u32]) -> Result<Option<Refusal>, String> {
        match std::mem::replace(&mut self.savepoint, Savepoint::Behind) {
            Savepoint::None => self.execute("SAVEPOINT rows")?,
            Savepoint::Behind => self.execute("RELEASE rows; SAVEPOINT rows")?,
            Savepoint::Current => {}
        }
        let result = match into.on_conflict.is_empty() {
            true => self.copy(into, columns, rows),
            false => self.client.batch_execute(&into.with_values(Engine::Postgres, columns, rows)),
        };
        let Err(error) = result else { return Ok(None) };
        let Some(own) =
            error.as_db_error().filter(|own| REFUSALS.iter().any(|start| own.code().code().starts_with(start)))
        else {
            return Err(words(error));
        };
        // The context is `COPY table, line 3, column name: "value"`, in the server's language.
        let context =
            own.where_().and_then(|text| text.lines().find(|line| line.starts_with("COPY "))).unwrap_or_default();
        let place = context.split(": \"").next().unwrap_or_default();
        let column = own.column().or(place.split_once(", column ").map(|(_, name)| name)).map(str::to_owned);
        let row = row_after(place.split(", column ").next().unwrap_or_default(), ", line ");
        self.execute("ROLLBACK TO rows")?;
        self.savepoint = Savepoint::Current;
        Ok(Some(Refusal { message: words(error), row, keeps_earlier: false, column }))
    }
}
