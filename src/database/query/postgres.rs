//! Queries in PostgreSQL. `COPY` takes no parameters, so rows come from a prepared statement, in the binary format.

use std::error::Error as StdError;

use bytes::BytesMut;
use postgres::Error;
use postgres::error::SqlState;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::{Format, FromSql, IsNull, ToSql, Type as PostgresType, to_sql_checked};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::postgres_values::Wire;
use super::{Cancel, Client, QueryError, Statement, check_names};
use crate::batch::Type;
use crate::database::Address;
use crate::database::postgres::{error_message, open};
use crate::database::postgres_tls::client_config;
use crate::format::RowWriter;

type ConversionError = Box<dyn StdError + Sync + Send>;

struct Postgres(postgres::Client);

pub fn connect(address: &Address) -> Result<Box<dyn Client>, String> {
    let mut client = open(address)?;
    // The transaction is never committed.
    client.batch_execute("BEGIN READ ONLY").map_err(error_message)?;
    Ok(Box::new(Postgres(client)))
}

impl From<Error> for QueryError {
    fn from(error: Error) -> QueryError {
        let undefined = error.as_db_error().filter(|error| *error.code() == SqlState::UNDEFINED_TABLE);
        let missing_table = undefined.and_then(|error| error.message().split(['"', '»', '«']).nth(1));
        QueryError { missing_table: missing_table.map(|name| name.trim().to_owned()), message: error_message(error) }
    }
}

impl Postgres {
    /// Returns the statement, and the names of its columns.
    fn prepare(&mut self, statement: &Statement) -> Result<(postgres::Statement, Vec<String>), QueryError> {
        let prepared = self.0.prepare(&statement.sql)?;
        let names: Vec<String> = prepared.columns().iter().map(|column| column.name().to_owned()).collect();
        check_names(&names)?;
        statement.check_placeholders(prepared.params().len())?;
        Ok((prepared, names))
    }
}

impl Client for Postgres {
    fn describe(&mut self, statement: &Statement) -> Result<Vec<(String, Type)>, QueryError> {
        let (prepared, names) = self.prepare(statement)?;
        let columns = names.into_iter().zip(prepared.columns());
        columns.map(|(name, column)| Ok((name, Wire::of(column)?.kind(column.type_modifier())))).collect()
    }

    fn fetch(&mut self, statement: &Statement, out: &mut RowWriter<'_>) -> Result<(), QueryError> {
        let (prepared, names) = self.prepare(statement)?;
        let wires = prepared.columns().iter().map(Wire::of).collect::<Result<Vec<_>, _>>()?;
        out.header(&names);
        let mut rows = self.0.query_raw(&prepared, statement.values.iter().map(|value| Literal(value)))?;
        let mut scratch = Vec::new();
        while let Some(row) = rows.next()? {
            for (position, wire) in wires.iter().enumerate() {
                match row.try_get(position)? {
                    None => out.null(),
                    Some(Raw(bytes)) => wire
                        .write(bytes, &mut scratch, out)
                        .ok_or_else(|| format!("the server sent a malformed value for `{}`", names[position]))?,
                }
            }
            if !out.end_row() {
                break;
            }
        }
        Ok(())
    }

    fn canceller(&self, address: &Address) -> Cancel {
        let token = self.0.cancel_token();
        let tls = address.tls.clone();
        Box::new(move || _ = client_config(&tls).map(|config| token.cancel_query(MakeRustlsConnect::new(config))))
    }
}

/// A parameter that is sent as text, which the server reads as the type that its place calls for.
#[derive(Debug)]
struct Literal<'a>(&'a str);

impl ToSql for Literal<'_> {
    fn to_sql(&self, _: &PostgresType, out: &mut BytesMut) -> Result<IsNull, ConversionError> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &PostgresType) -> bool {
        true
    }

    fn encode_format(&self, _: &PostgresType) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

/// A value as the server sent it.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &PostgresType, bytes: &'a [u8]) -> Result<Raw<'a>, ConversionError> {
        Ok(Raw(bytes))
    }

    fn accepts(_: &PostgresType) -> bool {
        true
    }
}
