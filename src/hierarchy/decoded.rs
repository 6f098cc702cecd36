//! The fields of a chunk's records, type by type, and the rows that those make with their ancestors' fields.

use std::borrow::Cow;
use std::sync::Arc;

use super::chunk::RecordChunk;
use super::decoder::{Advice, Decoded, Decoder};
use super::embedded::Occurrence;
use super::record_types::RecordTypes;
use super::repeat::Repeated;
use super::totals::ChunkSums;
use super::tree::UNKNOWN;
use crate::batch::{Batch, Chunk, Column, Placement, Record, RecordTypeId, Rejects, Type};
use crate::diagnostic::Result;
use crate::simd::positions_of;

/// A chunk's records, decoded type by type.
pub struct DecodedChunk {
    pub(super) types: Arc<RecordTypes>,
    chunk: Arc<Chunk>,
    new: std::ops::Range<u32>,
    pub(super) by_type: Vec<RecordsOfType>,
    /// The reasons, by record index. A header carried over from an earlier chunk gets its reasons again.
    pub rejects: Rejects,
    /// For each type of trailer, what has been [added up](Self::add_up_controls) for its controls.
    pub(super) sums: Vec<Option<ChunkSums>>,
}

/// The decoded records of one type.
#[derive(Default)]
pub struct RecordsOfType {
    /// The record of each row, in ascending order. The rows of an embedded type share their host's.
    pub indices: Arc<Vec<u32>>,
    /// For an embedded type: the position of each row's parent among the rows of the parent type.
    pub parents: Vec<u32>,
    /// A column for each field. The column of a repeated field is all null, since its values are in `repeated`.
    pub fields: Vec<Arc<Column>>,
    /// The field and position of each value that could not be read.
    pub unreadable: Vec<(usize, u32)>,
    pub(super) repeated: Option<Repeated>,
}

impl DecodedChunk {
    /// `rejects` names the stage, and is empty.
    pub fn new(
        records: &RecordChunk,
        types: &Arc<RecordTypes>,
        advice: &Advice,
        mut rejects: Rejects,
    ) -> Result<DecodedChunk> {
        let chunk = &records.chunk;
        let hierarchy = &types.hierarchy;
        records.reject_unreadable(
            |record| types.types.get(usize::from(record.kind)).map(|layout| &layout.shape),
            &mut rejects,
        );
        let mut all_in_place = true;
        let kind_of = |record: &Record| {
            all_in_place &= record.place == Placement::Sound;
            record.kind
        };
        let kinds: Vec<RecordTypeId> = chunk.records.iter().map(kind_of).collect();
        let mut decoded = DecodedChunk {
            types: types.clone(),
            chunk: chunk.clone(),
            new: records.new.clone(),
            by_type: types.types.iter().map(|_| RecordsOfType::default()).collect(),
            rejects,
            sums: Vec::new(),
        };
        // Parents are decoded first, because a record under a rejected parent is rejected for that before its fields
        // are read.
        let has_records = |&kind: &RecordTypeId| hierarchy.get(kind).embedded.is_none();
        for kind in types.outermost_first().into_iter().filter(has_records).chain([UNKNOWN]) {
            let indices = if kind == UNKNOWN && all_in_place { Vec::new() } else { positions_of(&kinds, kind) };
            let tag_at = &hierarchy.get(if kind == UNKNOWN { 0 } else { kind }).tag_at;
            let rejects = &mut decoded.rejects;
            for &index in if all_in_place && rejects.is_empty() { &[][..] } else { &indices } {
                let record = chunk.record(index);
                if (record.place != Placement::Sound || rejects.has(record.parent)) && !rejects.has(index) {
                    let tag = records.decoder.tag(index, tag_at).unwrap_or_default();
                    hierarchy.reject_misplaced((chunk, index), tag, advice, index, rejects);
                }
            }
            if kind != UNKNOWN {
                decoded.decode_type(kind, Arc::new(indices), &*records.decoder)?;
            }
        }
        Ok(decoded)
    }

    fn decode_type(&mut self, kind: RecordTypeId, indices: Arc<Vec<u32>>, decoder: &dyn Decoder) -> Result {
        let layout = self.types.get(kind);
        let leading = layout.repeat.as_ref().map(|repeat| layout.shape.part(0..repeat.field));
        let mut decoded = decoder.decode(leading.as_ref().unwrap_or(&layout.shape), &indices, &mut self.rejects);
        let mut records = RecordsOfType { indices: indices.clone(), ..RecordsOfType::default() };
        if let Some(repeat) = &layout.repeat {
            let mut known = self.inheritance(kind, &records, (0..indices.len() as u32).collect());
            known.columns.extend(decoded.columns.iter().cloned().map(Arc::new));
            records.repeated =
                Some(Repeated::read(repeat, &layout.shape, &known, decoder, &mut decoded, &mut self.rejects)?);
        }
        let Decoded { columns, unreadable } = decoded;
        self.by_type[usize::from(kind)] =
            RecordsOfType { fields: columns.into_iter().map(Arc::new).collect(), unreadable, ..records };
        if let Some(embedded) = decoder.embedded().filter(|_| self.types.hierarchy.has_embedded(kind)) {
            let hosts: Vec<_> = indices.iter().map(|&record| Occurrence { record, ..Occurrence::default() }).collect();
            self.decode_embedded(kind, &hosts, embedded)?;
        }
        Ok(())
    }

    pub fn records(&self, kind: RecordTypeId) -> &RecordsOfType {
        &self.by_type[usize::from(kind)]
    }

    /// A batch with a position for each row of `of`, which holds the fields of that row's ancestors. The fields of
    /// a missing ancestor are null.
    pub(super) fn inheritance(&self, kind: RecordTypeId, of: &RecordsOfType, rows: Vec<u32>) -> Batch {
        let indices = &of.indices;
        let record_type = self.types.hierarchy.get(kind);
        if let Some(parent) = record_type.parent.filter(|_| record_type.embedded.is_some()) {
            let columns = self.by_record(parent, Vec::new()).columns;
            return self.batch(
                columns.iter().map(|column| Arc::new(column.take(&of.parents))).collect(),
                indices,
                rows,
            );
        }
        let records = &self.chunk.records[..];
        let mut columns = Vec::new();
        // For each row, the record whose parent is the next to look at.
        let mut below = Cow::Borrowed(&indices[..]);
        for ancestor in self.types.hierarchy.lineage(kind).skip(1) {
            let headers = self.records(ancestor);
            let mut position_of = vec![Column::NO_ROW; records.len()];
            for (position, &index) in (0..).zip(headers.indices.iter()) {
                position_of[index as usize] = position;
            }
            let position_of = &position_of[..];
            let position = move |&index: &u32| {
                position_of.get(records[index as usize].parent as usize).copied().unwrap_or(Column::NO_ROW)
            };
            let positions: Vec<u32> = below.iter().map(position).collect();
            let fields = self
                .types
                .get(ancestor)
                .inheritable_fields()
                .map(|field| Arc::new(headers.fields[field].take_or_null(&positions)));
            columns.splice(..0, fields);
            if self.types.hierarchy.get(ancestor).parent.is_some() {
                for (index, _) in
                    below.to_mut().iter_mut().zip(&positions).filter(|(_, position)| **position != Column::NO_ROW)
                {
                    *index = records[*index as usize].parent;
                }
            }
        }
        self.batch(columns, indices, rows)
    }

    fn batch(&self, columns: Vec<Arc<Column>>, indices: &Arc<Vec<u32>>, rows: Vec<u32>) -> Batch {
        Batch { columns, rows, chunk: self.chunk.clone(), origins: indices.clone(), reasons: None, lane: 0 }
    }

    /// The positions of a type's records that are not carried.
    pub fn new_rows(&self, kind: RecordTypeId) -> Vec<u32> {
        let position = |limit: u32| self.records(kind).indices.partition_point(|&index| index < limit) as u32;
        (position(self.new.start)..position(self.new.end)).collect()
    }

    /// The columns of a type's link, with a position for each record. `rows` are selected.
    pub fn by_record(&self, kind: RecordTypeId, rows: Vec<u32>) -> Batch {
        self.with_own_fields(kind, self.inheritance(kind, self.records(kind), rows))
    }

    /// A quicker [`by_record`](Self::by_record) for an expression that reads no inherited column. Those are left null.
    pub(super) fn without_inheritance(&self, kind: RecordTypeId, rows: Vec<u32>) -> Batch {
        let indices = &self.records(kind).indices;
        let unused = Arc::new(Column::null(Type::Bool, indices.len()));
        self.with_own_fields(kind, self.batch(vec![unused; self.types.get(kind).inherited], indices, rows))
    }

    fn with_own_fields(&self, kind: RecordTypeId, mut batch: Batch) -> Batch {
        let layout = self.types.get(kind);
        batch.columns.extend(self.records(kind).fields.iter().cloned());
        if let Some(repeat) = layout.repeat.as_ref().filter(|repeat| repeat.with_index) {
            batch
                .columns
                .insert(layout.column_of(repeat.field) + 1, Arc::new(Column::null(Type::Int, batch.positions())));
        }
        batch
    }

    /// Like [`by_record`](Self::by_record), but a type with a repeated field gets a row for each value.
    pub fn by_value(&self, kind: RecordTypeId, rows: Vec<u32>) -> Batch {
        let layout = self.types.get(kind);
        let batch = self.by_record(kind, rows);
        match (&layout.repeat, &self.records(kind).repeated) {
            (Some(repeat), Some(repeated)) => {
                repeated.expand(&batch, layout.column_of(repeat.field), repeat.with_index)
            }
            _ => batch,
        }
    }

    /// The rows of a type that are not rejected. Unless `wanted`, they have no columns, and serve only to be counted.
    pub fn sound(&self, kind: RecordTypeId, wanted: bool) -> Batch {
        let indices = &self.records(kind).indices;
        let mut rows = self.new_rows(kind);
        if !self.rejects.is_empty() {
            rows.retain(|&row| !self.rejects.has(indices[row as usize]));
        }
        if wanted { self.by_value(kind, rows) } else { self.batch(Vec::new(), indices, rows) }
    }

    /// The sound records of a type that give no row, because their repeated field has no values.
    pub fn without_values(&self, kind: RecordTypeId) -> Option<Batch> {
        let repeated = self.records(kind).repeated.as_ref()?;
        let mut batch = self.sound(kind, false);
        batch.rows.retain(|&row| !repeated.has_values(row));
        Some(batch)
    }

    /// The rejected records. Carried headers are left out, because they were rejected with an earlier chunk.
    pub fn rejected(&self) -> Option<Batch> {
        let mut new = self.rejects.empty_like();
        new.merge(&self.rejects, |index| self.new.contains(&index).then_some(index));
        (!new.is_empty()).then(|| new.of(&Batch::new(Vec::new(), self.chunk.clone(), (0..self.new.end).collect())))
    }
}
