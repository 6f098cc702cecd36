//! Replaces a column by the typed fields in it.
//!
//! ```text
//! rec_val      part_no  qty
//! B254,4    →  B254     4
//! ```

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::{Batch, Rejects, Type};
use crate::diagnostic::{Result, Spanned};
use crate::format::ByNumber;
use crate::format::delimited::CellSplitter;
use crate::format::delimited::dialect::parse_delimiter;
use crate::hierarchy::declaration::{ColumnContext, Declaration, field_specs};
use crate::hierarchy::fields::Shape;
use crate::operator::{Binder, BoundStage, ByRow, Emitter, Granularity, RowOperator, StageConfig, StageContext};

/// Replaces a text column by the typed fields in it. A row whose fields are wrong is rejected, as on reading.
///
/// ```toml
/// [[stage]]
/// name = "items"
/// type = "column_import"
/// column = "rec_val"
/// into = ["part_no: text", "qty: int"]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ColumnImport {
    /// The column to split.
    column: Spanned<String>,
    /// The columns that take its place.
    into: Spanned<Vec<Declaration>>,
    /// The delimiter between the fields. By default it is that of the file that the row came from.
    delimiter: Option<Spanned<String>>,
}

impl StageConfig for ColumnImport {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        binder.require_some(&self.into, "into");
        let specs = field_specs(&self.into, ColumnContext::plain(&ByNumber), binder.diagnostics);
        let delimiter = self.delimiter.and_then(|text| binder.keep(text.parse(|text| parse_delimiter(text))));
        let mut fields = input.schema.fields.clone();
        let column = binder.text_column(&self.column);
        let field = column.map(|column| &input.schema.fields[column]);
        let is_rest = field.is_some_and(|field| field.kind == Type::Rest);
        let shape = Shape::positional(&specs, None, false);
        // The reader needs the width of a detail to tell when a header is glued to one.
        if let (&[source], None) = (&input.sources[..], &delimiter)
            && let Some(split) = field.and_then(|field| field.as_read).zip(shape.width)
            && let Some(hierarchy) = &mut binder.catalog.sources[source].hierarchy
        {
            for detail in hierarchy.types.iter_mut().filter(|record_type| !record_type.has_children) {
                detail.splits.push(split);
                detail.split_fields.clone_from(&specs);
            }
        }
        fields.splice(column.map_or(0..0, |column| column..column + 1), specs.iter().map(|spec| spec.field()));
        let column = column.unwrap_or_default();
        let splitter = CellSplitter::new(shape, delimiter, is_rest);
        let start = move |context| Ok(ByRow::new(ColumnImportOperator { context, column, splitter }));
        Some(BoundStage::operator(Granularity::Row, start).output(input.with_fields(fields)).rejecting(input))
    }
}

struct ColumnImportOperator {
    context: StageContext,
    column: usize,
    splitter: CellSplitter,
}

impl RowOperator for ColumnImportOperator {
    fn apply(&self, batch: Batch, out: &mut dyn Emitter) -> Result {
        // The fields come without gaps, so the other columns must have none either.
        let batch = if batch.rows.len() < batch.positions() { batch.take(&batch.rows) } else { batch };
        let Some(text) = batch.columns[self.column].text() else { return Ok(()) };
        let mut rejects = Rejects::new(&self.context.name);
        let fields = self.splitter.split(&batch, text, &batch.rows, |file| self.context.profile(file), &mut rejects)?;
        let mut passed = batch.select(rejects.survivors(&batch.rows));
        passed.columns.splice(self.column..=self.column, fields.into_iter().map(Arc::new));
        out.reject_from(&batch, rejects)?;
        out.send(0, passed)
    }
}
