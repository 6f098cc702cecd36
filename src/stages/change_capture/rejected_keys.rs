//! Reads the keys of the rows that were rejected on their way to the stage, so that those keys are not deleted.
//!
//! A key counts as read only if it is sure to be the one that the row would have arrived with. That is not so if a
//! later stage computes the key, or if the record is so damaged that its fields may be shifted, or belong to several.
//! Nor does the key help if other rows can go missing with the rejected one, as in a join.

use std::sync::Arc;

use super::compare::{ALTERS_ROW, DOUBTFUL};
use super::plan::rows_with_key;
use crate::batch::{
    Batch, Chunk, Column, ColumnMap, Field, Placement, Reason, RecordTypeId, Rejects, Schema, Type, code, reasons_in,
};
use crate::hierarchy::chunk::RecordChunk;
use crate::hierarchy::decoder::RecordCodec;
use crate::hierarchy::record_types::RecordTypes;
use crate::operator::{Catalog, Link, LossEffect, StageContext};

/// The reasons for which a source rejects a record whose fields are all in their places.
const FAULTS_OF_VALUES: [&str; 4] = [code::BAD_VALUE, code::MISSING_VALUE, code::PARENT_REJECTED, code::GROUP_REJECTED];

/// One reject link above the input.
pub struct Loss {
    /// This is `None` if its rejects cannot take any key out of the snapshot.
    reader: Option<KeyReader>,
    /// Its columns that have the values of the key's, under whatever names.
    key_columns: Schema,
    /// Whether a reject leaves the row of its key incomplete.
    pub alters_rows: bool,
}

/// Where the rows of one reject link have the key.
enum KeyReader {
    Columns(ColumnMap),
    /// The rejects of a source with record types have no columns, so their records are decoded once more.
    Records(Arc<RecordTypes>, Vec<KeyField>),
    Nowhere,
}

/// A field of a record type that is part of the key.
struct KeyField {
    record_type: RecordTypeId,
    field: usize,
    kind: Type,
}

/// The keys of some rejected rows.
pub struct RejectedKeys {
    /// The rows whose keys were read. It has the key's columns, and then one with the flags of a
    /// [comparison](super::compare).
    pub read: Batch,
    pub unread: Vec<u32>,
}

impl Loss {
    pub fn bind(keys: &[Field], link: &Link, effect: &LossEffect, catalog: &Catalog) -> Loss {
        let reader = if effect.takes_other_keys(keys) {
            Some(KeyReader::Nowhere)
        } else {
            effect.takes_own_row.then(|| KeyReader::bind(keys, link, catalog))
        };
        let is_key = |field: &&Field| keys.iter().any(|key| key.lineage == field.lineage);
        let key_columns = Schema::new(link.schema.fields.iter().filter(is_key).cloned().collect());
        Loss { reader, key_columns, alters_rows: effect.alters_rows }
    }

    /// Returns `None` if the rows have no bearing on the snapshot's keys.
    pub fn read(&self, rejected: &Batch, keys: &[Field], context: &StageContext) -> Option<RejectedKeys> {
        let mut columns = self.reader.as_ref()?.columns(rejected, keys, context);
        let reasons = |row: u32| reasons_in(rejected.reasons_of(row as usize));
        let is_of_source =
            |reason: Reason<'_>| context.sources.iter().any(|source| source.name.as_bytes() == reason.stage);
        let is_damage = |reason: Reason<'_>| {
            is_of_source(reason) && !FAULTS_OF_VALUES.iter().any(|code| code.as_bytes() == reason.code)
        };
        // A value that a source cannot read may be a sign of shifted fields, and so may a missing one.
        let casts_doubt = |reason: Reason<'_>| {
            let is_key = |name: &str| self.key_columns.position(name).is_some();
            is_of_source(reason)
                || reason.code == code::MISSING_VALUE.as_bytes()
                || String::from_utf8_lossy(reason.field).split(", ").any(is_key)
        };
        let mut rows = rows_with_key(&columns, &rejected.rows);
        rows.retain(|&row| !reasons(row).any(is_damage));
        let rows = Batch::rows_except(&rows, &short_rows(rejected, &rows, context));
        let mut flags = vec![if self.alters_rows { ALTERS_ROW.into() } else { 0 }; rejected.positions()];
        for &row in rows.iter().filter(|&&row| reasons(row).any(casts_doubt)) {
            flags[row as usize] |= i64::from(DOUBTFUL);
        }
        columns.push(Arc::new(Column::from_ints(Type::Int, flags)));
        Some(RejectedKeys {
            unread: Batch::rows_except(&rejected.rows, &rows),
            read: Batch { columns, ..rejected.select(rows) },
        })
    }
}

impl KeyReader {
    fn bind(keys: &[Field], link: &Link, catalog: &Catalog) -> KeyReader {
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

    fn columns(&self, rejected: &Batch, keys: &[Field], context: &StageContext) -> Vec<Arc<Column>> {
        match self {
            KeyReader::Columns(columns) => columns.columns(rejected),
            KeyReader::Records(types, fields) => {
                fields.iter().map(|field| field.decode(rejected, types, context)).collect()
            }
            KeyReader::Nowhere => {
                keys.iter().map(|key| Arc::new(Column::null(key.kind, rejected.positions()))).collect()
            }
        }
    }
}

/// Returns those of `rows` whose records have fewer fields than their layouts. Any of the fields may be the lost one.
fn short_rows(rejected: &Batch, rows: &[u32], context: &StageContext) -> Vec<u32> {
    let record = |row: u32| rejected.record(row as usize);
    let with_bytes = Batch::rows_where(rows, |row| record(row).line > 0 && !record(row).bytes.is_empty());
    let mut short = Vec::new();
    for rows in with_bytes.chunk_by(|&a, &b| record(a).file == record(b).file) {
        let Some(profile) = context.profile(record(rows[0]).file) else { continue };
        let codec: Arc<dyn RecordCodec> = profile.codec.clone();
        let mut origins: Vec<u32> = rows.iter().map(|&row| rejected.origins[row as usize]).collect();
        let decoder = codec.decoder(&rejected.chunk.excerpt(&mut origins));
        let is_short = |&(&row, origin): &(&u32, u32)| decoder.is_short(origin, record(row).kind);
        short.extend(rows.iter().zip(origins).filter(is_short).map(|(&row, _)| row));
    }
    short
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
