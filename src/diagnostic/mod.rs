//! The two ways in which a command goes wrong: a [`ConfigError`] in what the user wrote, and a [`RunError`] of the
//! environment. A bad record is neither: it is data, and travels on a reject link.

mod config_error;
mod document;
mod run_error;
mod secrets;
mod source_map;
mod spanned;
mod withholding;
mod wording;

pub use config_error::{ConfigError, Diagnostics};
pub use document::{Document, Span};
pub use run_error::{IoContext, Result, RunError};
pub use secrets::{is_secret, keep_if_secret, keep_secret, masked, password_ranges};
pub use source_map::SourceMap;
pub use spanned::{SPANNED_STRUCT_NAME, Spanned};
pub use withholding::{shown_database_error, shown_reason, unless_withheld, withhold_records, without_values};
pub use wording::{closest, counted, grouped, hex, is_invisible, listed, printable, push_quoted, quoted};
