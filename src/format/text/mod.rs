//! What the formats whose records are lines of text have in common. It is no format itself.
//!
//! To be read, such a format loads [`TextKeys`], reads the top of a file with [`Top`], and implements [`Syntax`], which
//! says where the fields of a line are. It then gets encodings, line ends, `skip_lines`, `skip_footer`, reject files and
//! shards from here. Its decoder holds a [`TextChunk`], and turns text into typed columns with [`values`].
//!
//! To be written, it loads [`StyleKeys`] and implements [`CellSyntax`], which a [`TextEncoder`] drives.

mod ahead;
mod assemble;
mod chunk;
mod codec;
mod encoder;
mod excess;
mod footer;
mod framer;
pub mod holes;
mod index;
mod keys;
pub mod line_ends;
pub mod mending;
pub mod outline;
pub mod padding;
mod quick_values;
pub mod scan;
mod syntax;
mod top;
pub mod values;
mod window;

pub use chunk::TextChunk;
pub use codec::{FileFacts, TextCodec};
pub use encoder::{CellSyntax, OlderColumns, OnRefusal, Style, StyleKeys, TextEncoder, resume_in_order};
pub use excess::Excess;
pub use index::{Frame, FrameIndex};
pub use keys::{TableKeys, TextKeys, TextSettings};
pub use syntax::{Conflict, FrameCheck, Syntax, TextDecoder, TextFile};
pub use top::{SAMPLE_RECORDS, Top};
