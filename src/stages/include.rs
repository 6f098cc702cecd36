//! The keys of `include`. It is the one stage that never runs: the job puts a file's stages in its place before
//! anything is bound.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::diagnostic::Spanned;

/// Puts the stages of another file in this place. The first of them reads this stage's input, and the last gives its
/// output. A stage `small` in the include `checks` is named `checks.small`. [Sharing](sharing.md) has the rules.
///
/// ```toml
/// [[stage]]
/// name = "checks"
/// type = "include"
/// path = "parts/limit.toml"
/// params = { most = 10 }
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Include {
    /// The file, relative to the one that includes it.
    pub path: Spanned<String>,
    /// Values for the parameters that the file declares. It sees no others.
    #[serde(default)]
    pub params: BTreeMap<String, Spanned<Argument>>,
}

impl Include {
    pub const TYPE: &str = "include";
}

/// The value that an include gives to a parameter.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a parameter is a string, a number, a date, true or false")]
#[schemars(inline)]
pub enum Argument {
    Text(String),
    // A number with a point arrives as text, so the schema must allow any number.
    Int(#[schemars(with = "f64")] i64),
    Bool(bool),
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Argument::Text(text) => text.fmt(f),
            Argument::Int(int) => int.fmt(f),
            Argument::Bool(boolean) => boolean.fmt(f),
        }
    }
}
