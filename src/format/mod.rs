//! Files as bytes: finding them, decoding, framing, hierarchies, and writing rows.

pub mod cells;
pub mod compression;
pub mod declaration;
pub mod encoding;
pub mod fields;
pub mod head;
pub mod hierarchy;
pub mod input;
pub mod pattern;
pub mod reader;
mod scan;
pub mod settings;
mod sniff;
pub mod split;
pub mod table;
pub mod template;

/// The most bytes in one record.
pub const MAX_RECORD: usize = 16 << 20;
pub const MAX_FIELDS: usize = 16_384;
pub const MAX_LEVELS: usize = 32;

/// The path that stands for standard input or output.
pub const STANDARD_STREAM: &str = "-";
