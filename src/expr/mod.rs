//! SQL expressions: parsed, typed against a link's columns when the job is bound, and evaluated a column at a time.
//!
//! Text becomes tokens in `lexer`, a syntax tree in `parser`, and a typed [`Formula`] in `compile`, which resolves
//! names in a [`Scope`].
//!
//! An expression is evaluated for a selection of rows. A branch gets only the rows that take it, so a row cannot fail
//! in a branch that it does not take. A row that fails is null from there on, and is reported with its first error.

mod aggregate;
mod cast;
mod compile;
mod formula;
mod frame;
mod functions;
mod kernel;
mod lexer;
mod operand;
mod over;
mod parser;
mod projection;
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
pub use over::{Shift, WindowCall, WindowFunction, WindowSpec};
pub use projection::{Definition, Projection};
pub use scope::{Scope, Table};
pub use syntax::{Sql, WindowFrame};
pub use variables::{Variable, Variables};

#[cfg(test)]
mod tests;
