//! Puts a header's fields on the details below it.
//!
//! ```text
//! H,0002       cust_no  rec_val
//! L,B254,4  →  0002     B254,4
//! L,B064,1     0002     B064,1
//! ```
//!
//! The groups are built by the reader, to which binding hands the tags. So a record that is rejected before it gets
//! here still opens or joins its group.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::{Batch, Column, Kind, Place, RecordId, Rejects, code};
use crate::diagnostic::{At, Fault, Outcome, quoted};
use crate::format::cells::CellSplitter;
use crate::format::declaration::{Declaration, Surroundings, field_specs};
use crate::format::fields::Shape;
use crate::format::hierarchy::{Hierarchy, RecordType, UNKNOWN, Unknown};
use crate::stage::{Binder, Bound, Config, Out, Reach, Setup, Stage};

/// Splits each header record's `column` into the `carry` columns, puts those on the details below it, and passes only
/// the details. It follows the rules for [hierarchies](reading.md#hierarchies). For more levels, chain one stage for
/// each, outermost first, or use `record` on `read`.
///
/// ```toml
/// [[stage]]
/// name = "customer"
/// type = "carry_forward"
/// tag = "rec_type"
/// header = "H"
/// details = ["L"]
/// column = "rec_val"
/// carry = ["cust_no: text"]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CarryForward {
    /// The column that holds each record's tag, as the source gave it.
    tag: At<String>,
    /// The tag of a header.
    header: At<String>,
    /// The tags of its details.
    details: At<Vec<At<String>>>,
    /// The column that holds a header's fields.
    column: At<String>,
    /// Those fields.
    carry: Vec<Declaration>,
    /// As on `read`.
    unknown: Option<Unknown>,
}

impl Config for CarryForward {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<Bound> {
        let input = binder.input();
        binder.require_some(&self.details, "details");
        let specs = field_specs(&self.carry, Surroundings::default(), binder.faults);
        let column = binder.text_column(&self.column).unwrap_or_default();
        let tag = binder.text_column(&self.tag);
        let (source, header, details) = tag.and_then(|tag| self.declare_groups(tag, binder)).unwrap_or_default();

        // Outer headers' fields come first.
        let mut fields = input.schema.fields.clone();
        let insert_at = fields.iter().position(|field| field.as_read.is_some()).unwrap_or(0);
        fields.splice(insert_at..insert_at, specs.iter().map(|spec| spec.field()));
        let (splitter, tag) =
            (CellSplitter::new(Shape::positional(&specs, None, false), None), tag.unwrap_or_default());
        let start =
            move |setup| Ok(Carrying { setup, source, header, details, tag, column, insert_at, splitter, open: None });
        Some(Bound::new(Reach::Group, start).output(input.with_fields(fields)).rejecting(input))
    }
}

impl CarryForward {
    /// Adds the tags to the source's hierarchy, and gives that source, the header's kind and the details'.
    fn declare_groups(&self, tag: usize, binder: &mut Binder<'_>) -> Option<(usize, Kind, Vec<Kind>)> {
        let input = binder.input();
        let (&[source], true) = (&input.sources[..], input.is_in_source_order() && !input.computed) else {
            let fault = Fault::new("carry_forward needs the records of one source, in their order");
            binder.fault(fault.help("put it before any funnel, sort or aggregate"));
            return None;
        };
        let (tag_column, own) = (input.schema.fields[tag].as_read, &mut binder.catalog.sources[source]);
        if tag_column.is_none() || own.hierarchy.as_ref().is_some_and(|hierarchy| hierarchy.tag_column != tag_column) {
            let fault = self.tag.fault(format!("the tag must be one of the `columns` of `{}`, unchanged", own.name));
            binder.fault(fault.help("a source has one tag column, from which its groups are built as it is read"));
            return None;
        }
        own.unknown = self.unknown.unwrap_or(own.unknown);
        let hierarchy = own.hierarchy.get_or_insert_with(|| Hierarchy::new(tag_column));
        let header = binder.faults.keep(self.header.parse(|tag| kind_for(hierarchy, tag)))?;
        let details =
            self.details.iter().filter_map(|tag| binder.faults.keep(tag.parse(|tag| nest(hierarchy, tag, header))));
        let details = details.collect();
        own.groups.push((binder.name.to_owned(), header));
        Some((source, header, details))
    }
}

fn kind_for(hierarchy: &mut Hierarchy, tag: &str) -> Result<Kind, Fault> {
    match hierarchy.kind_of(tag.trim().as_bytes()) {
        UNKNOWN if tag.trim().is_empty() => Err(Fault::new("a tag cannot be empty")),
        UNKNOWN => hierarchy.add(RecordType::tagged(tag, tag)),
        known => Ok(known),
    }
}

/// Puts `tag` under `header`. An earlier stage may have put it under one of that header's ancestors.
fn nest(hierarchy: &mut Hierarchy, tag: &str, header: Kind) -> Result<Kind, Fault> {
    let kind = kind_for(hierarchy, tag)?;
    match hierarchy.get(kind).parent {
        Some(parent) if hierarchy.lineage(parent).any(|ancestor| ancestor == header) => {}
        Some(parent) if !hierarchy.lineage(header).any(|ancestor| ancestor == parent) => {
            return Err(Fault::new(format!(
                "another stage has `{tag}` as a detail of `{}`",
                hierarchy.get(parent).tag
            )));
        }
        _ => hierarchy.set_parent(kind, header)?,
    }
    Ok(kind)
}

struct Carrying {
    setup: Setup,
    source: usize,
    header: Kind,
    details: Vec<Kind>,
    tag: usize,
    column: usize,
    insert_at: usize,
    splitter: CellSplitter,
    /// The last header of an earlier batch, if it was sound, with its fields.
    open: Option<(RecordId, Vec<Column>)>,
}

impl Stage for Carrying {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Out) -> Outcome {
        let Some(text) = batch.columns[self.column].text() else { return Ok(()) };
        let (records, origins, mut rejects) =
            (&batch.chunk.records[..], &batch.origins[..], Rejects::new(&self.setup.name));
        let is_sound = |row: u32, kind: Kind| {
            let record = &records[origins[row as usize] as usize];
            (record.kind == kind) & (record.place == Place::Sound)
        };
        let headers = Batch::rows_where(&batch.rows, |row| is_sound(row, self.header));
        let carried = self.splitter.split(&batch, text, &headers, &mut rejects)?;

        // For each record that is a sound header, its position in `carried`. The last entry is for no record.
        let mut position_of = vec![Column::NO_ROW; records.len() + 1];
        for (position, &row) in (0..).zip(&headers).filter(|&(_, &row)| !rejects.has(row)) {
            position_of[origins[row as usize] as usize] = position;
        }
        let earlier = self.open.take();
        let last =
            headers.last().map(|&row| (batch.record(row as usize).id(), position_of[origins[row as usize] as usize]));
        self.open = match last {
            Some((_, Column::NO_ROW)) => None,
            Some((id, position)) => Some((id, carried.iter().map(|column| column.take(&[position])).collect())),
            None => earlier.clone(),
        };

        // The details of a header from an earlier batch stand first, and go out as a batch of their own.
        let (leading, rows) = batch
            .rows
            .split_at(headers.first().map_or(batch.rows.len(), |first| batch.rows.partition_point(|row| row < first)));
        let is_earlier = |index: u32| earlier.as_ref().is_some_and(|(id, _)| records[index as usize].id() == *id);
        let continued =
            Batch::rows_where(leading, |row| self.header_of(&batch, row, &mut rejects, is_earlier).is_some());

        // Most details are of the first kind listed, and stand right under their header.
        let usual = self.details.first().copied().unwrap_or(UNKNOWN);
        let position = |&row: &u32| {
            let parent = position_of[(records[origins[row as usize] as usize].parent as usize).min(records.len())];
            if is_sound(row, usual) { parent } else { Column::NO_ROW }
        };
        let mut positions: Vec<u32> = rows.iter().map(position).collect();
        if positions.iter().filter(|&&position| position == Column::NO_ROW).count() > headers.len() {
            for (&row, position) in rows
                .iter()
                .zip(&mut positions)
                .filter(|(row, own)| **own == Column::NO_ROW && !is_sound(**row, self.header))
            {
                let header =
                    self.header_of(&batch, row, &mut rejects, |index| position_of[index as usize] != Column::NO_ROW);
                *position = header.map_or(Column::NO_ROW, |index| position_of[index as usize]);
            }
        }
        let mut each = positions.iter();
        let details = Batch::rows_where(rows, |_| each.next() != Some(&Column::NO_ROW));
        let positions = Batch::rows_where(&positions, |position| position != Column::NO_ROW);

        out.reject_from(&batch, rejects)?;
        if let Some((_, fields)) = &earlier {
            out.send(0, self.joined(&batch, &continued, fields, &vec![0; continued.len()]))?;
        }
        out.send(0, self.joined(&batch, &details, &carried, &positions))
    }
}

impl Carrying {
    /// The header of a row, if the row is a detail and `is_sound` says that of its header. Otherwise it is rejected.
    fn header_of(
        &self,
        batch: &Batch,
        row: u32,
        rejects: &mut Rejects<'_>,
        is_sound: impl Fn(u32) -> bool,
    ) -> Option<u32> {
        let (index, record) = (batch.origins[row as usize], batch.record(row as usize));
        let tag = batch.columns[self.tag].text()?.get(row as usize);
        if record.kind != UNKNOWN && record.kind != self.header && !self.details.contains(&record.kind) {
            rejects.add(row, code::UNKNOWN_RECORD, "", tag, &format!("the tag {} is not expected here", quoted(tag)));
            return None;
        }
        let header = batch
            .chunk
            .enclosing(index, self.header)
            .filter(|&header| record.place == Place::Sound && is_sound(header));
        if header.is_none() {
            self.setup.sources[self.source].hierarchy.as_ref()?.reject_misplaced(
                &batch.chunk,
                index,
                tag,
                row,
                rejects,
            );
        }
        header
    }

    fn joined(&self, batch: &Batch, details: &[u32], carried: &[Column], positions: &[u32]) -> Batch {
        let mut joined = batch.take(details);
        joined
            .columns
            .splice(self.insert_at..self.insert_at, carried.iter().map(|column| Arc::new(column.take(positions))));
        joined
    }
}
