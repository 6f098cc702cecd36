//! Reads rows as changes of their keys, for the modes `apply` and `history`.
//!
//! ```text
//! id  city  change      table             table
//! a   Bern  update   +  a  Oslo  apply →  a  Bern
//! b   Rome  delete      b  Rome
//! ```
//!
//! Only a row that says `delete` takes a key away. A key that is absent is left alone, since its row may have been
//! rejected.

use super::live_keys::Snapshots;
use super::{Load, Mode};
use crate::batch::{Batch, ColumnRef, Field, Rejects, Schema, code};
use crate::database::{Change, History, Table};
use crate::diagnostic::{ConfigError, quoted};
use crate::operator::{Binder, StageContext};

const CHANGE: &str = "change";

impl Load {
    /// Finds the input's column that says what each row does, if the mode has a use for one.
    pub(super) fn bind_change_column(&self, binder: &mut Binder<'_>) -> Option<ColumnRef> {
        let schema = &binder.input().schema;
        let captured = schema.fields.iter().position(|field| field.is_change);
        let position = captured.or_else(|| schema.position(CHANGE));
        let has_changes = match (self.mode, &self.changes) {
            (Mode::Apply, _) => true,
            (Mode::History, Some(changes)) => changes.value,
            (Mode::History, None) => {
                // A wrong guess would either end versions by mistake, or store deleted rows as current ones.
                if captured.is_none() && position.is_some() {
                    let error = self.table.error("the input's column `change` may be data, or may say what to do");
                    binder.error(error.help(
                        "set changes = true if it holds `insert`, `update` and `delete`, or else changes = false",
                    ));
                }
                captured.is_some()
            }
            _ => false,
        };
        if !has_changes {
            return None;
        }
        let position = position.filter(|&position| schema.fields[position].kind.is_text());
        if position.is_none() && !binder.catalog.is_survey {
            let error = self.table.error("the input has no text column `change` to say what each row does");
            binder.error(error.help("put a `change_capture` stage before this one"));
        }
        position.map(ColumnRef::Data)
    }

    /// Asks each snapshot for its keys, if the changes are those of a `change_capture` rather than events in turn.
    pub(super) fn bind_snapshots(&self, reader: &ChangeReader, binder: &mut Binder<'_>) -> Snapshots {
        let input = binder.input();
        let is_captured = reader.change.is_some_and(|column| input.schema.field(column).is_change);
        let key: Vec<Field> = reader.key.iter().map(|(column, _)| input.schema.field(*column)).collect();
        let mut snapshots = Snapshots::default();
        for snapshot in input.snapshots.iter().filter(|_| is_captured) {
            snapshots.before_sources.extend(&snapshot.before_sources);
            match snapshot.request(&key, input.snapshots.len() > 1) {
                Ok(keys) => snapshots.keys.push(keys),
                Err(field) => {
                    let error = self.table.error(format!(
                        "`{}` is computed after `{}`, so a delete could take away a key that the snapshot still has",
                        field.name, snapshot.stage
                    ));
                    binder.error(error.help("compute the key before the change capture, and give it to `before` too"));
                }
            }
        }
        snapshots
    }

    /// Reports a load that would store the deletes of a `change_capture` as current rows.
    pub(super) fn check_deletes_are_known(
        &self,
        change: Option<ColumnRef>,
        loaded: &[ColumnRef],
        binder: &mut Binder<'_>,
    ) {
        let input = binder.input();
        let stores_change = loaded.iter().any(|&column| input.schema.field(column).is_change);
        if !input.has_deletes || change.is_some() || stores_change || self.changes.is_some() {
            return;
        }
        let error = self.table.error("without the column `change`, a deleted row would be stored as a current one");
        match self.mode {
            Mode::History if input.schema.position(CHANGE).is_none() => binder.error(
                error.help("keep the column that `change_capture` adds, or set changes = false to store every row"),
            ),
            Mode::Upsert => binder.error(
                error.help("keep the column and use mode = \"apply\", or drop the deletes with `where`").warning(),
            ),
            _ => {}
        }
    }

    /// Checks that the columns which a history adds have names of their own.
    pub(super) fn bind_history(&self, history: &History, loaded: &Schema, binder: &mut Binder<'_>) {
        // Versions begin at the run's time, so the job depends on that as if an expression had asked for it.
        binder.params.read_clock();
        binder.keep(Field::check_name(&history.surrogate));
        let [surrogate, valid_from, valid_to] = history.column_names();
        if [valid_from, valid_to].iter().any(|name| Schema::same_name(name, surrogate)) {
            binder.error(ConfigError::new(format!("two columns of the table are named `{surrogate}`")));
        }
        for name in history.column_names().into_iter().filter(|name| loaded.position(name).is_some()) {
            let error = self.table.error(format!("the stage fills `{name}` itself, so it cannot be loaded"));
            binder.error(error.help("leave it out or rename it with `columns`"));
        }
    }
}

pub struct ChangeReader {
    /// Without this column, every row gives its key's new values.
    change: Option<ColumnRef>,
    /// The columns of the key, each with its name in the table.
    key: Vec<(ColumnRef, String)>,
}

impl ChangeReader {
    pub fn new(change: Option<ColumnRef>, table: &Table, input_columns: &[ColumnRef]) -> ChangeReader {
        let key = table.key.iter().map(|&position| (input_columns[position], table.columns[position].name.clone()));
        ChangeReader { change, key: key.collect() }
    }

    /// Returns a change for each position of a batch, and rejects the rows that have no key or an unknown change.
    pub fn read(&self, context: &StageContext, batch: &Batch, rejects: &mut Rejects) -> Vec<Change> {
        for (column, name) in &self.key {
            let column = batch.column(*column);
            for &row in batch.rows.iter().filter(|&&row| column.is_null(row as usize)) {
                rejects.add(row, code::MISSING_VALUE, name, b"", &format!("{name} is null, and is part of the key"));
            }
        }
        let words = self.change.map(|column| batch.column(column));
        let mut changes = vec![Change::default(); batch.positions()];
        for &row in &batch.rows {
            let change = &mut changes[row as usize];
            change.time = batch.file(row as usize).map_or(context.provenance.now, |file| context.time_of(file));
            match words.as_ref().map(|words| words.plain_bytes(row as usize)).as_deref() {
                None | Some(b"insert" | b"update") => {}
                Some(b"delete") => change.is_delete = true,
                Some(word) => {
                    let message = format!("{CHANGE} {} is not insert, update or delete", quoted(word));
                    rejects.add(row, code::BAD_VALUE, CHANGE, word, &message);
                }
            }
        }
        changes
    }
}
