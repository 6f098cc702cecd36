//! What binding has settled about a lookup, which all parts of the running stage consult.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::batch::{ColumnRef, Field, Type};
use crate::operator::{Matches, Matching};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Missing {
    #[default]
    Reject,
    Keep,
    Drop,
    Fail,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Duplicates {
    #[default]
    Fail,
    First,
    Last,
    All,
}

/// A column of the input and one of the reference, and the type in which they are compared.
#[derive(Debug, Clone)]
pub struct ColumnPair {
    pub name: String,
    pub input: ColumnRef,
    pub reference: ColumnRef,
    pub kind: Type,
}

#[derive(Debug, Clone)]
pub struct Bounds {
    pub from: ColumnPair,
    pub to: Option<ColumnRef>,
    pub to_is_excluded: bool,
}

/// A lookup with its names resolved.
#[derive(Debug, Clone)]
pub struct LookupPlan {
    pub keys: Vec<ColumnPair>,
    /// The reference's key columns, with the types in which they are compared.
    pub reference_keys: Vec<Field>,
    pub bounds: Option<Bounds>,
    pub take: Vec<(ColumnRef, Type)>,
    pub input_types: Vec<Type>,
    pub missing: Missing,
    pub duplicates: Duplicates,
    pub ignore_case: bool,
    /// The reference, as messages name it.
    pub reference_name: String,
    pub reference_sources: Vec<usize>,
}

impl LookupPlan {
    pub fn matching(&self) -> Matching {
        let takes_latest = self.bounds.as_ref().is_some_and(|bounds| bounds.to.is_none());
        let matches = match self.duplicates {
            Duplicates::All if !takes_latest => Matches::Each,
            Duplicates::All => Matches::Best,
            _ if self.take.is_empty() => Matches::Any,
            Duplicates::Fail if !takes_latest => Matches::Any,
            Duplicates::Fail | Duplicates::First | Duplicates::Last => Matches::Best,
        };
        Matching {
            matches,
            accepts_none: matches!(self.missing, Missing::Keep | Missing::Drop),
            uses_values: !self.take.is_empty() || self.bounds.is_some(),
            unmatched_port: None,
        }
    }

    /// Whether the lookup takes no columns, and only checks that each key exists.
    pub fn only_checks(&self) -> bool {
        self.take.is_empty() && self.has_one_row_per_key()
    }

    /// Whether the index keeps at most one reference row for each key.
    pub fn has_one_row_per_key(&self) -> bool {
        self.bounds.is_none() && self.duplicates != Duplicates::All
    }
}
