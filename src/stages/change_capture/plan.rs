//! What binding has settled about a change capture.

use std::sync::Arc;

use crate::batch::{Batch, Column, ColumnMap, Field, Text, Type};
use crate::diagnostic::quoted;
use crate::operator::{Link, Snapshot, rows_with_key};
use crate::store::{Entries, identity_keys, put_comparable};

pub struct CapturePlan {
    /// The stage's input.
    pub after: Side,
    pub before: Side,
    /// The input's key columns, with the types in which they are compared.
    pub key_fields: Vec<Field>,
    /// The columns of the changes, other than `change` itself.
    pub fields: Vec<Field>,
    pub snapshot: Snapshot,
}

/// One of the two links.
pub struct Side {
    pub types: Vec<Type>,
    pub sources: Vec<usize>,
    pub keys: ColumnMap,
    compared: ColumnMap,
    /// Gives a row the columns of the changes, other than `change` itself.
    pub output: ColumnMap,
}

impl Side {
    pub fn new(link: &Link, keys: ColumnMap, compared: ColumnMap, output: ColumnMap) -> Side {
        Side { types: link.schema.types(), sources: link.sources.clone(), keys, compared, output }
    }

    /// Returns the key and the compared values of each row that has a key.
    pub fn entries(&self, batch: &Batch) -> Entries {
        let keys = self.keys.columns(batch);
        let rows = rows_with_key(&keys, &batch.rows);
        let compared = self.compared.columns(batch);
        let values = Text::build(batch.positions(), &rows, |row, out| {
            compared.iter().for_each(|column| put_comparable(column.get(row), out));
        });
        Entries { keys: identity_keys(&keys, batch.positions(), &rows), values, rows }
    }
}

impl CapturePlan {
    /// Returns the names of the key's columns, as the field of a reason.
    pub fn key_name(&self) -> String {
        self.key_fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Describes the key of a row, as in `id "7" with region "north"`.
    pub fn describe_key(&self, keys: &[Arc<Column>], row: usize) -> String {
        let part = |(field, key): (&Field, &Arc<Column>)| format!("{} {}", field.name, quoted(&key.plain_bytes(row)));
        self.key_fields.iter().zip(keys).map(part).collect::<Vec<_>>().join(" with ")
    }
}
