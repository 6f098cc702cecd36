//! Turns the text of a TOML or JSON file into typed settings, with parameters filled in and a span on every error.

mod deserializer;
mod json;
mod node;
mod params;
mod short_form;
mod size;

pub use deserializer::load;
pub use json::parse_json;
pub use node::{Item, Node, Section, parse_at, parse_document, read_bytes, read_document, read_text};
pub use params::{ParamUsage, Params};
pub use short_form::{Short, ShortOrLong};
pub use size::size;
