//! Joins two links of any size.
//!
//! ```text
//! id  due     id  got     how = "full"     id  due  got
//! 2   20   +  3   5            →           2   20
//! 1   10      1   4                        1   10   4
//!                                          3        5
//! ```

mod operator;
mod plan;
mod rows;
mod table;

use schemars::JsonSchema;
use serde::Deserialize;

use self::operator::JoinOperator;
use self::plan::{How, JoinPlan};
use crate::batch::{Field, Schema};
use crate::diagnostic::{ConfigError, Spanned};
use crate::operator::{
    Binder, BoundStage, ColumnPair, Granularity, IfUnread, Link, SchemaPair, StageConfig, Wiring, merged_records,
    split_alias,
};

/// [Joins](joins.md) the two links in `from` as SQL does. They need not be sorted, and what does not fit in memory goes
/// to disk. Rows come in the order of the first link, and then those of the second that matched nothing. A null key
/// matches nothing. The rows that are left out go to the link `STAGE.unmatched`, and are counted as dropped if nothing
/// reads it. A row whose match [was rejected](joins.md#rejected-matches) is rejected too.
///
/// ```toml
/// [[stage]]
/// name = "settled"
/// type = "join"
/// from = ["invoices", "payments"]
/// on = ["invoice_no = reference"]
/// how = "left"
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// The columns of the key. Each is a name that both links have, or `"first_column = second_column"`.
    on: Spanned<Vec<Spanned<String>>>,
    /// Which rows to give besides the pairs that match: those of the first link for `left`, of the second for `right`,
    /// and of both for `full`. `semi` gives only the rows of the first link that have a match, and `anti` the others.
    #[serde(default)]
    how: How,
    /// The second link's columns to add, as `"a"` or `"a AS b"`. Unless given, all that are not part of `on`.
    take: Option<Spanned<Vec<Spanned<String>>>>,
}

impl StageConfig for Join {
    fn wiring(&self) -> Wiring<'_> {
        Wiring::Two
    }

    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let how = self.how;
        let first = binder.input();
        let second = &binder.inputs[0];
        let schemas = SchemaPair { first: &first.schema, second: &second.schema, second_name: "the second link" };
        binder.require_some(&self.on, "on");
        let keys: Vec<ColumnPair> = self.on.iter().filter_map(|text| binder.keep(schemas.bind(text))).collect();
        if keys.len() < self.on.len() {
            return None;
        }
        let taken = self.taken(&keys, schemas, binder)?;

        let mut fields = first.schema.fields.clone();
        if how.pairs_rows() {
            keys.iter().for_each(|key| fields[key.first].kind = key.kind);
            // A record may now give several rows. A replay is safe only if they are delivered or rejected together.
            first.sources.iter().for_each(|&source| binder.catalog.sources[source].whole_groups.push(None));
        }
        fields.extend(taken.iter().map(|(_, field)| field.clone()));
        // A pivoted row of the second link that has no match still needs all its records.
        let has_merged = |link: &Link| merged_records::position(&link.schema).is_some();
        if how.pairs_rows() && has_merged(second) && !has_merged(first) {
            fields.push(merged_records::field());
        }
        let both = Link::union(&[first.clone(), second.clone()]);
        let schema = Schema { fields, ..first.schema };
        let references = [&both.references[..], &second.sources].concat();
        let of_first = Link { schema: schema.clone(), references: references.clone(), ..first.clone() };
        let of_both = Link { schema, references, ..both };
        let link = |has_second: bool| if has_second { of_both.clone() } else { of_first.clone() };

        let taken = taken.iter().map(|&(position, _)| position).collect();
        let plan = JoinPlan::new(how, &keys, taken, &of_first.schema, first, second);
        Some(
            BoundStage::operator(Granularity::Everything, |context| JoinOperator::start(plan, context))
                .output(link(how.keeps_second()))
                .port("unmatched", link(how.pairs_rows() && !how.keeps_second()), IfUnread::Drop)
                .rejecting(&link(how.pairs_rows()))
                .rejecting_only_if(false)
                .matching(how.matching())
                .repeating(how.pairs_rows())
                .needing_other_rows(how.keeps_second()),
        )
    }
}

impl Join {
    /// Returns the position of each column that is taken from the second link, and the field that it becomes.
    fn taken(
        &self,
        keys: &[ColumnPair],
        SchemaPair { first, second, .. }: SchemaPair<'_>,
        binder: &mut Binder<'_>,
    ) -> Option<Vec<(usize, Field)>> {
        let taken: Vec<(usize, Field)> = match &self.take {
            Some(take) if !self.how.pairs_rows() => {
                return binder.keep(Err(take.error("a semi or anti join adds no columns")));
            }
            None if !self.how.pairs_rows() => Vec::new(),
            Some(take) => {
                take.iter().filter_map(|text| binder.keep(text.parse(|text| bind_taken(text, second)))).collect()
            }
            None => (second.visible().filter(|&position| keys.iter().all(|key| key.second != position)))
                .map(|position| (position, Field::new(&second.fields[position].name, second.fields[position].kind)))
                .collect(),
        };
        let Some((_, Field { name, .. })) = taken.iter().find(|(_, field)| first.position(&field.name).is_some())
        else {
            return Some(taken);
        };
        let error = ConfigError::new(format!("both links have a column `{name}`"));
        let help = format!("list the columns to add in `take`, as in take = [\"{name} AS other_{name}\"]");
        binder.keep(Err(error.help(help)))
    }
}

fn bind_taken(text: &str, second: &Schema) -> Result<(usize, Field), ConfigError> {
    let (name, alias) = split_alias(text, second);
    let position = second.find_data(name).map_err(|error| error.inside("in the second link"))?;
    let field = &second.fields[position];
    let name = alias.unwrap_or(&field.name);
    Field::check_name(name).map(|()| (position, Field::new(name, field.kind)))
}
