//! Queries in SQLite, where a column may hold values of any type, and an expression has no type at all.

use std::path::Path;

use rusqlite::types::{Type as StorageClass, Value, ValueRef};
use rusqlite::{Connection, Error, OpenFlags};

use super::{Cancel, Client, QueryError, Statement, check_names};
use crate::batch::{Decimal, Type};
use crate::database::Address;
use crate::database::driver::TIMEOUT;
use crate::database::sqlite::error_message;
use crate::format::RowWriter;

/// How many rows are looked at to find the type of a column that declares none.
const SAMPLE_ROWS: usize = 1000;

struct Sqlite {
    connection: Connection,
    /// A missing file is read as a database with no tables, so that the error can say which table is wanted.
    is_missing: bool,
}

pub fn connect(address: &Address) -> Result<Box<dyn Client>, String> {
    let is_missing = !Path::new(&address.database).try_exists().map_err(|error| error.to_string())?;
    // A connection that is opened read-only could not roll back what a killed load has left, and so could not read.
    let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_CREATE);
    let path = if is_missing { ":memory:" } else { &address.database };
    let connection = Connection::open_with_flags(path, flags).map_err(|error| error.to_string())?;
    connection.busy_timeout(TIMEOUT).map_err(|error| error.to_string())?;
    Ok(Box::new(Sqlite { connection, is_missing }))
}

impl From<Error> for QueryError {
    fn from(error: Error) -> QueryError {
        let message = match &error {
            Error::MultipleStatement => return QueryError::not_a_query(),
            Error::SqliteFailure(_, Some(message)) | Error::SqlInputError { msg: message, .. } => message.as_str(),
            _ => "",
        };
        let missing_table = message.strip_prefix("no such table: ").map(str::to_owned);
        QueryError { message: error_message(error), missing_table }
    }
}

impl Sqlite {
    /// Returns the statement with its values bound, and the names of its columns.
    fn prepare(&self, statement: &Statement) -> Result<(rusqlite::Statement<'_>, Vec<String>), QueryError> {
        self.connection.execute_batch("PRAGMA query_only = ON")?;
        let prepared = self.connection.prepare(&statement.sql).map_err(QueryError::from);
        if self.is_missing {
            let missing_table = prepared.err().and_then(|error| error.missing_table);
            return Err(QueryError { message: "the file does not exist".to_owned(), missing_table });
        }
        let mut prepared = prepared?;
        if !prepared.readonly() {
            return Err(QueryError::not_a_query());
        }
        let names: Vec<String> = prepared.column_names().map(str::to_owned).collect();
        check_names(&names)?;
        statement.check_placeholders(prepared.parameter_count())?;
        for (number, value) in (1..).zip(&statement.values) {
            prepared.raw_bind_parameter(number, typed(value))?;
        }
        Ok((prepared, names))
    }

    /// Asks for the types that a view of the query would have. Unlike those of a statement, they take in each `CAST`.
    fn declared_types(&self, sql: &str) -> Result<Vec<String>, Error> {
        self.connection.execute_batch("PRAGMA query_only = OFF")?;
        self.connection.execute(&format!("CREATE TEMP VIEW stagerun_query AS {sql}"), [])?;
        let mut columns = self.connection.prepare("SELECT type FROM pragma_table_info('stagerun_query', 'temp')")?;
        columns.query_map([], |row| row.get(0))?.collect()
    }
}

impl Client for Sqlite {
    fn describe(&mut self, statement: &Statement) -> Result<Vec<(String, Type)>, QueryError> {
        // A view cannot have placeholders, so SQLite spells the values for it. Not every query can be a view.
        let sql = self.prepare(statement)?.0.expanded_sql().unwrap_or_default();
        let declared = self.declared_types(&sql).unwrap_or_default();
        let (prepared, names) = self.prepare(statement)?;
        let mut kinds: Vec<Option<Type>> =
            (0..names.len()).map(|position| type_named(declared.get(position)?)).collect();
        if kinds.contains(&None) {
            let is_untyped: Vec<bool> = kinds.iter().map(Option::is_none).collect();
            infer_types(prepared, &names, &mut kinds)?;
            let is_guessed =
                |(kind, is_untyped): (&Option<Type>, bool)| is_untyped && kind.is_some_and(Type::is_number);
            statement.guessed_numbers.get_or_init(|| kinds.iter().zip(is_untyped).map(is_guessed).collect());
        }
        Ok(names.into_iter().zip(kinds.into_iter().map(|kind| kind.unwrap_or(Type::Text))).collect())
    }

    fn fetch(&mut self, statement: &Statement, out: &mut RowWriter<'_>) -> Result<(), QueryError> {
        let (mut prepared, names) = self.prepare(statement)?;
        out.header(&names);
        let guessed_numbers = statement.guessed_numbers.get().map_or(&[][..], Vec::as_slice);
        let mut rows = prepared.raw_query();
        while let Some(row) = rows.next()? {
            for position in 0..names.len() {
                match row.get_ref(position)? {
                    ValueRef::Null => out.null(),
                    ValueRef::Integer(int) => out.int(int),
                    ValueRef::Real(float) => out.float(float),
                    // The quotes keep a code such as `007` from passing for a number.
                    ValueRef::Text(text) if guessed_numbers.get(position) == Some(&true) => {
                        out.text(&[b"'", text, b"'"].concat())
                    }
                    ValueRef::Text(text) => out.text(text),
                    // These are rejected for their encoding, unless they are text that was stored as bytes.
                    ValueRef::Blob(bytes) => out.text(bytes),
                }
            }
            if !out.end_row() {
                break;
            }
        }
        Ok(())
    }

    fn canceller(&self, _: &Address) -> Cancel {
        let handle = self.connection.get_interrupt_handle();
        Box::new(move || handle.interrupt())
    }
}

/// Binds a value as a number if SQLite would turn that number back into the same text.
fn typed(value: &str) -> Value {
    let int = value.parse().ok().filter(|int: &i64| int.to_string() == value);
    let is_same =
        |float: &f64| value.len() <= 15 && float.abs() >= 1e-4 && float.is_finite() && float.to_string() == value;
    let real = || value.parse().ok().filter(is_same).map(Value::Real);
    int.map(Value::Integer).or_else(real).unwrap_or_else(|| Value::Text(value.to_owned()))
}

/// Reads a declared type by the words in it, as SQLite does. A view says `BLOB` of a column that has no type.
fn type_named(declared: &str) -> Option<Type> {
    let declared = declared.to_uppercase();
    let scale = declared.split_once(',').and_then(|(_, scale)| scale.trim_matches([' ', ')']).parse().ok());
    let kinds: [(&[&str], Type); 7] = [
        (&["BOOL"], Type::Bool),
        (&["DATETIME", "TIMESTAMP"], Type::Timestamp),
        (&["DATE"], Type::Date),
        (&["CHAR", "CLOB", "TEXT", "POINT", "INTERVAL"], Type::Text),
        (&["INT"], Type::Int),
        (&["REAL", "FLOA", "DOUB"], Type::Float),
        (&["DEC", "NUMERIC"], Type::Decimal(scale.filter(|&scale| scale <= Decimal::MAX_DIGITS))),
    ];
    kinds.into_iter().find(|(words, _)| words.iter().any(|word| declared.contains(word))).map(|(_, kind)| kind)
}

/// Gives each column that has no type that of its first values, unless those are all null.
fn infer_types(
    mut prepared: rusqlite::Statement<'_>,
    names: &[String],
    kinds: &mut [Option<Type>],
) -> Result<(), QueryError> {
    let untyped: Vec<usize> = (0..kinds.len()).filter(|&position| kinds[position].is_none()).collect();
    let mut rows = prepared.raw_query();
    for _ in 0..SAMPLE_ROWS {
        let Some(row) = rows.next()? else { break };
        for &position in &untyped {
            let name = &names[position];
            let found = match row.get_ref(position)?.data_type() {
                StorageClass::Null => continue,
                StorageClass::Integer => Type::Int,
                StorageClass::Real => Type::Float,
                StorageClass::Text => Type::Text,
                StorageClass::Blob => return Err(QueryError::unsupported_type(name, "BLOB", &format!("hex({name})"))),
            };
            kinds[position] = Some(kinds[position].map_or(found, |known| common_type(known, found)));
        }
    }
    Ok(())
}

/// A float cannot hold every integer, so a column that has both is a decimal.
fn common_type(known: Type, found: Type) -> Type {
    match (known, found) {
        _ if known == found => known,
        _ if known.is_number() && found.is_number() => Type::Decimal(None),
        _ => Type::Text,
    }
}
