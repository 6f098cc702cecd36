//! Tests whether storing a value would leave a column as it is.
//!
//! That is stricter than the equality by which keys are matched. A collation may take `Oslo` and `OSLO ` for the same
//! key, but as values they differ. It is also looser than comparing text, since `1.5` is stored as `1.50`.

use crate::batch::{Column, Type};
use crate::database::Engine;
use crate::database::insertion::Field;

/// Returns the condition that a column has what a row's value would become in it.
pub fn has_same_value(engine: Engine, field: &Field, column: &Column, row: u32) -> String {
    let name = &field.sql;
    let capacity = &field.stored.capacity;
    let declared = field.stored.declared.to_lowercase();
    let value = || capacity.literal(column, row as usize);
    match (engine, capacity.kind) {
        _ if column.is_null(row as usize) => field.equals(column, row),
        (Engine::Sqlite, _) => format!("{name} COLLATE BINARY = {}", value()),
        // The `CASE` gives the literal the column's type. The two are compared as text, since `json` and some other types
        // have no equality. Only an array of `numeric` would have other digits as a literal.
        (Engine::Postgres, None | Some(Type::Text)) if !declared.starts_with("numeric") => {
            format!("{name}::text COLLATE \"C\" = (CASE WHEN false THEN {name} ELSE {} END)::text", value())
        }
        (Engine::Mysql, _) => match declared.split('(').next().unwrap_or_default() {
            "enum" => field.equals(column, row),
            "set" => has_same_members(name, &String::from_utf8_lossy(&column.plain(row as usize))),
            "json" => format!("{name} = CAST({} AS JSON)", value()),
            "binary" => format!("{name} = CONCAT({0}, REPEAT(0x00, LENGTH({name}) - LENGTH({0})))", value()),
            "char" => has_same_characters(name, &format!("RTRIM({})", value())),
            _ if capacity.kind == Some(Type::Text) => has_same_characters(name, &value()),
            _ => field.equals(column, row),
        },
        (Engine::Postgres, _) => field.equals(column, row),
    }
}

fn has_same_characters(name: &str, text: &str) -> String {
    format!("CAST(CONVERT({name} USING utf8mb4) AS BINARY) = CAST({text} AS BINARY)")
}

/// MySQL puts the members of a `SET` in an order of its own.
fn has_same_members(name: &str, list: &str) -> String {
    let mut members: Vec<&str> = list.split(',').filter(|member| !member.is_empty()).collect();
    members.sort_unstable();
    members.dedup();
    let has = |member: &&str| format!(" AND FIND_IN_SET({}, {name})", Engine::Mysql.quote_text(member));
    format!("BIT_COUNT({name} + 0) = {}{}", members.len(), members.iter().map(has).collect::<String>())
}
