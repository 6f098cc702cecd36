//! A table's indexes, read from the database's catalog.

use super::driver::{Driver, is_true};
use super::{Engine, catalog};

#[derive(Debug)]
pub struct Index {
    /// Whether it keeps two rows from having the same values, as an exclusion constraint also does.
    pub is_unique: bool,
    /// Whether it covers only the rows that meet a condition.
    pub is_partial: bool,
    /// The names of its columns. That of an expression is empty.
    pub columns: Vec<String>,
}

impl Index {
    /// Returns the indexes of a table, with its primary key.
    pub fn all(
        driver: &mut dyn Driver,
        engine: Engine,
        schema: Option<&str>,
        table: &str,
    ) -> Result<Vec<Index>, String> {
        // Each query gives a row for each column of each index: the index, the column's place in it, and then the values
        // of the fields of `Index`.
        let query = match engine {
            // A primary key that is the row id has no index of its own.
            Engine::Sqlite => format!(
                "SELECT list.name, part.seqno, list.\"unique\", list.partial, part.name
                 FROM pragma_index_list({0}) list, pragma_index_info(list.name) part
                 UNION ALL SELECT '', pk, 1, 0, name FROM pragma_table_info({0}) WHERE pk > 0",
                engine.quote_text(table)
            ),
            Engine::Mysql => format!(
                "SELECT index_name, seq_in_index, non_unique = 0, 0, column_name
                 FROM information_schema.statistics WHERE {}",
                catalog::mysql_table_condition(schema, table)
            ),
            Engine::Postgres => format!(
                "SELECT indexrelid, place, indisunique OR indisexclusion, indpred IS NOT NULL, attname
                 FROM pg_index CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY part (number, place)
                   LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
                 WHERE indrelid = to_regclass({}) AND place <= indnkeyatts",
                engine.quote_text(&engine.qualified_name(schema, table))
            ),
        };
        let index = |rows: &[Vec<String>]| Index {
            is_unique: is_true(&rows[0][2]),
            is_partial: is_true(&rows[0][3]),
            columns: rows.iter().map(|row| row[4].clone()).collect(),
        };
        Ok(driver.query(&format!("{query} ORDER BY 1, 2"))?.chunk_by(|a, b| a[0] == b[0]).map(index).collect())
    }

    /// Whether it has all of these columns, and perhaps others.
    pub fn includes(&self, names: &[&String]) -> bool {
        names.iter().all(|name| self.columns.contains(name))
    }

    /// Whether it keeps any two rows of the table from being equal in these columns.
    pub fn makes_unique(&self, names: &[&String]) -> bool {
        self.is_unique && !self.is_partial && self.columns.iter().all(|column| names.contains(&column))
    }
}
