//! `LOAD DATA LOCAL` and `INSERT IGNORE` in MariaDB, which from version 10.7 says which row each warning is about.
//!
//! Both take their rows in order, and skip each that violates a key or a check, with the error as a warning. That is the
//! result of inserting them one by one. They also store values that they have had to alter, so any other warning undoes them.

use std::sync::Arc;

use mysql::prelude::Queryable;
use mysql::{Error, Row};

use super::{CONFLICT_ERRORS, HARMLESS_WARNINGS, Mysql, error_message, is_about_rows};
use crate::batch::Column;
use crate::database::driver::Refusal;
use crate::database::engine::write_bulk_rows;
use crate::database::insertion::Insertion;

const CHECK_ERROR: u16 = 4025;
/// The errors for which a row is skipped: two for a duplicate, two for a missing parent, and the one for a check.
const SKIPPING_ERRORS: [u16; 5] = [1062, 1586, 1216, 1452, CHECK_ERROR];

/// A row that a statement has skipped.
struct Skip {
    /// Its position in the statement.
    position: usize,
    code: u16,
    message: String,
}

impl Skip {
    fn into_refusal(self) -> Refusal {
        Refusal { is_conflict: CONFLICT_ERRORS.contains(&self.code), ..Refusal::new(self.message) }
    }
}

impl Mysql {
    /// Does the work of [`Driver::insert_skipping`](crate::database::driver::Driver::insert_skipping).
    pub(super) fn insert_ignoring(
        &mut self,
        insertion: &Insertion,
        columns: &[Arc<Column>],
        rows: &[u32],
    ) -> Result<Option<Vec<(u32, Refusal)>>, String> {
        // What a trigger has done for a skipped row would stay.
        if !self.numbers_rows || insertion.upserts() || insertion.relation.requires_insert || rows.len() == 1 {
            return Ok(None);
        }
        self.set_savepoint()?;
        let lines = self.may_bulk_skip.then(|| self.bulk_lines(insertion, columns, rows)).flatten();
        let is_bulk = lines.is_some();
        if let Some(skips) = self.run_ignoring(insertion, columns, rows, lines)? {
            let skipped: Vec<u32> = skips.iter().map(|skip| rows[skip.position]).collect();
            if skips.is_empty() || self.skips_again(insertion, columns, &skipped, &skips, is_bulk)? {
                self.is_at_savepoint = false;
                return Ok(Some(skipped.into_iter().zip(skips.into_iter().map(Skip::into_refusal)).collect()));
            }
            // This server may count the rows of a bulk load in another way.
            self.may_bulk_skip &= !is_bulk;
        }
        self.undo()?;
        self.is_at_savepoint = true;
        Ok(None)
    }

    /// No row is rejected on the strength of a number alone. Sent by themselves, the `skipped` rows must all be skipped for
    /// the same reasons. Their positions are then known, which also shows that the server's numbers are read rightly.
    fn skips_again(
        &mut self,
        insertion: &Insertion,
        columns: &[Arc<Column>],
        skipped: &[u32],
        skips: &[Skip],
        is_bulk: bool,
    ) -> Result<bool, String> {
        let lines = is_bulk.then(|| {
            let mut lines = Vec::new();
            write_bulk_rows(columns, skipped, &mut lines);
            lines
        });
        let again = self.run_ignoring(insertion, columns, skipped, lines)?.unwrap_or_default();
        let expected = skips.iter().map(|skip| &skip.message).enumerate();
        Ok(again.iter().map(|skip| (skip.position, &skip.message)).eq(expected))
    }

    /// Sends `rows`, in bulk if their `lines` are given. Returns those that were skipped, in order, or `None` if the
    /// statement has done anything but store and skip rows.
    fn run_ignoring(
        &mut self,
        insertion: &Insertion,
        columns: &[Arc<Column>],
        rows: &[u32],
        lines: Option<Vec<u8>>,
    ) -> Result<Option<Vec<Skip>>, String> {
        let is_bulk = lines.is_some();
        let result = match lines {
            Some(lines) => self.bulk_load(insertion, lines),
            None => {
                let statement = insertion.with_values(columns, rows).replacen("INSERT", "INSERT IGNORE", 1);
                if !self.fits_packet(&statement) {
                    return Ok(None);
                }
                self.connection.query_drop(statement)
            }
        };
        match result {
            Err(Error::MySqlError(error)) if is_about_rows(&error) => Ok(None),
            Err(error) => Err(error_message(error)),
            Ok(()) => self.read_skips(rows.len(), is_bulk),
        }
    }

    /// Explains the warnings of the last statement, which had `row_count` rows.
    fn read_skips(&mut self, row_count: usize, is_bulk: bool) -> Result<Option<Vec<Skip>>, String> {
        let stored_rows = self.connection.affected_rows() as usize;
        let warning_count = usize::from(self.connection.warnings());
        let warnings = self.warnings()?;
        let has_all_warnings = warnings.len() == warning_count;
        let (conditions, errors): (Vec<usize>, Vec<(u16, String)>) =
            (1..).zip(warnings).filter(|(_, (code, _))| !HARMLESS_WARNINGS.contains(code)).unzip();
        let is_skipping = |(code, _): &(u16, String)| SKIPPING_ERRORS.contains(code);
        if !has_all_warnings || stored_rows + errors.len() != row_count || !errors.iter().all(is_skipping) {
            return Ok(None);
        }
        let mut skips: Vec<Skip> = Vec::new();
        // `LOAD DATA` does not count a row that fails a check, so the numbers after one are too low.
        let mut uncounted = 0;
        for (position, (code, message)) in self.rows_of_conditions(&conditions)?.into_iter().zip(errors) {
            let possible = skips.last().map_or(0, |last| last.position + 1)..row_count;
            let position = position.and_then(|position| position.checked_add(uncounted));
            let Some(position) = position.filter(|position| possible.contains(position)) else { return Ok(None) };
            uncounted += usize::from(is_bulk && code == CHECK_ERROR);
            skips.push(Skip { position, code, message });
        }
        Ok(Some(skips))
    }

    /// Returns the position of the row that each of some errors or warnings is about. `conditions` are their numbers
    /// among those of the last statement, from 1.
    pub(super) fn rows_of_conditions(&mut self, conditions: &[usize]) -> Result<Vec<Option<usize>>, String> {
        if conditions.is_empty() {
            return Ok(Vec::new());
        }
        let read = |number| format!("GET DIAGNOSTICS CONDITION {number} @row_{number} = ROW_NUMBER");
        self.connection.query_drop(conditions.iter().map(read).collect::<Vec<_>>().join(";")).map_err(error_message)?;
        let variables: Vec<String> = conditions.iter().map(|number| format!("@row_{number}")).collect();
        let query = format!("SELECT {}", variables.join(","));
        let numbers: Option<Row> = self.connection.query_first(query).map_err(error_message)?;
        let position = |column: usize| numbers.as_ref()?.get_opt::<usize, _>(column)?.ok()?.checked_sub(1);
        Ok((0..conditions.len()).map(position).collect())
    }
}
