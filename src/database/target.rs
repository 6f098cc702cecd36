//! A table that is being filled.

use std::sync::Arc;

use super::driver::{Driver, Refusal};
use super::insertion::{Field, Insertion};
use super::relation::Relation;
use super::skipping::PieceLoader;
use super::{Clearing, Engine, Table};
use crate::batch::{Column, Rejects, Type, code};
use crate::diagnostic::{listed, quoted};

/// How many values of a scope one `DELETE` has. SQLite limits the depth of an expression.
const SCOPE_VALUES: usize = 200;

#[derive(Debug)]
pub struct Target {
    /// The job's table, with its columns named as the database has them.
    pub table: Table,
    pub insertion: Insertion,
    /// How many rows the table has accepted.
    pub accepted_rows: u64,
    /// MySQL: the collation in which only identical texts are equal.
    pub exact_collation: String,
    loader: PieceLoader,
    /// The last value given to the `id` column, or `None` if the database numbers the rows. The load numbers them where
    /// it can, because the database would leave a gap for each refused row.
    last_id: Option<i64>,
}

impl Target {
    /// `is_first` says that no earlier stage loads the same table.
    pub fn new(
        mut table: Table,
        relation: Relation,
        engine: Engine,
        is_first: bool,
        exact_collation: String,
    ) -> Result<Target, String> {
        let mut fields = Vec::new();
        for column in &mut table.columns {
            let stored = relation.column(engine, &column.name).ok_or_else(|| {
                let names: Vec<&String> = relation.columns.iter().map(|stored| &stored.name).collect();
                format!(
                    "it has no column `{}`, only {}; choose and rename columns with `columns`",
                    column.name,
                    listed(&names)
                )
            })?;
            column.name.clone_from(&stored.name);
            fields.push(Field::new(stored, engine));
        }
        if let Some(history) = &table.history {
            fields.extend(history.fields(&relation, engine)?);
        }
        // Rows that a view or a policy hides may have the first numbers.
        let starts_empty = matches!(table.clearing, Clearing::Everything | Clearing::Recreate)
            && is_first
            && !relation.is_view
            && !relation.has_row_security;
        let id = table.id.as_deref().and_then(|name| relation.column(engine, name)).filter(|_| starts_empty);
        let mut last_id = None;
        if let Some(stored) = id {
            fields.push(Field::new(stored, engine));
            last_id = Some(0);
        }
        let key = if table.upserts { table.key.clone() } else { Vec::new() };
        let insertion = Insertion::new(engine, relation, fields, key);
        Ok(Target {
            loader: PieceLoader::new(table.batch_rows),
            table,
            insertion,
            accepted_rows: 0,
            exact_collation,
            last_id,
        })
    }

    /// Rejects the rows that would be altered, inserts the rest, and returns those that the database refused.
    pub fn load(
        &mut self,
        driver: &mut dyn Driver,
        columns: &[Arc<Column>],
        rows: &[u32],
        rejects: &mut Rejects,
    ) -> Result<Vec<(u32, Refusal)>, String> {
        let mut fitted: Vec<_> =
            (0..columns.len()).map(|position| self.fit(position, columns, rows, rejects)).collect();
        let rows = rejects.survivors(rows);
        if let Some(last_id) = &mut self.last_id {
            let mut numbers = vec![0; columns.first().map_or(0, |column| column.len())];
            for (&row, number) in rows.iter().zip(*last_id + 1..) {
                numbers[row as usize] = number;
            }
            *last_id += rows.len() as i64;
            fitted.push(Arc::new(Column::from_ints(Type::Int, numbers)));
        }
        let loaded = self.loader.load(driver, &self.insertion, &fitted, &rows);
        let refused = loaded.map_err(|why| format!("cannot load `{}`: {why}", self.table.name))?;
        self.accepted_rows += (rows.len() - refused.len()) as u64;
        Ok(refused)
    }

    /// Returns conditions that together select the table's rows whose scope columns match any of `rows`.
    pub fn scope_conditions(&self, columns: &[Arc<Column>], rows: &[u32]) -> Vec<String> {
        let Clearing::Scope(positions) = &self.table.clearing else { return Vec::new() };
        let mut unstorable = Rejects::new("");
        let scope: Vec<(&Field, Arc<Column>)> = positions
            .iter()
            .map(|&position| (&self.insertion.fields[position], self.fit(position, columns, rows, &mut unstorable)))
            .collect();
        let matches_row = |&row: &u32| {
            scope.iter().map(|(field, column)| field.equals(column, row)).collect::<Vec<_>>().join(" AND ")
        };
        let matches_any = |rows: &[u32]| format!("({})", rows.iter().map(matches_row).collect::<Vec<_>>().join(" OR "));
        unstorable.survivors(rows).chunks(SCOPE_VALUES).map(matches_any).collect()
    }

    /// Converts one column to the table's type, and rejects the rows whose values would change.
    pub fn fit(&self, position: usize, columns: &[Arc<Column>], rows: &[u32], rejects: &mut Rejects) -> Arc<Column> {
        let stored = &self.insertion.fields[position].stored;
        let column = &columns[position];
        let mut refuse = |row: u32, why: String| {
            let value = column.plain(row as usize);
            let message =
                format!("{} {} {why}; in {} it is {}", stored.name, quoted(&value), self.table.name, stored.declared);
            rejects.add(row, code::DATABASE_REFUSED, &stored.name, &value, &message);
        };
        // MySQL would store the current time in place of a null.
        if stored.is_required && stored.declared.starts_with("timestamp") {
            for &row in rows.iter().filter(|&&row| column.is_null(row as usize)) {
                refuse(row, "is null, which the column does not allow".to_owned());
            }
        }
        stored.capacity.fit(column, rows, &mut refuse)
    }

    /// Moves the sequences of identity and serial columns past the values that they were given, as the other databases
    /// do by themselves. No sequence is set back, since a rollback would not undo that.
    pub fn advance_sequences(&self, driver: &mut dyn Driver) -> Result<(), String> {
        let engine = self.insertion.engine;
        let table = &self.insertion.relation.sql;
        let may_have_sequence =
            |field: &&Field| engine == Engine::Postgres && field.stored.capacity.kind == Some(Type::Int);
        for field in self.insertion.fields.iter().filter(may_have_sequence) {
            let sequences = driver.query(&format!(
                "SELECT seqrelid, seqmax FROM pg_sequence \
                 WHERE seqrelid = (SELECT pg_get_serial_sequence({0}, {1})::regclass) AND seqincrement > 0 \
                 AND has_sequence_privilege(seqrelid, 'update') AND has_sequence_privilege(seqrelid, 'select, usage') \
                 AND has_column_privilege({0}, {1}, 'select')",
                engine.quote_text(table),
                engine.quote_text(&field.stored.name)
            ))?;
            if let Some([sequence, max_value]) = sequences.first().map(Vec::as_slice) {
                driver.query(&format!(
                    "SELECT setval({sequence}, max({0})) FROM {table} WHERE {0} <= {max_value} \
                     HAVING max({0}) > coalesce(pg_sequence_last_value({sequence}), nextval({sequence}) - 1)",
                    field.sql
                ))?;
            }
        }
        Ok(())
    }

    /// Rejects a row that the database refused. The reason names a column if the server names exactly one.
    pub fn reject_refused(&self, row: u32, refusal: &Refusal, columns: &[Arc<Column>], rejects: &mut Rejects) {
        let is_named = |name: &str| match &refusal.column {
            Some(column) => column == name,
            None => {
                let marked = [("'", "'"), ("`", "`"), ("(", ")="), (".", "\n")]
                    .map(|(before, after)| format!("{before}{name}{after}"));
                marked.iter().any(|marked| format!("{}\n", refusal.message).contains(marked))
            }
        };
        let named: Vec<_> =
            self.table.columns.iter().zip(columns).filter(|(table_column, _)| is_named(&table_column.name)).collect();
        let (field, value) = if let [(table_column, column)] = named[..] {
            (&table_column.name[..], column.plain(row as usize))
        } else {
            ("", Vec::new())
        };
        let message = refusal.message.replace(char::is_control, " ");
        rejects.add(
            row,
            code::DATABASE_REFUSED,
            field,
            &value,
            &format!("{} refused the row: {message}", self.table.name),
        );
    }
}
