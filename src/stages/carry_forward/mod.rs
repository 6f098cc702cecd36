//! Puts a header's fields on the details below it.
//!
//! ```text
//! H,0002       cust_no  rec_val
//! L,B254,4  →  0002     B254,4
//! L,B064,1     0002     B064,1
//! ```
//!
//! Binding hands the tags to the source, whose reader builds the groups. So a record that is rejected before it reaches
//! this stage still opens or joins its group.

mod operator;

use schemars::JsonSchema;
use serde::Deserialize;

use self::operator::{Carrier, CarryForwardOperator};
use crate::batch::{RecordTypeId, Type};
use crate::diagnostic::{ConfigError, Result, Spanned};
use crate::format::ByNumber;
use crate::format::delimited::CellSplitter;
use crate::hierarchy::declaration::{ColumnContext, Declaration, field_specs};
use crate::hierarchy::fields::Shape;
use crate::hierarchy::tree::{Hierarchy, OnUnknown, RecordType, UNKNOWN};
use crate::operator::{Binder, BoundStage, Granularity, StageConfig};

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
    tag: Spanned<String>,
    /// The tag of a header.
    header: Spanned<String>,
    /// The tags of the details that stand under that header.
    details: Spanned<Vec<Spanned<String>>>,
    /// The column that holds a header's fields.
    column: Spanned<String>,
    /// The fields in a header's `column`, which become columns of its details.
    carry: Vec<Declaration>,
    /// What to do with a record whose tag is unknown, as for the `unknown` key of `read`.
    unknown: Option<OnUnknown>,
}

impl StageConfig for CarryForward {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        binder.require_some(&self.details, "details");
        let specs = field_specs(&self.carry, ColumnContext::plain(&ByNumber), binder.diagnostics);
        let column = binder.text_column(&self.column).unwrap_or_default();
        let tag = binder.text_column(&self.tag);
        let (source, header, details) = tag.and_then(|tag| self.declare_groups(tag, binder)).unwrap_or_default();

        let field = input.schema.fields.get(column);
        let is_rest = field.is_some_and(|field| field.kind == Type::Rest);
        let shape = Shape::positional(&specs, None, false);
        if let Some(split) = field.and_then(|field| field.as_read).zip(shape.width)
            && let Some(hierarchy) = binder.catalog.sources.get_mut(source).and_then(|source| source.hierarchy.as_mut())
            && !details.is_empty()
        {
            hierarchy.types[usize::from(header)].splits.push(split);
            hierarchy.types[usize::from(header)].split_fields.clone_from(&specs);
        }

        // Outer headers' fields come first.
        let mut fields = input.schema.fields.clone();
        let insert_at = fields.iter().position(|field| field.as_read.is_some()).unwrap_or(0);
        fields.splice(insert_at..insert_at, specs.iter().map(|spec| spec.field()));
        let splitter = CellSplitter::new(shape, None, is_rest);
        let tag = tag.unwrap_or_default();
        let start = move |context| {
            Ok(CarryForwardOperator::new(Carrier {
                context,
                source,
                header,
                details,
                tag,
                column,
                insert_at,
                splitter,
            }))
        };
        Some(BoundStage::operator(Granularity::Group, start).output(input.with_fields(fields)).rejecting(input))
    }
}

impl CarryForward {
    /// Adds the tags to the source's hierarchy. Returns the source's position, the header's type and the details'
    /// types.
    fn declare_groups(&self, tag: usize, binder: &mut Binder<'_>) -> Option<(usize, RecordTypeId, Vec<RecordTypeId>)> {
        let input = binder.input();
        let (&[source], true) = (&input.sources[..], input.is_in_source_order() && !input.computed) else {
            let error = ConfigError::new("carry_forward needs the records of one source, in their order");
            binder.error(error.help("put it before any funnel, sort or aggregate"));
            return None;
        };
        let tag_column = input.schema.fields[tag].as_read;
        let source_spec = &mut binder.catalog.sources[source];
        if tag_column.is_none()
            || source_spec.hierarchy.as_ref().is_some_and(|hierarchy| hierarchy.tag_column != tag_column)
        {
            let error =
                self.tag.error(format!("the tag must be one of the `columns` of `{}`, unchanged", source_spec.name));
            binder.error(error.help("a source has one tag column, from which its groups are built as it is read"));
            return None;
        }
        source_spec.unknown = self.unknown.unwrap_or(source_spec.unknown);
        let hierarchy = source_spec.hierarchy.get_or_insert_with(|| Hierarchy::new(tag_column));
        let header = binder.diagnostics.keep(self.header.parse(|tag| find_or_add_type(hierarchy, tag)))?;
        let details = self
            .details
            .iter()
            .filter_map(|tag| binder.diagnostics.keep(tag.parse(|tag| add_detail(hierarchy, tag, header))));
        let details = details.collect();
        source_spec.groups.push((binder.name.to_owned(), header));
        source_spec.indivisible.push(header);
        Some((source, header, details))
    }
}

fn find_or_add_type(hierarchy: &mut Hierarchy, tag: &str) -> Result<RecordTypeId, ConfigError> {
    match hierarchy.kind_of(tag.trim().as_bytes()) {
        UNKNOWN if tag.trim().is_empty() => Err(ConfigError::new("a tag cannot be empty")),
        UNKNOWN => hierarchy.add(RecordType::tagged(tag, tag)),
        known => Ok(known),
    }
}

/// Puts `tag` under `header`. An earlier stage may have put it under one of that header's ancestors.
fn add_detail(hierarchy: &mut Hierarchy, tag: &str, header: RecordTypeId) -> Result<RecordTypeId, ConfigError> {
    let kind = find_or_add_type(hierarchy, tag)?;
    match hierarchy.get(kind).parent {
        Some(parent) if hierarchy.lineage(parent).any(|ancestor| ancestor == header) => {}
        Some(parent) if !hierarchy.lineage(header).any(|ancestor| ancestor == parent) => {
            return Err(ConfigError::new(format!(
                "another stage has `{tag}` as a detail of `{}`",
                hierarchy.get(parent).tag
            )));
        }
        _ => hierarchy.set_parent(kind, header)?,
    }
    Ok(kind)
}
