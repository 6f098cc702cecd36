//! How each kind of database writes names, values and types.

use crate::batch::{Column, Type, Value};

/// A kind of database, with its dialect of SQL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    /// MySQL or MariaDB.
    Mysql,
    Postgres,
}

/// Appends a value that is not null, in the text form that every engine reads.
#[inline]
pub fn write_value(column: &Column, row: usize, out: &mut Vec<u8>) {
    let start = out.len();
    match column.kind {
        Type::Bool => out.push(b'0' + u8::from(column.is_true(row))),
        _ => column.write_plain(row, out),
    }
    // SQL has a space between the date and the time, where ISO 8601 has a `T`.
    if let Some(separator) = out.get_mut(start + "2024-12-31".len()).filter(|_| column.kind == Type::Timestamp) {
        *separator = b' ';
    }
}

/// Appends rows in the text format that `COPY` and `LOAD DATA` share.
pub fn write_bulk_rows(columns: &[impl AsRef<Column>], rows: &[u32], out: &mut Vec<u8>) {
    let is_special = |byte: &u8| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r');
    for row in rows.iter().map(|&row| row as usize) {
        for column in columns.iter().map(AsRef::as_ref) {
            match column.get(row) {
                Value::Null => out.extend_from_slice(b"\\N"),
                Value::Text(text) if text.iter().any(is_special) => {
                    for byte in text {
                        if is_special(byte) {
                            out.extend(byte.escape_ascii());
                        } else {
                            out.push(*byte);
                        }
                    }
                }
                _ => write_value(column, row, out),
            }
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
    }
}

/// Returns SQL from which SQLite computes exactly this float. It may read decimal digits as a neighbouring one.
fn exact_float(float: f64) -> String {
    const STEP: i64 = 1 << 32;
    // Scaling by a power of two loses nothing, and ends in a whole number that fits in 64 bits.
    let mut whole = float;
    let mut scaling = String::new();
    while whole.abs() >= i64::MAX as f64 {
        whole /= STEP as f64;
        scaling += &format!(" * {STEP}");
    }
    let mut places = 0;
    while whole.fract() != 0.0 {
        whole *= 2.0;
        places += 1;
    }
    scaling += &format!(" / {STEP}").repeat(places / 32);
    format!("({} * 1.0 / {}{scaling})", whole as i64, 1_i64 << (places % 32))
}

impl Engine {
    /// PostgreSQL silently truncates a longer name.
    pub const POSTGRES_NAME_BYTES: usize = 63;

    pub fn quote_name(self, name: &str) -> String {
        match self {
            Engine::Mysql => format!("`{}`", name.replace('`', "``")),
            Engine::Sqlite | Engine::Postgres => format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }

    pub fn quote_names<'a>(self, names: impl IntoIterator<Item = &'a String>) -> String {
        names.into_iter().map(|name| self.quote_name(name)).collect::<Vec<_>>().join(", ")
    }

    /// Returns a string literal. MySQL's sessions are set to take backslashes as escapes.
    pub fn quote_text(self, text: &str) -> String {
        let doubled = text.replace('\'', "''");
        match self {
            Engine::Sqlite => format!("'{}'", doubled.replace('\0', "' || char(0) || '")),
            Engine::Mysql => format!("'{}'", doubled.replace('\\', "\\\\")),
            Engine::Postgres => format!("E'{}'", doubled.replace('\\', "\\\\").replace('\0', "\\000")),
        }
    }

    /// Returns a row's value as an SQL literal.
    pub fn literal(self, column: &Column, row: usize) -> String {
        if column.is_null(row) {
            return "NULL".to_owned();
        }
        let mut text = Vec::new();
        write_value(column, row, &mut text);
        let text = String::from_utf8_lossy(&text);
        let is_bare = match (self, column.get(row)) {
            // PostgreSQL gives a quoted literal its column's type.
            (Engine::Postgres, _) => false,
            (Engine::Sqlite, Value::Float(float)) if float.is_finite() => return exact_float(float),
            // SQLite is given a fraction as text, which a column with no type keeps.
            (Engine::Sqlite, Value::Decimal(number)) => number.to_int().is_some(),
            _ => column.kind.is_number() || column.kind == Type::Bool,
        };
        if is_bare { text.into_owned() } else { self.quote_text(&text) }
    }

    /// Returns the type for a new column. `index_width` is the number of columns in the widest index that includes it.
    pub fn column_type(self, kind: Type, index_width: usize) -> String {
        // An index has 3,072 bytes, and a character may take four.
        const INDEX_CHARACTERS: usize = 768;
        match (kind, self) {
            (Type::Text | Type::Rest, Engine::Mysql) if index_width > 0 => {
                return format!("VARCHAR({})", (INDEX_CHARACTERS / index_width).min(255));
            }
            (Type::Decimal(Some(scale)), Engine::Mysql) => return format!("DECIMAL(38, {})", scale.min(30)),
            (Type::Decimal(Some(scale)), _) => return format!("DECIMAL(38, {scale})"),
            (Type::Decimal(None), Engine::Mysql) => "DECIMAL(65, 27)",
            (Type::Decimal(None), _) => "NUMERIC",
            (Type::Text | Type::Rest, Engine::Mysql) => "MEDIUMTEXT",
            (Type::Text | Type::Rest, _) => "TEXT",
            (Type::Bool, _) => "BOOLEAN",
            (Type::Int, _) => "BIGINT",
            (Type::Float, _) => "DOUBLE PRECISION",
            (Type::Date, _) => "DATE",
            (Type::Timestamp, Engine::Mysql) => "DATETIME(6)",
            (Type::Timestamp, _) => "TIMESTAMP",
        }
        .to_owned()
    }

    /// Returns the definition of a primary key that numbers the rows.
    pub fn auto_increment_key(self) -> &'static str {
        match self {
            Engine::Sqlite => "INTEGER PRIMARY KEY",
            Engine::Mysql => "BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY",
            Engine::Postgres => "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
        }
    }

    pub fn qualified_name(self, schema: Option<&str>, table: &str) -> String {
        schema.map_or(String::new(), |schema| self.quote_name(schema) + ".") + &self.quote_name(table)
    }
}
