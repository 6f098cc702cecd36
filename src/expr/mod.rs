//! SQL expressions: parsed, typed against a link's columns when the job is bound, and evaluated a column at a time.
//!
//! An expression is evaluated for a selection of rows. A branch gets only the rows that take it, so a row cannot fail
//! in a branch that it was kept from. A row that fails is null from there on, and is reported with its first error.

mod aggregate;
mod cast;
mod compile;
mod formula;
mod functions;
mod kernel;
mod lexer;
mod parser;
mod scope;
mod syntax;
mod tree;
#[cfg(any(test, feature = "fuzz"))]
pub mod trial;
mod variables;
mod window;

pub use aggregate::{Accumulator, Aggregate, Contribution};
pub use formula::Formula;
pub use functions::like;
pub use scope::{Projection, Scope};
pub use syntax::Sql;
pub use variables::{Variable, Variables};

/// The most operators, calls and brackets that may stand one inside another.
const MAX_DEPTH: usize = 256;

#[cfg(test)]
mod tests;
