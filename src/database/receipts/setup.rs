//! Finds or creates `stagerun_receipts`, which stands in the schema of the table that it is about.

use super::{COLUMNS, Filter, Kind, MarkerPlace, NAME, ReceiptTable, Receipts};
use crate::database::driver::{Driver, try_query};
use crate::database::relation::Relation;
use crate::database::target::Target;
use crate::database::{Address, Clearing, Engine, Table, catalog, lock};
use crate::diagnostic::RunError;

/// The receipts of a session's tables, each of which it identifies by its position among the run's loads.
///
/// The session calls `add` for each load. On a server that must come before the transaction, which creating a table
/// would commit in MySQL, and which a missing privilege would end in PostgreSQL. Then it calls `examine` for each load,
/// before it deletes any row.
#[derive(Debug, Default)]
pub struct ReceiptTables {
    tables: Vec<ReceiptTable>,
    /// For each load, its position in `tables`. It is `None` if this user can keep no receipts.
    positions: Vec<Option<usize>>,
}

impl ReceiptTables {
    pub fn add(&mut self, driver: &mut dyn Driver, address: &Address, table: &Table) -> Result<(), String> {
        let located = locate(driver, address.engine, table)?;
        let mut position = self.tables.iter().position(|known| known.is_for_same_table(&located));
        if position.is_none() && located.set_up(driver, address, !table.is_trial)? {
            position = Some(self.tables.len());
            self.tables.push(located);
        }
        self.positions.push(position);
        Ok(())
    }

    /// Notes whether the rows of earlier runs are gone, or are about to go. `existing` is the loaded table, if that exists.
    pub fn examine(
        &mut self,
        driver: &mut dyn Driver,
        load: usize,
        clearing: &Clearing,
        existing: Option<&Relation>,
    ) -> Result<(), String> {
        let Some(table) = self.positions[load].map(|position| &mut self.tables[position]) else { return Ok(()) };
        // The number is read first, so that it leaves out any run that commits after the table was seen to be empty.
        let last_number = table.last_number(driver).map_err(|error| error.to_string())?;
        let is_emptied = match existing {
            Some(_) if matches!(clearing, Clearing::Everything | Clearing::Recreate) => true,
            // A table that this user may not read, or not read in full, is taken to have its rows.
            Some(relation) if relation.has_row_security => false,
            Some(relation) => {
                let first_row = try_query(driver, table.engine, &format!("SELECT 1 FROM {} LIMIT 1", relation.sql))?;
                first_row.is_some_and(|rows| rows.is_empty()) && table.was_filled(driver, last_number)?
            }
            None => true,
        };
        if is_emptied {
            table.emptied_after = last_number;
        }
        table.is_cleared |= *clearing != Clearing::Nothing;
        Ok(())
    }

    pub fn open<'a>(&'a mut self, load: usize, target: &'a Target, driver: &'a mut dyn Driver) -> Option<Receipts<'a>> {
        Some(Receipts { table: &mut self.tables[self.positions[load]?], target, driver })
    }

    /// Returns the first load that has receipts, and where those are.
    pub fn marker_place(&self) -> Option<(usize, MarkerPlace)> {
        let (load, position) =
            self.positions.iter().enumerate().find_map(|(load, position)| Some((load, (*position)?)))?;
        Some((load, self.tables[position].marker_place()))
    }

    pub fn has_entry(&self, driver: &mut dyn Driver, filter: &Filter) -> Result<bool, RunError> {
        for table in &self.tables {
            if !table.select(driver, filter, "''")?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Returns where the receipts of `table` belong. Any way of writing the table's name gives the same result.
fn locate(driver: &mut dyn Driver, engine: Engine, table: &Table) -> Result<ReceiptTable, String> {
    let name = engine.quote_text(&table.name);
    let schema = table.schema.as_deref().map_or("NULL".to_owned(), |schema| engine.quote_text(schema));
    let query = match engine {
        Engine::Sqlite => return Ok(ReceiptTable::new(engine, None, table.name.to_ascii_lowercase())),
        Engine::Mysql => format!(
            "SELECT IF(@@lower_case_table_names, lower(named), named), IF(@@lower_case_table_names, lower({name}), {name})
             FROM (SELECT coalesce({schema}, DATABASE()) AS named) place"
        ),
        Engine::Postgres => format!(
            "SELECT coalesce((
               SELECT nspname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
               WHERE pg_class.oid = to_regclass({})
             ), {schema}, current_schema()), {name}",
            engine.quote_text(&engine.qualified_name(table.schema.as_deref(), &table.name))
        ),
    };
    match &driver.query(&query)?.concat()[..] {
        [schema, name] if !schema.is_empty() => Ok(ReceiptTable::new(engine, Some(schema.clone()), name.clone())),
        _ => Err("no schema is selected in which to find or make it".to_owned()),
    }
}

impl ReceiptTable {
    /// Whether a run up to `last_number` gave the table a row. Only the last run that did so has an entry.
    fn was_filled(&self, driver: &mut dyn Driver, last_number: u64) -> Result<bool, String> {
        let entries = self.select(driver, &Kind::Filled.all().up_to(last_number), "''");
        Ok(!entries.map_err(|error| error.to_string())?.is_empty())
    }

    /// Creates the table of receipts if it is missing and `may_create`, and returns whether this user can keep receipts
    /// in it.
    fn set_up(&self, driver: &mut dyn Driver, address: &Address, may_create: bool) -> Result<bool, String> {
        let engine = self.engine;
        let sql = self.sql();
        let grant = format!("GRANT SELECT, INSERT, DELETE ON {sql} TO {};", grantee(driver, address)?);
        let warn = |verb: &str, statements: &str| {
            tracing::warn!(
                "{address}: this user may not {verb} {NAME}, so a retry may add its rows to `{}` twice, and a late replay \
                 may undo a later run. Ask an administrator to run:\n{statements}",
                self.target
            );
        };
        if !catalog::exists(driver, engine, self.schema.as_deref(), NAME)? {
            if !may_create {
                return Ok(false);
            }
            let mut create = self.create_statement();
            if engine == Engine::Postgres {
                // Without the lock, the second of two runs fails on the catalog's unique index, despite `IF NOT EXISTS`.
                let name = engine.quote_text(&lock::name_for(&sql));
                create = format!("SELECT pg_advisory_xact_lock(hashtext({name})); {create}");
            }
            if !driver.execute_if_allowed(&create).map_err(|why| format!("cannot make {NAME}: {why}"))? {
                warn("make the table", &format!("{};\n{grant}", self.create_statement()));
                return Ok(false);
            }
        }
        let trials = [
            format!("INSERT INTO {sql} ({COLUMNS}) SELECT {COLUMNS} FROM {sql} WHERE 1 = 0"),
            format!("DELETE FROM {sql} WHERE 1 = 0"),
        ];
        for trial in trials {
            if !driver.execute_if_allowed(&trial).map_err(|why| format!("cannot use {NAME}: {why}"))? {
                warn("use the table", &grant);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn create_statement(&self) -> String {
        let (body, options) = match self.engine {
            Engine::Sqlite | Engine::Postgres => ("TEXT", ""),
            Engine::Mysql => ("MEDIUMTEXT", " ENGINE=InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"),
        };
        format!(
            "CREATE TABLE IF NOT EXISTS {} (target VARCHAR(64) NOT NULL, kind VARCHAR(16) NOT NULL, \
             id VARCHAR(64) NOT NULL, run BIGINT NOT NULL, part BIGINT NOT NULL, version INT NOT NULL, \
             body {body} NOT NULL, PRIMARY KEY (target, kind, id, run, part)){options}",
            self.sql()
        )
    }
}

/// Returns the session's user, as `GRANT` takes it.
fn grantee(driver: &mut dyn Driver, address: &Address) -> Result<String, String> {
    let engine = address.engine;
    if engine == Engine::Sqlite {
        return Ok(String::new());
    }
    let user = driver.query("SELECT current_user")?.concat().concat();
    Ok(match user.rsplit_once('@').filter(|_| engine == Engine::Mysql) {
        Some((name, host)) => format!("{}@{}", engine.quote_text(name), engine.quote_text(host)),
        None => engine.quote_name(&user),
    })
}
