//! Keeps a load that is only tried from leaving changes in MySQL, where not every table can roll back.

use super::driver::Driver;
use super::relation::Relation;
use super::{Engine, Table};

/// Fails if a trigger of `relation` could write to a table that has no transactions. Such a table counts if a trigger or
/// a routine of the same schema names it.
pub fn check_traceless(driver: &mut dyn Driver, table: &Table, relation: &Relation) -> Result<(), String> {
    if !relation.requires_insert {
        return Ok(());
    }
    let schema = table.schema.as_deref().map_or("DATABASE()".to_owned(), |schema| Engine::Mysql.quote_text(schema));
    let exposed = driver.query(&format!(
        "SELECT table_name FROM information_schema.tables JOIN information_schema.engines USING (engine)
         JOIN (SELECT action_statement AS body FROM information_schema.triggers WHERE trigger_schema = {schema}
               UNION ALL
               SELECT routine_definition FROM information_schema.routines WHERE routine_schema = {schema}) programs
           ON locate(table_name, body) AND (table_schema = {schema} OR locate(table_schema, body))
         WHERE transactions <> 'YES' AND table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')
         LIMIT 1"
    ))?;
    exposed.concat().first().map_or(Ok(()), |name| {
        Err(format!(
            "its rows cannot be loaded on trial, since a trigger may write to `{name}`, which could not take that back; \
             give `{name}` ENGINE=InnoDB"
        ))
    })
}
