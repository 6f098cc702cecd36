//! From the text of a TOML file to typed settings, with parameters filled in and every fault placed.

mod deserializer;
mod node;
mod params;

pub use deserializer::{VERBATIM, load};
pub use node::{Item, Node, read_document};
pub use params::Params;
