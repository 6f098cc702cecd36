//! Reads the keys of the rows that were rejected on their way to a stage.
//!
//! A key counts as read only if it is sure to be the one that the row would have arrived with. That is not so if a
//! later stage computes the key, or if the record is so damaged that its fields may be shifted, or belong to several.
//! Nor does the key help if other rows can go missing with the rejected one, as in a join.

use std::sync::Arc;

use super::{Link, Loss, SourceSpec, StageContext};
use crate::batch::{
    Batch, Chunk, Column, ColumnMap, Field, Placement, Reason, RecordTypeId, Rejects, Schema, Text, Type, code,
    reasons_in,
};
use crate::hierarchy::chunk::RecordChunk;
use crate::hierarchy::decoder::RecordCodec;
use crate::hierarchy::record_types::RecordTypes;

/// The reasons for which a source rejects a record whose fields are all in their places.
const FAULTS_OF_VALUES: [&str; 4] = [code::BAD_VALUE, code::MISSING_VALUE, code::PARENT_REJECTED, code::GROUP_REJECTED];

fn is_fault_of_value(reason: Reason<'_>) -> bool {
    FAULTS_OF_VALUES.iter().any(|code| code.as_bytes() == reason.code)
}

/// Reads the keys of the rows of one reject link.
pub struct KeyReader {
    place: KeyPlace,
    keys: Vec<Field>,
    /// The link's columns that have the values of the key's, under whatever names.
    key_columns: Schema,
    pub loss: Loss,
}

/// Where the rows of one reject link have the key.
enum KeyPlace {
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
    /// The rows whose keys were read, with the key's columns.
    pub read: Batch,
    /// Those of them whose keys may be mistyped or shifted.
    pub doubtful: Vec<u32>,
    pub unread: Vec<u32>,
    /// Those of the unread rows that are sound records, and simply have no key.
    pub keyless: Vec<u32>,
}

impl KeyReader {
    /// Makes a reader for each of a stage's losses, in the order of their ports.
    pub fn for_each_loss(keys: &[Field], context: &StageContext) -> Vec<KeyReader> {
        context.losses.iter().map(|loss| KeyReader::new(keys, loss, context)).collect()
    }

    pub fn new(keys: &[Field], loss: &Loss, context: &StageContext) -> KeyReader {
        let place = if loss.effect.takes_other_rows {
            KeyPlace::Nowhere
        } else {
            KeyPlace::find(keys, &loss.link, &context.sources)
        };
        let is_key = |field: &&Field| keys.iter().any(|key| key.lineage == field.lineage);
        let key_columns = Schema::new(loss.link.schema.fields.iter().filter(is_key).cloned().collect());
        KeyReader { place, keys: keys.to_vec(), key_columns, loss: loss.clone() }
    }

    pub fn read(&self, rejected: &Batch, context: &StageContext) -> RejectedKeys {
        let columns = self.place.columns(rejected, &self.keys, context);
        let reasons = |row: u32| reasons_in(rejected.reasons_of(row as usize));
        let is_of_source =
            |reason: Reason<'_>| context.sources.iter().any(|source| source.name.as_bytes() == reason.stage);
        let is_damage = |reason: Reason<'_>| is_of_source(reason) && !is_fault_of_value(reason);
        // A value that a source cannot read may be a sign of shifted fields, and so may a missing one.
        let casts_doubt = |reason: Reason<'_>| {
            let is_key = |name: &str| self.key_columns.position(name).is_some();
            is_of_source(reason)
                || reason.code == code::MISSING_VALUE.as_bytes()
                || String::from_utf8_lossy(reason.field).split(", ").any(is_key)
        };
        let leaves_sound = |reason: Reason<'_>| !is_of_source(reason) || reason.code == code::GROUP_REJECTED.as_bytes();
        let mut rows = rows_with_key(&columns, &rejected.rows);
        let mut keyless = Batch::rows_except(&rejected.rows, &rows);
        let shows_key = !matches!(self.place, KeyPlace::Nowhere) && !self.keys.is_empty();
        keyless.retain(|&row| shows_key && reasons(row).all(leaves_sound));
        rows.retain(|&row| !reasons(row).any(is_damage));
        let rows = Batch::rows_except(&rows, &short_rows(rejected, &rows, context));
        RejectedKeys {
            doubtful: Batch::rows_where(&rows, |row| reasons(row).any(casts_doubt)),
            unread: Batch::rows_except(&rejected.rows, &rows),
            keyless,
            read: Batch { columns, ..rejected.select(rows) },
        }
    }

    /// Leaves out the undamaged records of the types that give the stage no row. The records under a rejected header are
    /// rejected in their own right.
    pub fn without_other_types(&self, rejected: &Batch, context: &StageContext) -> Batch {
        let types = self.loss.link.sources.first().and_then(|&source| context.sources[source].record_types());
        let Some(RecordTypes { hierarchy, .. }) = types.filter(|_| self.loss.is_from_source).map(Arc::as_ref) else {
            return rejected.clone();
        };
        let wanted = hierarchy.kinds().filter(|&kind| self.loss.effect.ports.contains(&kind.into()));
        let hosts: Vec<RecordTypeId> = wanted.map(|kind| hierarchy.host(kind)).collect();
        rejected.select(Batch::rows_where(&rejected.rows, |row| {
            hosts.contains(&rejected.record(row as usize).kind)
                || !reasons_in(rejected.reasons_of(row as usize)).all(is_fault_of_value)
        }))
    }

    /// Whether a rejected record would have given a row. One of another type only has its header's key.
    pub fn gives_row(&self, rejected: &Batch, row: u32) -> bool {
        !matches!(self.place, KeyPlace::Records(..))
            || self.loss.effect.ports.contains(&rejected.record(row as usize).kind.into())
    }
}

impl KeyPlace {
    fn find(keys: &[Field], link: &Link, sources: &[SourceSpec]) -> KeyPlace {
        let in_link = |key: &Field| Some((Some(position_of(key, &link.schema)?), key.kind));
        if let Some(columns) = keys.iter().map(in_link).collect() {
            return KeyPlace::Columns(columns);
        }
        let in_records = || {
            let [source] = link.sources[..] else { return None };
            let types = sources[source].record_types()?;
            let fields = keys.iter().map(|key| KeyField::find(key, types)).collect::<Option<_>>()?;
            Some(KeyPlace::Records(types.clone(), fields))
        };
        in_records().unwrap_or(KeyPlace::Nowhere)
    }

    fn columns(&self, rejected: &Batch, keys: &[Field], context: &StageContext) -> Vec<Arc<Column>> {
        match self {
            KeyPlace::Columns(columns) => columns.columns(rejected),
            KeyPlace::Records(types, fields) => {
                fields.iter().map(|field| field.decode(rejected, types, context)).collect()
            }
            KeyPlace::Nowhere => {
                keys.iter().map(|key| Arc::new(Column::null(key.kind, rejected.positions()))).collect()
            }
        }
    }
}

/// Returns the rows whose key has no null, and is more than empty text.
pub fn rows_with_key(keys: &[Arc<Column>], rows: &[u32]) -> Vec<u32> {
    let mut rows = Column::rows_without_null(keys, rows);
    if keys.iter().all(|key| key.text().is_some_and(Text::has_empty)) {
        rows.retain(|&row| keys.iter().any(|key| !key.plain_bytes(row as usize).is_empty()));
    }
    rows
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
