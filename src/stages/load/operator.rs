//! Runs a `load`.
//!
//! Most rows go straight to the table. Three things make rows wait until the input has ended: a replay that must compare
//! keys with those of later runs, the changes of several snapshots, and a `replace` whose scope is a list of columns.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use super::books::Books;
use super::changes::ChangeReader;
use super::live_keys::{LiveKeys, Snapshots};
use super::log::Effect;
use super::target::LoadTarget;
use crate::batch::{Batch, Column, ColumnRef, Rejects};
use crate::database::{Change, Clearing, Database, OnReject, Table};
use crate::diagnostic::{Result, RunError};
use crate::io::PublishMode;
use crate::operator::{Count, Destination, Emitter, Fate, Link, Operator, StageContext, Units};
use crate::store::{KeyTable, RowQueue, identity_keys};

/// What binding has worked out.
pub struct LoadPlan {
    pub database: Arc<Database>,
    pub table: Table,
    pub effect: Effect,
    pub input: Link,
    pub input_columns: Vec<ColumnRef>,
    pub changes: Option<ChangeReader>,
    pub snapshots: Snapshots,
    pub needs_rows: bool,
    /// The sources that must have no empty file, since the rows made from them overwrite older ones.
    pub guarded_sources: Vec<usize>,
}

pub struct LoadOperator {
    pub target: Arc<LoadTarget>,
    effect: Effect,
    input_columns: Vec<ColumnRef>,
    changes: Option<ChangeReader>,
    /// This is set if the changes are captured ones.
    live_keys: Option<LiveKeys>,
    column_names: Vec<String>,
    needs_rows: bool,
    guarded_sources: Vec<usize>,
    /// These are opened with the first row, by when every stage has added its table to the database.
    books: Option<Books>,
    /// The rows whose keys are still to be compared with those of later runs, or of other snapshots.
    unjudged: RowQueue,
    scoped: Option<ScopedReplace>,
}

/// The state of a `replace` whose scope is a list of columns. Its rows wait, so that all deleting comes before any
/// loading. Otherwise a database that treats two spellings as one value would delete new rows.
struct ScopedReplace {
    columns: Vec<usize>,
    seen: KeyTable,
    /// The SQL conditions that select the values seen so far.
    conditions: Vec<String>,
    waiting: RowQueue,
}

impl LoadOperator {
    pub fn new(context: StageContext, plan: LoadPlan) -> LoadOperator {
        let LoadPlan {
            database,
            mut table,
            mut effect,
            input,
            input_columns,
            changes,
            snapshots,
            needs_rows,
            guarded_sources,
        } = plan;
        // A replay adds to the rows of its run. It deletes only in a scope of columns that the run never came to.
        let is_replay = context.adds_to_earlier_run();
        if is_replay && matches!(effect, Effect::Replace | Effect::ReplaceWhere(_)) {
            table.clearing = Clearing::Nothing;
            effect = Effect::Append;
        }
        table.is_trial = context.publisher.publish_mode == PublishMode::Nothing;
        let queue = || RowQueue::new(&context.store, context.codec(input.schema.types()));
        let scoped = match &table.clearing {
            Clearing::Scope(columns) => Some(ScopedReplace {
                columns: columns.clone(),
                seen: KeyTable::default(),
                conditions: Vec::new(),
                waiting: queue(),
            }),
            _ => None,
        };
        let unjudged = queue();
        let column_names = table.columns.iter().map(|column| column.name.clone()).collect();
        let is_captured = !snapshots.keys.is_empty();
        let live_keys = is_captured.then(|| LiveKeys::new(&context.store, snapshots.clone(), table.key.clone()));
        let name = table.name.clone();
        let keeps_history = table.history.is_some();
        let deletes_keys = table.takes_changes && !keeps_history;
        let table = database.add(table);
        LoadOperator {
            target: Arc::new(LoadTarget {
                context,
                database,
                table,
                name,
                input,
                deletes_keys,
                keeps_history,
                snapshots,
                unfinished: OnceLock::new(),
                has_ledger: AtomicBool::new(false),
            }),
            effect,
            input_columns,
            changes,
            live_keys,
            column_names,
            needs_rows: needs_rows && !is_replay,
            guarded_sources,
            books: None,
            unjudged,
            scoped,
        }
    }

    fn books(&mut self) -> Result<&mut Books> {
        match &mut self.books {
            Some(books) => Ok(books),
            vacant => Ok(vacant.insert(Books::open(&self.target, &self.effect, &self.column_names)?)),
        }
    }

    fn columns(&self, batch: &Batch) -> Vec<Arc<Column>> {
        self.input_columns.iter().map(|&column| batch.column(column)).collect()
    }

    /// Rejects the rows that later runs have superseded, and takes the others.
    fn judge(&mut self, batch: &Batch, out: &mut dyn Emitter) -> Result {
        let target = self.target.clone();
        let columns = self.columns(batch);
        let Some(check) = &mut self.books()?.check else {
            let replacing = if target.context.adds_to_earlier_run() { &[] } else { &batch.rows[..] };
            return self.take(batch, replacing, out);
        };
        let judgement = check.judge(&target, batch, &columns)?;
        let current = batch.select(judgement.rejects.survivors(&batch.rows));
        out.reject_from(batch, judgement.rejects)?;
        self.take(&current, &judgement.unreplaced, out)
    }

    /// Loads a batch, or holds it until the older rows in the scopes of `replacing` have been deleted.
    fn take(&mut self, batch: &Batch, replacing: &[u32], out: &mut dyn Emitter) -> Result {
        let columns = self.columns(batch);
        let Some(scoped) = &mut self.scoped else { return self.load(batch, out) };
        let LoadTarget { context, database, table, .. } = &*self.target;
        let scope: Vec<Arc<Column>> = scoped.columns.iter().map(|&position| columns[position].clone()).collect();
        let firsts = scoped.seen.insert_new(&identity_keys(&scope, batch.positions(), replacing), replacing);
        scoped.conditions.extend(database.scope_conditions(*table, &columns, &firsts)?);
        scoped.waiting.push(batch)?;
        // A replay notes every row, since rows with one value may be of different nights.
        let noted = if context.adds_to_earlier_run() { &batch.rows } else { &firsts };
        self.books()?.note_replaced(batch, &columns, noted)
    }

    fn load(&mut self, batch: &Batch, out: &mut dyn Emitter) -> Result {
        let target = self.target.clone();
        let context = &target.context;
        let columns = self.columns(batch);
        let mut rejects = Rejects::new(&context.name);
        let new = batch.select(self.books()?.new_rows(batch, &columns, &mut rejects)?);
        let mut changes =
            self.changes.as_ref().map(|reader| reader.read(context, &new, &mut rejects)).unwrap_or_default();
        self.books()?.note_later_runs(&new, &mut changes);
        if self.live_keys.is_some() {
            self.load_captured(&new, &columns, &changes, &mut rejects)?;
        } else {
            self.load_rows(&new, &columns, &changes, &mut rejects)?;
        }
        let stored = batch.select(rejects.survivors(&batch.rows));
        self.books()?.note_stored(batch, &columns, &stored.rows)?;
        let delivered = Batch::rows_where(&stored.rows, |row| context.admits(batch, row));
        out.count(Count::Written, delivered.len() as u64);
        out.settle(Fate::Delivered, batch, &delivered)?;
        out.settle(Fate::Dropped, batch, &Batch::rows_except(&stored.rows, &delivered))?;
        context.note_delivery(batch, &delivered, Destination::Table(&target.name))?;
        out.reject_from(batch, rejects)?;
        // A later stage would take a row that a history has left behind for its key's present state.
        let outdated = if target.keeps_history { target.database.take_outdated(target.table)? } else { Vec::new() };
        out.send(0, batch.select(Batch::rows_where(&stored.rows, |row| outdated.binary_search(&row).is_err())))
    }

    /// Loads captured changes, except for the deletes of keys that are live. Those pass as if their keys were gone.
    fn load_captured(
        &mut self,
        batch: &Batch,
        columns: &[Arc<Column>],
        changes: &[Change],
        rejects: &mut Rejects,
    ) -> Result {
        let is_delete = |row: u32| changes[row as usize].is_delete;
        for rows in batch.rows.chunk_by(|&a, &b| is_delete(a) == is_delete(b)) {
            let spared = match &mut self.live_keys {
                Some(live) if is_delete(rows[0]) => live.find(&self.target, &batch.select(rows.to_vec()), columns)?,
                _ => Vec::new(),
            };
            self.load_rows(&batch.select(Batch::rows_except(rows, &spared)), columns, changes, rejects)?;
        }
        Ok(())
    }

    fn load_rows(&self, batch: &Batch, columns: &[Arc<Column>], changes: &[Change], rejects: &mut Rejects) -> Result {
        let LoadTarget { context, database, table, .. } = &*self.target;
        match &context.units {
            Some(units) => self.load_units(units, batch, columns, changes, rejects),
            None => database.load(*table, columns, &batch.rows, changes, OnReject::KeepOthers, rejects).map(drop),
        }
    }

    /// Loads a batch, and tells `units` what became of its rows.
    fn load_units(
        &self,
        units: &Units,
        batch: &Batch,
        columns: &[Arc<Column>],
        changes: &[Change],
        rejects: &mut Rejects,
    ) -> Result {
        let LoadTarget { database, table, name, .. } = &*self.target;
        let retried_unit = |row: u32| units.retried_unit(batch, row);
        for rows in batch.rows.chunk_by(|&a, &b| retried_unit(a) == retried_unit(b)) {
            let is_retried = retried_unit(rows[0]).is_some();
            let on_reject = if is_retried { OnReject::UndoOthers } else { OnReject::KeepOthers };
            let conflicting = database.load(*table, columns, rows, changes, on_reject, rejects)?;
            let mut stored = rejects.survivors(rows);
            if is_retried && stored.len() < rows.len() {
                stored.clear();
            }
            units.note_loaded(name, &batch.select(stored), &batch.select(conflicting));
        }
        Ok(())
    }

    fn replace_scope(&mut self, mut scoped: ScopedReplace, out: &mut dyn Emitter) -> Result {
        let LoadTarget { context, database, table, .. } = &*self.target;
        let conditions = match &context.units {
            Some(units) => units.whole_scope(&context.name, scoped.conditions),
            None => scoped.conditions,
        };
        let mut has_scope = !conditions.is_empty();
        database.delete_scope(*table, conditions)?;
        while let Some(batch) = scoped.waiting.pop()? {
            has_scope |= !batch.rows.is_empty();
            self.load(&batch, out)?;
        }
        // With no new rows, nothing has been deleted.
        self.needs_rows &= has_scope;
        Ok(())
    }
}

impl Operator for LoadOperator {
    fn push(&mut self, port: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        let target = self.target.clone();
        // An earlier port only makes this stage wait for the previous `load`.
        if port + 1 < target.context.ports {
            return Ok(());
        }
        let columns = self.columns(&batch);
        match self.books()?.check.as_mut().filter(|check| check.compares_keys()) {
            Some(check) => check.add(&target, &batch, &columns).and_then(|()| self.unjudged.push(&batch)),
            None if target.snapshots.keys.len() > 1 => self.unjudged.push(&batch),
            None => self.judge(&batch, out),
        }
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        let target = self.target.clone();
        let LoadTarget { context, database, table, name, .. } = &*target;
        if let Some(check) = &mut self.books()?.check {
            check.compare(&target)?;
        }
        while let Some(batch) = self.unjudged.pop()? {
            self.judge(&batch, out)?;
        }
        if let Some(scoped) = self.scoped.take() {
            self.replace_scope(scoped, out)?;
        }
        if let Some(units) = &context.units
            && let Some(why) = database.why_irreversible()?
        {
            units.note_irreversible(why);
        }
        let loaded_rows = database.finish(*table)?;
        if loaded_rows == 0 && self.needs_rows {
            return Err(RunError::new(format!(
                "`{}` has no rows with which to replace those of {name}; if that may be so, set allow_empty = true",
                context.name
            )));
        }
        if loaded_rows > 0 && !context.adds_to_earlier_run() {
            context.publisher.note_replaced_table(name, &self.guarded_sources)?;
        }
        self.books.take().map_or(Ok(()), Books::close)
    }
}
