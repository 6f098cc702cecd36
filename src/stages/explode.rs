//! Makes a row of each item in a cell.
//!
//! ```text
//! po  buyers         po  buyer
//! 1   John:Mary   →  1   John
//! 2                  1   Mary
//!                    2
//! ```

use std::sync::Arc;

use memchr::memmem::Finder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::on;
use crate::batch::{Batch, Column, Extent, Field, Text, Type};
use crate::diagnostic::{Result, Spanned};
use crate::format::text::padding::trim;
use crate::operator::{Binder, BoundStage, ByRow, Emitter, Granularity, RowOperator, StageConfig};

/// Gives a row for each item of a text column, with the item in that column's place. An empty item is null, so an empty
/// cell gives one row with null.
///
/// ```toml
/// [[stage]]
/// name = "each"
/// type = "explode"
/// column = "buyers"
/// separator = ":"
/// as = "buyer"
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Explode {
    /// The column that holds the items.
    column: Spanned<String>,
    /// The text that separates the items.
    separator: Spanned<String>,
    /// The name of the column for the items. Unless given, it keeps the name of `column`.
    #[serde(rename = "as")]
    name: Option<Spanned<String>>,
    /// The name of an extra column, placed after the item, that numbers the items of a cell from 1. It is null for an
    /// empty cell.
    index: Option<Spanned<String>>,
    /// Whether the spaces around each item are removed.
    #[serde(default = "on")]
    trim: bool,
}

impl StageConfig for Explode {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        if self.separator.is_empty() {
            binder.error(self.separator.error("the separator is empty"));
        }
        let column = binder.text_column(&self.column)?;
        let item = binder.new_column(self.name.as_ref().unwrap_or(&self.column), Type::Text);
        let index: Option<Field> = self.index.as_ref().map(|name| binder.new_column(name, Type::Int));
        let mut fields = input.schema.fields.clone();
        fields.splice(column..=column, [item].into_iter().chain(index));
        let separator = Finder::new(self.separator.as_str()).into_owned();
        let operator = ExplodeOperator { column, separator, with_index: self.index.is_some(), trim: self.trim };
        Some(
            BoundStage::operator(Granularity::Row, |_| Ok(ByRow::new(operator)))
                .output(input.with_fields(fields))
                .repeating(true),
        )
    }
}

struct ExplodeOperator {
    column: usize,
    separator: Finder<'static>,
    with_index: bool,
    trim: bool,
}

struct Item {
    row: u32,
    extent: Extent,
    /// The number of the item in its cell, from 1, or 0 for an empty cell.
    index: i64,
}

impl RowOperator for ExplodeOperator {
    fn apply(&self, batch: Batch, out: &mut dyn Emitter) -> Result {
        let Some(text) = batch.columns[self.column].text() else { return Ok(()) };
        let max_rows = Batch::max_new_rows(batch.columns.len());
        let mut items = Vec::new();
        for &row in &batch.rows {
            let cell = text.get(row as usize);
            let offset = text.extents[row as usize].start as usize;
            let mut start = 0;
            let ends = self.separator.find_iter(cell).chain([cell.len()]);
            let first_index = if cell.is_empty() { 0 } else { 1 };
            for (end, index) in ends.zip(first_index..) {
                let extent = Extent::new(offset + start, offset + end);
                items.push(Item { row, extent: if self.trim { trim(&text.data, extent) } else { extent }, index });
                start = end + self.separator.needle().len();
                if items.len() == max_rows {
                    out.send(0, self.assemble(&batch, text, &std::mem::take(&mut items)))?;
                }
            }
        }
        out.send(0, self.assemble(&batch, text, &items))
    }

    fn multiplied_values(&self, batch: &Batch) -> usize {
        let Some(text) = batch.columns[self.column].text() else { return 0 };
        let items = batch.rows.iter().map(|&row| 1 + self.separator.find_iter(text.get(row as usize)).count());
        items.sum::<usize>() * (batch.columns.len() + usize::from(self.with_index))
    }
}

impl ExplodeOperator {
    fn assemble(&self, batch: &Batch, text: &Text, items: &[Item]) -> Batch {
        let mut exploded = batch.take(&items.iter().map(|item| item.row).collect::<Vec<_>>());
        let mut values =
            Column::from_text(Text::new(text.data.clone(), items.iter().map(|item| item.extent).collect()));
        let mut indices = Column::from_ints(Type::Int, items.iter().map(|item| item.index).collect());
        for (position, item) in items.iter().enumerate().filter(|(_, item)| item.extent.is_empty()) {
            values.set_null(position);
            if item.index == 0 {
                indices.set_null(position);
            }
        }
        let columns = [values].into_iter().chain(self.with_index.then_some(indices));
        exploded.columns.splice(self.column..=self.column, columns.map(Arc::new));
        exploded
    }
}
