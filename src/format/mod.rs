//! File formats. Each is a folder that registers itself as a [`FormatType`], and nothing outside that folder knows it.
//!
//! To be read, a format gives a [`Format`], which opens files; a [`Framer`], which finds their records in the raw bytes;
//! a [`Decoder`](crate::hierarchy::decoder::Decoder), which reads and mends the records' fields; and a [`FileCodec`], which
//! writes reject files. To be written, it gives a [`WriteFormat`] and an [`Encoder`]. For a format whose records are lines
//! of text, [`text`] does most of that.

// The formats.
mod cobol;
pub mod delimited;
mod edi;
mod fixed;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod result_set;
#[cfg(feature = "xlsx")]
mod xlsx;

// What they implement, and what they share.
mod container;
mod envelope;
pub mod extension;
pub mod piece;
mod read;
pub mod reader;
mod registry;
pub mod text;
mod write;

#[cfg(any(test, feature = "fuzz"))]
pub use cobol::copybook::Copybook;
pub use container::{Container, ContainerWriter};
pub use envelope::{Acknowledger, Envelope, Fault, Miscount};
pub use read::{
    ByNumber, Content, Divisible, ExtraFields, FileCodec, FileProfile, Format, FrameRequest, Framer, Frames, OpenFile,
    OpenRequest, Overrides, RecordWriter, Splitting,
};
pub use registry::{DEFAULT_FORMAT, Direction, FormatKeys, FormatType, Support, key_names};
pub use result_set::{ResultSet, RowWriter};
pub use write::{EncodedRows, Encoder, Resumed, TableEncoder, WriteFormat};
#[cfg(feature = "xlsx")]
pub use xlsx::SavedSheet;
