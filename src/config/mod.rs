//! From the text of a TOML file to typed settings, with parameters filled in and every fault placed.

mod deserializer;
mod json;
mod node;
mod params;
mod short;
mod size;

pub use deserializer::load;
pub use json::parse_json;
pub use node::{Item, Node, Section, parse_document, read_document, read_text};
pub use params::{Asked, Params};
pub use short::{Short, ShortOrLong};
pub use size::size;
