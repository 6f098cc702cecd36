//! Finds each row's key in a reference link, and adds columns from there.
//!
//! ```text
//! part  qty     part  price     part  qty  price
//! B254  4    +  B254  0.10   →  B254  4    0.10
//! B221  19                      rejected: not_found
//! ```

mod index;
mod operator;
mod plan;
mod probe;
mod spilled;

use schemars::JsonSchema;
use serde::Deserialize;

use self::operator::LookupOperator;
use self::plan::{Bounds, ColumnPair, Duplicates, LookupPlan, Missing};
use crate::batch::{ColumnRef, Field, Schema, Type};
use crate::diagnostic::{ConfigError, Spanned};
use crate::operator::{Binder, BoundStage, Granularity, StageConfig, Wiring, split_alias};

/// Finds each row's key in the `reference` link, and adds columns from there. A null key matches nothing. A reference
/// that does not fit in memory goes to disk, which is slower, so make it the smaller side. A row whose result depends on
/// a [rejected row](joins.md#rejected-matches) of the reference is rejected too.
///
/// ```toml
/// [[stage]]
/// name = "priced"
/// type = "lookup"
/// reference = "prices"
/// on = ["part_no = sku"]
/// take = ["price AS unit_price"]
/// range = { value = "order_date", from = "valid_from", to = "valid_to" }
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    /// The link that holds the rows to look in.
    reference: Spanned<String>,
    /// The columns of the key. Each is a name that both sides have, or `"input_column = reference_column"`.
    #[serde(default)]
    on: Vec<Spanned<String>>,
    /// The reference's columns to add, as `"a"` or `"a AS b"`. Unless given, all that are not part of `on` or `range`.
    take: Option<Vec<Spanned<String>>>,
    /// What to do with a row that has no match. `keep` gives it nulls.
    #[serde(default)]
    missing: Missing,
    /// What to do when several reference rows match. `fail` ends the run if they differ in the columns that are taken.
    /// `all` gives a row for each match.
    #[serde(default)]
    duplicates: Duplicates,
    /// Whether text keys match in any letter case.
    #[serde(default)]
    ignore_case: bool,
    /// Also requires a value of the row to lie between two columns of the reference.
    range: Option<Spanned<Range>>,
}

/// The range of a lookup. A bound that is null or not given leaves that end of the range open.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "range")]
struct Range {
    /// The input's column whose value must lie in the range.
    value: Spanned<String>,
    /// The reference's column with the lowest value of the range. With no upper bound, the row with the highest `from`
    /// that fits is taken.
    from: Spanned<String>,
    /// The reference's column with the highest value of the range.
    to: Option<Spanned<String>>,
    /// The reference's column with the first value past the range. It is given in place of `to`.
    before: Option<Spanned<String>>,
}

impl StageConfig for Lookup {
    fn wiring(&self) -> Wiring<'_> {
        Wiring::Reference(&self.reference)
    }

    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let reference = &binder.inputs[0];
        let input = binder.input();
        if self.on.is_empty() && self.range.is_none() {
            binder.error(ConfigError::new("a lookup needs `on`, `range` or both"));
        }
        let key = |text: &Spanned<String>| {
            let (input_name, reference_name) =
                text.split_once('=').filter(|_| input.schema.position(text).is_none()).unwrap_or((text, text));
            bind_pair(
                &text.with(input_name.to_owned()),
                &text.with(reference_name.to_owned()),
                &input.schema,
                &reference.schema,
            )
        };
        let keys: Vec<ColumnPair> = self.on.iter().filter_map(|text| binder.keep(key(text))).collect();
        let bounds =
            self.range.as_ref().and_then(|range| binder.keep(bind_bounds(range, &input.schema, &reference.schema)));
        if let Some(range) = &self.range
            && let Some(bounds) = &bounds
        {
            warn_about_range(range, bounds, &reference.schema, binder);
        }
        let is_resolved = keys.len() == self.on.len() && bounds.is_some() == self.range.is_some();

        let matched: Vec<ColumnRef> = keys
            .iter()
            .map(|key| key.reference)
            .chain(bounds.iter().flat_map(|bounds| bounds.to.into_iter().chain([bounds.from.reference])))
            .collect();
        let taken: Vec<(ColumnRef, Field)> = match &self.take {
            Some(names) => names
                .iter()
                .filter_map(|text| binder.keep(text.parse(|text| bind_taken(text, &reference.schema))))
                .collect(),
            None => (reference.schema.visible().map(ColumnRef::Data).filter(|column| !matched.contains(column)))
                .map(|column| (column, reference.schema.field(column)))
                .collect(),
        };
        let mut fields = input.schema.fields.clone();
        for (_, field) in &taken {
            if input.schema.position(&field.name).is_none() {
                fields.push(Field::new(&field.name, field.kind));
            } else if is_resolved {
                let error = self.reference.error(format!("both sides have a column `{}`", field.name));
                binder.error(error.help(format!(
                    "list the columns to add in `take`, as in take = [\"{0} AS other_{0}\"]",
                    field.name
                )));
            }
        }

        let plan = LookupPlan {
            reference_keys: keys
                .iter()
                .map(|key| Field { kind: key.kind, ..reference.schema.field(key.reference) })
                .collect(),
            keys,
            bounds,
            take: taken.iter().map(|(column, field)| (*column, field.kind)).collect(),
            input_types: input.schema.types(),
            missing: self.missing,
            duplicates: self.duplicates,
            ignore_case: self.ignore_case,
            reference_sources: reference.sources.clone(),
            reference_name: binder.catalog.describe(reference).unwrap_or(self.reference.value),
        };
        let mut link = input.clone();
        link.schema.fields = fields;
        if !taken.is_empty() {
            link.references.extend(reference.sources.iter().chain(&reference.references));
        }
        let matching = plan.matching();
        let bound = BoundStage::operator(Granularity::Row, |context| Ok(LookupOperator::new(plan, context)));
        Some(
            bound
                .output(link)
                .matching(matching)
                .rejecting(input)
                .rejecting_only_if(self.missing == Missing::Reject)
                .dropping(self.missing == Missing::Drop)
                .repeating(self.duplicates == Duplicates::All),
        )
    }
}

fn bind_pair(
    input_name: &Spanned<String>,
    reference_name: &Spanned<String>,
    input: &Schema,
    reference: &Schema,
) -> Result<ColumnPair, ConfigError> {
    let input_column = input_name.parse(|name| input.find(name.trim()))?;
    let reference_column =
        reference_name.parse(|name| reference.find(name.trim()).map_err(|error| error.inside("in the reference")))?;
    let input_field = input.field(input_column);
    let reference_field = reference.field(reference_column);
    let kind = input_field.kind.common(reference_field.kind).ok_or_else(|| {
        reference_name
            .error(format!(
                "`{}` is {}, and the reference's `{}` is {}",
                input_field.name, input_field.kind, reference_field.name, reference_field.kind
            ))
            .help("declare both with one type")
    })?;
    Ok(ColumnPair { name: input_field.name, input: input_column, reference: reference_column, kind })
}

fn bind_bounds(range: &Spanned<Range>, input: &Schema, reference: &Schema) -> Result<Bounds, ConfigError> {
    let Range { value, from, to, before } = &range.value;
    if to.is_some() && before.is_some() {
        return Err(range.error("a range has `to` or `before`, not both"));
    }
    let mut from = bind_pair(value, from, input, reference)?;
    let to = to.as_ref().or(before.as_ref()).map(|to| bind_pair(value, to, input, reference)).transpose()?;
    from.kind = to.as_ref().and_then(|to| to.kind.common(from.kind)).unwrap_or(from.kind);
    Ok(Bounds { from, to: to.map(|to| to.reference), to_is_excluded: before.is_some() })
}

/// Warns of ranges that are valid, but probably do not match what their author means.
fn warn_about_range(range: &Spanned<Range>, bounds: &Bounds, reference: &Schema, binder: &mut Binder<'_>) {
    let ends_at_midnight = bounds.from.kind == Type::Timestamp
        && !bounds.to_is_excluded
        && bounds.to.is_some_and(|to| reference.field(to).kind == Type::Date);
    if bounds.from.kind.is_text() {
        let error = range.error("this range is of text, in which \"9\" comes after \"10\"");
        binder.error(error.help("declare the columns' types").warning());
    } else if ends_at_midnight {
        let error = range.error("a date in `to` stands for the start of that day");
        binder.error(error.help("cast the value to date, or use `before`").warning());
    }
}

/// Resolves an item of `take` to the reference's column and the field that it becomes.
fn bind_taken(text: &str, reference: &Schema) -> Result<(ColumnRef, Field), ConfigError> {
    let (name, alias) = split_alias(text, reference);
    let column = reference.find(name).map_err(|error| error.inside("in the reference"))?;
    let field = reference.field(column);
    match alias.unwrap_or(&field.name) {
        name if name.starts_with('@') => {
            Err(ConfigError::new(format!("`{name}` needs a name of its own")).help(format!("write \"{name} AS name\"")))
        }
        name => Ok((column, Field::new(name, field.kind))),
    }
}
