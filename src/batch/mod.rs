//! What travels on a link: typed columns over shared source bytes, and each row's way back to its record.

mod arithmetic;
pub mod calendar;
mod column;
mod column_map;
mod decimal;
mod excerpt;
mod origin;
mod reasons;
mod rows;
mod run_stamp;
mod schema;
mod size;
mod text;
mod types;
pub mod value_format;
pub mod varint;

pub use arithmetic::Rounding;
pub use column::{Column, Values};
pub use column_map::ColumnMap;
pub use decimal::Decimal;
pub use excerpt::{Excerpt, Marks, RecordMark, fingerprint, short_fingerprint};
pub use origin::{
    Chunk, FileStamp, Files, LAST_RECORD, NO_PARENT, Placement, Record, RecordId, RecordTypeId, SourceFile, Watermark,
};
pub use reasons::{Reason, Rejects, code, dedupe_reasons, reasons_in};
pub use rows::Batch;
pub use run_stamp::RunStamp;
pub use schema::{ColumnRef, Field, Lineage, Meta, Schema};
pub use text::{Extent, Purity, Text};
pub use types::{OwnedValue, Type, Value};
