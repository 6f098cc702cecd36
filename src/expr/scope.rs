//! The names that an expression may use. `compile` and `projection` add the methods that bind expressions in a scope.
//!
//! A stage works on a batch that has its input's columns and then one for each name or total that is defined. A name
//! that is defined again gets a new column, and the older one loses its name.

use super::aggregate::Aggregate;
use super::over::WindowCall;
use crate::batch::{ColumnRef, Field, Schema};
use crate::config::Params;
use crate::diagnostic::ConfigError;

/// Rows that an aggregate may be taken over.
pub struct Table {
    /// The name of their record type, if they have one.
    pub name: String,
    /// The name that it shares with the other views of one record. A total by that name is taken over all of them.
    pub view_of: Option<String>,
    pub schema: Schema,
}

pub struct Scope<'a> {
    pub(super) params: &'a Params,
    pub(super) schema: Schema,
    /// The columns whose type is not known, after an error or while it is being inferred. They act as NULL does.
    pub(super) untyped: Vec<usize>,
    pub(super) tables: &'a [Table],
    /// The aggregates that expressions have called, each with the position of its column.
    pub totals: Vec<(usize, Aggregate)>,
    /// The names that may follow `OVER`. It is `None` where there can be no windows.
    pub(super) group_names: Option<Vec<String>>,
    pub(super) windows: Vec<WindowCall>,
}

impl<'a> Scope<'a> {
    pub fn new(schema: &Schema, params: &'a Params) -> Scope<'a> {
        Scope {
            params,
            schema: schema.clone(),
            untyped: Vec::new(),
            tables: &[],
            totals: Vec::new(),
            group_names: None,
            windows: Vec::new(),
        }
    }

    /// Lets later expressions call window functions. The stage must then [take](Self::take_windows) and compute those.
    pub fn with_windows(self, group_names: Vec<String>) -> Scope<'a> {
        Scope { group_names: Some(group_names), ..self }
    }

    /// Takes the calls of window functions in the expressions that have been compiled so far.
    pub fn take_windows(&mut self) -> Vec<WindowCall> {
        std::mem::take(&mut self.windows)
    }

    pub fn with_totals_over(self, tables: &'a [Table]) -> Scope<'a> {
        Scope { tables, ..self }
    }

    /// Returns the columns of the batch that the stage works on.
    pub fn fields(&self) -> &[Field] {
        &self.schema.fields
    }

    pub(super) fn find(&self, name: &str) -> Result<ColumnRef, ConfigError> {
        let found = match self.schema.find(name) {
            // Columns that were replaced have no name, and totals have no record.
            Ok(_) if name.is_empty() => {
                Err(ConfigError::new("a name cannot be empty").help("text goes in 'single quotes'"))
            }
            Ok(ColumnRef::Meta(_)) if !self.tables.is_empty() => {
                Err(ConfigError::new(format!("`{name}` is not known here")))
            }
            found => found,
        };
        found.map_err(|error| match self.tables {
            [table] if table.name.is_empty() && table.schema.find(name).is_ok() => {
                ConfigError::new(format!("`{name}` has many values in a group"))
                    .help(format!("list it in `by`, or take a total such as first({name})"))
            }
            _ => error,
        })
    }

    pub(super) fn is_untyped(&self, column: ColumnRef) -> bool {
        matches!(column, ColumnRef::Data(position) if self.untyped.contains(&position))
    }

    /// Adds a column, and returns its position.
    pub(super) fn define(&mut self, field: Field) -> usize {
        if let Some(older) = self.schema.position(&field.name) {
            self.schema.fields[older].name.clear();
        }
        self.schema.fields.push(field);
        self.schema.fields.len() - 1
    }
}
