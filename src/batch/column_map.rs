//! Rearranges the columns of one link into those that a stage wants.

use std::sync::Arc;

use super::{Batch, Column, Type};

/// For each wanted column, its position in the link and the type that it is widened to. One without a position is null.
#[derive(Debug, Clone, Default)]
pub struct ColumnMap(Vec<(Option<usize>, Type)>);

impl FromIterator<(Option<usize>, Type)> for ColumnMap {
    fn from_iter<I: IntoIterator<Item = (Option<usize>, Type)>>(columns: I) -> ColumnMap {
        ColumnMap(columns.into_iter().collect())
    }
}

impl ColumnMap {
    pub fn columns(&self, batch: &Batch) -> Vec<Arc<Column>> {
        let column = |&(position, kind): &(Option<usize>, Type)| match position {
            Some(position) => batch.columns[position].widen(kind, &batch.rows),
            None => Arc::new(Column::null(kind, batch.positions())),
        };
        self.0.iter().map(column).collect()
    }

    /// Returns the same rows with the wanted columns.
    pub fn apply(&self, batch: Batch) -> Batch {
        Batch { columns: self.columns(&batch), ..batch }
    }
}
