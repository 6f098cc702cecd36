//! The result of a query, as CSV with a header row. It is also the format of that query's reject files.
//!
//! ```text
//! id,note          id  note
//! 1,          →    1   null
//! 2,""             2   empty text
//! ```
//!
//! It is not the `csv` format, which must guess at what partners send, and so trims values and skips what looks like a
//! title or a repeated header. Here every record is a row, and every byte is data. No job names this format, so it is
//! not in the registry.

mod codec;
mod decoder;
mod editor;
mod framer;
mod split;
mod writer;

use std::sync::Arc;

use self::codec::ResultCodec;
use self::framer::ResultFramer;
pub use self::writer::RowWriter;
use super::{Content, FileProfile, Format, OpenFile, OpenRequest, Splitting};
use crate::batch::Schema;
use crate::diagnostic::{Result, RunError, listed};
use crate::hierarchy::decoder::Advice;
use crate::hierarchy::fields::{FieldSpec, Locator, Shape};
use crate::io::{ByteStream, Encoding};

pub struct ResultSet;

impl Format for ResultSet {
    fn open(&self, bytes: ByteStream, request: &OpenRequest<'_>) -> Result<OpenFile> {
        let path = bytes.path.display().to_string();
        let is_reject_file = request.excerpt.is_some();
        let (framer, header) = ResultFramer::open(bytes, is_reject_file)?;
        // One replay may take the rejects of several nights, between which the query has gained a column.
        let was_absent = |spec: &FieldSpec| {
            let is_discovered = matches!(request.content, Content::Discovered(_));
            let written = request.excerpt.filter(|_| is_discovered).map(|excerpt| &excerpt.columns);
            written.is_some_and(|columns| !columns.iter().any(|(name, _)| Schema::same_name(name, &spec.name)))
        };
        let locate = |spec: &FieldSpec| match position_of(spec, &header.names) {
            // A reject file whose records have all been replayed has no header row.
            None if !header.names.is_empty() && !was_absent(spec) => Err(RunError::new(format!(
                "{path} has no column for `{}`; its columns are {}",
                spec.name,
                listed(&header.names)
            ))),
            position => Ok(position),
        };
        let specs = request.content.columns().unwrap_or_default();
        let positions = specs.iter().map(locate).collect::<Result<_>>()?;
        let profile = FileProfile {
            codec: Arc::new(ResultCodec { header: header.bytes.clone() }),
            shape: Some(Shape::new(specs.to_vec(), positions, Some(header.names.len()))),
            encoding: Encoding::UTF_8,
            preamble: header.bytes,
            splitting: Splitting::default(),
            usual_width: 0,
            advice: Advice::default(),
        };
        Ok(OpenFile {
            profile,
            lines_above: framer.lines_read(),
            framer: Box::new(framer),
            names: header.names,
            skipped_lines: 0,
            warnings: Vec::new(),
        })
    }

    fn names_fields(&self) -> bool {
        true
    }
}

fn position_of(spec: &FieldSpec, names: &[String]) -> Option<usize> {
    let find = |wanted: &str| names.iter().position(|name| Schema::same_name(name.trim(), wanted.trim()));
    match &spec.from {
        Some(Locator::Position(position)) => Some(*position).filter(|&position| position < names.len()),
        Some(Locator::Name(name)) => find(name),
        None => find(&spec.name),
    }
}
