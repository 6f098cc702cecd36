//! A run's transaction: its tables made ready, filled, and committed or rolled back.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::driver::{self, Driver, Insertion, PATIENCE, Refusal};
use super::isolate::Isolator;
use super::witness::{Swap, Witness};
use super::{Address, Capacity, Clearing, Engine, Table};
use crate::batch::{Column, Rejects, Schema, Type, code};
use crate::diagnostic::{hex, listed, quoted};
use crate::store::Loaded;

#[derive(Debug)]
pub struct Session {
    address: Address,
    driver: Box<dyn Driver>,
    targets: Vec<Target>,
    witness: Witness,
    /// SQLite's file and then its folders, if this run made them.
    made: Vec<PathBuf>,
}

/// A table that is being filled.
#[derive(Debug)]
struct Target {
    /// With its columns named as the database has them.
    table: Table,
    /// For each column, its type there.
    types: Vec<(String, Capacity)>,
    insertion: Insertion,
    isolator: Isolator,
    /// How many rows have been numbered, if that is not left to the database, whose numbers would have gaps.
    numbered: Option<i64>,
    taken: u64,
}

impl Session {
    pub fn connect(address: &Address) -> Result<Session, String> {
        let is_new = |path: &&Path| address.engine == Engine::Sqlite && !path.as_os_str().is_empty() && !path.exists();
        let made: Vec<PathBuf> =
            Path::new(&address.database).ancestors().take_while(is_new).map(Path::to_owned).collect();
        made.get(1).map_or(Ok(()), fs::create_dir_all).map_err(|error| format!("cannot make its folder: {error}"))?;
        let driver = driver::connect(address)?;
        Ok(Session { address: address.clone(), driver, targets: Vec::new(), witness: Witness::default(), made })
    }

    /// Tables are made in their order and emptied in the opposite, which suits parents that stand before their children.
    pub fn begin(&mut self, tables: Vec<Table>) -> Result<(), String> {
        match self.address.engine {
            Engine::Sqlite => self.driver.execute("BEGIN IMMEDIATE")?,
            Engine::Postgres => self.driver.execute("BEGIN; SET CONSTRAINTS ALL IMMEDIATE")?,
            Engine::Mysql => {}
        }
        for table in tables {
            let name = table.name.clone();
            let target = self.open(table).map_err(|why| format!("table `{name}`: {why}"))?;
            self.targets.push(target);
        }
        if self.address.engine == Engine::Mysql {
            self.driver.execute("START TRANSACTION")?;
        }
        for Target { table, insertion, .. } in self.targets.iter().rev() {
            let condition = match &table.clearing {
                Clearing::Everything => String::new(),
                Clearing::Where(condition) => format!(" WHERE {condition}"),
                _ => continue,
            };
            let deleted = self.driver.execute(&format!("DELETE FROM {}{condition}", insertion.table));
            deleted.map_err(|why| format!("cannot delete the older rows of `{}`: {why}", table.name))?;
        }
        Ok(())
    }

    fn describe(&mut self, table: &Table, name: &str) -> Result<Vec<Vec<String>>, String> {
        self.driver.query(&self.address.engine.describe(table.schema.as_deref(), name))
    }

    fn open(&mut self, mut table: Table) -> Result<Target, String> {
        let engine = self.address.engine;
        // A name that was given to PostgreSQL without quotes is in lower case.
        if engine == Engine::Postgres
            && self.describe(&table, &table.name)?.is_empty()
            && !self.describe(&table, &table.name.to_lowercase())?.is_empty()
        {
            table.name = table.name.to_lowercase();
        }
        let name = self.make_ready(&table)?;
        let found = self.describe(&table, &name)?;
        let find = |name: &str| {
            found
                .iter()
                .find(|own| own[0] == name)
                .or_else(|| found.iter().find(|own| Schema::same_name(&own[0], name)))
        };
        let mut types = Vec::new();
        for column in &mut table.columns {
            let own = find(&column.name).ok_or_else(|| {
                let names: Vec<&String> = found.iter().map(|own| &own[0]).collect();
                format!(
                    "it has no column `{}`, only {}; choose and rename columns with `columns`",
                    column.name,
                    listed(&names)
                )
            })?;
            column.name = own[0].clone();
            types.push((own[1].clone(), Capacity::of(&own[1], engine)));
        }
        if engine == Engine::Mysql {
            self.check_mysql(&table, &name)?;
        }
        let starts_empty = matches!(table.clearing, Clearing::Everything | Clearing::Recreate) && !table.upserts;
        let is_alone = self.targets.iter().all(|other| other.table.name != table.name);
        table.id = table.id.as_deref().and_then(find).map(|own| own[0].clone()).filter(|_| starts_empty && is_alone);
        let insertion = Insertion {
            table: engine.qualified(table.schema.as_deref(), &name),
            columns: engine.names(table.columns.iter().map(|column| &column.name).chain(&table.id)),
            on_conflict: table.on_conflict(engine),
        };
        let (isolator, numbered) = (Isolator::new(table.batch_rows), table.id.as_ref().map(|_| 0));
        Ok(Target { table, types, insertion, isolator, numbered, taken: 0 })
    }

    /// Makes the table if need be, and gives the name under which it is filled.
    fn make_ready(&mut self, table: &Table) -> Result<String, String> {
        let (engine, schema) = (self.address.engine, table.schema.as_deref());
        if let Some(swap) =
            self.witness.swaps.iter().find(|swap| (&swap.schema, &swap.table) == (&table.schema, &table.name))
        {
            return Ok(swap.staged.clone());
        }
        let digest = Sha256::digest(format!("{}.{}", schema.unwrap_or(&self.address.database), table.name));
        let (mut name, own_name) = (table.name.clone(), format!("stagerun_{}", hex(&digest[..8])));
        if table.clearing != Clearing::Nothing || self.describe(table, &name)?.is_empty() {
            self.lock(&own_name)?;
        }
        let exists = !self.describe(table, &name)?.is_empty();
        if exists && table.clearing != Clearing::Recreate {
            return Ok(name);
        }
        if engine == Engine::Mysql {
            let references = format!(
                "SELECT table_name FROM information_schema.key_column_usage WHERE {}",
                engine.is_table(schema, &name).replacen("table_schema", "referenced_table_schema", 1).replacen(
                    "AND table_name",
                    "AND referenced_table_name",
                    1
                )
            );
            if let Some(other) = self.driver.query(&references)?.concat().iter().find(|other| exists && **other != name)
            {
                return Err(format!("it cannot be dropped, since `{other}` refers to it"));
            }
            self.witness.swaps.push(Swap { schema: table.schema.clone(), staged: own_name.clone(), table: name });
            name = own_name;
        }
        let target = engine.qualified(schema, &name);
        self.driver.execute(&format!("DROP TABLE IF EXISTS {target}"))?;
        table
            .creation(engine, &target)
            .iter()
            .try_for_each(|sql| self.driver.execute(sql))
            .map_err(|why| format!("cannot make it: {why}"))?;
        Ok(name)
    }

    /// Keeps two runs from making or replacing one table at once. SQLite has only one writer in any case.
    fn lock(&mut self, name: &str) -> Result<(), String> {
        let (name, seconds) = (self.address.engine.text(name), PATIENCE.as_secs());
        let is_held = match self.address.engine {
            Engine::Sqlite => true,
            Engine::Mysql => self.driver.query(&format!("SELECT GET_LOCK({name}, {seconds})"))? == [["1"]],
            Engine::Postgres => self.driver.query(&format!("SELECT pg_advisory_xact_lock(hashtext({name}))")).is_ok(),
        };
        is_held.then_some(()).ok_or_else(|| "another run is replacing it; wait for that to end".to_owned())
    }

    /// Finds what MySQL would let pass in silence.
    fn check_mysql(&mut self, table: &Table, name: &str) -> Result<(), String> {
        let is_table = Engine::Mysql.is_table(table.schema.as_deref(), name);
        let query = format!(
            "SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine) WHERE {is_table} AND transactions <> 'YES'"
        );
        if let Some(engine) = self.driver.query(&query)?.concat().first() {
            return Err(format!("its engine {engine} cannot undo a load that fails; use ENGINE=InnoDB"));
        }
        let unique = self.driver.query(&format!("SELECT index_name, column_name FROM information_schema.statistics WHERE {is_table} AND non_unique = 0 ORDER BY index_name"))?;
        let is_key = |index: &[Vec<String>]| {
            index.len() == table.key.len()
                && index.iter().all(|own| table.names(&table.key).any(|name| *name == own[1]))
        };
        match !table.upserts || unique.chunk_by(|a, b| a[0] == b[0]).any(is_key) {
            true => Ok(()),
            false => {
                Err("it has no primary key or unique index on the columns of `key`, which an upsert needs".to_owned())
            }
        }
    }

    pub fn load(
        &mut self,
        table: usize,
        columns: &[Arc<Column>],
        rows: &[u32],
        rejects: &mut Rejects<'_>,
    ) -> Result<(), String> {
        let target = &mut self.targets[table];
        let mut fitted = target.fit(columns, rows, rejects);
        let (rows, mut refused) = (rejects.survivors(rows), Vec::new());
        if let Some(numbered) = &mut target.numbered {
            let mut numbers = vec![0; columns.first().map_or(0, |column| column.len())];
            rows.iter().zip(*numbered + 1..).for_each(|(&row, number)| numbers[row as usize] = number);
            *numbered += rows.len() as i64;
            fitted.push(Arc::new(Column::from_ints(Type::Int, numbers)));
        }
        let loaded =
            target.isolator.load(&rows, &mut |rows| self.driver.insert(&target.insertion, &fitted, rows), &mut refused);
        loaded.map_err(|why| format!("cannot load `{}`: {why}", target.table.name))?;
        target.taken += (rows.len() - refused.len()) as u64;
        for (row, mut refusal) in refused {
            for swap in &self.witness.swaps {
                refusal.message = refusal.message.replace(&swap.staged, &swap.table);
            }
            target.explain(row, &refusal, columns, rejects);
        }
        Ok(())
    }

    pub fn delete_alike(&mut self, table: usize, columns: &[Arc<Column>], rows: &[u32]) -> Result<(), String> {
        let (target, engine, mut misfits) = (&self.targets[table], self.address.engine, Rejects::new(""));
        let Clearing::Alike(positions) = &target.table.clearing else { return Ok(()) };
        let fit = |&position: &usize| target.fit_one(position, &columns[position], rows, &mut misfits);
        let fitted: Vec<Arc<Column>> = positions.iter().map(fit).collect();
        let is_like = |&row: &u32| {
            let tests = target.table.names(positions).zip(&fitted).map(|(name, column)| {
                let operator = if column.is_null(row as usize) { "IS" } else { "=" };
                format!("{} {operator} {}", engine.name(name), engine.literal(column, row as usize))
            });
            tests.collect::<Vec<_>>().join(" AND ")
        };
        misfits.survivors(rows).chunks(200).try_for_each(|rows| {
            let condition = rows.iter().map(is_like).collect::<Vec<_>>().join(" OR ");
            let deleted = self.driver.execute(&format!("DELETE FROM {} WHERE {condition}", target.insertion.table));
            deleted.map_err(|why| format!("cannot delete the older rows of `{}`: {why}", target.table.name))
        })
    }

    pub fn finish(&mut self, table: usize) -> Result<u64, String> {
        let (Target { table, insertion, numbered, taken, .. }, engine) = (&self.targets[table], self.address.engine);
        // Only PostgreSQL's counter does not follow the numbers that it is given. It is never set back, as that cannot be undone.
        if let (Some(id), Some(last), Engine::Postgres) = (&table.id, numbered, engine) {
            let counter = format!("pg_get_serial_sequence({}, {})", engine.text(&insertion.table), engine.text(id));
            self.driver.query(&format!("SELECT setval({counter}, greatest(nextval({counter}), {last}))"))?;
        }
        Ok(*taken)
    }

    pub fn prepare(&mut self) -> Result<String, String> {
        self.witness.choose(&mut *self.driver, self.address.engine)
    }

    pub fn commit(mut self) -> Result<Vec<Loaded>, String> {
        self.witness.mark(&mut *self.driver, &self.address)?;
        self.driver.execute("COMMIT")?;
        self.witness.swaps.iter().try_for_each(|swap| swap.apply(&mut *self.driver))?;
        let loaded = |target: Target| Loaded {
            database: self.address.to_string(),
            table: target.table.name,
            rows: target.taken,
        };
        Ok(self.targets.into_iter().map(loaded).collect())
    }

    pub fn roll_back(mut self) {
        _ = self.driver.execute("ROLLBACK");
        self.witness.swaps.iter().for_each(|swap| _ = swap.cancel(&mut *self.driver));
        if let Some((file, folders)) =
            self.made.split_first().filter(|(file, _)| file.metadata().is_ok_and(|own| own.len() == 0))
        {
            _ = fs::remove_file(file);
            folders.iter().for_each(|folder| _ = fs::remove_dir(folder));
        }
    }
}

impl Target {
    fn fit(&self, columns: &[Arc<Column>], rows: &[u32], rejects: &mut Rejects<'_>) -> Vec<Arc<Column>> {
        columns.iter().enumerate().map(|(position, column)| self.fit_one(position, column, rows, rejects)).collect()
    }

    fn fit_one(&self, position: usize, column: &Arc<Column>, rows: &[u32], rejects: &mut Rejects<'_>) -> Arc<Column> {
        let (name, (declared, capacity)) = (&self.table.columns[position].name, &self.types[position]);
        capacity.fit(column, rows, &mut |row, why| {
            let value = column.plain(row as usize);
            let message = format!("{name} {} {why}; in {} it is {declared}", quoted(&value), self.table.name);
            rejects.add(row, code::DATABASE_REFUSED, name, &value, &message);
        })
    }

    /// The reason is for a column if the server names just one.
    fn explain(&self, row: u32, refusal: &Refusal, columns: &[Arc<Column>], rejects: &mut Rejects<'_>) {
        let is_named = |name: &str| match &refusal.column {
            Some(column) => column == name,
            None => {
                let marked = [("'", "'"), ("`", "`"), ("(", ")="), (".", "\n")]
                    .map(|(before, after)| format!("{before}{name}{after}"));
                marked.iter().any(|marked| format!("{}\n", refusal.message).contains(marked))
            }
        };
        let named: Vec<_> = self.table.columns.iter().zip(columns).filter(|(own, _)| is_named(&own.name)).collect();
        let (field, value) = if let [(own, column)] = named[..] {
            (&own.name[..], column.plain(row as usize))
        } else {
            ("", Vec::new())
        };
        let words: String = refusal.message.chars().map(|each| if each.is_control() { ' ' } else { each }).collect();
        rejects.add(
            row,
            code::DATABASE_REFUSED,
            field,
            &value,
            &format!("{} refused the row: {words}", self.table.name),
        );
    }
}
