//! A table as a job wants it, and the statements that create it.

use super::{Engine, History};
use crate::batch::Type;

#[derive(Debug, Clone)]
pub struct Table {
    pub schema: Option<String>,
    pub name: String,
    pub columns: Vec<TableColumn>,
    pub clearing: Clearing,
    pub upserts: bool,
    /// Whether rows come as [changes](super::Change), of which some may delete their keys.
    pub takes_changes: bool,
    /// This is set if the table keeps a version for each change.
    pub history: Option<History>,
    /// The key, as positions in `columns`.
    pub key: Vec<usize>,
    /// Each index, as positions in `columns`.
    pub indexes: Vec<Vec<usize>>,
    /// The name of an extra primary key column that numbers the rows.
    pub id: Option<String>,
    /// SQL that follows the column list in `CREATE TABLE`.
    pub options: Option<String>,
    pub batch_rows: usize,
    /// Whether the run will be rolled back in any case, and so must create nothing that would stay.
    pub is_trial: bool,
}

#[derive(Debug, Clone)]
pub struct TableColumn {
    pub name: String,
    pub kind: Type,
    /// The column's type and constraints in the database's SQL, if the job gives them.
    pub definition: Option<String>,
}

/// Which of a table's older rows a load deletes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Clearing {
    Nothing,
    Everything,
    /// The table is dropped and created again.
    Recreate,
    /// The rows that meet this SQL condition are deleted.
    Where(String),
    /// The rows that equal a new row in these columns are deleted.
    Scope(Vec<usize>),
}

impl Table {
    pub fn names(&self, positions: &[usize]) -> impl Iterator<Item = &String> {
        positions.iter().map(|&position| &self.columns[position].name)
    }

    /// Returns the statements that create the table as `target`. `default_options` apply if the job gives none.
    pub fn create_statements(&self, engine: Engine, target: &str, default_options: &str) -> Vec<String> {
        let list = |positions: &[usize]| engine.quote_names(self.names(positions));
        let mut definitions = Vec::new();
        if let Some(id) = &self.id {
            definitions.push(format!("{} {}", engine.quote_name(id), engine.auto_increment_key()));
        }
        for (position, column) in self.columns.iter().enumerate() {
            let indexes = self.indexes.iter().chain([&self.key]).filter(|index| index.contains(&position));
            let default_definition = engine.column_type(column.kind, indexes.map(Vec::len).max().unwrap_or(0))
                + if self.key.contains(&position) { " NOT NULL" } else { "" };
            definitions.push(format!(
                "{} {}",
                engine.quote_name(&column.name),
                column.definition.as_ref().unwrap_or(&default_definition)
            ));
        }
        if !self.key.is_empty() {
            definitions.push(format!(
                "{} ({})",
                if self.id.is_some() { "UNIQUE" } else { "PRIMARY KEY" },
                list(&self.key)
            ));
        }
        let mut statements = Vec::new();
        for index in &self.indexes {
            let name = format!("{}({})", self.name, self.names(index).cloned().collect::<Vec<_>>().join(", "));
            match engine {
                Engine::Mysql => definitions.push(format!("INDEX ({})", list(index))),
                Engine::Postgres => statements.push(format!("CREATE INDEX ON {target} ({})", list(index))),
                Engine::Sqlite => {
                    statements.push(format!("CREATE INDEX {} ON {target} ({})", engine.quote_name(&name), list(index)))
                }
            }
        }
        let options = self.options.as_deref().unwrap_or(default_options);
        statements.insert(0, format!("CREATE TABLE {target} ({}) {options}", definitions.join(", ")));
        statements
    }
}
