//! A database's foreign keys, read from its catalog.

use super::Engine;
use super::driver::{Driver, is_true};
use super::relation::full_name;

/// A foreign key. Its tables are given by their full names, as in [`Relation::sql`](super::relation::Relation::sql).
#[derive(Debug, Clone)]
pub struct ForeignKey {
    pub child: String,
    /// The child's bare name, for messages.
    pub child_name: String,
    pub parent: String,
    /// Each column of the child with the parent's column that it refers to, as SQL.
    pub columns: Vec<(String, String)>,
    /// The `ON DELETE` action, which is empty if MariaDB does not show it to this user.
    pub on_delete: String,
    /// PostgreSQL: for the copy of a key that a partition has, the parent of the original.
    pub original_parent: Option<String>,
    /// PostgreSQL: whether row security may hide some of the child's rows.
    pub is_child_hidden: bool,
    /// SQLite: whether the child's definition may defer the key.
    pub may_be_deferred: bool,
}

/// Each query gives a row for each column of each key, in order: the child's schema and name, the key's name, the
/// parent's schema and name, the two columns, and the values of the last four fields of [`ForeignKey`].
const SQLITE_QUERY: &str = "
    SELECT '', child.name, link.id, '', link.\"table\", link.\"from\",
      coalesce(link.\"to\", (SELECT name FROM pragma_table_info(link.\"table\") WHERE pk = link.seq + 1)),
      link.on_delete, '', '', 0, child.sql LIKE '%deferred%'
    FROM sqlite_schema child, pragma_foreign_key_list(child.name) link WHERE child.type = 'table'
    ORDER BY child.name, link.id, link.seq";
const MYSQL_QUERY: &str = "
    SELECT table_schema, table_name, constraint_name, referenced_table_schema, referenced_table_name, column_name,
      referenced_column_name, '', '', '', 0, 0
    FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL
    ORDER BY CAST(table_schema AS BINARY), CAST(table_name AS BINARY), constraint_name, ordinal_position";
const POSTGRES_QUERY: &str = "
    WITH names AS (
      SELECT pg_class.oid AS id, nspname, relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    )
    SELECT child.nspname, child.relname, link.oid, parent.nspname, parent.relname,
      (SELECT attname FROM pg_attribute WHERE attrelid = child.id AND attnum = child_column),
      (SELECT attname FROM pg_attribute WHERE attrelid = parent.id AND attnum = parent_column),
      CASE link.confdeltype WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' WHEN 'd' THEN 'SET DEFAULT' ELSE 'RESTRICT' END,
      root.nspname, root.relname, row_security_active(child.id), false
    FROM pg_constraint link CROSS JOIN unnest(link.conkey, link.confkey) pairs (child_column, parent_column)
      JOIN names child ON child.id = link.conrelid JOIN names parent ON parent.id = link.confrelid
      LEFT JOIN pg_constraint original ON original.oid = link.conparentid LEFT JOIN names root ON root.id = original.confrelid
    WHERE link.contype = 'f' ORDER BY link.oid";
/// MariaDB is very slow to join this to the query above.
const MYSQL_ACTIONS_QUERY: &str = "SELECT constraint_schema, table_name, constraint_name, delete_rule FROM information_schema.referential_constraints";

impl ForeignKey {
    pub fn all(driver: &mut dyn Driver, engine: Engine) -> Result<Vec<ForeignKey>, String> {
        let (rows, actions) = match engine {
            Engine::Sqlite => (driver.query(SQLITE_QUERY)?, Vec::new()),
            Engine::Mysql => (driver.query(MYSQL_QUERY)?, driver.query(MYSQL_ACTIONS_QUERY)?),
            Engine::Postgres => (driver.query(POSTGRES_QUERY)?, Vec::new()),
        };
        let key = |rows: &[Vec<String>]| {
            let first = &rows[0];
            let action = actions.iter().find(|action| action[..3] == first[..3]);
            ForeignKey {
                child: full_name(engine, &first[0], &first[1]),
                child_name: first[1].clone(),
                parent: full_name(engine, &first[3], &first[4]),
                columns: rows.iter().map(|row| (engine.quote_name(&row[5]), engine.quote_name(&row[6]))).collect(),
                on_delete: action.map_or(&first[7], |action| &action[3]).clone(),
                original_parent: (!first[9].is_empty()).then(|| full_name(engine, &first[8], &first[9])),
                is_child_hidden: is_true(&first[10]),
                may_be_deferred: is_true(&first[11]),
            }
        };
        Ok(rows.chunk_by(|a, b| a[..3] == b[..3]).map(key).collect())
    }

    /// Whether deleting a parent may delete or alter its children.
    pub fn changes_child(&self) -> bool {
        !matches!(self.on_delete.as_str(), "RESTRICT" | "NO ACTION")
    }

    pub fn cascades(&self) -> bool {
        self.on_delete == "CASCADE"
    }

    /// Returns the SQL test that `child` refers to a parent row which meets `condition`. `child` names the child table,
    /// or its row in a trigger.
    pub fn refers_to(&self, child: &str, condition: &str) -> String {
        let columns: Vec<&str> = self.columns.iter().map(|(_, parent)| parent.as_str()).collect();
        // The parent's column stands first, so that SQLite compares by its collation.
        let tests: Vec<String> = self
            .columns
            .iter()
            .map(|(column, parent)| format!("stagerun_parent.{parent} = {child}.{column}"))
            .collect();
        format!(
            "EXISTS (SELECT 1 FROM (SELECT {} FROM {} WHERE {condition}) stagerun_parent WHERE {})",
            columns.join(", "),
            self.parent,
            tests.join(" AND ")
        )
    }

    /// Returns the statements that make SQLite refuse a row which breaks the key, though the key is deferred.
    pub fn sqlite_triggers(&self, number: usize) -> [String; 2] {
        let not_null: String =
            self.columns.iter().map(|(column, _)| format!("new.{column} IS NOT NULL AND ")).collect();
        ["INSERT", "UPDATE"].map(|event| {
            format!(
                "CREATE TEMP TRIGGER stagerun_{event}_{number} AFTER {event} ON main.{} WHEN {not_null} NOT {} \
                 BEGIN SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed'); END",
                self.child,
                self.refers_to("new", "1")
            )
        })
    }

    /// Returns the statement that makes SQLite refuse to delete a parent which has children, though the key is deferred.
    pub fn sqlite_delete_trigger(&self, number: usize) -> String {
        let tests: Vec<String> =
            self.columns.iter().map(|(column, parent)| format!("old.{parent} = stagerun_child.{column}")).collect();
        format!(
            "CREATE TEMP TRIGGER stagerun_DELETE_{number} AFTER DELETE ON main.{} \
             WHEN EXISTS (SELECT 1 FROM {} stagerun_child WHERE {}) \
             BEGIN SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed'); END",
            self.parent,
            self.child,
            tests.join(" AND ")
        )
    }
}
