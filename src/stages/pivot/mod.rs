//! Makes one row of several, with a column for each.
//!
//! ```text
//! name  period  sales      name  q1  q2
//! Acme  q1      10     →   Acme  10  20
//! Acme  q2      20
//! ```

mod operator;

use schemars::JsonSchema;
use serde::Deserialize;

use self::operator::{PivotOperator, PivotPlan};
use crate::batch::{ColumnRef, Field, Schema};
use crate::diagnostic::Spanned;
use crate::operator::{Binder, BoundStage, Granularity, Link, StageConfig, merged_records, split_alias};

/// Turns rows into columns, which is the inverse of `unpivot`. It gives a row for each group, in order of first
/// appearance, with the `by` columns and then a column for each of `names`. A column for which the group has no row is
/// null. A row whose name is not listed is rejected, and so are rows that have the same group and name. If a later stage
/// rejects a row, all the records that it was made of go to the reject file. What does not fit in memory goes to disk.
///
/// ```toml
/// [[stage]]
/// name = "by_customer"
/// type = "pivot"
/// by = ["customer"]
/// names_from = "period"
/// values_from = "sales"
/// names = ["q1", "q2", "2025 AS next_year"]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pivot {
    /// The columns to group by. Nulls count as equal. Unless given, all but `names_from` and `values_from`.
    by: Option<Vec<Spanned<String>>>,
    /// The column that says which of the new columns a row belongs in.
    names_from: Spanned<String>,
    /// The column whose values fill the new columns.
    values_from: Spanned<String>,
    /// The values that `names_from` may have, in any letter case. Each names its column, unless `AS name` follows.
    names: Spanned<Vec<Spanned<String>>>,
}

impl StageConfig for Pivot {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        let schema = &input.schema;
        binder.require_some(&self.names, "names");
        let [names_from, values_from] = [binder.column(&self.names_from), binder.column(&self.values_from)];
        let [names_from, values_from] = [names_from?, values_from?];
        let by: Vec<ColumnRef> = match &self.by {
            Some(by) => binder.columns(by),
            None => schema
                .visible()
                .map(ColumnRef::Data)
                .filter(|column| ![names_from, values_from].contains(column))
                .collect(),
        };

        let key = |&column: &ColumnRef| Field { hidden: false, as_read: None, ..schema.field(column) };
        let mut fields: Vec<Field> = by.iter().map(key).collect();
        let mut names: Vec<String> = Vec::new();
        for listed in self.names.iter() {
            let (name, alias) = split_alias(listed, &Schema::default());
            if names.iter().any(|earlier| Schema::same_name(earlier, name)) {
                binder.error(listed.error(format!("`{name}` is listed twice")));
            }
            fields.push(
                binder.new_column(&listed.with(alias.unwrap_or(name).to_owned()), schema.field(values_from).kind),
            );
            names.push(name.to_owned());
        }
        fields.push(merged_records::field());

        let link = Link { schema: Schema { fields, ..*schema }, order: Vec::new(), ..input.clone() };
        let plan = PivotPlan { by, names_from, values_from, names, input: schema.clone(), types: link.schema.types() };
        let bound = BoundStage::operator(Granularity::Everything, |context| Ok(PivotOperator::new(plan, context)));
        Some(bound.output(link).rejecting(input).merging().mixing_values(true))
    }
}
