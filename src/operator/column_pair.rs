//! Binds the columns by which a stage compares the rows of two links.

use crate::batch::{ColumnMap, Schema, Type};
use crate::diagnostic::{ConfigError, Spanned};

/// The positions of a column in each of two links, and a type that holds the values of both exactly.
#[derive(Debug, Clone, Copy)]
pub struct ColumnPair {
    pub first: usize,
    pub second: usize,
    pub kind: Type,
}

/// The columns of two links.
#[derive(Clone, Copy)]
pub struct SchemaPair<'a> {
    pub first: &'a Schema,
    pub second: &'a Schema,
    /// What messages call the second link.
    pub second_name: &'a str,
}

impl SchemaPair<'_> {
    /// Binds a name that both links have, or `first_column = second_column`.
    pub fn bind(&self, text: &Spanned<String>) -> Result<ColumnPair, ConfigError> {
        text.parse(|text| {
            let is_one_name = self.first.position(text).is_some();
            let (first, second) = text.split_once('=').filter(|_| !is_one_name).unwrap_or((text, text));
            let in_second = |error: ConfigError| error.inside(format!("in {}", self.second_name));
            self.pair(self.first.find_data(first.trim())?, self.second.find_data(second.trim()).map_err(in_second)?)
        })
    }

    pub fn pair(&self, first: usize, second: usize) -> Result<ColumnPair, ConfigError> {
        let [one, other] = [&self.first.fields[first], &self.second.fields[second]];
        let kind = one.kind.exact_common(other.kind).ok_or_else(|| {
            let message = format!(
                "`{}` is {}, and `{}` in {} is {}",
                one.name, one.kind, other.name, self.second_name, other.kind
            );
            ConfigError::new(message).help("declare both with one type")
        })?;
        Ok(ColumnPair { first, second, kind })
    }
}

impl ColumnPair {
    /// Returns maps that take the paired columns from the first link and from the second.
    pub fn maps(pairs: &[ColumnPair]) -> [ColumnMap; 2] {
        [
            pairs.iter().map(|pair| (Some(pair.first), pair.kind)).collect(),
            pairs.iter().map(|pair| (Some(pair.second), pair.kind)).collect(),
        ]
    }
}
