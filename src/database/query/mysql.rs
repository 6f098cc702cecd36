//! Queries in MySQL and MariaDB.

use std::io::Write;

use mysql::consts::{ColumnFlags, ColumnType};
use mysql::prelude::Queryable;
use mysql::{Column, Conn, Error, Value as MysqlValue};

use super::{Cancel, Client, QueryError, Statement, check_names};
use crate::batch::calendar::{self, HOUR, MINUTE, SECOND};
use crate::batch::value_format::write_plain;
use crate::batch::{Type, Value};
use crate::database::mysql::{error_message, open};
use crate::database::{Address, Engine};
use crate::format::RowWriter;

const NO_SUCH_TABLE_ERROR: u16 = 1146;
/// These say that `GROUP_CONCAT` was cut, that a value was over `max_allowed_packet`, and that MariaDB stopped early, as
/// it does at `max_recursive_iterations`.
const INCOMPLETE_WARNINGS: [u16; 3] = [1260, 1301, 1931];
const BINARY_CHARACTER_SET: u16 = 63;
/// A column with more places is taken to hold decimals of any scale, as one that `load` creates for them does.
const MAX_FIXED_SCALE: u8 = 18;

/// By default the server hangs up on a client that takes no rows for a minute, as a stage does that reads another input
/// first. The other two limits would cut a value or the result short without an error.
const NO_LIMITS: &str =
    "SET net_write_timeout = 31536000, group_concat_max_len = 1073741824, sql_select_limit = 18446744073709551615";
const READ_ONLY: &str = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY";

struct Mysql(Conn);

pub fn connect(address: &Address) -> Result<Box<dyn Client>, String> {
    let mut connection = open(address)?;
    [NO_LIMITS, READ_ONLY].iter().try_for_each(|sql| connection.query_drop(sql)).map_err(error_message)?;
    Ok(Box::new(Mysql(connection)))
}

impl From<Error> for QueryError {
    fn from(error: Error) -> QueryError {
        let missing_table = match &error {
            Error::MySqlError(error) if error.code == NO_SUCH_TABLE_ERROR => {
                error.message.split('\'').nth(1).map(str::to_owned)
            }
            _ => None,
        };
        QueryError { message: error_message(error), missing_table }
    }
}

impl Mysql {
    fn prepare(&mut self, statement: &Statement) -> Result<mysql::Statement, QueryError> {
        let prepared = self.0.prep(&statement.sql)?;
        check_names(&names_of(&prepared.columns()))?;
        statement.check_placeholders(prepared.num_params().into())?;
        Ok(prepared)
    }

    /// Fails if the server has left rows or values out of the last result, of which it only warns.
    fn check_warnings(&mut self) -> Result<(), QueryError> {
        let warnings: Vec<(String, u16, String)> = self.0.query("SHOW WARNINGS")?;
        match warnings.iter().find(|(_, code, _)| INCOMPLETE_WARNINGS.contains(code)) {
            Some((_, _, message)) => Err(format!("the server has cut the result short: {message}").into()),
            None => Ok(()),
        }
    }
}

impl Client for Mysql {
    fn describe(&mut self, statement: &Statement) -> Result<Vec<(String, Type)>, QueryError> {
        let columns = self.prepare(statement)?.columns();
        columns.iter().map(|column| Ok((column.name_str().into_owned(), type_of(column)?))).collect()
    }

    fn fetch(&mut self, statement: &Statement, out: &mut RowWriter<'_>) -> Result<(), QueryError> {
        let prepared = self.prepare(statement)?;
        let rows = self.0.exec_iter(prepared, statement.values.clone())?;
        let columns = rows.columns().as_ref().to_vec();
        let kinds = columns.iter().map(type_of).collect::<Result<Vec<_>, _>>()?;
        out.header(&names_of(&columns));
        for row in rows {
            let row = row?;
            for (position, &kind) in kinds.iter().enumerate() {
                write_value(row.as_ref(position).unwrap_or(&MysqlValue::NULL), kind, out);
            }
            if !out.end_row() {
                return Ok(());
            }
        }
        self.check_warnings()
    }

    fn canceller(&self, address: &Address) -> Cancel {
        let address = address.clone();
        let kill = format!("KILL QUERY {}", self.0.connection_id());
        Box::new(move || _ = open(&address).map(|mut connection| connection.query_drop(&kill)))
    }
}

fn names_of(columns: &[Column]) -> Vec<String> {
    columns.iter().map(|column| column.name_str().into_owned()).collect()
}

fn type_of(column: &Column) -> Result<Type, QueryError> {
    use ColumnType::*;
    let unsupported = |kind: &str, function: &str, suffix: &str| {
        let name = column.name_str();
        let cast = format!("{function}({}{suffix})", Engine::Mysql.quote_name(&name));
        Err(QueryError::unsupported_type(&name, kind, &cast))
    };
    Ok(match column.column_type() {
        // `BOOLEAN` is another name for `TINYINT(1)`.
        MYSQL_TYPE_TINY if column.column_length() == 1 => Type::Bool,
        MYSQL_TYPE_LONGLONG if column.flags().contains(ColumnFlags::UNSIGNED_FLAG) => Type::Decimal(Some(0)),
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG => Type::Int,
        MYSQL_TYPE_YEAR => Type::Int,
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => Type::Float,
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            Type::Decimal(Some(column.decimals()).filter(|&scale| scale <= MAX_FIXED_SCALE))
        }
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Type::Date,
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => Type::Timestamp,
        MYSQL_TYPE_TIME | MYSQL_TYPE_JSON | MYSQL_TYPE_NULL => Type::Text,
        MYSQL_TYPE_BIT => return unsupported("BIT", "CAST", " AS UNSIGNED"),
        MYSQL_TYPE_GEOMETRY => return unsupported("GEOMETRY", "ST_AsText", ""),
        _ if column.character_set() == BINARY_CHARACTER_SET => return unsupported("BINARY or BLOB", "HEX", ""),
        _ => Type::Text,
    })
}

fn write_value(value: &MysqlValue, kind: Type, out: &mut RowWriter<'_>) {
    match *value {
        MysqlValue::NULL => out.null(),
        MysqlValue::Bytes(ref digits) if matches!(kind, Type::Decimal(_)) => out.decimal(digits),
        MysqlValue::Bytes(ref text) => out.text(text),
        MysqlValue::Int(int) => out.int(int),
        MysqlValue::UInt(int) => out.text(itoa::Buffer::new().format(int).as_bytes()),
        MysqlValue::Float(float) => out.float(float),
        MysqlValue::Double(float) => out.float(float),
        MysqlValue::Date(year, month, day, hour, minute, second, micros) => out.plain(|out| {
            let time = i64::from(hour) * HOUR + i64::from(minute) * MINUTE + i64::from(second) * SECOND;
            match (calendar::days_of(year.into(), month.into(), day.into()), kind) {
                (Some(days), Type::Date) => write_plain(kind, Value::Int(days), out),
                (Some(days), _) => {
                    let timestamp = days * calendar::DAY + time + i64::from(micros);
                    write_plain(Type::Timestamp, Value::Int(timestamp), out)
                }
                // The server can hold dates that no calendar has, such as 0000-00-00.
                (None, Type::Date) => _ = write!(out, "{year:04}-{month:02}-{day:02}"),
                (None, _) => _ = write!(out, "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}"),
            }
        }),
        MysqlValue::Time(is_negative, days, hours, minute, second, micros) => out.plain(|out| {
            let sign = if is_negative { "-" } else { "" };
            _ = write!(out, "{sign}{:02}:{minute:02}:{second:02}", 24 * u64::from(days) + u64::from(hours));
            if micros > 0 {
                _ = write!(out, ".{micros:06}");
            }
        }),
    }
}
