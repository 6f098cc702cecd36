//! What binding has settled about a join, which all parts of the running stage consult.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::batch::{Batch, Column, ColumnMap, Field, Schema, Text, Type};
use crate::operator::{ColumnPair, Link, Matches, Matching};
use crate::store::{Entries, identity_keys, put_values};

pub const JOINED: usize = 0;
pub const UNMATCHED: usize = 1;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum How {
    #[default]
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

impl How {
    /// Whether the join gives a row for each pair that matches, rather than choosing among the first link's rows.
    pub fn pairs_rows(self) -> bool {
        !matches!(self, How::Semi | How::Anti)
    }

    /// Whether the join gives the first link's rows that have no match.
    pub fn keeps_first(self) -> bool {
        matches!(self, How::Left | How::Full | How::Anti)
    }

    /// Whether the join gives the second link's rows that have no match.
    pub fn keeps_second(self) -> bool {
        matches!(self, How::Right | How::Full)
    }

    pub fn matching(self) -> Matching {
        Matching {
            matches: if self.pairs_rows() { Matches::Each } else { Matches::Any },
            accepts_none: true,
            uses_values: self.pairs_rows(),
            unmatched_port: self.pairs_rows().then_some(if self.keeps_second() { JOINED } else { UNMATCHED }),
        }
    }
}

pub struct JoinPlan {
    pub how: How,
    pub first: Side,
    pub second: Side,
    /// The types of the columns that are added to the first link's. One that is not taken is null in a pair.
    pub taken_types: Vec<Type>,
}

/// One of the two links.
pub struct Side {
    pub types: Vec<Type>,
    pub sources: Vec<usize>,
    pub keys: ColumnMap,
    /// The key's columns, with the types in which they are compared.
    pub key_fields: Vec<Field>,
    /// The positions of the columns that the other link takes from it.
    taken: Vec<usize>,
    /// Gives one of its rows the join's columns, with nulls for those of the other link.
    pub alone: ColumnMap,
}

impl JoinPlan {
    pub fn new(
        how: How,
        keys: &[ColumnPair],
        taken: Vec<usize>,
        joined: &Schema,
        first: &Link,
        second: &Link,
    ) -> JoinPlan {
        let width = first.schema.fields.len();
        let in_first = |position: usize| (position < width).then_some(position);
        let in_second = |position: usize| match position.checked_sub(width).and_then(|added| taken.get(added)) {
            Some(&taken) => Some(taken),
            None => keys.iter().find(|key| key.first == position).map(|key| key.second).or_else(|| {
                // Hidden columns, such as captures, are not taken, and so both links may have one.
                let field = &joined.fields[position];
                let other = second.schema.position(&field.name);
                other.filter(|&other| field.hidden && second.schema.fields[other].hidden)
            }),
        };
        let side = |link: &Link,
                    key: fn(&ColumnPair) -> usize,
                    taken: Vec<usize>,
                    position: &dyn Fn(usize) -> Option<usize>| Side {
            types: link.schema.types(),
            sources: link.sources.clone(),
            keys: keys.iter().map(|pair| (Some(key(pair)), pair.kind)).collect(),
            key_fields: keys
                .iter()
                .map(|pair| Field { kind: pair.kind, ..link.schema.fields[key(pair)].clone() })
                .collect(),
            taken,
            alone: (0..joined.fields.len()).map(position).zip(joined.types()).collect(),
        };
        JoinPlan {
            how,
            first: side(first, |pair| pair.first, Vec::new(), &in_first),
            second: side(second, |pair| pair.second, taken.clone(), &in_second),
            taken_types: joined.types().split_off(width),
        }
    }
}

impl Side {
    pub fn key_names(&self) -> Vec<String> {
        self.key_fields.iter().map(|field| field.name.clone()).collect()
    }

    /// Returns the key and the taken values of each row whose key has no null.
    pub fn entries(&self, batch: &Batch) -> Entries {
        let keys = self.keys.columns(batch);
        let rows = Column::rows_without_null(&keys, &batch.rows);
        let taken: Vec<Arc<Column>> = self.taken.iter().map(|&position| batch.columns[position].clone()).collect();
        let values = Text::build(batch.positions(), &rows, |row, out| put_values(&taken, row, out));
        Entries { keys: identity_keys(&keys, batch.positions(), &rows), values, rows }
    }
}
