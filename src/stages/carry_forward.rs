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
use crate::format::declaration::{Declaration, positional_specs};
use crate::format::fields::Shape;
use crate::format::hierarchy::{Hierarchy, UNKNOWN, Unknown};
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
        let specs = positional_specs(&self.carry, binder.faults);
        let column = binder.text_column(&self.column).unwrap_or_default();
        let tag = binder.text_column(&self.tag);
        let (source, header, details) = tag.and_then(|tag| self.declare_groups(tag, binder)).unwrap_or_default();

        // Outer headers' fields come first.
        let mut fields = input.schema.fields.clone();
        let insert_at = fields.iter().position(|field| field.as_read.is_some()).unwrap_or(0);
        fields.splice(insert_at..insert_at, specs.iter().map(|spec| spec.field()));
        let (splitter, tag) = (CellSplitter::new(Shape::positional(&specs, 0, false), None), tag.unwrap_or_default());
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
        UNKNOWN => hierarchy.add(tag, tag),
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
    /// The last sound header of an earlier batch, with its fields.
    open: Option<(RecordId, Vec<Column>)>,
}

impl Stage for Carrying {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Out) -> Outcome {
        let (Some(text), Some(tags)) = (batch.columns[self.column].text(), batch.columns[self.tag].text()) else {
            return Ok(());
        };
        let Some(hierarchy) = &self.setup.sources[self.source].hierarchy else { return Ok(()) };
        let (chunk, mut rejects) = (&*batch.chunk, Rejects::new(&self.setup.name));
        let is_header = |row: u32| {
            let record = batch.record(row as usize);
            (record.kind == self.header) & (record.place == Place::Sound)
        };
        let headers = Batch::rows_where(&batch.rows, is_header);
        let mut carried = self.splitter.split(&batch, text, &headers, &mut rejects)?;

        // The header in force, and its position in `carried`.
        let mut current = self.open.take().map(|(id, fields)| {
            carried.iter_mut().zip(&fields).for_each(|(column, field)| column.push(field.get(0)));
            (id, headers.len() as u32)
        });
        let (mut details, mut positions, mut seen) =
            (Vec::with_capacity(batch.rows.len()), Vec::with_capacity(batch.rows.len()), 0);
        // A record like the last detail that passed needs no further look.
        let mut sibling = None;
        for &row in &batch.rows {
            let (index, record) = (batch.origins[row as usize], batch.record(row as usize));
            if let Some((_, position)) = current.filter(|_| sibling == Some((record.parent, record.kind, record.place)))
            {
                details.push(row);
                positions.push(position);
            } else if is_header(row) {
                current = (!rejects.has(row)).then_some((record.id(), seen));
                (seen, sibling) = (seen + 1, None);
            } else if record.kind != UNKNOWN && record.kind != self.header && !self.details.contains(&record.kind) {
                let tag = tags.get(row as usize);
                rejects.add(
                    row,
                    code::UNKNOWN_RECORD,
                    "",
                    tag,
                    &format!("the tag {} is not expected here", quoted(tag)),
                );
            } else if let (Some((id, position)), Place::Sound) = (current, record.place)
                && chunk.enclosing(index, self.header).is_some_and(|header| chunk.record(header).id() == id)
            {
                details.push(row);
                positions.push(position);
                sibling = Some((record.parent, record.kind, record.place));
            } else {
                hierarchy.reject_misplaced(chunk, index, tags.get(row as usize), row, &mut rejects);
            }
        }
        self.open = current.map(|(id, position)| (id, carried.iter().map(|column| column.take(&[position])).collect()));

        let mut passed = batch.take(&details);
        passed
            .columns
            .splice(self.insert_at..self.insert_at, carried.iter().map(|column| Arc::new(column.take(&positions))));
        out.reject_from(&batch, rejects)?;
        out.send(0, passed)
    }
}
