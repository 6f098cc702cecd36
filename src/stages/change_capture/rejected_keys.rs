//! Reads the keys of the rows that were rejected on their way to the stage, so that those keys are not deleted.
//!
//! A key counts as read only if it is sure to be the one that the row would have arrived with. That is not so if a
//! later stage computes the key, or if the record is so damaged that its fields may be shifted, or belong to several.

use std::sync::Arc;

use super::plan::rows_with_key;
use crate::batch::{
    Batch, Chunk, Column, ColumnMap, Field, Placement, Reason, RecordTypeId, Rejects, Schema, Type, code, reasons_in,
};
use crate::hierarchy::chunk::RecordChunk;
use crate::hierarchy::decoder::RecordCodec;
use crate::hierarchy::record_types::RecordTypes;
use crate::operator::{Catalog, Link, StageContext};

/// The reasons for which a source rejects a record whose fields are all in their places.
const FAULTS_OF_VALUES: [&str; 4] = [code::BAD_VALUE, code::MISSING_VALUE, code::PARENT_REJECTED, code::GROUP_REJECTED];

/// Where the rows of one reject link have the key.
pub enum KeyReader {
    Columns(ColumnMap),
    /// The rejects of a source with record types have no columns, so their records are decoded once more.
    Records(Arc<RecordTypes>, Vec<KeyField>),
    Nowhere,
}

/// A field of a record type that is part of the key.
pub struct KeyField {
    record_type: RecordTypeId,
    field: usize,
    kind: Type,
}

/// The keys of some rejected rows.
pub struct RejectedKeys {
    /// The rows whose keys were read. It has the key's columns, and then one that says whether the key is doubtful.
    pub read: Batch,
    pub unread: Vec<u32>,
}

impl KeyReader {
    pub fn bind(keys: &[Field], link: &Link, catalog: &Catalog) -> KeyReader {
        let in_link = |key: &Field| Some((Some(position_of(key, &link.schema)?), key.kind));
        if let Some(columns) = keys.iter().map(in_link).collect() {
            return KeyReader::Columns(columns);
        }
        let in_records = || {
            let [source] = link.sources[..] else { return None };
            let types = catalog.sources[source].record_types()?;
            let fields = keys.iter().map(|key| KeyField::find(key, types)).collect::<Option<_>>()?;
            Some(KeyReader::Records(types.clone(), fields))
        };
        in_records().unwrap_or(KeyReader::Nowhere)
    }

    pub fn read(&self, rejected: &Batch, keys: &[Field], context: &StageContext) -> RejectedKeys {
        let mut columns: Vec<Arc<Column>> = match self {
            KeyReader::Columns(columns) => columns.columns(rejected),
            KeyReader::Records(types, fields) => {
                fields.iter().map(|field| field.decode(rejected, types, context)).collect()
            }
            KeyReader::Nowhere => {
                keys.iter().map(|key| Arc::new(Column::null(key.kind, rejected.positions()))).collect()
            }
        };
        let reasons = |row: u32| reasons_in(rejected.reasons_of(row as usize));
        let is_damage = |reason: Reason<'_>| {
            let is_of_source = context.sources.iter().any(|source| source.name.as_bytes() == reason.stage);
            is_of_source && !FAULTS_OF_VALUES.iter().any(|code| code.as_bytes() == reason.code)
        };
        // A field that is left out shifts those after it, and shows as a missing value at the end.
        let casts_doubt = |reason: Reason<'_>| {
            let is_key = |name: &str| keys.iter().any(|key| Schema::same_name(&key.name, name));
            reason.code == code::MISSING_VALUE.as_bytes()
                || String::from_utf8_lossy(reason.field).split(", ").any(is_key)
        };
        let mut rows = rows_with_key(&columns, &rejected.rows);
        rows.retain(|&row| !reasons(row).any(is_damage));
        let mut is_doubtful = vec![0; rejected.positions()];
        rows.iter().for_each(|&row| is_doubtful[row as usize] = reasons(row).any(casts_doubt).into());
        columns.push(Arc::new(Column::from_ints(Type::Bool, is_doubtful)));
        RejectedKeys {
            unread: Batch::rows_except(&rejected.rows, &rows),
            read: Batch { columns, ..rejected.select(rows) },
        }
    }
}

/// Finds the column that has the same values as `key`, under any name.
fn position_of(key: &Field, schema: &Schema) -> Option<usize> {
    schema.fields.iter().position(|field| field.lineage == key.lineage)
}

impl KeyField {
    fn find(key: &Field, types: &RecordTypes) -> Option<KeyField> {
        let mut fields = types.types.iter().flat_map(|layout| &layout.schema.fields);
        let Field { record, name, .. } = fields.find(|field| field.lineage == key.lineage)?;
        let record_type = types.hierarchy.kinds().find(|&kind| types.hierarchy.get(kind).name == *record)?;
        let layout = types.get(record_type);
        let field = layout.shape.specs.iter().position(|spec| spec.name == *name)?;
        let is_plain = layout.repeat.is_none() && types.hierarchy.get(record_type).embedded.is_none();
        is_plain.then_some(KeyField { record_type, field, kind: key.kind })
    }

    /// Decodes the field from the record of each row, or from its header. It is null where that cannot be done.
    fn decode(&self, rejected: &Batch, types: &RecordTypes, context: &StageContext) -> Arc<Column> {
        let mut column = Column::blank(self.kind, rejected.positions());
        for row in rejected.rows.iter().map(|&row| row as usize) {
            match self.decode_one(&rejected.chunk, rejected.origins[row], types, context) {
                Some(decoded) => column.set(row, decoded.get(0)),
                None => column.set_null(row),
            }
        }
        Arc::new(column)
    }

    fn decode_one(
        &self,
        chunk: &Chunk,
        origin: u32,
        types: &RecordTypes,
        context: &StageContext,
    ) -> Option<Arc<Column>> {
        let mut index = [chunk.enclosing(origin, self.record_type)?];
        let record = chunk.record(index[0]);
        if record.place != Placement::Sound || record.bytes.is_empty() {
            return None;
        }
        let codec: Arc<dyn RecordCodec> = context.profile(record.file)?.codec.clone();
        let excerpt = Arc::new(chunk.excerpt(&mut index));
        let records = RecordChunk::reopen(excerpt, index[0]..index[0] + 1, &codec);
        let decoded = records.decoder.decode(&types.get(self.record_type).shape, &index, &mut Rejects::new(""));
        decoded.columns.into_iter().nth(self.field).map(|column| Arc::new(column).widen(self.kind, &[0]))
    }
}
