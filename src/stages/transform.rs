//! Filters rows and derives columns.
//!
//! ```text
//! sku  qty  price     where  = "qty > 0"                           sku  total
//! a    3    0.10      select = ["sku", "qty * price AS total"]  →  a    0.30
//! b    0    5.00
//! ```

use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::Batch;
use crate::config::ShortOrLong;
use crate::diagnostic::{Result, Spanned};
use crate::expr::{Formula, Scope, Sql, Variable, Variables};
use crate::operator::{Binder, BoundStage, Emitter, Fate, StageConfig, Steps};
use crate::window::Work;

/// Filters rows and derives columns with [SQL expressions](expressions.md). For each row it computes `variables`, then
/// `where`, then `select`. A row for which one of them fails is rejected as `expression_error`.
///
/// ```toml
/// [[stage]]
/// name = "priced"
/// type = "transform"
/// variables = [{ name = "so_far", initial = "0", value = "so_far + qty" }]
/// where = "qty > 0"
/// select = ["*", "qty * price AS total", "so_far"]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Transform {
    /// Values that are kept from row to row, each as `"expression AS name"` or a table.
    #[serde(default)]
    variables: Vec<Spanned<ShortOrLong<Variable, Sql>>>,
    /// A condition. Rows for which it is not true are dropped and counted.
    #[serde(rename = "where")]
    filter: Option<Spanned<Sql>>,
    /// The output's columns: `"*"`, `"* EXCEPT (a, b)"`, a name, or `"expression AS name"`. An item may use the names
    /// before it, and a name that is defined again is replaced in its place. Unless given it is `"*"`.
    select: Option<Spanned<Vec<Spanned<Sql>>>>,
}

impl StageConfig for Transform {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        let mut scope = Scope::new(&input.schema, binder.params);
        let variables = Variables::bind(&self.variables, &mut scope, binder.diagnostics)?;
        let mut scope = scope.with_windows(binder.group_names());
        let filter = self.filter.as_ref().and_then(|sql| binder.keep(scope.condition(sql)));
        let windows_of_filter = scope.take_windows();
        let everything =
            Spanned { value: vec![Spanned { value: Sql("*".to_owned()), span: binder.span }], span: binder.span };
        let select = self.select.unwrap_or(everything);
        binder.require_some(&select, "select");
        let mut projection = scope.select(&select, &input.schema, binder.diagnostics)?;
        // Captures are passed on as hidden columns, so that a later path can use them.
        for (position, field) in input.schema.fields.iter().enumerate().filter(|(_, field)| field.hidden) {
            projection.put_unless_named(position, field);
        }

        let formulas = || variables.formulas().iter().chain(&filter).chain(projection.formulas());
        let has_state = variables.looks_back() || formulas().any(Formula::has_state);
        let may_fail = formulas().any(|formula| formula.may_fail);
        let link = input.with_fields(projection.fields.clone());

        let mut steps = Steps::default();
        steps.then(move |Work { batch, rejects }, _| {
            variables.compute(batch, rejects)?;
            batch.rows = rejects.survivors(&batch.rows);
            Ok(())
        });
        steps.compute(windows_of_filter, Vec::new());
        if let Some(filter) = filter {
            steps.then(move |work, out| keep_where(&filter, work, out));
        }
        steps.compute(scope.take_windows(), projection.take_definitions());
        steps.then(move |Work { batch, rejects }, out| out.send(0, projection.apply(batch.clone(), rejects)?));
        let bound = steps.into_stage(has_state, binder);
        Some(bound.output(link).rejecting(input).rejecting_only_if(may_fail).dropping(self.filter.is_some()))
    }
}

/// Drops the rows for which `condition` is not true.
fn keep_where(condition: &Formula, Work { batch, rejects }: &mut Work, out: &mut dyn Emitter) -> Result {
    let kept = condition.filter(batch, rejects)?;
    out.settle(Fate::Dropped, batch, &Batch::rows_except(&rejects.survivors(&batch.rows), &kept))?;
    batch.rows = kept;
    Ok(())
}
