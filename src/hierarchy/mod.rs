//! Record types, the groups that they form, and the control totals of those groups.
//!
//! Nothing here knows a file format. A format shows its records through a [`decoder::Decoder`], a chunk at a time, and
//! each chunk then takes three steps:
//!
//! 1. [`builder::GroupBuilder`] gives each record its type and its parent. This step runs in order.
//! 2. [`decoded::DecodedChunk`] reads the records' fields as columns, on any thread.
//! 3. [`validator::GroupValidator`] checks trailers, counts and units, and rejects whole groups. This runs in order.

pub mod builder;
pub mod chunk;
pub mod classifier;
pub mod companion;
pub mod controls;
mod controls_config;
pub mod declaration;
pub mod decoded;
pub mod decoder;
pub mod editor;
pub mod embedded;
pub mod fields;
pub mod flat;
mod loops;
mod misplaced;
pub mod record_config;
pub mod record_types;
mod repeat;
pub mod stack;
pub mod supplier;
pub mod totals;
pub mod trailers;
pub mod tree;
pub mod validator;
pub mod verdicts;

/// The most bytes in one record.
pub const MAX_RECORD: usize = crate::batch::Text::MAX_BYTES;
pub const MAX_FIELDS: usize = 16_384;
pub const MAX_LEVELS: usize = 32;
