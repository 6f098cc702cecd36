//! Lets a row that is made of several records take them all back to the reject file.
//!
//! Such a row has its first record as its origin, like any other row. The other records travel with it in a hidden
//! column, which no stage but the one that makes it need know of.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;

use super::Link;
use crate::batch::{Batch, Column, Field, Files, Schema, Type};
use crate::store::{RowCodec, RowUsage};

/// A job cannot give this name to a column of its own.
const NAME: &str = "@merged";

pub fn field() -> Field {
    Field { hidden: true, ..Field::new(NAME, Type::Text) }
}

pub fn is_field(field: &Field) -> bool {
    field.name == NAME
}

pub fn position(schema: &Schema) -> Option<usize> {
    schema.position(NAME)
}

/// Returns the position of the column, unless the link has rejects, which the runtime has [expanded](expand) already.
pub fn folded_position(link: &Link) -> Option<usize> {
    position(&link.schema).filter(|_| !link.holds_rejects)
}

/// [Expands](expand) the rows of a link that has the column at `position`, and leaves any others as they are.
pub fn unfold(batch: Batch, position: Option<usize>) -> Batch {
    match position {
        Some(position) => expand(&batch, position),
        None => batch,
    }
}

/// Returns a row for each record that some `rows` are made of, if the batch has the column at `position`. The result
/// serves only to name those records.
pub fn records_of(batch: &Batch, rows: &[u32], position: Option<usize>) -> Option<Batch> {
    let column = batch.columns.get(position?)?.clone();
    Some(expand(&Batch { columns: vec![column], ..batch.select(rows.to_vec()) }, 0))
}

/// Returns the codec for a record in the column.
pub fn codec(files: &Files, originals: bool) -> RowCodec {
    RowCodec { files: files.clone(), types: Vec::new(), usage: RowUsage { values: false, originals } }
}

/// Makes a value for the column of some encoded records. It is Base64, since a text column must hold UTF-8.
pub fn to_text(records: &[u8]) -> String {
    BASE64.encode(records)
}

/// Appends the encoded records that a row has in the column at `position`.
pub fn append_to(records: &mut Vec<u8>, batch: &Batch, position: usize, row: usize) {
    records.extend(BASE64.decode(batch.columns[position].plain_bytes(row)).unwrap_or_default());
}

/// Repeats each row for every record that it is made of.
pub fn expand(batch: &Batch, position: usize) -> Batch {
    let codec = codec(&batch.chunk.files, true);
    let mut records = Vec::new();
    let mut repeated = Vec::new();
    for &row in &batch.rows {
        let start = records.len();
        codec.encode(batch, row as usize, &mut records);
        append_to(&mut records, batch, position, row as usize);
        let count = codec.decode(&records[start..]).map_or(0, |own| own.rows.len());
        repeated.extend(std::iter::repeat_n(row, count));
    }
    let Some(Batch { chunk, origins, .. }) = codec.decode(&records) else { return batch.clone() };
    let mut expanded = Batch { chunk, origins, ..batch.take(&repeated) };
    expanded.columns[position] = Arc::new(Column::null(Type::Text, repeated.len()));
    expanded
}
