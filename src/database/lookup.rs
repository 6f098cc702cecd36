//! Compares a job's rows with those of its table, as the database compares them.
//!
//! A key is known by the hash of its values. Where the database takes several spellings for one value, as a collation
//! that ignores case does, a key is also known by the hash of the spelling that the table has stored. A key that
//! has been deleted has no stored spelling, so in a table that takes changes it is also known in lower case and unpadded.

use std::sync::Arc;

use ahash::AHashSet;

use super::Engine;
use super::condition::{is_one_expression, make_exact, widened};
use super::driver::{Driver, is_true, try_query};
use super::engine::write_value;
use super::insertion::Field;
use super::target::Target;
use crate::batch::{Column, Rejects, Type, varint};
use crate::diagnostic::{Result, RunError};
use crate::io::ContentHash;

/// How many rows one query asks about. SQLite limits the depth of an expression, and the terms of a `UNION`.
const ROWS_PER_QUERY: usize = 200;
/// Stands for null in what is hashed. No text holds this byte.
const NULL: &[u8] = &[0xff];

/// A row's values in some of the loaded columns.
#[derive(Debug, Clone)]
pub struct Key {
    pub row: u32,
    pub hash: u64,
    /// The hash of the key in lower case and without trailing spaces, if that is needed and differs from `hash`.
    pub folded: Option<u64>,
    /// The SQL that selects the table's rows with this key. It is empty unless it was asked for.
    pub condition: String,
}

impl Key {
    pub fn folded_hash(&self) -> u64 {
        self.folded.unwrap_or(self.hash)
    }

    /// Returns the hashes by which the key is known, given that of its `stored` spelling.
    pub fn hashes(&self, stored: Option<u64>) -> impl Iterator<Item = u64> {
        [self.hash].into_iter().chain(stored.filter(|&stored| stored != self.hash)).chain(self.folded)
    }
}

/// A loaded table, for asking about. Its methods identify columns by their positions among the loaded ones.
pub struct Lookup<'a> {
    pub(super) target: &'a Target,
    pub(super) driver: &'a mut dyn Driver,
}

impl Lookup<'_> {
    /// Whether two keys are equal only if their hashes are.
    pub fn is_exact(&self, positions: &[usize]) -> bool {
        positions
            .iter()
            .map(|&position| &self.target.insertion.fields[position].stored)
            .all(|stored| stored.capacity.kind.is_some_and(|kind| kind != Type::Text || stored.compares_text_exactly))
    }

    /// Returns the keys of those of `rows` whose values the columns can hold.
    pub fn keys(&self, positions: &[usize], columns: &[Arc<Column>], rows: &[u32], with_conditions: bool) -> Vec<Key> {
        let (fitted, rows) = self.fit(positions, columns, rows);
        let mut text = Vec::new();
        let mut hashed = Vec::new();
        let mut hash_of = |row: u32, folds: bool| {
            hashed.clear();
            for (_, column) in &fitted {
                text.clear();
                write_canonical(column, row as usize, &mut text);
                if folds {
                    text = String::from_utf8_lossy(&text).trim_end_matches(' ').to_lowercase().into_bytes();
                }
                varint::put_bytes(&mut hashed, &text);
            }
            ContentHash::of(&hashed).short()
        };
        let folds = self.target.table.takes_changes && !self.is_exact(positions);
        let key = |row: u32| {
            let hash = hash_of(row, false);
            let folded = folds.then(|| hash_of(row, true)).filter(|&folded| folded != hash);
            let tests = fitted.iter().filter(|_| with_conditions).map(|(field, column)| field.equals(column, row));
            Key { row, hash, folded, condition: tests.collect::<Vec<_>>().join(" AND ") }
        };
        rows.into_iter().map(key).collect()
    }

    fn fit(
        &self,
        positions: &[usize],
        columns: &[Arc<Column>],
        rows: &[u32],
    ) -> (Vec<(&Field, Arc<Column>)>, Vec<u32>) {
        let mut unstorable = Rejects::new("");
        let fields = &self.target.insertion.fields;
        let fitted = positions
            .iter()
            .map(|&position| (&fields[position], self.target.fit(position, columns, rows, &mut unstorable)))
            .collect();
        (fitted, unstorable.survivors(rows))
    }

    /// Returns the hash of each key as the table spells it, or `None` if no row has that key. The keys must have their
    /// conditions.
    pub fn stored_hashes(&mut self, positions: &[usize], keys: &[Key]) -> Result<Vec<Option<u64>>> {
        let select = self.selection(positions);
        let mut hashes = Vec::with_capacity(keys.len());
        for keys in keys.chunks(ROWS_PER_QUERY) {
            // One query settles the usual case, in which each key is stored as it is spelt.
            let conditions: Vec<&str> = keys.iter().map(|key| key.condition.as_str()).collect();
            let stored = self.query(&format!("SELECT DISTINCT {select} {}", conditions.join(" OR ")))?;
            let stored: AHashSet<u64> = stored.iter().map(|values| stored_hash(values)).collect();
            let first = hashes.len();
            hashes.extend(keys.iter().map(|key| stored.get(&key.hash).copied()));
            let searches: Vec<String> = (first..)
                .zip(keys)
                .filter(|(_, key)| !stored.is_empty() && !stored.contains(&key.hash))
                .map(|(index, key)| format!("SELECT * FROM (SELECT {index}, {select} {} LIMIT 1) one", key.condition))
                .collect();
            if searches.is_empty() {
                continue;
            }
            for row in self.query(&searches.join(" UNION ALL "))? {
                if let Some((index, values)) = row.split_first()
                    && let Some(hash) = index.parse().ok().and_then(|index: usize| hashes.get_mut(index))
                {
                    *hash = Some(stored_hash(values));
                }
            }
        }
        Ok(hashes)
    }

    /// Returns the hash of every spelling that the table has for any of the keys. In a history, each version has its own.
    pub fn all_stored_hashes(&mut self, positions: &[usize], keys: &[Key]) -> Result<AHashSet<u64>> {
        let select = self.selection(positions);
        let mut hashes = AHashSet::new();
        for keys in keys.chunks(ROWS_PER_QUERY) {
            let conditions: Vec<&str> = keys.iter().map(|key| key.condition.as_str()).collect();
            let stored = self.query(&format!("SELECT {select} {}", conditions.join(" OR ")))?;
            hashes.extend(stored.iter().map(|values| stored_hash(values)));
        }
        Ok(hashes)
    }

    /// Returns what stands between `SELECT` and the condition in a query for [`stored_hash`].
    fn selection(&self, positions: &[usize]) -> String {
        let fields = positions.iter().map(|&position| &self.target.insertion.fields[position].sql);
        let values: Vec<String> = fields
            .enumerate()
            .map(|(number, name)| format!("{name} AS value_{number}, {name} IS NULL AS is_null_{number}"))
            .collect();
        format!("{} FROM {} WHERE", values.join(", "), self.target.insertion.relation.sql)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let name = &self.target.table.name;
        self.driver.query(sql).map_err(|why| RunError::new(format!("cannot look up keys in `{name}`: {why}")))
    }

    /// Returns those of `rows` that would meet the condition of a scope if they were in the table. It returns `None` if
    /// that cannot be told, as when the condition names a column that is not loaded.
    pub fn rows_meeting(&mut self, condition: &str, columns: &[Arc<Column>], rows: &[u32]) -> Result<Option<Vec<u32>>> {
        let target = self.target;
        let insertion = &target.insertion;
        let engine = insertion.engine;
        let exact = make_exact(condition, &insertion.relation, engine, &target.exact_collation);
        let Some(exact) = exact.ok().filter(|exact| is_one_expression(exact, engine)) else { return Ok(None) };
        let lower_case = condition.to_lowercase();
        let is_named = |&position: &usize| lower_case.contains(&insertion.fields[position].stored.name.to_lowercase());
        let positions: Vec<usize> = (0..columns.len()).filter(is_named).collect();
        let (fitted, rows) = self.fit(&positions, columns, rows);
        let names: String = fitted.iter().map(|(field, _)| format!(", {}", field.sql)).collect();
        let select_row = |&row: &u32| {
            let values =
                fitted.iter().map(|(field, column)| format!(", {}", typed_literal(engine, field, column, row)));
            format!(" UNION ALL SELECT {row}{}", values.collect::<String>())
        };
        // The first branch has no rows, and gives the others the types and collations of the table's columns.
        let query = |rows: &[u32]| {
            format!(
                "SELECT stagerun_row FROM (SELECT 0 AS stagerun_row{names} FROM {} WHERE 1 = 0{}) {} WHERE ({exact}\n)",
                insertion.relation.sql,
                rows.iter().map(select_row).collect::<String>(),
                engine.quote_name(&target.table.name)
            )
        };
        let queries: Vec<String> = rows.chunks(ROWS_PER_QUERY).map(query).collect();
        let mut meeting = Vec::new();
        for query in queries {
            let Some(found) = try_query(self.driver, engine, &query).map_err(RunError::new)? else { return Ok(None) };
            meeting.extend(found.concat().iter().filter_map(|row| row.parse::<u32>().ok()));
        }
        Ok(Some(meeting))
    }
}

/// Appends a value in a spelling that does not depend on the scale which the job gives it.
fn write_canonical(column: &Column, row: usize, out: &mut Vec<u8>) {
    if column.is_null(row) {
        return out.extend_from_slice(NULL);
    }
    write_value(column, row, out);
    if matches!(column.kind, Type::Decimal(_)) && out.contains(&b'.') {
        while out.pop_if(|byte| *byte == b'0').is_some() {}
        out.pop_if(|byte| *byte == b'.');
    }
}

/// Hashes a key that was read from the table. Each value is followed by whether it is null.
fn stored_hash(values: &[String]) -> u64 {
    let mut hashed = Vec::new();
    for [value, is_null] in values.as_chunks().0 {
        varint::put_bytes(&mut hashed, if is_true(is_null) { NULL } else { value.as_bytes() });
    }
    ContentHash::of(&hashed).short()
}

/// Returns a row's value as SQL that compares as it would in its column.
fn typed_literal(engine: Engine, field: &Field, column: &Column, row: u32) -> String {
    let capacity = &field.stored.capacity;
    let literal = capacity.literal(column, row as usize);
    match (engine, capacity.kind) {
        (Engine::Mysql, _) if capacity.is_widened() => widened(&literal).unwrap_or(literal),
        (Engine::Mysql, Some(Type::Date)) => format!("CAST({literal} AS DATE)"),
        (Engine::Mysql, Some(Type::Timestamp)) => format!("CAST({literal} AS DATETIME(6))"),
        (Engine::Sqlite, Some(kind)) if kind.is_number() => format!("CAST({literal} AS NUMERIC)"),
        _ => literal,
    }
}
