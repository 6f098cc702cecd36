//! The SQL that reads and changes the versions of some keys at one time.

use std::cmp::Ordering;
use std::sync::Arc;

use super::history::HistoryFields;
use super::same_value::has_same_value;
use super::versions::{Difference, Version};
use crate::batch::{Column, Type};
use crate::database::driver::{AttemptError, Driver, Refusal, is_true};
use crate::database::insertion::Field;
use crate::database::target::Target;
use crate::database::{Engine, Key};

/// How many tests stand together in brackets. SQLite limits the depth of an expression.
const TESTS_PER_BRACKET: usize = 100;

pub struct Statements<'a> {
    target: &'a Target,
    fields: HistoryFields<'a>,
    /// The positions of the loaded columns that are not in the key.
    tracked: Vec<usize>,
    untracked: Vec<usize>,
    columns: &'a [Arc<Column>],
    /// The time of the changes, in one row of the type of `valid_from`.
    start: Arc<Column>,
    /// The same time as literals for `valid_from` and `valid_to`.
    start_sql: String,
    end_sql: String,
}

impl<'a> Statements<'a> {
    /// Fails if the table cannot hold `time`. The columns must have been fitted.
    pub fn new(
        target: &'a Target,
        tracked: &[usize],
        columns: &'a [Arc<Column>],
        time: i64,
    ) -> Result<Statements<'a>, String> {
        let fields = HistoryFields::of(target);
        let start = fit_time(fields.valid_from, time)?;
        let end = fit_time(fields.valid_to, time)?;
        let values = (0..columns.len()).filter(|position| !target.table.key.contains(position));
        let (tracked, untracked) = values.partition(|position| tracked.contains(position));
        Ok(Statements {
            start_sql: fields.valid_from.stored.capacity.literal(&start, 0),
            end_sql: fields.valid_to.stored.capacity.literal(&end, 0),
            target,
            fields,
            tracked,
            untracked,
            columns,
            start,
        })
    }

    /// Returns for each key the versions that have not ended before the time of the changes. If the table takes two of
    /// the keys for the same, only the first gets its versions. A version is new if its surrogate key is above `last_old`.
    pub fn find(
        &self,
        driver: &mut dyn Driver,
        keys: &[&Key],
        compares_values: bool,
        last_old: i64,
    ) -> Result<Vec<Vec<Version>>, AttemptError> {
        let HistoryFields { surrogate, valid_from, valid_to } = self.fields;
        let mut comparisons = String::new();
        for (position, key) in keys.iter().enumerate() {
            comparisons += &format!(" WHEN {} THEN CASE", key.condition);
            for (positions, label) in [(&self.tracked, "tracked"), (&self.untracked, "untracked")] {
                let differs = if compares_values { self.differs(positions, key.row) } else { "1 = 0".to_owned() };
                comparisons += &format!(" WHEN {differs} THEN '{position} {label}'");
            }
            comparisons += &format!(" ELSE '{position} same' END");
        }
        let conditions: Vec<&str> = keys.iter().map(|key| key.condition.as_str()).collect();
        // No index can serve the test of the end as it is written, so that the database goes by the keys.
        let query = format!(
            "SELECT CASE{comparisons} END, {surrogate}, {from}, {from} > {start}, {from} = {start}, {to}, {to} > {end} \
             FROM {} WHERE ({}) AND ({to} < {end}) IS NOT TRUE",
            self.target.insertion.relation.sql,
            conditions.join(" OR "),
            surrogate = surrogate.sql,
            from = valid_from.sql,
            to = valid_to.sql,
            start = self.start_sql,
            end = self.end_sql,
        );
        let mut versions = vec![Vec::new(); keys.len()];
        for row in driver.attempt(&query)?.rows {
            let (position, version) = self.read_version(&row, last_old)?;
            versions.get_mut(position).ok_or_else(|| self.unreadable())?.push(version);
        }
        Ok(versions)
    }

    /// Returns the condition that a version differs from a row in any of some columns.
    fn differs(&self, positions: &[usize], row: u32) -> String {
        let insertion = &self.target.insertion;
        let test = |&position: &usize| {
            has_same_value(insertion.engine, &insertion.fields[position], &self.columns[position], row)
        };
        let bracket =
            |positions: &[usize]| format!(" AND ({})", positions.iter().map(test).collect::<Vec<_>>().join(" AND "));
        format!("(1 = 1{}) IS NOT TRUE", positions.chunks(TESTS_PER_BRACKET).map(bracket).collect::<String>())
    }

    /// Reads a row of the query in [`Self::find`], and returns the position of its key too.
    fn read_version(&self, row: &[String], last_old: i64) -> Result<(usize, Version), String> {
        let [comparison, surrogate, from, starts_later, starts_then, to, ends_later] = row else {
            return Err(self.unreadable());
        };
        if to.starts_with("9999") || to == "infinity" {
            let name = &self.fields.valid_to.stored.name;
            return Err(format!("a version is valid to {to}; set `{name}` to null in the current versions"));
        }
        let (position, label) = comparison.split_once(' ').ok_or_else(|| self.unreadable())?;
        let surrogate = surrogate.parse().map_err(|_| self.unreadable())?;
        let version = Version {
            surrogate,
            start: match (is_true(starts_later), is_true(starts_then)) {
                (true, _) => Ordering::Greater,
                (_, true) => Ordering::Equal,
                _ => Ordering::Less,
            },
            end: (!to.is_empty()).then_some(if is_true(ends_later) { Ordering::Greater } else { Ordering::Equal }),
            difference: match label {
                "tracked" => Difference::Tracked,
                "untracked" => Difference::Untracked,
                _ => Difference::None,
            },
            last_change: if to.is_empty() { from } else { to }.clone(),
            is_new: surrogate > last_old,
        };
        Ok((position.parse().map_err(|_| self.unreadable())?, version))
    }

    fn unreadable(&self) -> String {
        format!("a version has no integer in `{}`", self.fields.surrogate.stored.name)
    }

    pub fn remove(&self, driver: &mut dyn Driver, surrogates: &[i64]) -> Result<(), AttemptError> {
        self.change(driver, &format!("DELETE FROM {}", self.target.insertion.relation.sql), surrogates)
    }

    pub fn end(&self, driver: &mut dyn Driver, surrogates: &[i64]) -> Result<(), AttemptError> {
        self.change(driver, &self.update(&format!("{} = {}", self.fields.valid_to.sql, self.end_sql)), surrogates)
    }

    /// Gives each version the values of the row that it is paired with, and makes it the current one.
    pub fn overwrite(&self, driver: &mut dyn Driver, versions: &[(i64, u32)]) -> Result<(), AttemptError> {
        let insertion = &self.target.insertion;
        let mut assignments = format!("{} = NULL", self.fields.valid_to.sql);
        for &position in self.tracked.iter().chain(&self.untracked) {
            let Field { sql: name, stored } = &insertion.fields[position];
            assignments += &format!(", {name} = CASE {}", self.fields.surrogate.sql);
            for &(surrogate, row) in versions {
                let value = stored.capacity.literal(&self.columns[position], row as usize);
                assignments += &format!(" WHEN {surrogate} THEN {value}");
            }
            // No row takes this branch, but without it PostgreSQL would take the literals for text.
            if insertion.engine == Engine::Postgres {
                assignments += &format!(" ELSE {name}");
            }
            assignments += " END";
        }
        let surrogates: Vec<i64> = versions.iter().map(|&(surrogate, _)| surrogate).collect();
        self.change(driver, &self.update(&assignments), &surrogates)
    }

    fn update(&self, assignments: &str) -> String {
        let relation = &self.target.insertion.relation;
        // `OR ABORT` overrides a table that would silently replace another row.
        let verb = if relation.has_conflict_clause { "UPDATE OR ABORT" } else { "UPDATE" };
        format!("{verb} {} SET {assignments}", relation.sql)
    }

    /// Runs a statement on some versions, and counts it as refused unless it changes them all.
    fn change(&self, driver: &mut dyn Driver, statement: &str, surrogates: &[i64]) -> Result<(), AttemptError> {
        if surrogates.is_empty() {
            return Ok(());
        }
        let list: Vec<String> = surrogates.iter().map(i64::to_string).collect();
        let answer =
            driver.attempt(&format!("{statement} WHERE {} IN ({})", self.fields.surrogate.sql, list.join(",")))?;
        if answer.changed < surrogates.len() as u64 {
            return Err(AttemptError::Refused(Refusal::new(
                "a trigger, rule or row security policy keeps the current version as it is",
            )));
        }
        Ok(())
    }

    /// Adds rows as current versions, each under the surrogate key that it is paired with.
    pub fn add(&self, driver: &mut dyn Driver, versions: &[(i64, u32)]) -> Result<(), AttemptError> {
        if versions.is_empty() {
            return Ok(());
        }
        let (surrogates, rows): (Vec<i64>, Vec<u32>) = versions.iter().copied().unzip();
        let own_columns = [
            Column::from_ints(Type::Int, surrogates),
            self.start.take(&vec![0; rows.len()]),
            Column::null(Type::Timestamp, rows.len()),
        ];
        let taken = self.columns.iter().map(|column| column.take(&rows));
        let columns: Vec<Arc<Column>> = taken.chain(own_columns).map(Arc::new).collect();
        match driver.insert(&self.target.insertion, &columns, &Vec::from_iter(0..rows.len() as u32))? {
            // The refusal counts only the added rows, and so does not say which of the changes is at fault.
            Some(refusal) => Err(AttemptError::Refused(Refusal { row: None, ..refusal })),
            None => Ok(()),
        }
    }
}

/// Returns a time as a column of one row, in the type of `field`.
fn fit_time(field: &Field, time: i64) -> Result<Arc<Column>, String> {
    let column = Arc::new(Column::from_ints(Type::Timestamp, vec![time]));
    let mut fits = true;
    let fitted = field.stored.capacity.fit(&column, &[0], &mut |_, _| fits = false);
    if !fits {
        return Err(format!(
            "`{}` is {}, which cannot hold the run's time {}; make it a timestamp, or give a --now that it holds",
            field.stored.name,
            field.stored.declared,
            String::from_utf8_lossy(&column.plain(0))
        ));
    }
    Ok(fitted)
}
