//! Finds what has changed between two snapshots.
//!
//! ```text
//! before       input           id  limit  change
//! id  limit    id  limit       b   9      update
//! a   1        a   1       →   e   5      insert
//! b   2        b   9           d   4      delete
//! d   4        e   5
//! ```

mod compare;
mod operator;
mod plan;
mod requests;
mod spellings;

use schemars::JsonSchema;
use serde::Deserialize;

use self::operator::ChangeCaptureOperator;
use self::plan::{CapturePlan, Side};
use crate::batch::{ColumnMap, Field, Schema, Type};
use crate::diagnostic::{ConfigError, Spanned, listed};
use crate::operator::{
    Binder, BoundStage, ColumnPair, Granularity, IfUnread, Link, SchemaPair, Snapshot, StageConfig, Wiring,
};

const CHANGE: &str = "change";

/// Compares its input, which is a whole snapshot, with an earlier one, and gives the [changes](changes.md). It adds the
/// column `change`, which is `insert` or `update` for rows of the input, in their order, and then `delete` for the rows
/// of `before` whose keys are gone. A key whose row was rejected is not deleted. The other rows go to the link
/// `STAGE.unchanged`, and are counted as dropped if nothing reads it. Neither link need be sorted, and what does not fit
/// in memory goes to disk.
///
/// ```toml
/// [[stage]]
/// name = "changes"
/// type = "change_capture"
/// before = "stored"
/// key = ["cust_no"]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangeCapture {
    /// The link that holds the earlier snapshot.
    before: Spanned<String>,
    /// The columns that tell one row from all others. Each is a name that both links have, or
    /// `"input_column = before_column"`.
    key: Spanned<Vec<Spanned<String>>>,
    /// The columns in which a difference is an update, written as in `key`. Unless given, all the others that both
    /// links have.
    compare: Option<Vec<Spanned<String>>>,
}

impl StageConfig for ChangeCapture {
    fn wiring(&self) -> Wiring<'_> {
        Wiring::Snapshots { before: &self.before }
    }

    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let [before, after] = binder.inputs else { return None };
        let schemas = SchemaPair { first: &after.schema, second: &before.schema, second_name: "`before`" };
        binder.require_some(&self.key, "key");
        let keys = bind_all(&self.key, schemas, binder)?;
        let compared = match &self.compare {
            Some(listed) => bind_all(listed, schemas, binder)?,
            None => self.other_columns(&keys, schemas, binder)?,
        };
        if after.schema.position(CHANGE).is_some() {
            let error = ConfigError::new(format!("the input has a column `{CHANGE}`, and the stage adds one"));
            return binder.keep(Err(error.help("rename it in a transform stage")));
        }

        let paired = [&keys[..], &compared].concat();
        let origins: Vec<Option<ColumnPair>> =
            (0..after.schema.fields.len()).map(|position| counterpart(position, &paired, schemas)).collect();
        let mut fields = after.schema.fields.clone();
        origins.iter().flatten().for_each(|pair| fields[pair.first].kind = pair.kind);
        let types = || fields.iter().map(|field| field.kind);
        let [after_keys, before_keys] = ColumnPair::maps(&keys);
        let [after_compared, before_compared] = ColumnPair::maps(&compared);
        let after_output: ColumnMap = (0..).map(Some).zip(types()).collect();
        let before_output: ColumnMap = origins.iter().map(|pair| pair.map(|pair| pair.second)).zip(types()).collect();
        let key_fields: Vec<Field> =
            keys.iter().map(|key| Field { kind: key.kind, ..fields[key.first].clone() }).collect();
        // A delete has the values of `before`, which a constant of the input says nothing of.
        fields.iter_mut().for_each(|field| field.constant = None);
        let snapshot = Snapshot::new(binder.name, before.sources.clone(), &fields);
        let plan = CapturePlan {
            after: Side::new(after, after_keys, after_compared, after_output),
            before: Side::new(before, before_keys, before_compared, before_output),
            fields: fields.clone(),
            snapshot: snapshot.clone(),
            key_fields,
        };

        fields.push(Field { is_change: true, ..Field::new(CHANGE, Type::Text) });
        let both = Link::union(&[after.clone(), before.clone()]);
        let changes = Link {
            schema: Schema { fields, ..after.schema },
            compared: both.sources.clone(),
            has_deletes: true,
            snapshots: vec![snapshot],
            ..both
        };
        let unchanged = Link { compared: after.sources.clone(), ..after.clone() };
        let bound =
            BoundStage::operator(Granularity::Everything, |context| Ok(ChangeCaptureOperator::new(plan, context)));
        let bound = bound.output(changes).port("unchanged", unchanged, IfUnread::Drop).rejecting(after);
        Some(BoundStage { compares_snapshots: true, ..bound })
    }
}

impl ChangeCapture {
    /// Pairs the columns that are compared unless `compare` is given, and warns of those that `before` lacks.
    fn other_columns(
        &self,
        keys: &[ColumnPair],
        schemas: SchemaPair<'_>,
        binder: &mut Binder<'_>,
    ) -> Option<Vec<ColumnPair>> {
        let mut pairs = Vec::new();
        let mut lacking = Vec::new();
        for position in schemas.first.visible().filter(|&position| keys.iter().all(|key| key.first != position)) {
            let name = &schemas.first.fields[position].name;
            match schemas.second.position(name) {
                Some(other) => pairs.push(binder.keep(schemas.pair(position, other))),
                None => lacking.push(name),
            }
        }
        if !lacking.is_empty() {
            let error =
                self.before.error(format!("`before` lacks {}, so a change there is not seen", listed(&lacking)));
            binder.error(error.help("list the columns to compare in `compare`").warning());
        }
        pairs.into_iter().collect()
    }
}

fn bind_all(texts: &[Spanned<String>], schemas: SchemaPair<'_>, binder: &mut Binder<'_>) -> Option<Vec<ColumnPair>> {
    let pairs: Vec<Option<ColumnPair>> = texts.iter().map(|text| binder.keep(schemas.bind(text))).collect();
    pairs.into_iter().collect()
}

/// Finds the column of `before` from which a deleted row gets its value for the input's column at `position`.
fn counterpart(position: usize, paired: &[ColumnPair], schemas: SchemaPair<'_>) -> Option<ColumnPair> {
    let by_name = || schemas.pair(position, schemas.second.position(&schemas.first.fields[position].name)?).ok();
    paired.iter().copied().find(|pair| pair.first == position).or_else(by_name)
}
