//! A run's transaction: its tables are prepared and filled, and then it is committed or rolled back.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::changes::{Applier, Change};
use super::clearing::Cleaner;
use super::commit_token::{CommitToken, TableSwap};
use super::connect::{connect, connector};
use super::driver::Driver;
use super::foreign_key::ForeignKey;
use super::lookup::Lookup;
use super::receipts::{Filter, Kind, ReceiptTables, Receipts};
use super::relation::Relation;
use super::target::Target;
use super::{Address, Clearing, Engine, Table, catalog, lock, sqlite_view, trial};
use crate::batch::{Column, Rejects};
use crate::io::Loaded;

/// An open transaction. Its methods identify a table by its position in the list given to [`Session::begin`].
#[derive(Debug)]
pub struct Session {
    address: Address,
    driver: Box<dyn Driver>,
    targets: Vec<Target>,
    /// For each target, what applies its changes, if it takes those.
    appliers: Vec<Option<Applier>>,
    cleaner: Cleaner,
    receipts: ReceiptTables,
    /// MySQL: the collation in which only identical texts are equal.
    exact_collation: String,
    commit_token: CommitToken,
    /// SQLite's file and then its folders, if this run created them.
    created_paths: Vec<PathBuf>,
}

impl Session {
    pub fn connect(address: &Address) -> Result<Session, String> {
        // A build that lacks the driver must fail before it makes any folder.
        connector(address.engine)?;
        let is_new = |path: &&Path| address.engine == Engine::Sqlite && !path.as_os_str().is_empty() && !path.exists();
        let created_paths: Vec<PathBuf> =
            Path::new(&address.database).ancestors().take_while(is_new).map(Path::to_owned).collect();
        if let Some(folder) = created_paths.get(1) {
            fs::create_dir_all(folder).map_err(|error| format!("cannot make its folder: {error}"))?;
        }
        let mut driver = connect(address)?;
        Ok(Session {
            address: address.clone(),
            exact_collation: catalog::exact_collation(&mut *driver, address.engine)?,
            driver,
            targets: Vec::new(),
            appliers: Vec::new(),
            cleaner: Cleaner::new(address.engine),
            receipts: ReceiptTables::default(),
            commit_token: CommitToken::default(),
            created_paths,
        })
    }

    /// Starts the transaction, creates the missing tables, and deletes the older rows that do not depend on new ones.
    pub fn begin(&mut self, mut tables: Vec<Table>) -> Result<(), String> {
        let engine = self.address.engine;
        if engine == Engine::Sqlite {
            self.driver.execute("BEGIN IMMEDIATE")?;
        }
        for table in &mut tables {
            self.resolve(table).map_err(|why| format!("table `{}`: {why}", table.name))?;
        }
        if engine == Engine::Postgres {
            // A run that has waited for a lock must see what the other run committed, whatever the server's default is.
            self.driver.execute("BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE")?;
            // Files are published on the strength of the commit, so the server must not answer before its disk has it.
            self.driver.query(
                "SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'",
            )?;
        }
        for (position, table) in tables.iter().enumerate() {
            self.lock_and_examine(position, table).map_err(|why| format!("table `{}`: {why}", table.name))?;
        }
        self.cleaner.read_foreign_keys(&mut *self.driver)?;
        // MySQL commits when it creates a table, so its transaction and its deletions come afterwards. The other engines
        // clear first, since that drops the tables which are to be created again.
        if engine != Engine::Mysql {
            self.cleaner.clear(&mut *self.driver)?;
        }
        for table in tables {
            let name = table.name.clone();
            let (target, applier) = self.open(table).map_err(|why| format!("table `{name}`: {why}"))?;
            self.targets.push(target);
            self.appliers.push(applier);
        }
        match engine {
            Engine::Sqlite => self.check_deferred_keys_at_once(),
            Engine::Postgres => Ok(()),
            Engine::Mysql => {
                self.driver.execute("START TRANSACTION")?;
                self.cleaner.clear(&mut *self.driver)
            }
        }
    }

    fn find(&mut self, table: &Table, name: &str) -> Result<Option<Relation>, String> {
        catalog::find_relation(&mut *self.driver, self.address.engine, table.schema.as_deref(), name)
    }

    fn exists(&mut self, table: &Table, name: &str) -> Result<bool, String> {
        catalog::exists(&mut *self.driver, self.address.engine, table.schema.as_deref(), name)
    }

    /// Resolves the name of a table, and finds its receipts.
    fn resolve(&mut self, table: &mut Table) -> Result<(), String> {
        match self.address.engine {
            Engine::Sqlite => {}
            Engine::Mysql => {
                if table.schema.as_ref() == Some(&self.address.database) {
                    table.schema = None;
                }
            }
            Engine::Postgres => self.resolve_postgres_name(table)?,
        }
        self.receipts.add(&mut *self.driver, &self.address, table)
    }

    /// Keeps two runs from making or replacing one table at once, and then looks at what the table has.
    fn lock_and_examine(&mut self, position: usize, table: &Table) -> Result<(), String> {
        let name = self.staged_name(table);
        let needs_lock = table.clearing != Clearing::Nothing || !self.exists(table, &table.name)?;
        if needs_lock && !lock::acquire(&mut *self.driver, self.address.engine, &name)? {
            return Err("another run is replacing it; wait for that to end".to_owned());
        }
        let existing = self.find(table, &table.name)?;
        // Two runs that added versions at once would give out the same surrogate keys.
        if let Some(relation) = existing.as_ref().filter(|_| table.history.is_some())
            && !lock::acquire(&mut *self.driver, self.address.engine, &lock::name_for(&relation.sql))?
        {
            return Err("another run is adding to its history; wait for that to end".to_owned());
        }
        if table.is_trial && self.address.engine == Engine::Mysql {
            existing.iter().try_for_each(|relation| trial::check_traceless(&mut *self.driver, table, relation))?;
        }
        self.receipts.examine(&mut *self.driver, position, &table.clearing, existing.as_ref())?;
        self.cleaner.add(table, existing, &self.exact_collation)
    }

    /// Falls back on the lower-case name, since PostgreSQL folds a name that was created without quotes.
    fn resolve_postgres_name(&mut self, table: &mut Table) -> Result<(), String> {
        let max_bytes = Engine::POSTGRES_NAME_BYTES;
        if let Some(name) = table.schema.iter().chain([&table.name]).find(|name| name.len() > max_bytes) {
            return Err(format!(
                "PostgreSQL cuts names at {max_bytes} bytes, so `{name}` could mean another table; write `{}`, or a shorter name",
                &name[..name.floor_char_boundary(max_bytes)]
            ));
        }
        if let Some(schema) = &mut table.schema {
            let given = Engine::Postgres.quote_text(schema);
            let candidates = self.driver.query(&format!(
                "SELECT nspname FROM pg_namespace WHERE lower(nspname) = lower({given}) \
                 ORDER BY nspname = {given} DESC, nspname = lower({given}) DESC"
            ))?;
            match &candidates.concat()[..] {
                [only] => schema.clone_from(only),
                [best, ..] if *best == *schema || *best == schema.to_lowercase() => schema.clone_from(best),
                _ => {}
            }
        }
        let lower_case = table.name.to_lowercase();
        if !self.exists(table, &table.name)? && self.exists(table, &lower_case)? {
            table.name = lower_case;
        }
        Ok(())
    }

    /// Returns the name of a table's lock. In MySQL, a new table is also filled under this name.
    fn staged_name(&self, table: &Table) -> String {
        let schema = table.schema.as_ref().unwrap_or(&self.address.database);
        lock::name_for(&format!("{schema}.{}", table.name))
    }

    fn open(&mut self, table: Table) -> Result<(Target, Option<Applier>), String> {
        let name = self.ensure_table(&table)?;
        let mut relation = self.find(&table, &name)?.ok_or("it cannot be found")?;
        let is_loaded_earlier = self.targets.iter().any(|other| other.insertion.relation.sql == relation.sql);
        if is_loaded_earlier && matches!(table.clearing, Clearing::Scope(_)) {
            return Err("this `scope` could delete rows that an earlier stage has just loaded into it".to_owned());
        }
        if self.address.engine == Engine::Sqlite && relation.is_view {
            relation.destinations = sqlite_view::destinations(&mut *self.driver, &relation)?;
            sqlite_view::watch_writes(&mut *self.driver, &relation)?;
        }
        let target =
            Target::new(table, relation, self.address.engine, !is_loaded_earlier, self.exact_collation.clone())?;
        let applier =
            target.table.takes_changes.then(|| Applier::open(&mut *self.driver, &target, &name)).transpose()?;
        if self.address.engine == Engine::Mysql && target.table.upserts {
            self.check_mysql_key(&target.table, &name)?;
        }
        Ok((target, applier))
    }

    /// Creates the table if need be, and returns the name under which it is filled.
    fn ensure_table(&mut self, table: &Table) -> Result<String, String> {
        let engine = self.address.engine;
        if let Some(swap) =
            self.commit_token.swaps.iter().find(|swap| (&swap.schema, &swap.table) == (&table.schema, &table.name))
        {
            return Ok(swap.staged.clone());
        }
        let is_staged = engine == Engine::Mysql && self.cleaner.recreates(self.targets.len());
        if !is_staged && self.exists(table, &table.name)? {
            return Ok(table.name.clone());
        }
        let mut name = table.name.clone();
        let mut options = String::new();
        if engine == Engine::Mysql {
            let swap = TableSwap { schema: table.schema.clone(), staged: self.staged_name(table), table: name };
            swap.cancel(&mut *self.driver)?;
            name = swap.staged.clone();
            self.commit_token.swaps.push(swap);
            options = format!("ENGINE=InnoDB CHARACTER SET utf8mb4 COLLATE {}", self.exact_collation);
        }
        let with_history = table.history.as_ref().map(|history| history.table_to_create(table));
        with_history
            .as_ref()
            .unwrap_or(table)
            .create_statements(engine, &engine.qualified_name(table.schema.as_deref(), &name), &options)
            .iter()
            .try_for_each(|sql| self.driver.execute(sql))
            .map_err(|why| format!("cannot make it: {why}"))?;
        Ok(name)
    }

    /// SQLite cannot be told to check a deferred key at once, so temporary triggers do that. A key to a
    /// table that the run loads later stays deferred, and for a deletion so does a key from such a table.
    fn check_deferred_keys_at_once(&mut self) -> Result<(), String> {
        let keys = ForeignKey::all(&mut *self.driver, Engine::Sqlite)?;
        for (number, key) in keys.iter().enumerate().filter(|(_, key)| key.may_be_deferred) {
            let first_load =
                |table: &str| self.targets.iter().position(|target| target.insertion.relation.includes(table));
            if first_load(&key.child).is_some() && first_load(&key.parent) <= first_load(&key.child) {
                key.sqlite_triggers(number).iter().try_for_each(|sql| self.driver.execute(sql))?;
            }
            let deleting = self.targets.iter().position(|target| {
                target.table.takes_changes && target.table.upserts && target.insertion.relation.includes(&key.parent)
            });
            if deleting.is_some() && first_load(&key.child) <= deleting && !key.changes_child() {
                self.driver.execute(&key.sqlite_delete_trigger(number))?;
            }
        }
        Ok(())
    }

    /// Without a unique index on the key, MySQL would silently append every row of an upsert.
    fn check_mysql_key(&mut self, table: &Table, name: &str) -> Result<(), String> {
        let is_table = catalog::mysql_table_condition(table.schema.as_deref(), name);
        let unique = self.driver.query(&format!("SELECT index_name, column_name FROM information_schema.statistics WHERE {is_table} AND non_unique = 0 ORDER BY index_name"))?;
        let is_key = |index: &[Vec<String>]| {
            index.len() == table.key.len()
                && index.iter().all(|row| table.names(&table.key).any(|name| *name == row[1]))
        };
        if !unique.chunk_by(|a, b| a[0] == b[0]).any(is_key) {
            return Err(
                "it has no primary key or unique index on the columns of `key`, which an upsert needs".to_owned()
            );
        }
        Ok(())
    }

    /// Returns the rows that were refused as conflicts.
    pub fn load(
        &mut self,
        table: usize,
        columns: &[Arc<Column>],
        rows: &[u32],
        changes: &[Change],
        rejects: &mut Rejects,
    ) -> Result<Vec<u32>, String> {
        let target = &mut self.targets[table];
        let refused = match &mut self.appliers[table] {
            Some(applier) => {
                applier.prepare(&mut *self.driver, target, &mut self.receipts, table)?;
                applier.apply(&mut *self.driver, target, columns, rows, changes, rejects)?
            }
            None => target.load(&mut *self.driver, columns, rows, rejects)?,
        };
        let mut conflicts = Vec::new();
        for (row, mut refusal) in refused {
            if let Some(parent) = self.cleaner.later_parent(table)
                && refusal.message.to_lowercase().contains("foreign key")
            {
                return Err(format!(
                    "`{}` refers to `{parent}`, which this run empties first and loads later; put the stage that loads \
                     `{parent}` before it",
                    target.table.name
                ));
            }
            for swap in &self.commit_token.swaps {
                refusal.message = refusal.message.replace(&swap.staged, &swap.table);
            }
            target.reject_refused(row, &refusal, columns, rejects);
            conflicts.extend(refusal.is_conflict.then_some(row));
        }
        Ok(conflicts)
    }

    pub fn take_outdated(&mut self, table: usize) -> Vec<u32> {
        match &mut self.appliers[table] {
            Some(Applier::History(dimension)) => std::mem::take(&mut dimension.outdated),
            _ => Vec::new(),
        }
    }

    pub fn lookup(&mut self, table: usize) -> Lookup<'_> {
        Lookup { target: &self.targets[table], driver: &mut *self.driver }
    }

    /// Returns the receipts of a table, unless this user can keep none.
    pub fn receipts(&mut self, table: usize) -> Option<Receipts<'_>> {
        self.receipts.open(table, &self.targets[table], &mut *self.driver)
    }

    /// Whether the receipts of any of the tables have an entry that `filter` selects.
    pub fn has_entry(&mut self, filter: &Filter) -> Result<bool, String> {
        self.receipts.has_entry(&mut *self.driver, filter).map_err(|error| error.to_string())
    }

    pub fn set_savepoint(&mut self) -> Result<(), String> {
        self.driver.control_savepoint("SAVEPOINT together")
    }

    pub fn roll_back_to_savepoint(&mut self) -> Result<(), String> {
        self.driver.control_savepoint("ROLLBACK TO SAVEPOINT together")
    }

    pub fn release_savepoint(&mut self) -> Result<(), String> {
        self.driver.control_savepoint("RELEASE SAVEPOINT together")
    }

    pub fn check_reversible(&mut self) -> Result<(), String> {
        self.driver.check_reversible()
    }

    pub fn scope_conditions(&self, table: usize, columns: &[Arc<Column>], rows: &[u32]) -> Vec<String> {
        self.targets[table].scope_conditions(columns, rows)
    }

    pub fn delete_scope(&mut self, table: usize, conditions: Vec<String>) -> Result<(), String> {
        self.cleaner.delete_scope(&mut *self.driver, table, conditions)
    }

    pub fn finish(&mut self, table: usize) -> Result<u64, String> {
        self.cleaner.finish(&mut *self.driver, table)?;
        Ok(self.targets[table].accepted_rows)
    }

    /// Returns the token by which a later run can tell whether this transaction was committed.
    pub fn prepare(&mut self) -> Result<String, String> {
        self.commit_token.marker_place = self.receipts.marker_place().map(|(_, place)| place);
        self.commit_token.issue(&mut *self.driver, self.address.engine)
    }

    fn leave_marker(&mut self) -> Result<(), String> {
        let marker = (self.commit_token.id.clone(), String::new());
        let place = self.receipts.marker_place().filter(|_| self.commit_token.marker_place.is_some());
        match place.and_then(|(load, _)| self.receipts(load)) {
            Some(mut receipts) => receipts.insert(Kind::Commit, [marker]).map_err(|error| error.to_string()),
            None => self.commit_token.create_marker_table(&mut *self.driver, &self.address),
        }
    }

    pub fn commit(mut self) -> Result<Vec<Loaded>, String> {
        self.targets.iter().try_for_each(|target| target.advance_sequences(&mut *self.driver))?;
        for (table, (target, applier)) in self.targets.iter().zip(&self.appliers).enumerate() {
            if let Some((applier, mut receipts)) =
                applier.as_ref().zip(self.receipts.open(table, target, &mut *self.driver))
            {
                applier.record(&mut receipts).map_err(|error| error.to_string())?;
            }
        }
        self.leave_marker()?;
        self.driver.execute("COMMIT")?;
        self.commit_token.swaps.iter().try_for_each(|swap| swap.apply(&mut *self.driver))?;
        let loaded = |target: Target| Loaded {
            database: self.address.to_string(),
            table: target.table.name,
            rows: target.accepted_rows,
        };
        Ok(self.targets.into_iter().map(loaded).collect())
    }

    /// Undoes as much as it can. Errors are ignored, since the run has already failed.
    pub fn roll_back(mut self) {
        _ = self.driver.execute("ROLLBACK");
        for swap in &self.commit_token.swaps {
            _ = swap.cancel(&mut *self.driver);
        }
        if let Some((file, folders)) = self.created_paths.split_first()
            && file.metadata().is_ok_and(|metadata| metadata.len() == 0)
        {
            _ = fs::remove_file(file);
            for folder in folders {
                _ = fs::remove_dir(folder);
            }
        }
    }
}
