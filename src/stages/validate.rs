//! Rejects the rows that break a rule.
//!
//! ```text
//! sku  qty                           sku  qty
//! A1   5      check = "qty > 0"  →   A1   5
//! zz   -1                            rejected: not_positive
//! ```

use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::{Batch, Rejects, code};
use crate::diagnostic::{Result, Spanned, masked};
use crate::expr::{Formula, Scope, Sql};
use crate::operator::{Binder, BoundStage, StageConfig, Steps};

/// Checks rows against rules. A row is rejected with one reason for each rule that is not true. A check that gives null
/// is not true, so allow for null where it is acceptable, as in `qty IS NULL OR qty > 0`.
///
/// ```toml
/// [[stage]]
/// name = "sound"
/// type = "validate"
/// rules = [{ check = "qty > 0", code = "not_positive", message = "order at least one" }]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Validate {
    /// The rules. All of them are checked for every row.
    rules: Spanned<Vec<Rule>>,
}

/// A rule of `validate`. The reason's field and value are those of the first column in its check.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "rule")]
struct Rule {
    /// The condition that every row must meet.
    check: Spanned<Sql>,
    /// The reason's code, `broken_rule` unless given.
    code: Option<Spanned<String>>,
    /// The reason's message. Unless given, it shows the check and the row's values.
    message: Option<String>,
}

impl StageConfig for Validate {
    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        binder.require_some(&self.rules, "rules");
        let mut scope = Scope::new(&input.schema, binder.params).with_windows(binder.group_names());
        let mut checks = Vec::new();
        for Rule { check, code, message } in self.rules.value {
            if let Some(code) = code.as_ref().filter(|code| code.trim().is_empty()) {
                binder.error(code.error("a code cannot be empty"));
            }
            let code = code.map_or(code::BROKEN_RULE.to_owned(), |code| code.value);
            let message = message.map(|text| masked(&text).into_owned());
            if let Some(formula) = binder.keep(scope.condition(&check)) {
                checks.push(Check { formula, code, message });
            }
        }
        let has_state = checks.iter().any(|check| check.formula.has_state());
        input.sources.iter().for_each(|&source| binder.catalog.sources[source].has_windows |= has_state);
        let width = input.schema.fields.len();
        let mut steps = Steps::default();
        steps.compute(scope.take_windows(), Vec::new());
        steps.then(move |work, out| {
            checks.iter().try_for_each(|check| check.apply(&work.batch, &mut work.rejects))?;
            out.send(0, work.survivors(&work.batch.rows, width))
        });
        Some(steps.into_stage(has_state, binder).output(input.clone()).rejecting(input))
    }
}

struct Check {
    formula: Formula,
    code: String,
    message: Option<String>,
}

impl Check {
    /// Gives a reason to each row that breaks the rule.
    fn apply(&self, batch: &Batch, rejects: &mut Rejects) -> Result {
        let Check { formula, code, message } = self;
        let field = formula.subject();
        let mut errors = rejects.empty_like();
        let results = formula.column(batch, field, &mut errors)?;
        rejects.merge(&errors, Some);
        let broken = Batch::rows_where(&batch.rows, |row| !results.is_true(row as usize) & !errors.has(row));
        let inputs = formula.inputs(batch);
        for row in broken {
            let message =
                message.clone().unwrap_or_else(|| format!("{} is not true{}", formula.text, inputs.listed(row)));
            rejects.add(row, code, field, &inputs.first(row), &message);
        }
        Ok(())
    }
}
