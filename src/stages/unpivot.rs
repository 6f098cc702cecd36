//! Makes a row of each of several columns.
//!
//! ```text
//! name  q1  q2      name  period  sales
//! Acme  10  20   →  Acme  q1      10
//!                   Acme  q2      20
//! ```

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::{Batch, Column, Schema, Text, Type};
use crate::diagnostic::{ConfigError, Result, Spanned};
use crate::expr::like;
use crate::operator::{Binder, BoundStage, ByRow, Emitter, Granularity, RowOperator, StageConfig};

/// Turns columns into rows. Each input row gives one row for each of `columns`, which holds the remaining columns and
/// then that column's name and value. If the columns differ in type, the values get a type that holds them all exactly,
/// or else become text.
///
/// ```toml
/// [[stage]]
/// name = "by_period"
/// type = "unpivot"
/// columns = ["sales_*"]
/// names_to = "period"
/// values_to = "sales"
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unpivot {
    /// The columns to turn into rows. In a name, `*` stands for any characters.
    columns: Spanned<Vec<Spanned<String>>>,
    /// The name of the new column that holds their names.
    names_to: Spanned<String>,
    /// The name of the new column that holds their values.
    values_to: Spanned<String>,
}

impl StageConfig for Unpivot {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        let mut unpivoted = Vec::new();
        let schema = &input.schema;
        binder.require_some(&self.columns, "columns");
        for name in &self.columns.value {
            let found = binder.keep(name.parse(|name| matching_columns(name.trim(), schema))).unwrap_or_default();
            for position in found {
                if !unpivoted.contains(&position) {
                    unpivoted.push(position);
                }
            }
        }
        let kind = unpivoted.iter().map(|&position| schema.fields[position].kind).reduce(Type::lossless_common)?;
        let kept: Vec<usize> = (0..schema.fields.len()).filter(|position| !unpivoted.contains(position)).collect();
        let mut fields: Vec<_> = kept.iter().map(|&position| schema.fields[position].clone()).collect();
        fields.extend([binder.new_column(&self.names_to, Type::Text), binder.new_column(&self.values_to, kind)]);

        let names = Text::build(unpivoted.len(), &Vec::from_iter(0..unpivoted.len() as u32), |index, out| {
            out.extend_from_slice(schema.fields[unpivoted[index]].name.as_bytes());
        });
        let operator = UnpivotOperator { kept, unpivoted, names: Column::from_text(names), kind };
        Some(
            BoundStage::operator(Granularity::Row, |_| Ok(ByRow::new(operator)))
                .output(input.with_fields(fields))
                .repeating(true),
        )
    }
}

fn matching_columns(name: &str, schema: &Schema) -> Result<Vec<usize>, ConfigError> {
    if !name.contains('*') || schema.position(name).is_some() {
        return schema.find_data(name).map(|position| vec![position]);
    }
    let pattern: String =
        name.chars().flat_map(|character| if character == '*' { vec!['%'] } else { vec!['\\', character] }).collect();
    let found: Vec<usize> =
        schema.visible().filter(|&position| like(&schema.fields[position].name, &pattern, Some('\\'), true)).collect();
    if found.is_empty() { schema.find_data(name).map(|_| found) } else { Ok(found) }
}

struct UnpivotOperator {
    kept: Vec<usize>,
    unpivoted: Vec<usize>,
    names: Column,
    kind: Type,
}

impl UnpivotOperator {
    /// The number of columns that it gives.
    fn width(&self) -> usize {
        self.kept.len() + 2
    }
}

impl RowOperator for UnpivotOperator {
    fn apply(&self, batch: Batch, out: &mut dyn Emitter) -> Result {
        let unpivoted: Vec<Arc<Column>> =
            self.unpivoted.iter().map(|&position| batch.columns[position].widen(self.kind, &batch.rows)).collect();
        let kept =
            Batch { columns: self.kept.iter().map(|&position| batch.columns[position].clone()).collect(), ..batch };
        for rows in kept.rows.chunks(Batch::max_new_rows(self.width()).div_ceil(unpivoted.len())) {
            let repeated: Vec<u32> = rows.iter().flat_map(|&row| std::iter::repeat_n(row, unpivoted.len())).collect();
            let mut values = Column::blank(self.kind, 0);
            for &row in rows {
                for column in &unpivoted {
                    values.push(column.get(row as usize));
                }
            }
            let mut output = kept.take(&repeated);
            let names = self.names.gather((0..unpivoted.len() as u32).cycle().take(repeated.len()));
            output.columns.extend([names, values].map(Arc::new));
            out.send(0, output)?;
        }
        Ok(())
    }

    fn multiplied_values(&self, batch: &Batch) -> usize {
        batch.rows.len() * self.unpivoted.len() * self.width()
    }
}
